//! The shipped rules, with nothing set.

use super::node::NOBODY;
use crate::prelude::*;

fn node_of(mib: u64, mode: &str) -> Sim {
    let config = SHIPPED_AGENT_CONFIG.replace("mode: protect", &format!("mode: {mode}"));
    let mut sim = Cluster::default().nodes(1, NodeType::of_mib(mib)).reschedulers(0).agent_config(&config).start();
    sim.deploy(Workload::pod("steady").memory(Curve::warm_up(mib as f64 / 2.0, secs(10))));
    sim.run_for(secs(30));
    sim
}

fn leaker(rate: f64, mib: u64) -> Workload {
    Workload::pod("leaker").memory(Curve::leak(rate, mib as f64)).ignores_sigterm()
}

/// Who has ended a pod so far.
fn killers(sim: &Sim) -> Vec<(&str, Killer)> {
    sim.truth.kills.iter().filter(|kill| !kill.is_refused).map(|kill| (&*kill.workload, kill.by)).collect()
}

#[test]
fn a_leak_of_any_speed_on_a_node_of_any_size_is_ended_before_the_kubelet_and_the_kernel_act() {
    for (mib, rates) in [(1024, [0.5, 25.0, 500.0]), (2048, [5.0, 50.0, 1000.0]), (1 << 20, [500.0, 2000.0, 4000.0])] {
        for rate in rates {
            let mut sim = node_of(mib, "protect");
            sim.deploy(leaker(rate, mib).grace(hours(1)));
            sim.run_for(secs(30 + (mib as f64 / rate / 2.0) as u64));
            let (first, rest) = killers(&sim).split_first().map(|(first, rest)| (*first, rest.to_vec())).unwrap();
            assert_eq!(first, ("leaker", Killer::Eviction), "{rate} MiB/s, {mib} MiB");
            assert!(matches!(rest[..], [] | [("leaker", Killer::Cri)]), "{rate} MiB/s, {mib} MiB: {rest:?}");
            assert!(!sim.running_on("n1").contains(&"leaker"));
        }
    }
}

#[test]
fn a_leak_is_ended_before_a_kernel_that_needs_more_than_the_kubelets_threshold() {
    for rate in [5.0, 200.0] {
        let mut sim = node_of(2048, "protect");
        sim.resources("n1").kernel_needs = 450.0;
        sim.deploy(leaker(rate, 2048));
        sim.run_for(mins(4));
        assert!(sim.victims() == ["leaker"] && killers(&sim).iter().all(|it| it.1.is_bailiff()), "{:?}", killers(&sim));
    }
}

#[test]
fn a_victim_keeps_as_much_of_its_grace_as_there_is_time_for() {
    for (rate, grace) in [(0.5, 30), (2.0, 12)] {
        let mut sim = node_of(2048, "protect");
        sim.deploy(leaker(rate, 2048));
        assert!(sim.run_until(hours(1), |sim| !sim.kills().is_empty()));
        assert!(sim.kills()[0].grace.abs_diff(secs(grace)) <= secs(1), "{:?}", sim.kills()[0]);
    }
}

#[test]
fn a_victim_that_ignores_sigterm_is_killed_while_the_node_still_has_a_second() {
    for mode in ["protect", "enforce"] {
        for (mib, rate) in [(2048, 15.0), (2048, 30.0), (2048, 60.0), (16384, 100.0), (16384, 400.0)] {
            let mut sim = node_of(mib, mode);
            sim.deploy(leaker(rate, mib));
            // The kubelet's threshold is 100 MiB.
            let has_under_a_second = sim.run_until(mins(2), |sim| sim.available("n1") - 100.0 < rate);
            assert!(!has_under_a_second && sim.victims() == ["leaker"], "{mode}, {rate} MiB/s: {:?}", killers(&sim));
        }
    }
}

#[test]
fn a_closed_budget_is_passed_only_in_the_mode_that_says_so() {
    let pool = |host| format!("{{default: protect, enforce: {{matchLabels: {{{HOSTNAME}: {host}}}}}}}");
    for (mode, victims) in
        [("protect".into(), &[][..]), (pool("n2"), &[]), (pool("n1"), &["leaker"]), ("enforce".into(), &["leaker"])]
    {
        let mut sim = node_of(2048, &mode);
        sim.deploy(leaker(50.0, 2048).budget("minAvailable: 1"));
        assert!(sim.run_until(mins(1), |sim| !killers(sim).is_empty()));
        assert_eq!(sim.victims(), victims, "{mode}");
    }
}

#[test]
fn observing_names_the_leaker_and_touches_nothing() {
    let mut sim = node_of(2048, "observe");
    sim.deploy(leaker(20.0, 2048));
    assert!(sim.run_until(mins(1), |sim| !killers(sim).is_empty()));
    assert!(sim.victims().is_empty() && sim.tainted_nodes().is_empty());
    assert!(sim.events("EvictDryRun")[0].contains("container main of the pod has grown by"));
}

#[test]
fn a_burst_that_leaves_a_fifth_of_the_node_is_left_alone_at_any_speed() {
    for rate in [10.0, 500.0, 4000.0] {
        let mut sim = node_of(2048, "protect");
        sim.deploy(Workload::pod("burst").memory(Curve::burst(sim.available("n1") - 2048.0 / 5.0, rate, secs(20))));
        sim.run_for(mins(2));
        assert!(killers(&sim).is_empty() && sim.tainted_nodes().is_empty(), "at {rate} MiB/s");
    }
}

#[test]
fn a_pod_that_holds_much_and_does_not_grow_never_goes_in_a_protected_leakers_place() {
    let mut sim = node_of(2048, "enforce");
    sim.deploy(Workload::daemon_set("daemon").memory(Curve::leak(10.0, sim.available("n1") - 110.0)));
    sim.run_for(mins(10));
    assert_eq!(sim.victims(), NOBODY);
    assert!(sim.events("NoEligibleVictim")[0].contains("belongs to a DaemonSet"));
}

#[test]
fn a_leak_beside_a_sawtooth_never_reaches_the_line_of_a_kubelet_that_takes_active_cache_for_used() {
    for (cache, rate) in [(45.0, 1.0), (45.0, 20.0), (45.0, 100.0), (300.0, 2.0), (300.0, 20.0)] {
        let mut sim = node_of(2048, "protect");
        sim.resources("n1").active_cache = cache;
        sim.deploy(Workload::pod("sawtooth").memory(Curve::sawtooth(0.0, 150.0, secs(4))));
        sim.run_for(secs(30));
        sim.deploy(leaker(rate, 2048));
        let is_crossed = sim.run_until(secs(30 + (800.0 / rate) as u64), |sim| sim.available("n1") - cache < 100.0);
        assert!(!is_crossed && sim.victims() == ["leaker"], "{cache} MiB, {rate} MiB/s: {:?}", killers(&sim));
    }
}

#[test]
fn the_scoreboard_finds_each_leak_of_its_first_seeds_and_no_other_victim() {
    use sim::scoreboard::{Kind, Scenario, score};
    let config = bailiff_core::agent::AgentConfig::parse(SHIPPED_AGENT_CONFIG.as_bytes()).unwrap();
    for seed in 0..5 {
        let victims = |kind| {
            let [ours, ..] = score(&Scenario::of(seed, kind), &config);
            Vec::from_iter(ours.victims.iter().map(|victim| victim.leaks && !victim.is_kubelets))
        };
        assert_eq!(
            [Kind::Leak, Kind::Healthy, Kind::Protected, Kind::Outside].map(victims),
            [&[true][..], &[], &[], &[]]
        );
    }
}

#[test]
fn small_nodes_that_are_half_full_are_not_tainted() {
    let mut sim = Cluster::default().nodes(3, NodeType::of_mib(1024)).agent_config(SHIPPED_AGENT_CONFIG).start();
    sim.deploy(Workload::deployment("web").replicas(3).request(450).memory(Curve::warm_up(400.0, secs(2))));
    assert!(!sim.run_until(mins(1), |sim| !sim.tainted_nodes().is_empty()));
    assert_eq!(sim.ready("web"), 3);
}
