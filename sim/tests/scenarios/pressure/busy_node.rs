//! Ordinary situations on a busy node. Each asks for the right result.

use crate::prelude::*;

/// The pods may take 1,848 MiB before the kubelet acts, and 1,811 before the first rule does.
pub fn shipped() -> Sim {
    one_node(SHIPPED_AGENT_CONFIG)
}

/// The pods may take 800 MiB.
fn own_rule(more: &str) -> Sim {
    one_node(&rule(more))
}

pub fn one_node(config: &str) -> Sim {
    Cluster::of(1).reschedulers(0).agent_config(config).trace(false).start()
}

pub fn leaker(rate: f64) -> Workload {
    Workload::pod("leaker").memory(Curve::leak(rate, 2048.0))
}

fn restart_agent(sim: &mut Sim) {
    sim.delete_pod(&format!("{AGENT_NAMESPACE}/{}", sim.pod_of("agent").name_any()), None);
}

/// These ended, in this order, and neither the kubelet nor the kernel ended any.
#[track_caller]
pub fn assert_ended(sim: &Sim, expected: &[&str]) {
    let kills = sim.truth.kills.iter().filter(|kill| !kill.is_refused);
    let kills: Vec<_> = kills.map(|kill| (&*kill.workload, kill.by)).collect();
    let notes = [sim.events("EvictCreated"), sim.events("NoEligibleVictim")].concat();
    assert!(sim.victims() == expected && kills.iter().all(|(_, by)| by.is_bailiff()), "{kills:?}\n{notes:#?}");
}

#[test]
fn a_pod_that_has_given_its_growth_back_is_no_cause() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(800.0)));
    sim.deploy(Workload::pod("batch").memory(Curve::through(&[(0.0, 0.0), (1800.0, 800.0), (1801.0, 60.0)])));
    sim.run_for(secs(1803));
    sim.deploy(leaker(200.0));
    sim.run_for(mins(1));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn a_host_that_creeps_does_not_shield_a_fast_leak() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(900.0)));
    sim.grow_host("n1", Curve::warm_up(300.0, hours(7)));
    sim.run_for(hours(6));
    sim.deploy(leaker(100.0));
    sim.run_for(mins(1));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn a_daemon_that_creeps_does_not_shield_a_fast_leak() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(900.0)));
    sim.deploy(Workload::daemon_set("daemon").memory(Curve::warm_up(300.0, hours(7))));
    sim.run_for(hours(6));
    sim.deploy(leaker(100.0));
    sim.run_for(mins(1));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn a_cache_that_fills_slowly_does_not_go_before_a_fast_leak() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(700.0)));
    sim.deploy(Workload::pod("cache").memory(Curve::warm_up(300.0, hours(6))));
    sim.run_for(hours(6) + mins(5));
    sim.deploy(leaker(100.0));
    sim.run_for(mins(1));
    assert_ended(&sim, &["leaker"]);
}

/// It takes 1,000 MiB for a minute as it starts, and then holds 100.
fn peak_at_start() -> Curve {
    holding(100.0) + Curve::burst(900.0, 300.0, mins(1))
}

#[test]
fn a_peak_an_hour_ago_does_not_hide_a_leak() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("leaker").memory(peak_at_start()));
    sim.run_for(mins(2));
    sim.deploy(Workload::pod("steady").memory(holding(1100.0)));
    sim.run_for(hours(1));
    sim.grow(&sim.pod_of("leaker"), Curve::leak(5.0, 2048.0));
    sim.run_for(mins(4));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn a_past_peak_of_the_host_does_not_put_its_leak_on_a_steady_pod() {
    let mut sim = own_rule("for: 30s");
    sim.grow_host("n1", Curve::burst(600.0, 300.0, mins(1)));
    sim.run_for(mins(2));
    sim.deploy(Workload::pod("steady").memory(holding(500.0)));
    sim.run_for(hours(1));
    sim.grow_host("n1", Curve::leak(10.0, 400.0));
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
}

fn daemon_has_leaked(more: &str) -> Sim {
    let mut sim = own_rule(more);
    sim.deploy(Workload::pod("steady").memory(holding(500.0)).request(480));
    sim.run_for(mins(1));
    sim.deploy(Workload::daemon_set("daemon").memory(Curve::leak(10.0, 400.0)));
    sim.run_for(mins(3));
    assert_ended(&sim, &[]);
    sim
}

#[test]
fn a_daemon_that_is_rolled_and_leaks_again_is_still_the_cause() {
    let mut sim = daemon_has_leaked("for: 30s");
    sim.delete_pod(&sim.pod_of("daemon").name_any(), None);
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
}

#[test]
fn a_little_growth_after_a_daemons_leak_is_not_the_cause() {
    let mut sim = daemon_has_leaked("for: 30s");
    sim.grow(&sim.pod_of("steady"), Curve::warm_up(30.0, mins(1)));
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
}

fn recreate_beside_a_leak(wait: f64) -> Sim {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(500.0)));
    sim.deploy(Workload::deployment("shop").memory(Curve::warm_up(1000.0, secs(10))));
    sim.run_for(mins(10));
    sim.scale("shop", 0);
    sim.run_for(secs(5));
    sim.deploy(Workload::deployment("shop").memory(Curve::through(&[(0.0, 0.0), (wait, 0.0), (wait + 10.0, 1000.0)])));
    sim.deploy(leaker(400.0 / (wait + 10.0)));
    sim.run_for(secs(wait as u64 + 25));
    sim
}

#[test]
fn a_rollout_beside_a_leak_is_not_growth() {
    assert_ended(&recreate_beside_a_leak(30.0), &["leaker"]);
}

#[test]
fn nor_is_one_whose_image_takes_90_s_to_pull() {
    assert_ended(&recreate_beside_a_leak(90.0), &["leaker"]);
}

#[test]
fn a_release_that_leaks_is_stopped_beside_the_pod_that_it_replaces() {
    let mut sim = shipped();
    sim.deploy(Workload::deployment("shop").memory(holding(1100.0)));
    sim.run_for(mins(10));
    sim.deploy(Workload::deployment("shop").memory(Curve::leak(20.0, 2048.0)).ready_after(mins(5)));
    sim.run_for(secs(55));
    assert_ended(&sim, &["shop"]);
}

#[test]
fn a_leak_in_steps_is_stopped() {
    for (step, period) in [(50.0, 5.0), (150.0, 60.0), (205.0, 600.0)] {
        let mut sim = shipped();
        sim.deploy(Workload::pod("steady").memory(holding(1000.0)));
        sim.run_for(mins(1));
        sim.deploy(Workload::pod("leaker").memory(Curve::of(move |age| (age / period).floor() * step)));
        sim.run_for(secs((period * 1200.0 / step) as u64));
        assert_ended(&sim, &["leaker"]);
    }
}

#[test]
fn replicas_that_leak_together_are_all_stopped() {
    for (replicas, rate) in [(3, 100.0), (6, 20.0), (6, 1.0)] {
        let mut sim = shipped();
        sim.deploy(Workload::pod("steady").memory(holding(900.0)));
        sim.run_for(mins(1));
        sim.deploy(
            Workload::deployment("leaker").replicas(replicas).memory(Curve::leak(rate, 2048.0)).ignores_sigterm(),
        );
        sim.run_for(mins(20));
        assert_ended(&sim, &vec!["leaker"; sim.victims().len().max(replicas)]);
    }
}

#[test]
fn a_leaker_that_is_terminating_already_is_hurried() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(1000.0)));
    sim.run_for(mins(1));
    sim.deploy(leaker(50.0).ignores_sigterm().grace(mins(2)));
    sim.run_for(secs(10));
    sim.delete_pod("leaker", None);
    sim.run_for(mins(1));
    assert!(sim.truth.kills.iter().all(|kill| !matches!(kill.by, Killer::Kubelet | Killer::Kernel)));
    assert!(!sim.running_on("n1").contains(&"leaker"));
}

#[test]
fn a_new_agent_ends_the_last_ones_victim_in_time() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(1000.0)));
    sim.run_for(mins(1));
    sim.deploy(leaker(2.0).ignores_sigterm().grace(mins(5)));
    assert!(sim.run_until(mins(10), |sim| !sim.victims().is_empty()));
    restart_agent(&mut sim);
    sim.run_for(mins(2));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn an_agent_that_starts_in_an_outage_keeps_its_history() {
    let mut sim = daemon_has_leaked("");
    sim.api_outage(secs(40), false);
    sim.crash("n1");
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
}

#[test]
fn a_leaks_replacement_is_not_fed_another_neighbour() {
    let mut sim = own_rule("");
    for name in ["a", "b", "c"] {
        sim.deploy(Workload::pod(name).memory(holding(120.0)));
    }
    sim.run_for(mins(1));
    sim.deploy(Workload::deployment("leaker").priority(1000).memory(Curve::leak(20.0, 1500.0)));
    sim.run_for(mins(6));
    assert_eq!(sim.victims().iter().filter(|&&it| it != "leaker").count(), 1, "{:?}", sim.victims());
}

#[test]
fn a_leak_is_stopped_while_a_neighbour_warms_up_within_its_request() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("database").request(1600).memory(Curve::warm_up(1600.0, mins(5))));
    sim.run_for(mins(4));
    sim.deploy(leaker(10.0));
    sim.run_for(mins(2));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn a_job_that_leaked_and_was_deleted_passes_no_level_on() {
    let mut sim = shipped();
    let job = || Workload::job("leaker", hours(1)).memory(Curve::leak(10.0, 2048.0));
    sim.deploy(job());
    sim.run_for(mins(2));
    sim.deploy(Workload::pod("steady").memory(Curve::through(&[(0.0, 0.0), (5.0, 0.0), (7.0, 1000.0)])));
    sim.delete_pod(&sim.pod_of("leaker").name_any(), Some(0));
    sim.run_for(secs(110));
    assert_ended(&sim, &["leaker"]);
}

#[test]
fn a_daemon_that_leaks_under_its_own_start_up_peak_is_the_cause() {
    let mut sim = shipped();
    sim.deploy(Workload::daemon_set("daemon").memory(peak_at_start()));
    sim.run_for(mins(2));
    sim.deploy(Workload::pod("steady").memory(holding(1100.0) + Curve::warm_up(60.0, hours(2))));
    sim.run_for(hours(1));
    sim.grow(&sim.pod_of("daemon"), Curve::leak(5.0, 610.0));
    sim.run_for(mins(4));
    assert_ended(&sim, &[]);
}

#[test]
fn an_agent_that_crashes_keeps_its_history() {
    let mut sim = daemon_has_leaked("");
    sim.crash("n1");
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
}

#[test]
fn an_agent_whose_pod_list_comes_late_keeps_its_history() {
    let mut sim = daemon_has_leaked("");
    sim.api_outage(secs(15), false);
    sim.crash("n1");
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
}

#[test]
fn a_level_that_made_the_node_short_is_not_inherited() {
    let rule = "rules: [{name: firm, signal: memory.available, below: 600Mi, within: 3s, maxGrace: 5s}]";
    let mut sim = Cluster::of(1).reschedulers(0).agent_config(rule).start();
    sim.pause("incident", "scope: Pressure");
    sim.run_for(secs(30));
    let release = Workload::deployment("release").memory(Curve::leak(200.0, sim.available("n1") - 400.0));
    sim.deploy(release);
    sim.run_for(secs(40));
    sim.scale("release", 0);
    sim.run_for(secs(5));
    sim.remove::<bailiff_core::api::pause::Pause>("incident");
    sim.deploy(Workload::deployment("newcomer").memory(100.0));
    sim.run_for(secs(10));
    sim.scale("release", 1);
    assert!(sim.run_until(secs(30), |sim| !sim.victims().is_empty()));
    assert_eq!(sim.victims(), ["release"]);
}

#[test]
fn a_pod_that_has_just_stopped_growing_does_not_make_anothers_forecast() {
    let mut sim = shipped();
    let level = sim.available("n1") - 100.0 - 230.0;
    // It pauses on the way, so its last pause proves nothing yet.
    sim.deploy(Workload::pod("steady").memory(Curve::of(move |age| {
        level * (age.min(5.0) + (age - 9.0).clamp(0.0, 5.0) + (age - 18.0).clamp(0.0, 5.0)) / 15.0
    })));
    sim.run_for(secs(26));
    sim.deploy(Workload::pod("burst").memory(Curve::leak(300.0, 150.0)));
    sim.run_for(secs(20));
    assert_ended(&sim, &[]);
}

/// At the Jobs' peaks, `left` MiB are left by the kernel's figures.
fn stream_of_jobs(left: f64) -> Sim {
    let mut sim = shipped();
    sim.deploy(Workload::pod("steady").memory(holding(sim.available("n1") - 100.0 - 100.0 - left)));
    sim.run_for(mins(1));
    sim.deploy(Workload::job("job", secs(4)).repeating().memory(Curve::warm_up(100.0, secs(1))));
    sim.run_for(mins(1));
    sim
}

#[test]
fn a_small_leak_is_seen_when_little_is_left_by_the_kubelets_figures_alone() {
    for cache in [80.0, 90.0, 100.0] {
        let mut sim = stream_of_jobs(130.0);
        sim.deploy(leaker(1.0));
        sim.run_for(secs(25));
        sim.resources("n1").active_cache = cache;
        sim.run_for(secs(40));
        assert_ended(&sim, &["leaker"]);
    }
}

#[test]
fn a_job_that_fits_at_its_usual_level_stays_however_little_is_left() {
    let mut sim = stream_of_jobs(130.0);
    sim.resources("n1").active_cache = 124.0;
    sim.run_for(mins(2));
    assert_ended(&sim, &[]);
}

#[test]
fn a_pod_that_drifts_stays_while_cache_keeps_the_node_just_short_of_the_kubelets_threshold() {
    let mut sim = shipped();
    sim.deploy(Workload::pod("drifter").memory(holding(1200.0) + Curve::warm_up(30.0, hours(2))));
    sim.run_for(mins(100));
    sim.resources("n1").active_cache = sim.available("n1") - 100.0 - 15.0;
    sim.run_for(mins(5));
    assert_ended(&sim, &[]);
    assert!(!sim.events("NoEligibleVictim").is_empty());
}

#[test]
fn a_container_that_made_the_node_short_and_restarts_is_the_cause_again() {
    let mut sim = shipped();
    sim.pause("incident", "scope: Pressure");
    sim.run_for(secs(30));
    let level = sim.available("n1") - 120.0;
    sim.deploy(Workload::deployment("leaker").memory(Curve::leak(300.0, level)).limit(level as u64 + 5));
    sim.run_for(secs(20));
    sim.grow(&sim.pod_of("leaker"), Curve::steady(10.0));
    assert!(sim.run_until(secs(5), |sim| sim.kills().iter().any(|kill| kill.by == Killer::Kernel)));
    sim.remove::<bailiff_core::api::pause::Pause>("incident");
    assert!(sim.run_until(mins(1), |sim| sim.kills().iter().any(|kill| kill.by.is_bailiff())), "{:?}", sim.kills());
}
