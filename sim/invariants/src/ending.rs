//! When the faults are over, the cluster must come back to how it began.

use super::kills::{acts, covers};
use super::{Finding, Wrong};
use crate::history::{AGENT, History, Order, RESCHEDULER};

/// A clean end, a bad config at start, a runtime that failed to start it, SIGKILL, SIGTERM, and a runtime that lost it.
const EXPECTED_EXITS: [i32; 6] = [0, 2, 128, 137, 143, 255];

pub fn loose_ends(history: &History) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, node) in
        history.nodes.iter().filter(|(_, node)| node.life.gone.is_none() && node.marks != node.first_marks)
    {
        let changed = Vec::from_iter(node.marks.symmetric_difference(&node.first_marks));
        findings.push(Wrong::MarkLeft.of(name, format!("it differs from its start in {changed:?}")));
    }

    let mut open = |subject: &str, detail: String| findings.push(Wrong::NotConverged.of(subject, detail));
    for what in &history.unfinished {
        open(what, "it did not finish".into());
    }
    for drain in history.drains.values().filter(|drain| drain.life.gone.is_none()) {
        open(&drain.name, format!("it is still {}: {}", drain.phase, drain.message));
    }
    let present = || history.pods.values().filter(|pod| pod.life.gone.is_none());
    for pod in present().filter(|pod| pod.is_terminating) {
        open(&pod.name, "it is still terminating".into());
    }
    for (app, wanted) in &history.wanted {
        let ready = present().filter(|pod| pod.app == *app && pod.is_ready).count();
        if ready != *wanted {
            open(app, format!("{ready} of {wanted} pods are ready"));
        }
    }
    for process in history.processes.iter().filter(|process| process.gone_by.is_none()) {
        if let Some(pod) = history.pods.get(&process.pod).filter(|pod| pod.life.gone.is_some()) {
            open(&pod.name, format!("it is gone, and its process {} is not", process.pid));
        }
    }
    findings
}

/// A pod that asked to be relaunched must have a successor, unless it had finished or its drain could not wait.
pub fn lost_pods(history: &History) -> Vec<Finding> {
    let lost = acts(history).into_iter().filter_map(|(uid, acts)| {
        let pod = history.pods.get(uid).filter(|pod| pod.wants_relaunch && pod.life.gone.is_some())?;
        let at = acts.iter().find(|act| act.may_have_worked)?.at;
        let cannot_wait =
            |order: &Order| order.is_involuntary || order.bypass_from.is_some() && !order.spares_unmanaged;
        let mut orders = history.orders.iter().filter(|order| covers(history, order, pod, at));
        // What a pressure rule evicts is not relaunched.
        let is_by_rule =
            orders.clone().next().is_none() || history.leaks.iter().any(|it| it.pod == *uid && it.began <= at);
        let is_excused = pod.had_finished || is_by_rule || orders.any(cannot_wait);
        let has_successor = history.pods.values().any(|other| other.name == pod.name && other.created > pod.created);
        let finding = Wrong::PodLost.of(&pod.name, format!("it was removed at {at}, and never relaunched"));
        (!has_successor && !is_excused).then(|| Finding { pod: Some(uid.clone()), ..finding })
    });
    lost.collect()
}

/// Restarts are routine here, and would hide a panic.
pub fn crashes(history: &History) -> Vec<Finding> {
    let daemons = history.pods.values().filter(|pod| [AGENT, RESCHEDULER].contains(&pod.app.as_str()));
    let exits = daemons.flat_map(|pod| pod.exits.iter().map(move |(code, reason)| (pod, code, reason)));
    exits
        .filter(|(_, code, reason)| !EXPECTED_EXITS.contains(code) || *reason == "OOMKilled")
        .map(|(pod, code, reason)| Wrong::Crashed.of(&pod.name, format!("exit code {code} ({reason})")))
        .collect()
}
