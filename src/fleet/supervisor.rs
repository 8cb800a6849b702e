//! Starts and stops the clusters' tasks as Secrets, WorkloadClusters, needs and shards come and go.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1 as core;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Cluster, Fleet, FleetNotice, Index, Link, Listeners, Management, Notice, Registered, RequestCounts, Settings,
    Shared, Source,
    secret::{self, Secret},
};
use crate::{
    api::{ClusterKey, ObjectKey, workload_cluster::WorkloadCluster},
    shard::{ShardId, Tenure},
};

/// How many of the clusters' tasks may have a request to the management cluster under way.
const TURNS: usize = 8;

pub(super) enum Message {
    Cluster(ClusterKey),
    Secret(ObjectKey),
    Settled(ShardId),
}

pub struct Supervisor {
    fleet: Fleet,
    management: Management,
    inbox: mpsc::UnboundedReceiver<Message>,
    shards: BTreeMap<ShardId, (Tenure, kube::Client)>,
    tasks: HashMap<ClusterKey, Task>,
    /// The clusters that connect with each Secret.
    users: Index<ObjectKey, ClusterKey>,
}

struct Task {
    secret: Option<ObjectKey>,
    _handle: AbortOnDropHandle<()>,
}

impl Supervisor {
    pub fn new(management: Management, settings: Settings, requests: RequestCounts) -> Self {
        let (sender, inbox) = mpsc::unbounded_channel();
        let listeners = Listeners::default();
        let (reader, namespaces) = (&management.reader, &management.namespaces);

        let (send, told) = (sender.clone(), listeners.clone());
        let records =
            Source::of::<WorkloadCluster>(reader).within(namespaces).watch(Registered::project, move |notice| {
                if let Notice::Changed(change) = notice {
                    let cluster = ClusterKey(change.key);
                    // A new report is no news to the cluster's thousands of machines.
                    let [before, after] = [&change.before, &change.after]
                        .map(|record| record.as_ref().map(|r| (&r.spec, &r.labels, r.deleted, &r.status.conditions)));
                    if before != after {
                        told.tell(&FleetNotice::Cluster(cluster.clone()));
                    }
                    drop(send.send(Message::Cluster(cluster)));
                }
            });
        let send = sender.clone();
        let secrets = Source::of::<core::Secret>(reader).within(namespaces).fields(secret::RELEVANT).metadata_only();
        let secrets = secrets.watch(Secret::project, move |notice| {
            if let Notice::Changed(change) = notice {
                drop(send.send(Message::Secret(change.key)));
            }
        });

        let shared = Shared {
            settings,
            reader: reader.clone(),
            holdings: management.holdings.clone(),
            requests,
            records,
            secrets,
            needs: Default::default(),
            settled: Default::default(),
            turns: Semaphore::new(TURNS),
            next_recount: Instant::now().into(),
            listeners,
            inbox: sender,
        };
        let fleet = Fleet { shared: Arc::new(shared), clusters: Arc::default() };
        Self { fleet, management, inbox, shards: BTreeMap::new(), tasks: HashMap::new(), users: Index::default() }
    }

    pub fn fleet(&self) -> Fleet {
        self.fleet.clone()
    }

    pub async fn run(mut self) {
        self.fleet.listed().await;
        self.management.holdings.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.management.holdings.changed() => self.follow_holdings(),
                Some(message) = self.inbox.recv() => self.handle(message),
                else => return,
            }
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Cluster(key) => self.review(&key),
            Message::Secret(secret) => {
                let users: Vec<_> = self.users.get(&secret).cloned().collect();
                users.into_iter().chain([secret::named_for(&secret)]).for_each(|key| self.review(&key));
            }
            Message::Settled(shard) => {
                for cluster in self.fleet.clusters.iter().filter(|cluster| cluster.tenure.shard() == shard) {
                    cluster.pokes.send_replace(());
                }
            }
        }
    }

    fn follow_holdings(&mut self) {
        let tenures = self.management.holdings.borrow_and_update().tenures.clone();
        let held = self.shards.len();
        self.shards.retain(|_, (tenure, _)| !tenure.ended().is_cancelled());
        let kept = self.shards.len();
        for (shard, tenure) in tenures.into_iter().filter(|(_, tenure)| !tenure.ended().is_cancelled()) {
            let connection = &self.management.connection;
            self.shards.entry(shard).or_insert_with(|| (tenure.clone(), connection.client(tenure.fence())));
        }
        if held == kept && kept == self.shards.len() {
            return;
        }
        let shared = &self.fleet.shared;
        let mut keys: HashSet<_> = self.tasks.keys().cloned().collect();
        keys.extend(shared.needs.iter().map(|needs| needs.key().clone()));
        keys.extend(shared.records.all().iter().map(|record| ClusterKey(record.key.clone())));
        keys.extend(shared.secrets.all().iter().filter(|s| s.offered).map(|secret| secret::named_for(&secret.key)));
        keys.iter().for_each(|key| self.review(key));
    }

    /// Starts, pokes or stops the task of one cluster.
    fn review(&mut self, key: &ClusterKey) {
        let shared = self.fleet.shared.clone();
        let count = self.shards.values().next().map(|(tenure, _)| tenure.count());
        let shard = count.and_then(|count| self.shards.get(&count.shard_of(key))).cloned().filter(|_| {
            shared.needs.contains_key(key) || shared.records.get(&key.0).is_some() || shared.offering(key).is_some()
        });

        let stale = |cluster: &Cluster| shard.is_none() || cluster.tenure.ended().is_cancelled();
        if self.fleet.clusters.remove_if(key, |_, cluster| stale(cluster)).is_some() {
            self.file_under(key, None);
            self.tasks.remove(key);
            shared.listeners.tell(&FleetNotice::Cluster(key.clone()));
        }
        let Some((tenure, management)) = shard else { return };
        let cluster = self.fleet.cluster(key).unwrap_or_else(|| {
            let (link, pokes) = (Link::Connecting.into(), watch::Sender::new(()));
            let (installation, moved, agent_pods) = Default::default();
            let cluster = Arc::new(Cluster {
                key: key.clone(),
                tenure,
                management,
                shared,
                pokes,
                link,
                installation,
                moved,
                agent_pods,
            });
            self.fleet.clusters.insert(key.clone(), cluster.clone());
            let task = Task { secret: None, _handle: AbortOnDropHandle::new(tokio::spawn(cluster.clone().run())) };
            self.tasks.insert(key.clone(), task);
            cluster
        });
        self.file_under(key, Some(key.0.sibling(&cluster.secret().name)));
        cluster.pokes.send_replace(());
    }

    /// Records which Secret `cluster` connects with.
    fn file_under(&mut self, cluster: &ClusterKey, secret: Option<ObjectKey>) {
        let Some(task) = self.tasks.get_mut(cluster).filter(|task| task.secret != secret) else { return };
        let before = std::mem::replace(&mut task.secret, secret.clone());
        self.users.refile(cluster, before, secret);
    }
}
