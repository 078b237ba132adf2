//! The checks that need what only the simulator knows.

use super::*;

fn life(first: Version, last: Version) -> Life {
    Life { first, last, gone: Some(at(500)) }
}

#[test]
fn a_request_that_lands_on_a_later_pod_of_the_name_is_wrong_whatever_the_order() {
    let reborn = || ordinary().ordered("n", None).with_pod(|pod| pod.created = at(150));
    assert_eq!(reborn().evicted(151).wrongs(), NOTHING);
    assert_eq!(reborn().evicted(151).with(|history| history.removals[0].sent = at(149)).wrongs(), [WrongIncarnation]);
}

#[test]
fn a_pause_stops_new_kills_once_the_agent_can_know_of_it() {
    let paused = |stops_drains| {
        let pause = Pause { nodes: None, from: at(120), until: Some(at(180)), stops_drains };
        ordinary().with(|history| history.pauses.push(pause))
    };
    let cut_off = |history: &mut History| history.cutoffs.push(Cutoff { node: None, from: at(110), until: at(160) });
    assert_eq!(paused(false).leaked(40, true).evicted(150).wrongs(), [KilledUnderPause]);
    assert_eq!(paused(false).leaked(40, true).evicted(121).deleted(150).wrongs(), NOTHING, "it had begun");
    assert_eq!(paused(false).leaked(40, true).with(cut_off).evicted(150).wrongs(), NOTHING);
    assert_eq!(paused(false).ordered("n", None).evicted(150).wrongs(), NOTHING);
    assert_eq!(paused(true).ordered("n", None).evicted(150).wrongs(), [KilledUnderPause]);
    let involuntary = paused(true).ordered("n", None).with(|history| history.orders[0].is_involuntary = true);
    assert_eq!(involuntary.evicted(150).wrongs(), NOTHING);
}

#[test]
fn a_pod_whose_eviction_was_accepted_before_a_pause_may_be_stopped_when_it_leaks_but_not_deleted() {
    let pause = || Pause { nodes: None, from: at(120), until: None, stops_drains: true };
    let leaking = || ordinary().ordered("n", None).leaked(140, false).with(|history| history.pauses.push(pause()));
    let stopped = |history: &mut History| history.stops.push(Stop { pod: "uid".into(), at: at(150) });
    assert_eq!(leaking().evicted(119).with(stopped).wrongs(), NOTHING);
    assert_eq!(leaking().with(stopped).wrongs(), [KilledUnderPause]);
    assert_eq!(leaking().evicted(119).deleted(150).wrongs(), [KilledUnderPause]);
}

#[test]
fn an_order_does_not_cover_the_pods_that_it_spares() {
    let optional = || ordinary().ordered("n", None).with(|history| history.orders[0].spares_opted_out = true);
    assert_eq!(optional().evicted(150).wrongs(), NOTHING);
    assert_eq!(optional().with_pod(|pod| pod.is_opted_out = true).evicted(150).wrongs(), [InnocentKilled]);
}

#[test]
fn one_pod_of_lower_priority_may_yield_to_a_leak_but_not_a_second() {
    let beside = |history: &mut History, name: &str| {
        history.pods.insert(name.into(), Pod { name: name.into(), priority: -1, ..history.pods["uid"].clone() });
        history.stops.push(Stop { pod: name.into(), at: at(50 + history.stops.len() as i64) });
    };
    let one = ordinary().leaked(40, true).with(|history| beside(history, "b"));
    assert_eq!(one.wrongs(), NOTHING);
    assert_eq!(one.with(|history| beside(history, "c")).wrongs(), [InnocentKilled]);
}

#[test]
fn a_pod_that_asks_for_a_relaunch_must_come_back() {
    let gone =
        || ordinary().with_pod(|pod| pod.wants_relaunch = true).ordered("n", None).evicted(150).died(151).gone(20);
    assert_eq!(gone().wrongs(), [PodLost]);
    assert_eq!(gone().with_pod(|pod| pod.had_finished = true).wrongs(), NOTHING);
    let copy = Pod { name: "a".into(), created: at(152), ..Default::default() };
    assert_eq!(gone().with(|history| drop(history.pods.insert("copy".into(), copy))).wrongs(), NOTHING);
}

#[test]
fn a_node_that_has_long_been_out_uses_the_budget() {
    let beside_an_outage = |began| {
        let node = Node { outages: vec![life(5, 40)], outages_began: vec![at(began)], ..Default::default() };
        ordinary().rescheduled("n", 20, 30).with(|history| history.nodes = [("m".into(), node)].into()).wrongs()
    };
    assert_eq!(beside_an_outage(95), NOTHING);
    assert_eq!(beside_an_outage(50), [BudgetBypassed]);
}

#[test]
fn only_an_empty_node_may_be_deleted() {
    let deleted =
        |history: &mut History| history.node_removals.push(NodeRemoval { node: "n".into(), version: 50, at: at(9) });
    assert_eq!(ordinary().with(deleted).wrongs(), [NodeNotEmpty]);
    assert_eq!(calm(Standing::Stays).with(deleted).wrongs(), NOTHING);
}

#[test]
fn only_the_holder_of_the_lease_may_write() {
    let written = |holder: &str| {
        let write = LeaderWrite { by: "a".into(), holder: Some(holder.into()), sent: at(9), request: "POST".into() };
        ordinary().with(|history| history.leader_writes.push(write)).wrongs()
    };
    assert_eq!(written("a"), NOTHING);
    assert_eq!(written("b"), [TwoLeaders]);
}

#[test]
fn half_of_each_pool_must_stay_open() {
    let closed = |pool: &str, second: Life| {
        let node = |pool: &str, closure| Node { pool: pool.into(), closures: vec![closure], ..Default::default() };
        let nodes = [("m".into(), node("a", life(10, 20))), ("n".into(), node(pool, second))];
        ordinary().with(|history| history.nodes = nodes.into()).wrongs()
    };
    assert_eq!(closed("a", life(21, 30)), NOTHING);
    assert_eq!(closed("a", life(15, 30)), [FleetClosed]);
    assert_eq!(closed("b", life(21, 30)), [FleetClosed; 2]);
}

#[test]
fn a_deleted_node_uses_the_budget_until_another_joins() {
    let next_drain = |expects_successor, joined| {
        let deleted = |history: &mut History| {
            history.node_removals.push(NodeRemoval { node: "gone".into(), version: 15, at: at(9) });
            let first = Drain {
                node: "gone".into(),
                created: at(80),
                life: life(10, 16),
                expects_successor,
                ..Default::default()
            };
            history.drains.insert("first".into(), first);
            history.nodes.insert("new".into(), Node { joined: at(joined), ..Default::default() });
        };
        ordinary().rescheduled("n", 20, 30).with(deleted).wrongs()
    };
    assert_eq!(next_drain(true, 0), [CapacityLost]);
    assert_eq!([next_drain(true, 90), next_drain(false, 0)], [NOTHING; 2]);
}

#[test]
fn the_marks_of_an_absent_agent_must_go_within_two_minutes_of_one_leaders_work() {
    let marked = |until, term_began| {
        let absent = |history: &mut History| {
            let agent_marks = vec![Spell { from: at(10), until: Some(at(until)) }];
            history.nodes.insert("m".into(), Node { agent_marks, ..Default::default() });
            history.absences.push(("m".into(), Spell { from: at(50), until: None }));
            (history.now, history.terms_began) = (at(900), vec![at(term_began)]);
        };
        ordinary().with(absent).wrongs()
    };
    assert_eq!(marked(171, 0), [MarkWithoutOwner]);
    assert_eq!([marked(170, 0), marked(171, 60)], [NOTHING; 2]);
}

#[test]
fn a_job_is_spared_for_as_long_as_its_drain_waits() {
    let evicted_at = |second| {
        let history = ordinary().with_pod(|pod| pod.is_job = true).ordered("n", None);
        history.with(|history| history.orders[0].spares_jobs_until = Some(at(150))).evicted(second).wrongs()
    };
    assert_eq!(evicted_at(149), [InnocentKilled]);
    assert_eq!(evicted_at(150), NOTHING);
}

#[test]
fn a_drained_node_gets_one_job() {
    let with =
        |jobs| ordinary().rescheduled("n", 20, 30).with(|it| it.drains.get_mut("n").unwrap().jobs = jobs).wrongs();
    assert_eq!(with(1), NOTHING);
    assert_eq!(with(2), [WorkedTwice]);
}

#[test]
fn a_node_with_the_last_endpoint_stays_in_the_load_balancers() {
    let left = || ordinary().with(|it| it.exclusions.push(Exclusion { at: at(100), endpoints: vec!["uid".into()] }));
    assert_eq!(left().wrongs(), [TrafficCut]);
    let twin = Pod { node: "m".into(), ..left().pods["uid"].clone() };
    assert_eq!(left().with(|history| drop(history.pods.insert("twin".into(), twin))).wrongs(), NOTHING);
}

#[test]
fn a_record_tells_only_of_what_happened() {
    use crate::history::Account;
    let says = |account| move |history: &mut History| history.accounts.extend([("uid".into(), account)]);
    for account in [Account::Evicted, Account::Killed, Account::Needed] {
        assert_eq!(ordinary().with(says(account)).wrongs(), [FalseRecord]);
    }
    assert_eq!(ordinary().leaked(40, true).evicted(150).with(says(Account::Evicted)).wrongs(), NOTHING);
    assert_eq!(ordinary().killed_by(Killer::Kernel, 150).with(says(Account::Needed)).wrongs(), NOTHING);
}

#[test]
fn a_moved_pods_replacement_must_land_elsewhere() {
    let replaced_on = |node: &str| {
        let life = Life { first: 30, last: 30, gone: None };
        let new = Pod {
            name: "b".into(),
            app: "web".into(),
            node: node.into(),
            created: at(152),
            life,
            ..Default::default()
        };
        let mut history = ordinary().evicted(150).died(151).gone(20);
        history.move_requests.extend([Uid::from("uid")]);
        history.pods.insert("new".into(), new);
        history.wrongs()
    };
    assert_eq!(replaced_on("m"), NOTHING);
    assert_eq!(replaced_on("n"), [Bounced]);
}
