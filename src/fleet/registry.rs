//! Keeps a cluster's WorkloadCluster: creates it when called for, reports in it, and lets it go.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Backoff, Cluster, Deletion, Link, Object, Objects, RequestError, SecretName, Wire, with_finalizer};
use crate::api::{
    condition::Conditions,
    names,
    workload_cluster::{WorkloadCluster, WorkloadClusterSpec, WorkloadClusterStatus},
};

const RETRY: Backoff = Backoff::millis(100, 5_000);
const RETRY_REFUSED: Backoff = Backoff::millis(1_000, 60_000);
/// Machine counts change many times a second at a boundary, so reports are spaced out.
const BETWEEN_REPORTS: Duration = Duration::from_secs(1);

/// A WorkloadCluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Registered {
    pub spec: WorkloadClusterSpec,
    pub status: WorkloadClusterStatus,
    pub labels: std::collections::BTreeMap<String, String>,
    pub generation: i64,
    pub finalizers: Vec<String>,
}

impl Registered {
    pub(super) fn project(wire: &Wire) -> Self {
        Self {
            spec: wire.spec(),
            status: wire.status(),
            labels: wire.metadata.labels.clone().unwrap_or_default(),
            generation: wire.metadata.generation.unwrap_or_default(),
            finalizers: wire.finalizers().to_vec(),
        }
    }

    /// Whether we made it and nobody has edited its spec since.
    fn is_as_discovered(&self) -> bool {
        self.generation == 1 && self.labels.contains_key(names::DISCOVERED)
    }
}

enum Step {
    Create(SecretName),
    SetFinalizer(Arc<Object<Registered>>, bool),
    Delete(Arc<Object<Registered>>),
    Report(Arc<Object<Registered>>, Box<WorkloadClusterStatus>),
}

impl Cluster {
    pub(super) async fn stay_registered(&self) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        let (mut failures, mut next_report) = (0, Instant::now());
        loop {
            let step = match self.next_step() {
                None => {
                    drop(pokes.changed().await);
                    continue;
                }
                Some(Step::Report(..)) if Instant::now() < next_report => {
                    sleep_until(next_report).await;
                    continue;
                }
                Some(step) => step,
            };
            let reports = matches!(step, Step::Report(..));
            match self.carry_out(step).await {
                Ok(()) if reports => (failures, next_report) = (0, Instant::now() + BETWEEN_REPORTS),
                Ok(()) => failures = 0,
                Err(error) => {
                    failures += 1;
                    if !error.is_passing() {
                        tracing::warn!(cluster = %self.key, error = error.explained(), "could not write the WorkloadCluster");
                    }
                    sleep(if error.is_passing() { RETRY } else { RETRY_REFUSED }.jittered(failures)).await;
                }
            }
        }
    }

    fn next_step(&self) -> Option<Step> {
        // Until the shard's ScheduledMachines have been counted, none seems to use the cluster.
        if !self.shared.settled.contains(&self.tenure.shard()) {
            return None;
        }
        let target = self.target();
        let (has_secret, in_use) = (target.secret_version.is_some(), self.needs().machines.total > 0);
        let Some(record) = self.record() else {
            let called_for = in_use || self.shared.offering(&self.key).is_some();
            return (has_secret && called_for).then_some(Step::Create(target.secret));
        };
        let guarded = record.finalizers.iter().any(|finalizer| finalizer == names::CLUSTER_FINALIZER);
        match record.deleted {
            Some(_) if !in_use => return guarded.then_some(Step::SetFinalizer(record, false)),
            None if record.is_as_discovered() && !has_secret && !in_use => return Some(Step::Delete(record)),
            None if !guarded => return Some(Step::SetFinalizer(record, true)),
            _ => {}
        }
        let status = self.status(&record)?;
        (status != record.status).then(|| Step::Report(record, Box::new(status)))
    }

    fn status(&self, record: &Registered) -> Option<WorkloadClusterStatus> {
        let link = self.link();
        let mut conditions = Conditions::after(&record.status.conditions, Timestamp::now());
        match &link {
            Link::Connecting => return None,
            Link::Up(_) => conditions.set("Ready", true, "Connected", "the cluster answers"),
            Link::Down(outage) => conditions.set("Ready", false, outage.reason, &outage.message),
        }
        let server_version = link.session().map(|session| session.server_version.clone());
        Some(WorkloadClusterStatus {
            conditions: conditions.finish(),
            observed_generation: Some(record.generation),
            shard: Some(self.tenure.shard().get()),
            replica: Some(self.shared.holdings.borrow().identity.to_string()),
            server_version: server_version.or_else(|| record.status.server_version.clone()),
            machines: self.needs().machines,
        })
    }

    async fn carry_out(&self, step: Step) -> Result<(), RequestError> {
        let _turn = self.shared.turns.acquire().await;
        let (api, cache) =
            (Objects::of::<WorkloadCluster>(&self.management, self.key.namespace()), &self.shared.records);
        match step {
            Step::Create(secret) => {
                let spec = WorkloadClusterSpec {
                    kube_config_secret: Some(secret.name),
                    kube_config_secret_key: secret.key,
                    ..WorkloadClusterSpec::default()
                };
                let mut record = WorkloadCluster::new(self.key.name(), spec);
                record.metadata.labels = Some([(names::DISCOVERED.into(), "true".into())].into());
                record.metadata.finalizers = Some(vec![names::CLUSTER_FINALIZER.into()]);
                cache.absorb(&api.create(&record).await?);
            }
            Step::SetFinalizer(record, present) => {
                let finalizers = with_finalizer(&record.finalizers, names::CLUSTER_FINALIZER, present);
                cache.written(&record, api.patch(&record, json!({"metadata": {"finalizers": finalizers}})).await)?;
                if finalizers.is_empty() {
                    cache.forget(&record);
                }
            }
            Step::Delete(record) => cache.deleted(&record, api.delete(&record, Deletion::IfUnchanged).await?),
            Step::Report(record, status) => cache.written(&record, api.set_status(&record, &status).await)?,
        }
        Ok(())
    }
}
