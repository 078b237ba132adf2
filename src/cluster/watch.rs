//! Watches that recover by themselves, and live copies of what they show.

use std::{collections::BTreeMap, fmt::Debug, future::ready, sync::Arc, time::Duration};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client, Resource,
    api::{WatchEvent, WatchParams},
    core::{DeserializeGuard, ObjectMeta, error_boundary::InvalidObject},
    runtime::watcher,
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::Instant};

use super::{CallError, call};
use crate::api::GROUP;

/// Seconds after which the server ends a watch. One that stays silent for 5 s more is dead, and is opened anew.
const WATCH_SECONDS: u32 = 45;
const PAGE_DEADLINE: Duration = Duration::from_secs(30);
const REOPEN_AFTER: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A failure this long after the last one is taken as a new accident, not as more of the same outage.
const CALM: Duration = Duration::from_secs(60);

/// Objects are decoded one by one, so that one bad object does not hide the rest.
pub type Decoded<K> = Result<K, InvalidObject>;

pub trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watched for K {}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every change is the large one")]
pub enum Change<K> {
    /// A full list starts. Whatever is not applied before `Listed` no longer exists.
    Listing,
    Listed,
    Applied(Decoded<K>),
    Deleted(Box<ObjectMeta>),
}

/// Everything that happens to the objects that match `fields` (empty for all), in every namespace. It never ends.
pub fn changes<K: Watched>(client: &Client, fields: &str) -> impl Stream<Item = Change<K>> + Send + use<K> {
    changes_in(Api::all(client.clone()), watcher::Config::default().fields(fields))
}

fn changes_in<K: Watched>(
    api: Api<DeserializeGuard<K>>,
    config: watcher::Config,
) -> impl Stream<Item = Change<K>> + Send + use<K> {
    let watch = Watch::new(api, config.timeout(WATCH_SECONDS));
    stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) })
}

/// `None` until the first list has arrived; afterwards the last known state, however old.
pub type Mirror<Uid, T> = watch::Receiver<Option<Arc<BTreeMap<Uid, Arc<T>>>>>;

pub fn values<Uid, T>(mirror: &Mirror<Uid, T>) -> Option<Vec<Arc<T>>> {
    Some(mirror.borrow().as_ref()?.values().cloned().collect())
}

/// Keeps the matching objects by UID, each as `convert` makes it, until the last receiver is dropped.
/// Receivers wake only when a converted value changes.
pub fn mirror<K, Uid, T>(client: &Client, fields: &str, convert: fn(Decoded<K>) -> Option<T>) -> Mirror<Uid, T>
where
    K: Watched,
    Uid: From<String> + Ord + Clone + Send + Sync + 'static,
    T: PartialEq + Send + Sync + 'static,
{
    mirror_in(Api::all(client.clone()), watcher::Config::default().fields(fields), convert)
}

/// The same for one namespace, or by labels.
pub fn mirror_in<K, Uid, T>(
    api: Api<DeserializeGuard<K>>,
    selection: watcher::Config,
    convert: fn(Decoded<K>) -> Option<T>,
) -> Mirror<Uid, T>
where
    K: Watched,
    Uid: From<String> + Ord + Clone + Send + Sync + 'static,
    T: PartialEq + Send + Sync + 'static,
{
    mirror_of(changes_in(api, selection).boxed(), convert)
}

/// The objects that match `labels`, by one request and no list. They arrive one by one, so this can show that an
/// object exists, but never that none does. A silent connection goes unnoticed: it is for waits that end by themselves.
pub fn sightings<K: Watched>(api: Api<DeserializeGuard<K>>, labels: &str) -> BoxStream<'static, Change<K>> {
    let params = WatchParams::default().labels(labels).disable_bookmarks();
    let watch = move |pause| {
        let (api, params) = (api.clone(), params.clone());
        async move {
            tokio::time::sleep(pause).await;
            // With no resource version, the server begins with an event for each object that exists.
            let events = call(api.watch(&params, "")).await;
            let events = events.inspect_err(|error| tracing::warn!(kind = %K::kind(&()), %error, "a watch failed"));
            let changes = stream::iter(events.ok()).flatten().scan((), |(), event| {
                ready(match event {
                    Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => Some(Change::Applied(object.0)),
                    Ok(WatchEvent::Deleted(object)) => Some(Change::Deleted(Box::new(object.meta().clone()))),
                    _ => None,
                })
            });
            stream::iter([Change::Listing, Change::Listed]).chain(changes)
        }
    };
    stream::iter([Duration::ZERO]).chain(stream::repeat(REOPEN_AFTER)).then(watch).flatten().boxed()
}

pub fn mirror_of<K, Uid, T>(
    changes: BoxStream<'static, Change<K>>,
    convert: fn(Decoded<K>) -> Option<T>,
) -> Mirror<Uid, T>
where
    K: Watched,
    Uid: From<String> + Ord + Clone + Send + Sync + 'static,
    T: PartialEq + Send + Sync + 'static,
{
    let (sender, receiver) = watch::channel(None);
    let mut changes = changes.take_until(wait_closed(sender.clone())).boxed();
    tokio::spawn(async move {
        let mut listing = None;
        while let Some(change) = changes.next().await {
            sender.send_if_modified(|known| apply(known, &mut listing, change, convert));
        }
    });
    receiver
}

async fn wait_closed<T>(sender: watch::Sender<T>) {
    sender.closed().await;
}

/// A list is gathered aside and swapped in whole: half a list would make pods look gone.
fn apply<K: Resource, Uid: From<String> + Ord + Clone, T: PartialEq>(
    known: &mut Option<Arc<BTreeMap<Uid, Arc<T>>>>,
    listing: &mut Option<BTreeMap<Uid, Arc<T>>>,
    change: Change<K>,
    convert: fn(Decoded<K>) -> Option<T>,
) -> bool {
    let (uid, value) = match change {
        Change::Listing => {
            *listing = Some(BTreeMap::new());
            return false;
        }
        Change::Listed => {
            *known = Some(Arc::new(listing.take().unwrap_or_default()));
            return true;
        }
        Change::Applied(object) => {
            let uid = object.as_ref().map_or_else(|invalid| &invalid.metadata, K::meta).uid.clone();
            (uid, convert(object).map(Arc::new))
        }
        Change::Deleted(meta) => (meta.uid, None),
    };
    let uid = Uid::from(uid.unwrap_or_default());
    let (objects, visible) = match (listing, known) {
        (Some(listing), _) => (listing, false),
        (None, Some(known)) if known.get(&uid) != value.as_ref() => (Arc::make_mut(known), true),
        (None, _) => return false,
    };
    match value {
        Some(value) => objects.insert(uid, value),
        None => objects.remove(&uid),
    };
    visible
}

struct Watch<K> {
    api: Api<DeserializeGuard<K>>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<watcher::Event<DeserializeGuard<K>>>>,
    listing: bool,
    /// Failures in the present outage, and when the last one was.
    failures: Option<(u32, Instant)>,
    pause: Option<Duration>,
}

impl<K: Watched> Watch<K> {
    fn new(api: Api<DeserializeGuard<K>>, config: watcher::Config) -> Self {
        let events = watcher(api.clone(), config.clone()).boxed();
        // A counter that first appears at 1 shows no rise.
        Self::failure_counter().increment(0);
        Self { api, config, events, listing: true, failures: None, pause: None }
    }

    fn failure_counter() -> metrics::Counter {
        metrics::counter!("bailiff_watch_failures_total", "kind" => K::kind(&()).into_owned())
    }

    async fn next(&mut self) -> Change<K> {
        loop {
            if let Some(pause) = self.pause.take() {
                tokio::time::sleep(pause).await;
            }
            // kube bounds a silent watch, but not a silent list.
            let deadline = if self.listing { PAGE_DEADLINE } else { Duration::MAX };
            match tokio::time::timeout(deadline, self.events.next()).await {
                Ok(Some(Ok(event))) => return self.translate(event),
                Ok(Some(Err(error))) => {
                    let is_missing = is_missing_definition::<K>(&error);
                    self.recover(&describe(error));
                    if is_missing {
                        return Change::Listed;
                    }
                }
                Ok(None) => self.recover("the watch ended"),
                Err(_) if self.listing => self.recover("the list did not arrive"),
                Err(_) => {}
            }
        }
    }

    fn translate(&mut self, event: watcher::Event<DeserializeGuard<K>>) -> Change<K> {
        match event {
            watcher::Event::Init => {
                self.listing = true;
                Change::Listing
            }
            watcher::Event::InitDone => {
                self.listing = false;
                Change::Listed
            }
            watcher::Event::InitApply(object) | watcher::Event::Apply(object) => {
                if let Err(invalid) = &object.0 {
                    let name = invalid.metadata.name.as_deref();
                    tracing::warn!(kind = %K::kind(&()), name, error = invalid.error, "cannot decode an object");
                }
                Change::Applied(object.0)
            }
            watcher::Event::Delete(object) => Change::Deleted(Box::new(object.meta().clone())),
        }
    }

    /// One accident resumes where it was. A second starts from a fresh list, which also cures a resource version
    /// that a restored API server has never reached.
    fn recover(&mut self, cause: &str) {
        let earlier = self.failures.filter(|(_, last)| last.elapsed() < CALM).map_or(0, |(count, _)| count);
        self.failures = Some((earlier.saturating_add(1), Instant::now()));
        tracing::warn!(kind = %K::kind(&()), cause, "a watch failed; trying again");
        Self::failure_counter().increment(1);
        if self.listing || earlier > 0 {
            self.events = watcher(self.api.clone(), self.config.clone()).boxed();
            self.listing = true;
        }
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_PAUSE);
        // Spread out, so that a fleet of agents does not return to a restarted API server in step.
        self.pause = Some(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
    }
}

fn describe(error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => CallError::from(error).to_string(),
        WatchError(status) => CallError::Refused(status).to_string(),
        other => other.to_string(),
    }
}

/// Where one of our custom resources is not installed, there are no such objects.
fn is_missing_definition<K: Watched>(error: &watcher::Error) -> bool {
    K::group(&()) == GROUP
        && matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[derive(Default)]
    struct Copy {
        known: Option<Arc<BTreeMap<String, Arc<bool>>>>,
        listing: Option<BTreeMap<String, Arc<bool>>>,
    }

    impl Copy {
        fn see(&mut self, change: Change<ConfigMap>) -> bool {
            apply(&mut self.known, &mut self.listing, change, |object| Some(object.is_ok()))
        }

        fn uids(&self) -> Option<Vec<&str>> {
            self.known.as_ref().map(|known| known.keys().map(String::as_str).collect())
        }
    }

    fn meta(uid: &str) -> ObjectMeta {
        ObjectMeta { uid: Some(uid.into()), ..Default::default() }
    }

    fn applied(uid: &str) -> Change<ConfigMap> {
        Change::Applied(Ok(ConfigMap { metadata: meta(uid), ..Default::default() }))
    }

    #[test]
    fn a_list_that_breaks_off_makes_nothing_look_gone() {
        let mut copy = Copy::default();
        copy.see(Change::Listing);
        copy.see(applied("a"));
        assert_eq!(copy.uids(), None);
        copy.see(Change::Listed);
        for change in [Change::Listing, applied("b"), Change::Listing, applied("c")] {
            assert!(!copy.see(change));
        }
        assert_eq!(copy.uids(), Some(vec!["a"]));
        copy.see(Change::Listed);
        assert_eq!(copy.uids(), Some(vec!["c"]));
    }

    #[test]
    fn only_a_real_change_wakes_readers() {
        let mut copy = Copy::default();
        copy.see(Change::Listed);
        assert!(copy.see(applied("a")));
        assert!(!copy.see(applied("a")));
        assert!(copy.see(Change::Applied(Err(InvalidObject { error: "bad".into(), metadata: meta("a") }))));
        assert!(copy.see(Change::Deleted(Box::new(meta("a")))));
        assert_eq!(copy.uids(), Some(vec![]));
    }
}
