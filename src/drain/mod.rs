//! Drains: which pods leave a node, in what order, and when it is really empty.

pub mod budgets;
mod executor;
pub mod handover;
mod plan;
pub mod terms;
mod volumes;

use std::collections::BTreeMap;

pub use executor::{Executor, ProcessCheck};
pub use plan::{Identity, Overheard};

use crate::api::node_drain::NodeDrainSpec;

/// Drains that this process wants whether or not the API server can be told, by the name of their NodeDrain.
/// One is carried out from the last known pod list until it is taken out of the map. The spec given here counts, as
/// its object's may be out of date. The object gets the status once it has the same spec.
pub type Instructions = BTreeMap<String, NodeDrainSpec>;
