//! `--exec`: runs the operator's command for each node that a Maintenance has drained, and notes how it ended.

use std::{cell::Cell, collections::BTreeSet, process::Stdio, rc::Rc, time::Duration};

use anyhow::Context;
use bailiff_core::{
    api::{
        maintenance::{Maintenance, MemberState},
        node_drain::{NodeDrain, WorkState},
        pause::{ActivePause, Pause, Work},
    },
    disruption::fresh::Fresh,
    model::NodeName,
    time::later,
};
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};

use crate::{
    cli::{lookup::Lookup, output::note},
    kube::{call, perform},
};

const SHELL: [&str; 2] = if cfg!(windows) { ["powershell", "-Command"] } else { ["sh", "-c"] };
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long others take the command for running after the last sign of it.
const CLAIM: Duration = Duration::from_mins(1);
/// Ctrl-C reaches the command and this process in no fixed order.
const SIGNAL_LAG: Duration = Duration::from_millis(250);
/// The command may have restarted the very API server that is to be told of it.
const NOTE_ATTEMPTS: usize = 150;

/// Nothing is kept here that the cluster does not know, so another run of the command carries on.
pub struct Commands<'a> {
    lookup: &'a Lookup,
    command: &'a str,
    /// Standard output is taken by the report.
    is_reporting: bool,
    begun: BTreeSet<NodeName>,
    /// The nodes for which the user has been told of another's claim.
    awaited: BTreeSet<NodeName>,
    is_interrupted: Rc<Cell<bool>>,
    running: FuturesUnordered<LocalBoxFuture<'a, (NodeName, anyhow::Result<Attempt>)>>,
}

enum Attempt {
    Over,
    /// The node is not ready for the command after all.
    TooEarly,
    ClaimedElsewhere,
}

impl<'a> Commands<'a> {
    pub fn new(lookup: &'a Lookup, command: &'a str, is_reporting: bool) -> Self {
        let (begun, awaited, is_interrupted, running) = Default::default();
        Self { lookup, command, is_reporting, begun, awaited, is_interrupted, running }
    }

    /// From now on no command starts, and one that fails is left to be run again.
    pub fn interrupt(&self) {
        self.is_interrupted.set(true);
        if !self.running.is_empty() {
            note("waiting for the command of --exec to end; press Ctrl-C again to leave without it");
        }
    }

    pub fn begin_due(&mut self, maintenance: &Maintenance) {
        let members = maintenance.status.as_ref().map(|status| status.members.as_slice()).unwrap_or_default();
        let is_alone = maintenance.spec.most_unavailable(members.len()) == 1;
        for member in members.iter().filter(|member| member.state == MemberState::Drained) {
            if self.begun.insert(member.name.clone()) {
                let (lookup, node, owner) = (self.lookup, member.name.clone(), maintenance.uid().unwrap_or_default());
                let mut shell = tokio::process::Command::new(SHELL[0]);
                shell.args([SHELL[1], self.command]).env("NODE", node.as_str());
                // Two commands cannot share a prompt.
                shell.stdin(if is_alone { Stdio::inherit() } else { Stdio::null() });
                shell.stdout(if self.is_reporting { std::io::stderr().into() } else { Stdio::inherit() });
                let is_interrupted = self.is_interrupted.clone();
                let work = async move { (node.clone(), work_on(lookup, &owner, &node, shell, &is_interrupted).await) };
                self.running.push(work.boxed_local());
            }
        }
    }

    /// Returns when one has ended or been put off, and `None` at once if none runs. Safe to cancel.
    pub async fn next(&mut self) -> Option<anyhow::Result<()>> {
        let (node, attempt) = self.running.next().await?;
        if matches!(attempt, Ok(Attempt::ClaimedElsewhere)) && self.awaited.insert(node.clone()) {
            note(format_args!("waiting: another terminal runs the command for {node}, or did within the last minute"));
        }
        if matches!(attempt, Ok(Attempt::TooEarly | Attempt::ClaimedElsewhere)) {
            self.begun.remove(&node);
        }
        Some(attempt.map(drop))
    }
}

async fn work_on(
    lookup: &Lookup,
    owner: &str,
    node: &NodeName,
    mut shell: tokio::process::Command,
    is_interrupted: &Cell<bool>,
) -> anyhow::Result<Attempt> {
    let checked = emptied_drain(lookup, owner, node).await;
    let checked = checked.inspect_err(|error| note(format_args!("warning: {error:#}; trying again")));
    let Ok(Some(drain)) = checked else {
        tokio::time::sleep(RETRY_PAUSE).await;
        return Ok(Attempt::TooEarly);
    };
    match drain.work() {
        _ if is_interrupted.get() => return Ok(Attempt::Over),
        Some(work) if work.ended_at().is_some() || work == WorkState::Running => return Ok(Attempt::Over),
        Some(work) if work.is_executing(Timestamp::now()) => {
            tokio::time::sleep(RETRY_PAUSE).await;
            return Ok(Attempt::ClaimedElsewhere);
        }
        // Another terminal may take it first.
        _ if claim(lookup, &drain, drain.resource_version()).await.is_err() => {
            tokio::time::sleep(RETRY_PAUSE).await;
            return Ok(Attempt::TooEarly);
        }
        _ => {}
    }
    let mut child = shell.spawn().with_context(|| format!("cannot start {} for --exec", SHELL[0]))?;
    let ended = loop {
        match tokio::time::timeout(CLAIM / 4, child.wait()).await {
            Ok(ended) => break ended.context("cannot wait for the command of --exec")?,
            Err(_) => drop(claim(lookup, &drain, None).await),
        }
    };
    if !ended.success() {
        tokio::time::sleep(SIGNAL_LAG).await;
    }
    let state = match (ended.success(), Timestamp::now()) {
        (true, at) => WorkState::Succeeded { at },
        (false, until) if is_interrupted.get() => WorkState::Executing { until },
        (false, at) => WorkState::Failed { at, why: format!("the command of --exec ended with {ended}") },
    };
    let (api, patch) = (Api::<NodeDrain>::all(lookup.client.clone()), Patch::Merge(drain.work_patch(&state)));
    for attempt in 1.. {
        match call(api.patch(&drain.name_any(), &PatchParams::default(), &patch)).await {
            Err(error) if error.is_transient() && attempt < NOTE_ATTEMPTS => tokio::time::sleep(RETRY_PAUSE).await,
            Err(error) if !error.is_not_found() => {
                return Err(error)
                    .context(format!("the command for {node} ended with {ended}, and that cannot be recorded"));
            }
            _ => break,
        }
    }
    Ok(Attempt::Over)
}

async fn claim(lookup: &Lookup, drain: &NodeDrain, version: Option<String>) -> anyhow::Result<()> {
    let mut patch = drain.work_patch(&WorkState::Executing { until: later(Timestamp::now(), CLAIM) });
    if let Some(version) = version {
        patch["metadata"]["resourceVersion"] = version.into();
    }
    let api = Api::<NodeDrain>::all(lookup.client.clone());
    let claimed = call(api.patch(&drain.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await;
    claimed.inspect_err(|error| note(format_args!("warning: cannot note that the command runs: {error}")))?;
    Ok(())
}

/// The Maintenance's drain of the node, if a consistent read shows the node empty and no Pause covers it.
async fn emptied_drain(lookup: &Lookup, owner: &str, node: &NodeName) -> anyhow::Result<Option<NodeDrain>> {
    let is_its = |drain: &NodeDrain| {
        drain.spec.node_name == *node && drain.owner_references().iter().any(|reference| reference.uid == owner)
    };
    let Some(drain) = lookup.drains().await?.into_iter().flatten().find(is_its) else { return Ok(None) };
    let pauses = lookup.list::<Pause>(ListParams::default()).await.context("cannot list the pauses")?;
    let fresh = perform(&lookup.client, async move |effects| Fresh::read(effects, &drain).await).await?;
    let Some(fresh) = fresh.filter(|fresh| is_its(&fresh.drain) && fresh.is_emptied()) else { return Ok(None) };
    let stops = |pause: ActivePause| pause.stops(Work::Drain, &fresh.node.labels, Timestamp::now());
    Ok((!pauses.into_iter().map(ActivePause::from).any(stops)).then_some(fresh.drain))
}
