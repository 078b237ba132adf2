//! Workloads whose replacements keep leaking.

use bailiff_core::api::pause::Pause;

use super::*;

fn leaker(name: &str) -> Workload {
    Workload::deployment(name).memory(Curve::leak(100.0, 1700.0))
}

fn count(sim: &Sim, workload: &str) -> usize {
    sim.victims().into_iter().filter(|&it| it == workload).count()
}

fn is_marked(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "bailiff.dev/RepeatOffender")
}

fn assert_only_bailiff_acted(sim: &Sim) {
    assert!(sim.kills().iter().all(|kill| kill.by.is_bailiff()), "{:?}", sim.kills());
}

#[test]
fn its_owner_is_told_once_no_limit_spares_it_and_the_breaker_holds() {
    let breaker = "breaker: {evictions: 4, within: 5m}";
    let limited = SHIPPED_AGENT_CONFIG.replace("evictions: 100", "evictions: 5");
    let mut sim = Cluster::of(3).agent_config(&limited).rescheduler_config(breaker).start();
    sim.deploy(Workload::deployment("steady").replicas(3).memory(1200.0));
    sim.run_for(secs(15));
    sim.deploy(Workload::deployment("leaker").memory(Curve::leak(400.0, 2048.0)).select(HOSTNAME, "n1"));
    sim.run_for(secs(40));
    sim.crash(&sim.leader().unwrap());
    sim.run_for(secs(80));

    assert!(count(&sim, "leaker") > 30 && count(&sim, "steady") == 0, "{:?}", sim.victims());
    assert_only_bailiff_acted(&sim);
    assert_eq!(sim.all::<Pause>().count(), 0);
    let told = sim.truth.events.iter().filter(|event| event.reason.as_deref() == Some("RepeatOffender"));
    let told: Vec<_> = told.map(|event| event.involved_object.kind.as_deref()).collect();
    assert_eq!(told, [Some("Deployment")]);
}

#[test]
fn once_it_is_known_no_pod_yields_to_it_on_any_node() {
    let mut sim = Cluster::of(8).agent_config(&rule("")).start();
    sim.deploy(Workload::deployment("small").replicas(16).memory(120.0));
    sim.run_for(secs(15));
    sim.deploy(Workload::deployment("leaker").priority(1000).memory(Curve::leak(40.0, 1500.0)));
    assert!(sim.run_until(mins(3), |sim| !sim.events("RepeatOffender").is_empty()));
    let yielded = count(&sim, "small");
    sim.run_for(mins(3));
    assert!((1..=3).contains(&yielded) && count(&sim, "small") == yielded, "{:?}", sim.victims());
    assert!(count(&sim, "leaker") > 8);
    assert_only_bailiff_acted(&sim);
}

#[test]
fn a_pod_that_starts_on_a_node_which_it_has_all_but_filled_stays() {
    let mut sim = Cluster::of(1).agent_config(SHIPPED_AGENT_CONFIG).start();
    sim.run_for(secs(15));
    let room = sim.available("n1") - 100.0;
    sim.deploy(Workload::pod("ballast").memory(400.0));
    sim.run_for(secs(30));
    sim.deploy(Workload::deployment("leaker").memory(Curve::leak(50.0, room - 150.0)));
    assert!(sim.run_until(mins(3), |sim| !sim.events("RepeatOffender").is_empty()));
    sim.delete_pod("ballast", None);
    sim.run_for(mins(2));
    let before = sim.kills().len();

    sim.deploy(Workload::deployment("newcomer").memory(Curve::warm_up(135.0, secs(15))));
    sim.run_for(mins(1));
    assert_eq!(sim.kills().len(), before, "{:?}", sim.victims());
}

#[test]
fn a_rule_that_may_use_the_runtime_leaves_it_to_the_kubelets_back_off_and_a_mended_release_is_free() {
    let mut sim = Cluster::of(3).agent_config(&rule("maxGrace: 0s, backends: [eviction, delete, cri]")).start();
    sim.deploy(leaker("leaker"));
    sim.run_for(mins(15));
    // Unhindered, it would leak ninety times.
    assert!((6..16).contains(&sim.history.leaks.len()), "{}", sim.history.leaks.len());
    assert!(sim.pods_of("leaker").len() == 1 && is_marked(&sim.pod_of("leaker")));
    assert_only_bailiff_acted(&sim);

    sim.deploy(Workload::deployment("leaker"));
    sim.run_for(mins(1));
    assert!(sim.ready("leaker") == 1 && !is_marked(&sim.pod_of("leaker")));
    sim.assert_no_violations();
}

#[test]
fn it_is_evicted_if_the_runtime_cannot_stop_it() {
    let mut sim = Cluster::of(1).agent_config(&rule("maxGrace: 0s, backends: [eviction, delete, cri]")).start();
    sim.runtime_outage("n1", hours(1));
    sim.deploy(Workload::deployment("leaker").memory(Curve::leak(100.0, 2048.0)));
    sim.run_for(mins(2));
    assert!(count(&sim, "leaker") > 6 && !sim.events("RepeatOffender").is_empty());
    assert_only_bailiff_acted(&sim);
}

#[test]
fn a_threshold_that_every_node_is_past_makes_no_offender_and_trips_the_breaker() {
    let wrong = "rules: [{name: all, signal: memory.available, below: 99%, bystanders: true, backOff: 0s}]";
    let mut sim = Cluster::of(3).agent_config(wrong).rescheduler_config("breaker: {evictions: 10}").start();
    sim.deploy(Workload::deployment("web").replicas(3).memory(Curve::warm_up(50.0, secs(5))));
    assert!(sim.run_until(mins(3), |sim| sim.all::<Pause>().count() == 1));
    assert!(sim.events("RepeatOffender").is_empty());
}

#[test]
fn the_rate_limit_and_the_back_off_outlast_the_agent() {
    for (limit, allowed) in [("backOff: 0s, rateLimit: {evictions: 1, within: 10m}", 1), ("backOff: 10m", 2)] {
        let mut sim = Cluster::of(1).reschedulers(0).agent_config(&rule(limit)).start();
        sim.deploy(leaker("leaker"));
        sim.run_for(mins(1));
        assert_eq!(count(&sim, "leaker"), allowed);
        sim.crash("n1");
        sim.run_for(mins(5));
        assert_eq!(count(&sim, "leaker"), allowed, "{limit}");
        sim.run_for(mins(5));
        assert!(count(&sim, "leaker") > allowed);
    }
}

#[test]
fn a_roll_out_clears_a_stateful_sets_record_in_the_agent_too() {
    let db = |revision: &str| {
        Workload::stateful_set("db")
            .with(&format!("{{metadata: {{labels: {{controller-revision-hash: {revision}}}}}}}"))
    };
    let mut sim =
        Cluster::of(1).agent_config(&rule("maxGrace: 0s, backOff: 0s, backends: [eviction, delete, cri]")).start();
    sim.deploy(db("a").memory(Curve::leak(100.0, 1700.0)));
    assert!(sim.run_until(mins(5), |sim| !sim.events("RepeatOffender").is_empty()));
    sim.run_for(mins(1));
    sim.deploy(db("b"));
    let is_mended = |pod: &Pod| is_serving(pod) && pod.labels()["controller-revision-hash"] == "b";
    assert!(sim.run_until(mins(10), |sim| sim.pods_of("db").iter().any(|pod| is_mended(pod))));
    sim.run_for(mins(1));

    let mended = sim.pod_of("db");
    sim.grow(&mended, Curve::leak(100.0, 1700.0));
    sim.run_for(mins(1));
    assert_ne!(sim.pod_of("db").uid(), mended.uid(), "it was stopped in place, as a repeat offender");
}
