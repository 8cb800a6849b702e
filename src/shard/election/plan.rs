//! Which shards a member takes and gives up, and which Leases it clears away.

use super::{Action, Alarm, Election, FENCE, WATCH_PATIENCE};
use crate::shard::{
    ShardCount, ShardSet,
    assign::{Candidate, assign, weight},
    clock::Millis,
    record::{Claim, Name, Record, Slot, Write, active_count},
};

/// How long a shard may wait for the member that it is meant for, before any other takes it.
const VACANCY: Millis = Millis(2000);
/// How long a member that stepped in keeps its surplus before it offers shards again.
const STAND_IN: Millis = Millis(10_000);

impl Election {
    /// Returns whether every shard is where it belongs.
    pub(super) fn plan(&mut self, alarm: &mut Alarm) -> bool {
        self.view.expire_ghosts(alarm);
        self.paused.retain(|_, until| *until > alarm.now);
        let Some(seen) = self.view.member(&self.me.identity) else { return false };
        let (seen_beat, seen_at) = (seen.member.beat, seen.at);
        let Some(count) = self.serve_agreed_count() else { return false };

        // A member that cannot see its own renewals cannot finish a claim, and would only be in the way of others.
        if alarm.now >= seen_at + WATCH_PATIENCE {
            self.release(self.listed - self.held);
            self.vacant_since.clear();
            return false;
        }

        let share = self.share(count);
        if alarm.reached(self.standing_in_until) {
            self.release(self.listed - share);
        }
        self.begin_what_is_won(count);
        let taken = self.yield_to_rivals(count);
        if !self.clear_away(count, alarm) {
            return false;
        }
        let healthy = self.me.healthy_since(alarm.now).is_some();
        let free = if healthy { count.all() - taken - self.listed - self.draining } else { ShardSet::EMPTY };
        self.take(count, share, free, alarm);
        self.claim(count, taken, seen_beat, alarm);
        self.held == share && self.listed == share && self.vacant() == 0
    }

    /// The count to serve: the one that all want, or else the one in force. `None` while letting go of another.
    fn serve_agreed_count(&mut self) -> Option<ShardCount> {
        let agreed = if self.view.writers().all(|member| member.wanted == self.wanted) {
            Some(self.wanted)
        } else {
            active_count(self.view.writers()).or(self.view.writers().map(|member| member.wanted).max())
        };
        if self.count != agreed {
            self.release(self.listed);
            self.vacant_since.clear();
            if !(self.listed | self.draining).is_empty() {
                return None;
            }
            self.count = agreed;
        }
        agreed
    }

    fn share(&self, count: ShardCount) -> ShardSet {
        let candidates: Vec<_> = (self.view.live())
            .map(|member| Candidate {
                identity: &member.identity,
                listed: if member.count == Some(count) { member.shards } else { ShardSet::EMPTY },
                held: self.view.held_by(member, count),
            })
            .collect();
        let mine = candidates.iter().position(|candidate| *candidate.identity == self.me.identity);
        mine.map(|index| assign(count, &candidates)[index]).unwrap_or_default()
    }

    /// Of two members that list a shard at once, one backs off. Returns all that others list.
    fn yield_to_rivals(&mut self, count: ShardCount) -> ShardSet {
        let (mut taken, mut lost) = (ShardSet::EMPTY, ShardSet::EMPTY);
        for rival in self.view.writers().filter(|member| member.identity != self.me.identity) {
            taken = taken | rival.shards;
            for shard in (rival.shards & (self.listed - self.held)).iter() {
                let slot = Slot { count, shard };
                let won = self.view.claim(slot).is_some_and(|claim| claim.holder == rival.identity);
                let outranked = weight(&rival.identity, shard) > weight(&self.me.identity, shard);
                // Backing off from a claim that has been sent would only move the shard twice.
                let sent = self.paused.contains_key(&Name::Shard(slot));
                if won || outranked && !sent {
                    lost.insert(shard);
                }
            }
        }
        self.release(lost);
        taken
    }

    /// Deletes the Leases that no longer say anything. Returns whether nothing of another count is left.
    fn clear_away(&mut self, count: ShardCount, alarm: &mut Alarm) -> bool {
        let mut deletes = Vec::new();
        // A void Lease is the proof that its shards are free, so it stays until all of them have moved on.
        for seen in self.view.members.iter().filter(|seen| seen.member.void) {
            let identity = &seen.member.identity;
            if self.view.shards.values().flat_map(|(claim, _)| claim).all(|claim| claim.holder != *identity) {
                deletes.push(Write::Delete(Name::Member(identity.clone()), seen.version.clone()));
            }
        }
        let mut clear = self.view.writers().all(|member| member.count == Some(count) || member.shards.is_empty());
        if clear {
            // Left in place, these would tell a newcomer that shards of the old count are free.
            for (slot, (_, version)) in self.view.shards.iter().filter(|(slot, _)| slot.count != count) {
                deletes.push(Write::Delete(Name::Shard(*slot), version.clone()));
                clear = false;
            }
        }
        for write in deletes {
            self.send(write, alarm);
        }
        clear
    }

    /// Lists those of the `free` shards that are this member's share, or that another has left vacant.
    fn take(&mut self, count: ShardCount, share: ShardSet, free: ShardSet, alarm: &mut Alarm) {
        let mut waiting = ShardSet::EMPTY;
        // What slows this member's requests probably slows the other's.
        let patience = Millis(VACANCY.0 + 4 * self.me.round_trip.0.min(FENCE.0));
        for shard in free.iter() {
            if !self.view.accounts_for(Slot { count, shard }, alarm) {
                continue;
            }
            if share.contains(shard) {
                self.list(shard);
            } else if alarm.reached(*self.vacant_since.entry(shard).or_insert(alarm.now) + patience) {
                self.list(shard);
                self.standing_in_until = alarm.now + STAND_IN;
            } else {
                waiting.insert(shard);
            }
        }
        self.vacant_since.retain(|&shard, _| waiting.contains(shard));
    }

    /// Makes the Lease of each listed shard name this member, also if it is deleted later.
    fn claim(&mut self, count: ShardCount, taken: ShardSet, seen_beat: u64, alarm: &mut Alarm) {
        for shard in (self.listed - self.draining).iter() {
            let slot = Slot { count, shard };
            let Some(&since) = self.listed_since.get(&shard).filter(|_| !self.has_won(slot)) else { continue };
            let Some((_, version)) = self.view.shards.get(&slot) else {
                // Blank, because a create has no precondition and might land long after this claim has ended.
                self.send(Write::Create(Record::Shard(slot, None)), alarm);
                continue;
            };
            let held = self.held.contains(shard);
            if held || seen_beat >= since && !taken.contains(shard) && self.view.accounts_for(slot, alarm) {
                let claim = Claim { holder: self.me.identity.clone(), since };
                self.send(Write::Update(Record::Shard(slot, Some(claim)), version.clone()), alarm);
            }
        }
    }

    fn begin_what_is_won(&mut self, count: ShardCount) {
        for shard in (self.listed - self.held - self.draining).iter() {
            if self.has_won(Slot { count, shard }) {
                self.held.insert(shard);
                self.actions.push(Action::Begin(Slot { count, shard }));
            }
        }
    }

    /// Whether the shard's Lease bears this member's present claim, and not one from an earlier listing.
    fn has_won(&self, slot: Slot) -> bool {
        let since = self.listed_since.get(&slot.shard);
        self.view.claim(slot).is_some_and(|claim| claim.holder == self.me.identity && Some(&claim.since) == since)
    }
}
