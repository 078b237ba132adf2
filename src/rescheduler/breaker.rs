//! The breaker: when pressure rules evict too much across the fleet, the rules are more likely wrong than the pods.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Resource, ResourceExt, api::PostParams, runtime::watcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    daemon::{Leader, Store},
    ledger::after,
};
use crate::{
    api::pause::{Pause, PauseSpec, Scope},
    cluster::{
        Event, call,
        watch::{Decoded, mirror_in, values},
    },
    config::values::Span,
    kill::PRESSURE_EVICTION,
    model::text::brief,
};

const STATE: &str = "bailiff-rescheduler-breaker";
const PAUSE_PREFIX: &str = "breaker-";
const PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Breaker {
    /// Zero turns the breaker off.
    pub evictions: usize,
    #[serde(deserialize_with = "within")]
    #[schemars(with = "Span")]
    pub within: Duration,
}

impl Default for Breaker {
    fn default() -> Self {
        Self { evictions: 100, within: Duration::from_mins(5) }
    }
}

fn within<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let length = Span::deserialize(deserializer)?.0;
    let is_usable = (Duration::from_secs(1)..=Duration::from_hours(1)).contains(&length);
    let refusal = "write 1s to 1h; the evictions are counted from events, which last an hour";
    is_usable.then_some(length).ok_or_else(|| serde::de::Error::custom(refusal))
}

#[derive(Debug, PartialEq)]
struct Eviction {
    /// By the agent's clock. After an outage it is long before `recorded`.
    happened: Timestamp,
    /// By the API server's.
    recorded: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    /// Evictions recorded up to here have had their Pause, and never count again.
    answered_until: Timestamp,
}

impl Breaker {
    /// The next state, and the count if it trips the breaker.
    fn judge(self, all: &[Arc<Eviction>], state: State, is_open: bool, now: Timestamp) -> (State, Option<usize>) {
        let fresh = || all.iter().filter(|each| each.recorded > state.answered_until);
        let count = fresh().filter(|each| now < after(each.happened, self.within)).count();
        let trips = !is_open && (1..=count).contains(&self.evictions);
        let newest = fresh().map(|each| each.recorded).max().filter(|_| trips || is_open);
        (newest.map_or(state, |answered_until| State { answered_until }), trips.then_some(count))
    }
}

pub async fn run(leader: &Leader) -> Infallible {
    let events = Api::namespaced(leader.client.clone(), "default");
    let selection = watcher::Config::default().fields(&format!("reason={PRESSURE_EVICTION}"));
    let mut watched = mirror_in::<_, String, _>(events, selection, eviction);
    let (mut store, mut state) = (Store::new(&leader.client, &leader.namespace, STATE), State::default());
    loop {
        watched.mark_unchanged();
        let all = values(&watched).unwrap_or_default();
        if let Err(error) = round(leader, &all, &mut store, &mut state).await {
            tracing::warn!(error = format!("{error:#}"), "the breaker cannot do its work");
            tokio::time::sleep(PERIOD).await;
        }
        tokio::time::timeout(PERIOD, watched.changed()).await.ok();
    }
}

fn eviction(event: Decoded<core::Event>) -> Option<Eviction> {
    let event = event.ok()?;
    let recorded = event.creation_timestamp()?.0;
    Some(Eviction { happened: event.first_timestamp.map_or(recorded, |time| time.0.min(recorded)), recorded })
}

/// The Pause is written before the state: a crash between them can pause twice, but never fails to.
async fn round(
    leader: &Leader,
    all: &[Arc<Eviction>],
    store: &mut Store<State>,
    state: &mut State,
) -> anyhow::Result<()> {
    let stored = store.load().await.context("cannot read its state")?;
    state.answered_until = state.answered_until.max(stored.answered_until);
    let (config, now) = (leader.config.borrow().clone(), Timestamp::now());
    let is_open = leader.inputs.read(|_, objects| {
        objects.pauses.iter().any(|pause| pause.name.starts_with(PAUSE_PREFIX) && !pause.has_ended(now))
    });
    let (next, tripped) = config.breaker.judge(all, *state, is_open.unwrap_or(false), now);
    if let Some(count) = tripped {
        let reason = format!("the breaker tripped: {count} pressure evictions within {}", brief(config.breaker.within));
        if config.dry_run {
            tracing::warn!("dry run, so nothing is paused; {reason}");
        } else {
            pause(leader, next.answered_until, reason).await?;
        }
    }
    // Also by zero: a counter that first appears at 1 shows no rise.
    let trips = metrics::counter!("bailiff_breaker_trips_total", "dry_run" => config.dry_run.to_string());
    trips.increment(tripped.is_some().into());
    *state = next;
    store.save(state).await.context("cannot write its state")
}

async fn pause(leader: &Leader, at: Timestamp, reason: String) -> anyhow::Result<()> {
    let spec = PauseSpec { scope: Scope::Pressure, reason: Some(reason.clone()), ..Default::default() };
    let pause = Pause::new(&format!("{PAUSE_PREFIX}{}", at.as_second()), spec);
    match call(Api::all(leader.client.clone()).create(&PostParams::default(), &pause)).await {
        Ok(written) => {
            tracing::warn!(pause = written.name_any(), "{reason}");
            let note = format!("{reason}; pressure rules are stopped until `bailiff resume`");
            leader.events.emit(Event::warning(written.object_ref(&()), "BreakerTripped", note));
            Ok(())
        }
        Err(error) if error.is_conflict() => Ok(()),
        Err(error) => Err(error).context("cannot write its Pause"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::reopens;

    const THREE_A_MINUTE: Breaker = Breaker { evictions: 3, within: Duration::from_mins(1) };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn evictions(seconds: &[i64]) -> Vec<Arc<Eviction>> {
        seconds.iter().map(|&second| Arc::new(Eviction { happened: at(second), recorded: at(second) })).collect()
    }

    #[test]
    fn it_trips_at_the_count_and_only_within_the_time() {
        let judge = |breaker: Breaker, seconds| breaker.judge(&evictions(seconds), State::default(), false, at(100)).1;
        assert_eq!(judge(THREE_A_MINUTE, &[41, 70, 100]), Some(3));
        assert_eq!(judge(THREE_A_MINUTE, &[40, 70, 100]), None);
        assert_eq!(judge(Breaker { evictions: 0, ..THREE_A_MINUTE }, &[41, 70, 100]), None);
    }

    #[test]
    fn after_a_resume_only_later_evictions_count() {
        let (tripped, _) = THREE_A_MINUTE.judge(&evictions(&[1, 2, 3]), State::default(), false, at(3));
        let (paused, again) = THREE_A_MINUTE.judge(&evictions(&[1, 2, 3, 4, 4, 4]), tripped, true, at(5));
        assert_eq!(again, None);
        let resumed = |seconds| THREE_A_MINUTE.judge(&evictions(seconds), paused, false, at(9)).1;
        assert_eq!(resumed(&[1, 2, 3, 4, 4, 4, 7, 8]), None);
        assert_eq!(resumed(&[1, 2, 3, 4, 4, 4, 7, 8, 9]), Some(3));
    }

    #[test]
    fn old_evictions_that_are_reported_together_after_an_outage_are_no_burst() {
        let late = [1, 200, 400].map(|second| Arc::new(Eviction { happened: at(second), recorded: at(410) }));
        assert_eq!(THREE_A_MINUTE.judge(&late, State::default(), false, at(410)).1, None);
    }

    #[test]
    fn the_stored_state_opens() {
        assert_eq!(reopens::<State>(r#"{"answeredUntil": "1970-01-01T00:00:07Z"}"#).answered_until, at(7));
    }
}
