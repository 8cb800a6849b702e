//! The election, as a state machine: feed it [`Event`]s and the time, and carry out the [`Action`]s that it returns.
//!
//! To take a shard, a member
//!
//! 1. lists it in its own Lease;
//! 2. waits until its watch shows that listing, and checks that nobody else who may be writing lists it too. Of two
//!    rivals, the later is sure to see the earlier;
//! 3. writes its claim into the shard's Lease by compare-and-swap, and begins once the watch shows that.
//!
//! To give a shard up it stops writing, then stops listing it. A member that falls silent has its Lease voided, by
//! compare-and-swap, so that no renewal can follow. `plan` decides which shards to take and give up.

mod membership;
mod plan;
#[cfg(test)]
mod simulation;
mod view;

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::{membership::Membership, view::View};
use super::{
    Identity, ShardCount, ShardId, ShardSet,
    clock::{Millis, Moment},
    record::{Member, Name, Record, Slot, Version, Write},
};

/// How long a member may be silent before others take its shards.
pub(super) const LEASE: Millis = Millis(6000);
/// How long after sending a good renewal a member may write. The rest of [`LEASE`] is for those writes to land.
const FENCE: Millis = Millis(4000);
const RENEW_EVERY: Millis = Millis(1000);
const RENEW_RETRY: Millis = Millis(100);
/// The pause before another attempt at a write, other than a renewal, that failed.
const WRITE_RETRY: Millis = Millis(250);
/// The pause before another attempt at a write that has neither failed nor shown in the watch.
const WRITE_PATIENCE: Millis = Millis(4000);
/// How long a member's own writes may take to show in its watch, before it stops counting on them.
const WATCH_PATIENCE: Millis = Millis(10_000);

#[derive(Clone, Debug)]
pub(super) enum Event {
    /// All the Leases. Changes follow from that state, with none left out.
    Listed(Vec<(Record, Version)>),
    Changed(Record, Version),
    Deleted(Name),
    /// A create or update succeeded.
    Stored {
        record: Record,
        sent: Moment,
        version: Version,
    },
    /// A write was refused, or its outcome is unknown.
    Failed(Write),
    /// Nothing more will be written under the tenure that [`Action::End`] ended.
    Drained(ShardId),
    /// Hand everything over, for good.
    Leave,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Write(Write),
    Begin(Slot),
    End(ShardId),
}

/// The present time, and the first of the later times that it was compared with.
#[derive(Clone, Copy, Debug)]
struct Alarm {
    now: Moment,
    next: Option<Moment>,
}

impl Alarm {
    fn reached(&mut self, time: Moment) -> bool {
        let reached = self.now.0 >= time.0;
        if !reached && self.next.is_none_or(|next| time.0 < next.0) {
            self.next = Some(time);
        }
        reached
    }
}

#[derive(Debug)]
pub(super) struct Election {
    replica: String,
    seed: u64,
    wanted: ShardCount,
    view: View,
    me: Membership,
    leaving: bool,

    /// The count that this member serves.
    count: Option<ShardCount>,
    /// The shards that it lists, and from which beat.
    listed: ShardSet,
    listed_since: BTreeMap<ShardId, u64>,
    /// The listed shards that have a tenure.
    held: ShardSet,
    /// The shards whose tenure has ended, but may still have writes in flight.
    draining: ShardSet,

    /// Since when each shard that is meant for another member has been there for the taking.
    vacant_since: BTreeMap<ShardId, Moment>,
    /// Until when this member keeps more than its share, having stepped in for another.
    standing_in_until: Moment,
    /// When each Lease that was lately written may be written again.
    paused: BTreeMap<Name, Moment>,
    /// The last plan found nothing to do or wait for, so only a change in the Leases calls for another.
    at_rest: bool,
    actions: Vec<Action>,
}

impl Election {
    /// `seed` makes the identities unique, so it must be random.
    pub(super) fn new(replica: &str, seed: u64, wanted: ShardCount) -> Self {
        Self {
            replica: replica.to_owned(),
            seed,
            wanted,
            view: View::default(),
            me: Membership::new(next_identity(replica, seed, &Identity::default())),
            leaving: false,
            count: None,
            listed: ShardSet::EMPTY,
            listed_since: BTreeMap::new(),
            held: ShardSet::EMPTY,
            draining: ShardSet::EMPTY,
            vacant_since: BTreeMap::new(),
            standing_in_until: Moment(0),
            paused: BTreeMap::new(),
            at_rest: false,
            actions: Vec::new(),
        }
    }

    pub(super) fn identity(&self) -> &Identity {
        &self.me.identity
    }

    pub(super) fn count(&self) -> Option<ShardCount> {
        self.count
    }

    /// Until when the tenures that have not ended may write.
    pub(super) fn open_until(&self) -> Moment {
        self.me.open_until
    }

    pub(super) fn members(&self) -> usize {
        self.view.live().count()
    }

    /// How many shards no live member holds.
    pub(super) fn vacant(&self) -> usize {
        let Some(count) = self.count else { return 0 };
        self.view.live().fold(count.all(), |vacant, member| vacant - self.view.held_by(member, count)).len()
    }

    /// Whether [`Event::Leave`] has been carried through.
    pub(super) fn has_left(&self) -> bool {
        self.leaving && (self.me.lost || !self.view.is_listed())
    }

    pub(super) fn observe(&mut self, now: Moment, event: Event) {
        match event {
            Event::Listed(records) => {
                self.view.replace(now, records);
                self.paused.clear();
                if let Some(seen) = self.view.member(&self.me.identity) {
                    self.me.saw(&seen.member, &seen.version);
                }
            }
            Event::Changed(record, version) => {
                if let Some(member) = self.own(&record) {
                    self.me.saw(member, &version);
                }
                self.paused.remove(&record.name());
                self.view.put(now, record, version);
            }
            Event::Deleted(name) => {
                self.paused.remove(&name);
                self.view.remove(now, &name);
            }
            Event::Stored { record, sent, version } => {
                if let Some(member) = self.own(&record) {
                    self.me.answered(now, sent, member, Some(&version));
                }
            }
            Event::Failed(write) => {
                if let Write::Create(record) | Write::Update(record, _) = &write
                    && let Some(member) = self.own(record)
                {
                    self.me.answered(now, now, member, None);
                } else if let Some(until) = self.paused.get_mut(&write.name()) {
                    *until = (*until).min(now + WRITE_RETRY);
                }
            }
            Event::Drained(shard) => {
                self.draining.remove(shard);
                self.unlist(shard);
            }
            Event::Leave => self.leaving = true,
        }
    }

    /// What to do now, and when to call again if no event comes first.
    pub(super) fn step(&mut self, now: Moment) -> (Vec<Action>, Option<Moment>) {
        let mut alarm = Alarm { now, next: None };
        if self.view.member(&self.me.identity).is_none() {
            self.me.missing(now);
        }
        if self.me.lost || self.leaving {
            self.release(self.listed);
        }
        if self.me.lost && !self.leaving {
            self.rejoin();
        }
        if self.view.is_listed() && !self.me.lost {
            if !self.leaving {
                if std::mem::take(&mut self.view.changed) || !self.at_rest {
                    self.at_rest = self.plan(&mut alarm) && alarm.next.is_none();
                }
                self.void_the_silent(&mut alarm);
            }
            self.renew(&mut alarm);
        }
        (std::mem::take(&mut self.actions), alarm.next)
    }

    fn own<'a>(&self, record: &'a Record) -> Option<&'a Member> {
        match record {
            Record::Member(member) if member.identity == self.me.identity => Some(member),
            _ => None,
        }
    }

    fn rejoin(&mut self) {
        self.me = Membership::new(next_identity(&self.replica, self.seed, &self.me.identity));
        self.listed = ShardSet::EMPTY;
        self.listed_since.clear();
        self.standing_in_until = Moment(0);
        self.at_rest = false;
    }

    fn renew(&mut self, alarm: &mut Alarm) {
        let desired = Member {
            identity: self.me.identity.clone(),
            beat: 0,
            count: self.count,
            wanted: self.wanted,
            shards: self.listed,
            void: self.leaving && self.listed.is_empty(),
        };
        if let Some(write) = self.me.renew(desired, alarm) {
            self.actions.push(Action::Write(write));
        }
    }

    /// Silence counts only while this member's own renewals succeed: after an outage, all get a full period to return.
    fn void_the_silent(&mut self, alarm: &mut Alarm) {
        let Some(healthy_since) = self.me.healthy_since(alarm.now) else { return };
        let mut writes = Vec::new();
        for seen in &self.view.members {
            let other = !seen.member.void && seen.member.identity != self.me.identity;
            if other && alarm.reached(seen.at.max(healthy_since) + LEASE) {
                writes.push(Write::Update(Record::Member(seen.member.voided()), seen.version.clone()));
            }
        }
        for write in writes {
            self.send(write, alarm);
        }
    }

    /// Sends `write`, unless its Lease was written a moment ago.
    fn send(&mut self, write: Write, alarm: &mut Alarm) {
        let until = self.paused.entry(write.name()).or_default();
        if alarm.reached(*until) {
            *until = alarm.now + WRITE_PATIENCE;
            alarm.reached(*until);
            self.actions.push(Action::Write(write));
        }
    }

    fn list(&mut self, shard: ShardId) {
        self.listed.insert(shard);
        self.listed_since.insert(shard, self.me.next_beat());
    }

    fn unlist(&mut self, shard: ShardId) {
        self.listed.remove(shard);
        self.listed_since.remove(&shard);
        self.at_rest = false;
    }

    /// Ends the tenures among `shards`, which stay listed until drained, and drops the claims.
    fn release(&mut self, shards: ShardSet) {
        for shard in (shards - self.draining).iter() {
            if self.held.contains(shard) {
                self.held.remove(shard);
                self.draining.insert(shard);
                self.actions.push(Action::End(shard));
            } else {
                self.unlist(shard);
            }
        }
    }
}

fn next_identity(replica: &str, seed: u64, last: &Identity) -> Identity {
    Identity::new(replica, xxh3_64_with_seed(last.as_str().as_bytes(), seed) as u32)
}
