//! `cargo xtask test`.

mod checks;
mod plan;
mod rights;
mod runner;

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use lab::cargo::{self, Profile};
use lab::harness::{ClusterArguments, Target};
use lab::image::Artifacts;
use lab::tools::{self, DEFAULT_KUBERNETES};
use lab::{Lab, SpareTime};

use self::plan::{Suite, suite_of};
use self::runner::Runner;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the cluster tests whose path contains one of these.
    filters: Vec<String>,
    /// Run only the cluster tests: no rustfmt, clippy or unit tests.
    #[arg(long)]
    cluster: bool,
    /// Which cluster tests to choose from.
    #[arg(long, value_enum, default_value = "default")]
    suite: Suite,
    /// Build the cluster tests and their images, and stop.
    #[arg(long)]
    build_only: bool,
    /// How many labs to start and share the tests between.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    labs: u8,
    /// The Kubernetes version of those labs.
    #[arg(long, value_name = "VERSION", env = "BAILIFF_KUBERNETES", default_value = DEFAULT_KUBERNETES)]
    kubernetes: String,
    /// Make the first node of each of those labs a VM with systemd, its cgroup driver and containerd 2.
    #[arg(long)]
    systemd: bool,
    /// Show the output of tests that pass, too.
    #[arg(long, short)]
    verbose: bool,
    /// After a partial run, list the chart's rights that it did not use. A whole run fails on any.
    #[arg(long)]
    unused_rights: bool,
    #[command(flatten)]
    target: ClusterArguments,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { filters, cluster, suite, build_only, labs, kubernetes, systemd, verbose, unused_rights, target } =
        arguments;
    let existing = target.existing()?;
    // Said now, and not after minutes of compiling.
    if !build_only && !matches!(existing, Some(Target::Named(_))) {
        Lab::check_machine()?;
    }
    let has_checks = filters.is_empty() && suite == Suite::Default && !cluster && !build_only;
    if has_checks {
        checks::quick()?;
    }

    let binary = cargo::build("cluster", &["build", "--workspace", "--test", "cluster"], &[])?;
    Artifacts::build(Profile::Dev)?;
    // Tests run in the lab's network, which has no route out.
    tools::prometheus()?;
    if suite != Suite::Default {
        tools::servers()?;
    }
    if build_only {
        return Ok(());
    }

    // Only labs have an audit log.
    let is_whole = filters.is_empty() && suite == Suite::Default && !matches!(existing, Some(Target::Named(_)));
    let runner = Runner { binary, existing, kubernetes, systemd, verbose };
    let mut tests = runner.list()?;
    tests.retain(|test| filters.is_empty() || filters.iter().any(|filter| test.contains(filter)));
    let matching = tests.len();
    tests.retain(|test| suite_of(test) == suite);
    ensure!(!tests.is_empty(), "no test of this suite matches; {matching} of other suites do (see --suite)");
    let cluster_tests = || stage(&format!("{} cluster tests", tests.len()), || runner.run(&tests, labs.into()));
    let used = match (has_checks, is_whole) {
        (false, _) => cluster_tests()?,
        // A run on a cluster of the user's may have no right to make a cgroup.
        (true, false) => checks::slow(None).and_then(|()| cluster_tests())?,
        (true, true) => {
            let spare = SpareTime::create()?;
            std::thread::scope(|scope| {
                let slow = scope.spawn(|| checks::slow(Some(&spare)));
                let used = cluster_tests();
                match (used, slow.join().map_err(|_| anyhow!("a check panicked"))?) {
                    (Err(on_cluster), Err(beside)) => Err(anyhow!("{on_cluster:#}\n{beside:#}")),
                    (used, slow) => slow.and(used),
                }
            })?
        }
    };
    if is_whole || unused_rights {
        stage("least privilege", || {
            let granted = rights::granted()?;
            println!(
                "the daemons used {} of the chart's {} rights",
                granted.intersection(&used).count(),
                granted.len()
            );
            granted.difference(&used).for_each(|right| println!("unused  {right}"));
            ensure!(!is_whole || granted.is_subset(&used), "remove each unused right, or test what needs it");
            Ok(())
        })?;
    }
    Ok(())
}

fn stage<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    println!("==> {title}");
    let result = work()?;
    println!("    {title}: done in {:.0?}", start.elapsed());
    Ok(result)
}
