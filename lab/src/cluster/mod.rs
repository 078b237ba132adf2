//! A real Kubernetes cluster on one Linux machine, with no Docker and no registry.
//!
//! The control plane and each node get a network namespace, with no route out, and a cgroup. Every process
//! is in one of those cgroups and every file is in the state directory, which is how `down` finds them all.

mod boot;
mod cgroup;
mod control_plane;
mod daemon;
mod network;
mod node;
mod node_config;
mod owned;
mod pki;
mod spare_time;
mod spec;
mod vm;
mod vm_image;
mod vm_systemd;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

pub use self::boot::boot;
use self::cgroup::Cgroup;
pub use self::cgroup::host_is_v2;
pub use self::daemon::Daemon;
pub use self::network::{InsideNetwork, Link};
pub use self::node::LabNode;
pub use self::owned::OwnedLab;
pub use self::spare_time::SpareTime;
pub use self::spec::{LabSpec, NodeSpec, Shape, VmSpec};
use crate::process::{Run, command, read, retry, write};
use crate::{image, tools};

/// On disk, since a node's files on tmpfs would count as its memory; outside what nodes mount over.
const STATE_ROOT: &str = "/var/tmp/bailiff-lab";

const START_DEADLINE: Duration = Duration::from_secs(180);

/// A running lab. It outlives this value and this process, until `down`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lab {
    name: String,
    spec: LabSpec,
    cgroup: Cgroup,
    /// The fetched programs' directories.
    bin_dirs: Vec<PathBuf>,
}

impl Lab {
    pub fn up(name: &str, spec: &LabSpec) -> Result<Self> {
        let lab = Self::prepare(name, spec)?;
        lab.start()?;
        Ok(lab)
    }

    pub fn open(name: &str) -> Result<Self> {
        require_root()?;
        let state = read(state_dir(name)?.join("lab.json"));
        let state = state.with_context(|| format!("lab {name} is not up; run `cargo xtask lab up --lab {name}`"))?;
        Ok(serde_json::from_str(&state)?)
    }

    pub fn exists(name: &str) -> bool {
        state_dir(name).is_ok_and(|dir| dir.exists())
    }

    pub fn names() -> Vec<String> {
        let entries = fs::read_dir(STATE_ROOT).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Removes the lab, however far it got. Does nothing if there is none.
    pub fn down(name: &str) -> Result<()> {
        let dir = state_dir(name)?;
        if !dir.exists() {
            return Ok(());
        }
        require_root()?;
        if dir.join("lab.json").exists() {
            let lab = Self::open(name)?;
            // First, so that a session still at work revives nothing.
            let _ = fs::remove_file(lab.path("ready"));
            lab.cgroup.destroy()?;
            network::destroy(&lab)?;
        }
        fs::remove_dir_all(&dir).with_context(|| format!("cannot remove {}", dir.display()))?;
        // Fails, rightly, while other labs are up.
        let _ = fs::remove_dir(STATE_ROOT);
        Ok(())
    }

    /// Fetches the tools and claims the name.
    fn prepare(name: &str, spec: &LabSpec) -> Result<Self> {
        let dir = state_dir(name)?;
        spec.validate()?;
        Self::check_machine()?;
        let mut bin_dirs = tools::kubernetes(&spec.kubernetes)?;
        bin_dirs.extend(tools::bin_dirs(&tools::runtime()?));
        if spec.nodes.iter().any(|node| node.vm.is_some()) {
            tools::qemu()?;
            tools::kernel()?;
        }
        if spec.nodes.iter().any(NodeSpec::has_systemd) {
            tools::systemd_node()?;
        }
        let lab = Self { name: name.into(), spec: spec.clone(), cgroup: Cgroup::for_lab(name)?, bin_dirs };

        ensure!(!dir.exists(), "lab {name} is already up; `cargo xtask lab down --lab {name}` removes it");
        fs::create_dir_all(STATE_ROOT)?;
        // Private: it holds the cluster's keys, and the cluster runs pods as root.
        fs::DirBuilder::new().mode(0o700).create(&dir)?;
        write(dir.join("lab.json"), serde_json::to_string_pretty(&lab)?)?;
        Ok(lab)
    }

    pub fn check_machine() -> Result<()> {
        require_root()?;
        tools::require(&[
            ("ip", "iproute2"),
            ("nsenter", "util-linux"),
            ("unshare", "util-linux"),
            ("setsid", "util-linux"),
            ("openssl", "openssl"),
            ("mke2fs", "e2fsprogs"),
        ])
    }

    fn start(&self) -> Result<()> {
        let Err(error) = self.start_everything() else { return Ok(()) };
        let logs = self.log_tails(8);
        Self::down(&self.name)?;
        Err(error.context(format!("{logs}\nlab {} did not start", self.name)))
    }

    fn start_everything(&self) -> Result<()> {
        self.cgroup.create_parent()?;
        network::create(self)?;
        control_plane::start(self)?;
        image::pack_busybox(&self.path("busybox.tar"))?;
        for node in self.nodes() {
            node.start()?;
        }
        control_plane::await_default_account(self)?;
        for node in self.nodes() {
            let ready = ["wait", "--timeout=20s", "--for=condition=Ready", &format!("node/{}", node.name())];
            retry(&node.name(), START_DEADLINE, || self.command("kubectl").args(ready).run())?;
        }
        write(self.path("ready"), "")
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn spec(&self) -> &LabSpec {
        &self.spec
    }

    /// A file in the state directory.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        Path::new(STATE_ROOT).join(&self.name).join(relative)
    }

    /// For the user `admin`, who may do anything.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path("admin.kubeconfig")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.path("log/audit.jsonl")
    }

    /// A PATH with the lab's programs first.
    pub fn search_path(&self) -> OsString {
        let mut path = OsString::new();
        for dir in &self.bin_dirs {
            path.push(dir);
            path.push(":");
        }
        path.push(std::env::var_os("PATH").unwrap_or_default());
        path
    }

    /// A command in the lab's network, with KUBECONFIG and PATH set.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = command!("nsenter", network::enter_flag(&network::hub(self)), program);
        self.set_environment(&mut command);
        command
    }

    fn set_environment(&self, command: &mut Command) {
        command.env("PATH", self.search_path()).env("KUBECONFIG", self.kubeconfig());
        command.env("KUBECACHEDIR", self.path("kubectl-cache"));
        // No proxy can be reached from inside.
        for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            command.env_remove(name);
        }
    }

    /// Moves this thread, and the threads and programs it then starts, into the lab's network.
    pub fn enter_network(&self) -> Result<InsideNetwork> {
        InsideNetwork::enter(&network::hub(self))
    }

    pub fn nodes(&self) -> impl Iterator<Item = LabNode<'_>> {
        self.spec.nodes.iter().zip(1..).map(|(spec, number)| LabNode::new(self, number, spec))
    }

    /// By name, `node1`, or by number, `1`.
    pub fn node(&self, name: &str) -> Result<LabNode<'_>> {
        let found = self.nodes().find(|node| node.name() == name || node.name() == format!("node{name}"));
        found.with_context(|| format!("lab {} has no node {name}", self.name))
    }

    pub fn api_server(&self) -> Daemon<'_> {
        self.daemon("apiserver")
    }

    /// `etcd`, `apiserver`, `controller-manager`, `scheduler`, `node1-kubelet`, `node1-containerd`, …
    pub fn daemon(&self, name: &str) -> Daemon<'_> {
        Daemon::new(self, name)
    }

    /// Lifts CPU limits, thaws every daemon and starts those that are gone.
    pub fn revive(&self) -> Result<()> {
        ensure!(self.path("ready").exists(), "lab {} is still starting, or is going down", self.name);
        self.nodes().try_for_each(|node| node.limit_cpu(None))?;
        // A VM may be in the middle of a reboot, which starts its kubelet anyway.
        self.nodes().filter(LabNode::is_vm).for_each(|node| drop(node.signal_kubelet(Signal::SIGCONT)));
        let control_plane = control_plane::DAEMONS.map(|name| self.daemon(name));
        let nodes = self.nodes().filter(|node| !node.is_vm()).flat_map(|node| [node.containerd(), node.kubelet()]);
        control_plane.into_iter().chain(nodes).try_for_each(|daemon| daemon.revive())
    }

    /// The last lines of each daemon's log.
    fn log_tails(&self, lines: usize) -> String {
        let logs = fs::read_dir(self.path("log")).into_iter().flatten().flatten().map(|entry| entry.path());
        let logs: Vec<_> = logs.filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect();
        command!("tail", "-v", "-n", lines.to_string()).args(logs).run().unwrap_or_default()
    }
}

/// The name goes into paths that `down` removes, so it is kept plain.
fn state_dir(name: &str) -> Result<PathBuf> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    ensure!(plain && (1..=40).contains(&name.len()), "a lab's name is 1 to 40 letters, digits, `-` or `_`");
    Ok(Path::new(STATE_ROOT).join(name))
}

fn require_root() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    ensure!(
        nix::unistd::geteuid().is_root(),
        "the lab makes namespaces and cgroups, which needs root. Run:\n  \
         sudo -E env \"PATH=$PATH:/usr/sbin\" \"HOME=$HOME\" cargo xtask {}",
        arguments.join(" ")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_point_outside_the_state_directory() {
        assert!(state_dir("my-lab_2").is_ok());
        for name in ["", ".", "..", "../etc", "/", "a b"] {
            assert!(state_dir(name).is_err(), "{name:?}");
        }
    }
}
