//! The loops around the pass: watches in, writes out.

mod act;
mod inputs;
mod options;
mod settings;
mod store;
mod tell;

use std::{convert::Infallible, sync::Arc, time::Duration};

use act::Actor;
use inputs::Inputs;
use kube::Client;
pub use options::Options;
pub use settings::Settings;
pub(super) use store::Store;
use tokio::sync::watch;

use super::{
    Config, after_drain, breaker,
    decisions::{Decisions, Emptied},
    fallback, handover, maintenance, orphans,
};
use crate::{
    cluster::{
        Events,
        lease::{Election, Term},
    },
    marks::Marker,
    telemetry::{Health, serve_probes, termination},
};

const COMPONENT: &str = "bailiff-rescheduler";
const SYNC_CHECK_PERIOD: Duration = Duration::from_millis(100);

/// What the leader's tasks share, for one term.
pub struct Leader {
    /// It refuses to send a write once the term is over.
    pub client: Client,
    pub events: Events,
    pub marker: Marker,
    pub config: watch::Receiver<Arc<Config>>,
    pub inputs: Inputs,
    pub namespace: String,
    pub identity: String,
    /// As of the last pass.
    pub emptied: watch::Sender<Vec<Emptied>>,
    term: Term,
}

impl Leader {
    /// For what does not go through `client`.
    pub fn may_write(&self) -> bool {
        self.term.is_current()
    }

    /// Takes the part of a pass's decisions that is not about NodeDrains.
    async fn follow_up(&self, decisions: &Decisions) {
        self.emptied.send_replace(decisions.emptied.clone());
        for update in &decisions.maintenances {
            maintenance::write_status(&self.client, &self.events, update).await;
        }
    }
}

/// Runs until SIGTERM, then frees the Lease. All else that a successor must know is in the cluster already.
pub async fn run(options: Options, settings: Settings, client: Client) -> anyhow::Result<()> {
    let terminated = termination()?;
    let health = Health::default();
    serve_probes(options.listen, health.clone(), settings.metrics()).await?;
    let identity = std::env::var("HOSTNAME").unwrap_or_else(|_| COMPONENT.into());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, "the rescheduler is starting");

    let events = Events::start(client.clone(), COMPONENT, identity.clone());
    let (config, inputs, namespace) = (settings.subscribe(), Inputs::watch(&client), options.namespace);
    let leader_for = |term: &Term| Leader {
        client: term.client(),
        events: events.clone(),
        marker: Marker::new(term.client()),
        config: config.clone(),
        inputs: inputs.clone(),
        namespace: namespace.clone(),
        identity: identity.clone(),
        emptied: watch::Sender::default(),
        term: term.clone(),
    };
    let mut election = None;
    let serve = async {
        await_sync(&inputs, &health).await;
        stand_by(election.insert(Election::join(client, &namespace, COMPONENT, &identity)), leader_for).await
    };
    tokio::select! {
        never = settings.follow(&events, &namespace) => match never {},
        never = serve => match never {},
        () = terminated => tracing::info!("the rescheduler is stopping"),
    }
    if let Some(election) = election {
        election.resign().await;
    }
    events.flush().await;
    Ok(())
}

/// A process that has not seen the whole cluster does not ask to lead.
async fn await_sync(inputs: &Inputs, health: &Health) {
    while inputs.read(|_, _| ()).is_none() {
        tokio::time::sleep(SYNC_CHECK_PERIOD).await;
    }
    health.set_ready();
    tracing::info!("the rescheduler is ready");
}

async fn stand_by(election: &Election, leader_for: impl Fn(&Term) -> Leader) -> Infallible {
    let is_leader = metrics::gauge!("bailiff_leader");
    loop {
        is_leader.set(0);
        let term = election.won().await;
        is_leader.set(1);
        let leader = leader_for(&term);
        tokio::select! {
            // A process that wakes from a pause must not first carry on where it stopped.
            biased;
            () = term.ended() => {}
            never = lead(&leader) => match never {},
        }
    }
}

/// The tasks that only the leader runs. Any of them may be dropped at any await.
async fn lead(leader: &Leader) -> Infallible {
    tokio::select! {
        never = Actor::new(leader).run() => never,
        never = after_drain::run(leader) => never,
        never = breaker::run(leader) => never,
        never = fallback::run(leader) => never,
        never = handover::run(leader) => never,
        never = orphans::run(leader) => never,
    }
}
