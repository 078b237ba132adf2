//! The checks that need no cluster.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use lab::process::{Run, command};
use lab::{SpareTime, cargo, tools};

use super::stage;

/// The simulator's test program.
const SCENARIOS: &str = "scenarios";
const SLOW_DEADLINE: Duration = Duration::from_secs(3600);

pub fn quick() -> Result<()> {
    stage("rustfmt", || {
        install("rustfmt", "fmt")?;
        cargo::run(&["fmt", "--all", "--check"])
    })?;
    stage("licences and sources", || {
        command!(tools::cargo_deny()?, "check", "licenses", "sources").current_dir(cargo::root()).run().map(drop)
    })?;
    stage("generated files", crate::generate::check)?;
    stage("alerts", || {
        command!(tools::promtool()?, "test", "rules", cargo::root().join("tests/alerts.yaml")).run().map(drop)
    })?;
    stage("unit tests", unit_tests)
}

/// These take minutes of processor time and wait for no clock, so they can use what the cluster tests leave.
pub fn slow(spare: Option<&SpareTime>) -> Result<()> {
    let run = |command: Command| {
        let outcome = spare.map(|spare| spare.wrap(&command)).unwrap_or(command).run_within(SLOW_DEADLINE);
        // Now, as well as at the end: the cluster tests may have a quarter of an hour to go.
        outcome.inspect_err(|error| println!("FAIL  {error:#}"))
    };
    stage("clippy", || {
        install("clippy", "clippy")?;
        run(cargo::cargo(&["clippy", "--workspace", "--all-targets", "--", "-Dwarnings"])).map(drop)
    })?;
    stage("simulated clusters", || {
        let printed = run(cargo::cargo(&["test", "--quiet", "--test", SCENARIOS]))?;
        println!("{}", printed.lines().find(|line| line.starts_with("test result")).context("no scenario ran")?);
        Ok(())
    })
}

/// All of `cargo test` but the scenarios, which are only built.
fn unit_tests() -> Result<()> {
    let messages = cargo::messages(&["test", "--no-run"], &[])?;
    let programs = messages.iter().filter(|message| message["profile"]["test"] == true);
    let flags: BTreeSet<_> = programs
        .filter_map(|message| match (message["target"]["kind"][0].as_str()?, message["target"]["name"].as_str()?) {
            ("test", SCENARIOS) => None,
            ("lib", _) => Some("--lib".into()),
            (kind, name) => Some(format!("--{kind}={name}")),
        })
        .collect();
    cargo::run(&Vec::from_iter(["test", "--quiet"].into_iter().chain(flags.iter().map(String::as_str))))?;
    cargo::run(&["test", "--quiet", "--doc"])
}

/// Installs the rustup component that provides a cargo subcommand, if it is missing.
fn install(component: &str, subcommand: &str) -> Result<()> {
    if cargo::cargo(&[subcommand, "--version"]).run().is_err() {
        command!("rustup", "component", "add", component).run().with_context(|| format!("install {component}"))?;
    }
    Ok(())
}
