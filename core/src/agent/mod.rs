//! The daemon on each node: the eviction queue, drains, cloud notices and the marks of pressure rules, wired together.

mod checkpoint;
mod config;
mod marks;
mod relief;
mod usage;

use std::sync::Arc;

pub use config::{AgentConfig, NodeConfig};

use self::{
    marks::{Heartbeat, Taints},
    relief::Reliefs,
    usage::UsageReporter,
};
use crate::{
    api::pause::Work,
    config::Problem,
    drain::{DrainWatches, Executor, Identity},
    effects::{Controller, Effects, Event, EventWriter, NodeState, NodeView, Outbox, Output, events::about_node},
    eviction::{Evictor, NamespaceCounts, NodeCall},
    marks::{MarkKeeper, kills::recorded_kills},
    metrics::{self, ScrapeTimeMetrics},
    model::{NamespacedName, Node, NodeName, Pods},
    notice::{Feed, Notice, Notices},
    pressure::{self, Link, Rules},
    records::RecordWriter,
    time::Now,
};

/// All that a successor must know is in the cluster, so an agent needs no winding down.
pub struct Agent {
    effects: Effects,
    node_calls: Outbox<NodeCall>,
    events: EventWriter,
    name: NodeName,
    own_pod: Option<NamespacedName>,
    file: Arc<AgentConfig>,
    /// Why an edit was rejected, until there is a Node to tell that on.
    rejection: Option<Problem>,
    evictions: NamespaceCounts,
    view: NodeView,
    rules: Link,
    records: RecordWriter,
    reliefs: Reliefs,
    notices: Notices,
    /// Whether the sentinel file exists. `None` while that is not known.
    is_reboot_required: Option<bool>,
    approved_event: Option<String>,
    phase: Phase,
}

enum Phase {
    /// Without the Node's labels, an override that protects pods would be missed.
    AwaitingNode {
        has_complained: bool,
    },
    Running(Box<Running>),
    Stopping,
}

struct Running {
    /// The last one seen: a Node object that vanishes must not take its override's protection with it.
    node: Arc<Node>,
    /// What `config` was made from, with the labels of `node`.
    file: Arc<AgentConfig>,
    config: Arc<NodeConfig>,
    pressure: Arc<pressure::Settings>,
    evictor: Evictor,
    executor: Executor,
    drains: DrainWatches,
    taints: Taints,
    heartbeat: Heartbeat,
    usage: UsageReporter,
    reboot: MarkKeeper<bool>,
    /// Follows the evictor's revision.
    checkpoint: MarkKeeper<u64>,
    /// The revisions of the node's state and of the evictor, as the rules were last shown them.
    shown: Option<(u64, u64)>,
    has_news_for_rules: bool,
}

impl Agent {
    /// The [`Rules`] are stepped on their own, and sooner than they ask whenever [`Agent::has_news_for_rules`].
    pub fn new(name: NodeName, own_pod: Option<NamespacedName>, file: Arc<AgentConfig>) -> (Self, Rules) {
        let (effects, rules, node_calls) = (Effects::default(), Link::default(), Outbox::default());
        let agent = Self {
            records: RecordWriter::new(&effects, node_calls.clone(), name.clone(), rules.backlog.clone()),
            node_calls,
            events: EventWriter::new(&effects, "bailiff-agent", name.to_string()),
            view: NodeView::watch(&effects, &name),
            rules: rules.clone(),
            reliefs: Reliefs::new(&effects),
            notices: Notices::new(&effects, name.clone()),
            phase: Phase::AwaitingNode { has_complained: false },
            rejection: None,
            is_reboot_required: None,
            approved_event: None,
            evictions: NamespaceCounts::default(),
            effects,
            name,
            own_pod,
            file,
        };
        (agent, Rules::new(rules))
    }

    /// Takes an edit of the configuration file. A bad one leaves the last good one in force.
    pub fn reconfigure(&mut self, edit: Result<Arc<AgentConfig>, Problem>) {
        match edit {
            Ok(file) => (self.file, self.rejection) = (file, None),
            Err(problem) => self.rejection = Some(problem),
        }
    }

    pub fn metrics(&self) -> ScrapeTimeMetrics {
        let (evictions, rules) = (self.evictions.clone(), self.rules.clone());
        Box::new(move || {
            evictions.publish();
            rules.publish_leaks();
        })
    }

    /// Takes a reading of one of the cloud's feeds, or why that has failed several times in a row.
    pub fn hear(&mut self, feed: Feed, reading: Result<Vec<Notice>, String>) {
        match reading {
            Ok(notices) => self.notices.hear(feed, notices),
            Err(error) => self.notices.report_unreadable(feed, &error, self.present_node().as_ref()),
        }
    }

    /// Takes a look at the operating system's sentinel file. An agent that watches none is told `false`.
    pub fn set_reboot_required(&mut self, is_required: bool) {
        self.is_reboot_required = Some(is_required);
    }

    /// The ID of the cloud's event that need not wait any longer.
    pub fn approved_event(&self) -> Option<&str> {
        self.approved_event.as_deref()
    }

    /// What is in force on this node. `None` until the agent is ready, which is when it has seen its Node.
    pub fn config(&self) -> Option<&Arc<NodeConfig>> {
        if let Phase::Running(running) = &self.phase { Some(&running.config) } else { None }
    }

    pub fn pods(&self) -> Option<Arc<Pods>> {
        self.view.pods.get()
    }

    /// Whether the last step changed what the rules observe.
    pub fn has_news_for_rules(&self) -> bool {
        matches!(&self.phase, Phase::Running(running) if running.has_news_for_rules)
    }

    /// Gives up all work but the writing of events. The host must have lifted every restraint.
    pub fn stop(&mut self) {
        self.phase = Phase::Stopping;
    }

    pub fn has_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopping) && self.events.is_idle() && !self.reliefs.is_writing()
    }

    fn present_node(&self) -> Option<Arc<Node>> {
        self.view.state()?.node
    }

    fn await_node(&mut self, state: &NodeState, now: Now) {
        let Phase::AwaitingNode { has_complained } = &mut self.phase else { return };
        let Some(node) = state.node.clone() else {
            if !std::mem::replace(has_complained, true) {
                let node = &self.name;
                tracing::error!(%node, "the cluster has no such node, so the agent waits for it; check --node-name");
            }
            return;
        };
        let (effects, calls) = (&self.effects, || Some(self.node_calls.clone()));
        let mut evictor = Evictor::new(effects, calls(), state.pods.clone());
        evictor.counts = Some(self.evictions.clone());
        checkpoint::resume(&evictor.queue, &node, &state.pods, now);
        let config = self.file.for_node(&node.labels, self.own_pod.clone());
        self.notices.configure(config.notices.clone());
        let identity = Identity { name: format!("agent/{}", self.name), on_node: true, known_silences: Vec::new() };
        self.phase = Phase::Running(Box::new(Running {
            node,
            file: self.file.clone(),
            pressure: Arc::new(config.pressure.clone()),
            config: Arc::new(config),
            evictor,
            executor: Executor::new(effects, identity, &self.name, calls()),
            drains: DrainWatches::new(effects, &self.name),
            taints: Taints::new(effects),
            heartbeat: Heartbeat::new(effects),
            usage: UsageReporter::new(effects, self.node_calls.clone()),
            reboot: MarkKeeper::new(effects, "the condition RebootRequired"),
            checkpoint: MarkKeeper::new(effects, "the record of kills under way"),
            shown: None,
            has_news_for_rules: false,
        }));
        tracing::info!(pods = state.pods.len(), "the agent is ready");
    }

    fn run(&mut self, state: &NodeState, now: Now) {
        let Phase::Running(running) = &mut self.phase else { return };
        if running.follow_config(&self.file, state, &self.own_pod) {
            self.notices.configure(running.config.notices.clone());
        }

        if let Some(problem) = self.rejection.take() {
            self.effects.emit(Event::warning(about_node(&running.node), "ConfigRejected", problem.as_rejection()));
        }
        for (work, label) in [(Work::Pressure, "pressure"), (Work::Drain, "drains")] {
            metrics::paused(label).set(u8::from(state.pause(work, now.wall).is_some()));
        }

        // The taint sets out before the eviction: a victim that is not the cause must not be replaced here.
        let (taints, events) = self.rules.collect();
        events.into_iter().for_each(|event| self.effects.emit(event));
        if let Some((node, rules)) = state.node.as_ref().zip(taints) {
            running.taints.step(now, node, rules);
        }

        running.evictor.step(now, &state.pods);
        self.reliefs.step(now, state, &running.pressure, &self.rules);
        running.show_rules(&self.rules, state, now);
        if let Some(node) = state.node.as_ref().filter(|_| !running.evictor.is_in_a_hurry(now)) {
            running.checkpoint.step(now, node, &running.evictor.revision(), |marker, node| {
                let kills = checkpoint::records(running.evictor.queue.commitments(), &recorded_kills(&node), now);
                async move { marker.record_kills(&node, &kills).await }
            });
            running.heartbeat.step(now, node);
            running.usage.step(now, node);
            if let Some(is_required) = self.is_reboot_required {
                running.reboot.step(now, node, &is_required, async move |marker, node| {
                    marker.set_reboot_required(&node, is_required, now.wall).await
                });
            }
        }

        let instructions = self.notices.step(now, state.node.as_ref());
        running.executor.step(now, state, running.drains.view(), &instructions, &running.evictor);
        running.drains.provide(running.executor.needs(), now);
        self.approved_event =
            self.notices.approved(running.drains.view().drains.as_deref().unwrap_or_default(), now.wall);
    }
}

impl Running {
    /// Keeps the settings in step with the file and with the node's labels. Returns whether they changed.
    fn follow_config(&mut self, file: &Arc<AgentConfig>, state: &NodeState, own_pod: &Option<NamespacedName>) -> bool {
        let before = state.node.as_ref().map(|node| std::mem::replace(&mut self.node, node.clone()));
        if Arc::ptr_eq(file, &self.file) && before.is_none_or(|before| before.labels == self.node.labels) {
            return false;
        }
        let config = file.for_node(&self.node.labels, own_pod.clone());
        if config.pressure != *self.pressure {
            (self.pressure, self.shown) = (Arc::new(config.pressure.clone()), None);
        }
        (self.file, self.config) = (file.clone(), Arc::new(config));
        true
    }

    fn show_rules(&mut self, rules: &Link, state: &NodeState, now: Now) {
        // On a busy node, an extra round would use the processor time that a kill with no grace is waiting for.
        let held_back = self.shown.filter(|_| self.evictor.is_in_a_hurry(now)).map(|(_, queue)| queue);
        let revisions = Some((state.revision, held_back.unwrap_or(self.evictor.revision())));
        self.has_news_for_rules = std::mem::replace(&mut self.shown, revisions) != revisions;
        if self.has_news_for_rules {
            let (node, settings, queue) = (self.node.clone(), self.pressure.clone(), self.evictor.queue.clone());
            rules.show(pressure::Observed { node, state: state.clone(), settings, queue });
        }
    }
}

impl Controller for Agent {
    type Local = NodeCall;

    fn step(&mut self, now: Now) -> Output<NodeCall> {
        if let Some(state) = self.view.state() {
            self.await_node(&state, now);
            self.run(&state, now);
            if let (Phase::Stopping, Some(node)) = (&self.phase, &state.node) {
                self.reliefs.mark(now, node, &[]);
            }
        }
        if !matches!(&self.phase, Phase::Running(running) if running.evictor.is_in_a_hurry(now)) {
            self.events.step(now);
            self.records.step(now);
        }
        self.effects.output(self.node_calls.take())
    }
}
