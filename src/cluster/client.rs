//! A client, and calls that always end.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use kube::{
    Api, Client, Config,
    api::{DeleteParams, Preconditions},
    config::{KubeConfigOptions, Kubeconfig},
    core::{DeserializeGuard, Status},
};

use super::watch::Watched;
use crate::model::text::{brief, printable, root_cause};

const CALL_DEADLINE: Duration = Duration::from_secs(10);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// Which cluster to talk to.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Target {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
}

impl Target {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let mut config = self.config().await?;
        // kube would retry a 429 fifteen times, hiding a blocked eviction for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        Client::try_from(config).context("cannot set up a connection to the cluster")
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("cannot use {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.context("found no cluster; pass --kubeconfig or set KUBECONFIG")?,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", printable(&.0.message, 512))]
    Refused(Box<Status>),
    #[error("the API server did not answer within {}", brief(*.0))]
    TimedOut(Duration),
    #[error("the request to the API server failed: {0}")]
    Failed(String),
}

impl CallError {
    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::TimedOut(_) | Self::Failed(_) => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The same request may succeed later.
    pub fn is_transient(&self) -> bool {
        self.code().is_none_or(|code| matches!(code, 401 | 408 | 429 | 500..))
    }
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            // kube reads any JSON body as a Status and drops the HTTP code, so a gateway's 502 arrives with code 0.
            kube::Error::Api(status) if status.code == 0 => {
                Self::Failed("something in front of it answered with an error".into())
            }
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Failed(root_cause(&other)),
        }
    }
}

/// One API request under the usual deadline. The client has none of its own.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    call_within(CALL_DEADLINE, request).await
}

pub async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    Ok(tokio::time::timeout(deadline, request).await.map_err(|_| CallError::TimedOut(deadline))??)
}

/// Deletes this cluster-scoped object and no successor of its name. Returns false if it was already gone.
pub async fn delete_by_uid<K: Watched>(client: &Client, name: &str, uid: Option<String>) -> Result<bool, CallError> {
    // The answer may be the object itself, which need not be readable.
    let api = Api::<DeserializeGuard<K>>::all(client.clone());
    let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
    match call(api.delete(name, &params)).await {
        Err(error) if error.is_not_found() => Ok(false),
        answer => answer.map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::fixtures::client_answered_by;

    #[tokio::test]
    async fn a_gateways_error_is_no_final_refusal_whatever_its_body() {
        for body in [r#"{"error": "upstream connect error"}"#, r#"{"message": "Bad Gateway"}"#, "<h1>502</h1>", ""] {
            let client = client_answered_by(move |_, _| (502, body.into()));
            assert!(call(client.apiserver_version()).await.unwrap_err().is_transient(), "{body}");
        }
    }
}
