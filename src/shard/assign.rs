//! Which member should hold which shards: rendezvous hashing, with quotas.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Identity, ShardCount, ShardId, ShardSet};

/// A member, and how far it has got with which shards.
#[derive(Clone, Debug)]
pub(super) struct Candidate<'a> {
    pub(super) identity: &'a Identity,
    /// The shards that it holds or is claiming.
    pub(super) listed: ShardSet,
    /// Those of them that it holds.
    pub(super) held: ShardSet,
}

/// How strongly a shard prefers a member.
pub(super) fn weight(identity: &Identity, shard: ShardId) -> u64 {
    xxh3_64_with_seed(identity.as_str().as_bytes(), shard.get().into())
}

/// The shards of each candidate, in the candidates' order. No two shares differ in size by more than one.
///
/// A shard stays where it is unless its holder is over quota, so a member that joins or leaves moves its own share and
/// nothing else. Carrying out part of the result does not change it, so members need not act in step.
pub(super) fn assign(count: ShardCount, candidates: &[Candidate<'_>]) -> Vec<ShardSet> {
    let mut shares = vec![ShardSet::EMPTY; candidates.len()];
    let Some(quota) = usize::from(count.get()).checked_div(candidates.len()) else { return shares };
    let mut spare = usize::from(count.get()) % candidates.len();
    let mut left = count.all();

    let rounds: [fn(&Candidate<'_>) -> ShardSet; 3] = [|c| c.held, |c| c.listed, |_| ShardCount::MAX.all()];
    for eligible in rounds {
        let mut bids = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            for shard in (eligible(candidate) & left).iter() {
                bids.push((weight(candidate.identity, shard), shard, index));
            }
        }
        bids.sort_unstable_by_key(|&(weight, ..)| Reverse(weight));
        for (_, shard, index) in bids {
            let size = shares[index].len();
            if left.contains(shard) && (size < quota || size == quota && spare > 0) {
                spare -= usize::from(size == quota);
                shares[index].insert(shard);
                left.remove(shard);
            }
        }
    }
    shares
}
