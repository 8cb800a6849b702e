//! One cluster of a shard that this replica holds, and the task that looks after it.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    FleetNotice, Link, Object, Registered, SecretName, Shared, Uid, agent, install::Installation, link::Target,
};
use crate::{
    api::{ClusterKey, workload_cluster::MachineCounts},
    shard::Tenure,
};

/// What the ScheduledMachines of a cluster ask of the fleet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub machines: MachineCounts,
    /// The Secret to use if the cluster has no WorkloadCluster yet.
    pub secret: Option<SecretName>,
    /// Whether any of them has `killIfCommands`.
    pub agent: bool,
}

pub struct Cluster {
    pub(super) key: ClusterKey,
    pub(super) tenure: Tenure,
    /// The management cluster, fenced by this cluster's shard.
    pub(super) management: kube::Client,
    pub(super) shared: Arc<Shared>,
    /// Tells the task that one of its inputs may have changed.
    pub(super) pokes: watch::Sender<()>,
    pub(super) link: Mutex<Link>,
    pub(super) installation: Mutex<Installation>,
    /// The WorkloadCluster whose machines `clusterctl move` has begun to take away.
    pub(super) moved: Mutex<Option<Uid>>,
    pub(super) agent_pods: Mutex<Option<Arc<agent::Pods>>>,
}

impl Cluster {
    pub fn key(&self) -> &ClusterKey {
        &self.key
    }

    pub fn tenure(&self) -> &Tenure {
        &self.tenure
    }

    pub fn link(&self) -> Link {
        self.link.lock().clone()
    }

    /// The Secret in use: the WorkloadCluster's, else the one that its machines name, else one that offers itself.
    pub fn secret(&self) -> SecretName {
        let usual = || format!("{}-kubeconfig", self.key.name());
        match self.record() {
            Some(record) => SecretName {
                name: record.spec.kube_config_secret.clone().unwrap_or_else(usual),
                key: record.spec.kube_config_secret_key.clone(),
            },
            None => self.needs().secret.unwrap_or_else(|| SecretName {
                name: self.shared.offering(&self.key).unwrap_or_else(usual),
                key: None,
            }),
        }
    }

    /// Stops all pruning. `clusterctl move` may delete the machines before their WorkloadCluster, and what was
    /// installed for them is in use under their new management cluster.
    pub fn mark_moved(&self) {
        let record = self.record().map(|record| record.uid.clone());
        *self.moved.lock() = record;
    }

    pub(super) async fn run(self: Arc<Self>) {
        tokio::select! {
            never = self.stay_connected() => match never {},
            never = self.stay_registered() => match never {},
            never = self.keep_agent() => match never {},
            never = self.stay_installed() => match never {},
        }
    }

    pub(super) fn record(&self) -> Option<Arc<Object<Registered>>> {
        self.shared.records.get(&self.key.0)
    }

    pub(super) fn needs(&self) -> Needs {
        self.shared.needs.get(&self.key).map(|needs| needs.clone()).unwrap_or_default()
    }

    /// The needs, once the shard's ScheduledMachines have been counted. Until then, none seems to use the cluster.
    pub(super) fn settled_needs(&self) -> Option<Needs> {
        self.shared.settled.contains(&self.tenure.shard()).then(|| self.needs())
    }

    pub(super) fn target(&self) -> Target {
        let secret = self.secret();
        let secret_version = self.shared.secrets.get(&self.key.0.sibling(&secret.name)).map(|secret| secret.version);
        Target { secret, secret_version, nodes: self.needs().machines.total > 0 }
    }

    pub(super) fn set_link(&self, link: Link) {
        let before = std::mem::replace(&mut *self.link.lock(), link.clone());
        match (&before, &link) {
            (Link::Down(before), Link::Down(outage)) if before == outage => return,
            (_, Link::Down(outage)) => {
                tracing::warn!(cluster = %self.key, reason = %outage.reason, cause = outage.message, "cluster is down");
            }
            (Link::Up(_), _) => {}
            _ => tracing::info!(cluster = %self.key, "cluster is connected"),
        }
        self.pokes.send_replace(());
        self.shared.listeners.tell(&FleetNotice::Cluster(self.key.clone()));
    }
}
