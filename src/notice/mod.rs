//! Cloud notices: when the provider says that this machine will stop, its node is drained in time.

mod cloud;
mod decide;
mod http;
mod known;
mod poll;
mod record;
mod recorder;
mod settings;
mod watcher;

pub use settings::{Settings, Written};
pub use watcher::Notices;
