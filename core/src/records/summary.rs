//! What a set of records adds up to.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    advice::Advice,
    counts::{Counts, WorkloadName},
};
use crate::{
    api::record::{Actor, EvictionRecord, EvictionRecordSpec, Miss},
    model::{NodeName, REPEATS},
    pressure::Unit,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub since: Timestamp,
    /// Whether enforcing is safe, in a sentence.
    pub conclusion: String,
    pub totals: Counts,
    /// The busiest first.
    pub workloads: Vec<WorkloadRow>,
    pub lowest_headroom: Vec<PoolRow>,
    pub repeat_offenders: Vec<WorkloadName>,
    pub missed: Vec<MissedRow>,
    pub advice: Advice,
}

#[derive(Debug, Serialize)]
pub struct WorkloadRow {
    #[serde(flatten)]
    pub name: WorkloadName,
    #[serde(flatten)]
    pub counts: Counts,
    pub last: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct PoolRow {
    pub pool: Option<String>,
    pub signal: String,
    pub unit: Unit,
    pub lowest: f64,
    pub capacity: f64,
    pub threshold: f64,
    pub node: NodeName,
}

#[derive(Debug, Serialize)]
pub struct MissedRow {
    #[serde(flatten)]
    pub name: WorkloadName,
    pub by: Actor,
    pub count: u64,
    /// Of the latest.
    pub reason: String,
}

impl Summary {
    pub fn of(records: &[EvictionRecord], since: Timestamp) -> Self {
        let mut records: Vec<_> = records.iter().filter(|record| record.spec.at.0 >= since).collect();
        records.sort_by_key(|record| Reverse(record.spec.at));
        let mut by_workload = BTreeMap::<_, Vec<_>>::new();
        records.iter().for_each(|record| by_workload.entry(WorkloadName::of(record)).or_default().push(&record.spec));

        let row = |(name, specs): (&WorkloadName, &Vec<&EvictionRecordSpec>)| WorkloadRow {
            name: name.clone(),
            counts: Counts::of(specs.iter().copied()),
            last: specs.first().map_or(since, |spec| spec.at.0),
        };
        let mut workloads: Vec<_> = by_workload.iter().map(row).collect();
        workloads.sort_by_key(|row| Reverse(row.counts.all()));
        let repeats = |specs: &[&EvictionRecordSpec]| {
            let own_doing = Counts::of(specs.iter().copied().filter(|spec| spec.cause.is_none()));
            own_doing.evicted + own_doing.needed >= REPEATS as u64
        };
        let (totals, missed) = (Counts::of(records.iter().map(|record| &record.spec)), missed(&records));
        Self {
            since,
            conclusion: conclusion(totals, missed.iter().map(|row| row.count).sum()),
            totals,
            workloads,
            lowest_headroom: lowest_headroom(&records),
            repeat_offenders: by_workload
                .iter()
                .filter(|(_, specs)| repeats(specs))
                .map(|(name, _)| name.clone())
                .collect(),
            missed,
            advice: Advice::of(&by_workload),
        }
    }
}

fn conclusion(totals: Counts, missed: u64) -> String {
    let Counts { evicted, needed, needless, unknown, .. } = totals;
    let dry_runs = needed + needless + unknown;
    let mut text = match (needed, needless, unknown) {
        (0, 0, 0) if totals.all() == 0 => "No rule has chosen a pod, and no pod was killed for its node's sake.".into(),
        (0, 0, 0) => format!("There was no dry run. Pods evicted: {evicted}."),
        (_, 1.., _) => {
            format!("Do not let these rules evict yet: {needless} of {dry_runs} dry runs chose a pod for nothing.")
        }
        (_, 0, 0) => format!("Evicting would have done no harm: {needed} of {dry_runs} dry runs were needed."),
        (_, 0, 1..) => format!("No dry run was needless, but {unknown} of {dry_runs} have no verdict."),
    };
    if missed > 0 {
        text += &format!(" Kills that no rule came before: {missed}.");
    }
    text
}

/// What a dry run foresaw was not missed. The records are newest first.
fn missed(records: &[&EvictionRecord]) -> Vec<MissedRow> {
    let mut rows = BTreeMap::new();
    for record in records.iter().filter(|record| record.spec.miss.is_some_and(|miss| miss != Miss::DryRun)) {
        let (name, spec) = (WorkloadName::of(record), &record.spec);
        let row = rows.entry((name.clone(), spec.by, spec.miss));
        row.or_insert_with(|| MissedRow { name, by: spec.by, count: 0, reason: spec.reason.clone() }).count +=
            u64::from(spec.count);
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_key(|row| Reverse(row.count));
    rows
}

fn lowest_headroom(records: &[&EvictionRecord]) -> Vec<PoolRow> {
    let mut rows = BTreeMap::<_, PoolRow>::new();
    for spec in records.iter().map(|record| &record.spec) {
        let Some((reading, capacity)) = spec.reading.as_ref().and_then(|it| Some((it, it.capacity?))) else { continue };
        let key = (&spec.pool, &reading.signal);
        if rows.get(&key).is_none_or(|row| reading.worst / capacity < row.lowest / row.capacity) {
            let (pool, signal, node) = (spec.pool.clone(), reading.signal.clone(), spec.node_name.clone());
            let (unit, lowest, threshold) = (reading.unit, reading.worst, reading.threshold);
            rows.insert(key, PoolRow { pool, signal, unit, lowest, capacity, threshold, node });
        }
    }
    rows.into_values().collect()
}
