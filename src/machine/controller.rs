//! The loop: one task that owns every machine's state, wakes those that something has happened to, and starts steps.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc;

use super::{
    Settings,
    capi::{self, ClusterState},
    gather::World,
    hosts::Hosts,
    lanes::Lanes,
    message::{Finished, Job, Mailbox, Message, Subject},
    metrics::Metrics,
    references::References,
    shard::Shard,
    step::Outcome,
    strays::Strays,
};
use crate::{
    api::{ClusterKey, scheduled_machine::Allowed},
    fleet::{Alarms, Fleet, FleetNotice, Management, Source, Subscriptions},
    shard::ShardId,
};

/// How many machines are decided before other tasks get the thread.
const BETWEEN_YIELDS: usize = 128;

/// The ScheduledMachine reconciler, for all the shards that this replica holds.
pub struct Controller {
    management: Management,
    allowed: Arc<Allowed>,
    inbox: mpsc::UnboundedReceiver<Message>,
    hosts: Hosts,
    pub(super) mailbox: Mailbox,
    pub(super) world: World,
    pub(super) strays: Option<Strays>,
    pub(super) shards: BTreeMap<ShardId, Shard>,
    pub(super) lanes: Lanes,
    pub(super) alarms: Alarms<Job>,
    pub(super) subscriptions: Subscriptions<Job>,
    pub(super) metrics: Metrics,
    /// The machines to decide again.
    pub(super) woken: BTreeSet<Job>,
    /// The clusters whose ledgers may have changed.
    pub(super) recounted: HashSet<(ShardId, ClusterKey)>,
    newly_listed: Vec<ShardId>,
}

impl Controller {
    pub fn new(management: Management, fleet: Fleet, settings: Settings, registry: &mut Registry) -> Self {
        let (sender, inbox) = mpsc::unbounded_channel();
        let mailbox = Mailbox(sender);
        let told = mailbox.clone();
        fleet.listen(move |notice| match notice {
            FleetNotice::Cluster(cluster) => told.changed(Subject::Cluster(&cluster.0)),
            FleetNotice::Node(cluster, node) => told.changed(Subject::Node(cluster, node)),
            FleetNotice::Installed(cluster) => told.changed(Subject::Installed(cluster)),
        });
        let capi_clusters =
            Source::discovered(&management.reader, &management.kinds, capi::cluster_kind(), capi::VERSIONS)
                .within(&management.namespaces)
                .watch(ClusterState::project, mailbox.relay(|key| Subject::Cluster(key)));
        let references = References::watch(&management, &mailbox);
        Self {
            metrics: Metrics::register(registry, references.calendars.clone(), management.holdings.clone()),
            world: World { fleet, references, capi_clusters, join_timeout: settings.join_timeout },
            hosts: Hosts::watch(&management, &mailbox),
            allowed: Arc::new(settings.allowed),
            lanes: Lanes::new(settings.concurrency),
            management,
            mailbox,
            inbox,
            strays: None,
            shards: BTreeMap::new(),
            alarms: Alarms::default(),
            subscriptions: Subscriptions::default(),
            woken: BTreeSet::new(),
            recounted: HashSet::new(),
            newly_listed: Vec::new(),
        }
    }

    /// Waits for the lists that every shard depends on.
    pub async fn listed(&self) {
        self.world.fleet.listed().await;
        self.world.references.listed().await;
        self.world.capi_clusters.listed().await;
        self.hosts.cache.listed().await;
    }

    pub async fn run(mut self) {
        self.listed().await;
        self.management.holdings.mark_changed();
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.management.holdings.changed() => self.follow_holdings(),
                Some(message) = self.inbox.recv() => self.handle(message),
                () = self.alarms.sleep() => {}
            }
            self.ring_alarms();
            // All that are due are ranked before any starts, so that the most urgent goes first.
            let mut decided = 0;
            while let Some(job) = self.next_woken() {
                self.evaluate(&job, None);
                decided += 1;
                if decided % BETWEEN_YIELDS == 0 {
                    self.dispatch_emergencies();
                    tokio::task::yield_now().await;
                }
            }
            self.dispatch();
            self.state_needs();
        }
    }

    fn next_woken(&mut self) -> Option<Job> {
        if self.woken.is_empty() {
            for _ in 0..self.inbox.len() {
                if let Ok(message) = self.inbox.try_recv() {
                    self.handle(message);
                }
            }
        }
        self.woken.pop_first()
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Wake(job) => drop(self.woken.insert(job)),
            Message::Stray(key, cluster) => {
                self.woken
                    .extend(self.strays.as_ref().map(|strays| Job { shard: strays.count.shard_of(&cluster), key }));
            }
            Message::Changed(topic) => self.woken.extend(self.subscriptions.readers(topic).cloned()),
            Message::Moving(cluster) => self.world.fleet.cluster(&cluster).iter().for_each(|it| it.mark_moved()),
            Message::Listed => self.start_listed_shards(),
            Message::Finished(finished) => self.finish(*finished),
        }
    }

    fn finish(&mut self, Finished { job, run, result, pods, .. }: Finished) {
        let Some(entry) = self.shards.get_mut(&job.shard).and_then(|shard| shard.entries.get_mut(&job.key)) else {
            return;
        };
        let mut tracks = [&mut entry.management, &mut entry.node].into_iter();
        let Some((sort, track)) = tracks.find_map(|track| Some((track.running.take_if(|r| r.id == run)?.sort, track)))
        else {
            return;
        };
        let now = Timestamp::now();
        if let Some(error) = track.finish(sort, &result, now) {
            tracing::warn!(machine = %job.key, error, "a step failed and will be retried");
        }
        self.metrics.count_step(sort.name, result.is_ok());
        if let (Ok(Outcome::Joined), Some(opening)) = (&result, entry.memo.opening) {
            self.metrics.observe_lateness(now.duration_since(opening));
        }
        if let Ok(outcome) = result {
            entry.memo.learn(outcome, now);
        }
        entry.pods = pods.or(entry.pods.take());
        self.woken.insert(job);
    }

    fn ring_alarms(&mut self) {
        let now = Timestamp::now();
        self.woken.extend(self.alarms.take_due(now));
        if self.alarms.went_back(now) {
            tracing::warn!("the clock was set back, so every machine is decided again");
            for (id, shard) in &mut self.shards {
                shard.entries.values_mut().for_each(|entry| entry.forget_failures());
                self.woken.extend(shard.entries.keys().map(|key| Job { shard: *id, key: key.clone() }));
            }
        }
    }

    fn follow_holdings(&mut self) {
        let tenures = self.management.holdings.borrow_and_update().tenures.clone();
        let lost = self.shards.iter().filter(|(id, shard)| tenures.get(id) != Some(&shard.tenure));
        for id in lost.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.world.fleet.set_settled(id, false);
            let keys: Vec<_> = self.shards.get(&id).iter().flat_map(|shard| shard.entries.keys().cloned()).collect();
            keys.into_iter().for_each(|key| self.retire(&Job { shard: id, key }));
            self.shards.remove(&id);
        }
        self.state_needs();
        for (id, tenure) in tenures {
            let (management, allowed, count) = (&self.management, &self.allowed, tenure.count());
            self.strays.take_if(|strays| strays.count != count);
            let strays =
                self.strays.get_or_insert_with(|| Strays::watch(management, count, allowed.clone(), &self.mailbox));
            let open = || Shard::open(tenure, management, (strays, &self.hosts), allowed.clone(), &self.mailbox);
            self.shards.entry(id).or_insert_with(open);
        }
    }

    fn start_listed_shards(&mut self) {
        for (id, shard) in self.shards.iter_mut().filter(|(_, shard)| !shard.listed && shard.desk.is_listed()) {
            shard.listed = true;
            let keys = shard.desk.keys();
            tracing::debug!(shard = %id, machines = keys.len(), "shard is listed");
            self.woken.extend(keys.into_iter().map(|key| Job { shard: *id, key }));
            self.newly_listed.push(*id);
        }
    }

    fn state_needs(&mut self) {
        for (id, cluster) in self.recounted.drain() {
            let mut ledgers = self.shards.get_mut(&id).map(|shard| &mut shard.ledgers);
            let needs = ledgers.as_ref().and_then(|ledgers| ledgers.get(&cluster)?.needs());
            if let Some(ledgers) = ledgers.as_mut().filter(|_| needs.is_none()) {
                ledgers.remove(&cluster);
            }
            self.world.fleet.set_needs(&cluster, needs);
        }
        for id in self.newly_listed.drain(..) {
            self.world.fleet.set_settled(id, self.shards.get(&id).is_some_and(|shard| shard.listed));
        }
        self.metrics.set_progress(self.lanes.waiting(), self.shards.values().filter(|shard| shard.listed).count());
    }
}
