//! The pod that `capacity` copies: a Pod, or the template of a controller.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1 as core;
use kube_core::ObjectMeta;
use serde::Deserialize;

use super::{
    Kind, NewClaim, Refusal, Snapshot, Version,
    admission::admit,
    item::{BadItem, Item, check_size, with_nulls_filled},
    needs::{Needs, Trimmed, containers},
    snapshot::{
        Origin, PodInfo,
        template::{REVISION_LABEL, named_claims},
    },
};
use crate::model::{
    NamespacedName, Pod, Quantity,
    pod::{Spec, TEMPLATE_HASH},
    requests::parse_resources,
};

/// Stands for a hash that a controller will compute. No pod has it yet.
const NEW_REVISION: &str = "new";
/// Twice what any cloud attaches to a node.
const MAX_NEW_CLAIMS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkloadKind {
    pub kind: &'static str,
    pub api_version: &'static str,
    /// As kubectl takes it.
    pub plural: &'static str,
    short: &'static str,
}

impl WorkloadKind {
    const ALL: [Self; 8] = [
        Self { kind: "Pod", api_version: "v1", plural: "pods", short: "po" },
        Self { kind: "Deployment", api_version: "apps/v1", plural: "deployments", short: "deploy" },
        Self { kind: "StatefulSet", api_version: "apps/v1", plural: "statefulsets", short: "sts" },
        Self { kind: "ReplicaSet", api_version: "apps/v1", plural: "replicasets", short: "rs" },
        Self { kind: "Job", api_version: "batch/v1", plural: "jobs", short: "job" },
        Self { kind: "CronJob", api_version: "batch/v1", plural: "cronjobs", short: "cj" },
        Self { kind: "DaemonSet", api_version: "apps/v1", plural: "daemonsets", short: "ds" },
        Self { kind: "ReplicationController", api_version: "v1", plural: "replicationcontrollers", short: "rc" },
    ];

    /// `deploy`, `deployment`, `Deployments` or `deployment.apps`.
    pub fn named(word: &str) -> Option<Self> {
        let word = word.split('.').next().unwrap_or(word);
        let is_it =
            |known: &Self| [known.kind, known.plural, known.short].iter().any(|name| name.eq_ignore_ascii_case(word));
        Self::ALL.into_iter().find(is_it)
    }

    pub fn is_one_a_node(self) -> bool {
        self.kind == "DaemonSet"
    }

    /// Beside one workload of another kind it gets only a note, since scripts read a single number.
    pub fn is_secondary(self) -> bool {
        matches!(self.kind, "CronJob" | "DaemonSet" | "ReplicationController")
    }

    pub fn of(item: &Item) -> Option<Self> {
        let is_it =
            |known: &Self| known.kind == item.kind && item.api_version.is_none_or(|given| given == known.api_version);
        Self::ALL.into_iter().find(is_it)
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: NamespacedName,
    pub labels: BTreeMap<String, String>,
    pub spec: core::PodSpec,
    pub(super) new_claims: Vec<NewClaim>,
}

#[derive(Deserialize)]
struct Controller<Spec = ControllerSpec> {
    #[serde(default)]
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CronJobSpec {
    job_template: Controller,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ControllerSpec {
    template: core::PodTemplateSpec,
    volume_claim_templates: Option<Vec<core::PersistentVolumeClaim>>,
}

impl Workload {
    /// `namespace` is for an object that names none.
    pub fn parse(kind: WorkloadKind, json: &str, namespace: &str) -> Result<Self, BadItem> {
        check_size(json)?;
        // As text again, so that the program needs no second copy of the pod's decoder.
        let json = &with_nulls_filled(json)?.to_string();
        let (meta, labels, spec, claims) = if kind.kind == "Pod" {
            let core::Pod { metadata, spec, .. } = serde_json::from_str(json)?;
            // A copy of a running pod is not tied to that pod's node.
            let spec = spec.map(|spec| core::PodSpec { node_name: None, ..spec });
            (metadata.clone(), metadata.labels, spec, None)
        } else {
            let Controller { metadata, spec } = match kind.kind {
                "CronJob" => {
                    let Controller { metadata, spec: CronJobSpec { job_template } } = serde_json::from_str(json)?;
                    Controller { metadata, ..job_template }
                }
                _ => serde_json::from_str(json)?,
            };
            let labels = spec.template.metadata.and_then(|meta| meta.labels);
            (metadata, labels, spec.template.spec, spec.volume_claim_templates)
        };
        let spec = spec.filter(|spec| !spec.containers.is_empty());
        let mut spec = spec.ok_or_else(|| BadItem::Other("its pod has no containers".into()))?;
        check_amounts(&spec)?;
        let new_claims = take_new_claims(&mut spec, claims.unwrap_or_default())?;
        let name = meta.name.or(meta.generate_name).unwrap_or_default();
        Ok(Self {
            kind,
            name: NamespacedName::new(
                meta.namespace.as_deref().filter(|own| !own.is_empty()).unwrap_or(namespace),
                &name,
            ),
            labels: labels.unwrap_or_default(),
            spec,
            new_claims,
        })
    }

    /// For a claim that is installed with the workload. If the cluster has it already, that one counts.
    pub fn add_bundled_claim(&mut self, claim: &NewClaim, snapshot: &Snapshot) {
        let is_it = |volume: &core::Volume| {
            volume.persistent_volume_claim.as_ref().is_some_and(|it| it.claim_name == claim.name)
        };
        let exists = snapshot.storage.claims.contains_key(&NamespacedName::new(&self.name.namespace, &claim.name));
        if let Some(volumes) = self.spec.volumes.as_mut().filter(|volumes| !exists && volumes.iter().any(is_it)) {
            volumes.retain(|volume| !is_it(volume));
            self.new_claims.push(claim.clone());
        }
    }

    /// Applies the defaults of its controller and of the API server, in place, and gives the pod that results.
    pub(super) fn admit(&mut self, snapshot: &Snapshot) -> Result<PodInfo, Refusal> {
        self.add_controller_labels(snapshot);
        self.spec.resources.take_if(|_| !snapshot.version.is_none_or(Version::has_pod_level_resources));
        if self.kind.is_one_a_node() {
            add_daemon_tolerations(&mut self.spec);
        }
        admit(snapshot, &self.name.namespace, &self.labels, &mut self.spec)?;
        for claim in self.new_claims.iter_mut().filter(|claim| claim.class.is_none()) {
            claim.class = snapshot.storage.default_class().map(Into::into);
        }
        let pod = Pod {
            name: self.name.clone(),
            labels: Arc::new(self.labels.clone()),
            spec: Arc::new(Spec { claims: named_claims(&self.spec), ..Default::default() }),
            ..Default::default()
        };
        let needs = Needs::new(&self.name.namespace, &self.spec)?;
        Ok(PodInfo { pod: Arc::new(pod), needs: Arc::new(needs), origin: Origin::Simulated })
    }

    /// `matchLabelKeys` usually names one of these. More replicas of a template that already runs share its revision.
    fn add_controller_labels(&mut self, snapshot: &Snapshot) {
        let running = |kind: Kind| {
            let spec = Trimmed::of(&self.spec);
            let templates = snapshot
                .templates
                .iter()
                .filter(|((of, name), _)| *of == kind && name.namespace == self.name.namespace);
            let mut same = templates.map(|(_, template)| template).filter(|template| {
                let labels = template.labels.iter().filter(|(key, _)| *key != TEMPLATE_HASH);
                template.spec == spec && labels.eq(&self.labels)
            });
            same.find_map(|template| Some(template.revision.clone()?.1)).unwrap_or(NEW_REVISION.into())
        };
        let name = || self.name.name.to_string();
        let added = match self.kind.kind {
            "Deployment" => vec![(TEMPLATE_HASH, running(Kind::ReplicaSet))],
            "StatefulSet" => vec![(REVISION_LABEL, running(Kind::StatefulSet))],
            "Job" | "CronJob" => vec![("job-name", name()), ("batch.kubernetes.io/job-name", name())],
            _ => Vec::new(),
        };
        added.into_iter().for_each(|(key, value)| _ = self.labels.entry(key.into()).or_insert(value));
    }
}

/// Their volumes leave the spec, where they would name claims that do not exist.
fn take_new_claims(
    spec: &mut core::PodSpec,
    templates: Vec<core::PersistentVolumeClaim>,
) -> Result<Vec<NewClaim>, BadItem> {
    let templates = templates.into_iter().map(|claim| (claim.metadata, claim.spec.unwrap_or_default()));
    let ephemeral = spec.volumes.iter().flatten().filter_map(|volume| {
        let template = volume.ephemeral.as_ref()?.volume_claim_template.clone()?;
        Some((ObjectMeta { name: Some(volume.name.clone()), ..template.metadata.unwrap_or_default() }, template.spec))
    });
    let claims =
        templates.chain(ephemeral).map(|(meta, spec)| NewClaim::of(meta, spec)).collect::<Result<Vec<_>, _>>()?;
    if claims.len() > MAX_NEW_CLAIMS {
        return Err(BadItem::Other(format!("it passes the limit of {MAX_NEW_CLAIMS} new claims for a pod")));
    }
    spec.volumes.iter_mut().for_each(|volumes| volumes.retain(|it| claims.iter().all(|claim| claim.name != it.name)));
    Ok(claims)
}

/// As the DaemonSet controller does.
fn add_daemon_tolerations(spec: &mut core::PodSpec) {
    let lasting = ["not-ready", "unreachable"].map(|key| (key, "NoExecute"));
    let closed = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
    let closed = closed.chain((spec.host_network == Some(true)).then_some("network-unavailable"));
    let toleration = |(key, effect): (&str, &str)| core::Toleration {
        key: Some(format!("node.kubernetes.io/{key}")),
        operator: Some("Exists".into()),
        effect: Some(effect.into()),
        ..Default::default()
    };
    let added = lasting.into_iter().chain(closed.map(|key| (key, "NoSchedule")));
    spec.tolerations.get_or_insert_default().extend(added.map(toleration));
}

/// What the API server would refuse, and would otherwise be counted as asking for nothing or too little.
fn check_amounts(spec: &core::PodSpec) -> Result<(), BadItem> {
    parse_resources(spec.overhead.as_ref())?;
    for resources in containers(spec).flat_map(|container| &container.resources).chain(&spec.resources) {
        let (requests, limits) =
            (parse_resources(resources.requests.as_ref())?, parse_resources(resources.limits.as_ref())?);
        for (name, amount) in requests.iter().chain(&limits) {
            let is_standard =
                matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
            let fault = match () {
                () if !is_standard && !name.contains('/') => {
                    "is not cpu, memory, ephemeral-storage or hugepages-SIZE, and has no domain"
                }
                () if *amount < Quantity::ZERO => "has a negative amount",
                () if limits.get(name).is_some_and(|limit| amount > limit) => "has a request above its limit",
                () => continue,
            };
            return Err(BadItem::Other(format!("the resource {name:?} {fault}")));
        }
    }
    Ok(())
}
