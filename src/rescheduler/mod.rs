//! The central daemon: decides which nodes to drain and when, under one budget. The agents evict.
//!
//! [`pass::pass`] is the whole of the deciding, and does no I/O. `daemon` feeds it and carries out what it returns.

mod after_drain;
mod breaker;
mod config;
mod daemon;
mod decisions;
mod fallback;
mod follow_up;
mod gate;
mod handover;
mod in_flight;
mod landing;
mod ledger;
mod maintenance;
mod next_step;
mod orphans;
mod pass;
mod provenance;
mod report;
mod room;
mod size;
mod strategy;
#[cfg(test)]
mod tests;
mod world;

pub use config::Config;
pub use daemon::{Options, Settings, run};
pub use report::Report;
