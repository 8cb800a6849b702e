//! What the election hands to the rest of the controller.

use std::collections::BTreeMap;

use tokio_util::sync::CancellationToken;

use super::{Fence, Identity, ShardCount, ShardId, clock::Moment};

/// One unbroken holding of one shard.
///
/// A lapse in renewals closes the fence for a while but does not end the tenure: nobody else has held the shard
/// meanwhile, so caches stay good. A shard that is lost and won again gets a new tenure, unequal to the old.
#[derive(Clone, Debug)]
pub struct Tenure {
    shard: ShardId,
    count: ShardCount,
    fence: Fence,
    ended: CancellationToken,
}

impl Tenure {
    pub(super) fn begin(shard: ShardId, count: ShardCount, open_until: Moment) -> Self {
        Self { shard, count, fence: Fence::new(open_until), ended: CancellationToken::new() }
    }

    pub fn shard(&self) -> ShardId {
        self.shard
    }

    /// The count under which [`Self::shard`] is held. A new count ends every tenure.
    pub fn count(&self) -> ShardCount {
        self.count
    }

    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// Cancelled when the shard is being handed over, or was lost.
    pub fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
        self.fence.close();
    }
}

impl PartialEq for Tenure {
    fn eq(&self, other: &Self) -> bool {
        self.ended == other.ended
    }
}

/// This replica's part in the election, at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holdings {
    pub identity: Identity,
    /// The shard count in force, once this replica has joined.
    pub count: Option<ShardCount>,
    pub tenures: BTreeMap<ShardId, Tenure>,
    /// The live replicas, this one among them.
    pub members: usize,
    /// How many shards no live replica holds.
    pub vacant: usize,
}
