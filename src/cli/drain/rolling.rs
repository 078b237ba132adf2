//! `bailiff drain` with `--max-unavailable` or `--exec`: writes a Maintenance, or cancels it.

use std::collections::BTreeSet;

use anyhow::Context;
use bailiff_core::{
    api::{
        maintenance::{DrainTemplate, Maintenance, MaintenanceSpec, Phase},
        node_drain::{NodeDrain, NodeDrainSpec, WorkState},
    },
    model::{
        Node, Selector,
        node::HOSTNAME,
        text::{printable, short_hash},
    },
};
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, PostParams},
};
use serde_json::Value;

use super::{
    Args, instruct,
    progress::{MAX_LINE_BYTES, follow_and_work},
    view::View,
};
use crate::{
    cli::{Failure, lookup::Lookup, output::note},
    kube::call,
};

/// The same command finds the same object again.
fn name_for(selector: &Selector) -> String {
    format!("drain-{}", short_hash(selector.to_string().as_bytes()))
}

/// A Maintenance chooses its nodes by label.
pub async fn selector_for(lookup: &Lookup, nodes: &[Node]) -> anyhow::Result<Selector> {
    let hosts: BTreeSet<_> = nodes.iter().filter_map(|node| Some(node.labels.get(HOSTNAME)?.as_str())).collect();
    let selector = format!("{HOSTNAME} in ({})", Vec::from_iter(hosts).join(",")).parse()?;
    let uids = |nodes: &[Node]| BTreeSet::from_iter(nodes.iter().map(|node| node.uid.clone()));
    let is_exact = uids(&lookup.nodes(&selector).await?) == uids(nodes);
    anyhow::ensure!(is_exact, "the label {HOSTNAME} does not tell these nodes from the others; choose them with -l");
    Ok(selector)
}

pub async fn run(lookup: &Lookup, args: &Args, selector: &Selector, drain: NodeDrainSpec) -> Result<(), Failure> {
    let (name, mut view) = (name_for(selector), View::new(args.output.is_some()));
    let spec = MaintenanceSpec {
        node_selector: selector.into(),
        max_unavailable: args.max_unavailable.clone(),
        complete_when: args.complete_when.unwrap_or_default(),
        await_command: args.exec.is_some(),
        drain: Some(DrainTemplate(drain)),
        ..Default::default()
    };
    let mut latest = write(&Api::all(lookup.client.clone()), &name, spec, &view).await?;
    let result = match args.wait {
        Some(false) => Ok(()),
        _ => follow_and_work(lookup, args, &mut latest, &mut view).await,
    };
    args.output.map_or(Ok(()), |format| format.print(&latest))?;
    result
}

async fn write(api: &Api<Maintenance>, name: &str, spec: MaintenanceSpec, view: &View) -> Result<Maintenance, Failure> {
    let params = PostParams { field_manager: Some("bailiff".into()), ..Default::default() };
    let Some(found) = call(api.get_opt(name)).await.context("cannot read the Maintenance")? else {
        let created = match call(api.create(&params, &Maintenance::new(name, spec))).await {
            Err(error) if error.is_not_found() => {
                Err(Failure::job("this cluster has no Maintenance resource; install bailiff first"))?
            }
            created => created.context("cannot write the Maintenance")?,
        };
        view.line(format_args!("maintenance/{name} created"));
        return Ok(created);
    };
    // Success would be a lie to someone who wants a new round, and a new round a shock to someone who came back to look.
    if let Some(status) = found.status.as_ref().filter(|status| status.phase == Phase::Complete) {
        return Err(Failure::job(format_args!(
            "maintenance/{name} has already ended: {}.\nTo drain these nodes again, first run this command with --cancel.",
            printable(&status.message, MAX_LINE_BYTES),
        )));
    }
    let MaintenanceSpec { max_unavailable, complete_when, await_command, drain, .. } = spec;
    let wanted = MaintenanceSpec { max_unavailable, complete_when, await_command, drain, ..found.spec.clone() };
    if wanted == found.spec {
        view.line(format_args!("maintenance/{name} exists already"));
        return Ok(found);
    }
    let updated = change(api, &found, &wanted, &params).await.context("cannot change the Maintenance")?;
    view.line(format_args!("maintenance/{name} updated"));
    Ok(updated)
}

/// Untyped, so that fields newer than this program survive.
async fn change(
    api: &Api<Maintenance>,
    found: &Maintenance,
    wanted: &MaintenanceSpec,
    params: &PostParams,
) -> anyhow::Result<Maintenance> {
    let api = Api::<DynamicObject>::all_with(api.clone().into_client(), &ApiResource::erase::<Maintenance>(&()));
    let (mut object, wanted) = (call(api.get(&found.name_any())).await?, serde_json::to_value(wanted)?);
    let spec = object.data.get_mut("spec").and_then(Value::as_object_mut).context("it has no spec")?;
    for field in ["maxUnavailable", "completeWhen", "awaitCommand", "drain"] {
        spec.remove(field);
        spec.extend(wanted.get(field).map(|value| (field.to_owned(), value.clone())));
    }
    object.metadata.resource_version = found.resource_version();
    Ok(call(api.replace(&found.name_any(), params, &object)).await?.try_parse()?)
}

pub fn maintenance_of(drain: &NodeDrain) -> Option<&str> {
    drain.owner_references().iter().find(|owner| owner.kind == "Maintenance").map(|owner| owner.name.as_str())
}

/// Deletes the Maintenance that this selector wrote, if any, and returns its drains. They go now, and not when the
/// garbage collector comes to them.
pub async fn cancel(lookup: &Lookup, selector: &Selector, view: &View) -> anyhow::Result<Vec<NodeDrain>> {
    let (api, name) = (Api::<Maintenance>::all(lookup.client.clone()), name_for(selector));
    let its_drains = async || {
        let drains = lookup.drains().await?.into_iter().flatten();
        anyhow::Ok(Vec::from_iter(drains.filter(|drain| maintenance_of(drain) == Some(&name))))
    };
    let mut drains = its_drains().await?;
    if let Some(busy) = drains.iter().find(|drain| drain.work().is_some_and(|it| it.is_executing(Timestamp::now()))) {
        anyhow::bail!(
            "the command of --exec is at work on {}, which a cancel would uncordon.\n\
             Stop that `bailiff drain` first. To cancel regardless, run `kubectl delete maintenance {name}`.",
            busy.spec.node_name,
        );
    }
    match call(api.delete(&name, &DeleteParams::background())).await {
        // Someone who may only drain has written no Maintenance.
        Err(error) if error.is_not_found() || error.code() == Some(403) && call(api.get(&name)).await.is_err() => {
            return Ok(Vec::new());
        }
        deleted => deleted.context("cannot delete the Maintenance")?,
    };
    // The rescheduler may have written another meanwhile.
    let mut latest = its_drains().await?;
    latest.retain(|drain| drains.iter().all(|known| known.uid() != drain.uid()));
    drains.append(&mut latest);
    for drain in &drains {
        instruct::delete(&lookup.client, drain).await?;
        if matches!(drain.work(), Some(WorkState::Failed { .. } | WorkState::Executing { .. })) {
            note(format_args!("warning: the command did not finish its work on {}", drain.spec.node_name));
        }
    }
    view.line(format_args!("maintenance/{name} deleted"));
    Ok(drains)
}
