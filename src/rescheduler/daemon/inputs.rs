//! The watches. A standby runs them too, so it can act as soon as it leads.

use std::collections::BTreeSet;

use futures::StreamExt;
use kube::Client;
use tokio::sync::watch;

use crate::{
    api::{node_drain::NodeDrain, pause::ActivePause},
    cluster::watch::{Mirror, mirror, values},
    placement::{Kind, Snapshot, Update, source::live::updates},
    rescheduler::{maintenance, world::Objects},
};

#[derive(Clone)]
pub struct Inputs {
    cluster: watch::Receiver<Followed>,
    drains: Mirror<String, NodeDrain>,
    pauses: Mirror<String, ActivePause>,
    maintenances: maintenance::Watches,
}

struct Followed {
    snapshot: Snapshot,
    /// The kinds with a list under way or still to come. Until it ends, what is known of them may be far behind.
    listing: BTreeSet<Kind>,
}

impl Inputs {
    pub fn watch(client: &Client) -> Self {
        Self {
            cluster: follow(client),
            drains: mirror(client, "", Result::ok),
            pauses: mirror(client, "", |pause| Some(ActivePause::from(pause))),
            maintenances: maintenance::Watches::start(client),
        }
    }

    /// Gives `read` the last known state, or returns `None` while a list has not arrived.
    pub fn read<T>(&self, read: impl FnOnce(&Snapshot, &Objects) -> T) -> Option<T> {
        let objects = Objects {
            drains: values(&self.drains)?,
            pauses: values(&self.pauses)?,
            maintenances: self.maintenances.read(),
        };
        let cluster = self.cluster.borrow();
        cluster.listing.is_empty().then(|| read(&cluster.snapshot, &objects))
    }

    /// Returns once one of bailiff's own objects has changed since the last return.
    pub async fn instructions_changed(&mut self) {
        tokio::select! {
            Ok(()) = self.drains.changed() => {}
            Ok(()) = self.pauses.changed() => {}
            Ok(()) = self.maintenances.objects.changed() => {}
            else => std::future::pending().await,
        }
    }
}

fn follow(client: &Client) -> watch::Receiver<Followed> {
    let kinds = Kind::for_drains();
    let mut updates = updates(client, &kinds);
    let (sender, receiver) =
        watch::channel(Followed { snapshot: Snapshot::default(), listing: kinds.into_iter().collect() });
    tokio::spawn(async move {
        while let Some(update) = updates.next().await {
            sender.send_modify(|followed| followed.apply(update));
        }
    });
    receiver
}

impl Followed {
    fn apply(&mut self, update: Update) {
        match update {
            Update::Listing(kind) => self.listing.insert(kind),
            Update::Listed(kind) => self.listing.remove(&kind),
            Update::Applied(_) | Update::Unreadable(..) | Update::Deleted(..) => false,
        };
        if let Err(error) = self.snapshot.apply(update) {
            tracing::warn!(%error, "an object cannot be read; its last readable version stands");
        }
    }
}
