//! Which replica serves which cluster.
//!
//! A cluster hashes to a shard ([`ShardCount::shard_of`]), and replicas share the shards out through Leases. For as
//! long as a replica holds a shard it has a [`Tenure`], whose [`Fence`] every write for that shard must pass.
//!
//! `election` is the protocol, free of clocks and networks. [`Elector`] runs it against the API server.

mod assign;
mod clock;
mod election;
mod elector;
mod fence;
mod id;
mod identity;
mod lease;
mod record;
mod roster;
mod store;
mod tenure;
#[cfg(test)]
mod tests;

pub use elector::{Elector, ElectorError, Settings};
pub use fence::{Fence, FenceService, Fenced};
pub use id::{InvalidShard, ShardCount, ShardId, ShardSet};
pub use identity::Identity;
pub use roster::{Replica, Roster};
pub use tenure::{Holdings, Tenure};
