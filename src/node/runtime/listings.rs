//! Lists of containers that are made ahead of a stop, while the API server is being asked.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bailiff_core::model::PodUid;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};

/// A container that starts within this time is missed by one stop, and found by the check that follows it.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Perhaps still under way, so that a stop joins it and does not begin again.
type Listing<T> = Shared<BoxFuture<'static, T>>;
type ByPod<T> = BTreeMap<PodUid, (Instant, Listing<T>)>;

#[derive(Clone)]
pub struct Listings<T>(Arc<Mutex<ByPod<T>>>);

impl<T: Clone> Listings<T> {
    pub fn begin(&self, pod: &PodUid, list: impl Future<Output = T> + Send + 'static) -> Listing<T> {
        let listing = list.boxed().shared();
        self.fresh().insert(pod.clone(), (Instant::now(), listing.clone()));
        listing
    }

    pub fn take(&self, pod: &PodUid) -> Option<Listing<T>> {
        self.fresh().remove(pod).map(|(_, listing)| listing)
    }

    fn fresh(&self) -> MutexGuard<'_, ByPod<T>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, (begun, _)| begun.elapsed() < FRESH_FOR);
        all
    }
}

impl<T> Default for Listings<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> fmt::Debug for Listings<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listings")
    }
}
