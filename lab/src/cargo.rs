//! Calling cargo from within `cargo xtask`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }
}

/// The root of the checkout.
pub fn root() -> PathBuf {
    // Cargo sets this when it runs us; the compiled-in value is stale if the target directory was copied.
    let package = std::env::var_os("CARGO_MANIFEST_DIR").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    let is_root = |dir: &&Path| dir.join("xtask/Cargo.toml").is_file();
    package.ancestors().find(is_root).unwrap_or(&package).to_owned()
}

pub fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(arguments).current_dir(root());
    // `cargo run` describes our package in these. Build scripts that watch them (ring's) would rerun.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs cargo with its output on the terminal.
pub fn run(arguments: &[&str]) -> Result<()> {
    ensure!(cargo(arguments).status()?.success(), "`cargo {}` failed", arguments.join(" "));
    Ok(())
}

/// The standard output of a `cargo test` with a filter. Cargo succeeds if nothing matches it; this does not.
pub fn run_filtered_tests(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "the tests failed:\n{printed}");
    let mut results = printed.lines().filter_map(|line| line.strip_prefix("test result: ok. "));
    ensure!(results.any(|counts| !counts.starts_with("0 passed")), "no test matches {:?}", command.get_args());
    Ok(printed)
}

/// Runs `cargo ARGUMENTS -- RUSTC_FLAGS` and returns the executable it made for the target `name`.
pub fn build(name: &str, arguments: &[&str], rustc_flags: &[&str]) -> Result<PathBuf> {
    messages(arguments, rustc_flags)?
        .iter()
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}

/// Runs `cargo ARGUMENTS -- FLAGS` and returns what it says of each target that it builds or finds fresh.
pub fn messages(arguments: &[&str], flags: &[&str]) -> Result<Vec<Value>> {
    let mut command = cargo(arguments);
    command.args(["--message-format=json-render-diagnostics", "--"]).args(flags).stderr(Stdio::inherit());
    let output = command.output()?;
    ensure!(output.status.success(), "`cargo {}` failed", arguments.join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}
