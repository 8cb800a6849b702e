//! What wakes a reconciler's objects: changes to what they read, and the wall clock.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::Index;

/// The longest sleep, so that a stepped clock is noticed within this long.
const GLANCE: Duration = Duration::from_secs(1);

/// Something that a decision can depend on. Only a hash is kept, as a collision costs no more than a needless look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

impl Topic {
    pub fn of(subject: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        subject.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// Who read what in their last decision.
pub struct Subscriptions<K> {
    topics: HashMap<K, Vec<Topic>>,
    readers: Index<Topic, K>,
}

impl<K> Default for Subscriptions<K> {
    fn default() -> Self {
        Self { topics: HashMap::new(), readers: Index::default() }
    }
}

impl<K: Clone + Ord + Hash> Subscriptions<K> {
    pub fn set(&mut self, reader: &K, topics: Vec<Topic>) {
        if self.topics.get(reader) != Some(&topics) {
            self.readers.refile(reader, self.topics.remove(reader).unwrap_or_default(), topics.iter().copied());
            self.topics.extend((!topics.is_empty()).then(|| (reader.clone(), topics)));
        }
    }

    pub fn readers(&self, topic: Topic) -> impl Iterator<Item = &K> {
        self.readers.get(&topic)
    }
}

/// At most one wall-clock alarm for each key.
pub struct Alarms<K> {
    by_key: HashMap<K, Timestamp>,
    by_time: BTreeSet<(Timestamp, K)>,
    /// Both clocks, as last read together.
    read: (Timestamp, Instant),
}

impl<K> Default for Alarms<K> {
    fn default() -> Self {
        Self { by_key: HashMap::new(), by_time: BTreeSet::new(), read: (Timestamp::now(), Instant::now()) }
    }
}

impl<K: Clone + Ord + Hash> Alarms<K> {
    pub fn set(&mut self, key: &K, at: Option<Timestamp>) {
        let before = match at {
            Some(at) => self.by_key.insert(key.clone(), at),
            None => self.by_key.remove(key),
        };
        if before != at {
            before.map(|before| self.by_time.remove(&(before, key.clone())));
            self.by_time.extend(at.map(|at| (at, key.clone())));
        }
    }

    /// Sleeps until the next alarm, or for a second if that is sooner.
    pub fn sleep(&self) -> tokio::time::Sleep {
        let next = self.by_time.first().map(|(at, _)| at.duration_since(Timestamp::now()));
        tokio::time::sleep(next.map_or(GLANCE, |wait| wait.try_into().unwrap_or(Duration::ZERO).min(GLANCE)))
    }

    /// Removes and returns the keys whose alarms have gone off.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<K> {
        let due: Vec<K> = self.by_time.iter().take_while(|(at, _)| *at <= now).map(|(_, key)| key.clone()).collect();
        due.iter().for_each(|key| self.set(key, None));
        due
    }

    /// Whether the wall clock has been set back since the last call. If so, what is due now must be worked out anew.
    pub fn went_back(&mut self, now: Timestamp) -> bool {
        let (wall, steady) = std::mem::replace(&mut self.read, (now, Instant::now()));
        now.duration_since(wall).as_secs_f64() < steady.elapsed().as_secs_f64() - GLANCE.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn an_alarm_that_is_moved_goes_off_once_at_its_new_time() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut alarms = Alarms::default();
        alarms.set(&"a", Some(at(10)));
        alarms.set(&"a", Some(at(20)));
        assert!(alarms.take_due(at(19)).is_empty());
        assert_eq!(alarms.take_due(at(500)), ["a"]);
        assert!(alarms.take_due(at(500)).is_empty());
    }

    #[test]
    fn a_clock_that_is_set_back_is_noticed() {
        let mut alarms = Alarms::<()>::default();
        assert!(!alarms.went_back(Timestamp::now() + SignedDuration::from_hours(1)));
        assert!(alarms.went_back(Timestamp::now()));
    }

    #[test]
    fn a_topic_wakes_only_those_who_still_read_it() {
        let (calendar, gate) = (Topic::of("calendar"), Topic::of("gate"));
        let mut subscriptions = Subscriptions::default();
        subscriptions.set(&1, vec![calendar]);
        subscriptions.set(&2, vec![calendar, gate]);
        subscriptions.set(&2, vec![gate]);
        assert_eq!(subscriptions.readers(calendar).collect::<Vec<_>>(), [&1]);
    }
}
