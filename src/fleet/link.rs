//! The connection to one workload cluster: opened from its Secret, probed, and opened again when it fails.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::StatusCode;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Backoff, Cache, Cluster, Connection, FleetNotice, Node, Notice, RequestError, Server, Source, Version, kubeconfig,
};

const RECONNECT: Backoff = Backoff::millis(200, 8_000);
const PROBE_EVERY: Backoff = Backoff::millis(30_000, 30_000);
const PROBE_DEADLINE: Duration = Duration::from_secs(8);
/// A session that fails sooner than this counts as never having worked.
const STEADY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Link {
    /// The first attempt is under way, so nothing is known yet.
    Connecting,
    Up(Arc<Session>),
    Down(Outage),
}

impl Link {
    pub fn session(&self) -> Option<&Arc<Session>> {
        if let Self::Up(session) = self { Some(session) } else { None }
    }
}

/// A working connection. A new Secret or a failure makes a new one, and watches on the old should move to it.
pub struct Session {
    /// Fenced by the cluster's shard.
    pub client: kube::Client,
    pub server_version: String,
    /// Present where a ScheduledMachine names the cluster.
    pub nodes: Option<Cache<Node>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub reason: OutageReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum OutageReason {
    SecretMissing,
    KubeconfigRefused,
    Unauthorized,
    Forbidden,
    Unreachable,
}

impl From<RequestError> for Outage {
    fn from(error: RequestError) -> Self {
        let (reason, advice) = match error.code() {
            Some(StatusCode::UNAUTHORIZED) => (OutageReason::Unauthorized, "; the credential is expired or revoked"),
            Some(StatusCode::FORBIDDEN) => (OutageReason::Forbidden, "; bind the kubeconfig's user to rota-workload"),
            _ => (OutageReason::Unreachable, ""),
        };
        Self { reason, message: format!("{error}{advice}") }
    }
}

/// Where a kubeconfig is kept, in the cluster's own namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretName {
    pub name: String,
    pub key: Option<String>,
}

/// Everything that a session is made from. When it changes, the session is made anew.
#[derive(PartialEq)]
pub(super) struct Target {
    pub(super) secret: SecretName,
    pub(super) secret_version: Option<Version>,
    pub(super) nodes: bool,
}

impl Cluster {
    pub(super) async fn stay_connected(&self) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        loop {
            let target = self.target();
            tokio::select! {
                never = self.connect_to(&target) => match never {},
                _ = pokes.wait_for(|()| self.target() != target) => {}
            }
        }
    }

    async fn connect_to(&self, target: &Target) -> Infallible {
        let config = match self.settings(target).await {
            Ok(config) => config,
            Err(outage) => {
                self.set_link(Link::Down(outage));
                return std::future::pending().await;
            }
        };
        let mut failures = 0;
        let mut flaky = false;
        loop {
            let outage = match self.open(&config, target, flaky).await {
                Ok(session) => {
                    self.set_link(Link::Up(session.clone()));
                    let opened = Instant::now();
                    let error = session.failure().await;
                    flaky = opened.elapsed() < STEADY;
                    if !flaky {
                        // One dropped connection is no outage: it takes a failed attempt to make one.
                        failures = 0;
                        continue;
                    }
                    error.into()
                }
                Err(outage) => outage,
            };
            self.set_link(Link::Down(outage));
            failures += 1;
            sleep(RECONNECT.jittered(failures)).await;
        }
    }

    async fn settings(&self, target: &Target) -> Result<kube::Config, Outage> {
        let SecretName { name, key } = &target.secret;
        let missing = |message| Outage { reason: OutageReason::SecretMissing, message };
        let secret = if target.secret_version.is_some() { self.fetch_secret(name).await } else { None };
        let data = secret.ok_or_else(|| missing(format!("there is no Secret {name}")))?.data.unwrap_or_default();
        let keys = kubeconfig::keys(key.as_deref());
        let bytes = keys.iter().find_map(|key| data.get(*key));
        let bytes = bytes.ok_or_else(|| missing(format!("Secret {name} has no key {}", keys.join(" or "))))?;
        kubeconfig::parse(&bytes.0)
            .and_then(|parsed| kubeconfig::settings(&parsed, &self.shared.settings.allowed_exec))
            .map_err(|error| Outage {
                reason: OutageReason::KubeconfigRefused,
                message: format!("Secret {name}: {error}"),
            })
    }

    /// Trouble with the management cluster says nothing about this one, so it is waited out.
    async fn fetch_secret(&self, name: &str) -> Option<core::Secret> {
        let secrets = Api::<core::Secret>::namespaced(self.shared.reader.clone(), self.key.namespace());
        let mut failures = 0;
        loop {
            let turn = self.shared.turns.acquire().await;
            match secrets.get_opt(name).await.map_err(RequestError::from) {
                Ok(secret) => return secret,
                Err(error) => tracing::warn!(cluster = %self.key, %error, "could not read the kubeconfig Secret"),
            }
            drop(turn);
            failures += 1;
            sleep(RECONNECT.jittered(failures)).await;
        }
    }

    async fn open(&self, config: &kube::Config, target: &Target, flaky: bool) -> Result<Arc<Session>, Outage> {
        let (config, counts) = (config.clone(), self.shared.requests.clone());
        let runs_plugin = config.auth_info.exec.is_some();
        let connect = move || Connection::new(&config, Server::Workload, counts);
        let connection = if runs_plugin { tokio::task::spawn_blocking(connect).await } else { Ok(connect()) };
        let connection = connection.ok().and_then(Result::ok).ok_or_else(|| Outage {
            reason: OutageReason::KubeconfigRefused,
            message: format!(
                "Secret {}: its certificates, key or credential plugin cannot be used",
                target.secret.name
            ),
        })?;
        let client = connection.client(self.tenure.fence());
        let server_version = probe(&client).await?;
        let nodes = target.nodes.then(|| self.watch_nodes(&client));
        if let Some(nodes) = &nodes {
            let settled = async {
                nodes.listed().await;
                if flaky {
                    sleep(STEADY).await;
                }
            };
            tokio::select! {
                () = settled => {}
                error = nodes.failed() => return Err(error.into()),
            }
        }
        Ok(Arc::new(Session { client, server_version, nodes }))
    }

    fn watch_nodes(&self, client: &kube::Client) -> Cache<Node> {
        let (listeners, cluster) = (self.shared.listeners.clone(), self.key.clone());
        Source::of::<core::Node>(client).watch(Node::project, move |notice| {
            if let Notice::Changed(change) = notice {
                listeners.tell(&FleetNotice::Node(cluster.clone(), change.key.name));
            }
        })
    }
}

impl Session {
    /// Waits until a probe or the Node watch fails.
    async fn failure(&self) -> RequestError {
        let probes = async {
            loop {
                sleep(PROBE_EVERY.jittered(1)).await;
                match probe(&self.client).await {
                    Ok(version) if version == self.server_version => {}
                    Ok(_) => return RequestError::Transport("the server was upgraded".into()),
                    Err(error) => return error,
                }
            }
        };
        match &self.nodes {
            Some(nodes) => tokio::select! { error = probes => error, error = nodes.failed() => error },
            None => probes.await,
        }
    }
}

async fn probe(client: &kube::Client) -> Result<String, RequestError> {
    let late = |_| RequestError::Transport(format!("no answer in {} s", PROBE_DEADLINE.as_secs()));
    let info = timeout(PROBE_DEADLINE, client.apiserver_version()).await.map_err(late)??;
    Ok(info.git_version.chars().filter(char::is_ascii_graphic).take(64).collect())
}
