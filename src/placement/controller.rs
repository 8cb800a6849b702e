//! The loop: wakes the placements that something has happened to, and writes their statuses.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::sync::mpsc;

use super::{Timers, copy, decider::Decider, metrics::Metrics, observe::Witness, probe::Probes};
use crate::{
    api::{
        ClusterKey, ObjectKey,
        placement::{Placement, PlacementSpec, PlacementStatus, Policy, Workload},
        problem::Problem,
    },
    fleet::{
        Alarms, Backoff, Cache, Fleet, FleetNotice, Management, Notice, Object, Objects, RequestError, Source,
        Subscriptions, Topic, Uid, Wire,
    },
    shard::{Holdings, ShardId, Tenure},
};

const WRITES_AT_ONCE: usize = 8;
const RETRY: Backoff = Backoff::millis(20, 3_000);
const RETRY_REFUSED: Backoff = Backoff::millis(1_000, 60_000);

pub(super) enum Message {
    Placement(ObjectKey),
    Changed(Topic),
    /// The inventory has changed, or the health of a watch.
    Surroundings,
}

#[derive(Clone)]
pub(super) struct Mailbox(mpsc::UnboundedSender<Message>);

impl Mailbox {
    pub(super) fn send(&self, message: Message) {
        drop(self.0.send(message));
    }
}

/// What is kept of a placement.
#[derive(PartialEq)]
struct Stored {
    generation: i64,
    spec: Result<PlacementSpec, String>,
    /// Absent if it cannot be read. Taking it for empty would drop every cluster, so such a placement is left alone.
    status: Option<PlacementStatus>,
    copy: String,
}

impl Stored {
    fn project(wire: &Wire) -> Self {
        let status = serde_json::from_str(wire.status.as_deref().map_or("{}", |raw| raw.get()));
        let unreadable = |error: &_| tracing::warn!(placement = %wire.key(), %error, "the status cannot be read");
        Self {
            generation: wire.metadata.generation.unwrap_or_default(),
            spec: wire.try_spec().map_err(|error| error.to_string()),
            status: status.inspect_err(unreadable).ok(),
            copy: wire.annotation(copy::ANNOTATION).unwrap_or_default().to_owned(),
        }
    }
}

/// What is remembered of one generation of one placement.
struct Memo {
    of: (Uid, i64),
    policy: Result<Policy, Vec<Problem>>,
    failures: u32,
}

struct Written {
    seen: Arc<Object<Stored>>,
    reply: Result<Wire, RequestError>,
}

/// The placement reconciler: it observes for the shards that this replica holds, and decides if shard 0 is one.
pub struct Controller {
    management: Management,
    fleet: Fleet,
    timers: Timers,
    metrics: Metrics,
    mailbox: Mailbox,
    inbox: mpsc::UnboundedReceiver<Message>,
    placements: Cache<Stored>,
    holdings: Holdings,
    decider: Option<Decider>,
    probes: Probes,
    memos: HashMap<ObjectKey, Memo>,
    subscriptions: Subscriptions<ObjectKey>,
    alarms: Alarms<ObjectKey>,
    /// The placements to look at again, first come first served, and the same as a set.
    queue: VecDeque<ObjectKey>,
    queued: BTreeSet<ObjectKey>,
    /// The placements with a write under way. Each is looked at again when that ends.
    writing: BTreeSet<ObjectKey>,
    writes: FuturesUnordered<BoxFuture<'static, Written>>,
}

impl Controller {
    pub fn new(management: Management, fleet: Fleet, timers: Timers, registry: &mut Registry) -> Self {
        let (sender, inbox) = mpsc::unbounded_channel();
        let mailbox = Mailbox(sender);
        let told = mailbox.clone();
        fleet.listen(move |notice| {
            if let FleetNotice::Cluster(cluster) = notice {
                told.send(Message::Changed(Topic::of(cluster)));
            }
        });
        let told = mailbox.clone();
        let source = Source::of::<Placement>(&management.reader).within(&management.namespaces);
        let placements = source.watch(Stored::project, move |notice| match notice {
            Notice::Changed(change) => told.send(Message::Placement(change.key)),
            Notice::Health => told.send(Message::Surroundings),
        });
        Self {
            management,
            fleet,
            timers,
            metrics: Metrics::register(registry),
            probes: Probes::new(mailbox.clone()),
            mailbox,
            inbox,
            placements,
            holdings: Holdings::default(),
            decider: None,
            memos: HashMap::new(),
            subscriptions: Subscriptions::default(),
            alarms: Alarms::default(),
            queue: VecDeque::new(),
            queued: BTreeSet::new(),
            writing: BTreeSet::new(),
            writes: FuturesUnordered::new(),
        }
    }

    pub async fn run(mut self) {
        self.management.holdings.mark_changed();
        let (mut messages, mut worked) = (Vec::new(), false);
        loop {
            let may_work = !self.queue.is_empty() && self.writes.len() < WRITES_AT_ONCE;
            tokio::select! {
                biased;
                Ok(()) = self.management.holdings.changed() => self.follow_holdings(),
                Some(written) = self.writes.next() => self.finish(written),
                _ = self.inbox.recv_many(&mut messages, usize::MAX) => {}
                () = tokio::task::yield_now(), if may_work => {}
                () = self.alarms.sleep() => {}
            }
            messages.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()));
            self.handle(&mut messages);
            if self.writes.len() < WRITES_AT_ONCE
                && let Some(key) = self.queue.pop_front()
            {
                self.queued.remove(&key);
                self.evaluate(&key);
                worked = true;
            }
            if self.queue.is_empty() && std::mem::take(&mut worked) {
                self.probes.close_unread(&self.subscriptions);
                self.metrics.probes.set(self.probes.count().try_into().unwrap_or(i64::MAX));
            }
        }
    }

    fn handle(&mut self, messages: &mut Vec<Message>) {
        let now = Timestamp::now();
        let (mut woken, mut surroundings) = (self.alarms.take_due(now), false);
        for message in messages.drain(..) {
            match message {
                Message::Placement(key) => woken.push(key),
                Message::Changed(topic) => woken.extend(self.subscriptions.readers(topic).cloned()),
                Message::Surroundings => surroundings = true,
            }
        }
        woken.into_iter().for_each(|key| self.wake(key));
        if surroundings && self.refresh(now) {
            self.wake_all();
        }
    }

    fn wake(&mut self, key: ObjectKey) {
        if !self.writing.contains(&key) && self.queued.insert(key.clone()) {
            self.queue.push_back(key);
        }
    }

    fn wake_all(&mut self) {
        self.placements.all().iter().for_each(|placement| self.wake(placement.key.clone()));
    }

    fn refresh(&mut self, now: Timestamp) -> bool {
        let steady = self.holdings.vacant == 0 && self.placements.failure().is_none();
        self.decider.as_mut().is_some_and(|decider| decider.refresh(steady, now))
    }

    fn follow_holdings(&mut self) {
        self.holdings = self.management.holdings.borrow_and_update().clone();
        let first = self.holdings.tenures.get(&ShardId::FIRST);
        if self.decider.as_ref().map(|decider| &decider.tenure) != first {
            let start =
                |tenure: &Tenure| Decider::start(&self.management, tenure.clone(), self.timers, self.mailbox.clone());
            self.decider = first.map(start);
        }
        self.refresh(Timestamp::now());
        self.wake_all();
    }

    fn evaluate(&mut self, key: &ObjectKey) {
        let placement = self.placements.get(key).filter(|placement| placement.deleted.is_none());
        let status = placement.as_ref().and_then(|placement| placement.status.as_ref());
        self.metrics.show(key, status.filter(|_| self.decider.is_some()));
        let (Some(placement), Some(status)) = (&placement, status) else {
            self.memos.remove(key);
            self.subscriptions.set(key, Vec::new());
            return self.alarms.set(key, None);
        };
        let of = (placement.uid.clone(), placement.generation);
        let memo = self.memos.remove(key).filter(|memo| memo.of == of).unwrap_or_else(|| {
            let spec = placement.spec.as_ref().map_err(|error| vec![Problem::new("spec", error)]);
            Memo { of, policy: spec.and_then(|spec| spec.validate(&key.namespace)), failures: 0 }
        });
        let now = Timestamp::now();
        let workload = memo.policy.as_ref().ok().and_then(|policy| policy.workload.as_ref());
        // What this replica can see goes in before it decides anything.
        let write = self.observe(placement, status, workload, now).or_else(|| {
            let decider = self.decider.as_ref()?;
            let open = |cluster: &_| self.management.is_open_to(&key.namespace, cluster);
            if let Some(restored) = copy::restore(&placement.copy, status, open, now) {
                return Some((decider.tenure.clone(), restored));
            }
            let (next, wake) = decider.decide(&key.namespace, placement.generation, &memo.policy, status, now)?;
            self.alarms.set(key, wake);
            (next != *status).then(|| (decider.tenure.clone(), next))
        });
        // Without scaling, the rules alone give the list again.
        let scales = memo.policy.as_ref().is_ok_and(|policy| policy.capacity.is_some());
        let listed = copy::of(status, &key.namespace);
        let copier =
            self.decider.as_ref().filter(|_| listed != placement.copy && (scales || !placement.copy.is_empty()));
        self.memos.insert(key.clone(), memo);

        let api = |tenure: &Tenure| {
            Objects::of::<Placement>(&self.management.connection.client(tenure.fence()), &key.namespace)
        };
        let seen = placement.clone();
        let writing = match (write, copier) {
            (Some((tenure, next)), _) => {
                let api = api(&tenure);
                async move { Written { reply: api.set_status(&seen, &next).await, seen } }.boxed()
            }
            (None, Some(decider)) if !listed.is_empty() => {
                let (api, patch) =
                    (api(&decider.tenure), json!({"metadata": {"annotations": {copy::ANNOTATION: listed}}}));
                async move { Written { reply: api.patch(&seen, patch).await, seen } }.boxed()
            }
            _ => return,
        };
        self.writing.insert(key.clone());
        self.writes.push(writing);
    }

    /// The status with the news from the clusters of one shard, whose tenure is to fence the write.
    fn observe(
        &mut self,
        placement: &Object<Stored>,
        status: &PlacementStatus,
        workload: Option<&Workload>,
        now: Timestamp,
    ) -> Option<(Tenure, PlacementStatus)> {
        let (home, replica) = (&*placement.key.namespace, self.holdings.identity.to_string());
        let witness = Witness { replica: &replica, generation: placement.generation, now };
        let (mut topics, mut write) = (Vec::new(), None::<(Tenure, PlacementStatus)>);
        for (workload, entry) in workload.iter().flat_map(|it| status.clusters.iter().map(move |entry| (it, entry))) {
            let key = entry.key(home);
            let tenure = self.holdings.count.and_then(|count| self.holdings.tenures.get(&count.shard_of(&key)));
            let Some(tenure) = tenure.filter(|_| self.management.is_open_to(home, &key)) else { continue };
            topics.push(Topic::of(&key));
            let Some(cluster) = self.fleet.cluster(&key) else { continue };
            topics.push(Probes::topic(&key, workload));
            let Some(reading) = self.probes.read(&key, &cluster.link(), workload) else { continue };
            let name = key.to_string();
            let before = status.observations.iter().find(|seen| seen.cluster == name);
            let seen = reading.record(&key, entry.state, before, witness);
            if before != Some(&seen) && write.as_ref().is_none_or(|(first, _)| first == tenure) {
                let observations = &mut write.get_or_insert_with(|| (tenure.clone(), status.clone())).1.observations;
                observations.retain(|other| other.cluster != name);
                observations.insert(observations.partition_point(|other| other.cluster < name), seen);
            }
        }
        self.subscriptions.set(&placement.key, topics);
        write
    }

    fn finish(&mut self, Written { seen, reply }: Written) {
        let key = seen.key.clone();
        self.writing.remove(&key);
        if let (Some(before), Ok(wire)) = (&seen.status, &reply) {
            self.announce(&key, before, &wire.status());
        }
        let result = self.placements.written(&seen, reply);
        let failures = self.memos.get_mut(&key).map_or(1, |memo| {
            memo.failures = if result.is_ok() { 0 } else { memo.failures + 1 };
            memo.failures
        });
        let Err(error) = result else { return self.wake(key) };
        if !error.is_passing() {
            tracing::warn!(placement = %key, error = error.explained(), "could not write the placement's status");
        }
        let pause = if error.is_passing() { RETRY } else { RETRY_REFUSED }.jittered(failures);
        self.alarms.set(&key, Timestamp::now().checked_add(pause).ok());
    }

    fn announce(&self, key: &ObjectKey, before: &PlacementStatus, after: &PlacementStatus) {
        let home = &key.namespace;
        let mut states: HashMap<_, _> = before.clusters.iter().map(|entry| (entry.key(home), entry.state)).collect();
        let tell = |cluster: ClusterKey, state: String, reason: Option<&str>| {
            tracing::info!(placement = %key, %cluster, state, reason, "a placement changed");
            self.metrics.changes.get_or_create(&[("state", state)]).inc();
        };
        for entry in after.clusters.iter().filter(|entry| states.remove(&entry.key(home)) != Some(entry.state)) {
            tell(entry.key(home), entry.state.to_string(), entry.reason.as_deref());
        }
        states.into_keys().for_each(|cluster| tell(cluster, "REMOVED".to_owned(), None));
    }
}
