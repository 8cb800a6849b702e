//! What this process remembers about one machine between decisions.
//!
//! Losing it is safe. What must outlive a crash is also in the status, and comes back through [`Memo::recover`].

use jiff::Timestamp;

use super::{
    Reason, decide::later, drain::Attempts, facts::Facts, plan::STALL, scheduled::Scheduled, step::Outcome, taints,
};
use crate::{
    api::{
        ClusterKey,
        hold::Hold,
        status::{Phase, Replacement},
    },
    fleet::{Object, TaintId, Uid, Version},
};

#[derive(Debug, Default)]
pub struct Memo {
    /// The version of the object as first listed, until a live read or a later version vouches for it.
    pub unconfirmed: Option<Version>,
    pub lookup: Lookup,
    /// Whether the Machine has been read live since the object's deletion began, which may have orphaned it.
    pub checked_since_deletion: bool,
    /// There has been a Machine since the last sweep, so objects of its may remain.
    pub had_machine: bool,
    /// A sweep has found nothing of ours, and nothing has been created since.
    pub swept: bool,
    /// This loan's infrastructure object has already been given a Machine to be torn down by.
    pub unwound: bool,

    pub leaving: Option<Leaving>,
    pub attempts: Attempts,
    /// The pods that were left when the drain ran out of time.
    pub abandoned: Option<String>,
    /// The coming close, for when the schedule can no longer be worked out.
    pub close: Option<Timestamp>,
    pub forced_out_at: Option<Timestamp>,
    /// The opening that is being waited for, to measure lateness by.
    pub opening: Option<Timestamp>,
    /// A reclaim that is not yet recorded on the object.
    pub hold: Option<Hold>,

    /// Since when the cluster has been reachable without showing a Node for the Machine.
    pub nodeless_since: Option<Timestamp>,
    /// The Machine went without our asking.
    pub lost: bool,
    /// The latest replacement in this window, and whether it is still under way.
    pub replacement: Option<Replacement>,
    pub replacing: bool,
    /// It was refused the turn at the last decision.
    pub wants_turn: bool,

    pub leftover_confirmed: Option<Uid>,
    /// A leftover Node was deleted for this opening. If its kubelet registers it again, that holds up nothing.
    pub leftover_deleted: bool,
    pub known_taints: Vec<TaintId>,
    /// The version of the Node for which the taints were last worked out.
    pub tainted_version: Version,
}

/// What is known of a Machine that is not in the cache.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Lookup {
    /// Nothing: it may only have lost its label.
    #[default]
    Needed,
    Absent,
    /// The name is taken by one that is not ours.
    Foreign,
    /// It is ours, and in a cluster of another shard.
    Elsewhere(ClusterKey),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaving {
    pub since: Timestamp,
    pub reason: Reason,
    /// Whether pods that run to completion are given time.
    pub patient: bool,
}

impl Memo {
    /// `in_place` says that the object bears this shard's label and holds no host.
    pub fn recover(object: &Object<Scheduled>, in_place: bool) -> Self {
        let status = &object.status;
        // Only rota writes a reason. If it last found the machine wholly out, a takeover need not read it again.
        let out = matches!(status.phase, Some(Phase::Inactive | Phase::Disabled | Phase::Terminated | Phase::Error));
        let known_out = in_place && out && status.reason.is_some();
        let reason = status.reason.as_deref().and_then(|reason| reason.parse().ok()).unwrap_or(Reason::OutOfSchedule);
        Self {
            unconfirmed: Some(object.version),
            lookup: if known_out { Lookup::Absent } else { Lookup::Needed },
            had_machine: matches!(status.phase, Some(Phase::Active | Phase::ShuttingDown | Phase::EmergencyRemove)),
            leaving: status.leaving_since.map(|since| Leaving { since, reason, patient: false }),
            close: status.next_cleanup,
            forced_out_at: status.forced_out_at,
            opening: status.next_activation.filter(|_| out),
            replacing: status.replacement.is_some(),
            replacement: status.replacement.clone(),
            known_taints: status.applied_node_taints.iter().map(taints::identify).collect(),
            ..Self::default()
        }
    }

    pub fn learn(&mut self, outcome: Outcome, now: Timestamp) {
        match outcome {
            Outcome::Done | Outcome::Waiting => {}
            Outcome::Located { lookup, deleting } => {
                self.swept &= self.lookup == lookup;
                self.checked_since_deletion = deleting;
                self.lookup = lookup;
            }
            Outcome::Confirmed => self.unconfirmed = None,
            Outcome::Joined => {
                (self.lookup, self.had_machine, self.swept) = (Lookup::Needed, true, false);
                (self.opening, self.leftover_deleted) = (None, false);
            }
            Outcome::NameInUse => (self.lookup, self.swept) = (Lookup::Needed, false),
            Outcome::Remnants => {
                // They may belong to a Machine that we made, if the reply to that create was lost.
                (self.lookup, self.had_machine, self.swept) = (Lookup::Needed, true, false);
                self.leaving = Some(Leaving { since: now, reason: Reason::UnfinishedJoin, patient: false });
            }
            Outcome::Unwound => (self.lookup, self.had_machine, self.unwound) = (Lookup::Needed, true, true),
            Outcome::Swept => {
                (self.swept, self.had_machine, self.unwound) = (true, false, false);
                self.stop_leaving();
            }
            Outcome::LeftoverConfirmed(uid) => self.leftover_confirmed = Some(uid),
            Outcome::LeftoverDeleted => self.leftover_deleted = true,
            Outcome::Answers(answers) => {
                answers.into_iter().for_each(|(pod, answer)| self.attempts.record(pod, answer, now));
            }
        }
    }

    /// When a machine that is leaving has had all the time that its spec allows, and its teardown a fair share.
    pub fn overdue_at(&self, facts: &Facts) -> Option<Timestamp> {
        let (Leaving { since, reason, patient }, timeouts) = (self.leaving?, facts.object.timeouts);
        let waits = [(patient, timeouts.graceful), (!reason.is_emergency(), timeouts.drain), (true, STALL)];
        Some(waits.into_iter().filter(|(applies, _)| *applies).fold(since, |at, (_, wait)| later(at, wait)))
    }

    pub fn stop_leaving(&mut self) {
        (self.leaving, self.abandoned, self.attempts) = Default::default();
    }
}
