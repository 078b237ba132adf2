//! Turns notices into instructions for the executor, which never wait for the API server.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::Client;
use tokio::sync::watch;

use super::{
    Settings,
    cloud::Feed,
    decide::{Decision, decide},
    http::ReadError,
    known::Known,
    poll,
    record::{drain_name, halted},
};
use crate::{
    cluster::{Event, Events, NodeView, events::about_node},
    drain::Instructions,
    model::{Node, NodeName},
    telemetry::Heartbeat,
};

/// While a notice stands, how often to look whether its lead time has come.
const TICK: Duration = Duration::from_secs(1);

pub struct Notices {
    pub node: NodeName,
    pub client: Client,
    pub view: NodeView,
    pub events: Events,
    pub settings: watch::Receiver<Option<Settings>>,
    pub instructions: watch::Sender<Instructions>,
}

/// Each notice in words, by its feed and ID.
type Standing = BTreeMap<(Feed, String), String>;

#[derive(Default)]
pub(super) struct Shared {
    pub known: watch::Sender<Known>,
    pub decision: watch::Sender<Decision>,
    /// The NodeDrain may exist.
    pub recorded: watch::Sender<bool>,
}

impl Notices {
    pub async fn run(self, heartbeat: Heartbeat) -> Infallible {
        let shared = Shared::default();
        let on_trouble = |feed: Feed, error: &ReadError| {
            tracing::warn!(feed = feed.name(), %error, "cloud notices cannot be read");
            let note = format!("Cannot read {}, so this node may stop with no drain: {error}", feed.name());
            self.tell("NoticeUnreadable", true, note);
        };
        tokio::select! {
            never = poll::follow(self.settings.clone(), &shared.known, on_trouble) => never,
            never = self.instruct(&shared, heartbeat) => never,
            never = self.keep_record(&shared) => never,
        }
    }

    pub(super) fn decide(&self, shared: &Shared) -> Decision {
        decide(&shared.known.borrow(), self.settings.borrow().as_ref(), &self.node, Timestamp::now())
    }

    async fn instruct(&self, shared: &Shared, heartbeat: Heartbeat) -> Infallible {
        let (mut known, mut recorded) = (shared.known.subscribe(), shared.recorded.subscribe());
        let mut announced = Standing::new();
        loop {
            heartbeat.beat();
            let decision = self.decide(shared);
            // A withdrawn drain must stop at once, even if its object cannot be deleted yet.
            let spec = decision.drain.clone().map(|(_, spec)| spec).or(recorded.borrow().then(|| halted(&self.node)));
            let instructions = Instructions::from_iter(spec.map(|spec| (drain_name(&self.node), spec)));
            self.instructions.send_if_modified(|present| replace(present, instructions));
            shared.decision.send_if_modified(|present| replace(present, decision));
            announced = self.announce(&announced, &known.borrow());

            // A change of settings shows in `known` too.
            tokio::select! {
                _ = known.changed() => {}
                _ = recorded.changed() => {}
                () = tokio::time::sleep(if announced.is_empty() { Heartbeat::PERIOD } else { TICK }) => {}
            }
        }
    }

    /// Tells of the notices that came or went since `before`, and returns those that stand.
    fn announce(&self, before: &Standing, known: &Known) -> Standing {
        let dry_run = self.settings.borrow().as_ref().is_some_and(|settings| settings.dry_run);
        let standing: Standing = known.notices().map(|each| ((each.feed, each.id.clone()), each.to_string())).collect();
        metrics::gauge!("bailiff_notices").set(standing.len() as f64);
        for (_, notice) in standing.iter().filter(|&(event, notice)| before.get(event) != Some(notice)) {
            tracing::warn!(notice, dry_run, "the cloud has given notice");
            match dry_run {
                true => self.tell("NoticeDryRun", true, format!("{notice}; a dry run, so nothing is drained")),
                false => self.tell("NoticeReceived", true, notice.clone()),
            }
        }
        for (_, notice) in before.iter().filter(|&(event, _)| !standing.contains_key(event)) {
            tracing::info!(notice, "a notice no longer stands");
            self.tell("NoticeWithdrawn", false, format!("No longer stands: {notice}"));
        }
        standing
    }

    fn tell(&self, reason: &'static str, warning: bool, note: String) {
        if let Some(node) = self.present_node() {
            self.events.emit(Event { warning, ..Event::normal(about_node(&node), reason, note) });
        }
    }

    pub(super) fn present_node(&self) -> Option<Arc<Node>> {
        self.view.state()?.node
    }
}

/// Returns whether the value changed.
fn replace<T: PartialEq>(present: &mut T, value: T) -> bool {
    std::mem::replace(present, value) != *present
}
