//! `cargo xtask bench`. To add a benchmark, write a file with a `run` function and list it in `BENCHMARKS`.

mod decision;
mod drain;
mod idle;
mod memory_race;
mod nginx;
mod patch;
mod pause;
mod rebalance;
mod records;
mod relief;
mod report;
mod rescheduler;
mod scheduling;
mod shipped;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lab::cargo::Profile;
use lab::harness::{Cluster, Target, session};
use lab::image::Artifacts;
use lab::{Lab, LabSpec, OwnedLab};

pub use self::report::{Report, Samples};

struct Benchmark {
    name: &'static str,
    about: &'static str,
    run: fn(&Bench) -> Result<Report>,
}

const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "shipped-leaks", about: "Leaks of four speeds on busy nodes, as shipped", run: shipped::leaks },
    Benchmark { name: "shipped-bursts", about: "Bursts that leave a fifth free, as shipped", run: shipped::bursts },
    Benchmark { name: "memory-race", about: "A leak of 50 MiB/s", run: memory_race::steady },
    Benchmark { name: "memory-race-busy", about: "A leak of 50 MiB/s with every core busy", run: memory_race::busy },
    Benchmark { name: "memory-race-flat-out", about: "An unthrottled leak, look-ahead on", run: memory_race::flat_out },
    Benchmark { name: "hold-race", about: "A leak of 50 MiB/s, until a hold stops it", run: memory_race::held },
    Benchmark { name: "hold-jobs", about: "Six sorts whose peaks total 150% of the node", run: relief::jobs::run },
    Benchmark { name: "throttle", about: "nginx beside batch work that wants every core", run: relief::nginx::run },
    Benchmark { name: "resize", about: "A spike to twice the limit at 50 MiB/s", run: relief::spike::run },
    Benchmark {
        name: "relief-crashes",
        about: "kill -9 of an agent that holds and throttles",
        run: relief::crashes::run,
    },
    Benchmark { name: "decision", about: "Choosing a victim among 110 and 1,100 pods", run: decision::run },
    Benchmark { name: "idle", about: "The agent and the kubelet at rest, with 100 pods", run: idle::run },
    Benchmark { name: "pause", about: "From `bailiff pause` until it is in force on three nodes", run: pause::run },
    Benchmark { name: "records", about: "`bailiff report` on 2,000 and 10,000 records", run: records::run },
    Benchmark { name: "drain", about: "Draining 50 pods with no budget", run: drain::unbudgeted },
    Benchmark { name: "drain-budget", about: "Draining 10 pods under maxUnavailable: 1", run: drain::budgeted },
    Benchmark { name: "patch", about: "Patching three nodes under nginx, Redis, a daemon and Jobs", run: patch::run },
    Benchmark { name: "capacity", about: "10,000 copies of a pod on 500 nodes", run: scheduling::capacity::run },
    Benchmark { name: "plan", about: "plan --all on 500 and 5,000 nodes of 30 pods", run: scheduling::plan::run },
    Benchmark { name: "rescheduler", about: "A pass over 100 and 1,000 nodes", run: rescheduler::scale::run },
    Benchmark { name: "consolidation", about: "Nodes freed, of 100", run: rescheduler::consolidation::small },
    Benchmark { name: "consolidation-large", about: "Nodes freed, of 1,000", run: rescheduler::consolidation::large },
    Benchmark { name: "repair", about: "Mending 100 nodes after a zone's outage", run: rescheduler::repair::run },
    Benchmark { name: "rebalance", about: "Cooling one of three nodes, under load", run: rebalance::run },
    Benchmark { name: "moves", about: "Planning moves on 500 and 5,000 nodes", run: scheduling::moves::run },
];

/// Only stops one that hangs; each benchmark but `shipped-leaks` and `consolidation-large` should take under eight minutes.
const DEADLINE: Duration = Duration::from_secs(5400);

#[derive(clap::Args)]
pub struct Arguments {
    /// The benchmarks to run; all if none is named.
    names: Vec<String>,
    /// Name the benchmarks, and stop.
    #[arg(long)]
    list: bool,
    /// Build what they need, and stop.
    #[arg(long)]
    build_only: bool,
    /// Use the dev profile: shows that a benchmark works, but its figures mean nothing.
    #[arg(long)]
    dev: bool,
    /// How often to repeat each measurement, in place of the benchmark's own number.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// A cluster-capacity binary, to run beside `capacity`.
    #[arg(long, value_name = "PATH")]
    cluster_capacity: Option<PathBuf>,
    /// A descheduler binary, to run beside `repair`.
    #[arg(long, value_name = "PATH")]
    descheduler: Option<PathBuf>,
}

/// What a benchmark is given.
pub struct Bench {
    pub artifacts: Artifacts,
    /// The figures will mean nothing, so a small size is enough.
    dev: bool,
    runs: Option<u32>,
    cluster_capacity: Option<PathBuf>,
    descheduler: Option<PathBuf>,
}

impl Bench {
    /// How often to repeat a measurement, unless `--runs` says otherwise.
    pub fn runs(&self, usual: u32) -> u32 {
        self.runs.unwrap_or(usual)
    }

    /// Starts a lab, runs one session on it, and takes it down.
    pub fn on_lab<T>(&self, spec: &LabSpec, body: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
        self.session(&*OwnedLab::up("bench", spec)?, body)
    }

    /// For several sessions on one [`OwnedLab`], each starting clean.
    pub fn session<T>(&self, lab: &Lab, body: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
        session(&Target::Lab(lab.clone()), &self.artifacts, DEADLINE, body)
    }
}

pub fn run(Arguments { names, list, build_only, dev, runs, cluster_capacity, descheduler }: Arguments) -> Result<()> {
    if list {
        BENCHMARKS.iter().for_each(|benchmark| println!("{:24}{}", benchmark.name, benchmark.about));
        return Ok(());
    }
    let find = |name: &String| {
        BENCHMARKS.iter().find(|each| each.name == name).with_context(|| format!("no benchmark {name}; see --list"))
    };
    let chosen: Vec<_> =
        if names.is_empty() { BENCHMARKS.iter().collect() } else { names.iter().map(find).collect::<Result<_>>()? };

    let profile = if dev { Profile::Dev } else { Profile::Release };
    let bench = Bench { artifacts: Artifacts::build(profile)?, dev, runs, cluster_capacity, descheduler };
    if build_only {
        return Ok(());
    }
    let cores = std::thread::available_parallelism()?;
    for benchmark in chosen {
        println!("\n## {}: {}\n", benchmark.name, benchmark.about);
        let start = Instant::now();
        let report = (benchmark.run)(&bench).with_context(|| format!("benchmark {}", benchmark.name))?;
        println!("\n{report}\n({} profile, {cores} cores, took {:.0?})", profile.name(), start.elapsed());
    }
    Ok(())
}
