//! Removes the marks whose owner is gone from nodes that have no working agent to do it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube_core::params::ListParams;

use crate::{
    api::node_drain::{NodeDrain, Phase},
    disruption::observed::Observed,
    effects::{Effects, Event, Guarded, Task, events::about_node},
    marks::{
        Marker,
        drain::{Record, has_drain_marks, has_orphaned_drain_marks},
        heartbeat::{LAPSES_AFTER, has_agent_marks, heartbeat},
    },
    model::{Node, NodeUid},
    time::{Instant, Now},
};

const PERIOD: Duration = Duration::from_secs(3);
/// A cloud notice cordons before its NodeDrain is written.
const FOR_THE_AGENT: Duration = Duration::from_secs(120);
const PARALLEL_REQUESTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Orphan {
    Drain,
    UnwrittenDrain,
    /// The agent's own marks, for as long as its heartbeat reads like this.
    Agent(Option<String>),
}

impl Orphan {
    fn patience(&self) -> Duration {
        match self {
            Self::Drain => PERIOD,
            Self::UnwrittenDrain => FOR_THE_AGENT,
            Self::Agent(_) => LAPSES_AFTER,
        }
    }
}

pub struct Orphans {
    effects: Effects,
    first_seen: BTreeMap<(NodeUid, Orphan), Instant>,
    removals: Task<()>,
}

impl Orphans {
    pub fn new(effects: &Effects) -> Self {
        Self { effects: effects.clone(), first_seen: BTreeMap::new(), removals: Task::default() }
    }

    /// `observed` is `None` while the watches are not in step with the cluster.
    pub fn step(&mut self, now: Now, observed: Option<Observed>) {
        if self.removals.take().is_some() {
            self.removals.wait(PERIOD, now);
        }
        if !self.removals.is_free(&self.effects, now) {
            return;
        }
        let (mut earlier, mut due) = (std::mem::take(&mut self.first_seen), Vec::new());
        for (node, orphan) in observed.filter(|it| !it.config.dry_run).map(find).unwrap_or_default() {
            let key = (node.uid.clone(), orphan.clone());
            let first_seen = earlier.remove(&key).unwrap_or(now.monotonic);
            // It is kept even when due, so that a removal which fails is tried again in the next round.
            self.first_seen.insert(key, first_seen);
            due.extend((now.monotonic - first_seen >= orphan.patience()).then_some((node, orphan)));
        }
        let effects = self.effects.clone();
        self.removals = self.effects.start(async move {
            let each = async |(node, orphan): (Arc<Node>, _)| {
                if let Err(error) = remove(&effects, &node, orphan).await {
                    tracing::warn!(node = %node.name, %error, "cannot remove orphaned marks");
                }
            };
            stream::iter(due).for_each_concurrent(PARALLEL_REQUESTS, each).await;
        });
    }
}

fn find(Observed { snapshot, objects, .. }: Observed) -> Vec<(Arc<Node>, Orphan)> {
    let mut found = Vec::new();
    for node in snapshot.nodes() {
        let drains = objects.drains.iter().filter(|drain| drain.spec.node_name == node.name);
        let drain =
            has_drain_marks(node).then(|| orphaned_drain(node, drains.map(|it| NodeDrain::clone(it)))).flatten();
        let is_marked = has_agent_marks(node) || heartbeat(node).is_some();
        let agent = is_marked.then(|| Orphan::Agent(heartbeat(node).cloned()));
        found.extend(drain.into_iter().chain(agent).map(|orphan| (node.clone(), orphan)));
    }
    found
}

fn orphaned_drain(node: &Node, drains: impl Iterator<Item = NodeDrain>) -> Option<Orphan> {
    let live: Vec<_> = drains.filter(|drain| drain.phase() != Phase::Released).collect();
    let is_unwritten = Record::of(node).owners.values().any(Option::is_none);
    has_orphaned_drain_marks(node, &live).then_some(if is_unwritten { Orphan::UnwrittenDrain } else { Orphan::Drain })
}

async fn remove(effects: &Effects, node: &Node, orphan: Orphan) -> anyhow::Result<()> {
    let note = if let Orphan::Agent(_) = orphan {
        if has_agent_marks(&Marker::new(effects).remove_agent_marks(node).await?) {
            return Ok(());
        }
        "removed the marks of an agent that no longer renews them"
    } else {
        // The watch may lag, and it leaves out a drain that cannot be decoded, which owns its marks all the same.
        let (api, fields) = (effects.api::<Guarded<NodeDrain>>(), format!("spec.nodeName={}", node.name));
        let drains = api.list(&ListParams::default().fields(&fields)).await?.into_iter().map(|drain| {
            drain.0.unwrap_or_else(|bad| NodeDrain { metadata: bad.metadata, spec: Default::default(), status: None })
        });
        if orphaned_drain(node, drains).is_none() {
            return Ok(());
        }
        Marker::new(effects).remove_drain_marks(node).await?;
        "removed the marks of a drain that is over"
    };
    tracing::info!(node = %node.name, "{note}");
    effects.emit(Event::normal(about_node(node), "OrphanedMarksRemoved", note));
    Ok(())
}
