//! Look-ahead.

use std::time::Duration;

use super::level_history::LevelHistory;
use crate::{pressure::sample::Reading, time::Instant};

/// A fall is believed once it has covered what remains this many times over.
const STRETCHES: usize = 3;
/// As a share of what is in use. Close to the line, jitter would otherwise pass for a fall.
const SHORTEST_STRETCH: f64 = 0.01;
const POINTS: usize = 512;
/// Memory is taken in steps, so two readings that are closer than this may show nothing of a steady fall.
const SMOOTHING: Duration = Duration::from_millis(100);

pub struct Trend {
    history: LevelHistory<Instant>,
    shortest_stretch: f64,
    /// Per second, between the last two readings. Noisy: good only for choosing when to read again.
    pub latest_rate: f64,
    /// The same, averaged over about [`SMOOTHING`].
    pub recent_rate: f64,
}

impl Default for Trend {
    fn default() -> Self {
        Self { history: LevelHistory::new(POINTS), shortest_stretch: 0.0, latest_rate: 0.0, recent_rate: 0.0 }
    }
}

impl Trend {
    pub fn record(&mut self, reading: &Reading, now: Instant) {
        if let Some(&(value, at)) = self.history.present().filter(|(_, at)| *at < now) {
            let elapsed = now.duration_since(at);
            self.latest_rate = (value - reading.value) / elapsed.as_secs_f64();
            let weight = elapsed.div_duration_f64(SMOOTHING).min(1.0);
            self.recent_rate = self.latest_rate * weight + self.recent_rate * (1.0 - weight);
        }
        self.shortest_stretch = reading.used() * SHORTEST_STRETCH;
        self.history.push(reading.value, reading.used() / POINTS as f64, now);
    }

    /// How soon the value reaches `line`, if it will within `horizon`.
    ///
    /// Each of the last three stretches as long as the way still to go must have been fast enough. So a burst that
    /// leaves a quarter of the headroom, a single jump, and a fall that has paused predict nothing.
    pub fn reaches(&self, line: f64, horizon: Duration) -> Option<Duration> {
        let mut end = *self.history.present()?;
        let remaining = (end.0 - line).max(0.0);
        let mut by_latest_stretch = None;
        for _ in 0..STRETCHES {
            let start = *self.history.last_at_or_above(end.0 + remaining.max(self.shortest_stretch))?;
            let seconds = end.1.duration_since(start.1).as_secs_f64() * remaining / (start.0 - end.0);
            let time = Duration::try_from_secs_f64(seconds).ok().filter(|&time| time <= horizon)?;
            by_latest_stretch.get_or_insert(time);
            end = start;
        }
        by_latest_stretch
    }
}
