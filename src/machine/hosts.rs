//! Every Host record, found by its name or by the ScheduledMachines that it mentions.
//!
//! All replicas watch all of them, because the two objects that share a host may be on different shards.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{
    facts::Host,
    message::{Mailbox, Subject},
};
use crate::{
    api::{
        ObjectKey,
        host::{self, HostSpec},
    },
    fleet::{Cache, Index, Management, Notice, Source, Wire},
};

#[derive(Clone)]
pub struct Hosts {
    pub cache: Cache<HostSpec>,
    by_holder: Arc<Mutex<Index<ObjectKey, ObjectKey>>>,
    deleted_in_use: Arc<Mutex<HashMap<ObjectKey, Host>>>,
}

impl Hosts {
    pub fn watch(management: &Management, mailbox: &Mailbox) -> Self {
        let by_holder = Arc::<Mutex<Index<_, _>>>::default();
        let deleted_in_use = Arc::<Mutex<HashMap<_, _>>>::default();
        let (index, deleted, mailbox) = (by_holder.clone(), deleted_in_use.clone(), mailbox.clone());
        let source = Source::of::<host::Host>(&management.reader).within(&management.namespaces);
        let cache = source.watch(Wire::spec::<HostSpec>, move |notice| {
            let Notice::Changed(change) = notice else { return };
            let [before, after] =
                [&change.before, &change.after].map(|host| host.iter().flat_map(holders).collect::<Vec<_>>());
            index.lock().refile(&change.key, before.clone(), after.clone());
            match change.before.filter(|before| change.after.is_none() && before.loan.is_some()) {
                Some(last) => deleted.lock().insert(change.key.clone(), last),
                None => deleted.lock().remove(&change.key),
            };
            mailbox.changed(Subject::Host(&change.key));
            before.iter().chain(&after).for_each(|holder| mailbox.changed(Subject::Holder(holder)));
        });
        Self { cache, by_holder, deleted_in_use }
    }

    /// The last version of a record that someone deleted during a loan, until it is written again.
    pub fn deleted_in_use(&self, key: &ObjectKey) -> Option<Host> {
        self.deleted_in_use.lock().get(key).cloned()
    }

    /// The records in which `holder` has the loan or a past Node.
    pub fn naming(&self, holder: &ObjectKey) -> Vec<Host> {
        let keys: Vec<_> = self.by_holder.lock().get(holder).cloned().collect();
        keys.iter().filter_map(|key| self.cache.get(key)).collect()
    }
}

fn holders(host: &Host) -> impl Iterator<Item = ObjectKey> {
    let names = host.loan.iter().map(|loan| &loan.holder).chain(host.nodes.iter().map(|node| &node.holder));
    names.map(|name| host.key.sibling(name))
}
