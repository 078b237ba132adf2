//! Starting a Deployment's only replica anew before the old one is evicted, without writing `replicas`.
//!
//! With `pod-template-hash` taken off it, the old pod leaves its ReplicaSet, which makes another, while its Service
//! still routes to it. One patch detaches it and records how to undo that, so there is no state in between.

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams, Preconditions},
    core::NamespaceResourceScope,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    count,
    surge_rules::{Surroundings, is_rolling_out, replacement, replicas},
};
use crate::{
    api::node_drain::Verdict,
    cluster::{CallError, Event, call, events::about_pod},
    drain::handover::TEMPLATE_HASH,
    model::{NodeName, Pod, Selector, pod::SURGE_ANNOTATION},
    rescheduler::daemon::Leader,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detached {
    hash: String,
    replica_set: String,
    deployment: String,
    #[serde(rename = "deploymentUID")]
    deployment_uid: String,
}

fn beside<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(leader: &Leader, pod: &Pod) -> Api<K> {
    Api::namespaced(leader.client.clone(), &pod.name.namespace)
}

pub async fn begin(leader: &Leader, pod: &Pod) -> anyhow::Result<Verdict> {
    let (Some(owner), Some(hash)) = (&pod.owner, pod.labels.get(TEMPLATE_HASH)) else { return Ok(Verdict::Ready) };
    let set = call(beside::<apps::ReplicaSet>(leader, pod).get_opt(&owner.name)).await?.unwrap_or_default();
    let Some(parent) = set.owner_references().iter().find(|it| it.kind == "Deployment" && it.api_version == "apps/v1")
    else {
        return Ok(Verdict::Ready);
    };
    let deployment = call(beside::<apps::Deployment>(leader, pod).get_opt(&parent.name)).await;
    let deployment = deployment.context("cannot read its Deployment (rescheduler.rights.surge grants that)")?;
    let Some(deployment) = deployment.filter(|it| replicas(it) == 1) else { return Ok(Verdict::Ready) };
    if let Some(cause) = objection(leader, pod, &deployment).await? {
        count("surge", "skipped");
        let note = format!("evicted without a surge, since {cause}");
        leader.events.emit(Event::warning(about_pod(pod), "SurgeSkipped", note));
        return Ok(Verdict::Ready);
    }
    if is_rolling_out(&deployment) {
        return Ok(Verdict::Waiting(format!("its surge waits for the rollout of Deployment {}", parent.name)));
    }
    let detached = Detached {
        hash: hash.clone(),
        replica_set: owner.name.clone(),
        deployment: parent.name.clone(),
        deployment_uid: parent.uid.clone(),
    };
    // An owner that is no controller: deleting the Deployment still deletes the pod.
    let keeper = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": parent.name, "uid": parent.uid});
    patch(leader, pod, None, Some(json!(detached).to_string()), keeper).await.context("cannot detach it")?;
    tell(leader, pod, "started", "SurgeStarted", "detached from its ReplicaSet, so that its replacement starts first");
    Ok(replacement(pod.node.as_ref(), &deployment, &[], Timestamp::now()))
}

async fn objection(leader: &Leader, pod: &Pod, deployment: &apps::Deployment) -> anyhow::Result<Option<&'static str>> {
    let services = call(beside::<core::Service>(leader, pod).list(&ListParams::default())).await?.items;
    let mut claims = Vec::new();
    for name in &pod.spec.claims {
        claims.extend(call(beside::<core::PersistentVolumeClaim>(leader, pod).get_opt(name)).await?);
    }
    let mut detached = pod.clone();
    std::sync::Arc::make_mut(&mut detached.labels).remove(TEMPLATE_HASH);
    let budget_needs_hash = leader.inputs.read(|snapshot, _| {
        snapshot.budgets_in(&pod.name.namespace).any(|budget| budget.covers(pod) != budget.covers(&detached))
    });
    let budget_needs_hash = budget_needs_hash.ok_or(CallError::Failed("the budgets are being listed".into()))?;
    Ok(Surroundings { deployment, services: &services, claims: &claims, budget_needs_hash }.objection(pod))
}

/// Asked again until the pod is gone, so a replacement that stops being Ready withdraws the verdict.
pub async fn await_replacement(leader: &Leader, pod: &Pod) -> anyhow::Result<Verdict> {
    let Some(detached) = read_record(leader, pod).await? else {
        return Ok(Verdict::Waiting("its surge has been undone".into()));
    };
    let deployment = call(beside::<apps::Deployment>(leader, pod).get_opt(&detached.deployment)).await?;
    let deployment = deployment.context("its Deployment is gone, so nothing will replace it; delete the pod")?;
    judge_replacement(leader, pod, &deployment, pod.node.as_ref()).await
}

async fn judge_replacement(
    leader: &Leader,
    pod: &Pod,
    deployment: &apps::Deployment,
    leaving: Option<&NodeName>,
) -> anyhow::Result<Verdict> {
    let selector = Selector::try_from(&deployment.spec.as_ref().context("its Deployment has no spec")?.selector)?;
    let pods =
        call(beside::<core::Pod>(leader, pod).list(&ListParams::default().labels(&selector.to_string()))).await?;
    Ok(replacement(leaving, deployment, &pods.items, Timestamp::now()))
}

/// The ReplicaSet adopts the pod again, finds that it has two, and deletes one.
pub async fn undo(leader: &Leader, pod: &Pod) -> anyhow::Result<()> {
    let Some(detached) = read_record(leader, pod).await? else { return Ok(()) };
    let set = call(beside::<apps::ReplicaSet>(leader, pod).get_opt(&detached.replica_set)).await?;
    if set.is_none_or(|set| set.metadata.deletion_timestamp.is_some())
        && let Some(deployment) = call(beside::<apps::Deployment>(leader, pod).get_opt(&detached.deployment)).await?
    {
        return retire(leader, pod, &deployment).await;
    }
    let no_keeper = json!({"$patch": "delete", "uid": detached.deployment_uid});
    patch(leader, pod, Some(&detached.hash), None, no_keeper).await?;
    tell(leader, pod, "undone", "SurgeUndone", "given back to its ReplicaSet, since the drain has ended");
    Ok(())
}

/// For a pod whose ReplicaSet a rollout has removed. With its label back nothing would ever stop it, so it stays
/// detached, and serves, until the Deployment has another.
async fn retire(leader: &Leader, pod: &Pod, deployment: &apps::Deployment) -> anyhow::Result<()> {
    if judge_replacement(leader, pod, deployment, None).await? == Verdict::Ready {
        let same = Preconditions { uid: Some(pod.uid.to_string()), resource_version: None };
        let params =
            EvictParams { delete_options: Some(DeleteParams::default().preconditions(same)), ..Default::default() };
        call(beside::<core::Pod>(leader, pod).evict(&pod.name.name, &params)).await?;
        tell(leader, pod, "undone", "SurgeUndone", "evicted, since a rollout has replaced its ReplicaSet");
    }
    Ok(())
}

/// `None` if the pod is gone, going or not detached.
async fn read_record(leader: &Leader, pod: &Pod) -> anyhow::Result<Option<Detached>> {
    let present = call(beside::<core::Pod>(leader, pod).get_metadata_opt(&pod.name.name)).await?;
    let same =
        present.filter(|it| it.uid().as_deref() == Some(pod.uid.as_str()) && it.metadata.deletion_timestamp.is_none());
    let record = same.and_then(|pod| pod.annotations().get(SURGE_ANNOTATION).map(|json| serde_json::from_str(json)));
    record.transpose().with_context(|| format!("its annotation {SURGE_ANNOTATION} cannot be read"))
}

async fn patch(
    leader: &Leader,
    pod: &Pod,
    hash: Option<&str>,
    record: Option<String>,
    owner: Value,
) -> Result<(), CallError> {
    let patch = json!({"metadata": {
        "uid": pod.uid,
        "labels": {TEMPLATE_HASH: hash},
        "annotations": {SURGE_ANNOTATION: record},
        "ownerReferences": [owner],
    }});
    let pods = beside::<core::Pod>(leader, pod);
    call(pods.patch_metadata(&pod.name.name, &PatchParams::default(), &Patch::Strategic(patch))).await.map(drop)
}

fn tell(leader: &Leader, pod: &Pod, step: &'static str, reason: &'static str, note: &str) {
    count("surge", step);
    tracing::info!(pod = %pod.name, "{note}");
    leader.events.emit(Event::normal(about_pod(pod), reason, note));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::reopens;

    #[test]
    fn the_stored_record_opens() {
        reopens::<Detached>(r#"{"hash": "h", "replicaSet": "r", "deployment": "d", "deploymentUID": "u"}"#);
    }
}
