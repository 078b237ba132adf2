//! Nodes that a daemon or the host has filled. The pod that takes the last of one stays, but a real leak does not.

use super::busy_node::{assert_ended, leaker, one_node, shipped};
use crate::prelude::*;

#[test]
fn a_pod_that_starts_on_a_node_which_a_protected_leak_has_filled_stays() {
    let mut sim =
        Cluster::default().nodes(1, NodeType::of_mib(16384)).reschedulers(0).agent_config(SHIPPED_AGENT_CONFIG).start();
    sim.run_for(secs(30));
    let room = sim.available("n1") - 100.0;
    sim.deploy(Workload::daemon_set("logs").memory(Curve::leak(500.0, room - 250.0)));
    sim.run_for(mins(3));
    sim.deploy(Workload::deployment("newcomer").memory(Curve::warm_up(230.0, secs(15))));
    sim.run_for(mins(1));
    assert_ended(&sim, &[]);
}

#[test]
fn a_collector_whose_cycle_takes_the_last_that_a_protected_leak_has_left_stays() {
    let mut sim = shipped();
    sim.deploy(Workload::daemon_set("logs").memory(Curve::leak(200.0, 1650.0)));
    sim.run_for(mins(3));
    sim.deploy(Workload::deployment("collector").memory(Curve::sawtooth(120.0, 195.0, secs(20))));
    sim.run_for(mins(1));
    assert!(sim.kills().iter().all(|kill| !kill.by.is_bailiff()), "{:?}", sim.kills());
}

#[test]
fn a_pod_that_grows_a_little_on_a_node_which_a_protected_leak_has_made_short_stays() {
    let mut sim = shipped();
    sim.deploy(Workload::daemon_set("logs").memory(Curve::leak(200.0, sim.available("n1") - 100.0 - 60.0)));
    sim.run_for(mins(3));
    sim.deploy(Workload::deployment("notebook").memory(Curve::warm_up(55.0, secs(20))));
    sim.run_for(mins(1));
    assert_ended(&sim, &[]);
}

/// A daemon has just taken all but `left` MiB of what the kubelet allows the pods.
fn daemon_has_filled(config: &str, left: f64) -> Sim {
    let mut sim = one_node(config);
    sim.deploy(Workload::daemon_set("logs").memory(Curve::leak(200.0, sim.available("n1") - 100.0 - left)));
    sim.run_for(secs(30));
    sim
}

const SOFT: &str = "rules: [{name: soft, signal: memory.available, below: 300Mi}]";

fn assert_newcomer_stays(mut sim: Sim, mib: f64) {
    sim.deploy(Workload::deployment("newcomer").request(50).memory(Curve::warm_up(mib, secs(20))));
    sim.run_for(mins(1));
    assert_ended(&sim, &[]);
}

#[test]
fn a_users_rule_spares_the_last_straw_too() {
    assert_newcomer_stays(daemon_has_filled(SOFT, 280.0), 200.0);
}

#[test]
fn a_rule_that_is_added_after_a_protected_leak_spares_the_last_straw() {
    for (config, left) in [(SOFT, 205.0), (SOFT, 280.0), (SHIPPED_AGENT_CONFIG, 130.0)] {
        let mut sim = daemon_has_filled("rules: []", left);
        sim.set_agent_config(config);
        sim.run_for(secs(90));
        assert_newcomer_stays(sim, left - 5.0);
    }
}

#[test]
fn a_new_rule_still_stops_a_leak_beside_a_large_daemon() {
    for config in [SOFT, SHIPPED_AGENT_CONFIG] {
        let mut sim = daemon_has_filled("rules: []", 370.0);
        sim.set_agent_config(config);
        sim.run_for(secs(90));
        sim.deploy(leaker(20.0));
        sim.run_for(mins(1));
        assert_ended(&sim, &["leaker"]);
    }
}

#[test]
fn replicas_that_leak_together_after_a_daemon_has_grown_are_no_last_straw() {
    let mut sim = daemon_has_filled(SOFT, 900.0);
    sim.deploy(Workload::deployment("leaker").replicas(5).memory(Curve::leak(2.0, 2048.0)));
    assert!(sim.run_until(mins(3), |sim| !sim.kills().is_empty()));
    assert!(sim.kills()[0].by.is_bailiff(), "{:?}", sim.kills());
}

#[test]
fn a_large_daemons_rollout_does_not_shield_a_leak() {
    let mut sim = one_node(SOFT);
    sim.deploy(Workload::daemon_set("daemon").memory(holding(sim.available("n1") - 400.0)));
    sim.run_for(mins(15));
    sim.delete_pod(&sim.pod_of("daemon").name_any(), None);
    sim.run_for(mins(1));
    sim.deploy(leaker(5.0));
    sim.run_for(mins(2));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn pods_that_start_at_once_on_a_node_which_the_host_has_just_filled_stay() {
    let mut sim = one_node(SOFT);
    sim.run_for(mins(15));
    sim.grow_host("n1", Curve::leak(200.0, sim.available("n1") - 330.0));
    sim.run_for(secs(30));
    sim.deploy(Workload::deployment("web").replicas(2).request(50).memory(100.0));
    sim.run_for(mins(1));
    assert_ended(&sim, &[]);
}

#[test]
fn a_rule_that_has_seen_little_of_the_shortfall_goes_by_what_is_held() {
    let mut sim = daemon_has_filled("rules: []", 70.0);
    sim.set_agent_config(SOFT);
    sim.run_for(mins(15));
    sim.deploy(Workload::deployment("web").request(10).memory(50.0));
    sim.run_for(mins(1));
    assert_ended(&sim, &[]);
}
