//! Takes the host just before an opening, so that only the three creates are left for the boundary. Pure.
//!
//! A reservation is a loan that begins at the opening. One that no longer fits ends as a half-made join does.

use jiff::{SignedDuration, Timestamp};

use super::{
    Reason,
    capi::ClusterState,
    decide::later,
    facts::Facts,
    intent::Intent,
    manifests,
    memo::{Lookup, Memo},
    plan::Plan,
    step::{Rank, Step},
};

/// Time enough to write thousands of records, and too little for another object to make use of the host.
const AHEAD: SignedDuration = SignedDuration::from_secs(10);

/// The opening that the machine is waiting for. Under `maxMachines`, only the opening shows who gets a place.
fn awaited(facts: &Facts, memo: &Memo, intent: Intent) -> Option<Timestamp> {
    let timed = facts.due.timed().filter(|timed| !timed.gate_shut)?;
    let waiting = intent == Intent::Out(Reason::OutOfSchedule) && !memo.had_machine && !facts.limited;
    timed.moment.next_open.filter(|_| waiting)
}

pub fn stands(facts: &Facts, memo: &Memo, intent: Intent) -> bool {
    facts.loan().is_some_and(|loan| Some(loan.since) == awaited(facts, memo, intent))
        && manifests::is_loan_for_spec(facts)
}

/// Reserves the host if it is time to, and nothing would keep the machine from taking it at the opening.
pub fn consider(facts: &Facts, memo: &Memo, plan: &mut Plan) {
    let (object, host) = (&facts.object, facts.host.as_ref());
    let (Some(opening), Some(spec)) = (awaited(facts, memo, plan.intent), &object.spec) else { return };
    let from = later(opening, -AHEAD);
    plan.wake_by([from]);
    let free = host.is_none_or(|host| host.loan.is_none()) && facts.deleted_host.is_none() && !facts.host_unchecked;
    if from <= facts.now && free && facts.capi == ClusterState::Running && memo.lookup == Lookup::Absent {
        let record = manifests::lent(object, host, manifests::loan(object, spec, opening));
        plan.then(Rank::join(object), Step::Claim { host: host.cloned(), record });
    }
}
