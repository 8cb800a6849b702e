//! The node agent: watches its host's processes, and asks for the machine back when one matches.
//!
//! The controller puts the patterns in an annotation of the Node. The agent answers in the same place: with the
//! reclaim annotations on a match, and with the time of its first clean scan, which lifts the startup taint.

mod process;
mod rules;
mod scanner;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::{convert::Infallible, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{PartialObjectMeta, Patch, PatchParams},
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use self::scanner::Scanner;
use crate::api::{agent, condition::whole_seconds, names};

const WRITE_DEADLINE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);
/// The seconds after which a watch is renewed, and so how long a dead one can go unnoticed.
const WATCH_FOR: u32 = 60;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the host's processes in /proc: {0}")]
    Proc(#[from] std::io::Error),
    #[error("only this container's processes are visible; run the agent with hostPID: true")]
    Isolated,
}

/// What the Node says.
#[derive(Clone, Default, PartialEq)]
struct Orders {
    patterns: Vec<String>,
    scanned: bool,
    requested: bool,
}

impl Orders {
    fn read(node: &PartialObjectMeta<Node>) -> Self {
        let annotation = |name: &str| node.annotations().get(name).map(String::as_str);
        Self {
            patterns: agent::patterns(annotation(names::KILL_IF_COMMANDS)),
            scanned: annotation(names::AGENT_SCANNED_AT).is_some(),
            requested: agent::is_requested(annotation(names::RECLAIM_REQUESTED)),
        }
    }
}

struct Agent {
    nodes: Api<PartialObjectMeta<Node>>,
    node: String,
    orders: watch::Sender<Orders>,
}

/// Serves the Node of this name, for as long as the host's processes can be read.
pub async fn run(client: kube::Client, node: String) -> Result<Infallible, Error> {
    if std::process::id() == 1 {
        return Err(Error::Isolated);
    }
    std::fs::read("/proc/1/cmdline")?;
    let agent = Agent { nodes: Api::all(client), node, orders: watch::Sender::default() };
    tokio::select! {
        never = agent.follow_node() => Ok(never),
        result = agent.obey() => result,
    }
}

impl Agent {
    /// While the API server is away, the last orders stand.
    async fn follow_node(&self) -> Infallible {
        let config = watcher::Config::default().fields(&format!("metadata.name={}", self.node)).timeout(WATCH_FOR);
        let mut events = watcher::watcher(self.nodes.clone(), config).boxed();
        let mut found = false;
        loop {
            match events.next().await {
                Some(Ok(Event::Init)) => found = false,
                Some(Ok(Event::InitApply(node) | Event::Apply(node))) => {
                    found = true;
                    self.take(Orders::read(&node));
                }
                Some(Ok(Event::InitDone)) if found => {}
                Some(Ok(Event::InitDone | Event::Delete(_))) => {
                    tracing::warn!(node = self.node, "the cluster has no such Node");
                    self.take(Orders::default());
                }
                failure => {
                    let error = failure.and_then(Result::err).map(|error| error.to_string());
                    tracing::warn!(error, "cannot watch the Node; trying again");
                    sleep(RETRY.mul_f64(rand::random_range(4.0..8.0))).await;
                }
            }
        }
    }

    fn take(&self, next: Orders) {
        self.orders.send_if_modified(|orders| std::mem::replace(orders, next.clone()) != next);
    }

    async fn obey(&self) -> Result<Infallible, Error> {
        let mut changes = self.orders.subscribe();
        loop {
            let orders = changes.borrow_and_update().clone();
            if orders.patterns.is_empty() || orders.requested {
                drop(changes.changed().await);
                continue;
            }
            let superseded = changes.wait_for(|now| now.patterns != orders.patterns || now.requested);
            tokio::select! {
                result = self.guard(orders.patterns.clone()) => result?,
                _ = superseded => {}
            }
        }
    }

    /// Scans until a process matches and the Node says so. The process need not outlive an outage of the API server.
    async fn guard(&self, patterns: Vec<String>) -> Result<(), Error> {
        let mut scanner = Scanner::new(patterns)?;
        let mut found = scanner.look()?;
        if found.is_none() {
            tracing::info!(node = self.node, "the host is clean; watching for processes");
        }
        let vouch = async {
            let mut changes = self.orders.subscribe();
            loop {
                drop(changes.wait_for(|orders| !orders.scanned).await);
                self.annotate(json!({names::AGENT_SCANNED_AT: whole_seconds(Timestamp::now())})).await;
                drop(changes.changed().await);
            }
        };
        let mut vouch = std::pin::pin!(vouch);
        let found = loop {
            if let Some(found) = found {
                break found;
            }
            tokio::select! {
                () = sleep(scanner::TICK) => found = scanner.look()?,
                () = &mut vouch => {}
            }
        };
        // Command lines hold passwords, so only the pattern is told.
        tracing::info!(pid = found.pid, pattern = found.pattern, "a process matches; asking for the machine back");
        let request = json!({
            names::RECLAIM_REQUESTED: "true",
            names::RECLAIM_REASON: format!("process-match: {}", found.pattern),
            names::RECLAIM_REQUESTED_AT: whole_seconds(Timestamp::now()),
        });
        self.annotate(request).await;
        // Gives the watch time to show the request, so that it is not made again.
        sleep(WRITE_DEADLINE).await;
        Ok(())
    }

    async fn annotate(&self, annotations: Value) {
        let params = PatchParams { field_manager: Some("rota-agent".into()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        loop {
            let error = match timeout(WRITE_DEADLINE, self.nodes.patch(&self.node, &params, &patch)).await {
                Ok(Ok(_)) => return,
                Ok(Err(error)) => error.to_string(),
                Err(late) => late.to_string(),
            };
            tracing::warn!(error, "cannot annotate the Node; trying again");
            sleep(RETRY).await;
        }
    }
}
