//! What the election keeps in Leases, as plain data. `lease` has the stored form.

use std::sync::Arc;

use super::{Identity, ShardCount, ShardId, ShardSet};

/// One replica's Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Member {
    pub(super) identity: Identity,
    /// Counts the member's writes, so that each changes the Lease and can be recognised in a watch.
    pub(super) beat: u64,
    /// The count that `shards` are numbered under. Absent as the Lease is created.
    pub(super) count: Option<ShardCount>,
    pub(super) wanted: ShardCount,
    /// The shards that it holds, is claiming or has yet to let go of.
    pub(super) shards: ShardSet,
    /// It has left or was found silent, and will never write again under this identity.
    pub(super) void: bool,
}

impl Member {
    pub(super) fn voided(&self) -> Self {
        Self { shards: ShardSet::EMPTY, void: true, ..self.clone() }
    }

    /// Whether the two differ in no more than a renewal would make them.
    pub(super) fn says_the_same(&self, other: &Self) -> bool {
        self.shards == other.shards
            && self.count == other.count
            && self.wanted == other.wanted
            && self.void == other.void
    }
}

/// The count in force among `members`: the one under which most shards are listed.
pub(super) fn active_count<'a>(members: impl Iterator<Item = &'a Member> + Clone) -> Option<ShardCount> {
    let listed = |count| members.clone().filter(|m| m.count == Some(count)).map(|m| m.shards.len()).sum::<usize>();
    members.clone().filter_map(|member| member.count).max_by_key(|&count| (listed(count), count))
}

/// A shard under a count. Shards of different counts overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub(super) count: ShardCount,
    pub(super) shard: ShardId,
}

/// What a shard's Lease says of the last to win it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) holder: Identity,
    /// The beat from which the holder has listed the shard. It tells one member's successive claims apart.
    pub(super) since: u64,
}

/// The content of one Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Record {
    Member(Member),
    Shard(Slot, Option<Claim>),
}

/// Which Lease.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    Member(Identity),
    Shard(Slot),
}

impl Record {
    pub(super) fn name(&self) -> Name {
        match self {
            Self::Member(member) => Name::Member(member.identity.clone()),
            Self::Shard(slot, _) => Name::Shard(*slot),
        }
    }
}

/// One state of one Lease, for compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Version {
    /// The API server creates a missing Lease on update, whatever the revision. Only the UID prevents that.
    pub(super) uid: Arc<str>,
    pub(super) revision: Arc<str>,
}

#[derive(Clone, Debug)]
pub(super) enum Write {
    Create(Record),
    Update(Record, Version),
    Delete(Name, Version),
}

impl Write {
    pub(super) fn name(&self) -> Name {
        match self {
            Self::Create(record) | Self::Update(record, _) => record.name(),
            Self::Delete(name, _) => name.clone(),
        }
    }
}
