//! What a ranker is given, and what it returns.

use std::{sync::Arc, time::Duration};

use super::{
    count::Count,
    history::History,
    reasons::{SkipReason, Veto},
};
use crate::{
    model::{Pod, PodUid, Pods, pod::Requests},
    pressure::sample::{PodUsage, Reading},
    time::Instant,
};

/// One is kept for each signal, and serves all of that signal's rules. Most need only the first two methods.
pub trait Ranker: Send {
    fn rank(&self, input: &RankingInput) -> Ranking;

    /// Why the pod was chosen, for its event.
    fn explain(&self, pod: &RankedPod, wording: &Wording) -> String;

    /// Whether the request for a pod that was chosen earlier should stand.
    fn still_blames(&self, _: &PodUid, _: &PodUsage) -> bool {
        true
    }

    /// Whether to count the pods although no rule is about to choose. It is asked in every round, so it must be cheap.
    /// By default their usage is taken to come with the reading, at no further cost.
    fn wants_usage(&self, _: &Reading, _headroom: f64) -> bool {
        true
    }

    fn record(&mut self, _: &Count) {}

    /// Whether it has seen enough for a pod to be chosen.
    fn is_ready(&self) -> bool {
        true
    }

    /// What those who keep growing take of a supply in a second.
    fn pace(&self) -> f64 {
        0.0
    }

    fn history(&self) -> Option<&History> {
        None
    }

    /// What the next agent should know.
    fn history_mut(&mut self) -> Option<&mut History> {
        None
    }
}

pub struct RankingInput<'a> {
    pub now: Instant,
    pub pods: &'a Pods,
    pub usage: &'a PodUsage,
    /// What a pod is entitled to.
    pub request: fn(&Requests) -> f64,
    /// The reasons to skip a pod that do not depend on what it uses.
    pub skip_reason: &'a dyn Fn(&Pod) -> Option<SkipReason>,
    /// What is left of a supply by the rule's own signal, which may be less than by the one that it is ranked as.
    pub left: Option<f64>,
    /// How far it is past the threshold.
    pub shortfall: f64,
    /// How far it is from `until`.
    pub to_target: f64,
    /// Growth that ended no longer ago than this is still a cause of the shortage.
    pub short_for: Duration,
    /// While the threshold is only foreseen.
    pub forecast: Option<Forecast>,
    /// The supply is all but gone, so the kubelet or the kernel is about to choose.
    pub is_last_chance: bool,
    /// Whether another pod has already gone to make room for this one.
    pub was_given_room: &'a dyn Fn(&Pod) -> bool,
    pub bystanders: bool,
}

#[derive(Clone, Copy)]
pub struct Forecast {
    /// What a pod's own growth must come to within that time, to account for the forecast.
    pub share: f64,
    pub within: Duration,
}

#[derive(Clone, Debug)]
pub struct RankedPod {
    pub pod: Arc<Pod>,
    pub amount: f64,
    /// Over its request.
    pub excess: f64,
    /// Its part in the pressure: growth for a supply, excess for a rate.
    pub blame: f64,
    /// Its blame is among the greatest.
    pub is_cause: bool,
    /// It keeps growing.
    pub growth: Option<Growth>,
    pub skipped: Option<SkipReason>,
}

#[derive(Clone, Debug)]
pub struct Growth {
    pub amount: f64,
    /// So much of the amount as came steadily, and is still held.
    pub sustained: f64,
    pub seconds: f64,
    /// A second, of late.
    pub pace: f64,
    /// Its blame.
    pub weight: f64,
    /// Which of several it is in.
    pub container: Option<String>,
}

pub struct Ranking {
    /// The candidates, first to go first; then the others, largest first.
    pub pods: Vec<RankedPod>,
    pub veto: Option<Veto>,
    /// Whether reports call the blame growth.
    pub blame_is_growth: bool,
    /// A pod that may be the cause is on its way out.
    pub cause_is_leaving: bool,
    /// A large user has gone, too lately for a stall to show it.
    pub cause_has_just_left: bool,
    /// The most that evictions can free, where the rest of a shortfall is not the pods' to make up.
    pub most_to_free: Option<f64>,
}

/// The pieces of an explanation, each with its unit.
pub struct Wording<'a> {
    pub signal: &'a str,
    pub value: &'a str,
    pub threshold: &'a str,
    /// Where the signal stands, as a clause.
    pub state: &'a str,
    pub plugin_reason: &'a str,
    /// The pod that has grown most.
    pub cause: Option<&'a RankedPod>,
    pub pod_amount: &'a dyn Fn(f64) -> String,
}

impl RankingInput<'_> {
    /// Not so for a signal that rises, such as a stall, even if it is ranked as a supply.
    pub fn is_of_a_supply(&self) -> bool {
        self.left.is_some()
    }

    /// Every pod, with no blame yet. One that uses nothing, or less than `least`, is skipped as `if_unused`.
    pub(super) fn measure(&self, least: f64, if_unused: SkipReason) -> Vec<RankedPod> {
        let measure = |pod: &Arc<Pod>| {
            let amount = self.usage.amounts.get(&pod.uid).copied().unwrap_or(0.0);
            let excess = (amount - (self.request)(&pod.spec.requests)).max(0.0);
            let skipped = (self.skip_reason)(pod)
                .or((amount <= 0.0 || amount < least).then_some(if_unused))
                .or((excess <= 0.0 && !pod.is_finished()).then_some(SkipReason::WithinRequest));
            RankedPod { pod: pod.clone(), amount, excess, blame: 0.0, is_cause: false, growth: None, skipped }
        };
        self.pods.values().map(measure).collect()
    }
}

impl RankedPod {
    pub fn is_growing_cause(&self) -> bool {
        self.is_cause && self.growth.is_some()
    }

    /// What it has taken, as an amount.
    pub fn grown(&self) -> f64 {
        self.growth.as_ref().map_or(self.blame, |growth| growth.amount)
    }

    pub(super) fn is_going(&self) -> bool {
        matches!(self.skipped, Some(SkipReason::Chosen | SkipReason::Leaving | SkipReason::Stopped))
    }
}

impl Ranking {
    /// Candidates go by the lowest class of `order`, and within a class by its greatest size.
    pub(super) fn sorted<C: Ord>(mut pods: Vec<RankedPod>, order: impl Fn(&RankedPod) -> (C, f64)) -> Self {
        pods.sort_by(|a, b| match (a.skipped.is_some(), b.skipped.is_some()) {
            (false, false) => {
                let ((class_a, size_a), (class_b, size_b)) = (order(a), order(b));
                class_a.cmp(&class_b).then(size_b.total_cmp(&size_a))
            }
            (skips_a, skips_b) => skips_a.cmp(&skips_b).then(b.amount.total_cmp(&a.amount)),
        });
        let veto = pods.first().is_none_or(|first| first.skipped.is_some()).then_some(Veto::NoCandidate);
        Self {
            pods,
            veto,
            blame_is_growth: false,
            cause_is_leaving: false,
            cause_has_just_left: false,
            most_to_free: None,
        }
    }

    pub fn candidates(&self) -> impl Iterator<Item = &RankedPod> {
        self.pods.iter().take_while(|pod| pod.skipped.is_none())
    }

    /// Of the pods that keep growing and are not on their way out, the one that is most to blame.
    pub fn cause(&self) -> Option<&RankedPod> {
        let growing = self.pods.iter().filter(|it| it.is_growing_cause() && !it.is_going());
        growing.max_by(|a, b| a.blame.total_cmp(&b.blame))
    }

    /// What the pods that are skipped for one of these reasons hold.
    pub fn held_by(&self, reasons: &[SkipReason]) -> f64 {
        self.skipped_for(reasons).map(|pod| pod.amount).sum()
    }

    /// Whether the going of a pod that is skipped for one of these reasons does as much as the first candidate's would.
    pub(super) fn has_substitute(&self, reasons: &[SkipReason]) -> bool {
        let first = self.candidates().next();
        self.skipped_for(reasons)
            .any(|going| going.is_cause || first.is_some_and(|first| !first.is_cause && going.amount >= first.amount))
    }

    fn skipped_for(&self, reasons: &[SkipReason]) -> impl Iterator<Item = &RankedPod> {
        self.pods.iter().filter(|pod| pod.skipped.is_some_and(|reason| reasons.contains(&reason)))
    }
}

impl Wording<'_> {
    pub(super) fn state_and_usage(&self, pod: &RankedPod) -> String {
        let usage = format!("{}; the pod uses {}", self.state, (self.pod_amount)(pod.amount));
        if pod.excess < pod.amount {
            format!("{usage}, {} over its request", (self.pod_amount)(pod.excess))
        } else {
            usage
        }
    }
}
