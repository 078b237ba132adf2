//! A Maintenance, from its first member to its last.

use std::{cell::RefCell, rc::Rc};

use bailiff_core::{api::node_drain::WorkState, time::later};
use jiff::Timestamp;

use super::*;

/// Of two empty nodes, once the first is drained.
fn at_the_first_turn(spec: &str) -> Sim {
    let mut sim = idle(Cluster::of(2));
    begin(&mut sim, spec);
    await_drained(&mut sim, "n1");
    sim.run_for(secs(3));
    sim
}

/// Of two nodes, once the drain of the first has met a pod that will not go.
fn stuck(spec: &str) -> Sim {
    let mut sim = idle(Cluster::of(2));
    sim.deploy(Workload::deployment("web").on(&["n1"]));
    sim.await_ready();
    deny_evictions(&mut sim);
    begin(&mut sim, spec);
    await_that(&mut sim, secs(30), |sim| !sim.truth.kills.is_empty());
    sim.run_for(secs(3));
    sim
}

#[test]
fn by_default_a_node_is_held_until_it_is_uncordoned_or_its_drain_is_deleted() {
    let mut sim = at_the_first_turn("");
    sim.run_for(mins(1));
    assert_eq!(held(&sim), ["n1"]);
    assert!(status(&sim).message.contains("kubectl uncordon n1"));
    sim.uncordon("n1");
    await_drained(&mut sim, "n2");
    sim.remove::<NodeDrain>(&drain_of(&sim, "n2"));
    await_outcome(&mut sim, (Overall::Complete, 2, 0));
    assert_eq!(status(&sim).conditions[0].status, "True");
}

/// As `bailiff drain --exec` does.
fn note_command(sim: &mut Sim, node: &str, state: impl FnOnce(Timestamp) -> WorkState) {
    let drain = sim.get::<NodeDrain>(&drain_of(sim, node)).unwrap();
    let patch = drain.work_patch(&state(sim.wall())).to_string();
    sim.patch::<NodeDrain>(&drain_of(sim, node), &patch);
}

#[test]
fn a_node_that_is_uncordoned_before_its_command_has_run_is_not_done() {
    let mut sim = at_the_first_turn("awaitCommand: true");
    assert_eq!(status(&sim).message, "n1 awaits the command of `bailiff drain --exec`");
    sim.uncordon("n1");
    await_outcome(&mut sim, (Overall::Failed, 0, 1));
    assert_eq!(started(&sim), ["n1"]);
    sim.assert_no_violations();
}

#[test]
fn a_command_may_uncordon_its_node_and_is_still_waited_for() {
    let mut sim = at_the_first_turn("awaitCommand: true");
    note_command(&mut sim, "n1", |now| WorkState::Executing { until: later(now, mins(1)) });
    sim.uncordon("n1");
    sim.run_for(secs(40));
    assert_eq!((outcome(&sim), started(&sim)), ((Overall::Running, 0, 0), vec!["n1"]));
    note_command(&mut sim, "n1", |at| WorkState::Succeeded { at });
    await_drained(&mut sim, "n2");
    assert_eq!(outcome(&sim), (Overall::Running, 1, 0));
    sim.assert_no_violations();
}

#[test]
fn a_reboot_does_not_stand_for_a_command_that_never_began() {
    let mut sim = at_the_first_turn("awaitCommand: true, completeWhen: Rebooted");
    sim.reboot("n1", secs(2));
    sim.run_for(mins(1));
    assert_eq!((outcome(&sim), held(&sim)), ((Overall::Running, 0, 0), vec!["n1"]));
    note_command(&mut sim, "n1", |at| WorkState::Succeeded { at });
    await_drained(&mut sim, "n2");
    sim.assert_no_violations();
}

#[test]
fn a_drain_that_is_ended_before_it_succeeds_is_a_failure_and_stops_the_work() {
    let delete: fn(&mut Sim) = |sim| sim.remove::<NodeDrain>(&drain_of(sim, "n1"));
    for end in [delete, |sim| sim.uncordon("n1")] {
        let mut sim = stuck("");
        end(&mut sim);
        await_outcome(&mut sim, (Overall::Failed, 0, 1));
        sim.run_for(secs(20));
        assert_eq!((started(&sim), held(&sim)), (vec!["n1"], vec![]));
    }
}

#[test]
fn a_failed_drain_is_uncordoned_and_raising_max_failures_goes_on_without_it() {
    let mut sim = stuck("completeWhen: Drained, maxFailures: 1, drain: {timeout: 10s}");
    await_outcome(&mut sim, (Overall::Failed, 0, 1));
    sim.run_for(secs(20));
    assert_eq!((started(&sim), is_out(&sim, "n1")), (vec!["n1"], false));
    sim.patch::<Maintenance>("m", "spec: {maxFailures: 2}");
    await_outcome(&mut sim, (Overall::Complete, 1, 1));
    assert_eq!(started(&sim), ["n1", "n2"]);
    assert_eq!(status(&sim).conditions[0].reason, "SomeFailed");
}

#[test]
fn only_a_reboot_after_the_drain_counts_and_the_node_must_then_stay_ready() {
    let mut sim = idle(Cluster::of(2));
    sim.deploy(Workload::deployment("web").on(&["n1"]));
    sim.await_ready();
    sim.on_eviction(|sim, _| (sim.now() < secs(40)).then(|| (429, "not now".into())));
    begin(&mut sim, "completeWhen: Rebooted, minReady: 20s");
    await_that(&mut sim, secs(10), |sim| is_out(sim, "n1"));
    sim.reboot("n1", secs(2));
    await_drained(&mut sim, "n1");
    sim.run_for(secs(30));
    assert_eq!(status(&sim).members[0].state, MemberState::Drained);

    sim.reboot("n1", secs(2));
    sim.run_for(secs(15));
    assert_eq!(status(&sim).members[0].state, MemberState::Settling);
    // The control plane would take longer than `minReady` to notice.
    sim.power_off("n1");
    sim.set_condition("n1", "Ready", Some("False"));
    sim.run_for(secs(30));
    sim.power_on("n1");
    sim.run_for(secs(18));
    assert_eq!(held(&sim), ["n1"]);
    await_that(&mut sim, secs(15), |sim| held(sim) == ["n2"]);
    sim.assert_no_violations();
}

#[test]
fn a_node_that_does_not_complete_in_time_stays_cordoned_and_keeps_its_place() {
    let mut sim = at_the_first_turn("completeWhen: Rebooted, completionTimeout: 30s, maxFailures: 5");
    sim.run_for(secs(24));
    assert_eq!(outcome(&sim), (Overall::Running, 0, 0));
    sim.run_for(secs(20));
    assert_eq!((outcome(&sim), held(&sim), is_out(&sim, "n1")), ((Overall::Running, 0, 1), vec!["n1"], true));
    sim.remove::<NodeDrain>(&drain_of(&sim, "n1"));
    await_drained(&mut sim, "n2");
    sim.assert_no_violations();
}

#[test]
fn a_replacement_is_no_member_even_under_the_same_name() {
    let mut sim = at_the_first_turn("completeWhen: NodeDeleted");
    let namesake = Node::clone(&sim.get::<Node>("n2").unwrap());
    sim.remove::<Node>("n2");
    sim.put(namesake);
    sim.remove::<Node>("n1");
    sim.add_node(NodeType::default());
    await_outcome(&mut sim, (Overall::Complete, 2, 0));
    assert_eq!(started(&sim), ["n1"]);
}

#[test]
fn one_domain_is_finished_before_the_next_begins() {
    let zone = |name| NodeType::default().label("zone", name);
    let mut sim = idle(Cluster::default().nodes(2, zone("a")).nodes(5, zone("b")));
    sim.pause("p", &format!("{{scope: All, nodeSelector: {{matchLabels: {{{HOSTNAME}: n1}}}}}}"));
    begin(&mut sim, "completeWhen: Acknowledged, maxUnavailable: 60%, topologyKey: zone");
    await_drained(&mut sim, "n2");
    sim.uncordon("n2");
    sim.run_for(secs(15));
    assert_eq!((started(&sim), status(&sim).message.as_str()), (vec!["n2"], "n1 waits: Pause p covers it"));
    sim.remove::<bailiff_core::api::pause::Pause>("p");
    await_drained(&mut sim, "n1");
    assert_eq!(held(&sim), ["n1"]);
    sim.uncordon("n1");
    await_that(&mut sim, secs(20), |sim| held(sim) == ["n3", "n4", "n5", "n6", "n7"]);
    sim.assert_no_violations();
}

#[test]
fn a_member_that_is_out_for_another_reason_counts_and_is_taken_first() {
    let mut sim = idle(Cluster::of(3));
    sim.cordon("n2");
    sim.cordon("n3");
    begin(&mut sim, "completeWhen: Drained");
    await_outcome(&mut sim, (Overall::Running, 2, 0));
    sim.run_for(secs(20));
    assert_eq!(started(&sim), ["n2", "n3"]);
    assert!(status(&sim).message.ends_with("not Ready: n2, n3"), "{}", status(&sim).message);
}

#[test]
fn members_are_fixed_at_the_first_window_and_a_pause_lets_a_turn_end() {
    let mut sim = idle(Cluster::of(1));
    begin(&mut sim, "completeWhen: Drained, windows: [{start: '00:01', end: '06:00'}]");
    sim.run_for(secs(45));
    assert_eq!((status(&sim).phase, status(&sim).nodes.total), (Overall::Pending, 0));
    sim.add_node(NodeType::default());
    await_that(&mut sim, secs(20), |sim| held(sim) == ["n1"]);
    sim.patch::<Maintenance>("m", "spec: {paused: true}");
    await_outcome(&mut sim, (Overall::Paused, 1, 0));
    sim.run_for(secs(20));
    assert_eq!((held(&sim), status(&sim).members[1].state), (vec![], MemberState::Waiting));
}

#[test]
fn a_selector_that_matches_nothing_is_no_success() {
    let mut sim = idle(Cluster::of(0));
    begin(&mut sim, "");
    await_outcome(&mut sim, (Overall::Failed, 0, 0));
    sim.add_node(NodeType::default());
    sim.run_for(secs(15));
    assert_eq!((outcome(&sim), started(&sim)), ((Overall::Failed, 0, 0), vec![]));
}

#[test]
fn whichever_writes_are_lost_each_node_is_drained_once_and_never_too_many() {
    for seed in 0..8 {
        let (mut sim, mut dice) = (idle(Cluster::of(4).seed(seed)), fastrand::Rng::with_seed(seed));
        let when = if seed % 2 == 0 { "Acknowledged" } else { "Drained" };
        let fates = [Fate::Served, Fate::Served, Fate::Refused, Fate::Unanswered];
        let left = Rc::new(RefCell::new(Vec::from_iter((0..12).map(|_| fates[dice.usize(..fates.len())]))));
        let fates = left.clone();
        sim.intercept(hours(1), move |_, request| {
            let is_its = !request.caller.is_agent && ["maintenances", "nodedrains"].contains(&request.plural.as_str());
            (is_its && request.is_write()).then(|| fates.borrow_mut().pop()).flatten().unwrap_or(Fate::Served)
        });
        sim.crash_after_writes("leader-1", dice.usize(1..20));
        // The operator acknowledges a node at once, so a leader may never see it drained.
        sim.every(secs(3), move |sim| {
            let done = sim.all::<NodeDrain>().find(|drain| when == "Acknowledged" && drain.phase() == Phase::Drained);
            done.map(|drain| drain.name_any()).into_iter().for_each(|name| sim.remove::<NodeDrain>(&name));
        });
        begin(&mut sim, &format!("completeWhen: {when}, maxUnavailable: {}", 1 + seed / 2 % 2));
        await_that(&mut sim, mins(20), |sim| outcome(sim) == (Overall::Complete, 4, 0));
        let mut nodes = started(&sim);
        nodes.sort_unstable();
        assert_eq!(nodes, ["n1", "n2", "n3", "n4"], "seed {seed}");
        assert!(left.borrow().len() < 6 && sim.truth.terms > 1, "seed {seed} met too little trouble");
        sim.assert_no_violations();
    }
}

#[test]
fn a_drain_that_a_silent_watch_has_not_shown_is_not_taken_for_acknowledged() {
    let mut sim = idle(Cluster::of(2));
    await_that(&mut sim, mins(1), |sim| sim.leader().is_some());
    sim.run_for(secs(5));
    sim.stall_watch::<NodeDrain>(&sim.leader().unwrap(), secs(40));
    begin(&mut sim, "completeWhen: Acknowledged");
    sim.run_for(mins(1));
    assert_eq!(outcome(&sim), (Overall::Running, 0, 0));
    assert_eq!(sim.history.drains.len(), 1);
}
