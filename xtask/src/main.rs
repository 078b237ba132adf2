//! `cargo xtask`: the project's commands. `docs/internals/development.md` is their manual.
//!
//! Nothing here depends on the `bailiff` crate: the product is seen only from outside.

mod bench;
mod chaos;
mod curves;
mod demo;
mod fuzz;
mod generate;
mod lab_command;
mod order;
mod procfs;
mod release;
mod sim;
mod soak;
mod suite;

use anyhow::Result;
use clap::Parser;
use lab::cargo::{self, Profile};
use lab::harness::ClusterArguments;
use lab::image::{self, Artifacts};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "bailiff's tooling; docs/internals/development.md is its manual")]
enum Task {
    /// Show the agent stopping a leak and draining a node, on a real cluster.
    Demo(ClusterArguments),
    /// Check formatting and lints, then run the unit tests and the cluster tests.
    Test(suite::Arguments),
    /// Measure a release build beside the tools it replaces.
    Bench(bench::Arguments),
    /// Run leaks and drains while everything around them fails, and check what bailiff did.
    Chaos(chaos::Arguments),
    /// Simulate whole clusters from seeds, and check what bailiff did.
    #[command(disable_help_flag = true)]
    Sim(sim::Arguments),
    /// Score the shipped rules' victims on made-up nodes, beside other ways to choose.
    #[command(disable_help_flag = true)]
    Scoreboard(sim::PassedOn),
    /// Record the memory of real, healthy programs into sim/curves.
    Curves(curves::Arguments),
    /// Keep the daemons at work for an hour, and fail if they grow.
    Soak(soak::Arguments),
    /// Feed the parsers with libFuzzer.
    Fuzz(fuzz::Arguments),
    /// Build the image for amd64 and arm64, and the kubectl plugin for each system, into target/dist.
    Release(release::Arguments),
    /// A real Kubernetes cluster on this machine.
    Lab(lab_command::Arguments),
    /// Rewrite the files that are made from the code or from the chart.
    Generate,
    /// Trace an idle agent, so that a release build can put the functions that it runs side by side.
    Order,
    /// Build target/bailiff-image.tar from one static binary, with no Docker daemon.
    Image {
        /// Use the quicker dev profile.
        #[arg(long)]
        dev: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(arguments) => suite::run(arguments),
        Task::Demo(arguments) => demo::run(&arguments),
        Task::Bench(arguments) => bench::run(arguments),
        Task::Chaos(arguments) => chaos::run(&arguments),
        Task::Sim(arguments) => sim::run(&arguments),
        Task::Scoreboard(arguments) => sim::scoreboard(&arguments),
        Task::Curves(arguments) => curves::run(&arguments),
        Task::Soak(arguments) => soak::run(&arguments),
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::Release(arguments) => release::run(&arguments),
        Task::Lab(arguments) => lab_command::run(arguments),
        Task::Generate => generate::run(),
        Task::Order => order::run(),
        Task::Image { dev } => {
            let artifacts = Artifacts::build_agent(if dev { Profile::Dev } else { Profile::Release })?;
            let archive = cargo::target_dir().join("bailiff-image.tar");
            std::fs::copy(artifacts.agent_image(), &archive)?;
            println!("{} holds {}", archive.display(), image::agent_tag()?);
            Ok(())
        }
    }
}
