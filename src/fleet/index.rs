//! A map from one key to many values.

use std::collections::BTreeSet;

/// Most keys have one value, so the pairs share a tree. `None` is never stored: it sorts before a key's values.
#[derive(Debug)]
pub struct Index<K, V>(BTreeSet<(K, Option<V>)>);

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<K: Clone + Ord, V: Clone + Ord> Index<K, V> {
    /// In order.
    pub fn get(&self, key: &K) -> impl Iterator<Item = &V> + use<'_, K, V> {
        let key = key.clone();
        let pairs = self.0.range((key.clone(), None)..).take_while(move |(filed, _)| *filed == key);
        pairs.filter_map(|(_, value)| value.as_ref())
    }

    /// Takes `value` from under the keys `before`, and files it under the keys `after`.
    pub fn refile(&mut self, value: &V, before: impl IntoIterator<Item = K>, after: impl IntoIterator<Item = K>) {
        for key in before {
            self.0.remove(&(key, Some(value.clone())));
        }
        self.0.extend(after.into_iter().map(|key| (key, Some(value.clone()))));
    }
}
