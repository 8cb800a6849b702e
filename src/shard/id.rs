//! Shard numbers, and the hash that maps a cluster to one.

use std::{
    fmt,
    ops::{BitAnd, BitOr, Sub},
    str::FromStr,
};

use xxhash_rust::xxh3::xxh3_64;

use crate::api::ClusterKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidShard {
    #[error("a shard is a whole number from 0 to {}", ShardCount::MAX.0 - 1)]
    Id,
    #[error("the shard count is a whole number from 1 to {}", ShardCount::MAX)]
    Count,
}

/// One shard, numbered from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(u16);

impl ShardId {
    /// The shard that exists under every count, and so owns whatever spans clusters.
    pub const FIRST: Self = Self(0);

    pub fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ShardId {
    type Err = InvalidShard;

    fn from_str(text: &str) -> Result<Self, InvalidShard> {
        text.parse().ok().filter(|&id| id < ShardCount::MAX.0).map(Self).ok_or(InvalidShard::Id)
    }
}

/// How many shards the fleet is cut into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardCount(u16);

impl ShardCount {
    pub const MAX: Self = Self(128);

    pub fn new(count: u16) -> Result<Self, InvalidShard> {
        if (1..=Self::MAX.0).contains(&count) { Ok(Self(count)) } else { Err(InvalidShard::Count) }
    }

    pub fn get(self) -> u16 {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = ShardId> {
        (0..self.0).map(ShardId)
    }

    pub fn contains(self, shard: ShardId) -> bool {
        shard.0 < self.0
    }

    /// Every shard under this count.
    pub fn all(self) -> ShardSet {
        ShardSet(u128::MAX >> (Self::MAX.0 - self.0))
    }

    /// The shard that a cluster belongs to, by Lamping and Veach's jump consistent hash.
    ///
    /// Replicas of different releases run side by side during an upgrade, so the result must never change.
    pub fn shard_of(self, cluster: &ClusterKey) -> ShardId {
        let mut state = xxh3_64(format!("{}/{}", cluster.namespace(), cluster.name()).as_bytes());
        let mut shard = 0;
        loop {
            state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
            let next = (f64::from(shard) + 1.0) * ((1_u64 << 31) as f64 / ((state >> 33) + 1) as f64);
            if next >= f64::from(self.0) {
                return ShardId(shard);
            }
            shard = next as u16;
        }
    }
}

impl Default for ShardCount {
    fn default() -> Self {
        Self(32)
    }
}

impl fmt::Display for ShardCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ShardCount {
    type Err = InvalidShard;

    fn from_str(text: &str) -> Result<Self, InvalidShard> {
        Self::new(text.trim().parse().map_err(|_| InvalidShard::Count)?)
    }
}

/// Some shards. As text, their numbers in order with commas between: `0,3,17`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ShardSet(u128);

impl ShardSet {
    pub const EMPTY: Self = Self(0);

    pub fn contains(self, shard: ShardId) -> bool {
        self.0 & 1 << shard.0 != 0
    }

    pub fn insert(&mut self, shard: ShardId) {
        self.0 |= 1 << shard.0;
    }

    pub fn remove(&mut self, shard: ShardId) {
        self.0 &= !(1 << shard.0);
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(mut self) -> impl Iterator<Item = ShardId> {
        std::iter::from_fn(move || {
            if self.is_empty() {
                return None;
            }
            let lowest = ShardId(self.0.trailing_zeros() as u16);
            self.remove(lowest);
            Some(lowest)
        })
    }
}

impl BitOr for ShardSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for ShardSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ShardSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<ShardId> for ShardSet {
    fn from_iter<I: IntoIterator<Item = ShardId>>(shards: I) -> Self {
        Self(shards.into_iter().fold(0, |bits, shard| bits | 1 << shard.0))
    }
}

impl fmt::Display for ShardSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(|shard| shard.to_string()).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for ShardSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

impl FromStr for ShardSet {
    type Err = InvalidShard;

    fn from_str(text: &str) -> Result<Self, InvalidShard> {
        text.split_terminator(',').map(str::parse).collect()
    }
}
