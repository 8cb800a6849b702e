//! The Leases as one replica has seen them: a list, and every change since, in order.

use std::collections::BTreeMap;

use super::{Alarm, LEASE};
use crate::shard::{
    Identity, ShardCount, ShardSet,
    clock::Moment,
    record::{Claim, Member, Name, Record, Slot, Version},
};

#[derive(Debug, Default)]
pub(super) struct View {
    /// When the unbroken run of changes began.
    listed_at: Option<Moment>,
    pub(super) members: Vec<Seen>,
    pub(super) shards: BTreeMap<Slot, (Option<Claim>, Version)>,
    /// Members whose Lease was deleted under them. Each may go on writing until it would have run out.
    ghosts: Vec<(Member, Moment)>,
    /// Whether anything but renewals has happened since the last plan.
    pub(super) changed: bool,
}

#[derive(Debug)]
pub(super) struct Seen {
    pub(super) member: Member,
    pub(super) version: Version,
    /// When this version first showed.
    pub(super) at: Moment,
}

impl View {
    pub(super) fn is_listed(&self) -> bool {
        self.listed_at.is_some()
    }

    pub(super) fn replace(&mut self, now: Moment, records: Vec<(Record, Version)>) {
        let before = std::mem::take(&mut self.members);
        self.shards.clear();
        for (record, version) in records {
            let first_seen = before.iter().find(|seen| seen.version == version).map_or(now, |seen| seen.at);
            self.put(first_seen, record, version);
        }
        let missing =
            before.into_iter().filter(|old| self.members.iter().all(|new| new.version.uid != old.version.uid));
        self.ghosts.extend(missing.filter(|old| !old.member.void).map(|old| (old.member, now + LEASE)));
        self.listed_at = Some(now);
        self.changed = true;
    }

    pub(super) fn put(&mut self, at: Moment, record: Record, version: Version) {
        match record {
            Record::Member(member) => match self.members.iter_mut().find(|s| s.member.identity == member.identity) {
                Some(seen) => {
                    self.changed |= !seen.member.says_the_same(&member);
                    *seen = Seen { member, version, at };
                }
                None => {
                    self.changed = true;
                    self.members.push(Seen { member, version, at });
                }
            },
            Record::Shard(slot, claim) => {
                self.changed = true;
                self.shards.insert(slot, (claim, version));
            }
        }
    }

    pub(super) fn remove(&mut self, now: Moment, name: &Name) {
        self.changed = true;
        match name {
            Name::Member(identity) => {
                let gone = self.members.extract_if(.., |seen| seen.member.identity == *identity);
                self.ghosts.extend(gone.filter(|seen| !seen.member.void).map(|seen| (seen.member, now + LEASE)));
            }
            Name::Shard(slot) => {
                self.shards.remove(slot);
            }
        }
    }

    pub(super) fn expire_ghosts(&mut self, alarm: &mut Alarm) {
        self.ghosts.retain(|&(_, until)| !alarm.reached(until));
    }

    pub(super) fn member(&self, identity: &Identity) -> Option<&Seen> {
        self.members.iter().find(|seen| seen.member.identity == *identity)
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().map(|seen| &seen.member).filter(|member| !member.void)
    }

    /// Every member known of that may be writing.
    pub(super) fn writers(&self) -> impl Iterator<Item = &Member> + Clone {
        self.live().chain(self.ghosts.iter().map(|(member, _)| member))
    }

    pub(super) fn claim(&self, slot: Slot) -> Option<&Claim> {
        self.shards.get(&slot)?.0.as_ref()
    }

    /// The shards that `member` lists under `count` and has won.
    pub(super) fn held_by(&self, member: &Member, count: ShardCount) -> ShardSet {
        let mut held = ShardSet::EMPTY;
        if member.count == Some(count) {
            for shard in member.shards.iter() {
                if self.claim(Slot { count, shard }).is_some_and(|claim| claim.holder == member.identity) {
                    held.insert(shard);
                }
            }
        }
        held
    }

    /// Whether anyone who may be writing for `slot` is sure to be among [`Self::writers`].
    ///
    /// A member whose Lease was deleted before the list is not, but its Lease would have run out one period later.
    /// Sooner than that, it takes the shard's own Lease, naming a last holder that is accounted for.
    pub(super) fn accounts_for(&self, slot: Slot, alarm: &mut Alarm) -> bool {
        // A Lease without a count may be a create that landed late, after the real one was deleted.
        let last_holder = self.claim(slot).and_then(|claim| self.member(&claim.holder));
        last_holder.is_some_and(|seen| seen.member.count.is_some())
            || self.listed_at.is_some_and(|listed_at| alarm.reached(listed_at + LEASE))
    }
}
