//! Watching Maintenances, and writing their statuses.

use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client, Resource, ResourceExt, api::PostParams, core::ObjectMeta, runtime::watcher};
use serde::Deserialize;

use super::{Maintenances, Seen, StatusUpdate};
use crate::{
    api::maintenance::{Maintenance, MaintenanceStatus, MemberState, Phase},
    cluster::{
        Event, Events, call,
        watch::{Decoded, Mirror, mirror, mirror_in, values},
    },
};

/// A Maintenance with its spec not yet decoded, so that a bad spec does not lose the status.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Maintenance)]
struct Undecoded {
    metadata: ObjectMeta,
    spec: serde_json::Value,
    status: Option<MaintenanceStatus>,
}

#[derive(Clone)]
pub struct Watches {
    pub objects: Mirror<String, Seen>,
    succeeded: Mirror<String, String>,
}

impl Watches {
    pub fn start(client: &Client) -> Self {
        let events = Api::namespaced(client.clone(), "default");
        let selection = watcher::Config::default().fields("reason=DrainSucceeded,involvedObject.kind=NodeDrain");
        Self { objects: mirror(client, "", decode), succeeded: mirror_in(events, selection, drain_of) }
    }

    /// None until both have been listed.
    pub fn read(&self) -> Maintenances {
        let both = values(&self.objects).zip(values(&self.succeeded));
        both.map(|(objects, succeeded)| Maintenances { objects, succeeded }).unwrap_or_default()
    }
}

fn drain_of(event: Decoded<core::Event>) -> Option<String> {
    event.ok()?.involved_object.name
}

fn decode(object: Decoded<Undecoded>) -> Option<Seen> {
    let object = object.inspect_err(|error| tracing::warn!(?error, "a Maintenance cannot be read, and is left alone"));
    let Undecoded { metadata, spec, status } = object.ok()?;
    let spec = serde_json::from_value(spec);
    let fault = spec.as_ref().err().map(ToString::to_string);
    Some(Seen { maintenance: Maintenance { metadata, spec: spec.unwrap_or_default(), status }, fault })
}

/// By compare-and-swap. After a conflict the next pass plans again from the newer object.
pub async fn write_status(client: &Client, events: &Events, StatusUpdate { seen, status }: &StatusUpdate) {
    let wanted = Maintenance { status: Some(status.clone()), ..seen.maintenance.clone() };
    let (api, name) = (Api::<Undecoded>::all(client.clone()), wanted.name_any());
    match call(api.replace_subresource("status", &name, &PostParams::default(), &wanted)).await {
        Ok(_) => announce(events, &seen.maintenance, status),
        Err(error) if error.is_conflict() || error.is_not_found() => {}
        Err(error) => tracing::warn!(maintenance = name, %error, "cannot write a Maintenance's status"),
    }
}

fn announce(events: &Events, before: &Maintenance, after: &MaintenanceStatus) {
    let tell = |reason, warning, note: String| {
        tracing::info!(maintenance = before.name_any(), reason, "{note}");
        events.emit(Event { warning, ..Event::normal(before.object_ref(&()), reason, note) });
    };
    let old = before.status.clone().unwrap_or_default();
    for (member, _) in after.members.iter().zip(&old.members).filter(|(new, old)| new.state != old.state) {
        let (reason, result, note) = match member.state {
            MemberState::Done => ("MaintenanceNodeDone", "done", format!("{} is done", member.name)),
            MemberState::Failed => ("MaintenanceNodeFailed", "failed", format!("{}: {}", member.name, member.message)),
            _ => continue,
        };
        metrics::counter!("bailiff_maintenance_nodes_total", "result" => result).increment(1);
        tell(reason, member.state == MemberState::Failed, note);
    }
    match after.phase {
        phase if phase == old.phase => {}
        Phase::Pending => {}
        Phase::Running => tell("MaintenanceRunning", false, format!("working through {} nodes", after.nodes.total)),
        Phase::Paused => tell("MaintenancePaused", false, after.message.clone()),
        Phase::Complete => tell("MaintenanceComplete", false, after.message.clone()),
        Phase::Failed => tell("MaintenanceFailed", true, after.message.clone()),
    }
}
