//! Watches, and the caches that they keep current.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};

use futures::channel::oneshot;
use kube_core::Resource;

use super::{Effect, Effects};
pub use super::{
    feed::{Change, Feed, Selection, Watch, Watched},
    guarded::Decoded,
};

pub type ByUid<Uid, T> = Arc<BTreeMap<Uid, Arc<T>>>;

/// The selected objects by UID. Dropping it ends the watch.
pub struct Cache<Uid, T> {
    store: Rc<RefCell<Store<Uid, T>>>,
    _open: oneshot::Receiver<()>,
}

struct Store<Uid, T> {
    known: Option<ByUid<Uid, T>>,
    /// A list is gathered aside and swapped in whole: half a list would make pods look gone.
    listing: Option<BTreeMap<Uid, Arc<T>>>,
    revision: u64,
}

impl Effects {
    /// Keeps each object as `convert` makes it. A change that converts to the same value is no change.
    pub fn watch<K, Uid, T>(&self, selection: Selection, convert: fn(Decoded<K>) -> Option<T>) -> Cache<Uid, T>
    where
        K: Watched,
        Feed<K>: Into<Watch>,
        Uid: From<String> + Ord + Clone + 'static,
        T: PartialEq + 'static,
    {
        let store = Rc::new(RefCell::new(Store { known: None, listing: None, revision: 0 }));
        let (fed, (open, _open)) = (store.clone(), oneshot::channel());
        let apply = Box::new(move |change| fed.borrow_mut().apply(change, convert));
        self.outbox.push(Effect::Watch(Feed { selection, apply, open }.into()));
        Cache { store, _open }
    }
}

impl<Uid, T> Cache<Uid, T> {
    /// `None` until the first list has arrived; afterwards the last known state, however old.
    pub fn get(&self) -> Option<ByUid<Uid, T>> {
        self.store.borrow().known.clone()
    }

    pub fn values(&self) -> Option<Vec<Arc<T>>> {
        Some(self.store.borrow().known.as_ref()?.values().cloned().collect())
    }

    /// Rises with each change, from 0 before the first list.
    pub fn revision(&self) -> u64 {
        self.store.borrow().revision
    }
}

impl<Uid: From<String> + Ord + Clone, T: PartialEq> Store<Uid, T> {
    fn apply<K: Resource>(&mut self, change: Change<K>, convert: fn(Decoded<K>) -> Option<T>) -> bool {
        let before = self.revision;
        match change {
            Change::Listing => self.listing = Some(BTreeMap::new()),
            Change::Listed => {
                self.known = Some(Arc::new(self.listing.take().unwrap_or_default()));
                self.revision += 1;
            }
            Change::Applied(object) => {
                let uid = object.as_ref().map_or_else(|invalid| &invalid.metadata, K::meta).uid.clone();
                self.set(uid, convert(object));
            }
            Change::Deleted(meta) => self.set(meta.uid, None),
        }
        self.revision != before
    }

    fn set(&mut self, uid: Option<String>, value: Option<T>) {
        let uid = Uid::from(uid.unwrap_or_default());
        let objects = match (&mut self.listing, &mut self.known) {
            (Some(listing), _) => listing,
            (None, Some(known)) if known.get(&uid).map(Arc::as_ref) != value.as_ref() => {
                self.revision += 1;
                Arc::make_mut(known)
            }
            (None, _) => return,
        };
        match value {
            Some(value) => objects.insert(uid, Arc::new(value)),
            None => objects.remove(&uid),
        };
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1 as core;
    use kube_core::{ObjectMeta, error_boundary::InvalidObject};

    use super::*;

    fn watch() -> (Cache<String, bool>, Feed<core::Pod>) {
        let effects = Effects::default();
        let cache = effects.watch(Selection::default(), |pod: Decoded<core::Pod>| Some(pod.is_ok()));
        let Some(Effect::Watch(Watch::Pods(feed))) = effects.outbox.take().pop() else { panic!("no watch") };
        (cache, feed)
    }

    fn uids(cache: &Cache<String, bool>) -> Option<String> {
        cache.get().map(|known| known.keys().cloned().collect())
    }

    fn meta(uid: &str) -> ObjectMeta {
        ObjectMeta { uid: Some(uid.into()), ..Default::default() }
    }

    fn applied(uid: &str) -> Change<core::Pod> {
        Change::Applied(Ok(core::Pod { metadata: meta(uid), ..Default::default() }))
    }

    #[test]
    fn a_list_that_breaks_off_makes_nothing_look_gone() {
        let (cache, Feed { mut apply, .. }) = watch();
        apply(Change::Listing);
        apply(applied("a"));
        assert_eq!(uids(&cache), None);
        apply(Change::Listed);
        for change in [Change::Listing, applied("b"), Change::Listing, applied("c")] {
            assert!(!apply(change));
        }
        assert_eq!(uids(&cache).unwrap(), "a");
        apply(Change::Listed);
        assert_eq!(uids(&cache).unwrap(), "c");
    }

    #[test]
    fn only_a_real_change_asks_for_a_step() {
        let (cache, Feed { mut apply, .. }) = watch();
        apply(Change::Listed);
        assert!(apply(applied("a")));
        assert!(!apply(applied("a")));
        assert!(apply(Change::Applied(Err(InvalidObject { error: "bad".into(), metadata: meta("a") }))));
        assert!(apply(Change::Deleted(Box::new(meta("a")))));
        assert_eq!(uids(&cache).unwrap(), "");
    }

    #[test]
    fn dropping_the_cache_ends_the_watch() {
        let (cache, feed) = watch();
        assert!(!feed.open.is_canceled());
        drop(cache);
        assert!(feed.open.is_canceled());
    }
}
