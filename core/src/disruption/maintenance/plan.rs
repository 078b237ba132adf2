//! From one Maintenance and the cluster to its next status, the drains to start and those to end. No I/O and no clock.
//!
//! Drains are started and ended only on the word of the stored status, so a crash between two writes repeats nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_core::ResourceExt;

use super::member::{MemberView, advance, domain};
use crate::{
    api::{
        DateTime,
        maintenance::{
            CompleteWhen, Maintenance, MaintenanceSpec, MaintenanceStatus, Member, MemberState, NodeCounts, Phase,
        },
        node_drain::{self, NodeDrain},
    },
    disruption::cluster::is_in_service,
    marks::drain::Record,
    model::{
        Node, NodeUid, Selector,
        text::{printable, short_hash},
    },
    scheduling::Snapshot,
    time::between,
};

/// The waiting nodes are avoided for this long after a drain too, or each turn would mark all of them twice.
const STEER_FOR: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 1024;

pub struct MaintenanceInput<'a> {
    pub now: Timestamp,
    pub nodes: BTreeMap<&'a NodeUid, &'a Arc<Node>>,
    /// By name.
    pub drains: BTreeMap<&'a str, &'a Arc<NodeDrain>>,
    /// The nodes whose drain has been written, and is not yet among `drains`.
    pub starting: BTreeSet<&'a NodeUid>,
    /// The names of the drains that an event reports as having succeeded.
    pub succeeded: BTreeSet<&'a str>,
    pub snapshot: &'a Snapshot,
    /// What is wrong with the workloads that must be healthy.
    pub unhealthy: Option<&'a str>,
}

pub struct MaintenancePlan<'a> {
    pub status: MaintenanceStatus,
    /// To be deleted, which uncordons their nodes.
    pub ended: Vec<&'a Arc<NodeDrain>>,
    /// Those whose node is ready for its Job.
    pub awaiting_job: Vec<&'a Arc<NodeDrain>>,
    /// The nodes that replacements should avoid, since their own turn is still to come.
    pub avoided: Vec<NodeUid>,
}

/// Asks the cluster-wide budget for a drain of this name. The error says why not.
pub type StartDrain<'a> = dyn FnMut(&Arc<Node>, String) -> Result<(), String> + 'a;

/// The same at every attempt, so that the API server refuses a second drain of one member.
fn drain_name(maintenance: &Maintenance, member: &Member) -> String {
    let cut = |name: &str, length| name.get(..length).unwrap_or(name).trim_end_matches(['.', '-']).to_owned();
    let hash = short_hash(format!("{}/{}", maintenance.uid().unwrap_or_default(), member.uid).as_bytes());
    format!("{}-{}-{hash}", cut(&maintenance.name_any(), 60), cut(member.name.as_str(), 160))
}

pub fn plan<'a>(
    maintenance: &Maintenance,
    input: &MaintenanceInput<'a>,
    start: &mut StartDrain,
) -> MaintenancePlan<'a> {
    let mut status = maintenance.status.clone().unwrap_or_default();
    status.observed_generation = maintenance.metadata.generation;
    let (mut ended, mut awaiting_job, mut avoided) = (Vec::new(), Vec::new(), Vec::new());
    let (phase, message) = if status.started_at.is_none() {
        choose_members(maintenance, input, &mut status)
    } else if status.phase == Phase::Complete {
        return MaintenancePlan { status, ended, awaiting_job, avoided };
    } else {
        let members: Vec<_> =
            status.members.iter().map(|member| MemberProgress::of(maintenance, member, input)).collect();
        ended.extend(
            members.iter().filter(|progress| progress.may_be_released).filter_map(|progress| progress.view.drain),
        );
        status.members = members.iter().map(|progress| progress.member.clone()).collect();
        let mut has_started = false;
        let mut start = |node: &Arc<Node>, name| match input.unhealthy {
            Some(what) => Err(what.to_owned()),
            None => start(node, name).inspect(|()| has_started = true),
        };
        let verdict = advance_members(maintenance, &members, &mut start);
        let drained = members.iter().filter(|progress| progress.may_be_worked_on && verdict.0 == Phase::Running);
        awaiting_job.extend(drained.filter_map(|progress| progress.view.drain).filter(|drain| !drain.has_begun_work()));
        avoided = nodes_to_avoid(&members, has_started, input.now);
        verdict
    };
    conclude(&mut status, phase, &message, input.now);
    MaintenancePlan { status, ended, awaiting_job, avoided }
}

/// Before any node is done, every choice is as bad as the next.
fn nodes_to_avoid(members: &[MemberProgress], has_started: bool, now: Timestamp) -> Vec<NodeUid> {
    let is_moving_pods = |MemberProgress { member, is_taken, .. }: &MemberProgress| match member.drained_at {
        Some(drained) => between(drained.0, now) < STEER_FOR,
        None => *is_taken && !member.state.is_over(),
    };
    let steers = members.iter().any(|progress| progress.member.state == MemberState::Done)
        && (has_started || members.iter().any(is_moving_pods));
    let waiting = members.iter().filter(|progress| steers && progress.member.state == MemberState::Waiting);
    waiting.map(|progress| progress.member.uid.clone()).collect()
}

/// The status of a Maintenance whose spec cannot be read. Its members and drains stay as they are.
pub fn stall(maintenance: &Maintenance, fault: &str, now: Timestamp) -> MaintenanceStatus {
    let mut status = maintenance.status.clone().unwrap_or_default();
    status.observed_generation = maintenance.metadata.generation;
    if status.phase != Phase::Complete {
        conclude(&mut status, Phase::Failed, &format!("correct the spec to go on: {fault}"), now);
    }
    status
}

fn choose_members(
    maintenance: &Maintenance,
    input: &MaintenanceInput,
    status: &mut MaintenanceStatus,
) -> (Phase, String) {
    let spec = &maintenance.spec;
    let selector = match Selector::try_from(&spec.node_selector) {
        Ok(selector) => selector,
        Err(error) => return (Phase::Failed, format!("nodeSelector cannot be used: {error}")),
    };
    if spec.paused {
        return (Phase::Paused, "paused; unset spec.paused to start".into());
    }
    if let Some(opens) = spec.windows.next_open(input.now).filter(|&opens| opens > input.now) {
        return (Phase::Pending, format!("the first window opens at {opens}"));
    }
    let chosen = input.nodes.values().filter(|node| selector.matches(&node.labels));
    status.members = Vec::from_iter(chosen.map(|node| Member {
        name: node.name.clone(),
        uid: node.uid.clone(),
        domain: domain(spec, node),
        boot_id: node.boot_id.clone().filter(|_| spec.complete_when == CompleteWhen::Rebooted),
        ..Default::default()
    }));
    status.members.sort_by(|a, b| (&a.domain, &a.name).cmp(&(&b.domain, &b.name)));
    status.started_at = Some(DateTime(input.now));
    (Phase::Running, "starting".into())
}

struct MemberProgress<'a> {
    member: Member,
    drain_name: String,
    view: MemberView<'a>,
    may_be_released: bool,
    may_be_worked_on: bool,
    /// It failed after it was drained, so it may be half upgraded. Someone has to look at it and end its drain.
    is_kept_out: bool,
    /// This Maintenance has the node out, or is about to.
    is_taken: bool,
}

impl<'a> MemberProgress<'a> {
    fn of(maintenance: &Maintenance, stored: &Member, input: &MaintenanceInput<'a>) -> Self {
        let drain_name = drain_name(maintenance, stored);
        let (node, drain) = (input.nodes.get(&stored.uid).copied(), input.drains.get(drain_name.as_str()).copied());
        let is_marked = node.is_some_and(|node| Record::of(node).owners.contains_key(&drain_name));
        let MaintenanceInput { now, snapshot, unhealthy, .. } = *input;
        let has_succeeded = input.succeeded.contains(drain_name.as_str());
        let view = MemberView { now, node, drain, has_succeeded, is_marked, snapshot, unhealthy };
        let member = advance(stored, &maintenance.spec, view);
        let is_held = drain.is_some_and(|drain| drain.phase() != node_drain::Phase::Released);
        let is_kept_out = member.state == MemberState::Failed && member.drained_at.is_some() && is_held;
        let is_taken =
            member.state.is_under_way() || drain.is_some() || input.starting.contains(&member.uid) || is_marked;
        Self {
            may_be_released: (stored.state.is_over() || stored.released_at.is_some()) && !is_kept_out,
            may_be_worked_on: [stored.state, member.state] == [MemberState::Drained; 2],
            member,
            drain_name,
            view,
            is_kept_out,
            is_taken,
        }
    }

    fn is_out(&self) -> bool {
        self.is_taken || self.view.node.is_some_and(|node| !is_in_service(node))
    }

    fn describe(&self, spec: &MaintenanceSpec) -> String {
        let (node, drain) = (&self.member.name, &self.drain_name);
        let is_partly_drained = self
            .view
            .drain
            .and_then(|drain| drain.status.as_ref())
            .is_some_and(|status| status.phase == node_drain::Phase::Drained && status.partial);
        let has_work_ended = self.view.drain.and_then(|it| it.work()?.ended_at()).is_some();
        match (self.member.state, spec.complete_when) {
            (MemberState::Drained | MemberState::Settling, _) if !self.member.message.is_empty() => {
                format!("{node} waits: {}", self.member.message)
            }
            (MemberState::Draining, _) if is_partly_drained => {
                format!("the chosen pods have left {node} and others remain; its turn ends by completeWhen")
            }
            (MemberState::Drained, _) if spec.job.is_some() && !has_work_ended => {
                format!("{node} is drained, and its Job has yet to end")
            }
            (MemberState::Drained, _) if spec.await_command && !has_work_ended => {
                format!("{node} awaits the command of `bailiff drain --exec`")
            }
            (MemberState::Waiting | MemberState::Draining, _) => {
                let blocker = self.view.drain.and_then(|drain| drain.status.as_ref()?.blockers.first());
                match blocker.filter(|blocker| blocker.needs_action) {
                    Some(blocker) => format!("the drain of {node} is blocked: {blocker}"),
                    None => format!("draining {node}"),
                }
            }
            (MemberState::Drained, CompleteWhen::Rebooted) => format!("{node} is drained and awaits its reboot"),
            (MemberState::Drained, CompleteWhen::NodeDeleted) => format!("{node} is drained and awaits its deletion"),
            (MemberState::Drained, _) => format!("{node} is drained; when it is done, run `kubectl uncordon {node}`"),
            (MemberState::Settling, _) if self.member.released_at.is_none() => {
                format!("waiting for {node} to be Ready, and for minReady")
            }
            _ if self.is_kept_out => format!("{node} failed and stays cordoned until the NodeDrain {drain} is deleted"),
            _ => format!("uncordoning {node}"),
        }
    }
}

fn advance_members(maintenance: &Maintenance, members: &[MemberProgress], start: &mut StartDrain) -> (Phase, String) {
    let spec = &maintenance.spec;
    let failed: Vec<_> =
        members.iter().map(|progress| &progress.member).filter(|it| it.state == MemberState::Failed).collect();
    if members.is_empty() {
        return (Phase::Failed, "no node matched nodeSelector".into());
    }
    if let Some(first) = failed.first().filter(|_| failed.len() >= spec.max_failures.unwrap_or(1) as usize) {
        let Member { name, message, .. } = first;
        return (Phase::Failed, format!("{} failed; raise maxFailures to go on. {name}: {message}", failed.len()));
    }
    if members.iter().all(|progress| progress.member.state.is_over() && (!progress.is_taken || progress.is_kept_out)) {
        return (Phase::Complete, format!("{} of {} nodes are done", members.len() - failed.len(), members.len()));
    }
    let mut news: Vec<_> = members.iter().filter(|it| it.is_taken).map(|it| it.describe(spec)).collect();
    if spec.paused {
        news.insert(0, "paused".into());
        return (Phase::Paused, news.join("; "));
    }
    news.extend(start_more(members, spec.most_unavailable(members.len()), start));
    (Phase::Running, news.join("; "))
}

/// Returns what was started, and the first reason why a free place was not filled.
fn start_more(members: &[MemberProgress], most: usize, start: &mut StartDrain) -> Vec<String> {
    let waiting =
        || members.iter().filter(|progress| progress.member.state == MemberState::Waiting && !progress.is_taken);
    let current = members
        .iter()
        .find(|progress| progress.is_taken)
        .or_else(|| waiting().next())
        .map(|progress| &progress.member.domain);
    let mut taken = members.iter().filter(|progress| progress.is_taken).count();
    let mut out = members.iter().filter(|progress| progress.is_out()).count();
    let (mut started, mut refusal) = (Vec::new(), None);
    for progress in waiting().filter(|progress| Some(&progress.member.domain) == current) {
        let Some(node) = progress.view.node.filter(|_| taken < most) else { continue };
        if !progress.is_out() && out >= most {
            refusal.get_or_insert_with(|| {
                let others = members.iter().filter(|progress| progress.is_out() && !progress.is_taken);
                let names: Vec<_> = others.map(|progress| progress.member.name.as_str()).collect();
                format!("maxUnavailable is used up by nodes that are cordoned or not Ready: {}", names.join(", "))
            });
        } else if let Err(why) = start(node, progress.drain_name.clone()) {
            refusal.get_or_insert(format!("{} waits: {why}", node.name));
        } else {
            (taken, out) = (taken + 1, out + usize::from(!progress.is_out()));
            started.push(format!("draining {}", node.name));
        }
    }
    started.extend(refusal.filter(|_| taken < most));
    started
}

fn conclude(status: &mut MaintenanceStatus, phase: Phase, message: &str, now: Timestamp) {
    let count = |state| status.members.iter().filter(|member| member.state == state).count();
    let (done, failed) = (count(MemberState::Done), count(MemberState::Failed));
    status.nodes = NodeCounts { total: status.members.len(), done, failed };
    (status.phase, status.message) = (phase, printable(message, MAX_MESSAGE_BYTES));
    let truth = if phase == Phase::Complete { "True" } else { "False" };
    let unchanged = status.conditions.first().filter(|condition| condition.status == truth);
    status.conditions = vec![Condition {
        type_: "Complete".into(),
        status: truth.into(),
        reason: if phase == Phase::Complete && failed > 0 { "SomeFailed".into() } else { format!("{phase:?}") },
        message: status.message.clone(),
        last_transition_time: unchanged.map_or(Time(now), |condition| condition.last_transition_time.clone()),
        observed_generation: status.observed_generation,
    }];
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::yaml;

    #[test]
    fn a_successor_gives_a_members_drain_the_same_name() {
        let maintenance = yaml("{metadata: {name: kernel, uid: m-uid}, spec: {nodeSelector: {}}}");
        let member = yaml("{name: node1, uid: n-uid, state: Waiting}");
        assert_eq!(drain_name(&maintenance, &member), "kernel-node1-bcbf302a8f47850d");
    }
}
