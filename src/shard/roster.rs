//! The Leases, read from outside the election.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

use super::{
    Identity, ShardCount, ShardId, ShardSet, lease,
    record::{Record, Slot, active_count},
};

/// Who serves what, according to the Leases of one namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roster {
    /// The shard count in force. Absent when no replica runs.
    pub count: Option<ShardCount>,
    /// In order of identity. One that has crashed stays here until another replica voids its Lease.
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replica {
    pub identity: Identity,
    /// The shards that it holds, under [`Roster::count`].
    pub shards: ShardSet,
    /// The shard count that it was started with.
    pub wanted: ShardCount,
    /// Its last renewal, by its own clock.
    pub renewed: Option<Timestamp>,
}

impl Roster {
    /// A label selector for the election's Leases.
    pub const SELECTOR: &str = crate::api::names::lease::KIND;

    /// Leases that are not the election's are ignored.
    pub fn from_leases<'a>(leases: impl IntoIterator<Item = &'a Lease>) -> Self {
        let mut members = BTreeMap::new();
        let mut holders = BTreeMap::new();
        for lease in leases {
            match lease::decode(lease) {
                Some((Record::Member(member), _)) if !member.void => {
                    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
                    let renewed = renewed.and_then(|time| Timestamp::from_microsecond(time.0.as_microsecond()).ok());
                    members.insert(member.identity.clone(), (member, renewed));
                }
                Some((Record::Shard(slot, Some(claim)), _)) => {
                    holders.insert(slot, claim.holder);
                }
                _ => {}
            }
        }
        let count = active_count(members.values().map(|(member, _)| member));
        let replicas = members.into_values().map(|(member, renewed)| {
            let count = count.filter(|_| member.count == count);
            let won = |&shard: &ShardId| {
                count.and_then(|count| holders.get(&Slot { count, shard })) == Some(&member.identity)
            };
            let shards = member.shards.iter().filter(won).collect();
            Replica { identity: member.identity, shards, wanted: member.wanted, renewed }
        });
        Self { count, replicas: replicas.collect() }
    }

    pub fn holder(&self, shard: ShardId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.shards.contains(shard))
    }

    /// The shards that no replica holds.
    pub fn vacant(&self) -> ShardSet {
        let all = self.count.map(ShardCount::all).unwrap_or_default();
        self.replicas.iter().fold(all, |vacant, replica| vacant - replica.shards)
    }
}
