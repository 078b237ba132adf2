//! One node's way from Waiting to Done or Failed.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    api::{
        DateTime,
        maintenance::{CompleteWhen, MaintenanceSpec, Member, MemberState},
        node_drain::{NodeDrain, Phase, WorkState},
    },
    disruption::{
        cluster::ready_since,
        provenance::DrainPlan,
        recovery::{awaited_daemon, awaited_pinned_pod},
    },
    model::Node,
    scheduling::Snapshot,
};

/// Watches are not in step, so what explains a drain's end may come this much after it.
const WATCH_LAG: Duration = Duration::from_secs(10);
/// Work that reboots its node may be ended by that, and so look as if it had failed, before the node is seen to go.
const REBOOT_LAG: Duration = Duration::from_mins(2);

/// What the cluster shows of one member.
#[derive(Clone, Copy)]
pub struct MemberView<'a> {
    pub now: Timestamp,
    /// `None` once the Node with the member's UID is gone.
    pub node: Option<&'a Arc<Node>>,
    pub drain: Option<&'a Arc<NodeDrain>>,
    /// An event says that the drain succeeded. It is the only trace of one that was deleted while no leader watched.
    pub has_succeeded: bool,
    /// The node has the marks of this member's drain.
    pub is_marked: bool,
    pub snapshot: &'a Snapshot,
    /// What is wrong with the workloads that must be healthy.
    pub unhealthy: Option<&'a str>,
}

pub fn advance(stored: &Member, spec: &MaintenanceSpec, view: MemberView) -> Member {
    let mut member = stored.clone();
    if member.state.is_over() {
        return member;
    }
    match view.node {
        Some(node) => member.domain = domain(spec, node),
        None if member.state == MemberState::Settling => {}
        None if member.state != MemberState::Waiting && spec.complete_when == CompleteWhen::NodeDeleted => {
            settle(&mut member, view.now);
        }
        None => end(&mut member, MemberState::Done, "the node was deleted"),
    }
    if let Some(plan) = view.drain.filter(|_| member.state == MemberState::Waiting).and_then(|it| DrainPlan::of(it)) {
        (member.unready_before, member.pinned) = (plan.unready, plan.pinned);
    }
    if matches!(member.state, MemberState::Waiting | MemberState::Draining) && member.drained_at.is_none() {
        await_drain(&mut member, spec, view);
    }
    if member.state == MemberState::Drained || member.state == MemberState::Draining && member.drained_at.is_some() {
        await_completion(&mut member, spec, view);
    }
    if member.state == MemberState::Settling {
        await_recovery(&mut member, spec, view);
    }
    member
}

pub fn domain(spec: &MaintenanceSpec, node: &Node) -> Option<String> {
    node.labels.get(spec.topology_key.as_ref()?).cloned()
}

fn await_drain(member: &mut Member, spec: &MaintenanceSpec, view: MemberView) {
    let status = view.drain.and_then(|drain| drain.status.as_ref());
    let drained_at = status.and_then(|status| status.drained_at);
    match (view.drain.map(|drain| drain.phase()), drained_at) {
        (Some(Phase::Drained | Phase::Released), Some(at)) => return drained(member, at),
        (None, _) if view.has_succeeded => return drained(member, DateTime(view.now)),
        (Some(Phase::Failed), _) => {
            let why = status.map(|status| status.message.as_str()).unwrap_or_default();
            return end(member, MemberState::Failed, format!("its drain failed: {why}"));
        }
        (Some(Phase::Released), None) => fail_unless_explained(member, "it was uncordoned before it was drained", view),
        (None, _) if member.state == MemberState::Draining => {
            fail_unless_explained(member, "its NodeDrain was deleted before it was drained", view);
        }
        (None, _) => {}
        (Some(_), _) => (member.state, member.since) = (MemberState::Draining, None),
    }
    let needs_boot = spec.complete_when == CompleteWhen::Rebooted || member.state == MemberState::Draining;
    if needs_boot && member.since.is_none() && !member.state.is_over() {
        member.boot_id = view.node.and_then(|node| node.boot_id.clone());
    }
}

fn await_completion(member: &mut Member, spec: &MaintenanceSpec, view: MemberView) {
    let is_held = view.drain.is_some_and(|drain| drain.phase() != Phase::Released);
    let (work, has_job) = (view.drain.and_then(|drain| drain.work()), spec.job.is_some());
    let has_worked = matches!(work, Some(WorkState::Succeeded { .. }));
    let is_executing = work.as_ref().is_some_and(|work| work.is_executing(view.now));
    let present = view.node.and_then(|node| node.boot_id.as_ref());
    member.boot_id = member.boot_id.take().or_else(|| present.cloned());
    let (is_met, awaited) = match spec.complete_when {
        CompleteWhen::Drained | CompleteWhen::Acknowledged if has_job => (has_worked, "through with its Job"),
        CompleteWhen::Drained | CompleteWhen::Acknowledged if spec.await_command => {
            (has_worked, "through with its command")
        }
        CompleteWhen::Drained => (true, "drained"),
        CompleteWhen::Acknowledged => (has_worked || !is_held, "acknowledged"),
        CompleteWhen::NodeDeleted => (false, "deleted"),
        CompleteWhen::Rebooted => {
            let is_job_over = !has_job || work.as_ref().is_some_and(|work| work.ended_at().is_some());
            // The reboot may have cut the command off before it could say how it ended.
            let is_command_over = !is_executing && (!spec.await_command || work.is_some());
            (has_rebooted(member, view) && is_job_over && is_command_over, "rebooted")
        }
    };
    let may_be_rebooting = |failed_at| {
        let is_up = view.node.is_some_and(|node| ready_since(node).is_some());
        spec.complete_when == CompleteWhen::Rebooted && !(is_up && has_lasted(failed_at, REBOOT_LAG, view.now))
    };
    let is_partial = view.drain.and_then(|drain| drain.status.as_ref()).is_some_and(|status| status.partial);
    match work {
        _ if is_met => return settle(member, view.now),
        Some(WorkState::Failed { at, why }) if !may_be_rebooting(at) => return end(member, MemberState::Failed, why),
        None if has_job && is_partial => {
            return end(member, MemberState::Failed, "its drain left pods on the node, so its Job was not run");
        }
        // A command may uncordon its node itself.
        _ if !is_held && !is_executing => {
            return fail_unless_explained(member, &format!("its drain was ended before the node was {awaited}"), view);
        }
        Some(WorkState::Refused(why)) => member.message = why,
        _ => member.message.clear(),
    }
    // The leader's own watch shows a new pod even if the node's agent is away.
    let has_pod = view.node.is_some_and(|node| view.snapshot.pods_on(Some(&node.name)).any(|it| !it.stays_on_node()));
    let is_empty = !has_pod && view.drain.is_some_and(|drain| drain.has_emptied_node());
    member.state = if is_empty { MemberState::Drained } else { MemberState::Draining };
    fail_if_late(member, spec, awaited, view.now);
}

fn has_rebooted(member: &Member, view: MemberView) -> bool {
    let present = view.node.and_then(|node| node.boot_id.as_ref());
    present.zip(member.boot_id.as_ref()).is_some_and(|(present, before)| present != before)
}

/// The node is uncordoned once it and its daemons are Ready, and is done when the pods that waited for that are too.
fn await_recovery(member: &mut Member, spec: &MaintenanceSpec, view: MemberView) {
    let began = member.since.get_or_insert(DateTime(view.now)).0;
    let has_rested =
        |ready: Timestamp| spec.min_ready.is_none_or(|span| has_lasted(ready.max(began), span.0, view.now));
    let Some(node) = view.node else {
        if has_rested(began) {
            end(member, MemberState::Done, "");
        }
        return;
    };
    let awaits_pods = spec.await_pods != Some(false);
    member.message.clear();
    let missing = match (member.released_at, ready_since(node)) {
        (None, None) => return fail_if_late(member, spec, "Ready", view.now),
        (None, Some(ready)) if !has_rested(ready) => return,
        (None, Some(_)) => {
            let rebooted_after = member.drained_at.filter(|_| has_rebooted(member, view)).map(|time| time.0);
            let daemon = awaited_daemon(view.snapshot, node, &member.unready_before, rebooted_after);
            let Some(daemon) = daemon.filter(|_| awaits_pods) else {
                member.released_at = Some(DateTime(view.now));
                return;
            };
            Some(daemon)
        }
        (Some(_), _) if view.drain.is_some() || view.is_marked => return,
        (Some(released), _) => {
            let pinned =
                awaited_pinned_pod(view.snapshot, node, &member.pinned, released.0, view.now).filter(|_| awaits_pods);
            pinned.or(view.unhealthy.map(Into::into))
        }
    };
    match missing {
        Some(what) => {
            let awaited = format!("working again ({what})");
            member.message = what;
            fail_if_late(member, spec, &awaited, view.now);
        }
        None => end(member, MemberState::Done, ""),
    }
}

fn drained(member: &mut Member, at: DateTime) {
    (member.state, member.drained_at, member.since) = (MemberState::Drained, Some(at), None);
}

fn settle(member: &mut Member, now: Timestamp) {
    (member.state, member.since) = (MemberState::Settling, Some(DateTime(now)));
}

fn end(member: &mut Member, state: MemberState, message: impl Into<String>) {
    (member.state, member.message, member.since, member.boot_id) = (state, message.into(), None, None);
    (member.released_at, member.unready_before, member.pinned) = Default::default();
}

fn fail_unless_explained(member: &mut Member, message: &str, view: MemberView) {
    if has_lasted(member.since.get_or_insert(DateTime(view.now)).0, WATCH_LAG, view.now) {
        end(member, MemberState::Failed, message);
    }
}

fn fail_if_late(member: &mut Member, spec: &MaintenanceSpec, awaited: &str, now: Timestamp) {
    if let Some((drained, limit)) = member.drained_at.zip(spec.completion_timeout)
        && has_lasted(drained.0, limit.0, now)
    {
        end(member, MemberState::Failed, format!("it was not {awaited} within {limit} of being drained"));
    }
}

fn has_lasted(since: Timestamp, length: Duration, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(since)).is_ok_and(|elapsed| elapsed >= length)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1 as core;

    use super::*;
    use crate::testing::fixtures::yaml;

    fn node() -> Arc<Node> {
        Arc::new(Node::try_from(&yaml::<core::Node>("metadata: {name: a, uid: a}")).unwrap())
    }

    fn next(member: &Member, complete_when: &str, node: Option<&Arc<Node>>, phase: Phase, second: i64) -> Member {
        let mut drain: NodeDrain = yaml("{metadata: {name: d}, spec: {nodeName: a}}");
        drain.status.get_or_insert_default().phase = phase;
        let (now, drain) = (Timestamp::from_second(second).unwrap(), Arc::new(drain));
        let spec = yaml(&format!("{{nodeSelector: {{}}, completeWhen: {complete_when}}}"));
        let (snapshot, drain) = (&Snapshot::default(), Some(&drain));
        let view = MemberView { now, node, drain, has_succeeded: false, is_marked: true, snapshot, unhealthy: None };
        advance(member, &spec, view)
    }

    #[test]
    fn a_drain_may_show_as_released_a_little_before_its_node_shows_as_deleted() {
        let (drained, node) = (yaml("{name: a, uid: a, state: Drained}"), node());
        let puzzled = next(&drained, "NodeDeleted", Some(&node), Phase::Released, 0);
        assert_eq!(puzzled.state, MemberState::Drained);
        assert_eq!(next(&puzzled, "NodeDeleted", None, Phase::Released, 9).state, MemberState::Done);
        assert_eq!(next(&puzzled, "NodeDeleted", Some(&node), Phase::Released, 10).state, MemberState::Failed);
    }
}
