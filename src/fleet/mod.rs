//! The clusters: how rota talks to any API server, and the supervised set of workload clusters.
//!
//! A [`Fleet`] watches WorkloadClusters and the metadata of Secrets. For each cluster of a shard that this replica
//! holds, it runs one task, a [`Cluster`], which keeps a [`Link`] to it and keeps its WorkloadCluster true.
//! Reconcilers state their [`Needs`] as plain data and are told of changes by [`FleetNotice`]s.

mod agent;
mod backoff;
mod cache;
mod cluster;
mod connection;
mod error;
mod index;
mod install;
mod kinds;
pub mod kubeconfig;
mod link;
mod metrics;
mod node;
mod objects;
mod registry;
pub mod rights;
mod secret;
mod store;
mod stream;
mod supervisor;
mod wakes;
mod wire;

use std::sync::Arc;

pub use agent::{Agent, agent_name};
pub use backoff::Backoff;
pub use cache::{Cache, Namespaces, Notice, Source};
pub use cluster::{Cluster, Needs};
pub use connection::{Connection, RequestCounts, Server};
use dashmap::{DashMap, DashSet};
pub use error::RequestError;
pub use index::Index;
pub use install::{Installed, Manifest, installed_name, prune};
pub use kinds::Kinds;
pub use link::{Link, Outage, OutageReason, SecretName, Session};
pub use node::{AgentOrders, Node, TaintId};
pub use objects::{Deletion, Objects, with_finalizer};
use parking_lot::{Mutex, RwLock};
pub use registry::Registered;
pub use store::Change;
pub use supervisor::Supervisor;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::Instant,
};
pub use wakes::{Alarms, Subscriptions, Topic};
pub use wire::{ForeignCondition, Object, Uid, Version, Wire};

use crate::{
    api::ClusterKey,
    shard::{Holdings, ShardId},
};

/// The management cluster, as every part of the manager sees it.
#[derive(Clone)]
pub struct Management {
    pub connection: Connection,
    pub reader: kube::Client,
    pub kinds: Kinds,
    pub namespaces: Namespaces,
    /// The namespaces whose clusters are open to objects of other namespaces, sorted. Empty means none.
    pub inventory: Arc<[String]>,
    pub holdings: watch::Receiver<Holdings>,
}

impl Management {
    /// Whether an object in `namespace` may use `cluster`.
    pub fn is_open_to(&self, namespace: &str, cluster: &ClusterKey) -> bool {
        cluster.namespace() == namespace || self.inventory.iter().any(|shared| shared == cluster.namespace())
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub discover: Discover,
    /// The credential plugins that a kubeconfig may name.
    pub allowed_exec: Vec<String>,
    pub agent_image: String,
}

/// Which Secrets get a WorkloadCluster without anyone writing one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Discover {
    /// Every Cluster API kubeconfig Secret, and every Secret labelled for multicluster-runtime.
    All,
    /// Only those that a ScheduledMachine needs.
    Needed,
}

pub enum FleetNotice {
    /// A cluster's link or WorkloadCluster changed. The second is told for the clusters of every shard.
    Cluster(ClusterKey),
    Node(ClusterKey, Arc<str>),
    /// How far this cluster is [`Installed`] may have changed. So it may with the cluster's link.
    Installed(ClusterKey),
}

/// A handle on the workload clusters.
#[derive(Clone)]
pub struct Fleet {
    shared: Arc<Shared>,
    clusters: Arc<DashMap<ClusterKey, Arc<Cluster>>>,
}

/// What the clusters' tasks share.
struct Shared {
    settings: Settings,
    reader: kube::Client,
    holdings: watch::Receiver<Holdings>,
    requests: RequestCounts,
    records: Cache<Registered>,
    secrets: Cache<secret::Secret>,
    needs: DashMap<ClusterKey, Needs>,
    /// The held shards whose needs are all stated.
    settled: DashSet<ShardId>,
    /// Bounds the tasks' requests to the management cluster.
    turns: Semaphore,
    /// When the next report of new counts may be sent.
    next_recount: Mutex<Instant>,
    listeners: Listeners,
    inbox: mpsc::UnboundedSender<supervisor::Message>,
}

impl Fleet {
    /// Any WorkloadCluster, whichever shard it belongs to.
    pub fn record(&self, cluster: &ClusterKey) -> Option<Arc<Object<Registered>>> {
        self.shared.records.get(&cluster.0)
    }

    pub fn records(&self) -> Vec<Arc<Object<Registered>>> {
        self.shared.records.all()
    }

    /// A cluster of a shard that this replica holds.
    pub fn cluster(&self, key: &ClusterKey) -> Option<Arc<Cluster>> {
        self.clusters.get(key).map(|cluster| cluster.clone())
    }

    pub fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.clusters.iter().map(|cluster| cluster.clone()).collect()
    }

    pub fn set_needs(&self, cluster: &ClusterKey, needs: Option<Needs>) {
        let before = match needs.clone() {
            Some(needs) => self.shared.needs.insert(cluster.clone(), needs),
            None => self.shared.needs.remove(cluster).map(|(_, needs)| needs),
        };
        if before != needs {
            self.shared.review(cluster);
        }
    }

    /// Says whether the needs of all a shard's clusters are stated, so that a cluster without any is truly unused.
    pub fn set_settled(&self, shard: ShardId, settled: bool) {
        if settled {
            self.shared.settled.insert(shard);
            drop(self.shared.inbox.send(supervisor::Message::Settled(shard)));
        } else {
            self.shared.settled.remove(&shard);
        }
    }

    /// `listener` must return at once and must not call back into the fleet.
    pub fn listen(&self, listener: impl Fn(&FleetNotice) + Send + Sync + 'static) {
        self.shared.listeners.0.write().push(Box::new(listener));
    }

    /// Waits until the WorkloadClusters and Secrets have been listed.
    pub async fn listed(&self) {
        self.shared.records.listed().await;
        self.shared.secrets.listed().await;
    }
}

impl Shared {
    /// Has the supervisor start, poke or stop a cluster's task. It takes no lock, so a cache's listener may call it.
    fn review(&self, cluster: &ClusterKey) {
        drop(self.inbox.send(supervisor::Message::Cluster(cluster.clone())));
    }

    /// The name of the Secret that offers itself as `cluster`, if discovery takes up such offers.
    fn offering(&self, cluster: &ClusterKey) -> Option<String> {
        let offers = |name: &String| {
            self.secrets
                .get(&cluster.0.sibling(name))
                .is_some_and(|secret| secret.offered && secret::named_for(&secret.key) == *cluster)
        };
        let names = [format!("{}-kubeconfig", cluster.name()), cluster.name().to_owned()];
        names.into_iter().find(offers).filter(|_| self.settings.discover == Discover::All)
    }
}

type Listener = Box<dyn Fn(&FleetNotice) + Send + Sync>;

#[derive(Clone, Default)]
struct Listeners(Arc<RwLock<Vec<Listener>>>);

impl Listeners {
    fn tell(&self, notice: &FleetNotice) {
        self.0.read().iter().for_each(|listener| listener(notice));
    }
}
