//! The container runtime, and the kubelet's restarts, which need no API server.

use std::time::Duration;

use bailiff_core::model::PodUid;
use invariants::history::Cause;
use kube_core::ResourceExt;

use super::{Container, Usage};
use crate::{
    Sim,
    api::pods::{app_of, memory_limit, spec},
    clock::{mins, ms, secs},
    controllers::Task,
};

/// A container that has run for this long starts its back-off afresh.
const BACK_OFF_RESET: Duration = mins(10);

impl Sim {
    pub(super) fn start_container(&mut self, node: &str, uid: &PodUid) {
        let Some(machine) = self.machines.get_mut(node).filter(|machine| machine.is_on) else { return };
        let Some(sandbox) = machine.sandboxes.get_mut(uid) else { return };
        if sandbox.is_stopping || sandbox.ending.is_some() || sandbox.container.is_some() {
            return;
        }
        let (pod, program, pid) = (sandbox.pod.clone(), sandbox.program.clone(), self.history.processes.len());
        sandbox.starts += 1;
        sandbox.container = Some(Container {
            pid,
            started: self.now,
            is_ready: false,
            memory: Usage::new(self.now, program.memory.clone()),
            finishes: program.runs_for.map(|length| self.now + length),
            yields: false,
            quota_cores: None,
            limit: memory_limit(&pod).map(|mib| mib as f64),
        });
        self.record_start(uid, &program);
        self.look_at_memory(node);
        // On a full node the kernel may have killed it already.
        if self.history.processes[pid].gone_by.is_some() {
            return;
        }
        let (name, pod_uid) = (node.to_owned(), uid.clone());
        self.after(program.ready_after, move |sim| {
            let container = sim.sandbox(&name, pod_uid.as_str()).and_then(|sandbox| sandbox.container.as_mut());
            if let Some(container) = container.filter(|container| container.pid == pid) {
                container.is_ready = true;
                sim.enqueue(Task::Kubelet(name));
            }
        });
        if program.runs_for.is_some() {
            self.plan_finish(node, uid);
        } else if program.is_agent {
            self.start_agent(node, &pod, pid);
        }
    }

    pub(super) fn plan_finish(&mut self, node: &str, uid: &PodUid) {
        let due = |sim: &mut Self, node: &str, uid: &PodUid| {
            let sandbox = sim.sandbox(node, uid.as_str())?;
            let container = sandbox.container.as_ref().filter(|container| container.memory.held_since.is_none())?;
            Some((container.finishes?, container.pid, app_of(&sandbox.pod).to_owned()))
        };
        let (Some(planned), node, uid) = (due(self, node, uid), node.to_owned(), uid.clone()) else { return };
        self.at(planned.0, move |sim| {
            if let Some((_, pid, app)) = due(sim, &node, &uid).filter(|it| *it == planned) {
                *sim.truth.completions.entry(app).or_default() += 1;
                sim.exit(&node, &uid, pid, true, Cause::Other);
            }
        });
    }

    /// Ends the process, if it still runs. `is_clean`: with exit code 0.
    pub(crate) fn exit(&mut self, node: &str, uid: &PodUid, pid: usize, is_clean: bool, cause: Cause) {
        let (now, longest) = (self.now, self.timing.longest_back_off);
        let Some(sandbox) = self.sandbox(node, uid.as_str()) else { return };
        if sandbox.program.is_unkillable && !matches!(cause, Cause::Other) {
            return;
        }
        let Some(container) = sandbox.container.take_if(|container| container.pid == pid) else { return };
        if matches!(cause, Cause::Foreign(invariants::history::Killer::Kernel)) {
            sandbox.oom_killed = Some(now);
        }
        let restarts = match spec(&sandbox.pod).restart_policy.as_deref() {
            Some("Never") => false,
            Some("OnFailure") => !is_clean,
            _ => true,
        };
        if sandbox.is_stopping || !restarts {
            sandbox.ending.get_or_insert((if is_clean { "Succeeded" } else { "Failed" }, None));
        }
        sandbox.failures = if now - container.started < BACK_OFF_RESET { sandbox.failures + 1 } else { 1 };
        let back_off = sandbox.failures.checked_sub(2).map_or(ms(0), |doublings| secs(10 << doublings.min(5)));
        let (name, is_agent) = (sandbox.pod.name_any(), sandbox.program.is_agent);
        trace!(self, node, "the process of {name} ends: {cause:?}");
        self.record_exit(pid, cause);
        self.record_restraint(uid, None);
        if is_agent {
            self.end_daemon_on(node);
        }
        // The kubelet relists its containers once a second.
        let (noticed, node, uid) = (self.within(ms(100)..secs(1)), node.to_owned(), uid.clone());
        self.after(noticed, move |sim| {
            sim.enqueue(Task::Kubelet(node.clone()));
            sim.after(back_off.min(longest), move |sim| sim.start_container(&node, &uid));
        });
    }

    /// CRI's `StopContainer`: SIGTERM unless the timeout is zero, then SIGKILL. Returns how long that takes, or `None`
    /// if nothing runs.
    pub(crate) fn stop_container(
        &mut self,
        node: &str,
        uid: &PodUid,
        timeout: Duration,
        runs_hook: bool,
    ) -> Option<Duration> {
        let sandbox = self.sandbox(node, uid.as_str())?;
        let hook = if runs_hook { sandbox.program.pre_stop } else { Duration::ZERO };
        let gets_sigterm = !runs_hook || matches!(spec(&sandbox.pod).restart_policy.as_deref(), None | Some("Always"));
        let shutdown = if gets_sigterm { sandbox.program.shutdown.saturating_add(hook) } else { Duration::MAX };
        let pid = sandbox.container.as_ref()?.pid;
        if !hook.is_zero() {
            self.truth.hooks_run.push(self.history.pods[uid.as_str()].name.clone());
        }
        let takes = shutdown.min(timeout) + self.within(ms(10)..ms(50));
        self.record_stop(node, uid, timeout);
        let (node, uid) = (node.to_owned(), uid.clone());
        self.after(takes, move |sim| sim.exit(&node, &uid, pid, shutdown < timeout, Cause::Cri));
        Some(takes)
    }
}
