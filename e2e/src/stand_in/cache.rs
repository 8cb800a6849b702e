//! What the stand-in's watches have seen.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{Kind, Object};

/// One watch. Those in workload clusters carry the number of their server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Cluster,
    Machine,
    Provider(Kind),
    Node(usize),
    Pod(usize),
    Budget(usize),
}

#[derive(Default)]
pub(super) struct Cache(HashMap<Slot, Table>);

#[derive(Default)]
struct Table {
    objects: HashMap<String, Arc<Object>>,
    index: HashMap<String, BTreeSet<String>>,
}

/// What an object can be looked up by, besides its name.
fn index_keys(slot: Slot, object: &Object) -> Vec<String> {
    let texts = |pointers: &[&str]| pointers.iter().map(|pointer| object.text(pointer).to_owned()).collect();
    let mut keys: Vec<String> = match slot {
        Slot::Machine => texts(&["/spec/clusterName", "/spec/providerID"]),
        Slot::Node(_) => texts(&["/spec/providerID"]),
        Slot::Pod(_) => texts(&["/spec/nodeName"]),
        Slot::Provider(_) => host(object).into_iter().collect(),
        Slot::Cluster | Slot::Budget(_) => Vec::new(),
    };
    keys.retain(|key| !key.is_empty());
    keys
}

/// The address and port that an infrastructure object names.
pub(super) fn host(object: &Object) -> Option<String> {
    let address = object["spec"]["address"].as_str()?.to_lowercase();
    Some(format!("{address}:{}", object["spec"]["port"].as_u64().unwrap_or(22)))
}

impl Cache {
    pub(super) fn get(&self, slot: Slot, name: &str) -> Option<Arc<Object>> {
        self.0.get(&slot)?.objects.get(name).cloned()
    }

    pub(super) fn all(&self, slot: Slot) -> Vec<Arc<Object>> {
        self.0.get(&slot).into_iter().flat_map(|table| table.objects.values().cloned()).collect()
    }

    pub(super) fn by(&self, slot: Slot, key: &str) -> Vec<Arc<Object>> {
        let names = self.0.get(&slot).and_then(|table| table.index.get(key));
        names.into_iter().flatten().filter_map(|name| self.get(slot, name)).collect()
    }

    pub(super) fn insert(&mut self, slot: Slot, object: Arc<Object>) {
        self.remove(slot, object.name());
        let table = self.0.entry(slot).or_default();
        for key in index_keys(slot, &object) {
            table.index.entry(key).or_default().insert(object.name().to_owned());
        }
        table.objects.insert(object.name().to_owned(), object);
    }

    pub(super) fn remove(&mut self, slot: Slot, name: &str) {
        let table = self.0.entry(slot).or_default();
        for key in table.objects.remove(name).iter().flat_map(|old| index_keys(slot, old)) {
            table.index.entry(key).or_default().remove(name);
        }
    }
}
