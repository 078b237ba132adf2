//! Building for other systems, from x86-64 Linux.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lab::cargo::{self, Profile};
use lab::image::{Artifacts, static_flags};
use lab::process::{Run, command, write};
use lab::tools;

pub struct Platform {
    pub target: &'static str,
    /// Both as Go, and so krew and image indexes, name them.
    pub os: &'static str,
    pub arch: &'static str,
}

pub const PLATFORMS: [Platform; 5] = [
    Platform { target: "x86_64-unknown-linux-gnu", os: "linux", arch: "amd64" },
    Platform { target: "aarch64-unknown-linux-gnu", os: "linux", arch: "arm64" },
    Platform { target: "x86_64-pc-windows-gnu", os: "windows", arch: "amd64" },
    Platform { target: "aarch64-apple-darwin", os: "darwin", arch: "arm64" },
    Platform { target: "x86_64-apple-darwin", os: "darwin", arch: "amd64" },
];

impl Platform {
    pub fn file_name(&self, program: &str) -> String {
        format!("{program}{}", if self.os == "windows" { ".exe" } else { "" })
    }

    pub fn build(&self) -> Result<PathBuf> {
        let linker = match (self.os, self.arch) {
            // The very program that the benchmarks measure.
            ("linux", "amd64") => return Ok(Artifacts::build_agent(Profile::Release)?.bailiff()),
            ("linux", _) => "aarch64-linux-gnu-gcc",
            _ => "x86_64-w64-mingw32-gcc",
        };
        let mut cargo = self.cargo(&["rustc", "--bin=bailiff"])?;
        cargo.args(["--", &format!("-Clinker={linker}")]).args(static_flags(Profile::Release, self.os)?);
        ensure!(cargo.status()?.success(), "cannot build for {}", self.target);
        Ok(cargo::target_dir().join(self.target).join("release").join(self.file_name("bailiff")))
    }

    /// All of the program but its `main`, for macOS.
    pub fn compile(&self) -> Result<()> {
        let (zig, processor) = (tools::zig()?, self.target.split('-').next().unwrap_or_default());
        let mut cargo = self.cargo(&["build", "--lib"])?;
        cargo.env("CRATE_CC_NO_DEFAULTS", "1");
        for (variable, words) in
            [("TARGET_CC", format!("cc -O2 -target {processor}-macos")), ("TARGET_AR", "ar".into())]
        {
            let script = cargo::target_dir().join(format!("xtask/{}-{variable}", self.target));
            write(&script, format!("#!/bin/sh\nexec '{}' {words} \"$@\"\n", zig.display()))?;
            fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
            cargo.env(variable, script);
        }
        ensure!(cargo.status()?.success(), "cannot compile for {}", self.target);
        Ok(())
    }

    /// Where `rustup target add` has not been run, the standard library is built from its source.
    fn cargo(&self, arguments: &[&str]) -> Result<Command> {
        let mut cargo = cargo::cargo(arguments);
        cargo.args(["--release", "--locked", "--package=bailiff", "--target", self.target]);
        if !Path::new(command!("rustc", "--print=target-libdir", "--target", self.target).run()?.trim()).exists() {
            let version = command!("rustc", "--version").run()?;
            let source = tools::rust_source(version.split(' ').nth(1).context("rustc gives no version")?);
            let source = source.with_context(|| format!("run `rustup target add {}`", self.target))?;
            cargo
                .arg("-Zbuild-std=std,panic_abort")
                .env("RUSTC_BOOTSTRAP", "1")
                .env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
        }
        Ok(cargo)
    }
}
