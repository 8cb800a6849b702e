//! What a replica keeps for one shard that it holds: its two watches, its machines and its clusters' ledgers.

use std::{collections::HashMap, sync::Arc};

use kube::core::Expression;

use super::{
    capi::{self, Machine},
    entry::Entry,
    hosts::Hosts,
    ledger::Ledger,
    message::{Job, Mailbox, Message},
    scheduled::Scheduled,
    strays::Strays,
};
use crate::{
    api::{
        ClusterKey, ObjectKey, names,
        scheduled_machine::{Allowed, ScheduledMachine},
    },
    fleet::{Cache, Change, Kinds, Management, Notice, Object, Source},
    shard::{ShardCount, ShardId, Tenure},
};

pub struct Shard {
    pub tenure: Tenure,
    pub desk: Arc<Desk>,
    /// Nothing is decided until all its lists are in.
    pub listed: bool,
    pub entries: HashMap<ObjectKey, Box<Entry>>,
    pub ledgers: HashMap<ClusterKey, Ledger>,
}

/// What the shard's steps work with.
pub struct Desk {
    pub shard: ShardId,
    pub count: ShardCount,
    /// The management cluster, behind this shard's fence.
    pub client: kube::Client,
    pub kinds: Kinds,
    pub objects: Cache<Scheduled>,
    pub strays: Cache<Scheduled>,
    pub machines: Cache<Machine>,
    pub hosts: Hosts,
}

impl Shard {
    pub fn open(
        tenure: Tenure,
        management: &Management,
        (strays, hosts): (&Strays, &Hosts),
        allowed: Arc<Allowed>,
        mailbox: &Mailbox,
    ) -> Self {
        let (shard, reader) = (tenure.shard(), &management.reader);
        let own = |source: Source| {
            source
                .within(&management.namespaces)
                .labels(Expression::Equal(names::SHARD.into(), shard.to_string()))
                .quick_start()
        };
        let objects = own(Source::of::<ScheduledMachine>(reader));
        let machines = own(Source::discovered(reader, &management.kinds, capi::machine_kind(), capi::VERSIONS));
        // The object may be gone before it is decided, so a move is noted as the watch shows it.
        let (told, wake_object) = (mailbox.clone(), wake(shard, mailbox));
        let notify = move |notice: Notice<Scheduled>| {
            if let Notice::Changed(Change { after: Some(object), .. }) = &notice
                && object.moving
            {
                told.send(Message::Moving(object.cluster.clone()));
            }
            wake_object(notice);
        };
        let desk = Desk {
            shard,
            count: tenure.count(),
            client: management.connection.client(tenure.fence()),
            kinds: management.kinds.clone(),
            objects: objects.watch(move |wire| Scheduled::project(wire, &allowed), notify),
            machines: machines.watch(Machine::project, wake(shard, mailbox)),
            strays: strays.cache.clone(),
            hosts: hosts.clone(),
        };
        Self { tenure, desk: Arc::new(desk), listed: false, entries: HashMap::new(), ledgers: HashMap::new() }
    }
}

impl Desk {
    pub fn is_listed(&self) -> bool {
        self.objects.is_listed() && self.machines.is_listed() && self.strays.is_listed()
    }

    /// The object, if it bears this shard's label or is a stray that names one of its clusters.
    pub fn object(&self, key: &ObjectKey) -> Option<Arc<Object<Scheduled>>> {
        let stray = self.strays.get(key).filter(|stray| self.is_home(stray));
        stray.into_iter().chain(self.objects.get(key)).max_by_key(|object| object.version)
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        let strays = self.strays.all().into_iter().filter(|stray| self.is_home(stray));
        strays.chain(self.objects.all()).map(|object| object.key.clone()).collect()
    }

    fn is_home(&self, stray: &Scheduled) -> bool {
        self.count.shard_of(&stray.cluster) == self.shard
    }
}

/// A Machine bears the name of its ScheduledMachine, so a change to either wakes the same job.
fn wake<T>(shard: ShardId, mailbox: &Mailbox) -> impl Fn(Notice<T>) + Send + Sync + use<T> {
    let mailbox = mailbox.clone();
    move |notice| match notice {
        Notice::Changed(change) => mailbox.send(Message::Wake(Job { shard, key: change.key })),
        Notice::Health => mailbox.send(Message::Listed),
    }
}
