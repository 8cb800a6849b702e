//! A map from one key to many values.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

#[derive(Debug)]
pub struct Index<K, V>(HashMap<K, HashSet<V>>);

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V: Clone + Eq + Hash> Index<K, V> {
    pub fn get(&self, key: &K) -> impl Iterator<Item = &V> + use<'_, K, V> {
        self.0.get(key).into_iter().flatten()
    }

    /// Takes `value` from under the keys `before`, and files it under the keys `after`.
    pub fn refile(&mut self, value: &V, before: impl IntoIterator<Item = K>, after: impl IntoIterator<Item = K>) {
        for key in before {
            if self.0.get_mut(&key).is_some_and(|values| values.remove(value) && values.is_empty()) {
                self.0.remove(&key);
            }
        }
        for key in after {
            self.0.entry(key).or_default().insert(value.clone());
        }
    }
}
