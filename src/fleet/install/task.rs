//! Brings a cluster in line with what is wanted there, whenever that changes and at every `interval`.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use http::StatusCode;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    Installed, Manifest, Report, any,
    manifest::{Place, is_ours},
};
use crate::{
    api::{
        ClusterKey, names,
        workload_cluster::{InventoryEntry, WorkloadCluster},
    },
    fleet::{Backoff, Cluster, Deletion, FleetNotice, Objects, RequestError, Session},
};

const RETRY: Backoff = Backoff::millis(100, 15_000);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {error}{}", advice(error))]
    Request { place: Box<Place>, error: RequestError },
    #[error("{0} exists and is not this WorkloadCluster's, so it is left alone")]
    Foreign(Box<Place>),
    #[error("the inventory could not be written: {}", .0.explained())]
    Inventory(RequestError),
}

fn advice(error: &RequestError) -> &'static str {
    match error.code() {
        Some(StatusCode::FORBIDDEN) => "; the kubeconfig's user needs the right to manage it",
        _ => "",
    }
}

impl Error {
    fn at(place: &Place) -> impl Fn(RequestError) -> Self {
        |error| Self::Request { place: Box::new(place.clone()), error }
    }

    /// Whether it only lost a race, which is not worth a report.
    fn is_race(&self) -> bool {
        let (Self::Request { error, .. } | Self::Inventory(error)) = self else { return false };
        matches!(error, RequestError::Conflict | RequestError::Exists | RequestError::Fenced)
    }
}

/// All that a pass depends on.
struct Goal {
    session: Arc<Session>,
    wanted: Option<Arc<[Manifest]>>,
    /// Whether all needs are known, so that what is not wanted is truly unwanted.
    complete: bool,
    inventory: Vec<InventoryEntry>,
    interval: Duration,
}

impl PartialEq for Goal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.session, &other.session)
            && (self.complete, self.interval) == (other.complete, other.interval)
            && (&self.wanted, &self.inventory) == (&other.wanted, &other.inventory)
    }
}

/// An object as we last left it.
struct Written {
    manifest: Manifest,
    fingerprint: u64,
    /// Whether it has been looked at in this interval.
    checked: bool,
}

struct Pass<'a> {
    cluster: &'a Cluster,
    goal: &'a Goal,
    written: &'a mut HashMap<Place, Written>,
}

impl Cluster {
    pub(in crate::fleet) async fn stay_installed(&self) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        let mut written = HashMap::<Place, Written>::new();
        let (mut failures, mut checked, mut session) = (0, Instant::now(), std::sync::Weak::new());
        loop {
            let Some(goal) = self.goal() else {
                drop(pokes.changed().await);
                continue;
            };
            let before = std::mem::replace(&mut session, Arc::downgrade(&goal.session));
            if checked.elapsed() >= goal.interval || !before.ptr_eq(&session) {
                written.values_mut().for_each(|written| written.checked = false);
                checked = Instant::now();
            }
            let report = Pass { cluster: self, goal: &goal, written: &mut written }.run().await;
            let failed = |report: &Report| matches!(report.outcome, Installed::Failed(_));
            failures = if report.as_ref().is_none_or(failed) { failures + 1 } else { 0 };
            report.into_iter().for_each(|report| self.publish(report));

            let mut wait = goal.interval.saturating_sub(checked.elapsed());
            if failures > 0 {
                wait = wait.min(RETRY.jittered(failures));
            }
            tokio::select! {
                () = sleep(wait) => {}
                _ = pokes.wait_for(|()| self.goal().as_ref() != Some(&goal)) => {}
            }
        }
    }

    fn goal(&self) -> Option<Goal> {
        let record = self.record().filter(|record| !record.moving)?;
        let session = self.link().session()?.clone();
        let needs = self.settled_needs();
        let (wanted, complete) = if record.deleted.is_some() && needs.as_ref()?.machines.total == 0 {
            (None, true)
        } else {
            let wanted = self.installation.lock().wanted.clone();
            let moved = self.moved.lock().as_ref() == Some(&record.uid);
            let complete = wanted.is_some() && needs.is_some() && !moved;
            (wanted, complete)
        };
        // Without the finalizer, the inventory could vanish with the WorkloadCluster.
        if !record.is_guarded() && any(wanted.as_deref()) {
            return None;
        }
        let (inventory, interval) = (record.status.inventory.entries.clone(), record.spec.interval());
        Some(Goal { session, wanted, complete, inventory, interval })
    }

    fn publish(&self, report: Report) {
        let mut installation = self.installation.lock();
        if installation.report != report {
            installation.report = report;
            drop(installation);
            self.pokes.send_replace(());
            self.shared.listeners.tell(&FleetNotice::Installed(self.key.clone()));
        }
    }

    async fn edit_inventory(&self, edit: impl Fn(&mut Vec<InventoryEntry>)) -> Result<(), Error> {
        let record = self.record().ok_or(Error::Inventory(RequestError::NotFound))?;
        let mut status = record.status.clone();
        edit(&mut status.inventory.entries);
        if status == record.status {
            return Ok(());
        }
        let _turn = self.shared.turns.acquire().await;
        let records = Objects::of::<WorkloadCluster>(&self.management, self.key.namespace());
        self.shared.records.written(&record, records.set_status(&record, &status).await).map_err(Error::Inventory)
    }
}

impl Pass<'_> {
    /// Reports nothing if it lost a race.
    async fn run(mut self) -> Option<Report> {
        let goal = self.goal;
        let applied = self.apply(goal.wanted.as_deref().unwrap_or_default()).await;
        if applied.as_ref().is_err_and(Error::is_race) {
            return None;
        }
        let outcome = match applied.and(self.prune().await) {
            Err(error) if error.is_race() => return None,
            outcome => outcome.unwrap_or_else(|error| Installed::Failed(error.to_string())),
        };
        Some(Report { wanted: goal.wanted.clone(), outcome })
    }

    async fn apply(&mut self, manifests: &[Manifest]) -> Result<(), Error> {
        let key = &self.cluster.key;
        // All are read first, so that a set that we may not touch is neither listed nor half made.
        let mut due = Vec::new();
        for manifest in manifests {
            let place = &manifest.place;
            let written = self.written.get(place).filter(|written| written.manifest == *manifest);
            if written.is_some_and(|written| written.checked) {
                continue;
            }
            let live = self.objects(place).get_whole(&place.name).await.map_err(Error::at(place))?;
            match live {
                Some(live) if manifest.shared => self.remember(manifest, &live),
                Some(live) if !is_ours(&live, key) => return Err(Error::Foreign(Box::new(place.clone()))),
                Some(live) if written.is_some_and(|written| written.fingerprint == manifest.fingerprint(&live)) => {
                    self.remember(manifest, &live);
                }
                live => due.push((manifest, live)),
            }
        }

        let list = |entries: &mut Vec<InventoryEntry>| {
            let own: Vec<_> = manifests.iter().filter(|m| !m.shared).map(|manifest| manifest.place.entry()).collect();
            let listed: HashSet<_> = entries.iter().collect();
            if !own.iter().all(|entry| listed.contains(entry)) {
                let ids: HashSet<_> = own.iter().map(|entry| &entry.id).collect();
                entries.retain(|entry| !ids.contains(&entry.id));
                entries.extend(own);
            }
        };
        self.cluster.edit_inventory(list).await?;

        for (manifest, live) in due {
            let (place, object) = (&manifest.place, manifest.over(live.as_ref(), key));
            let reply = self.objects(place).write_whole(&place.name, &object).await.map_err(Error::at(place))?;
            if live.is_none_or(|live| live["metadata"]["resourceVersion"] != reply["metadata"]["resourceVersion"]) {
                tracing::info!(cluster = %key, object = %place, "installed");
            }
            self.remember(manifest, &reply);
        }
        Ok(())
    }

    /// Stops at a failure, so that a policy outlives the rights that it confines.
    async fn prune(&mut self) -> Result<Installed, Error> {
        let manifests = self.goal.wanted.as_deref().unwrap_or_default();
        let wanted: HashSet<_> = manifests.iter().map(|manifest| manifest.place.entry().id).collect();
        self.written.retain(|place, _| wanted.contains(&place.entry().id));
        let unwanted: Vec<_> = self.goal.inventory.iter().rev().filter(|entry| !wanted.contains(&entry.id)).collect();
        if !unwanted.is_empty() && !self.goal.complete {
            return Ok(Installed::Pending);
        }
        let (mut gone, mut result) = (HashSet::new(), Ok(Installed::Applied));
        for entry in unwanted {
            result = prune(&self.goal.session.client, &self.cluster.key, entry).await.map(|()| Installed::Applied);
            if result.is_err() {
                break;
            }
            gone.insert(entry);
        }
        self.cluster.edit_inventory(|entries| entries.retain(|entry| !gone.contains(entry))).await?;
        result
    }

    fn remember(&mut self, manifest: &Manifest, live: &Value) {
        let written = Written { manifest: manifest.clone(), fingerprint: manifest.fingerprint(live), checked: true };
        self.written.insert(manifest.place.clone(), written);
    }

    fn objects(&self, place: &Place) -> Objects {
        Objects::new(&self.goal.session.client, &place.resource, &place.namespace)
    }
}

/// Deletes the object that `entry` lists, unless it is not `cluster`'s.
pub async fn prune(client: &kube::Client, cluster: &ClusterKey, entry: &InventoryEntry) -> Result<(), Error> {
    let Some(place) = Place::listed_as(entry) else { return Ok(()) };
    let objects = Objects::new(client, &place.resource, &place.namespace);
    let live = match objects.get(&place.name).await {
        Err(RequestError::KindMissing) => None,
        live => live.map_err(Error::at(&place))?,
    };
    if let Some(live) = live.filter(|live| live.annotation(names::INSTALLED_FOR) == Some(&cluster.to_string())) {
        objects.delete(&live.keep(()), Deletion::Plain).await.map_err(Error::at(&place))?;
        tracing::info!(%cluster, object = %place, "pruned");
    }
    Ok(())
}
