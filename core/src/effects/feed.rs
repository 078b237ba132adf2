//! A watch, as the host is given it.

use std::fmt::Debug;

use futures::channel::oneshot;
use k8s_openapi::api::{core::v1 as core, policy::v1::PodDisruptionBudget};
use kube_core::{ObjectMeta, Resource};
use serde::de::DeserializeOwned;

use super::guarded::Decoded;
use crate::api::{maintenance::UndecodedMaintenance, node_drain::NodeDrain, pause::Pause, record::EvictionRecord};

pub trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watched for K {}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every change is the large one")]
pub enum Change<K> {
    /// A full list starts. Whatever is not applied before `Listed` no longer exists.
    Listing,
    Listed,
    Applied(Decoded<K>),
    Deleted(Box<ObjectMeta>),
}

macro_rules! watches {
    ($($variant:ident($kind:ty)),* $(,)?) => {
        /// The host lists and watches until the feed is closed, and recovers from failures by itself.
        pub enum Watch {
            $($variant(Feed<$kind>)),*
        }

        $(impl From<Feed<$kind>> for Watch {
            fn from(feed: Feed<$kind>) -> Self {
                Self::$variant(feed)
            }
        })*
    };
}

watches!(
    Pods(core::Pod),
    Nodes(core::Node),
    Events(core::Event),
    Budgets(PodDisruptionBudget),
    NodeDrains(NodeDrain),
    Pauses(Pause),
    Records(EvictionRecord),
    Maintenances(UndecodedMaintenance),
);

/// The default is every object of the kind. Selectors are in the API's text form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub namespace: Option<String>,
    pub fields: String,
    pub labels: String,
    /// Saves the list request. Objects then arrive one by one after an empty list, so the cache can show that an
    /// object exists, but never that none does. A silent connection goes unnoticed: it is for waits that end anyway.
    pub skips_list: bool,
}

impl Selection {
    pub fn fields(fields: impl Into<String>) -> Self {
        Self { fields: fields.into(), ..Self::default() }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

/// The host's end of a [`super::Cache`].
pub struct Feed<K> {
    pub selection: Selection,
    /// Returns whether the controller should be stepped.
    pub apply: Box<dyn FnMut(Change<K>) -> bool>,
    /// Cancelled once the cache has been dropped.
    pub open: oneshot::Sender<()>,
}
