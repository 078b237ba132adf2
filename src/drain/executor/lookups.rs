//! What a drain has to know beyond its node, fetched and watched only for as long as a plan needs it.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, future::select_all};
use jiff::Timestamp;
use k8s_openapi::api::{core::v1 as core, policy::v1::PodDisruptionBudget};
use kube::Client;
use tokio::{task::JoinSet, time::Instant};

use super::reads;
use crate::{
    cluster::watch::{Decoded, Mirror, mirror, values},
    drain::{
        plan::facts::{Confirmation, Found, Needs, SeenBudget, Workload},
        volumes::attached_name_ending,
    },
    model::{NamespacedName, NodeName, Pod, PodUid},
};

/// An answer that did not settle the matter is asked for again after this.
const CONFIRM_EVERY: Duration = Duration::from_secs(1);
const RETRY_CLAIM_AFTER: Duration = Duration::from_secs(2);
const MAX_READS: usize = 16;

pub struct Lookups {
    client: Client,
    node: NodeName,
    budgets: Option<Mirror<String, SeenBudget>>,
    unscheduled: Option<Mirror<PodUid, Pod>>,
    /// In these three, `None` is a read that is under way.
    workloads: BTreeMap<String, Option<Siblings>>,
    claims: BTreeMap<NamespacedName, Option<Option<String>>>,
    confirmation: Option<Option<(Instant, Result<Confirmation, String>)>>,
    reads: JoinSet<Answer>,
}

/// `None` where there is nothing to wait for.
type Siblings = Option<Mirror<PodUid, Pod>>;

enum Answer {
    Workload(String, Siblings),
    Claim(NamespacedName, Option<String>),
    ClaimUnread(NamespacedName),
    Confirmation(Result<Confirmation, String>),
}

impl Lookups {
    pub fn new(client: Client, node: NodeName) -> Self {
        Self {
            client,
            node,
            budgets: None,
            unscheduled: None,
            workloads: BTreeMap::new(),
            claims: BTreeMap::new(),
            confirmation: None,
            reads: JoinSet::new(),
        }
    }

    pub fn found(&self) -> Found {
        let workload = |siblings: &Siblings| match siblings {
            Some(pods) => pods.borrow().clone().map(Workload::Watched),
            None => Some(Workload::NothingToWaitFor),
        };
        Found {
            budgets: self.budgets.as_ref().and_then(values),
            unscheduled: self.unscheduled.as_ref().and_then(values).unwrap_or_default(),
            workloads: (self.workloads.iter())
                .filter_map(|(uid, siblings)| Some((uid.clone(), workload(siblings.as_ref()?)?)))
                .collect(),
            claims: self.claims.iter().filter_map(|(claim, volume)| Some((claim.clone(), volume.clone()?))).collect(),
            confirmation: self.confirmation.clone().flatten().map(|(_, confirmation)| confirmation),
        }
    }

    /// Starts what is newly needed, and drops what no longer is.
    pub fn provide(&mut self, needs: &Needs) {
        let client = &self.client;
        if !needs.budgets {
            (self.budgets, self.unscheduled) = (None, None);
        } else {
            self.budgets.get_or_insert_with(|| mirror(client, "", seen_budget));
            if needs.unscheduled {
                self.unscheduled
                    .get_or_insert_with(|| mirror(client, "spec.nodeName=,status.phase=Pending", stuck_pod));
            }
        }

        self.workloads.retain(|uid, _| needs.workloads.contains_key(uid));
        for (uid, replicas) in &needs.workloads {
            if self.reads.len() < MAX_READS && !self.workloads.contains_key(uid) {
                self.workloads.insert(uid.clone(), None);
                let uid = uid.clone();
                self.reads
                    .spawn(reads::siblings(client.clone(), replicas.clone()).map(|pods| Answer::Workload(uid, pods)));
            }
        }

        self.claims.retain(|claim, _| needs.claims.contains(claim));
        for claim in &needs.claims {
            if self.reads.len() < MAX_READS && !self.claims.contains_key(claim) {
                self.claims.insert(claim.clone(), None);
                self.reads.spawn(read_claim(client.clone(), claim.clone()));
            }
        }

        let is_old =
            |answer: &mut Option<(Instant, _)>| answer.as_ref().is_some_and(|(at, _)| at.elapsed() >= CONFIRM_EVERY);
        self.confirmation.take_if(|answer| is_old(answer) || !needs.confirmation && answer.is_some());
        if needs.confirmation && self.confirmation.is_none() {
            self.confirmation = Some(None);
            let read = reads::confirmation(client.clone(), self.node.clone(), Timestamp::now());
            self.reads.spawn(read.map(|read| Answer::Confirmation(read.map_err(|error| error.to_string()))));
        }
    }

    /// Returns once `found` may have changed. Safe to cancel.
    pub async fn changed(&mut self) {
        let siblings = self.workloads.values_mut().flatten().flatten();
        let pods = siblings.chain(&mut self.unscheduled).map(|pods| pods.changed().boxed());
        let budgets = self.budgets.iter_mut().map(|budgets| budgets.changed().boxed());
        let watches = select_all(pods.chain(budgets).chain([std::future::pending().boxed()]));
        let answer = tokio::select! {
            (Ok(()), ..) = watches => return,
            Some(Ok(answer)) = self.reads.join_next() => answer,
            else => return std::future::pending().await,
        };
        match answer {
            Answer::Workload(uid, siblings) => drop(self.workloads.insert(uid, Some(siblings))),
            Answer::Claim(claim, volume) => drop(self.claims.insert(claim, Some(volume))),
            Answer::ClaimUnread(claim) => drop(self.claims.remove(&claim)),
            Answer::Confirmation(read) => self.confirmation = Some(Some((Instant::now(), read))),
        }
    }
}

/// A claim that is missing or unbound is asked for again: its volume may be attached later.
async fn read_claim(client: Client, claim: NamespacedName) -> Answer {
    match reads::volume_of(client, &claim).await {
        Ok(Some(volume)) => return Answer::Claim(claim, attached_name_ending(volume)),
        Err(error) if !error.is_not_found() => {
            tracing::warn!(%claim, %error, "cannot tell which volume a claim is bound to");
        }
        _ => {}
    }
    tokio::time::sleep(RETRY_CLAIM_AFTER).await;
    Answer::ClaimUnread(claim)
}

/// One that cannot be read is left to the API server to enforce.
fn seen_budget(budget: Decoded<PodDisruptionBudget>) -> Option<SeenBudget> {
    let budget = budget.ok()?;
    Some(SeenBudget { budget: (&budget).into(), version: budget.metadata.resource_version? })
}

fn stuck_pod(pod: Decoded<core::Pod>) -> Option<Pod> {
    Some(Pod::from(pod)).filter(|pod| pod.unschedulable)
}
