//! The contents of a cache: what the watches have said, and what our own requests have learnt ahead of them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Object, Version};
use crate::api::ObjectKey;

/// One object's change. An update that leaves the projection as it was is no change.
pub struct Change<T> {
    pub key: ObjectKey,
    pub before: Option<Arc<Object<T>>>,
    pub after: Option<Arc<Object<T>>>,
}

pub(super) struct Store<T> {
    pub(super) objects: HashMap<ObjectKey, Arc<Object<T>>>,
    /// The newest version that the watch of each namespace has delivered. A cluster-wide watch is filed under "".
    heard: HashMap<Arc<str>, Version>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: HashMap::new(), heard: HashMap::new() }
    }
}

impl<T: PartialEq> Store<T> {
    /// Notes how far the watch of `scope` has come.
    pub(super) fn hear(&mut self, scope: &Arc<str>, version: Version) {
        let heard = self.heard.entry(scope.clone()).or_default();
        *heard = version.max(*heard);
    }

    /// A list starts afresh, because versions go back when etcd is restored.
    pub(super) fn relist(&mut self, scope: &Arc<str>) {
        self.heard.remove(scope);
    }

    /// Whether a reply to a request says something that the watch has yet to. If not, the object may be gone since.
    pub(super) fn is_ahead(&self, key: &ObjectKey, version: Version) -> bool {
        self.heard.get(&*key.namespace).or_else(|| self.heard.get("")).is_none_or(|heard| version > *heard)
    }

    pub(super) fn is_news(&self, key: &ObjectKey, version: Version) -> bool {
        self.objects.get(key).is_none_or(|held| version > held.version)
    }

    pub(super) fn put(&mut self, mut object: Object<T>) -> Option<Change<T>> {
        if let Some((key, _)) = self.objects.get_key_value(&object.key) {
            object.key = key.clone();
        }
        let after = Arc::new(object);
        let before = self.objects.insert(after.key.clone(), after.clone());
        let same =
            |old: &Arc<Object<T>>| old.uid == after.uid && old.deleted == after.deleted && old.body == after.body;
        (!before.as_ref().is_some_and(same)).then(|| Change { key: after.key.clone(), before, after: Some(after) })
    }

    /// Removes the object, unless what is held is newer than `version`.
    pub(super) fn remove(&mut self, key: &ObjectKey, version: Version) -> Option<Change<T>> {
        self.objects.get(key).filter(|held| held.version <= version)?;
        Some(Change { key: key.clone(), before: self.objects.remove(key), after: None })
    }

    /// Removes the objects of `scope` that a finished list did not contain.
    pub(super) fn keep_listed(&mut self, scope: &str, listed: &HashSet<ObjectKey>) -> Vec<Change<T>> {
        let gone =
            self.objects.extract_if(|key, _| (scope.is_empty() || *key.namespace == *scope) && !listed.contains(key));
        gone.map(|(key, object)| Change { key, before: Some(object), after: None }).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::Wire;

    fn object(name: &str, version: u32, body: u8) -> Object<u8> {
        let wire = json!({"metadata": {"namespace": "ns", "name": name, "resourceVersion": version.to_string()}});
        serde_json::from_str::<Wire>(&wire.to_string()).unwrap().keep(body)
    }

    #[test]
    fn a_heartbeat_moves_the_version_but_is_no_change() {
        let mut store = Store::default();
        assert!(store.put(object("a", 1, 7)).is_some());
        let beat = object("a", 2, 7);
        assert!(store.put(beat.clone()).is_none());
        assert_eq!(store.objects[&beat.key].version, beat.version);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_the_watch_saw_deleted() {
        let mut store = Store::<u8>::default();
        let (reply, deletion) = (object("a", 10, 0), object("a", 11, 0));
        assert!(store.is_ahead(&reply.key, reply.version));
        store.hear(&"".into(), deletion.version);
        assert!(!store.is_ahead(&reply.key, reply.version));
    }

    #[test]
    fn the_deletion_of_a_predecessor_spares_what_we_have_just_created() {
        let mut store = Store::default();
        let (deletion, created) = (object("a", 9, 0), object("a", 10, 0));
        store.put(created.clone());
        assert!(store.remove(&deletion.key, deletion.version).is_none());
        assert!(store.remove(&created.key, created.version).is_some());
    }

    #[test]
    fn a_list_removes_only_from_its_own_namespace() {
        let mut store = Store::default();
        store.put(object("a", 1, 0));
        assert!(store.keep_listed("other", &HashSet::new()).is_empty());
        assert_eq!(store.keep_listed("ns", &HashSet::new()).len(), 1);
    }
}
