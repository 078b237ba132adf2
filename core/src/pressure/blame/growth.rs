//! For a supply: whoever keeps taking more of it, or else whoever took the last of it.

use std::{cell::OnceCell, collections::BTreeMap, time::Duration};

use super::{
    count::Count,
    growers::Growers,
    history::{History, Suspect},
    newest::newest,
    ranking::{Forecast, Growth, RankedPod, Ranker, Ranking, RankingInput, Wording},
    reasons::{SkipReason, Veto},
    shares::{CAUSE, Shares, by_priority_and_blame, caused_by, is_protected, is_within_rate_lag},
};
use crate::{
    model::{PodUid, text::brief},
    pressure::sample::{PodUsage, Reading},
    time::Instant,
};

// These are shares of what is in use.
/// Growth counts from as much as is left, but within these bounds.
const LEAST_GROWTH: (f64, f64) = (0.005, 0.025);
/// So much of the newest is shared out where nobody grows: enough that the last straw is not blamed for all.
const NEWEST: f64 = 0.125;
const NOISE: f64 = 0.01;

/// In seconds. An agent with no history watches for this long before it chooses, unless half of what was left goes.
const FIRST_LOOK: f64 = 10.0;
/// In seconds. What cannot be evicted stays a suspect for this long after it has filled the node.
const LATELY: f64 = 600.0;
/// A pod with less than this share of all pods' memory relieves nothing by going.
const LARGE_USER: f64 = 0.1;
/// The counters of swap and memory do not move in step, so less growth than this share of a pod's swap may be a move.
const SWAP_LAG: f64 = 0.2;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Supply {
    #[default]
    Plain,
    /// It is read so close to running out that only a pod which keeps growing is taken.
    Headroom,
    /// Most of it is images as a rule, so the candidates must be able to make up the whole shortfall.
    Disk,
    /// It is filled by the coldest pod, not the greediest, so holding much is no fault.
    Swap,
}

#[derive(Default)]
pub struct ByGrowth {
    supply: Supply,
    history: History,
    /// When this agent began to watch, and at the last count.
    first_value: Option<f64>,
    reading: Option<Reading>,
    /// As of the last count.
    pace: OnceCell<f64>,
    large_user_left: Option<Instant>,
}

impl ByGrowth {
    pub fn of(supply: Supply) -> Self {
        Self { supply, ..Self::default() }
    }

    fn used(&self) -> f64 {
        self.reading.unwrap_or_default().used()
    }

    fn left(&self) -> f64 {
        self.reading.unwrap_or_default().value
    }

    /// The least that counts as growth while so much is left.
    fn least_growth(&self, left: f64) -> f64 {
        let (low, high) = LEAST_GROWTH;
        left.min(self.used() * high).max(self.used() * low)
    }

    fn growers(&self) -> Growers {
        Growers::find(&self.history, self.least_growth(self.left()), 0.0, |_| true)
    }

    fn growers_for(&self, input: &RankingInput, pods: &[RankedPod]) -> Growers {
        let (least, lately) = (self.least_growth(self.left()), input.short_for.as_secs_f64());
        let left = input.left.unwrap_or(self.left());
        let mut growers = Growers::find(&self.history, least, lately, |_| true);
        if growers.is_empty() && self.least_growth(left) < least {
            // Cache can keep a node just short of the kubelet's threshold for days, so a slow drift does not count.
            growers = Growers::find(&self.history, self.least_growth(left), lately, |_| true);
            growers.keep_faster_than(left / LATELY);
        }
        if growers.is_empty() && input.is_last_chance {
            // A pod that has all but reached its usual level is about to stop, and fits.
            growers = Growers::find(&self.history, least, 0.0, |it| (it.usual - it.series.level()).abs() < left);
        }
        // Growth within a request was promised, so it does not shield a pod that grows beyond its own.
        let skipped_as = |reason| pods.iter().filter(move |it| it.skipped == reason).map(|it| &it.pod.uid);
        if skipped_as(None).any(|uid| growers.pods.contains_key(uid)) {
            skipped_as(Some(SkipReason::WithinRequest)).for_each(|uid| drop(growers.pods.remove(uid)));
        }
        growers.cap_overtaken();
        if self.supply == Supply::Swap {
            growers.pods.retain(|uid, growth| {
                input.usage.memory.get(uid).is_some_and(|memory| memory.limit_hits > 0)
                    || input.usage.amounts.get(uid).is_some_and(|swap| growth.amount >= swap * SWAP_LAG)
            });
        }
        growers
    }

    fn newest(&self, pods: &[RankedPod], input: &RankingInput, amount: f64) -> Option<Shares> {
        newest(&self.history, pods, input.usage, amount, self.used() * NOISE)
    }

    /// A pace is that of a third of the growth's period, so it outlasts the growth. The pod must be taking more now.
    fn makes(&self, Forecast { share, within }: Forecast, uid: &PodUid, growth: &Growth) -> bool {
        let (within, mut its) = (within.as_secs_f64(), self.history.suspects().filter(|it| it.pod == Some(uid)));
        growth.pace * within >= share && its.any(|it| it.series.kept_since(self.history.now() - within) >= share / 2.0)
    }

    /// Why no pod may go that does not itself keep growing.
    fn veto_of_others(&self, ranking: &Ranking, input: &RankingInput) -> Option<Veto> {
        let newest = |amount| self.newest(&ranking.pods, input, amount);
        let by_holdings = || self.veto_by_holdings(&ranking.pods).filter(|_| !input.bystanders);
        let last_straw = input.shortfall.max(self.used() * NOISE);
        let [Some(last_straw), Some(wider)] = [last_straw, last_straw.max(self.used() * NEWEST)].map(newest) else {
            return by_holdings();
        };
        let was_short_before = last_straw.total() < input.shortfall / 2.0;
        ([last_straw, wider].iter().find_map(|shares| shares.veto(ranking, input, Veto::CausedOutside)))
            .or_else(|| by_holdings().filter(|_| was_short_before))
    }

    /// On a node that something immovable has just filled, any start-up or collector's cycle looks like a leak.
    fn veto_of_last_straw(&self, ranking: &Ranking, input: &RankingInput) -> Option<Veto> {
        let applies = matches!(self.supply, Supply::Plain | Supply::Headroom) && input.is_of_a_supply();
        let first = ranking.candidates().next().filter(|_| applies && !input.bystanders)?;
        let goes_by_holdings = self.began_on_a_full_node(input) && self.veto_by_holdings(&ranking.pods).is_some();
        // A known leak that has paused is not evicted, and no other pod may pay for it.
        let is_paused_leak =
            |it: &RankedPod| it.skipped == Some(SkipReason::NotGrowing) && (input.was_given_room)(&it.pod);
        let staying = ranking.pods.iter().filter(|it| is_protected(it) || is_paused_leak(it));
        let staying: BTreeMap<_, _> = staying.map(|it| (&it.pod.uid, it)).collect();
        let whole = self.history.suspects().filter(|it| it.container.is_none());
        let immovable = whole.filter_map(|Suspect { pod, series, inherited, .. }| {
            let kept = series.kept_since(self.history.now() - LATELY).min(series.level() - inherited);
            let taken = if goes_by_holdings { series.level() } else { kept };
            let Some(uid) = pod else { return Some((taken, Veto::CausedOutside)) };
            let pod = staying.get(uid)?;
            Some((taken.min(pod.excess), caused_by(pod)?))
        });
        let (taken, veto) = immovable.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let causes = ranking.pods.iter().filter(|it| it.is_cause && !is_protected(it));
        let grown = causes.map(RankedPod::grown).sum::<f64>().max(first.grown());
        (taken >= self.used() * NEWEST && grown < taken * CAUSE).then_some(veto)
    }

    /// A short history that began close to the threshold has not seen who filled the node.
    fn began_on_a_full_node(&self, input: &RankingInput) -> bool {
        let first_headroom = self.first_value.unwrap_or_default() - self.left() - input.shortfall;
        self.history.watched_for() < LATELY && first_headroom < self.used() * NEWEST / 2.0
    }

    /// The supply was gone before the agent began to watch, so what is held beyond requests stands in for growth.
    fn veto_by_holdings(&self, pods: &[RankedPod]) -> Option<Veto> {
        let protected = pods.iter().filter(|pod| is_protected(pod));
        let evictable = pods.iter().filter(|pod| pod.skipped.is_none_or(SkipReason::is_contender));
        if protected.clone().map(|pod| pod.excess).sum::<f64>() > evictable.map(|pod| pod.excess).sum() {
            return protected.max_by(|a, b| a.excess.total_cmp(&b.excess)).and_then(caused_by);
        }
        let in_pods: f64 = pods.iter().map(|pod| pod.amount).sum();
        (self.supply != Supply::Disk && in_pods < self.used() / 2.0).then_some(Veto::CausedOutside)
    }
}

impl Ranker for ByGrowth {
    fn rank(&self, input: &RankingInput) -> Ranking {
        let mut pods = input.measure(0.0, SkipReason::UsesNone);
        let growers = self.growers_for(input, &pods);
        let going: Vec<_> = pods.iter().filter(|it| it.is_going()).map(|it| it.pod.uid.clone()).collect();
        let growers_only =
            input.forecast.is_some() || (matches!(self.supply, Supply::Headroom | Supply::Swap) && !input.bystanders);

        let mut shares = growers.shares();
        let staying = shares.by_pod.iter().filter(|(uid, _)| !going.contains(uid)).map(|(_, share)| share).sum::<f64>();
        let by_growers = growers_only || staying + shares.outside > shares.total() / 5.0;
        if !by_growers {
            shares = self.newest(&pods, input, self.used() * NEWEST).unwrap_or_default();
        }
        shares.assign(&mut pods);
        let greatest = pods.iter().filter(|it| it.skipped.is_none()).map(|it| it.blame).fold(0.0, f64::max);
        for each in &mut pods {
            each.growth = growers.pods.get(&each.pod.uid).filter(|_| by_growers || each.is_going()).cloned();
            each.is_cause |= each.growth.is_some() && !by_growers;
            // A forecast can wait for the crossing if another pod, however slow, is more to blame.
            let makes_forecast = |it: &Growth| {
                input
                    .forecast
                    .is_none_or(|forecast| it.weight >= greatest / 1.5 && self.makes(forecast, &each.pod.uid, it))
            };
            if growers_only && !(each.is_cause && each.growth.as_ref().is_some_and(makes_forecast)) {
                each.skipped = each.skipped.filter(|&it| it != SkipReason::TooSmall).or(Some(SkipReason::NotGrowing));
            }
        }
        let mut ranking = match growers_only {
            true => Ranking::sorted(pods, |each| ((), each.blame)),
            false => Ranking::sorted(pods, by_priority_and_blame),
        };
        let veto = ranking.put_cause_first(input);

        let first = ranking.candidates().next();
        let innocent = match first {
            // Nothing that runs is lost.
            Some(first) if first.pod.is_finished() => None,
            _ if !by_growers => {
                self.veto_of_others(&ranking, input).or_else(|| self.veto_of_last_straw(&ranking, input))
            }
            _ => (shares.veto(&ranking, input, Veto::CausedOutside).or(veto)).or_else(|| match first {
                None if self.supply == Supply::Swap => Some(Veto::PushedOut),
                None if growers_only && !shares.by_pod.is_empty() => ranking.cause().and_then(caused_by),
                None if growers_only => Some(Veto::NoGrowth),
                None => None,
                Some(first) => {
                    // Growth that is less than the shortfall began when the supply was short already.
                    let was_short = !first.is_cause || growers.sustained() < input.shortfall;
                    self.veto_of_last_straw(&ranking, input)
                        .or_else(|| was_short.then(|| self.veto_of_others(&ranking, input)).flatten())
                }
            }),
        };
        let in_candidates: f64 = ranking.candidates().map(|pod| pod.amount).sum();
        let most_to_free = (self.supply == Supply::Disk)
            .then(|| in_candidates + ranking.held_by(&[SkipReason::Chosen, SkipReason::Leaving]));
        let futile = match most_to_free {
            // A grower is worth stopping on a large disk, however small it is beside the images.
            Some(most) => (in_candidates != 0.0 && most < input.shortfall).then_some(Veto::CannotCover),
            None if first.is_some_and(|first| first.is_growing_cause()) => None,
            None => {
                let grown = ranking.pods.iter().map(RankedPod::grown).sum();
                ranking.veto_if_too_little(input, grown, self.used() * NOISE)
            }
        };
        Ranking {
            blame_is_growth: true,
            cause_is_leaving: ranking.has_substitute(&[SkipReason::Leaving]),
            cause_has_just_left: is_within_rate_lag(self.large_user_left, input.now),
            most_to_free,
            veto: innocent.or(futile).or(ranking.veto).map(|veto| match (&veto, input.usage.unaccounted) {
                (Veto::CausedBy(..), _) | (_, None) => veto,
                (_, Some(what)) => Veto::Unaccounted(Box::new(veto), what),
            }),
            pods: ranking.pods,
        }
    }

    fn explain(&self, pod: &RankedPod, wording: &Wording) -> String {
        let (usage, show) = (wording.state_and_usage(pod), wording.pod_amount);
        let growth = |each: &RankedPod, subject: &str| {
            let growth = each.growth.as_ref()?;
            let (amount, period) = (show(growth.amount), brief(Duration::try_from_secs_f64(growth.seconds).ok()?));
            let container = growth.container.as_deref().or(each.pod.only_container());
            let container = container.map(|name| format!("container {name} of ")).unwrap_or_default();
            Some(format!("{container}{subject} has grown by {amount} in {period}"))
        };
        let own = growth(pod, "the pod").filter(|_| pod.is_cause);
        let other = wording.cause.filter(|it| it.pod.uid != pod.pod.uid).and_then(|cause| {
            let why = cause.skipped.map_or("has a higher priority".into(), |reason| reason.to_string());
            Some(format!("{}, and that pod {why}", growth(cause, &cause.pod.name.to_string())?))
        });
        match own.or(other) {
            _ if pod.pod.is_finished() => format!("{usage}, and has finished"),
            Some(growth) => format!("{usage}; {growth}"),
            None if pod.is_cause => {
                let period = Duration::try_from_secs_f64(self.history.time_taken_for(&pod.pod.uid, pod.blame));
                format!("{usage}, and has taken {} in the last {}", show(pod.blame), brief(period.unwrap_or_default()))
            }
            None => usage,
        }
    }

    /// Far from any threshold it takes a larger move, and close to the end a smaller one.
    fn wants_usage(&self, reading: &Reading, headroom: f64) -> bool {
        let (used, (low, high)) = (reading.used(), LEAST_GROWTH);
        let step = (reading.value / 8.0).min(used * high).max(used * low / 2.0).max(headroom / 4.0);
        self.reading.is_none_or(|counted| (counted.value - reading.value).abs() >= step)
    }

    fn record(&mut self, count: &Count) {
        let Count { usage, reading, .. } = *count;
        (self.reading, self.pace) = (Some(*reading), OnceCell::new());
        // Thrashing comes all at once, to the pod that is squeezed. What only moves to swap was held before.
        self.history.record(count, |uid: &PodUid| {
            let memory = usage.memory.get(uid).copied().unwrap_or_default();
            usage.amounts.get(uid).map_or(0.0, |amount| amount - memory.thrashing + memory.resident)
        });
        if self.first_value.is_none() || self.history.watched_for() == 0.0 {
            self.first_value = Some(reading.value);
        }
        if count.is_short {
            let growers = self.growers();
            growers.worst().into_iter().for_each(|uid| self.history.made_it_short(uid));
            self.pace = growers.pace().into();
        }
        if count.before.is_some_and(|before| has_lost_a_large_user(before, usage)) {
            self.large_user_left = Some(count.now.monotonic);
        }
    }

    fn is_ready(&self) -> bool {
        let half_has_gone = self.first_value.zip(self.reading).is_some_and(|(first, now)| now.value <= first / 2.0);
        self.reading.is_some() && (self.history.watched_for() >= FIRST_LOOK || half_has_gone && self.pace() > 0.0)
    }

    fn pace(&self) -> f64 {
        *self.pace.get_or_init(|| self.growers().pace())
    }

    fn history(&self) -> Option<&History> {
        Some(&self.history)
    }

    fn history_mut(&mut self) -> Option<&mut History> {
        Some(&mut self.history)
    }
}

fn has_lost_a_large_user(before: &PodUsage, usage: &PodUsage) -> bool {
    let large = before.amounts.values().sum::<f64>() * LARGE_USER;
    // A dead pod's cgroup outlasts its memory.
    let has_gone = |uid, had: f64| usage.amounts.get(uid).is_none_or(|&has| has < had / 10.0);
    before.amounts.iter().any(|(uid, &had)| had > large && has_gone(uid, had))
}
