//! Pressure rules on one node.

mod busy_node;
mod growth;
mod last_straw;
mod limits;
mod node;
mod other_signals;
mod records;
mod relief;
mod shipped;
mod thrashing;
mod timing;
mod victims;
