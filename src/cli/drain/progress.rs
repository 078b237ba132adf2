//! Follows a Maintenance, and runs `--exec` for each node that it has drained.

use std::{sync::Arc, time::Duration};

use bailiff_core::{
    api::maintenance::{Maintenance, MaintenanceStatus, MemberState, Phase, UndecodedMaintenance},
    model::text::printable,
};
use kube::ResourceExt;
#[cfg(unix)]
use tokio::signal::unix;

use super::{Args, exec::Commands, view::View};
use crate::{
    cli::{Failure, lookup::Lookup},
    kube::ObjectWatch,
};

/// A rescheduler's default interval, a change of leader, and a little more.
const PATIENCE: Duration = Duration::from_secs(30);
pub const MAX_LINE_BYTES: usize = 1024;

pub async fn follow_and_work(
    lookup: &Lookup,
    args: &Args,
    latest: &mut Maintenance,
    view: &mut View,
) -> Result<(), Failure> {
    let mut commands = args.exec.as_deref().map(|command| Commands::new(lookup, command, args.output.is_some()));
    let work = async {
        let followed = follow(lookup, latest, &mut commands, view).await;
        // Work that has begun is finished and recorded, even if another node has failed.
        followed.and(finish(&mut commands).await)
    };
    tokio::select! {
        result = work => return result,
        () = stop_signal() => {}
    }
    // A command that outlived this process would be started a second time by the next.
    commands.iter().for_each(Commands::interrupt);
    tokio::select! {
        finished = finish(&mut commands) => finished?,
        () = stop_signal() => {}
    }
    Err(Failure::job(format_args!(
        "detached; maintenance/{} carries on.\nRun this command again to follow it, or with --cancel to stop it.",
        latest.name_any(),
    )))
}

/// Ctrl-C or SIGTERM. To listen for SIGHUP would undo `nohup`.
async fn stop_signal() {
    #[cfg(unix)]
    let terminated = async { unix::signal(unix::SignalKind::terminate()).ok()?.recv().await };
    #[cfg(not(unix))]
    let terminated = async { None::<()> };
    tokio::select! {
        Some(()) = terminated => {}
        Ok(()) = tokio::signal::ctrl_c() => {}
        else => std::future::pending().await,
    }
}

async fn finish(commands: &mut Option<Commands<'_>>) -> Result<(), Failure> {
    let mut result = Ok(());
    while let Some(ended) = next_end(commands).await {
        result = result.and(ended);
    }
    Ok(result?)
}

async fn next_end(commands: &mut Option<Commands<'_>>) -> Option<anyhow::Result<()>> {
    commands.as_mut()?.next().await
}

async fn follow(
    lookup: &Lookup,
    latest: &mut Maintenance,
    commands: &mut Option<Commands<'_>>,
    view: &mut View,
) -> Result<(), Failure> {
    let (name, uid) = (latest.name_any(), latest.uid().unwrap_or_default());
    let mut watched = ObjectWatch::new(&lookup.client, &name, |object| {
        let UndecodedMaintenance { metadata, spec, status } = object.ok()?;
        Some(Maintenance { metadata, spec: serde_json::from_value(spec).ok()?, status })
    });
    let (mut shown, mut was_seen) = (MaintenanceStatus::default(), false);
    loop {
        let is_quiet = tokio::select! {
            changed = tokio::time::timeout(PATIENCE, watched.changed()) => changed.is_err(),
            Some(ended) = next_end(commands) => ended.map(|()| false)?,
        };
        let found = watched.get().map(|objects| objects.get(&uid).cloned());
        match found {
            Some(None) if was_seen || is_quiet => {
                return Err(Failure::job(format_args!("maintenance/{name} was deleted")));
            }
            Some(Some(seen)) if seen.metadata.generation >= latest.metadata.generation => {
                (*latest, was_seen) = (Arc::unwrap_or_clone(seen), true);
            }
            _ => {}
        }
        let Some(status) = latest.current_status() else {
            if is_quiet {
                view.warn(
                    "no rescheduler has taken this up; see whether the Deployment bailiff-rescheduler runs".into(),
                );
            }
            continue;
        };
        news(&shown, status).iter().for_each(|line| view.line(printable(line, MAX_LINE_BYTES)));
        shown = status.clone();
        match status.phase {
            Phase::Complete if status.nodes.failed == 0 => return Ok(()),
            Phase::Complete | Phase::Failed => {
                return Err(Failure::job(format_args!(
                    "not every node is done; see `kubectl describe maintenance {name}`, or start afresh after --cancel"
                )));
            }
            Phase::Running => commands.iter_mut().for_each(|it| it.begin_due(latest)),
            Phase::Pending | Phase::Paused => {}
        }
    }
}

fn news(before: &MaintenanceStatus, after: &MaintenanceStatus) -> Vec<String> {
    let earlier = before.members.iter().map(|member| member.state).chain(std::iter::repeat(MemberState::Waiting));
    let changed = after.members.iter().zip(earlier).filter(|(member, earlier)| member.state != *earlier);
    let members = changed.filter_map(|(member, _)| match member.state {
        MemberState::Drained => Some(format!("node/{} drained", member.name)),
        MemberState::Done => Some(format!("node/{} done", member.name)),
        MemberState::Failed => Some(format!("node/{} failed: {}", member.name, member.message)),
        MemberState::Waiting | MemberState::Draining | MemberState::Settling => None,
    });
    let progress = format!("[{}/{}] {}", after.nodes.done, after.nodes.total, after.message);
    members.chain((after.message != before.message).then_some(progress)).collect()
}
