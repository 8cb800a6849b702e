//! What the caches and the running steps tell the controller.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::{
    lanes::Worker,
    pod::Pod,
    step::{Failure, Outcome},
};
use crate::{
    api::{ClusterKey, ObjectKey, host::GroupKind},
    fleet::{Cache, Notice, Session, Topic},
    shard::ShardId,
};

/// One ScheduledMachine, as one shard sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job {
    pub shard: ShardId,
    pub key: ObjectKey,
}

pub enum Message {
    Wake(Job),
    /// An object without a usable shard label, and the cluster that it names.
    Stray(ObjectKey, ClusterKey),
    Changed(Topic),
    /// `clusterctl move` is taking a machine of this cluster away.
    Moving(ClusterKey),
    /// A list has come in that some shard may be waiting for.
    Listed,
    Finished(Box<Finished>),
}

pub struct Finished {
    pub job: Job,
    pub run: u64,
    pub result: Result<Outcome, Failure>,
    pub pods: Option<PodWatch>,
    pub _worker: Worker,
}

/// The pods of one Node, watched over one session.
pub struct PodWatch {
    pub node: String,
    pub session: Arc<Session>,
    pub pods: Cache<Pod>,
}

/// What a decision can depend on, besides the object and its Machine.
#[derive(Hash)]
pub enum Subject<'a> {
    Schedule(&'a ObjectKey),
    Calendar(&'a ObjectKey),
    GateKind(&'a GroupKind),
    Gate(&'a GroupKind, &'a ObjectKey),
    Host(&'a ObjectKey),
    /// The Host records that name this ScheduledMachine.
    Holder(&'a ObjectKey),
    /// The link, the WorkloadCluster and the Cluster API Cluster.
    Cluster(&'a ObjectKey),
    Node(&'a ClusterKey, &'a str),
    /// What is installed in the cluster.
    Installed(&'a ClusterKey),
    Turn(&'a ClusterKey),
}

#[derive(Clone)]
pub struct Mailbox(pub mpsc::UnboundedSender<Message>);

impl Mailbox {
    pub fn send(&self, message: Message) {
        // The controller stops only with the process.
        drop(self.0.send(message));
    }

    pub fn changed(&self, subject: Subject<'_>) {
        self.send(Message::Changed(Topic::of(subject)));
    }

    /// A cache listener that passes on each change as one to `subject`.
    pub fn relay<T>(&self, subject: fn(&ObjectKey) -> Subject<'_>) -> impl Fn(Notice<T>) + Send + Sync + use<T> {
        let mailbox = self.clone();
        move |notice| {
            if let Notice::Changed(change) = notice {
                mailbox.changed(subject(&change.key));
            }
        }
    }
}
