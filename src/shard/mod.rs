//! Which replica serves which cluster.
//!
//! A cluster hashes to a shard ([`ShardCount::shard_of`]), and replicas share the shards out through Leases. For as
//! long as a replica holds a shard it has a [`Tenure`], whose [`Fence`] every write for that shard must pass.

#![allow(dead_code)]

mod clock;
mod fence;
mod id;
mod identity;
mod tenure;

pub use fence::{Fence, FenceService, Fenced};
pub use id::{InvalidShard, ShardCount, ShardId, ShardSet};
pub use identity::Identity;
pub use tenure::{Holdings, Tenure};
