//! The lab's cgroups, on v1 and v2 hosts alike.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::process::{command, read, retry};

pub const MOUNT: &str = "/sys/fs/cgroup";

/// One cgroup: a directory in each hierarchy, of which v2 has only one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cgroup {
    dirs: Vec<PathBuf>,
}

pub fn host_is_v2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

/// A line of /proc/self/cgroup on a v1 host.
pub struct Hierarchy {
    /// Such as `cpu,cpuacct` or `name=systemd`; empty for the unified hierarchy of a hybrid host.
    pub controllers: String,
    own_path: String,
}

impl Hierarchy {
    pub fn all() -> Result<Vec<Self>> {
        let parse = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            Some(Self { controllers: controllers.into(), own_path: path.trim_start_matches('/').into() })
        };
        Ok(read("/proc/self/cgroup")?.lines().filter_map(parse).collect())
    }

    pub fn mount_point(&self) -> PathBuf {
        let name = self.controllers.trim_start_matches("name=");
        Path::new(MOUNT).join(if name.is_empty() { "unified" } else { name })
    }
}

impl Cgroup {
    /// On v1 the lab nests under the caller, whose limits then still hold. On v2 a cgroup with processes cannot
    /// hand controllers down and systemd owns the caller's, so the lab sits at the top, beside systemd's slices.
    pub fn for_lab(name: &str) -> Result<Self> {
        let parents = if host_is_v2() {
            vec![PathBuf::from(MOUNT)]
        } else {
            let mounted = Hierarchy::all()?.into_iter().filter(|hierarchy| hierarchy.mount_point().exists());
            mounted.map(|hierarchy| hierarchy.mount_point().join(hierarchy.own_path)).collect()
        };
        ensure!(!parents.is_empty(), "no cgroup filesystem is mounted at {MOUNT}");
        Ok(Self { dirs: parents }.child(&format!("bailiff-lab-{name}")))
    }

    pub fn child(&self, name: &str) -> Self {
        Self { dirs: self.dirs.iter().map(|dir| dir.join(name)).collect() }
    }

    /// Creates a cgroup that will hold processes.
    pub fn create(&self) -> Result<()> {
        for dir in &self.dirs {
            fs::create_dir_all(dir).with_context(|| format!("cannot create cgroup {}", dir.display()))?;
            // A new v1 cpuset has no CPUs and no memory nodes, and admits no process.
            if !host_is_v2() && dir.join("cpuset.cpus").exists() {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    set(dir, file, read(dir.join("..").join(file))?.trim())?;
                }
            }
        }
        Ok(())
    }

    /// Creates a cgroup that will hold only cgroups, which get every controller.
    pub fn create_parent(&self) -> Result<()> {
        self.create()?;
        if host_is_v2() {
            let dir = self.memory_dir()?;
            hand_down_controllers(&dir.join(".."))
                .context("in a container, first move its processes out of its root cgroup")?;
            hand_down_controllers(dir)?;
        }
        Ok(())
    }

    /// Moves this process in.
    pub fn join(&self) -> Result<()> {
        self.dirs.iter().try_for_each(|dir| set(dir, "cgroup.procs", &std::process::id().to_string()))
    }

    /// Without swap, so that the limit is as hard as a machine's memory.
    pub fn limit_memory(&self, mib: u64) -> Result<()> {
        let (limit, swap) = if host_is_v2() {
            ("memory.max", "memory.swap.max")
        } else {
            ("memory.limit_in_bytes", "memory.swappiness")
        };
        let dir = self.memory_dir()?;
        set(dir, limit, &format!("{mib}M"))?;
        if dir.join(swap).exists() { set(dir, swap, "0") } else { Ok(()) }
    }

    /// `None` lifts the limit.
    pub fn limit_cpu(&self, millicores: Option<u32>) -> Result<()> {
        let (file, unlimited) = if host_is_v2() { ("cpu.max", "max") } else { ("cpu.cfs_quota_us", "-1") };
        match (self.dirs.iter().find(|dir| dir.join(file).exists()), millicores) {
            // Microseconds in each period of 100 ms.
            (Some(dir), Some(millicores)) => set(dir, file, &(millicores * 100).to_string()),
            (Some(dir), None) => set(dir, file, unlimited),
            (None, Some(_)) => bail!("the kernel cannot limit CPU time"),
            (None, None) => Ok(()),
        }
    }

    /// The lowest weight that the kernel has. `cpu.idle` is last, as it locks the others.
    pub fn yield_cpu(&self) -> Result<()> {
        for (file, value) in [("cpu.shares", "2"), ("cpu.weight", "1"), ("cpu.idle", "1")] {
            self.dirs.iter().filter(|dir| dir.join(file).exists()).try_for_each(|dir| set(dir, file, value))?;
        }
        Ok(())
    }

    pub fn memory_dir(&self) -> Result<&Path> {
        let found = self.dirs.iter().find(|dir| host_is_v2() || dir.starts_with(Path::new(MOUNT).join("memory")));
        found.map(PathBuf::as_path).context("the kernel has no memory cgroup controller")
    }

    /// Joins the cgroup and then becomes the program named by the arguments added next.
    pub fn launcher(&self) -> Command {
        let script = r#"while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@""#;
        let mut command = command!("sh", "-c", script, "sh");
        command.args(&self.dirs).arg("--");
        command
    }

    /// Kills every process in and below the cgroup, and removes it.
    pub fn destroy(&self) -> Result<()> {
        retry("the lab's processes to end", Duration::from_secs(60), || {
            for dir in &self.dirs {
                // On v1 a frozen process ignores even SIGKILL.
                for state in WalkDir::new(dir).into_iter().flatten().filter(|e| e.file_name() == "freezer.state") {
                    let _ = fs::write(state.path(), "THAWED");
                }
                signal_all(&processes_under(dir), Signal::SIGKILL);
            }
            for dir in self.dirs.iter().flat_map(|dir| subtree(dir)) {
                fs::remove_dir(&dir).with_context(|| format!("cannot remove {}", dir.display()))?;
            }
            Ok(())
        })
    }
}

/// The cgroup and its descendants, children first.
fn subtree(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(dir).contents_first(true).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

pub fn processes_under(dir: &Path) -> BTreeSet<i32> {
    let lists: Vec<_> = subtree(dir).filter_map(|dir| fs::read_to_string(dir.join("cgroup.procs")).ok()).collect();
    // A process in another PID namespace is listed as 0, which `kill` would take for our own group.
    lists.iter().flat_map(|list| list.lines()).filter_map(|pid| pid.parse().ok()).filter(|pid| *pid > 0).collect()
}

pub fn signal_all<'a>(pids: impl IntoIterator<Item = &'a i32>, signal: Signal) {
    for pid in pids {
        // It may have ended since it was listed.
        let _ = kill(Pid::from_raw(*pid), signal);
    }
}

fn hand_down_controllers(dir: &Path) -> Result<()> {
    let available = read(dir.join("cgroup.controllers"))?;
    available.split_whitespace().try_for_each(|name| set(dir, "cgroup.subtree_control", &format!("+{name}")))
}

fn set(dir: &Path, file: &str, value: &str) -> Result<()> {
    fs::write(dir.join(file), value).with_context(|| format!("cannot write {value} to {}/{file}", dir.display()))
}
