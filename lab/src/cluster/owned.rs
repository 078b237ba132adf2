//! Labs that end with the command that started them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, Once, PoisonError};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::{Cgroup, Lab, LabSpec};

/// What to take down if a signal ends the process.
static OWNED: Mutex<Vec<Owned>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
pub(super) enum Owned {
    Lab(String),
    /// Work outside any lab.
    Cgroup(Cgroup),
}

impl Owned {
    pub(super) fn take_down_on_signal(self) {
        static WATCHER: Once = Once::new();
        WATCHER.call_once(|| drop(std::thread::spawn(take_all_down_on_signal)));
        OWNED.lock().unwrap_or_else(PoisonError::into_inner).push(self);
    }

    pub(super) fn take_down_now(&self) {
        let mut owned = OWNED.lock().unwrap_or_else(PoisonError::into_inner);
        owned.retain(|other| other != self);
        self.take_down();
    }

    fn take_down(&self) {
        let result = match self {
            Self::Lab(name) => Lab::down(name).with_context(|| format!("cannot take lab {name} down")),
            Self::Cgroup(cgroup) => cgroup.destroy().context("cannot remove a cgroup"),
        };
        if let Err(error) = result {
            eprintln!("{error:#}");
        }
    }
}

/// A lab that is taken down on drop, on Ctrl-C and on SIGTERM.
pub struct OwnedLab(Lab);

impl OwnedLab {
    /// The name is unique to this process, so that several commands can run side by side.
    pub fn up(purpose: &str, spec: &LabSpec) -> Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("{purpose}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let lab = Self(Lab::prepare(&name, spec)?);
        Owned::Lab(name).take_down_on_signal();
        lab.start()?;
        Ok(lab)
    }
}

impl std::ops::Deref for OwnedLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0
    }
}

impl Drop for OwnedLab {
    fn drop(&mut self) {
        Owned::Lab(self.name().to_owned()).take_down_now();
    }
}

fn take_all_down_on_signal() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
        anyhow::Ok(())
    })?;
    // Held until the exit, so that no other thread starts a lab or leaves `main` meanwhile.
    let owned = OWNED.lock().unwrap_or_else(PoisonError::into_inner);
    owned.iter().for_each(Owned::take_down);
    std::process::exit(130)
}
