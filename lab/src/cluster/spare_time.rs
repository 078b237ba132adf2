//! Work that gets only the processor time that the labs leave.

use std::process::Command;

use anyhow::Result;

use super::Cgroup;
use super::owned::Owned;

/// A cgroup, since `nice` ranks a process only within its own, and each lab has another. The work ends on drop, on
/// Ctrl-C and on SIGTERM.
pub struct SpareTime(Cgroup);

impl SpareTime {
    pub fn create() -> Result<Self> {
        let spare = Self(Cgroup::for_lab(&format!("spare-{}", std::process::id()))?);
        Owned::Cgroup(spare.0.clone()).take_down_on_signal();
        spare.0.create_parent()?;
        spare.0.yield_cpu()?;
        spare.work().create()?;
        Ok(spare)
    }

    pub fn wrap(&self, inner: &Command) -> Command {
        let mut command = self.work().launcher();
        command.arg(inner.get_program()).args(inner.get_args());
        if let Some(dir) = inner.get_current_dir() {
            command.current_dir(dir);
        }
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    fn work(&self) -> Cgroup {
        self.0.child("work")
    }
}

impl Drop for SpareTime {
    fn drop(&mut self) {
        Owned::Cgroup(self.0.clone()).take_down_now();
    }
}
