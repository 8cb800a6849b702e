//! Keeps a cluster's WorkloadCluster: creates it when called for, reports in it, and lets it go.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{
    Backoff, Cluster, Deletion, Installed, Link, Object, Objects, OutageReason, RequestError, SecretName, Wire,
    with_finalizer,
};
use crate::api::{
    condition::{self, Conditions},
    names,
    workload_cluster::{WorkloadCluster, WorkloadClusterSpec, WorkloadClusterStatus},
};

const RETRY: Backoff = Backoff::millis(100, 5_000);
const RETRY_REFUSED: Backoff = Backoff::millis(1_000, 60_000);
/// Machine counts change many times a second at a boundary, so reports are spaced out.
const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
/// Every replica hears every report. Those that only move a count take turns, however many clusters there are.
const BETWEEN_RECOUNTS: Duration = Duration::from_millis(100);
/// How long a deleted WorkloadCluster that nothing uses waits for its inventory to be pruned.
const PRUNE_FOR: SignedDuration = SignedDuration::from_mins(5);
const PRUNING: &str = "Pruning";

/// A WorkloadCluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Registered {
    pub spec: WorkloadClusterSpec,
    pub status: WorkloadClusterStatus,
    pub labels: std::collections::BTreeMap<String, String>,
    pub generation: i64,
    pub finalizers: Vec<String>,
    /// `clusterctl move` has copied it to another management cluster, which now looks after what is installed.
    pub moving: bool,
}

impl Registered {
    pub(super) fn project(wire: &Wire) -> Self {
        Self {
            spec: wire.spec(),
            status: wire.status(),
            labels: wire.metadata.labels.clone().unwrap_or_default(),
            generation: wire.metadata.generation.unwrap_or_default(),
            finalizers: wire.finalizers().to_vec(),
            moving: wire.annotation(names::capi::DELETE_FOR_MOVE).is_some(),
        }
    }

    /// Its labels and its label-like fields, for selectors.
    pub fn selectable(&self) -> std::collections::BTreeMap<String, String> {
        self.spec.selectable(&self.labels)
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::CLUSTER_FINALIZER)
    }

    /// How much longer pruning may take, once it has begun. The start is in the status, so a takeover adds no time.
    fn left_to_prune(&self) -> Option<Duration> {
        let since = condition::find(&self.status.conditions, PRUNING)?.last_transition_time;
        Some((PRUNE_FOR - Timestamp::now().duration_since(since)).try_into().unwrap_or_default())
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

/// Whether only the numbers of machines differ. Placements act on whether any is leaving, so that is news.
fn is_recount(before: &WorkloadClusterStatus, after: &WorkloadClusterStatus) -> bool {
    (before.machines.leaving > 0) == (after.machines.leaving > 0)
        && *before == WorkloadClusterStatus { machines: before.machines, ..after.clone() }
}

impl Cluster {
    pub(super) async fn stay_registered(&self) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        let (mut failures, mut next_report, mut slot) = (0, Instant::now(), None);
        loop {
            let step = match self.next_step() {
                None => {
                    slot = None;
                    let left = self.record().and_then(|record| record.left_to_prune()).filter(|left| !left.is_zero());
                    drop(timeout(left.unwrap_or(Duration::MAX), pokes.changed()).await);
                    continue;
                }
                Some(Step::Report(..)) if Instant::now() < next_report => {
                    sleep_until(next_report).await;
                    continue;
                }
                Some(Step::Report(record, status))
                    if is_recount(&record.status, &status)
                        && Instant::now() < *slot.get_or_insert_with(|| self.take_slot()) =>
                {
                    drop(timeout_at(slot.unwrap_or(next_report), pokes.changed()).await);
                    continue;
                }
                Some(step) => step,
            };
            slot = None;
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

    fn take_slot(&self) -> Instant {
        let mut next = self.shared.next_recount.lock();
        let slot = Instant::now().max(*next);
        *next = slot + BETWEEN_RECOUNTS;
        slot
    }

    fn next_step(&self) -> Option<Step> {
        let in_use = self.settled_needs()?.machines.total > 0;
        let target = self.target();
        let has_secret = target.secret_version.is_some();
        let Some(record) = self.record() else {
            let called_for = in_use || self.shared.offering(&self.key).is_some();
            return (has_secret && called_for).then_some(Step::Create(target.secret));
        };
        let guarded = record.is_guarded();
        // An idle one has no finalizer, so it can be deleted when rota is gone.
        let needs_guard = in_use || !record.status.inventory.entries.is_empty() || self.installation.lock().wants_any();
        match record.deleted {
            Some(_) if record.moving || (!in_use && self.is_done_pruning(&record)) => {
                return guarded.then_some(Step::SetFinalizer(record, false));
            }
            None if record.is_as_discovered() && !has_secret && !in_use => return Some(Step::Delete(record)),
            None if guarded != needs_guard => return Some(Step::SetFinalizer(record, needs_guard)),
            _ => {}
        }
        let status = self.status(&record)?;
        (status != record.status).then(|| Step::Report(record, Box::new(status)))
    }

    fn is_done_pruning(&self, record: &Registered) -> bool {
        let no_way_in = matches!(self.link(), Link::Down(outage) if outage.reason == OutageReason::SecretMissing);
        record.status.inventory.entries.is_empty() || no_way_in || record.left_to_prune() == Some(Duration::ZERO)
    }

    fn status(&self, record: &Object<Registered>) -> Option<WorkloadClusterStatus> {
        let link = self.link();
        let mut conditions = Conditions::after(&record.status.conditions, Timestamp::now());
        match &link {
            Link::Connecting => return None,
            Link::Up(_) => conditions.set("Ready", true, "Connected", "the cluster answers"),
            Link::Down(outage) => conditions.set("Ready", false, outage.reason, &outage.message),
        }
        let installed = self.installation.lock().summary();
        match (installed, condition::find(&record.status.conditions, "Installed")) {
            (Some(Installed::Applied), _) => conditions.set("Installed", true, "Applied", "the inventory is in place"),
            (Some(Installed::Failed(why)), _) => conditions.set("Installed", false, "Failed", why),
            (Some(Installed::Pending), Some(last)) => {
                conditions.set("Installed", last.status, &last.reason, &last.message)
            }
            _ => {}
        }
        if record.deleted.is_some() && self.needs().machines.total == 0 {
            conditions.set(PRUNING, true, "Deleted", "removing the inventory, for five minutes at most");
        }
        let server_version = link.session().map(|session| session.server_version.clone());
        Some(WorkloadClusterStatus {
            conditions: conditions.finish(),
            observed_generation: Some(record.generation),
            shard: Some(self.tenure.shard().get()),
            replica: Some(self.shared.holdings.borrow().identity.to_string()),
            server_version: server_version.or_else(|| record.status.server_version.clone()),
            machines: self.needs().machines,
            agent: self.agent_status(&record.spec, record.status.agent.as_ref()),
            inventory: record.status.inventory.clone(),
        })
    }

    /// Puts a reconciler's finalizer on the WorkloadCluster, or takes it off, unless that is so already.
    pub async fn set_finalizer(&self, name: &str, present: bool) -> Result<(), RequestError> {
        let _turn = self.shared.turns.acquire().await;
        match self.record().filter(|record| record.finalizers.iter().any(|held| held == name) != present) {
            Some(record) => self.write_finalizer(&record, name, present).await,
            None => Ok(()),
        }
    }

    async fn write_finalizer(
        &self,
        record: &Object<Registered>,
        name: &str,
        present: bool,
    ) -> Result<(), RequestError> {
        let api = Objects::of::<WorkloadCluster>(&self.management, self.key.namespace());
        let finalizers = with_finalizer(&record.finalizers, name, present);
        self.shared
            .records
            .written(record, api.patch(record, json!({"metadata": {"finalizers": finalizers}})).await)?;
        if finalizers.is_empty() && record.deleted.is_some() {
            self.shared.records.forget(record);
        }
        Ok(())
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
                let in_use = self.needs().machines.total > 0;
                record.metadata.finalizers = in_use.then(|| vec![names::CLUSTER_FINALIZER.into()]);
                cache.absorb(&api.create(&record).await?);
            }
            Step::SetFinalizer(record, present) => {
                let left: Vec<_> = record.status.inventory.entries.iter().map(|entry| &entry.id).collect();
                if !present && !record.moving && !left.is_empty() {
                    tracing::warn!(cluster = %self.key, ?left, "gave up pruning; delete these by hand");
                }
                self.write_finalizer(&record, names::CLUSTER_FINALIZER, present).await?;
            }
            Step::Delete(record) => cache.deleted(&record, api.delete(&record, Deletion::IfUnchanged).await?),
            Step::Report(record, status) => cache.written(&record, api.set_status(&record, &status).await)?,
        }
        Ok(())
    }
}
