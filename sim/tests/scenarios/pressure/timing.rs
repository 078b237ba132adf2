//! When a rule fires, and when it stops.

use bailiff_core::pressure::sample::SignalError;

use super::node::*;
use crate::prelude::*;

#[test]
fn the_crossing_is_seen_within_three_milliseconds() {
    for rate in [50.0, 200.0, 1000.0] {
        let mut node = OneNode::new(&[HARD]);
        node.deploy(pod("leaker", leak(rate, 5000.0)));
        let kill = node.run(40.0).kills()[0];
        let late = (kill.at - LATENCY - kill.started.unwrap()).as_secs_f64() - (2.0 + 1400.0 / rate);
        assert!((0.0..0.003).contains(&late), "{late} s late at {rate} MiB/s");
    }
}

#[test]
fn the_crossing_is_seen_within_ten_milliseconds_when_memory_is_taken_in_steps() {
    for (rate, step) in [(50.0, 0.9), (50.0, 1.3), (100.0, 1.1), (200.0, 1.3)] {
        let mut node = OneNode::new(&[HARD]);
        node.deploy(pod("leaker", Curve::of(move |age| ((age - 2.0).max(0.0) * rate / step).floor() * step)));
        let kill = node.run(40.0).kills()[0];
        let crossing = 2.0 + (1400.0 / step).ceil() * step / rate;
        let late = (kill.at - LATENCY - kill.started.unwrap()).as_secs_f64() - crossing;
        assert!((0.0..0.010).contains(&late), "{late} s late at {rate} MiB/s in steps of {step}");
    }
}

#[test]
fn a_quiet_node_is_read_seldom_and_its_pods_hardly_ever() {
    let mut node = OneNode::new(&[HARD]);
    node.deploy(pod("quiet", Curve::steady(300.0) + sawtooth(20.0, 7.0)));
    let resources = node.run(600.0).resources(NODE);
    let (readings, counts) = (resources.readings.get(), resources.pod_counts.get());
    assert!((600..4 * 600).contains(&readings) && (1..=26).contains(&counts), "{readings} readings, {counts} counts");
}

#[test]
fn a_fall_that_ends_on_the_line_or_just_short_of_it_is_soon_read_forty_times_a_second() {
    for level in [1400.0, 1399.9] {
        let mut node = OneNode::new(&[HARD]);
        node.deploy(pod("parked", leak(50.0, level)));
        let before = node.run(35.0).resources(NODE).readings.get();
        let readings = node.run(10.0).resources(NODE).readings.get() - before;
        assert!((399..=4 * 400).contains(&readings), "{readings} readings at {level} MiB");
        assert_eq!(node.victims(), NOBODY);
    }
}

#[test]
fn a_dip_shorter_than_for_evicts_nothing() {
    let mut node = OneNode::new(&[&with(SOFT, "for: 10s")]);
    // Each dip lasts 6 s, and 14 s with the lodger. None is deep enough for the kubelet.
    node.deploy(pod("collector", sawtooth(1550.0, 25.0)));
    assert_eq!(node.run(315.0).victims(), NOBODY);
    assert!(!node.is_tainted());
    node.deploy(pod("lodger", 200.0));
    assert_eq!(node.run(60.0).victims(), ["collector"]);
}

#[test]
fn look_ahead_stops_a_leak_before_the_line_with_the_grace_that_remains() {
    for rate in [20.0, 400.0, 1500.0] {
        let mut node = OneNode::new(&[&with(SOFT, "within: 5s")]);
        node.deploy(pod("leaker", leak(rate, 5000.0)));
        node.deploy(pod("quiet", 200.0));
        assert_eq!(node.run(100.0).victims(), ["leaker"]);
        let (choice, kill) = (&node.choices()[0], node.kills()[0]);
        let (remaining, foreseen) =
            ((choice.reading() - 500.0) / rate, choice.evidence.rule.crosses_in_seconds.unwrap());
        assert!(kill.available > 580.0 && (foreseen - remaining).abs() < 0.01, "{rate}: {kill:?}, {foreseen} s");
        // The API takes whole seconds, and at least one.
        assert_eq!(kill.grace, secs((remaining as u64).max(1)), "at {rate} MiB/s");
    }
}

#[test]
fn look_ahead_hurries_a_leaker_that_is_terminating_too_slowly() {
    let mut node = OneNode::new(&[&with(SOFT, &format!("within: 5s, {WITH_CRI}"))]);
    node.deploy(pod("leaker", leak(100.0, 5000.0)));
    node.deploy(pod("quiet", 200.0));
    node.run(0.1).delete_pod("leaker", Some(60));
    assert_eq!(node.run(14.9).victims(), ["leaker"]);
    assert_eq!(node.available(NODE), 1700.0);
}

#[test]
fn look_ahead_takes_one_pod_however_far_off_until_is() {
    let mut node = OneNode::new(&[&with(HARD, "within: 5s, until: 1500Mi")]);
    node.deploy(pod("leaker", leak(100.0, 5000.0)));
    node.deploy(pod("quiet", 600.0));
    assert_eq!(node.run(60.0).victims(), ["leaker"]);
}

#[test]
fn a_leak_that_speeds_up_after_the_choice_loses_the_rest_of_its_grace() {
    let mut node = OneNode::new(&[&with(SOFT, &format!("within: 5s, {WITH_CRI}"))]);
    node.deploy(pod("leaker", Curve::steady(1450.0) + leak_from(15.0, 100.0, 5000.0)));
    assert_eq!(node.run(12.0).kills()[0].grace, secs(30));
    assert_eq!(node.run(8.0).available(NODE), 1900.0);
    assert_eq!(node.truth.kills.last().unwrap().by, Killer::Cri);
}

#[test]
fn look_ahead_leaves_bursts_jumps_and_sawteeth_alone() {
    let curves = [
        leak(1000.0, 1000.0),
        leak(100.0, 1000.0),
        Curve::of(|age| if age > 5.0 { 1350.0 } else { 0.0 }),
        Curve::steady(700.0) + sawtooth(400.0, 300.0),
        leak(500.0, 700.0) + leak_from(62.0, 500.0, 450.0),
    ];
    for (index, curve) in curves.into_iter().enumerate() {
        let mut node = OneNode::new(&[&with(HARD, "within: 5s")]);
        node.deploy(pod("service", curve));
        assert_eq!(node.run(300.0).victims(), NOBODY, "case {index}");
        assert_eq!(node.running_on(NODE).iter().filter(|&&name| name == "service").count(), 1);
    }
}

#[test]
fn an_unknown_reading_kills_nothing_and_withdraws_what_it_can() {
    let mut node = OneNode::new(&[SOFT]);
    node.deploy(guarded("hog", 1500.0));
    assert!(node.goes_on_asking_for("hog"));
    node.resources(NODE).error = Some(SignalError::Failed("cut off".into()));
    node.run(0.2).open_budget("hog");
    assert!(!node.goes_on_asking_for("hog"));
    assert_eq!(node.run(40.0).victims(), NOBODY);
    assert!(!node.is_tainted());
    node.resources(NODE).error = None;
    assert_eq!(node.run(5.0).victims(), ["hog"]);
}

#[test]
fn the_taint_stays_through_a_value_that_hovers_and_then_clears() {
    let mut node = OneNode::new(&[&with(HARD, "clearAfter: 1m")]);
    node.deploy(daemon("daemon", Curve::of(|age| if age < 300.0 { 1300.0 + age * 10.0 % 200.0 } else { 0.0 })));
    assert!(!node.run(15.0).run_until(secs(340), |sim| sim.tainted_nodes().is_empty()));
    assert!(!node.run(10.0).is_tainted());
}

#[test]
fn a_predecessors_taint_is_kept_for_a_while_if_its_rule_still_exists() {
    let mut node = OneNode::new(&[HARD, &with(SOFT, "dryRun: true")]);
    let left =
        ["hard", "soft", "removed"].map(|rule| format!("{{key: pressure.bailiff.dev/{rule}, effect: NoSchedule}}"));
    node.patch::<Node>(NODE, &format!("spec: {{taints: [{}]}}", left.join(", ")));
    let object = node.run(8.0).get::<Node>(NODE).unwrap();
    assert_eq!(Vec::from_iter(taints(&object).iter().map(|taint| &taint.key)), ["pressure.bailiff.dev/hard"]);
    assert!(node.closed_nodes().is_empty() && !node.run(4.0).is_tainted());
}

#[test]
fn removing_a_rule_or_making_it_a_dry_run_withdraws_its_request_and_its_taint() {
    for rules in [&[][..], &[with(SOFT, "dryRun: true").as_str()]] {
        let mut node = OneNode::new(&[SOFT]);
        node.deploy(guarded("hog", 1500.0));
        assert!(node.goes_on_asking_for("hog") && node.is_tainted());
        node.configure(rules);
        assert!(!node.run(1.0).is_tainted() && !node.goes_on_asking_for("hog"));
    }
}
