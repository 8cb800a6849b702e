//! The ScheduledMachines that no shard's watch selects, because their label is missing or names no shard.
//!
//! All replicas watch them, and each is taken in by the shard of the cluster that it names.

use std::sync::Arc;

use kube::core::Expression;
use parking_lot::Mutex;

use super::{
    message::{Mailbox, Message, Subject},
    scheduled::Scheduled,
};
use crate::{
    api::{
        ObjectKey, names,
        scheduled_machine::{Allowed, ScheduledMachine},
    },
    fleet::{Cache, Index, Management, Notice, Source},
    shard::ShardCount,
};

pub struct Strays {
    pub count: ShardCount,
    pub cache: Cache<Scheduled>,
    by_host: Arc<Mutex<Index<ObjectKey, ObjectKey>>>,
}

impl Strays {
    pub fn watch(management: &Management, count: ShardCount, allowed: Arc<Allowed>, mailbox: &Mailbox) -> Self {
        let by_host = Arc::<Mutex<Index<_, _>>>::default();
        let (index, mailbox) = (by_host.clone(), mailbox.clone());
        let unlabelled = Expression::NotIn(names::SHARD.into(), count.iter().map(|shard| shard.to_string()).collect());
        let source =
            Source::of::<ScheduledMachine>(&management.reader).within(&management.namespaces).labels(unlabelled);
        let project = move |wire: &_| Scheduled::project(wire, &allowed);
        let cache = source.watch(project, move |notice: Notice<Scheduled>| {
            let Notice::Changed(change) = notice else { return mailbox.send(Message::Listed) };
            let [before, after] = [&change.before, &change.after].map(|object| Some(object.as_ref()?.host.clone()));
            index.lock().refile(&change.key, before, after);
            for object in change.before.iter().chain(&change.after) {
                mailbox.changed(Subject::Host(&object.host));
                mailbox.send(Message::Stray(change.key.clone(), object.cluster.clone()));
            }
        });
        Self { count, cache, by_host }
    }

    /// Whether a stray other than `asker` names `host`. It may be running there, with no Host record yet to say so.
    pub fn name_host(&self, host: &ObjectKey, asker: &ObjectKey) -> bool {
        self.by_host.lock().get(host).any(|stray| stray != asker)
    }
}
