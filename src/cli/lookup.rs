//! Reading the cluster for a command, with errors that say what to do.

use anyhow::Context;
use bailiff_core::{
    api::{maintenance::Maintenance, node_drain::NodeDrain},
    effects::{
        CallError, Guarded,
        watch::{Decoded, Watched},
    },
    model::{Node, NodeName, Pod, Selector},
};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client, api::ListParams};

use super::{Failure, node_name::no_such_node};
use crate::kube::call;

/// Objects a request, as in kubectl.
pub const CHUNK_SIZE: u32 = 500;

#[derive(Clone)]
pub struct Lookup {
    pub client: Client,
    /// Zero lists everything in one request.
    pub chunk_size: u32,
}

impl Lookup {
    pub fn new(client: Client) -> Self {
        Self { client, chunk_size: CHUNK_SIZE }
    }

    /// In every namespace.
    pub async fn list<K: Watched>(&self, params: ListParams) -> Result<Vec<Decoded<K>>, CallError> {
        self.list_in(&Api::all(self.client.clone()), params).await
    }

    /// Page by page.
    pub async fn list_in<K: Watched>(
        &self,
        api: &Api<Guarded<K>>,
        mut params: ListParams,
    ) -> Result<Vec<Decoded<K>>, CallError> {
        params.limit = Some(self.chunk_size).filter(|&size| size > 0);
        let mut objects = Vec::new();
        loop {
            let page = call(api.list(&params)).await?;
            for Guarded(object) in page.items {
                objects.push(object);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    pub async fn nodes(&self, selector: &Selector) -> anyhow::Result<Vec<Node>> {
        let params = ListParams::default().labels(&selector.to_string());
        let nodes = self.list::<core::Node>(params).await.context("cannot list the nodes")?;
        nodes.into_iter().map(|node| Ok(Node::try_from(&node.map_err(|bad| anyhow::anyhow!(bad.error))?)?)).collect()
    }

    pub async fn node_if_any(&self, name: &NodeName) -> anyhow::Result<Option<Node>> {
        let node = call(Api::<core::Node>::all(self.client.clone()).get_opt(name.as_str())).await;
        Ok(node.with_context(|| format!("cannot read node {name}"))?.as_ref().map(Node::try_from).transpose()?)
    }

    /// A name that no node has is bad input, and gets a suggestion.
    pub async fn node(&self, name: &NodeName) -> Result<Node, Failure> {
        if let Some(node) = self.node_if_any(name).await? {
            return Ok(node);
        }
        let nodes = self.nodes(&Selector::default()).await.unwrap_or_default();
        Err(no_such_node(name, nodes.iter().map(|node| node.name.as_str())))
    }

    /// Those that match the selector or, with none, each named one once.
    pub async fn chosen_nodes(&self, selector: Option<&Selector>, names: &[NodeName]) -> Result<Vec<Node>, Failure> {
        if let Some(selector) = selector {
            let nodes = self.nodes(selector).await?;
            return if nodes.is_empty() {
                Err(Failure::input(format_args!("no node matches {selector}")))
            } else {
                Ok(nodes)
            };
        }
        let mut nodes = Vec::<Node>::new();
        for name in names {
            if nodes.iter().all(|node| node.name != *name) {
                nodes.push(self.node(name).await?);
            }
        }
        Ok(nodes)
    }

    pub async fn pods_on(&self, node: &NodeName) -> anyhow::Result<Vec<Pod>> {
        let pods = self.list(ListParams::default().fields(&format!("spec.nodeName={node}"))).await;
        let pods = pods.with_context(|| format!("cannot list the pods on {node}"))?;
        Ok(pods.into_iter().map(Pod::from).collect())
    }

    /// `None` where the definition is not installed.
    pub async fn drains_if_installed(&self) -> anyhow::Result<Option<Vec<Decoded<NodeDrain>>>> {
        match self.list(ListParams::default()).await {
            Err(error) if error.is_not_found() => Ok(None),
            drains => Ok(Some(drains.context("cannot list the NodeDrains")?)),
        }
    }

    /// Empty where the definition is not installed.
    pub async fn maintenances(&self) -> anyhow::Result<Vec<Decoded<Maintenance>>> {
        match self.list(ListParams::default()).await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed.context("cannot list the Maintenances"),
        }
    }

    pub async fn drains(&self) -> anyhow::Result<Vec<Decoded<NodeDrain>>> {
        self.drains_if_installed().await?.context(
            "bailiff is not installed in this cluster: it has no NodeDrain definition; \
             install it with `bailiff manifests --image IMAGE | kubectl apply -f -`",
        )
    }
}
