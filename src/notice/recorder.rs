//! Keeps the cluster's record of notices in step with the decision, however long the API server takes.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, timeout};

use super::{
    cloud::Feed,
    decide::{Decision, Planned},
    record::{Left, Record},
    watcher::{Notices, Shared},
};
use crate::{marks::Marker, model::Node};

/// While a notice stands, how often to look whether its object and its condition are still there.
const RECHECK: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// How long after a failed request its object may still turn up. The API server gives up on one after a minute.
const DOUBT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Attempt {
    Settled,
    /// The API server answered, and a step is left.
    Unfinished,
    Failed,
}

/// The pause doubles only while attempts end alike, so that an outage does not slow the steps that follow it.
#[derive(Default)]
struct Pacing(Option<(Attempt, Duration)>);

impl Pacing {
    fn pause_after(&mut self, attempt: Attempt) -> Duration {
        let pause = match self.0 {
            _ if attempt == Attempt::Settled => RECHECK,
            Some((last, pause)) if last == attempt => (pause * 2).min(LONGEST_RETRY),
            _ => FIRST_RETRY,
        };
        self.0 = Some((attempt, pause));
        pause
    }
}

impl Notices {
    /// With nothing to record, this makes no request after the first.
    pub(super) async fn keep_record(&self, shared: &Shared) -> Infallible {
        let record = Record::new(self.client.clone(), &self.node);
        let mut decisions = shared.decision.subscribe();
        let (mut doubt_ends, mut pacing) = (Some(Instant::now()), Pacing::default());
        loop {
            decisions.mark_unchanged();
            let attempt = match self.present_node() {
                None => Attempt::Settled,
                Some(node) => match self.update_record(shared, &record, &node, doubt_ends.is_some()).await {
                    Ok(is_settled) => {
                        doubt_ends.take_if(|ends| *ends <= Instant::now());
                        if is_settled { Attempt::Settled } else { Attempt::Unfinished }
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot record the state of cloud notices in the cluster; trying again");
                        doubt_ends = Some(Instant::now() + DOUBT);
                        Attempt::Failed
                    }
                },
            };
            timeout(pacing.pause_after(attempt), decisions.changed()).await.ok();
        }
    }

    /// Returns whether nothing is left to do. `in_doubt`: an object may exist that this process does not know of.
    async fn update_record(
        &self,
        shared: &Shared,
        record: &Record,
        node: &Node,
        in_doubt: bool,
    ) -> anyhow::Result<bool> {
        if in_doubt && let Some(Left { notice }) = record.recall(node).await? {
            let feeds = self.settings.borrow().as_ref().map(Feed::all).unwrap_or_default();
            shared.recorded.send_replace(true);
            shared.known.send_modify(|known| {
                notice.into_iter().for_each(|notice| known.recall(notice));
                known.keep_only(feeds);
            });
        }
        let Decision { drain, planned } = self.decide(shared);
        let was_recorded = *shared.recorded.borrow();
        if let Some((notice, spec)) = &drain {
            shared.recorded.send_replace(true);
            if !record.write(node, notice, spec).await? {
                return Ok(false);
            }
        } else if was_recorded {
            if !record.remove().await? {
                return Ok(false);
            }
            shared.recorded.send_replace(false);
        }
        let event = match &planned {
            Planned::Event(event) => Some(event.as_str()),
            Planned::Nothing => None,
            Planned::Unknown => return Ok(true),
        };
        Marker::new(self.client.clone()).set_planned_maintenance(node, event).await?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::{Attempt::*, *};

    #[test]
    fn an_outage_does_not_slow_the_steps_that_follow_it() {
        let mut pacing = Pacing::default();
        let mut millis = |attempt| pacing.pause_after(attempt).as_millis();
        assert_eq!([Failed; 9].map(&mut millis), [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
        assert_eq!([Unfinished, Unfinished, Settled, Failed].map(&mut millis), [100, 200, 5000, 100]);
    }
}
