//! `bailiff drain --cancel`: deletes the drain that the command wrote, and says what became of the cordon.

use std::time::Duration;

use anyhow::Context;
use bailiff_core::{
    api::node_drain::{NodeDrain, Phase},
    marks::{
        Marker,
        drain::{Record, has_orphaned_drain_marks},
    },
    model::NodeName,
};
use kube::ResourceExt;
use tokio::time::Instant;

use super::{Args, DryRun, NodeReport, Outcome, Report, instruct, rolling, view::View};
use crate::{
    cli::{Failure, lookup::Lookup},
    kube::{Target, perform},
};

/// How long the agents get to remove their marks before this command does.
const AGENTS_TURN: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub async fn run(target: &Target, args: &Args) -> Result<(), Failure> {
    if args.dry_run != DryRun::None {
        return Err(Failure::input("--cancel has no dry run; `bailiff status` shows the drains"));
    }
    let lookup = Lookup { client: target.connect().await?, chunk_size: args.chunk_size };
    let view = View::new(args.output.is_some());
    let by_names =
        async || rolling::selector_for(&lookup, &lookup.chosen_nodes(None, &args.nodes).await.ok()?).await.ok();
    let mut cancelled = match &(if args.selector.is_some() { args.selector.clone() } else { by_names().await }) {
        Some(selector) => rolling::cancel(&lookup, selector, &view).await?,
        None => Vec::new(),
    };
    let drains: Vec<_> = lookup.drains().await?.into_iter().flatten().collect();
    // A line that writes a Maintenance writes no drain with a node's name, so such a drain is somebody else's.
    let own = |node: &NodeName| {
        let is_named = |drain: &&NodeDrain| drain.name_any() == node.as_str() && drain.spec.node_name == *node;
        drains.iter().find(is_named).filter(|_| !args.is_rolling())
    };
    // A drain may outlive its node, so a name that has one needs no Node.
    let mut names = args.nodes.clone();
    for name in names.iter().filter(|name| own(name).is_none()) {
        lookup.node(name).await?;
    }
    if args.selector.is_some() {
        names = lookup.chosen_nodes(args.selector.as_ref(), &[]).await?.into_iter().map(|node| node.name).collect();
    }

    for drain in names.iter().filter_map(own) {
        let deleted = instruct::delete(&lookup.client, drain).await;
        deleted.with_context(|| format!("cannot delete the NodeDrain {}", drain.name_any()))?;
        cancelled.push(drain.clone());
    }
    let agents_turn_ends = Instant::now() + AGENTS_TURN;
    let mut report = Report { nodes: Vec::new() };
    for name in &names {
        let ended = Vec::from_iter(cancelled.iter().filter(|it| it.spec.node_name == *name).map(ResourceExt::name_any));
        let state = release(&lookup, name, &ended, agents_turn_ends).await?;
        let done = if ended.is_empty() { "had no drain to cancel" } else { "drain cancelled" };
        view.line(format_args!("node/{name} {done}; {state}"));
        report.nodes.push(NodeReport::new(name, Outcome::Cancelled, state));
    }
    Ok(args.output.map_or(Ok(()), |format| format.print(&report))?)
}

/// Sees the `ended` drains' marks off the node, and describes what is left.
async fn release(
    lookup: &Lookup,
    name: &NodeName,
    ended: &[String],
    agents_turn_ends: Instant,
) -> anyhow::Result<String> {
    let mut node = loop {
        let Some(node) = lookup.node_if_any(name).await? else { return Ok("the node is gone".into()) };
        let owners = Record::of(&node).owners;
        if !ended.iter().any(|drain| owners.contains_key(drain)) || Instant::now() >= agents_turn_ends {
            break node;
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    };
    let is_live_here = |drain: &NodeDrain| drain.spec.node_name == *name && drain.phase() != Phase::Released;
    let others: Vec<_> = lookup.drains().await?.into_iter().flatten().filter(is_live_here).collect();
    if others.is_empty() && has_orphaned_drain_marks(&node, &others) {
        let removed =
            perform(&lookup.client, async move |effects| Marker::new(effects).remove_drain_marks(&node).await).await;
        node = removed.with_context(|| format!("the drain is cancelled, but its marks are still on {name}"))?;
    }
    let describe = |drain: &NodeDrain| match rolling::maintenance_of(drain) {
        Some(maintenance) => format!("{} of maintenance/{maintenance}", drain.name_any()),
        None => drain.name_any(),
    };
    let others: Vec<_> = others.iter().map(describe).collect();
    Ok(match (others.as_slice(), node.unschedulable) {
        ([], false) => "it is schedulable".into(),
        ([], true) => "it stays cordoned, as that cordon is not bailiff's".into(),
        _ => format!("it stays cordoned for the NodeDrain {}", others.join(", ")),
    })
}
