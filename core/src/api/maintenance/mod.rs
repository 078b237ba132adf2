//! `Maintenance`: the instruction to drain a set of nodes, a few at a time.

mod status;
mod template;

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube_derive::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use status::{MaintenanceStatus, Member, MemberState, NodeCounts, Phase};
pub use template::DrainTemplate;

use super::{
    job::JobTemplate,
    node_drain::{Span, schema::label_selector},
};
use crate::model::Windows;

/// Which nodes to drain, how many at a time, and when each is done.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "bailiff.dev", version = "v1alpha1", kind = "Maintenance", category = "bailiff")]
#[kube(crates(kube_core = "::kube_core"))]
#[kube(doc = "Drains a set of nodes, a few at a time. Deleting it cancels its drains.")]
#[kube(status = "MaintenanceStatus", derive = "PartialEq")]
#[kube(printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#)]
#[kube(printcolumn = r#"{"name": "Done", "type": "integer", "jsonPath": ".status.nodes.done"}"#)]
#[kube(printcolumn = r#"{"name": "Failed", "type": "integer", "jsonPath": ".status.nodes.failed"}"#)]
#[kube(printcolumn = r#"{"name": "Total", "type": "integer", "jsonPath": ".status.nodes.total"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1}"#)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceSpec {
    /// The nodes; {} for all. They are fixed when the work starts, so this cannot be changed.
    #[schemars(schema_with = "node_selector")]
    pub node_selector: LabelSelector,
    /// How many of them may be out at once, whatever the cause: a count, or a percentage rounded up. Default: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_percentage")]
    pub max_unavailable: Option<IntOrString>,
    /// A node label. All nodes with one value of it are finished before the next value's begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// When a node's drain may start. Default: at any time.
    #[serde(default, skip_serializing_if = "Windows::is_empty")]
    pub windows: Windows,
    /// Start no more nodes. Those under way go on.
    #[serde(default)]
    pub paused: bool,
    /// The spec of each NodeDrain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainTemplate>,
    /// A Job to run once on each drained node, written as a CronJob's jobTemplate. It needs rescheduler.rights.jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobTemplate>,
    /// Set by `bailiff drain --exec`. A node that is uncordoned before that command has run on it fails. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub await_command: bool,
    /// What ends a drained node's turn. Acknowledged: its job succeeds, or someone deletes its NodeDrain or uncordons it.
    #[serde(default)]
    pub complete_when: CompleteWhen,
    /// How long the node must then be Ready before it is done. Default: 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<Span>,
    /// Whether a node is done only once its DaemonSet pods and its pinned pods are Ready again. Default: true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub await_pods: Option<bool>,
    /// Workloads whose pods must all be Ready before a node starts, and before it is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub healthy: Vec<NamedWorkload>,
    /// How long a drained node may take to complete. One that fails this stays cordoned. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completion_timeout: Option<Span>,
    /// Start no more nodes once this many have failed. Default: stop at the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub max_failures: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CompleteWhen {
    #[default]
    Acknowledged,
    Drained,
    Rebooted,
    NodeDeleted,
}

/// The controller of some pods: a Deployment, a StatefulSet, a DaemonSet, or an operator's own resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamedWorkload {
    #[schemars(length(min = 1, max = 63))]
    pub namespace: String,
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// A Maintenance with its spec not yet decoded, so that a bad spec does not lose the status.
#[derive(Clone, Debug, Deserialize, kube_derive::Resource)]
#[resource(inherit = Maintenance, crates(kube_core = "::kube_core"))]
pub struct UndecodedMaintenance {
    pub metadata: kube_core::ObjectMeta,
    pub spec: serde_json::Value,
    pub status: Option<MaintenanceStatus>,
}

impl MaintenanceSpec {
    /// At least one, or nothing would ever start.
    pub fn most_unavailable(&self, members: usize) -> usize {
        let count = match &self.max_unavailable {
            Some(IntOrString::Int(count)) => usize::try_from(*count).ok(),
            Some(IntOrString::String(text)) => (text.strip_suffix('%').and_then(|number| number.parse().ok()))
                .map(|percent| members.saturating_mul(percent).div_ceil(100)),
            None => None,
        };
        count.unwrap_or(1).max(1)
    }
}

impl Maintenance {
    /// The status, if it describes the present spec.
    pub fn current_status(&self) -> Option<&MaintenanceStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }
}

fn node_selector(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = label_selector(generator);
    let message = "nodeSelector cannot be changed; create another Maintenance";
    schema.insert("x-kubernetes-validations".into(), json!([{"rule": "self == oldSelf", "message": message}]));
    schema
}

fn count_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "x-kubernetes-validations": [{
            "rule": "type(self) == int ? self >= 1 && self <= 100000 : self.matches('^([1-9][0-9]?|100)%$')",
            "message": "write a count of 1 or more, or a percentage from 1% to 100%; to hold the work, set paused",
        }],
    })
}
