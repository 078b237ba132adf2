//! Evicting the pods that are to blame.

mod choice;
mod victims;

use std::{collections::BTreeMap, time::Duration};

use victims::{Victim, Victims};

use super::{
    action::{Action, BlockedReason, Choice, RuleEvent},
    limiter::EvictionLimiter,
    response::{Response, RuleContext},
};
use crate::{
    eviction::{Request, Source},
    model::{Backend, Ladder, Pod, PodUid, pod::RestartPolicy},
    pressure::{
        blame::{RankedPod, Ranking, SkipReason, Veto},
        detect::{Phase, Position},
        signal::Description,
    },
    time::Instant,
};

/// A thrashing pod reads its whole cache within 10 s, and the gauge takes up to 2 s to see that it has stopped.
const REFILL: Duration = Duration::from_secs(12);
/// For a terminating pod that the rule has not evicted itself.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

pub struct Evict {
    source: Source,
    victims: Victims,
    limiter: EvictionLimiter,
    last_settled: Option<Instant>,
    /// The repeat offenders that were stopped in place, each with its count of restarts before that.
    stopped_in_place: BTreeMap<PodUid, u32>,
    /// What the queue was last told.
    requested: Vec<Request>,
    /// Set by a relief, in place of blame: the only pods that may go, in order, each with the reason.
    pub only_victims: Option<Vec<(PodUid, String)>>,
}

impl Response for Evict {
    fn step(&mut self, context: &RuleContext, actions: &mut Vec<Action>) -> Option<BlockedReason> {
        self.follow_victims(context);
        let blocked = match context.position.filter(|_| context.detector.phase.is_firing()) {
            Some(position) => self.act(position, context, actions),
            None => {
                self.reset();
                None
            }
        };
        let requests = self.victims.requests();
        if requests != self.requested {
            actions.push(Action::Evict(self.source.clone(), requests.clone()));
            self.requested = requests;
        }
        blocked
    }

    fn skip_reason(&self, pod: &Pod, max_wait: Duration, context: &RuleContext) -> Option<SkipReason> {
        let RuleContext { rule, node, .. } = *context;
        let terminating = || context.terminating.skip_reason(rule, max_wait.min(LONGEST_WAIT), pod, node);
        // A pod that this rule may not touch frees what it holds all the same.
        let frees_soon = || terminating().filter(|&reason| reason == SkipReason::Leaving);
        let is_foreseen =
            matches!(context.detector.phase, Phase::Firing { crossed: false, .. }) && self.only_victims.is_none();
        (node.exemption(rule, pod).map(|exempt| frees_soon().unwrap_or(exempt)))
            .or_else(|| (is_foreseen && node.relief.taking_turns.contains(&pod.uid)).then_some(SkipReason::TakingTurns))
            .or_else(|| self.is_too_slow(pod, context).then_some(SkipReason::Slow))
            .or_else(|| self.victims.skip_reason(&pod.uid, node.now))
            .or_else(terminating)
            .or_else(|| context.detector.is_under_threshold(rule, &pod.uid).then_some(SkipReason::UnderThreshold))
            .or_else(|| self.limiter.is_backing_off(pod, rule.back_off(), node.wall).then_some(SkipReason::BackingOff))
    }

    fn was_given_room(&self, pod: &Pod) -> bool {
        self.limiter.was_given_room(pod)
    }

    fn displaces(&self) -> bool {
        self.victims.awaited().any(|victim| !victim.request.stops_a_leak && !victim.request.pod.is_finished())
    }

    fn limiter(&mut self) -> &mut EvictionLimiter {
        &mut self.limiter
    }

    fn last_settled(&self) -> Option<Instant> {
        self.last_settled
    }

    /// The evictions so far still count against the limits.
    fn reset(&mut self) {
        self.victims.withdraw(|_| true);
        self.victims.forget_refusals();
    }

    fn stop(&mut self, actions: &mut Vec<Action>) {
        actions.push(Action::Evict(self.source.clone(), Vec::new()));
    }
}

impl Evict {
    pub fn new(source: Source) -> Self {
        let (victims, limiter, stopped_in_place) = Default::default();
        Self {
            source,
            victims,
            limiter,
            last_settled: None,
            stopped_in_place,
            requested: Vec::new(),
            only_victims: None,
        }
    }

    /// It is a victim that the rule will not hurry, and whose grace outlasts what is left.
    fn is_too_slow(&self, pod: &Pod, context: &RuleContext) -> bool {
        let is_unhurried = |victim: &Victim| victim.request.pod.uid == pod.uid && victim.request.kill_by.is_none();
        let progress = context.node.queue.get(&pod.uid).filter(|it| !it.processes_gone && it.overdue.is_none());
        let grace_ends = progress.and_then(|it| it.grace_ends).filter(|_| self.victims.awaited().any(is_unhurried));
        grace_ends.zip(context.runs_out_in()).is_some_and(|(ends, left)| context.node.now + left < ends)
    }

    fn follow_victims(&mut self, context: &RuleContext) {
        let (signal, now) = (context.rule.signal.description(), context.node.now);
        let settle = if context.only_cache_is_short() { REFILL } else { signal.settle };
        self.stopped_in_place.retain(|uid, _| context.node.pods.contains_key(uid));
        self.limiter.update(context.rule.rate_limit(), context.node.pods, context.node.wall);
        for victim in self.victims.follow(&self.source, settle, &mut self.limiter, context.node) {
            self.last_settled = Some(now);
            if let Some(position) = context.position {
                let position = Position { headroom: position.headroom + context.freeing(), ..position };
                self.limiter.record_effect(has_helped(&victim, position, signal), context.node.wall);
            }
        }
        if context.detector.phase == Phase::Clear {
            self.limiter.pressure_ended();
        }
    }

    fn act(&mut self, position: Position, context: &RuleContext, actions: &mut Vec<Action>) -> Option<BlockedReason> {
        let (rule, node, basis) = (context.rule, context.node, context.basis());
        let (None, Ok(usage)) = (node.pause, &basis.usage) else {
            self.victims.withdraw(|_| true);
            return node.pause.map(|pause| BlockedReason::Paused(pause.name.clone()));
        };
        self.victims.withdraw(|Request { pod, .. }| {
            node.pods.get(&pod.uid).is_some_and(|pod| node.exemption(rule, pod).is_some())
                || context.detector.is_under_threshold(rule, &pod.uid)
                || !basis.ranker.still_blames(&pod.uid, usage)
                || self.only_victims.as_ref().is_some_and(|named| named.iter().all(|(uid, _)| *uid != pod.uid))
        });
        let time_left = context.time_left();
        for victim in self.victims.iter_mut() {
            victim.frees = victim.frees.max(usage.amounts.get(&victim.request.pod.uid).copied().unwrap_or(0.0));
            if node.queue.get(&victim.request.pod.uid).is_some_and(|progress| progress.refusal.is_some()) {
                // If it was to be stopped in place, the runtime has failed.
                victim.request.ladder = rule.backends.0.clone().unwrap_or_default();
            }
            // A leak that speeds up leaves less time than was thought. Jitter is not worth telling the queue.
            if let Some(left) = time_left
                && victim.request.kill_by.is_none_or(|kill_by| node.now + left * 2 < kill_by)
            {
                victim.request.kill_by = Some(node.now + left);
            }
        }

        let has_just_begun = matches!(context.detector.phase, Phase::Firing { since, .. } if since == node.now);
        let is_current = (basis.usage_is_new || (has_just_begun && basis.usage_is_recent(node.now)))
            && self.last_settled.is_none_or(|settled| settled <= usage.at);
        match is_current && basis.ranker.is_ready() {
            true => self.choose(position, context, actions),
            false => context.blocked.filter(|blocked| !matches!(blocked, BlockedReason::Paused(_))).cloned(),
        }
    }

    fn choose(
        &mut self,
        position: Position,
        context: &RuleContext,
        actions: &mut Vec<Action>,
    ) -> Option<BlockedReason> {
        let ladder =
            context.rule.backends.0.as_ref().filter(|_| self.only_victims.as_ref().is_none_or(|it| !it.is_empty()))?;
        let ranking = context.rank(self)?;
        let needed = match &self.only_victims {
            Some(named) => self.first_of(named, &ranking, context)?,
            None => choice::needed(position, &ranking, &self.victims, context)?,
        };
        if self.limiter.is_halted() {
            return Some(BlockedReason::NotHelping);
        }
        if let Some(veto) = ranking.veto.clone().filter(|_| self.only_victims.is_none()) {
            // A forecast that no pod's growth makes is no news.
            let is_news = position.crosses_in.is_none()
                || !matches!(
                    veto,
                    Veto::NoGrowth | Veto::CausedBy(_, SkipReason::NotGrowing | SkipReason::TakingTurns)
                );
            return is_news.then_some(BlockedReason::Veto(veto));
        }
        let (limit, now) = (context.rule.rate_limit(), context.node.now);
        let mut allowed =
            self.limiter.evictions_left(limit).saturating_sub(self.victims.undecided(&self.limiter, limit, now));
        let mut blocked = (allowed == 0).then_some(BlockedReason::RateLimit);
        for chosen in needed {
            let mut request = choice::request(chosen, ladder, position, &ranking, context);
            if let Some((_, reason)) = self.only_victims.iter().flatten().find(|(uid, _)| *uid == chosen.pod.uid) {
                request.reason.clone_from(reason);
            }
            match allowed.checked_sub(1) {
                _ if self.limiter.is_unlimited(&request) => self.prefer_restart_in_place(&mut request, context),
                Some(left) => allowed = left,
                None => continue,
            }
            blocked = None;
            if !self.victims.was_reported(&request) {
                let (rule, choice) = (context.rule.name.value.clone(), Box::new(Choice::new(chosen, &ranking)));
                actions.push(Action::Record(RuleEvent::Chose { rule, request: Box::new(request.clone()), choice }));
            }
            let makes_room_for = |cause: &&RankedPod| cause.pod.uid != chosen.pod.uid && !chosen.pod.is_finished();
            if let Some(cause) = ranking.cause().filter(makes_room_for) {
                self.limiter.record_room_given(&cause.pod, context.node.wall);
            }
            self.victims.add(request, chosen.amount, position.headroom, now);
        }
        blocked
    }

    /// One at a time, unless each pod answers for itself.
    fn first_of<'a>(
        &self,
        named: &[(PodUid, String)],
        ranking: &'a Ranking,
        context: &RuleContext,
    ) -> Option<Vec<&'a RankedPod>> {
        let is_per_pod = context.rule.signal.description().is_per_pod;
        let most = if is_per_pod { usize::MAX } else { usize::from(self.victims.awaited().next().is_none()) };
        let by_uid = BTreeMap::from_iter(ranking.pods.iter().map(|it| (&it.pod.uid, it)));
        let ranked = named.iter().filter_map(|(uid, _)| by_uid.get(uid).copied());
        let may_go = ranked.filter(|it| self.skip_reason(&it.pod, Duration::MAX, context).is_none());
        Some(Vec::from_iter(may_go.take(most))).filter(|pods| !pods.is_empty())
    }

    /// An evicted pod is replaced at once, but a container that is stopped in place meets the kubelet's back-off. If the
    /// pod is chosen again before it has restarted, that did not work, and the rule's own back-ends are used.
    fn prefer_restart_in_place(&mut self, request: &mut Request, context: &RuleContext) {
        let Pod { uid, restarts, spec, .. } = &*request.pod;
        let can_restart = request.ladder.has(Backend::Cri)
            && spec.restart_policy == RestartPolicy::Always
            && !context.rule.signal.description().outlasts_processes
            && !request.pod.is_terminating();
        if can_restart && self.stopped_in_place.insert(uid.clone(), *restarts) != Some(*restarts) {
            request.ladder = Ladder::in_place();
            request.reason.push_str("; its workload keeps leaking, so the kubelet's back-off is to hold it back");
        }
    }
}

fn has_helped(victim: &Victim, position: Position, signal: &Description) -> bool {
    let enough = if signal.rises { position.value / 10.0 } else { victim.frees / 4.0 };
    !signal.shows_effect || position.headroom - victim.headroom >= enough
}
