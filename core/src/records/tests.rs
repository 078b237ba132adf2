use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Backlog, Unwritten, backlog::MOST, retention::plan, summary::Summary};
use crate::{api::record::EvictionRecord, testing::fixtures::yaml};

const MIB: u64 = 1 << 20;
const NOW: i64 = 10_000;

/// A real eviction on a node of 1000 MiB, with these fields changed.
fn record(workload: &str, second: i64, changes: &str) -> EvictionRecord {
    let time = |second| Timestamp::from_second(second).unwrap();
    let mut spec = json!({
        "at": time(second), "expiresAt": time(second + 2 * NOW), "count": 1, "nodeName": "n1", "by": "Rule",
        "pod": {"name": "p", "uid": "u", "workload": workload, "container": "main", "label": "app=a"},
        "rule": "memory", "reason": "", "ending": "Evicted",
        "usage": {"unit": "bytes", "used": 0, "peak": 500 * MIB, "request": 100 * MIB, "curve": []},
        "reading": {
            "signal": "memory.headroom", "unit": "bytes", "value": 190 * MIB, "worst": 120 * MIB, "threshold": 200 * MIB,
            "capacity": 1000 * MIB,
        },
    });
    for (key, value) in yaml::<serde_json::Map<String, Value>>(changes) {
        match value {
            Value::Object(fields) => fields.into_iter().for_each(|(field, value)| spec[&key][field] = value),
            value => spec[key] = value,
        }
    }
    let mut record = EvictionRecord::new(&format!("{workload}-{second}"), serde_json::from_value(spec).unwrap());
    record.metadata.namespace = Some("shop".into());
    record
}

const NEEDLESS: &str = "{ending: DryRun, verdict: needless}";

fn summary(records: &[EvictionRecord]) -> Summary {
    Summary::of(records, Timestamp::UNIX_EPOCH)
}

fn thresholds(records: &[EvictionRecord]) -> Vec<String> {
    summary(records).advice.thresholds.iter().map(|it| format!("{}: {}", it.key, it.value)).collect()
}

#[test]
fn a_threshold_is_lowered_past_what_did_no_harm_but_never_to_the_kubelets_and_never_after_a_miss() {
    let harmless =
        |reading: &str| record("a", 1, &format!("{{ending: DryRun, verdict: needless, reading: {reading}}}"));
    assert_eq!(thresholds(&[harmless("{}")]), ["below: {percent: 6.0, min: 32Mi, max: 2048Mi}"]);
    assert_eq!(thresholds(&[harmless("{worst: 0}")]), ["below: {percent: 2.0, min: 32Mi, max: 2048Mi}"]);
    assert_eq!(
        thresholds(&[harmless(&format!("{{worst: 0, kubeletThreshold: {}}}", 100 * MIB))]),
        ["below: {percent: 12.0, min: 32Mi, max: 2048Mi}"]
    );
    assert_eq!(thresholds(&[harmless(&format!("{{worst: 0, threshold: {}}}", 20 * MIB))]), [""; 0]);
    let missed =
        record("b", 2, &format!("{{by: Kernel, ending: Killed, miss: Late, reading: {{threshold: {}}}}}", 20 * MIB));
    assert_eq!(thresholds(&[harmless("{}"), missed]), ["below: {percent: 4.0, min: 64Mi, max: 4096Mi}"]);
    assert_eq!(thresholds(&[record("a", 1, "{}")]), [""; 0]);
}

#[test]
fn a_request_covers_the_peak_within_the_limit_and_a_workload_is_protected_only_where_none_helps() {
    let limited = format!("{{usage: {{memoryLimit: {}}}}}", 512 * MIB);
    let stall = "{ending: DryRun, verdict: needless, rule: cpu, reading: {signal: load.perCore, unit: ratio, worst: 5, threshold: 2, capacity: null}}";
    let records = [record("a", 1, NEEDLESS), record("b", 1, &limited), record("c", 1, stall)];
    let advice = summary(&records).advice;
    let requests: Vec<_> = advice.requests.iter().map(|it| (&*it.name.workload, it.mebibytes, it.may_leak)).collect();
    assert_eq!(requests, [("a", 550, false), ("b", 512, true)]);
    assert_eq!(Vec::from_iter(advice.protect.iter().map(|it| &*it.name.workload)), ["c"]);
    assert_eq!(thresholds(&records[2..]), ["above: 5.5"]);
    for changes in ["{usage: {curveIsContainers: true}}".into(), format!("{{usage: {{peak: {}}}}}", 900 * MIB)] {
        assert_eq!(summary(&[record("a", 1, &changes)]).advice.requests[0].container, None, "{changes}");
    }
}

#[test]
fn a_summary_counts_what_was_folded_and_leaves_out_what_is_older() {
    let kill = |miss| record("b", 5, &format!("{{by: Kubelet, ending: Killed, miss: {miss}}}"));
    let records = [record("a", 1, NEEDLESS), record("a", 5, "{count: 3}"), kill("DryRun"), kill("Blocked")];
    let recent = Summary::of(&records, Timestamp::from_second(2).unwrap());
    assert_eq!(recent.conclusion, "There was no dry run. Pods evicted: 3. Kills that no rule came before: 1.");
    assert_eq!(Vec::from_iter(recent.repeat_offenders.iter().map(|it| &*it.workload)), ["a"]);
    assert!(summary(&records).conclusion.starts_with("Do not let"));
}

#[test]
fn past_the_limit_a_storm_folds_and_a_rare_record_stays() {
    let storm = (1..=30).map(|second| record("storm", second, "{open: true}"));
    let records: Vec<_> = storm.chain([record("rare", 0, "{}"), record("old", -NOW, "{}")]).map(Arc::new).collect();
    let removals = plan(records.clone(), 20, Timestamp::from_second(NOW).unwrap());
    let [fold, expired] = &removals[..] else { panic!("{removals:?}") };
    assert_eq!((&fold.records[..], fold.into.as_ref()), (&records[..12], Some(&records[29])));
    assert_eq!((&expired.records[..], &expired.into), (&records[31..], &None));
}

#[test]
fn a_full_backlog_counts_what_it_cannot_hold() {
    let backlog = Backlog::default();
    for second in 0..200 {
        backlog.add(Unwritten { record: Arc::new(record("storm", second, "{}")), is_new: true, log: None });
    }
    let counts: Vec<_> = backlog.entries().iter().map(|entry| entry.record.spec.count).collect();
    assert_eq!((counts.len(), counts.iter().sum()), (MOST, 200));
}
