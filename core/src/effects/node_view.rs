//! One node, its pods and the pauses, kept current by watches.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube_core::params::ListParams;

use super::{Cache, CallError, Effects, Guarded, Selection, watch::Decoded};
use crate::{
    api::pause::{ActivePause, Work},
    model::{Node, NodeName, NodeUid, Pod, PodUid, Pods},
};

pub struct NodeView {
    pub pods: Cache<PodUid, Pod>,
    nodes: Cache<NodeUid, Node>,
    pauses: Cache<String, ActivePause>,
}

/// The last known state. It outlives the connection, so a node is protected with the API server out of reach.
#[derive(Clone, Debug, Default)]
pub struct NodeState {
    /// `None` when the Node object does not exist.
    pub node: Option<Arc<Node>>,
    pub pods: Arc<Pods>,
    pub pauses: Vec<Arc<ActivePause>>,
    /// Rises with each change.
    pub revision: u64,
}

impl NodeView {
    pub fn watch(effects: &Effects, name: &NodeName) -> Self {
        let node = |node: Decoded<core::Node>| Node::try_from(&node.ok()?).ok();
        Self {
            pods: effects.watch(Selection::fields(format!("spec.nodeName={name}")), |pod| Some(Pod::from(pod))),
            nodes: effects.watch(Selection::fields(format!("metadata.name={name}")), node),
            pauses: effects.watch(Selection::default(), |pause| Some(ActivePause::from(pause))),
        }
    }

    /// `None` until all three have been listed once.
    pub fn state(&self) -> Option<NodeState> {
        Some(NodeState {
            node: self.nodes.get()?.values().next().cloned(),
            pods: self.pods.get()?,
            pauses: self.pauses.values()?,
            revision: self.pods.revision() + self.nodes.revision() + self.pauses.revision(),
        })
    }
}

impl Effects {
    /// By a consistent read, which a watch is not.
    pub async fn pods_on(&self, node: &NodeName) -> Result<Vec<Pod>, CallError> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let pods = self.api::<Guarded<core::Pod>>().list(&on_node).await?;
        Ok(pods.into_iter().map(|pod| Pod::from(pod.0)).collect())
    }
}

impl NodeState {
    /// The pause that stops this kind of work here, if any. It may end by itself at its `until`.
    pub fn pause(&self, work: Work, now: Timestamp) -> Option<&ActivePause> {
        let labels = || self.node.as_ref().map(|node| node.labels.clone()).unwrap_or_default();
        self.pauses.iter().map(Arc::as_ref).find(|pause| pause.stops(work, &labels(), now))
    }
}
