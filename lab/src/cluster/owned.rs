//! Labs that end with the command that started them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, Once, PoisonError};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::{Cgroup, Lab, LabSpec};

/// The names of the labs to take down if a signal ends the process.
static OWNED: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// The same for work outside any lab.
static CGROUPS: Mutex<Vec<Cgroup>> = Mutex::new(Vec::new());

/// A lab that is taken down on drop, on Ctrl-C and on SIGTERM.
pub struct OwnedLab(Lab);

impl OwnedLab {
    /// The name is unique to this process, so that several commands can run side by side.
    pub fn up(purpose: &str, spec: &LabSpec) -> Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        watch_for_signals();

        let name = format!("{purpose}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let lab = Self(Lab::prepare(&name, spec)?);
        OWNED.lock().unwrap_or_else(PoisonError::into_inner).push(name);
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
        let mut owned = OWNED.lock().unwrap_or_else(PoisonError::into_inner);
        owned.retain(|name| name != self.name());
        take_down(self.name());
    }
}

pub(super) fn destroy_on_signal(cgroup: &Cgroup) {
    watch_for_signals();
    CGROUPS.lock().unwrap_or_else(PoisonError::into_inner).push(cgroup.clone());
}

fn watch_for_signals() {
    static WATCHER: Once = Once::new();
    WATCHER.call_once(|| drop(std::thread::spawn(take_down_on_signal)));
}

pub(super) fn destroy(cgroup: &Cgroup) {
    if let Err(error) = cgroup.destroy() {
        eprintln!("cannot remove a cgroup: {error:#}");
    }
}

fn take_down(name: &str) {
    if let Err(error) = Lab::down(name) {
        eprintln!("cannot take lab {name} down: {error:#}");
    }
}

fn take_down_on_signal() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
        anyhow::Ok(())
    })?;
    // Held until the exit, so that no other thread starts a lab or leaves `main` meanwhile.
    let owned = OWNED.lock().unwrap_or_else(PoisonError::into_inner);
    owned.iter().for_each(|name| take_down(name));
    CGROUPS.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(destroy);
    std::process::exit(130)
}
