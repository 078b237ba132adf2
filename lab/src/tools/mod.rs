//! Programs that the lab runs, fetched on first use into the user's cache. Nothing is installed on the system.

mod conda;
mod debian;
mod python;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::process::{find_program, lock};

pub const DEFAULT_KUBERNETES: &str = "1.34.3";

const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(900);

/// The directory that holds kubectl.
pub fn kubectl(version: &str) -> Result<PathBuf> {
    conda::package("kubernetes-client", version).map(|dir| dir.join("bin"))
}

/// The directories that hold the control plane, the kubelet and kubectl.
pub fn kubernetes(version: &str) -> Result<Vec<PathBuf>> {
    let packages = ["kubernetes-server", "kubernetes-node", "kubernetes-client"];
    packages.iter().map(|name| Ok(conda::package(name, version)?.join("bin"))).collect()
}

/// A file tree with etcd, containerd, runc and the CNI plugins.
pub fn runtime() -> Result<PathBuf> {
    debian::unpacked("runtime", &["etcd-server", "containerd", "runc", "containernetworking-plugins"])
}

/// A whole root filesystem. Only `sid` has containerd 2, and it keeps no old versions, so this cannot be pinned.
pub fn systemd_node() -> Result<PathBuf> {
    let packages = ["base-files", "systemd", "systemd-sysv", "dbus", "mount", "util-linux", "containerd", "runc"];
    debian::self_contained_unstable("systemd-node", &packages)
}

pub fn busybox() -> Result<PathBuf> {
    program_in(&debian::unpacked("busybox", &["busybox-static"])?, "busybox")
}

pub fn helm() -> Result<PathBuf> {
    Ok(conda::package("kubernetes-helm", "4.2.0")?.join("bin/helm"))
}

pub fn cargo_deny() -> Result<PathBuf> {
    Ok(conda::package("cargo-deny", "0.19.0")?.join("bin/cargo-deny"))
}

/// The `library` directory of the standard library's source.
pub fn rust_source(version: &str) -> Result<PathBuf> {
    Ok(conda::package_for("noarch", "rust-src", version)?.join("lib/rustlib/src/rust/library"))
}

/// It compiles C for macOS with no SDK.
pub fn zig() -> Result<PathBuf> {
    let wheel = "ziglang==0.14.1 --hash=sha256:6eb9d4d759b292c83810dbee2e9e8e3fbfbf01d864e6e9811bae711fd74e1c2f";
    Ok(python::package("zig", wheel)?.join("ziglang/zig"))
}

pub fn promtool() -> Result<PathBuf> {
    // Debian 13 gave it a package of its own.
    let find = |package: &str| program_in(&debian::unpacked(package, &[package])?, "promtool");
    find("promtool").or_else(|_| find("prometheus"))
}

/// Debian's is built without the discovery of Kubernetes pods.
pub fn prometheus() -> Result<PathBuf> {
    Ok(conda::package("prometheus", "2.34.0")?.join("bin/prometheus"))
}

pub fn earlyoom() -> Result<PathBuf> {
    program_in(&debian::unpacked("earlyoom", &["earlyoom"])?, "earlyoom")
}

/// A static program, which needs no other file to trace a static program.
pub fn callgrind() -> Result<PathBuf> {
    Ok(debian::unpacked("valgrind", &["valgrind"])?.join("usr/libexec/valgrind/callgrind-amd64-linux"))
}

/// A file tree with QEMU, its firmware, and those of its libraries that this machine lacks.
pub fn qemu() -> Result<PathBuf> {
    debian::unpacked_with_dependencies("qemu", &["qemu-system-x86", "qemu-system-data", "seabios"])
}

/// A file tree with the programs whose memory curves are recorded, and all of their libraries.
pub fn real_programs() -> Result<PathBuf> {
    let packages = ["redis-server", "postgresql", "default-jdk-headless", "nodejs", "golang-go", "g++"];
    debian::self_contained("real-programs", &packages)
}

/// A file tree with nginx, Redis and all of their libraries.
pub fn servers() -> Result<PathBuf> {
    debian::self_contained("servers", &["nginx", "redis-server"])
}

/// A file tree with GNU sort and its libraries.
pub fn coreutils() -> Result<PathBuf> {
    debian::self_contained("coreutils", &["coreutils"])
}

/// A file tree with the distribution's kernel and its modules.
pub fn kernel() -> Result<PathBuf> {
    debian::kernel()
}

/// Where a Debian file tree keeps programs.
pub fn bin_dirs(tree: &Path) -> [PathBuf; 3] {
    ["usr/bin", "usr/sbin", "bin"].map(|dir| tree.join(dir))
}

pub fn program_in(tree: &Path, name: &str) -> Result<PathBuf> {
    let found = bin_dirs(tree).into_iter().map(|dir| dir.join(name)).find(|path| path.is_file());
    found.with_context(|| format!("{} holds no {name}; remove it to fetch it again", tree.display()))
}

/// Fails unless every `(program, Debian package)` is on the PATH.
pub fn require(programs: &[(&str, &str)]) -> Result<()> {
    let (names, packages): (Vec<_>, Vec<_>) = programs.iter().copied().filter(|(name, _)| !on_path(name)).unzip();
    if !names.is_empty() {
        bail!("not on the PATH: {}. Install with `sudo apt-get install {}`", names.join(", "), packages.join(" "));
    }
    Ok(())
}

fn on_path(name: &str) -> bool {
    find_program(name, &std::env::var_os("PATH").unwrap_or_default()).is_some()
}

fn cache_dir() -> Result<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base =
        base.or_else(|| Some(std::env::home_dir()?.join(".cache"))).context("neither HOME nor XDG_CACHE_HOME")?;
    Ok(base.join("bailiff-lab"))
}

fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    cached_in(&cache_dir()?, name, fill)
}

/// An entry appears by rename, under a lock, so one that exists is complete.
fn cached_in(cache: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = cache.join(name);
    if entry.exists() {
        return Ok(entry);
    }
    fs::create_dir_all(cache)?;
    let _lock = lock(&cache.join(format!("{name}.lock")))?;
    if !entry.exists() {
        eprintln!("Fetching {name} into {}", cache.display());
        let partial = cache.join(format!("{name}.partial"));
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        fill(&partial).with_context(|| format!("cannot fetch {name}"))?;
        fs::rename(&partial, &entry)?;
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_fetch_is_redone_from_nothing_and_a_finished_one_is_kept() -> Result<()> {
        let cache = tempfile::tempdir()?;
        let interrupted = cached_in(cache.path(), "tool", |dir| {
            fs::write(dir.join("half"), "")?;
            bail!("connection lost")
        });
        assert!(interrupted.is_err());

        let entry = cached_in(cache.path(), "tool", |dir| Ok(fs::write(dir.join("whole"), "")?))?;
        assert!(entry.join("whole").exists() && !entry.join("half").exists());
        assert_eq!(cached_in(cache.path(), "tool", |_| bail!("fetched twice"))?, entry);
        Ok(())
    }
}
