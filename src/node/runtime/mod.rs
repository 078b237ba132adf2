//! A client of the container runtime.

mod hook;
mod inventory;
mod listings;
mod stop;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bailiff_core::{eviction::NO_RUNTIME, model::PodUid};
use futures::{
    FutureExt,
    future::{BoxFuture, select_ok},
};
use tonic::transport::{Channel, Endpoint};

pub use self::inventory::Inventory;
#[cfg(test)]
pub use self::inventory::Listed;
use self::proto::{
    ContainerFilter, ContainerState, ExecSyncRequest, ListContainersRequest, StopContainerRequest,
    runtime_service_client::RuntimeServiceClient,
};
use self::{hook::Hook, listings::Listings};

#[allow(clippy::enum_variant_names, reason = "the names are the protocol's")]
mod proto {
    tonic::include_proto!("runtime.v1");
}

/// Below the host's root.
const KNOWN_SOCKETS: [&str; 3] =
    ["run/containerd/containerd.sock", "run/crio/crio.sock", "run/k3s/containerd/containerd.sock"];
const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";
const LIST_DEADLINE: Duration = Duration::from_secs(3);
/// Beyond the grace. containerd never sends SIGKILL if the call is cancelled before that is over.
const STOP_MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error("{NO_RUNTIME}")]
    NoSocket,
    #[error("the runtime at {0} has no container of this pod")]
    UnknownPod(PathBuf),
    #[error("the runtime at {0} did not answer in time")]
    TimedOut(PathBuf),
    #[error("the runtime at {0} failed: {1}")]
    Failed(PathBuf, String),
}

/// The sockets on which the node's runtime may be.
#[derive(Clone, Debug)]
pub struct Runtime {
    sockets: Arc<[PathBuf]>,
    /// Kept open, so that a kill does not begin with a handshake. Each connects again when its runtime has restarted.
    channels: Arc<Mutex<BTreeMap<PathBuf, Channel>>>,
    listed: Listings<Result<(Connection, Vec<Running>), RuntimeError>>,
}

#[derive(Clone, Debug)]
pub(super) struct Running {
    pub id: String,
    pub name: String,
    pub hook: Option<Hook>,
}

#[derive(Clone)]
pub(super) struct Connection {
    socket: PathBuf,
    client: RuntimeServiceClient<Channel>,
}

impl Runtime {
    /// A path, with or without `unix://`.
    pub fn at(endpoint: &str) -> Self {
        Self::among([endpoint.strip_prefix("unix://").unwrap_or(endpoint).into()])
    }

    /// containerd, CRI-O or k3s, below `host_root` or, for an agent that runs on the host itself, below `/`.
    pub fn discover(host_root: &Path) -> Self {
        let root = if host_root.join("run").is_dir() { host_root } else { Path::new("/") };
        Self::among(KNOWN_SOCKETS.map(|socket| root.join(socket)))
    }

    fn among(sockets: impl Into<Arc<[PathBuf]>>) -> Self {
        Self { sockets: sockets.into(), channels: Arc::default(), listed: Listings::default() }
    }

    pub fn present_sockets(&self) -> Vec<&Path> {
        self.sockets.iter().map(PathBuf::as_path).filter(|socket| socket.exists()).collect()
    }

    /// Whether any of the sockets has a runtime behind it.
    pub async fn ping(&self) -> Result<(), RuntimeError> {
        let mut outcome = Err(RuntimeError::NoSocket);
        for socket in self.present_sockets() {
            outcome = match within(LIST_DEADLINE, socket, self.list(socket, &"none".into())).await {
                Ok(_) | Err(RuntimeError::UnknownPod(_)) => return Ok(()),
                Err(error) => Err(error),
            };
        }
        outcome
    }

    /// The runtime that knows this pod, and the pod's running containers. A node may have two runtimes (Docker's
    /// beside k3s's), so each call asks them all.
    pub(super) async fn find(&self, pod: &PodUid) -> Result<(Connection, Vec<Running>), RuntimeError> {
        self.first_answer(|socket| self.list(socket, pod).boxed()).await
    }

    async fn list(&self, socket: &Path, pod: &PodUid) -> Result<(Connection, Vec<Running>), RuntimeError> {
        let kept = self.channels().get(socket).cloned();
        let channel = match kept {
            Some(channel) => channel,
            None => {
                let channel = connect(socket).await?;
                self.channels().insert(socket.into(), channel.clone());
                channel
            }
        };
        list(channel, socket, pod).await
    }

    fn channels(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Channel>> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks every socket at once. If all fail, the error is the last one's.
    async fn first_answer<'a, T: 'a>(
        &'a self,
        ask: impl Fn(&'a Path) -> BoxFuture<'a, Result<T, RuntimeError>>,
    ) -> Result<T, RuntimeError> {
        let attempts: Vec<_> = (self.present_sockets().into_iter())
            .map(|socket| within(LIST_DEADLINE, socket, ask(socket)).boxed())
            .collect();
        if attempts.is_empty() {
            return Err(RuntimeError::NoSocket);
        }
        Ok(select_ok(attempts).await?.0)
    }
}

impl Connection {
    /// Returns the command's exit code.
    pub async fn exec(&self, container: &Running, command: &[String], limit: Duration) -> Result<i32, RuntimeError> {
        let timeout = limit.as_secs().max(1).try_into().unwrap_or(i64::MAX);
        let request = ExecSyncRequest { container_id: container.id.clone(), cmd: command.into(), timeout };
        within(limit, &self.socket, async {
            let reply = self.client.clone().exec_sync(request).await;
            Ok(reply.map_err(|status| failed(&self.socket, status.message()))?.into_inner().exit_code)
        })
        .await
    }

    pub async fn stop(&self, container: &Running, grace: Duration) -> Result<(), RuntimeError> {
        let timeout = whole_seconds(grace).try_into().unwrap_or(i64::MAX);
        let request = StopContainerRequest { container_id: container.id.clone(), timeout };
        within(grace + STOP_MARGIN, &self.socket, async {
            match self.client.clone().stop_container(request).await {
                Err(status) if status.code() != tonic::Code::NotFound => Err(failed(&self.socket, status.message())),
                _ => Ok(()),
            }
        })
        .await
    }
}

async fn connect(socket: &Path) -> Result<Channel, RuntimeError> {
    let endpoint = Endpoint::try_from(format!("unix://{}", socket.display())).map_err(|error| failed(socket, error))?;
    endpoint.connect().await.map_err(|error| failed(socket, anyhow::Error::from(error).root_cause()))
}

async fn list(channel: Channel, socket: &Path, pod: &PodUid) -> Result<(Connection, Vec<Running>), RuntimeError> {
    let mut client = RuntimeServiceClient::new(channel);
    let filter = ContainerFilter { label_selector: [(POD_UID_LABEL.into(), pod.to_string())].into() };
    let reply = client.list_containers(ListContainersRequest { filter: Some(filter) }).await;
    let mut containers = reply.map_err(|status| failed(socket, status.message()))?.into_inner().containers;
    // Checked again here: a runtime that ignored the filter would have us stop the whole node.
    containers.retain(|container| container.labels.get(POD_UID_LABEL).is_some_and(|uid| uid == pod.as_str()));
    if containers.is_empty() {
        return Err(RuntimeError::UnknownPod(socket.into()));
    }
    let running = (containers.into_iter())
        .filter(|each| matches!(each.state(), ContainerState::ContainerRunning | ContainerState::ContainerUnknown))
        .map(|each| Running {
            hook: Hook::of(&each.annotations),
            id: each.id,
            name: each.metadata.unwrap_or_default().name,
        });
    Ok((Connection { socket: socket.into(), client }, running.collect()))
}

/// The runtime counts whole seconds; to the nearest, so that 1 s less a moment still means a SIGTERM.
fn whole_seconds(grace: Duration) -> u64 {
    (grace + Duration::from_millis(500)).as_secs()
}

async fn within<T>(
    deadline: Duration,
    socket: &Path,
    call: impl Future<Output = Result<T, RuntimeError>>,
) -> Result<T, RuntimeError> {
    tokio::time::timeout(deadline, call).await.unwrap_or_else(|_| Err(RuntimeError::TimedOut(socket.into())))
}

fn failed(socket: &Path, cause: impl ToString) -> RuntimeError {
    RuntimeError::Failed(socket.into(), cause.to_string())
}

#[cfg(test)]
mod tests {
    use bailiff_core::{
        eviction::{Order, Reply},
        testing::fixtures::pod,
    };
    use futures::StreamExt;
    use tokio::net::UnixListener;
    use tokio_stream::wrappers::UnixListenerStream;
    use tonic::{Request, Response, Status, transport::Server};

    use super::{
        proto::{runtime_service_server::*, *},
        *,
    };

    /// Ignores filters, and has one running container for each of its pods.
    struct StandIn(&'static [&'static str]);

    #[tonic::async_trait]
    impl RuntimeService for StandIn {
        async fn list_containers(
            &self,
            _: Request<ListContainersRequest>,
        ) -> Result<Response<ListContainersResponse>, Status> {
            let container = |&uid: &&str| Container {
                id: format!("of-{uid}"),
                state: ContainerState::ContainerRunning.into(),
                labels: [(POD_UID_LABEL.into(), uid.into())].into(),
                ..Default::default()
            };
            Ok(Response::new(ListContainersResponse { containers: self.0.iter().map(container).collect() }))
        }

        async fn stop_container(
            &self,
            _: Request<StopContainerRequest>,
        ) -> Result<Response<StopContainerResponse>, Status> {
            Err(Status::not_found("no such container"))
        }

        async fn exec_sync(&self, _: Request<ExecSyncRequest>) -> Result<Response<ExecSyncResponse>, Status> {
            Err(Status::not_found("no such container"))
        }
    }

    fn listen(root: &Path, socket: &str) -> UnixListener {
        let path = root.join(socket);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        UnixListener::bind(path).unwrap()
    }

    fn serve(listener: UnixListener, pods: &'static [&'static str]) {
        let service = RuntimeServiceServer::new(StandIn(pods));
        tokio::spawn(Server::builder().serve_with_incoming(service, UnixListenerStream::new(listener)));
    }

    #[tokio::test]
    async fn each_known_socket_is_found_beside_a_silent_and_an_unrelated_runtime() {
        for turn in 0..KNOWN_SOCKETS.len() {
            let root = tempfile::tempdir().unwrap();
            let mut sockets = KNOWN_SOCKETS;
            sockets.rotate_left(turn);
            serve(listen(root.path(), sockets[0]), &["victim", "neighbour"]);
            serve(listen(root.path(), sockets[1]), &["stranger"]);
            let _silent = listen(root.path(), sockets[2]);

            let (connection, running) = Runtime::discover(root.path()).find(&"victim".into()).await.unwrap();
            assert_eq!(connection.socket, root.path().join(sockets[0]));
            assert_eq!(running.iter().map(|each| each.id.as_str()).collect::<Vec<_>>(), ["of-victim"]);
            assert!(connection.stop(&running[0], Duration::ZERO).await.is_ok(), "a vanished container is stopped");
        }
    }

    #[tokio::test]
    async fn a_stop_uses_the_list_of_the_dry_run_before_it_once() {
        let (root, pod) = (tempfile::tempdir().unwrap(), pod("victim", "metadata: {uid: victim}"));
        serve(listen(root.path(), KNOWN_SOCKETS[0]), &["victim"]);
        let runtime = Runtime::discover(root.path());
        let order = |dry_run| Order {
            pod: pod.clone(),
            grace: Duration::ZERO,
            reason: String::new(),
            runs_hooks: false,
            dry_run,
        };
        let listed = runtime.stop_containers(&order(true)).await;
        assert!(matches!(&listed, Reply::Stopped(names) if names.len() == 1), "{listed:?}");

        // Only the connection that is already open can reach the runtime now.
        std::fs::remove_file(root.path().join(KNOWN_SOCKETS[0])).unwrap();
        assert_eq!(runtime.stop_containers(&order(false)).await, listed);
        assert_eq!(runtime.stop_containers(&order(false)).await, Reply::runtime_failed(NO_RUNTIME));
    }

    #[tokio::test]
    async fn one_connection_serves_every_call_until_the_runtime_restarts() {
        let root = tempfile::tempdir().unwrap();
        let runtime = Runtime::among([root.path().join(KNOWN_SOCKETS[0])]);
        for (pods, is_asked_while_down) in [(&["first"], false), (&["second"], true), (&["third"], false)] {
            let only_one = UnixListenerStream::new(listen(root.path(), KNOWN_SOCKETS[0])).take(1);
            let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
            let server = tokio::spawn(Server::builder().serve_with_incoming_shutdown(
                RuntimeServiceServer::new(StandIn(pods)),
                only_one.chain(futures::stream::pending()),
                stopped.map(drop),
            ));
            assert_eq!(runtime.find(&pods[0].into()).await.unwrap().1.len(), 1);
            runtime.ping().await.unwrap();

            drop(stop);
            server.await.unwrap().unwrap();
            if is_asked_while_down {
                assert!(matches!(runtime.ping().await, Err(RuntimeError::Failed(..))));
            }
            std::fs::remove_file(root.path().join(KNOWN_SOCKETS[0])).unwrap();
        }
    }

    #[tokio::test]
    async fn a_pod_that_no_runtime_knows_is_an_error_and_not_an_empty_list() {
        let root = tempfile::tempdir().unwrap();
        serve(listen(root.path(), KNOWN_SOCKETS[0]), &["stranger"]);
        let found = Runtime::discover(root.path()).find(&"victim".into()).await;
        assert!(matches!(found, Err(RuntimeError::UnknownPod(_))));
        assert!(matches!(Runtime::among([]).find(&"victim".into()).await, Err(RuntimeError::NoSocket)));
    }
}
