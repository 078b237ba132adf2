//! A config file that is read again when it changes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bailiff_core::{
    config::Problem,
    metrics::{self, ScrapeTimeMetrics},
    model::text::short_hash,
};
use futures::{Stream, stream};
use tokio::sync::watch;

use super::read_file;

/// The file is compared by content. A ConfigMap update is a symlink swap, which a watch on the file would miss.
/// The kubelet takes up to a minute and a half to deliver one, and each check wakes an idle daemon.
const CHECK_PERIOD: Duration = Duration::from_secs(4);
/// An editor that writes in place leaves half a file for an instant, and half a file may be valid.
const SETTLE: Duration = Duration::from_millis(100);

/// A good file, and what it means.
pub struct Version<T> {
    pub config: Arc<T>,
    pub bytes: Vec<u8>,
}

/// The config in force.
struct Active<T> {
    config: Arc<T>,
    bytes: Vec<u8>,
    hash: String,
    /// Why the file on disk is not the one in force.
    rejected: Option<Problem>,
}

impl<T> Active<T> {
    fn new(bytes: Vec<u8>, parse: fn(&[u8]) -> Result<T, Problem>) -> Result<Self, Problem> {
        Ok(Self { config: Arc::new(parse(&bytes)?), hash: short_hash(&bytes), bytes, rejected: None })
    }
}

pub struct Reloader<T> {
    path: PathBuf,
    parse: fn(&[u8]) -> Result<T, Problem>,
    seen: Result<Vec<u8>, Problem>,
    active: watch::Sender<Active<T>>,
}

impl<T: Send + Sync + 'static> Reloader<T> {
    pub fn open(path: &Path, parse: fn(&[u8]) -> Result<T, Problem>) -> Result<Self, Problem> {
        Self::open_or(path, parse, None)
    }

    /// If the file is bad, `last_good` is put in force as if the file had been edited since.
    pub fn open_or(
        path: &Path,
        parse: fn(&[u8]) -> Result<T, Problem>,
        last_good: Option<Vec<u8>>,
    ) -> Result<Self, Problem> {
        let seen = read_file(path);
        let active = seen.clone().and_then(|bytes| Active::new(bytes, parse)).or_else(|problem| {
            let earlier = last_good.and_then(|bytes| Active::new(bytes, parse).ok()).ok_or_else(|| problem.clone())?;
            tracing::error!(%problem, "the configuration is rejected; the node's last good one is in force");
            Ok::<_, Problem>(Active { rejected: Some(problem), ..earlier })
        })?;
        Ok(Self { path: path.into(), parse, seen, active: watch::Sender::new(active) })
    }

    pub fn config(&self) -> Arc<T> {
        self.active.borrow().config.clone()
    }

    /// The file as it was last read.
    pub fn version(&self) -> Result<Version<T>, Problem> {
        let Active { config, bytes, rejected, .. } = &*self.active.borrow();
        rejected.clone().map_or_else(|| Ok(Version { config: config.clone(), bytes: bytes.clone() }), Err)
    }

    pub fn hash(&self) -> String {
        self.active.borrow().hash.clone()
    }

    pub fn metrics(&self) -> ScrapeTimeMetrics {
        let active = self.active.subscribe();
        Box::new(move || {
            let active = active.borrow();
            metrics::config_info(active.hash.clone()).set(1);
            metrics::config_rejected().set(u8::from(active.rejected.is_some()));
        })
    }

    /// Each new version of the file, or why it was rejected.
    pub fn edits(self) -> impl Stream<Item = Result<Version<T>, Problem>> {
        stream::unfold(self, async |mut file| Some((file.next_edit().await.and_then(|()| file.version()), file)))
    }

    /// Waits for the file to change, and puts it in force. A bad file leaves the last good one in force.
    async fn next_edit(&mut self) -> Result<(), Problem> {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            let read = read_file(&self.path);
            if read == self.seen {
                continue;
            }
            tokio::time::sleep(SETTLE).await;
            if read == read_file(&self.path) {
                self.seen = read;
                return self.adopt();
            }
        }
    }

    fn adopt(&self) -> Result<(), Problem> {
        let parsed = self.seen.clone().and_then(|bytes| Active::new(bytes, self.parse));
        let outcome = if parsed.is_ok() { "applied" } else { "rejected" };
        metrics::config_reloads(outcome).increment(1);
        match parsed {
            Ok(active) => {
                tracing::info!(hash = active.hash, "a new configuration is in force");
                self.active.send_replace(active);
                Ok(())
            }
            Err(problem) => {
                tracing::error!(%problem, "the new configuration is rejected; the last good one stays in force");
                self.active.send_modify(|active| active.rejected = Some(problem.clone()));
                Err(problem)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, fs};

    use super::*;

    #[test]
    fn a_bad_file_at_the_start_gives_way_only_to_a_last_good_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open = |text: &str, last_good: Option<&str>| {
            fs::write(file.path(), text).unwrap();
            let opened = Reloader::<BTreeMap<String, u8>>::open_or(
                file.path(),
                bailiff_core::config::parse,
                last_good.map(Into::into),
            );
            opened.ok().map(|it| (it.config()["a"], it.version().is_ok()))
        };
        assert_eq!(open("a: 2", Some("a: 1")), Some((2, true)));
        assert_eq!(open("a: two", Some("a: 1")), Some((1, false)));
        assert_eq!([open("a: two", None), open("a: two", Some("a: one"))], [None, None]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_bad_or_missing_file_keeps_the_last_good_one_until_it_is_mended() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("config.yaml");
        fs::write(&path, "a: 1").unwrap();
        let mut reloader = Reloader::<BTreeMap<String, u8>>::open(&path, bailiff_core::config::parse).unwrap();
        let active = reloader.active.subscribe();
        let first_hash = active.borrow().hash.clone();

        fs::write(&path, "").unwrap();
        assert!(reloader.next_edit().await.is_err());
        fs::remove_file(&path).unwrap();
        assert!(reloader.next_edit().await.is_err());
        assert_eq!((active.borrow().config["a"], &active.borrow().hash), (1, &first_hash));
        assert!(crate::telemetry::render_now(&[], &[reloader.metrics()]).contains("bailiff_config_rejected 1"));

        fs::write(&path, "a: 2").unwrap();
        reloader.next_edit().await.unwrap();
        assert_eq!((active.borrow().config["a"], &active.borrow().rejected), (2, &None));
        assert_ne!(active.borrow().hash, first_hash);
    }
}
