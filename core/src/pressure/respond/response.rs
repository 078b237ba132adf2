//! What a response is given, and what it must answer.

use std::time::Duration;

use super::{
    action::{Action, BlockedReason},
    limiter::EvictionLimiter,
    taint::Taint,
    terminating::TerminatingPods,
};
use crate::{
    model::{Pod, PodUid},
    pressure::{
        blame::{Forecast, Ranking, RankingInput, SkipReason},
        context::NodeContext,
        detect::{Detector, Monitors, Phase, Position, SignalMonitor},
        relief::PodRelief,
        rule::Rule,
    },
    time::Instant,
};

/// Growth that levelled off after the shortage began stays its cause for this long, besides the rule's `for`.
const STILL_THE_CAUSE: Duration = Duration::from_mins(1);
/// A pod makes a forecast if its own growth would cover this share of the way to the threshold in `within`.
const MAKES_FORECAST: f64 = 1.0 / 3.0;
/// Where zero is the end, a victim must be gone when this share of the threshold is left.
const LAST_SHARE: f64 = 0.25;
/// From a kill until its memory is back, on a node whose cores are all wanted. The leak goes on meanwhile.
const TIME_TO_DIE: Duration = Duration::from_secs(1);
/// How far ahead a rule with no look-ahead trusts a fall, to hurry a victim that it has chosen already.
const LAST_FALL: Duration = Duration::from_secs(1);

/// One is kept for each rule.
pub trait Response: Send {
    /// Called in every round, whether or not the rule fires. Returns why a rule that fires does nothing.
    fn step(&mut self, context: &RuleContext, actions: &mut Vec<Action>) -> Option<BlockedReason>;

    /// Why it would not choose the pod, whatever the pod uses.
    fn skip_reason(&self, pod: &Pod, max_wait: Duration, context: &RuleContext) -> Option<SkipReason>;

    /// Whether another pod has already gone to make room for this one, or for another of its workload.
    fn was_given_room(&self, pod: &Pod) -> bool;

    /// Whether it is moving a pod that is not the cause, whose replacement should go elsewhere.
    fn displaces(&self) -> bool;

    /// What the next agent should know.
    fn limiter(&mut self) -> &mut EvictionLimiter;

    /// When its effect last had time to show. Pod usage from before then is out of date.
    fn last_settled(&self) -> Option<Instant>;

    /// Takes back what can be taken back.
    fn reset(&mut self);

    /// The rule has been removed.
    fn stop(&mut self, actions: &mut Vec<Action>);

    /// What the last step made of the rule's relief.
    fn relief(&self) -> Option<&ReliefPlan> {
        None
    }
}

/// All that a relief wants in one round.
#[derive(Default)]
pub struct ReliefPlan {
    pub pod_reliefs: Vec<PodRelief>,
    /// The pods that it cannot help, first to go first, each with the reason.
    pub beyond_help: Vec<(PodUid, String)>,
    /// Why it does not do what the signal calls for.
    pub obstacle: Option<String>,
    pub taking_turns: Vec<PodUid>,
    /// The longest that it can wait for the next round. The pods are counted as often, within reason.
    pub pace: Option<Duration>,
}

/// One rule in one round.
pub struct RuleContext<'a> {
    pub node: &'a NodeContext<'a>,
    pub monitors: &'a Monitors,
    pub terminating: &'a TerminatingPods,
    pub rule: &'a Rule,
    pub detector: &'a Detector,
    /// `None` while the signal is unknown.
    pub position: Option<Position>,
    /// What the last step returned.
    pub blocked: Option<&'a BlockedReason>,
    pub taint: Taint,
}

impl RuleContext<'_> {
    pub fn monitor(&self) -> &SignalMonitor {
        &self.monitors[&*self.rule.signal]
    }

    /// The monitor that has the pod usage and the ranker.
    pub fn basis(&self) -> &SignalMonitor {
        &self.monitors[self.rule.signal.basis()]
    }

    pub fn rank(&self, response: &dyn Response) -> Option<Ranking> {
        let (rule, basis, position) = (self.rule, self.basis(), self.position?);
        let limits = [rule.max_grace(), self.time_left(), self.runs_out_in()];
        let max_wait = limits.into_iter().flatten().min().unwrap_or(Duration::MAX);
        let (short_for, forecast) = match self.detector.phase {
            Phase::Firing { crossed: true, since } => {
                (self.node.now.duration_since(since).min(STILL_THE_CAUSE) + rule.pending_for(), None)
            }
            Phase::Firing { .. } => {
                let share = position.headroom * MAKES_FORECAST;
                (Duration::ZERO, rule.look_ahead().map(|within| Forecast { share, within }))
            }
            _ => (Duration::ZERO, None),
        };
        let of_supply = |amount: f64| if rule.signal.rises() { 0.0 } else { amount };
        Some(basis.ranker.rank(&RankingInput {
            now: self.node.now,
            pods: self.node.pods,
            usage: basis.usage.as_ref().ok()?,
            request: rule.signal.description().request,
            skip_reason: &|pod| response.skip_reason(pod, max_wait, self),
            left: (!rule.signal.rises()).then_some(position.value),
            shortfall: of_supply(-position.headroom - self.thrashing()),
            to_target: of_supply(position.shortfall - self.thrashing()),
            short_for,
            forecast,
            is_last_chance: rule.signal.description().ends_at_zero && position.value <= position.threshold * LAST_SHARE,
            was_given_room: &|pod| response.was_given_room(pod),
            bystanders: rule.bystanders,
        }))
    }

    /// How long a victim may run on. Where the signal ends at zero, it must have died when nearly all has gone. Otherwise
    /// only look-ahead sets a limit: until the threshold; or, once that is crossed, until half of what is left has gone too.
    pub fn time_left(&self) -> Option<Duration> {
        let (position, trend) = (self.position?, &self.monitor().trend);
        if !self.rule.signal.description().ends_at_zero {
            let within = self.rule.look_ahead()?;
            return position.crosses_in.or_else(|| trend.reaches(position.value / 2.0, within));
        }
        let within = self.rule.look_ahead().unwrap_or(LAST_FALL);
        let last = position.threshold * LAST_SHARE;
        let until_last = match position.value <= last {
            true => Duration::ZERO,
            false => trend.reaches(last, within).or_else(|| self.time_to_take(position.value - last))?,
        };
        Some(until_last.saturating_sub(TIME_TO_DIE))
    }

    /// When those who keep growing will have taken all that is left of a supply.
    pub fn runs_out_in(&self) -> Option<Duration> {
        self.time_to_take(self.position.filter(|_| !self.rule.signal.rises())?.value)
    }

    fn time_to_take(&self, amount: f64) -> Option<Duration> {
        Duration::try_from_secs_f64(amount / self.basis().ranker.pace()).ok()
    }

    /// The part of the reading that is no measure of what must be freed: a cache that thrashes counts whole, however
    /// little it lacks.
    pub fn thrashing(&self) -> f64 {
        self.monitor().usage.as_ref().map_or(0.0, |usage| usage.thrashing())
    }

    /// What deleted pods still hold, and will give back with nothing more done.
    pub fn freeing(&self) -> f64 {
        self.monitor().usage.as_ref().map_or(0.0, |usage| usage.freeing)
    }

    /// Cache thrashes, and but for that the threshold would not be crossed.
    pub fn only_cache_is_short(&self) -> bool {
        self.position.is_some_and(|position| self.thrashing() > (-position.headroom).max(0.0))
    }

    pub fn show_reading(&self, position: Option<Position>) -> String {
        let signal = &self.rule.signal.value;
        format!("{signal}={}", position.map_or("unknown".into(), |position| signal.unit().show(position.value)))
    }
}
