//! When to replace a Machine that has failed: one for each cluster at a time, and ever more slowly. Pure.
//!
//! A replacement holds the cluster's turn from when it condemns the old Machine until the new one has a Node.

use jiff::Timestamp;

use super::{
    Reason,
    capi::ClusterState,
    decide::later,
    facts::{Facts, Reach},
    intent::Intent,
    memo::{Lookup, Memo},
};
use crate::{
    api::{condition::whole_seconds, status::Replacement},
    fleet::Backoff,
};

const BETWEEN_ATTEMPTS: Backoff = Backoff::millis(10_000, 30 * 60_000);

/// Condemns the Machine if it has failed and the turn is free, and gives the turn back when done.
pub fn consider(facts: &Facts, memo: &mut Memo, intent: Intent) {
    memo.wants_turn = false;
    match intent {
        Intent::In(_) => {}
        Intent::Out(Reason::Replacing | Reason::DrainTimedOut | Reason::UnfinishedJoin) => {
            if facts.machine.as_ref().is_some_and(|machine| machine.deleted.is_some()) {
                give_up_if_overdue(facts, memo);
            }
            return;
        }
        Intent::Stay(_) => return (memo.nodeless_since, memo.replacing) = (None, false),
        Intent::Out(_) => {
            return (memo.nodeless_since, memo.lost, memo.replacement, memo.replacing) = Default::default();
        }
    }
    let unasked = memo.leaving.is_none() && memo.had_machine;
    let Some(machine) = facts.machine.as_ref().filter(|machine| machine.deleted.is_none()) else {
        memo.nodeless_since = None;
        if unasked && (facts.machine.is_some() || memo.lookup == Lookup::Absent) && !memo.lost {
            memo.lost = true;
            give_up_turn(facts, memo);
        }
        return give_up_if_overdue(facts, memo);
    };
    memo.lost = false;
    let waiting = facts.node.is_none() && facts.reach == Reach::Up && facts.capi == ClusterState::Running;
    memo.nodeless_since = waiting.then(|| memo.nodeless_since.unwrap_or(facts.now));
    let timed_out = join_deadline(facts, memo).is_some_and(|deadline| deadline <= facts.now);
    let failed = (machine.condemned || timed_out) && facts.capi == ClusterState::Running;
    if failed || facts.node.is_some() {
        give_up_turn(facts, memo);
    }
    if failed {
        take_turn(facts, memo, Some(machine.uid.to_string()));
    }
}

/// Whether a machine that is due and wholly gone may join. One that was lost needs the turn.
pub fn may_rejoin(facts: &Facts, memo: &mut Memo) -> bool {
    if memo.lost && take_turn(facts, memo, None) {
        memo.lost = false;
    }
    !memo.lost
}

/// The instants at which the above can change with no other cause.
pub fn moments(facts: &Facts, memo: &Memo) -> impl Iterator<Item = Timestamp> {
    join_deadline(facts, memo).into_iter().chain(next_attempt(memo)).chain(turn_deadline(facts, memo))
}

fn join_deadline(facts: &Facts, memo: &Memo) -> Option<Timestamp> {
    memo.nodeless_since.map(|since| later(since, facts.join_timeout))
}

/// A replacement whose teardown hangs, or that cannot create its Machine, does not keep the others waiting for good.
fn give_up_if_overdue(facts: &Facts, memo: &mut Memo) {
    if turn_deadline(facts, memo).is_some_and(|deadline| deadline <= facts.now) {
        give_up_turn(facts, memo);
    }
}

fn turn_deadline(facts: &Facts, memo: &Memo) -> Option<Timestamp> {
    memo.replacement.as_ref().filter(|_| memo.replacing).map(|last| later(last.at, facts.join_timeout))
}

fn next_attempt(memo: &Memo) -> Option<Timestamp> {
    memo.replacement.as_ref().and_then(|last| last.at.checked_add(BETWEEN_ATTEMPTS.after(last.attempts)).ok())
}

fn take_turn(facts: &Facts, memo: &mut Memo, machine_uid: Option<String>) -> bool {
    let may = facts.turn && next_attempt(memo).is_none_or(|next| next <= facts.now);
    memo.wants_turn = !facts.turn;
    if may {
        let attempts = memo.replacement.as_ref().map_or(0, |last| last.attempts).saturating_add(1);
        memo.replacement = Some(Replacement { attempts, at: whole_seconds(facts.now), machine_uid });
        (memo.replacing, memo.nodeless_since) = (true, None);
    }
    may
}

/// The back-off counts from here, so the others get a chance before this machine asks again.
fn give_up_turn(facts: &Facts, memo: &mut Memo) {
    if let Some(last) = memo.replacement.as_mut().filter(|_| memo.replacing) {
        last.at = facts.now;
    }
    memo.replacing = false;
}
