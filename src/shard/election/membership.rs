//! A replica's own Lease, under one identity: when to write it, and how long each write lets the replica act.

use super::{Alarm, FENCE, RENEW_EVERY, RENEW_RETRY, WATCH_PATIENCE};
use crate::shard::{
    Identity,
    clock::{Millis, Moment},
    record::{Member, Record, Version, Write},
};

#[derive(Debug)]
pub(super) struct Membership {
    pub(super) identity: Identity,
    /// The latest state that the Lease is known to have been in.
    stored: Option<(Member, Version)>,
    /// The Lease has shown in a list or the watch.
    watched: bool,
    /// The beat of the last write sent.
    beat: u64,
    due: Moment,
    pub(super) open_until: Moment,
    /// When the present run of renewals without a lapse began.
    healthy_since: Moment,
    /// How long the last good renewal took.
    pub(super) round_trip: Millis,
    /// The Lease was voided or deleted, which ends this identity.
    pub(super) lost: bool,
}

impl Membership {
    pub(super) fn new(identity: Identity) -> Self {
        let never = Moment(0);
        Self {
            identity,
            stored: None,
            watched: false,
            beat: 0,
            due: never,
            open_until: never,
            healthy_since: never,
            round_trip: Millis(0),
            lost: false,
        }
    }

    /// The beat that the next update will carry.
    pub(super) fn next_beat(&self) -> u64 {
        self.beat + 1
    }

    pub(super) fn healthy_since(&self, now: Moment) -> Option<Moment> {
        (now < self.open_until).then_some(self.healthy_since)
    }

    /// The write to send now, if any, to keep the Lease fresh and saying what `desired` says.
    pub(super) fn renew(&mut self, desired: Member, alarm: &mut Alarm) -> Option<Write> {
        // News goes out at once, unless an earlier write may still be on its way and would conflict with it.
        let news =
            self.stored.as_ref().is_some_and(|(stored, _)| stored.beat == self.beat && !stored.says_the_same(&desired));
        if !news && !alarm.reached(self.due) {
            return None;
        }
        self.due = alarm.now + RENEW_EVERY;
        alarm.reached(self.due);
        Some(match &self.stored {
            Some((_, version)) => {
                self.beat += 1;
                Write::Update(Record::Member(Member { beat: self.beat, ..desired }), version.clone())
            }
            None => Write::Create(Record::Member(Member { beat: 0, count: None, ..desired })),
        })
    }

    /// The answer to a write of `member` that was sent at `sent`.
    pub(super) fn answered(&mut self, now: Moment, sent: Moment, member: &Member, version: Option<&Version>) {
        let Some(version) = version else {
            if member.beat == self.beat {
                self.due = self.due.min(now + RENEW_RETRY);
            }
            return;
        };
        // The watch may be ahead, with the same beat under someone else's edit.
        if self.stored.as_ref().is_none_or(|(stored, _)| member.beat > stored.beat) {
            self.learn(member, version);
        }
        if now >= self.open_until {
            self.healthy_since = now;
        }
        self.round_trip = Millis(now.0.saturating_sub(sent.0));
        self.open_until = self.open_until.max(sent + FENCE);
    }

    pub(super) fn saw(&mut self, member: &Member, version: &Version) {
        self.watched = true;
        self.learn(member, version);
    }

    fn learn(&mut self, member: &Member, version: &Version) {
        self.lost |= member.void || self.stored.as_ref().is_some_and(|(_, stored)| stored.uid != version.uid);
        if self.stored.as_ref().is_none_or(|(stored, _)| member.beat >= stored.beat) {
            self.stored = Some((member.clone(), version.clone()));
        }
    }

    /// The Lease is not in view. If it never was, the watch may be behind, unless renewals fail as well.
    pub(super) fn missing(&mut self, now: Moment) {
        self.lost |= self.watched || self.stored.is_some() && now >= self.open_until + WATCH_PATIENCE;
    }
}
