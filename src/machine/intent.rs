//! Whether a machine should be in or out, by precedence. Pure.

use jiff::Timestamp;

use super::{
    Reason,
    capi::ClusterState,
    facts::{Due, Facts},
    memo::Memo,
};
use crate::api::{hold::Hold, scheduled_machine::ReclaimHold};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    In(Reason),
    /// Neither join nor leave.
    Stay(Reason),
    Out(Reason),
}

impl Intent {
    pub fn reason(self) -> Reason {
        let (Self::In(reason) | Self::Stay(reason) | Self::Out(reason)) = self;
        reason
    }
}

pub fn intent(facts: &Facts, memo: &Memo) -> Intent {
    let object = &facts.object;
    let marked = facts.machine.as_ref().and_then(|machine| machine.removed_for);
    let disabled = object.spec.as_ref().is_some_and(|spec| !spec.schedule.enabled);
    let replaced = facts.machine.as_ref().zip(memo.replacement.as_ref()).is_some_and(|(machine, replacement)| {
        memo.replacing && replacement.machine_uid.as_deref() == Some(&machine.uid)
    });
    let out = |reason: Reason, applies: bool| applies.then_some(Intent::Out(reason));
    out(Reason::KillSwitch, object.kill_switch)
        .or_else(|| out(Reason::Reclaimed, is_reclaimed(facts, memo)))
        .or_else(|| out(Reason::LeaveTimeUp, is_overdue(facts, memo)))
        // A removal that has told Cluster API to hurry is past recall.
        .or(marked.map(Intent::Out))
        .or_else(|| out(Reason::Deleted, object.deleted.is_some()))
        .or_else(|| out(Reason::ClusterDeleted, facts.capi == ClusterState::Deleting))
        .or(facts.paused.then_some(Intent::Stay(Reason::Paused)))
        .or_else(|| out(Reason::Disabled, disabled))
        .or_else(|| out(Reason::ClusterChanged, facts.cluster != object.cluster && object.checked.0.is_ok()))
        .unwrap_or_else(|| match by_timetable(&facts.due).unwrap_or_else(|reason| blind(facts, memo, reason)) {
            Intent::In(_) if replaced => Intent::Out(Reason::Replacing),
            intent => intent,
        })
}

/// What the override, timetable and gate say together, or why they cannot be asked.
pub fn by_timetable(due: &Due) -> Result<Intent, Reason> {
    match due {
        Due::Known(timed) => Ok(match (timed.moment.overridden, timed.moment.open) {
            (true, true) => Intent::In(Reason::Woken),
            (true, false) => Intent::Out(Reason::Asleep),
            (false, true) if timed.gate_shut => Intent::Out(Reason::GateClosed),
            (false, true) => Intent::In(Reason::InSchedule),
            (false, false) => Intent::Out(Reason::OutOfSchedule),
        }),
        Due::Unusable(reason, _) => Err(*reason),
        Due::Unsettled => Err(Reason::ReferenceMissing),
    }
}

/// With no schedule to ask, nothing joins, and a running machine stays until the close that was last worked out.
fn blind(facts: &Facts, memo: &Memo, reason: Reason) -> Intent {
    let closed = memo.leaving.is_some() || memo.close.is_some_and(|close| close <= facts.now);
    match facts.object.manual().filter(|manual| manual.until > facts.now).map(|manual| manual.active) {
        Some(false) => Intent::Out(Reason::Asleep),
        None if closed && (facts.machine.is_some() || memo.had_machine) => Intent::Out(Reason::OutOfSchedule),
        _ => Intent::Stay(reason),
    }
}

fn is_reclaimed(facts: &Facts, memo: &Memo) -> bool {
    memo.hold.iter().chain(&facts.object.hold).any(|hold| {
        let names_machine = facts.machine.as_ref().is_some_and(|machine| match &hold.machine_uid {
            Some(uid) => **uid == *machine.uid,
            None => machine.created <= hold.at,
        });
        names_machine || is_in_force(hold, facts)
    })
}

/// A hold for the next window lasts while the window of the reclaim does.
pub fn is_in_force(hold: &Hold, facts: &Facts) -> bool {
    let lasting = facts.object.spec.as_ref().is_none_or(|spec| spec.reclaim_hold == ReclaimHold::UntilResumed);
    match (hold.until, facts.due.timed()) {
        (Some(until), _) => facts.now < until,
        (None, Some(timed)) if !lasting => {
            (facts.due.is_open() || timed.moment.overridden) && !timed.presence.opened_between(hold.at, facts.now)
        }
        (None, _) => true,
    }
}

fn is_overdue(facts: &Facts, memo: &Memo) -> bool {
    // A Machine made after the deadline was not late for it.
    let late = |forced: Timestamp| forced <= facts.now && facts.machine.as_ref().is_some_and(|m| m.created < forced);
    memo.forced_out_at.is_some_and(late)
}
