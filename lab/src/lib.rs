//! A real Kubernetes cluster on one machine, and the harness that drives bailiff on it. `docs/internals/development.md` is the
//! manual. Internal to this repository, and not published.
//!
//! Imports point one way: `tools` and `image` ◄ [`Lab`] ◄ `harness`.
//! Nothing here depends on the `bailiff` crate: the product is seen only from outside.

pub mod cargo;
pub mod chart;
mod cluster;
pub mod code_order;
pub mod harness;
pub mod image;
pub mod process;
pub mod random;
pub mod release;
pub mod tools;

pub use self::cluster::{
    Daemon, InsideNetwork, Lab, LabNode, LabSpec, Link, NodeSpec, OwnedLab, Shape, SpareTime, VmSpec, boot, host_is_v2,
};
