//! How soon to look again.

use std::time::Duration;

use super::{
    monitor::SignalMonitor,
    phase::{Phase, Position},
};
use crate::pressure::{
    rule::Rule,
    signal::{BUSY, IDLE},
};

/// Next to the line, while the value is not falling.
const NEAR: Duration = Duration::from_millis(25);
/// A fall is read this many times in what remains of it, which gives look-ahead enough to go on.
const READINGS_AHEAD: f64 = 6.0;

pub fn interval(rule: &Rule, phase: Phase, monitor: &SignalMonitor) -> Duration {
    let Some(Position { headroom, value, .. }) = Position::of(rule, monitor) else { return IDLE };
    if phase.is_firing() && rule.look_ahead().is_none() && !rule.signal.description().ends_at_zero {
        return BUSY;
    }
    // Past the threshold, the rule goes on watching how much time the victim has.
    let (headroom, longest) = match phase {
        Phase::Firing { .. } => (if headroom < 0.0 { value } else { headroom }, BUSY),
        _ => (headroom, IDLE),
    };
    let signal = rule.signal.description();
    let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or(IDLE);
    let from_rest = signal.fastest_fall.map_or(IDLE, |rate| seconds(headroom.max(0.0) / rate).max(NEAR));
    let trend = &monitor.trend;
    let in_a_fall = seconds(headroom / trend.latest_rate / READINGS_AHEAD);
    // A reading between two steps of a fall must not put the next one past the line. The average never quite ends,
    // so it would keep a value that rests on the line at the shortest interval.
    let between_steps = if headroom > 0.0 { seconds(headroom / trend.recent_rate / 2.0) } else { IDLE };
    let wanted = from_rest.min(in_a_fall).min(between_steps);
    // A rule that waits anyway gains nothing from readings much finer than its wait.
    wanted.max(signal.shortest_interval).max(rule.pending_for() / 10).min(longest)
}
