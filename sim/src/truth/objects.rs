//! Recording the changes to pods, Nodes and NodeDrains.

use std::{collections::BTreeSet, rc::Rc};

use bailiff_core::api::{
    maintenance::Maintenance,
    node_drain::{NodeDrain, Phase},
    record::{Ending, EvictionRecord, Verdict},
};
use invariants::history::{self, Account, Claim, Exclusion, Life, NodeRemoval, Spell, Standing};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Event, Node, Pod, Service},
};
use kube_core::ResourceExt;

use crate::{
    Sim,
    api::pods::{CRITICAL, app_of, controller_of, is_finished, is_ready, is_terminating, node_of, phase, spec, uid_of},
    controllers::{NODE_JOB, has_condition, is_cordoned, taints},
};

const OUT_OF_BALANCERS: &str = "label node.kubernetes.io/exclude-from-external-load-balancers";
const OPT_OUT: &str = "bailiff.dev/do-not-evict";

impl Sim {
    /// Who is making the present change.
    pub(super) fn author(&self) -> String {
        self.writer.as_ref().map_or("cluster".into(), ToString::to_string)
    }

    fn begun(&self) -> Life {
        Life { first: self.version, last: self.version, gone: None }
    }

    fn ended(&self, life: Life) -> Life {
        Life { last: self.version, gone: Some(self.wall()), ..life }
    }

    pub(crate) fn record_event(&mut self, event: &Rc<Event>) {
        let [reason, about, note] = [&event.reason, &event.involved_object.name, &event.message].map(Option::as_deref);
        trace!(self, self.author(), "says {} of {}: {}", reason.unwrap_or(""), about.unwrap_or(""), note.unwrap_or(""));
        self.truth.events.push(event.clone());
    }

    pub(crate) fn record_account(&mut self, record: &EvictionRecord) {
        let spec = &record.spec;
        trace!(
            self,
            self.author(),
            "records {} as {:?} {:?}: {}",
            spec.pod.name,
            spec.ending,
            spec.verdict,
            spec.aftermath
        );
        let account = match (spec.ending, spec.verdict) {
            (Ending::Evicted | Ending::Restarted, _) => Account::Evicted,
            (Ending::Killed, _) => Account::Killed,
            (_, Some(Verdict::Needed)) => Account::Needed,
            _ => return,
        };
        self.history.accounts.insert((spec.pod.uid.to_string(), account));
    }

    pub(crate) fn record_pod(&mut self, old: Option<&Rc<Pod>>, new: Option<&Rc<Pod>>) {
        let Some(object) = new.or(old) else { return };
        if self.trace.is_on && old.map(|pod| describe(pod)) != new.map(|pod| describe(pod)) {
            trace!(
                self,
                self.author(),
                "pod {} {}",
                object.name_any(),
                new.map_or("is gone".into(), |pod| describe(pod))
            );
        }
        let mut pod = self.history.pods.remove(uid_of(object)).unwrap_or_else(|| self.new_pod(object));
        if pod.node != node_of(object) {
            (pod.node, pod.life) = (node_of(object).into(), self.begun());
        }
        (pod.is_ready, pod.is_terminating) = (is_ready(object), is_terminating(object));
        pod.had_finished |= is_finished(object) && !pod.is_terminating && new.is_some();
        if new.is_none() {
            pod.life = self.ended(pod.life);
        }
        self.history.pods.insert(uid_of(object).into(), pod);
    }

    fn new_pod(&self, object: &Pod) -> history::Pod {
        let says = |key: &str, word: &str| object.annotations().get(key).is_some_and(|value| value == word);
        let (priority, controller) = (spec(object).priority.unwrap_or(0), controller_of(object));
        let is_listed = object.namespace().is_some_and(|name| self.truth.asked.protected_namespaces.contains(&name));
        let wants_relaunch = controller.is_none() && says("bailiff.dev/relaunch", "true");
        history::Pod {
            name: object.name_any(),
            app: app_of(object).into(),
            standing: match controller {
                Some(owner) if owner.kind == "DaemonSet" || app_of(object) == NODE_JOB => Standing::Stays,
                _ if is_listed || priority >= CRITICAL || says(OPT_OUT, "true") => Standing::Protected,
                _ => Standing::Ordinary,
            },
            created: self.wall(),
            life: self.begun(),
            priority,
            is_opted_out: says(OPT_OUT, "true") || says("karpenter.sh/do-not-disrupt", "true"),
            is_unmanaged: controller.is_none() && !wants_relaunch,
            wants_relaunch,
            is_job: controller.is_some_and(|owner| owner.kind == "Job"),
            ..Default::default()
        }
    }

    pub(crate) fn record_node(&mut self, old: Option<&Rc<Node>>, new: Option<&Rc<Node>>) {
        let Some(name) = new.or(old).map(|node| node.name_any()) else { return };
        let marks = new.map(|node| marks_of(node)).unwrap_or_default();
        let mut node = self.history.nodes.remove(&name).unwrap_or_else(|| {
            trace!(self, "cluster", "node {name} joins");
            history::Node {
                first_marks: marks.clone(),
                marks: marks.clone(),
                life: self.begun(),
                joined: self.wall(),
                ..Default::default()
            }
        });
        if new.is_none() {
            trace!(self, self.author(), "node {name} is deleted");
            node.life = self.ended(node.life);
            self.record_node_deletion(&name);
        } else if marks != node.marks {
            let gained = marks.difference(&node.marks).map(|mark| format!("+{mark}"));
            let changes = gained.chain(node.marks.difference(&marks).map(|mark| format!("-{mark}")));
            trace!(self, self.author(), "node {name}: {}", changes.collect::<Vec<_>>().join(", "));
        }
        if marks.contains(OUT_OF_BALANCERS) && !node.marks.contains(OUT_OF_BALANCERS) {
            let is_balanced = |pod: &&Rc<Pod>| self.all::<Service>().any(|it| it.name_any() == app_of(pod));
            let pods = self.pods_on(&name);
            let endpoints = pods.iter().filter(|pod| is_ready(pod)).filter(is_balanced).map(|pod| uid_of(pod).into());
            self.history.exclusions.push(Exclusion { at: self.wall(), endpoints: endpoints.collect() });
        }
        let says_drained = |node: Option<&Rc<Node>>| node.is_some_and(|node| has_condition(node, "Drained"));
        if says_drained(new) && !says_drained(old) {
            self.record_claim(&name, &name, false);
        }
        if self.track(&mut node.outages, new.is_some_and(|node| is_cordoned(node) || !has_condition(node, "Ready"))) {
            node.outages_began.push(self.wall());
        }
        self.track(&mut node.closures, marks.iter().any(|mark| history::Node::is_closure(mark)));
        Spell::track(&mut node.agent_marks, marks.iter().any(|mark| history::Node::is_agents_mark(mark)), self.wall());
        self.track_conditions(&mut node, &marks);
        if let Some(new) = new.filter(|new| old.is_none_or(|old| old.labels() != new.labels())) {
            node.pool = new.labels().get("pool").cloned().unwrap_or_default();
            self.extend_mandates_to(new);
        }
        node.marks = marks;
        self.history.nodes.insert(name, node);
    }

    /// Begins or ends the last of the spans. Returns whether one began.
    fn track(&self, spans: &mut Vec<Life>, is_so: bool) -> bool {
        let open = spans.last_mut().filter(|span| span.gone.is_none());
        let begins = is_so && open.is_none();
        match open {
            Some(span) if !is_so => *span = self.ended(*span),
            None if is_so => spans.push(self.begun()),
            _ => {}
        }
        begins
    }

    fn track_conditions(&self, node: &mut history::Node, marks: &BTreeSet<String>) {
        for mark in marks.iter().filter(|mark| mark.starts_with("condition")) {
            node.conditions.entry(mark.clone()).or_default();
        }
        for (mark, spells) in &mut node.conditions {
            Spell::track(spells, marks.contains(mark), self.wall());
        }
    }

    fn record_node_deletion(&mut self, name: &str) {
        if self.writer.is_some() {
            self.history.node_removals.push(NodeRemoval { node: name.into(), version: self.version, at: self.wall() });
        }
        for drain in self.history.drains.values_mut().filter(|drain| drain.node == name) {
            drain.released.get_or_insert(self.version);
        }
    }

    pub(crate) fn record_drain(&mut self, old: Option<&Rc<NodeDrain>>, new: Option<&Rc<NodeDrain>>) {
        let Some(object) = new.or(old) else { return };
        let (name, node, uid) = (object.name_any(), object.spec.node_name.as_str(), object.uid().unwrap_or_default());
        let mut drain = self.history.drains.remove(&uid).unwrap_or_else(|| history::Drain {
            name: name.clone(),
            node: node.into(),
            is_reschedulers: self.writer.as_ref().is_some_and(|writer| !writer.is_agent),
            created: self.wall(),
            life: self.begun(),
            budget: self.node_budget(),
            maintenance: object.owner_references().iter().find_map(|owner| {
                let maintenance = self.get::<Maintenance>(&owner.name).filter(|_| owner.kind == "Maintenance")?;
                Some((owner.uid.clone(), self.maintenance_budget(&maintenance)))
            }),
            expects_successor: self
                .truth
                .asked
                .renewing
                .iter()
                .any(|strategy| name.starts_with(&format!("{strategy}-"))),
            released: self.get::<Node>(node).is_none().then_some(self.version),
            ..Default::default()
        });
        let (phase, message) = (object.phase(), object.status.as_ref().map_or("", |status| &status.message));
        if new.is_none() {
            trace!(self, self.author(), "drain {name} is deleted");
            drain.life = self.ended(drain.life);
        } else if old.is_none_or(|old| old.spec != object.spec) {
            trace!(self, self.author(), "drain {name} asks for {}", serde_json::json!(object.spec));
        } else if drain.message != message {
            trace!(self, self.author(), "drain {name} is {phase}: {message}");
        }
        let is_whole = object.status.as_ref().is_some_and(|status| !status.partial);
        if phase == Phase::Drained && drain.phase != "Drained" && is_whole {
            self.record_claim(&name, node, self.writer.as_ref().is_some_and(|writer| writer.is_agent));
        } else if phase == Phase::Released {
            drain.released.get_or_insert(self.version);
        }
        if matches!(phase, Phase::Drained | Phase::Failed) {
            drain.ended.get_or_insert((self.version, self.wall()));
        }
        (drain.phase, drain.message) = (phase.to_string(), message.into());
        self.record_order(old, new, drain.is_reschedulers);
        self.history.drains.insert(uid, drain);
    }

    /// Work on a node is a claim that it is empty.
    pub(crate) fn record_job(&mut self, job: &Job) {
        let drain = job.owner_references()[0].uid.clone();
        trace!(self, self.author(), "job {} is created", job.name_any());
        self.record_claim(&job.name_any(), &self.history.drains[&drain].node.clone(), false);
        self.history.drains.entry(drain).or_default().jobs += 1;
    }

    fn record_claim(&mut self, object: &str, node: &str, covers_processes: bool) {
        let (version, seen) = (self.version, self.wall());
        self.history.claims.push(Claim { object: object.into(), node: node.into(), version, seen, covers_processes });
    }
}

fn describe(pod: &Pod) -> String {
    let state = match phase(pod) {
        _ if is_terminating(pod) => "terminating",
        _ if is_ready(pod) => "Ready",
        phase => phase,
    };
    if node_of(pod).is_empty() { format!("is {state}") } else { format!("is {state} on {}", node_of(pod)) }
}

fn marks_of(node: &Node) -> BTreeSet<String> {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut marks = BTreeSet::from_iter(conditions.map(|each| format!("condition {}={}", each.type_, each.status)));
    marks.extend(node.labels().keys().map(|key| format!("label {key}")));
    marks.extend(node.annotations().keys().map(|key| format!("annotation {key}")));
    marks.extend(taints(node).iter().map(|taint| format!("taint {}:{}", taint.key, taint.effect)));
    marks.extend(is_cordoned(node).then(|| "cordon".into()));
    marks
}
