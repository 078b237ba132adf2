//! Keeps holds and throttles in force, and sees that none outlasts its reason.
//!
//! Each setting is written to a file on the node before it is written to a cgroup, and leaves that file only once it
//! has been undone. So whenever an agent dies, the next one finds all that it has to undo.

use std::{
    collections::BTreeMap,
    fs, io, panic,
    path::PathBuf,
    process,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bailiff_core::{model::PodUid, pressure::relief::Restraints};

use super::{Cgroup, CgroupMount, Cgroups, cgroup::Setting, error::optional, file};

/// Containers start, and systemd writes its own limits again at a reload.
const REFRESH: Duration = Duration::from_secs(1);
/// Rust's own, for a panic.
const PANIC_EXIT_CODE: i32 = 101;

#[derive(Clone)]
pub struct Restrainer(Arc<Mutex<State>>);

/// Dropping it undoes everything, for good.
pub struct Release(Restrainer);

struct State {
    cgroups: CgroupMount,
    record: PathBuf,
    recorded: Vec<Setting>,
    applied: Option<(Restraints, Instant)>,
    is_released: bool,
    has_warned: bool,
}

impl Restrainer {
    /// What an earlier agent left is undone by the first [`Self::apply`].
    pub fn open(cgroups: CgroupMount, record: PathBuf) -> (Self, Release) {
        let recorded = fs::read(&record).ok().map(|bytes| serde_json::from_slice(&bytes)).transpose();
        let recorded =
            recorded.inspect_err(|error| tracing::error!(%error, "the last agent's restraints are not known"));
        let recorded = recorded.ok().flatten().unwrap_or_default();
        let state = State { cgroups, record, recorded, applied: None, is_released: false, has_warned: false };
        let restrainer = Self(Arc::new(Mutex::new(state)));
        (restrainer.clone(), Release(restrainer))
    }

    /// Undoes all that is not wanted. Returns the pods that cannot be restrained, each with the reason.
    pub fn apply(&self, wanted: &Restraints) -> Vec<(PodUid, String)> {
        let mut state = self.lock();
        let is_current = state.applied.as_ref().is_some_and(|(last, at)| last == wanted && at.elapsed() < REFRESH);
        if state.is_released || is_current || (wanted.is_empty() && state.recorded.is_empty()) {
            return Vec::new();
        }
        state.applied = Some((wanted.clone(), Instant::now()));
        state.apply(wanted)
    }

    /// From now on a panic on any thread undoes everything, and ends the process. A release build runs no `Drop` then.
    pub fn release_on_panic(&self) {
        let (state, report) = (self.0.clone(), panic::take_hook());
        panic::set_hook(Box::new(move |panic| {
            report(panic);
            // The thread that panics may hold the lock. The next agent then has the record.
            if let Ok(mut state) = state.try_lock() {
                state.release();
            }
            process::exit(PANIC_EXIT_CODE);
        }));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        self.0.lock().release();
    }
}

impl State {
    fn release(&mut self) {
        self.is_released = true;
        self.apply(&Restraints::new());
    }

    fn apply(&mut self, wanted: &Restraints) -> Vec<(PodUid, String)> {
        let (mut planned, mut failures) = (Vec::new(), Vec::new());
        let pods = if wanted.is_empty() { Ok(BTreeMap::new()) } else { self.cgroups.open().and_then(Cgroups::pods) };
        for (uid, &restraint) in wanted {
            let settings = |pods: &BTreeMap<_, Cgroup>| {
                pods.get(uid).map_or(Ok(None), |pod| optional(pod.settings(restraint, &self.recorded)))
            };
            match pods.as_ref().map_err(Clone::clone).and_then(settings) {
                Ok(settings) => planned.extend(settings.into_iter().flatten().map(|setting| (uid, setting))),
                Err(error) => failures.push((uid.clone(), error.to_string())),
            }
        }
        let is_stale = |old: &&Setting| planned.iter().all(|(_, new)| !new.is_same_control(old));
        let mut stale = Vec::from_iter(self.recorded.iter().filter(is_stale).cloned());
        let mut standing = Vec::from_iter(planned.iter().map(|(_, setting)| setting.clone()));
        if let Err(error) = self.save([&standing[..], &stale].concat()) {
            let why = format!("it cannot be recorded in {}: {error}", self.record.display());
            failures.extend(planned.drain(..).map(|(uid, _)| (uid.clone(), why.clone())));
            (standing, stale) = (Vec::new(), self.recorded.clone());
        }
        failures.extend(planned.iter().filter_map(|(uid, it)| Some(((*uid).clone(), it.apply().err()?.to_string()))));
        failures.dedup_by(|later, first| later.0 == first.0);

        for setting in stale {
            let Err(error) = setting.undo() else { continue };
            if !std::mem::replace(&mut self.has_warned, true) {
                tracing::error!(%error, "a pod may still be held or throttled; trying on");
            }
            standing.push(setting);
        }
        // A record that lists too much does no harm.
        if self.save(standing.clone()).is_err() {
            self.recorded = standing;
        }
        failures
    }

    fn save(&mut self, settings: Vec<Setting>) -> io::Result<()> {
        match &settings[..] {
            same if same == self.recorded => {}
            [] => fs::remove_file(&self.record)?,
            some => file::replace(&self.record, &serde_json::to_vec(some)?)?,
        }
        self.recorded = settings;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bailiff_core::{model::pod::Qos, pressure::relief::Restraint};

    use super::*;
    use crate::node::fixtures::{FakeNode, Kind};

    /// A cgroup v2 node with one container, whose CPU limit is two cores.
    struct Given {
        node: FakeNode,
        container: PathBuf,
    }

    impl Given {
        fn new() -> Self {
            let node = FakeNode::new(Kind::USUAL);
            let pod = node.path("sys/fs/cgroup/kubepods.slice/kubepods-poda.slice");
            node.add_pod("other", Qos::Burstable);
            let container = pod.join(format!("cri-containerd-{}.scope", "a".repeat(64)));
            fs::create_dir_all(&container).unwrap();
            for (name, text) in [
                ("cgroup.freeze", "0\n"),
                ("cpu.max", "200000 100000\n"),
                ("io.stat", "8:0 rbytes=1 wbytes=1\n"),
                ("io.max", ""),
                ("../cpu.idle", "0\n"),
                ("../cpu.weight", "39\n"),
            ] {
                fs::write(container.join(name), text).unwrap();
            }
            Self { node, container }
        }

        fn agent(&self, record: &str) -> (Restrainer, Release) {
            Restrainer::open(CgroupMount::new(&self.node.path("sys/fs/cgroup")), self.node.path(record))
        }

        fn read(&self) -> [String; 4] {
            let read = |name| fs::read_to_string(self.container.join(name)).unwrap().trim().into();
            ["cgroup.freeze", "cpu.max", "io.max", "../cpu.idle"].map(read)
        }
    }

    fn all(cores: f64) -> Restraints {
        [("a".into(), Restraint { is_held: true, yields: true, cores: Some(cores), bytes_per_second: Some(8192.0) })]
            .into()
    }

    #[test]
    fn the_next_agent_undoes_what_a_killed_one_left_and_a_limit_is_never_raised() {
        let given = Given::new();
        let (killed, release) = given.agent("record");
        assert_eq!(killed.apply(&all(3.0)), []);
        assert_eq!(given.read()[1], "200000 100000");
        killed.apply(&all(0.7));
        killed.apply(&all(0.5));
        assert_eq!(given.read(), ["1", "50000 100000", "8:0 rbps=8192 wbps=8192", "1"]);
        std::mem::forget(release);

        let (next, _release) = given.agent("record");
        next.apply(&Restraints::new());
        assert_eq!(given.read(), ["0", "200000 100000", "8:0 rbps=max wbps=max", "0"]);
        assert!(!given.node.path("record").exists());
    }

    #[test]
    fn a_limit_that_the_kubelet_has_set_meanwhile_stays_and_a_released_agent_restrains_no_more() {
        let given = Given::new();
        let (agent, release) = given.agent("record");
        agent.apply(&all(0.5));
        fs::write(given.container.join("cpu.max"), "300000 100000\n").unwrap();
        drop(release);
        agent.apply(&all(0.4));
        assert_eq!(given.read()[..2], ["0", "300000 100000"]);
    }

    #[test]
    fn a_panic_on_any_thread_undoes_everything_and_ends_the_process() {
        const ROOT: &str = "BAILIFF_PANIC_IN";
        // The hook is for a whole process, so this test runs itself again.
        if let Some(root) = std::env::var_os(ROOT).map(PathBuf::from) {
            let (agent, _release) =
                Restrainer::open(CgroupMount::new(&root.join("sys/fs/cgroup")), root.join("record"));
            agent.release_on_panic();
            std::thread::spawn(|| panic!("on purpose")).join().ok();
            process::exit(0);
        }
        let given = Given::new();
        let (killed, _release) = given.agent("record");
        killed.apply(&all(0.5));
        assert_eq!(given.read()[0], "1");
        let mut again = process::Command::new(std::env::current_exe().unwrap());
        let ended = again.arg("a_panic_on_any_thread").env(ROOT, given.node.path("")).output().unwrap();
        assert_eq!(ended.status.code(), Some(PANIC_EXIT_CODE));
        assert_eq!(given.read()[..2], ["0", "200000 100000"]);
    }

    #[test]
    fn what_cannot_be_recorded_is_not_applied() {
        let given = Given::new();
        let (agent, _release) = given.agent("absent/record");
        let before = given.read();
        assert!(agent.apply(&all(0.5))[0].1.contains("cannot be recorded"));
        assert_eq!(given.read(), before);
    }
}
