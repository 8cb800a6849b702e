//! Leases with the API server's rules for compare-and-swap.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::shard::{
    election::Event,
    record::{Name, Record, Version, Write},
};

#[derive(Default)]
pub(super) struct Server {
    pub(super) leases: BTreeMap<Name, (Record, Version)>,
    revision: u64,
}

impl Server {
    /// The change that watchers see, or `None` if the write is refused.
    pub(super) fn apply(&mut self, write: &Write) -> Option<Event> {
        let name = write.name();
        let current = self.leases.get(&name).map(|(_, version)| version);
        self.revision += 1;
        let revision: Arc<str> = self.revision.to_string().into();
        let (record, uid) = match write {
            Write::Create(record) if current.is_none() => (record, revision.clone()),
            Write::Update(record, version) if current == Some(version) => (record, version.uid.clone()),
            Write::Delete(_, version) if current == Some(version) => {
                self.leases.remove(&name);
                return Some(Event::Deleted(name));
            }
            _ => return None,
        };
        let version = Version { uid, revision };
        self.leases.insert(name, (record.clone(), version.clone()));
        Some(Event::Changed(record.clone(), version))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.leases.values().try_for_each(|(record, _)| writeln!(f, "{record:?}"))
    }
}
