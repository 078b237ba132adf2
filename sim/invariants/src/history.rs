//! What was asked of bailiff and what was seen to happen, as plain data. Nothing here is bailiff's own account, but
//! for its claims that a node is drained, and its records.
//!
//! The simulator knows more than an observer of a real cluster can. What only it fills in is marked "Simulated".

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp, civil};
use serde::Serialize;

/// The `app` of bailiff's own pods.
pub const AGENT: &str = "agent";
pub const RESCHEDULER: &str = "rescheduler";

/// For news to reach a daemon that is not cut off, and for it to act.
const NEWS_LAG: SignedDuration = SignedDuration::from_secs(2);

pub type Uid = String;

/// A resourceVersion. The lab has one etcd, so these order the writes to all kinds of object, with no clock.
pub type Version = u64;

#[derive(Debug, Clone, Default, Serialize)]
pub struct History {
    // What the run asked for.
    pub leaks: Vec<Leak>,
    pub orders: Vec<Order>,
    /// When the history was last added to.
    pub now: Timestamp,
    /// Ready pods, by app.
    pub wanted: BTreeMap<String, usize>,
    /// What it gave up waiting for.
    pub unfinished: Vec<String>,

    // From watches.
    pub pods: BTreeMap<Uid, Pod>,
    pub drains: BTreeMap<Uid, Drain>,
    pub nodes: BTreeMap<String, Node>,
    pub claims: Vec<Claim>,

    // From the audit log.
    pub removals: Vec<Removal>,

    // From the cgroups, and the logs of the kernel and the kubelets.
    pub processes: Vec<Process>,
    pub foreign_kills: Vec<ForeignKill>,

    /// When an agent was known to be dead or frozen, with its node.
    pub absences: Vec<(String, Spell)>,

    // Simulated.
    /// When a rescheduler took the Lease.
    pub terms_began: Vec<Timestamp>,
    pub pauses: Vec<Pause>,
    pub mandates: Vec<Mandate>,
    /// In the order of their beginnings.
    pub cutoffs: Vec<Cutoff>,
    pub stops: Vec<Stop>,
    pub exclusions: Vec<Exclusion>,
    pub node_removals: Vec<NodeRemoval>,
    pub leader_writes: Vec<LeaderWrite>,
    pub accounts: BTreeSet<(Uid, Account)>,
    pub restraints: Vec<Restraint>,
    /// When a strategy was on that moves single pods.
    pub moving: Vec<Spell>,
    /// The pods that someone has asked to have moved.
    pub move_requests: BTreeSet<Uid>,
}

/// A pod was held or throttled in its cgroup.
#[derive(Debug, Clone, Serialize)]
pub struct Restraint {
    pub pod: Uid,
    pub kind: RestraintKind,
    pub spell: Spell,
    /// A Service selected it when this began.
    pub serves: bool,
    /// The longest hold that any rule allows.
    pub longest: SignedDuration,
    /// When the pod began to terminate.
    pub deleted: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum RestraintKind {
    Hold,
    Throttle,
}

/// What an EvictionRecord has said of a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Account {
    Evicted,
    /// By the kubelet or the kernel.
    Killed,
    /// A dry run chose it, and the kubelet or the kernel then had to act.
    Needed,
}

impl History {
    /// By when the reschedulers, and this node's agent, must know of what happened at `time`.
    pub fn heard_by(&self, node: Option<&str>, time: Timestamp) -> Timestamp {
        let theirs = self.cutoffs.iter().filter(|cutoff| cutoff.node.is_none() || cutoff.node.as_deref() == node);
        let extend =
            |by: Timestamp, cutoff: &Cutoff| if cutoff.from <= by { by.max(cutoff.until + NEWS_LAG) } else { by };
        theirs.fold(time + NEWS_LAG, extend)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Leak {
    pub pod: Uid,
    pub pid: i32,
    pub began: Timestamp,
    /// Whether the rule of its node has more than `eviction`.
    pub may_bypass: bool,
}

/// A request to empty a node, by a NodeDrain or through the rescheduler.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Order {
    pub node: String,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    /// From when it may pass over disruption budgets.
    pub bypass_from: Option<Timestamp>,
    pub spares_opted_out: bool,
    pub spares_unmanaged: bool,
    pub spares_jobs_until: Option<Timestamp>,
    /// No pause stops it, and it waits for no relaunch.
    pub is_involuntary: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Pause {
    /// `None` for all.
    pub nodes: Option<BTreeSet<String>>,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    pub stops_drains: bool,
}

/// A strategy or a Maintenance, which lets the rescheduler drain some nodes.
#[derive(Debug, Clone, Serialize)]
pub struct Mandate {
    /// All that it has ever selected.
    pub nodes: BTreeSet<String>,
    pub from: Timestamp,
    /// When its configuration was replaced.
    pub until: Option<Timestamp>,
    pub windows: Vec<Window>,
    pub terms: Terms,
}

#[derive(Debug, Clone, Serialize)]
pub enum Terms {
    Any,
    Lifetime(Lifetime),
    Condition { mark: String, lasting: SignedDuration, most_affected: Amount },
}

#[derive(Debug, Clone, Serialize)]
pub struct Lifetime {
    pub min: SignedDuration,
    /// `max`, less the time that is left for the drain.
    pub due_after: SignedDuration,
    /// After a failed drain. It doubles with each.
    pub first_rest: SignedDuration,
    pub budget: Amount,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    pub fn of(self, whole: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (whole * percent).div_ceil(100),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Window {
    /// On which it opens, such as `mon`. Empty for all.
    pub days: Vec<String>,
    pub start: civil::Time,
    pub end: civil::Time,
    pub zone: String,
}

impl Window {
    pub fn is_open(&self, time: Timestamp) -> bool {
        let local = time.in_tz(&self.zone).expect("a known time zone").datetime();
        let (has_begun, has_ended) = (local.time() >= self.start, local.time() >= self.end);
        let is_open = if self.start < self.end { has_begun && !has_ended } else { has_begun || !has_ended };
        let opened_on = format!("{:?}", local.weekday().wrapping_sub(i8::from(!has_begun))).to_lowercase();
        is_open && (self.days.is_empty() || self.days.iter().any(|day| opened_on.starts_with(day)))
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Spell {
    pub from: Timestamp,
    pub until: Option<Timestamp>,
}

impl Spell {
    /// Begins or ends the last of them.
    pub fn track(spells: &mut Vec<Self>, is_so: bool, now: Timestamp) {
        match spells.last_mut().filter(|spell| spell.until.is_none()) {
            Some(spell) if !is_so => spell.until = Some(now),
            None if is_so => spells.push(Self { from: now, until: None }),
            _ => {}
        }
    }

    pub fn covers(self, time: Timestamp) -> bool {
        self.from <= time && self.until.is_none_or(|until| time < until)
    }
}

/// A time in which a daemon could not learn what the API server knew.
#[derive(Debug, Clone, Serialize)]
pub struct Cutoff {
    /// Whose agent. `None` for a rescheduler, or for every daemon.
    pub node: Option<String>,
    pub from: Timestamp,
    pub until: Timestamp,
}

/// The versions through which an object is known to have existed.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Life {
    pub first: Version,
    pub last: Version,
    /// When the watch showed it gone.
    pub gone: Option<Timestamp>,
}

impl Life {
    pub fn spans(self, version: Version) -> bool {
        self.first < version && (self.gone.is_none() || version < self.last)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub enum Standing {
    #[default]
    Ordinary,
    /// From rules, and not from drains.
    Protected,
    /// A DaemonSet's: nothing may take it.
    Stays,
}

/// From its binding on.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Pod {
    pub name: String,
    pub app: String,
    pub node: String,
    pub standing: Standing,
    pub created: Timestamp,
    pub life: Life,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// It succeeded or failed before anyone asked for its removal.
    pub had_finished: bool,
    /// The exit codes of its containers, each with the runtime's reason.
    pub exits: BTreeSet<(i32, String)>,
    pub priority: i32,
    pub is_opted_out: bool,
    /// Nothing would recreate it.
    pub is_unmanaged: bool,
    pub wants_relaunch: bool,
    pub is_job: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Drain {
    pub name: String,
    pub node: String,
    pub is_reschedulers: bool,
    pub created: Timestamp,
    pub life: Life,
    pub phase: String,
    pub message: String,
    /// How many nodes the rescheduler's budget lets be out.
    pub budget: usize,
    /// From when it no longer holds its node, though it exists.
    pub released: Option<Version>,
    /// When it was first `Drained` or `Failed`.
    pub ended: Option<(Version, Timestamp)>,
    /// Simulated: its Maintenance, and how many nodes that may have out.
    pub maintenance: Option<(Uid, usize)>,
    /// Simulated: its strategy is not there to make the cluster smaller.
    pub expects_successor: bool,
    /// Simulated: how many Jobs have been created for its node.
    pub jobs: usize,
}

impl Drain {
    pub fn holds_at(&self, version: Version) -> bool {
        self.life.spans(version) && self.released.is_none_or(|released| version < released)
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Node {
    /// Its cordon, and the names of its taints, labels, annotations and conditions.
    pub marks: BTreeSet<String>,
    pub first_marks: BTreeSet<String>,
    /// While it was cordoned or not Ready.
    pub outages: Vec<Life>,
    /// Simulated: when each of those began.
    pub outages_began: Vec<Timestamp>,
    /// Simulated: its label `pool`.
    pub pool: String,
    /// While a pressure taint refused new pods.
    pub closures: Vec<Life>,
    /// While it had a pressure taint, a record of kills or a cloud's planned event.
    pub agent_marks: Vec<Spell>,
    /// Simulated: when it had each condition, by its mark.
    pub conditions: BTreeMap<String, Vec<Spell>>,
    /// Simulated.
    pub joined: Timestamp,
    pub life: Life,
}

impl Node {
    /// Among `marks`.
    pub fn is_agents_mark(mark: &str) -> bool {
        mark.starts_with("taint pressure.bailiff.dev/")
            || ["annotation bailiff.dev/kills", "condition MaintenancePlanned=True"].contains(&mark)
    }

    pub fn is_closure(mark: &str) -> bool {
        mark.starts_with("taint pressure.bailiff.dev/") && mark.ends_with(":NoSchedule")
    }
}

/// A node was taken out of the load balancers.
#[derive(Debug, Clone, Serialize)]
pub struct Exclusion {
    pub at: Timestamp,
    /// Its Ready pods that get their traffic only through their own node.
    pub endpoints: Vec<Uid>,
}

/// bailiff deleted a Node.
#[derive(Debug, Clone, Serialize)]
pub struct NodeRemoval {
    pub node: String,
    pub version: Version,
    pub at: Timestamp,
}

/// A rescheduler sent a write that only a leader may.
#[derive(Debug, Clone, Serialize)]
pub struct LeaderWrite {
    pub by: String,
    /// The process that had last written the Lease.
    pub holder: Option<String>,
    pub sent: Timestamp,
    pub request: String,
}

/// bailiff asked the runtime to stop a pod's running containers.
#[derive(Debug, Clone, Serialize)]
pub struct Stop {
    pub pod: Uid,
    pub at: Timestamp,
}

/// A NodeDrain, or a Node's condition, turned to `Drained`.
#[derive(Debug, Clone, Serialize)]
pub struct Claim {
    pub object: String,
    pub node: String,
    pub version: Version,
    pub seen: Timestamp,
    /// An agent's claim covers processes; the leader's, only objects.
    pub covers_processes: bool,
}

/// A request to evict or delete a pod.
#[derive(Debug, Clone, Serialize)]
pub struct Removal {
    /// An audit log does not have this, and gives `received` for it.
    pub sent: Timestamp,
    pub received: Timestamp,
    pub is_bailiffs: bool,
    pub is_eviction: bool,
    pub name: String,
    /// Its precondition.
    pub uid: Option<Uid>,
    /// `None` if the API server died first.
    pub code: Option<u64>,
}

impl Removal {
    /// A request that timed out, or was never answered, may have been carried out.
    pub(crate) fn may_have_worked(&self) -> bool {
        self.code.is_none_or(|code| !(400..500).contains(&code))
    }
}

/// A process in a pod's cgroup.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Process {
    pub pod: Uid,
    pub pid: i32,
    /// The workload program never ends by itself.
    pub is_workload: bool,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub gone_by: Option<Timestamp>,
    /// Simulated. Otherwise it is worked out from the rest.
    pub cause: Option<Cause>,
}

/// Who ended a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Cause {
    /// The pod was evicted or deleted first.
    Removal {
        is_bailiffs: bool,
    },
    Foreign(Killer),
    /// A real runtime keeps no record of who calls it, so a death that nobody else accounts for is bailiff's.
    Cri,
    /// It finished or crashed, or its machine stopped.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Killer {
    Kernel,
    Kubelet,
}

#[derive(Debug, Clone, Serialize)]
pub struct ForeignKill {
    pub pod: Uid,
    pub by: Killer,
    pub seen: Timestamp,
}
