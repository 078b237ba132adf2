//! Watches that recover by themselves.

use std::{future::ready, time::Duration};

use bailiff_core::{
    api::GROUP,
    backoff::Exponential,
    effects::{
        CallError, Guarded, Selection,
        watch::{self, Change, Feed, Watched},
    },
    metrics,
};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream, LocalBoxStream},
};
use kube::{
    Api, Client, Resource,
    api::{WatchEvent, WatchParams},
    core::NamespaceResourceScope,
    runtime::watcher,
};
use tokio::time::Instant;

use super::client::{call, call_error};

/// Seconds after which the server ends a watch. One that stays silent for 5 s more is dead, and is opened anew.
const WATCH_SECONDS: u32 = 45;
const PAGE_DEADLINE: Duration = Duration::from_secs(30);
const REOPEN_AFTER: Duration = Duration::from_secs(2);
const RETRIES: Exponential = Exponential { first: Duration::from_millis(200), longest: Duration::from_secs(8) };
/// A failure this long after the last one is taken as a new accident, not as more of the same outage.
const CALM: Duration = Duration::from_secs(60);

/// Fills a controller's cache until that is dropped. Each item is a change that the controller should see.
pub fn open(client: &Client, watch: watch::Watch) -> LocalBoxStream<'static, ()> {
    use watch::Watch::{Budgets, Events, Maintenances, NodeDrains, Nodes, Pauses, Pods, Records};
    match watch {
        Pods(feed) if feed.selection.skips_list => {
            fill(changes_without_list(namespaced(client, &feed), &feed.selection), feed)
        }
        Pods(feed) => follow(namespaced(client, &feed), feed),
        Events(feed) => follow(namespaced(client, &feed), feed),
        Budgets(feed) => follow(namespaced(client, &feed), feed),
        Nodes(feed) => follow(Api::all(client.clone()), feed),
        NodeDrains(feed) => follow(Api::all(client.clone()), feed),
        Pauses(feed) => follow(Api::all(client.clone()), feed),
        Records(feed) => follow(Api::all(client.clone()), feed),
        Maintenances(feed) => follow(Api::all(client.clone()), feed),
    }
}

fn namespaced<K: Watched<Scope = NamespaceResourceScope>>(client: &Client, feed: &Feed<K>) -> Api<Guarded<K>> {
    match &feed.selection.namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    }
}

fn follow<K: Watched>(api: Api<Guarded<K>>, feed: Feed<K>) -> LocalBoxStream<'static, ()> {
    fill(changes(api, &feed.selection).boxed(), feed)
}

fn fill<K: Watched>(changes: BoxStream<'static, Change<K>>, feed: Feed<K>) -> LocalBoxStream<'static, ()> {
    let Feed { mut apply, mut open, .. } = feed;
    let wanted = changes.take_until(async move { open.cancellation().await });
    wanted.filter_map(move |change| ready(apply(change).then_some(()))).boxed_local()
}

/// Everything that happens to the selected objects. It never ends.
pub fn changes<K: Watched>(
    api: Api<Guarded<K>>,
    Selection { fields, labels, .. }: &Selection,
) -> impl Stream<Item = Change<K>> + Send + use<K> {
    let config = watcher::Config {
        field_selector: Some(fields.clone()),
        label_selector: Some(labels.clone()).filter(|labels| !labels.is_empty()),
        ..Default::default()
    };
    let watch = Watch::new(api, config.timeout(WATCH_SECONDS));
    stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) })
}

/// For [`Selection::skips_list`].
fn changes_without_list<K: Watched>(api: Api<Guarded<K>>, selection: &Selection) -> BoxStream<'static, Change<K>> {
    let params = WatchParams::default().labels(&selection.labels).disable_bookmarks();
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

struct Watch<K> {
    api: Api<Guarded<K>>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<watcher::Event<Guarded<K>>>>,
    listing: bool,
    /// Failures in the present outage, and when the last one was.
    failures: Option<(u32, Instant)>,
    pause: Option<Duration>,
}

impl<K: Watched> Watch<K> {
    fn new(api: Api<Guarded<K>>, config: watcher::Config) -> Self {
        let events = watcher(api.clone(), config.clone()).boxed();
        // A counter that first appears at 1 shows no rise.
        Self::failure_counter().increment(0);
        Self { api, config, events, listing: true, failures: None, pause: None }
    }

    fn failure_counter() -> ::metrics::Counter {
        metrics::watch_failures(K::kind(&()).into_owned())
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

    fn translate(&mut self, event: watcher::Event<Guarded<K>>) -> Change<K> {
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
        let pause = RETRIES.delay(earlier);
        // Spread out, so that a fleet of agents does not return to a restarted API server in step.
        self.pause = Some(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
    }
}

fn describe(error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => call_error(error).to_string(),
        WatchError(status) => CallError::Refused(status).to_string(),
        other => other.to_string(),
    }
}

/// Where one of our custom resources is not installed, there are no such objects.
fn is_missing_definition<K: Watched>(error: &watcher::Error) -> bool {
    K::group(&()) == GROUP
        && matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404)
}
