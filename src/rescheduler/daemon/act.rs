//! Runs the pass, checks it against the live cluster, and carries out what it decides.

use std::{
    collections::HashSet,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, ResourceExt,
    api::{ListParams, PostParams},
};

use super::{Leader, store::Store, tell::Teller};
use crate::{
    api::node_drain::NodeDrain,
    cluster::{Event, call, delete_by_uid, events::about_node},
    marks::{MarkError, rescheduling::is_steering},
    model::{Node, NodeUid},
    rescheduler::{
        Config,
        decisions::{Cancel, Decisions, Start},
        ledger::Ledger,
        pass::pass,
        provenance::{MANAGED_BY, Source},
        world::World,
    },
};

const LEDGER: &str = "bailiff-rescheduler-ledger";
const PARALLEL_REQUESTS: usize = 8;
/// A change brings the next pass forward, but passes stay this far apart, and take a fifth of the time at most.
const LEAST_REST: Duration = Duration::from_millis(500);
const REST_PER_WORK: u32 = 4;
/// A watch that has been silent for this long has been started again.
const SILENT_WATCH: Duration = Duration::from_secs(60);

pub struct Actor<'a> {
    leader: &'a Leader,
    drains: Api<NodeDrain>,
    ledger: Store<Ledger>,
    teller: Teller<'a>,
    last_pass: Duration,
    /// When the term began, until the watch has been seen to show what the last leader wrote.
    unchecked_since: Option<Instant>,
}

impl<'a> Actor<'a> {
    pub fn new(leader: &'a Leader) -> Self {
        let ledger = Store::new(&leader.client, &leader.namespace, LEDGER);
        let drains = Api::all(leader.client.clone());
        let (teller, unchecked_since) = (Teller::new(leader), Some(Instant::now()));
        Self { leader, drains, ledger, teller, last_pass: Duration::ZERO, unchecked_since }
    }

    pub async fn run(mut self) -> Infallible {
        let (mut configs, mut inputs) = (self.leader.config.clone(), self.leader.inputs.clone());
        loop {
            let config = configs.borrow_and_update().clone();
            let outcome = self.round(&config).await;
            let word = if outcome.is_ok() { "done" } else { "abandoned" };
            metrics::counter!("bailiff_rescheduler_passes_total", "outcome" => word).increment(1);
            if let Err(error) = outcome {
                tracing::warn!(error = format!("{error:#}"), "a pass was abandoned");
            }
            let rest = LEAST_REST.max(self.last_pass.saturating_mul(REST_PER_WORK));
            let news = async {
                tokio::time::sleep(rest).await;
                tokio::select! {
                    Ok(()) = configs.changed() => {}
                    () = inputs.instructions_changed() => {}
                }
            };
            tokio::time::timeout(config.interval, news).await.ok();
        }
    }

    async fn round(&mut self, config: &Config) -> anyhow::Result<()> {
        let ledger = self.ledger.load().await.context("cannot read the ledger")?;
        if !ledger.open.is_empty() && self.unchecked_since.is_some_and(|since| since.elapsed() < SILENT_WATCH) {
            self.check_watch().await?;
        }
        self.unchecked_since = None;
        let mut decisions = self.decide(&ledger, config, None)?;
        // The steering taints must be there before the first eviction.
        self.mark(&decisions).await;
        if !decisions.starts.is_empty() && !config.dry_run {
            let confirmed = self.confirm(&decisions.starts).await;
            decisions = self.decide(&ledger, config, Some(&confirmed))?;
        }
        ensure!(self.leader.may_write(), "this process no longer leads");
        // Of two processes that believe they lead, only one gets past this with a start.
        self.ledger.save(&decisions.ledger).await.context("cannot write the ledger")?;
        self.tell_emptied(&ledger, &decisions);
        self.carry_out(&decisions, config).await;
        self.teller.pass(&decisions, config).await;
        self.leader.follow_up(&decisions).await;
        Ok(())
    }

    /// A standby takes over sooner than it notices a silent watch, and would take an unseen drain for a deleted one.
    async fn check_watch(&self) -> anyhow::Result<()> {
        let ours = ListParams::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        let live = call(self.drains.list_metadata(&ours)).await.context("cannot list the drains")?;
        let shows_all = self
            .leader
            .inputs
            .read(|_, objects| live.iter().all(|drain| objects.drains.iter().any(|shown| shown.uid() == drain.uid())));
        ensure!(shows_all == Some(true), "the watch does not show every drain yet");
        Ok(())
    }

    fn decide(
        &mut self,
        ledger: &Ledger,
        config: &Config,
        confirmed: Option<&HashSet<NodeUid>>,
    ) -> anyhow::Result<Decisions> {
        let (now, began) = (Timestamp::now(), Instant::now());
        let decide = |snapshot: &_, objects: &_| pass(&World { snapshot, objects, ledger, now }, config, confirmed);
        let decisions = self.leader.inputs.read(decide).context("the watches are not in step with the cluster")?;
        self.last_pass = began.elapsed();
        metrics::histogram!("bailiff_rescheduler_pass_seconds").record(self.last_pass);
        Ok(decisions)
    }

    async fn mark(&self, decisions: &Decisions) {
        let marks = stream::iter(&decisions.marks).filter(|_| std::future::ready(self.leader.may_write()));
        let write = async |(node, marks): &(std::sync::Arc<Node>, _)| match self
            .leader
            .marker
            .set_rescheduling_marks(node, *marks)
            .await
        {
            Ok(_) | Err(MarkError::Gone) => {}
            Err(error) => tracing::warn!(node = %node.name, %error, "cannot mark a node"),
        };
        marks.for_each_concurrent(PARALLEL_REQUESTS, write).await;
    }

    /// The nodes that the API server shows now as the watch showed them.
    async fn confirm(&self, starts: &[Start]) -> HashSet<NodeUid> {
        let nodes = Api::<core::Node>::all(self.leader.client.clone());
        let read = async |Start { node, .. }: &Start| {
            let live = Node::try_from(&call(nodes.get(node.name.as_str())).await.ok()?).ok()?;
            looks_the_same(node, &live).then_some(live.uid)
        };
        stream::iter(starts).map(read).buffered(PARALLEL_REQUESTS).filter_map(std::future::ready).collect().await
    }

    async fn carry_out(&mut self, decisions: &Decisions, config: &Config) {
        for cancel in &decisions.cancels {
            self.cancel(cancel).await;
        }
        for start in decisions.starts.iter().filter(|_| !config.dry_run) {
            self.start(start).await;
        }
    }

    async fn start(&mut self, start: &Start) {
        let Start { source, node, drain, .. } = start;
        if !self.leader.may_write() {
            return;
        }
        match call(self.drains.create(&PostParams::default(), drain)).await {
            Ok(_) => {
                self.teller.result(source, &node.name, "Started", &start.describe());
                let note = format!("{source} wrote NodeDrain {}: {}", drain.name_any(), start.describe());
                self.leader.events.emit(Event::normal(about_node(node), "DrainScheduled", note));
            }
            Err(error) => {
                let message = format!("cannot write NodeDrain {}: {error}", drain.name_any());
                self.teller.result(source, &node.name, "NotWritten", &message);
                self.leader.events.emit(Event::warning(about_node(node), "DrainNotWritten", message));
            }
        }
    }

    async fn cancel(&mut self, Cancel { drain, reason, message }: &Cancel) {
        if !self.leader.may_write() {
            return;
        }
        let (name, node) = (drain.name_any(), &drain.spec.node_name);
        match delete_by_uid::<NodeDrain>(&self.leader.client, &name, drain.uid()).await {
            Ok(true) => {
                Source::of(drain).iter().for_each(|source| self.teller.result(source, node, reason, message));
                if let Some(Some(node)) = self.leader.inputs.read(|snapshot, _| snapshot.node(node.as_str()).cloned()) {
                    let note = format!("NodeDrain {name} is deleted ({reason}): {message}");
                    self.leader.events.emit(Event::normal(about_node(&node), "DrainWithdrawn", note));
                }
            }
            Ok(false) => {}
            Err(error) if error.is_conflict() => {}
            Err(error) => tracing::warn!(drain = name, %error, "cannot delete a NodeDrain"),
        }
    }

    fn tell_emptied(&mut self, before: &Ledger, decisions: &Decisions) {
        for emptied in &decisions.emptied {
            let source = Source::Strategy(emptied.strategy.clone());
            if before.open.iter().any(|open| open.is(&source, &emptied.node.uid) && !open.emptied) {
                let pods = emptied.drain.status.as_ref().map_or(0, |status| status.pods.total);
                metrics::counter!("bailiff_rescheduler_evicted_pods_total", "source" => source.label())
                    .increment(pods.into());
                let message = "the node is empty, and can be removed";
                self.teller.result(&source, &emptied.node.name, "Emptied", message);
                self.leader.events.emit(Event::normal(about_node(&emptied.node), "NodeEmptied", message));
            }
        }
    }
}

fn looks_the_same(seen: &Node, live: &Node) -> bool {
    let taints = |node: &Node| node.taints.iter().filter(|taint| !is_steering(taint)).cloned().collect::<Vec<_>>();
    let states =
        |node: &Node| node.conditions.iter().map(|each| (each.type_.clone(), each.status.clone())).collect::<Vec<_>>();
    (&seen.uid, &seen.labels, seen.unschedulable) == (&live.uid, &live.labels, live.unschedulable)
        && taints(seen) == taints(live)
        && states(seen) == states(live)
}
