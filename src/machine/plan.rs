//! The result of one decision: what to do, when to look again, and what to report.

use jiff::{SignedDuration, Timestamp};

use super::{
    Reason,
    capi::Machine,
    decide::later,
    drain::Pods,
    facts::{Facts, Reach},
    intent::Intent,
    ledger::Seat,
    memo::Memo,
    replace,
    step::{NodeStep, Rank, Step},
    taints::Tainting,
};

/// A teardown counts as stalled this long after Cluster API's own drain would have timed out.
pub const STALL: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug)]
pub struct Plan {
    pub intent: Intent,
    /// Each track's steps, in order. A later one runs first only if the server has refused those before it.
    pub steps: Vec<(Rank, Step)>,
    pub node_steps: Vec<(Rank, NodeStep)>,
    pub node_steps_wait: bool,
    pub wake_at: Option<Timestamp>,
    pub seat: Seat,
    pub needs_pods: bool,

    /// The facts are incomplete, or the object is not this shard's to report on.
    pub provisional: bool,
    /// What keeps a machine that is due from joining.
    pub blocked: Option<Reason>,
    /// The Machine is gone, but not yet all that came with it.
    pub sweeping: bool,
    /// It holds the host for the coming opening, and nothing is made yet.
    pub reserved: bool,
    pub left_behind: bool,
    /// When the drain gives up, and which pods refuse to go.
    pub deadline: Option<Timestamp>,
    pub refusing: Option<String>,
    /// When the Machine's teardown counts as stalled.
    pub stalls_at: Option<Timestamp>,
    pub tainting: Option<Tainting>,
    now: Timestamp,
}

impl Plan {
    pub fn new(intent: Intent, facts: &Facts, memo: &Memo) -> Self {
        let deleted = facts.machine.as_ref().and_then(|machine| machine.deleted);
        let mut plan = Self {
            intent,
            steps: Vec::new(),
            node_steps: Vec::new(),
            node_steps_wait: false,
            wake_at: None,
            seat: Seat::None,
            needs_pods: false,
            provisional: false,
            blocked: None,
            sweeping: false,
            reserved: false,
            left_behind: false,
            deadline: None,
            refusing: None,
            stalls_at: deleted.map(|deleted| later(later(deleted, facts.object.timeouts.drain), STALL)),
            tainting: None,
            now: facts.now,
        };
        let timed = facts.due.timed();
        let moments = [
            timed.and_then(|timed| timed.moment.recheck),
            timed.and_then(|timed| Some(timed.expiry.as_ref()?.1)),
            facts.object.manual().map(|manual| manual.until),
            facts.object.hold.as_ref().and_then(|hold| hold.until),
            memo.close,
            memo.forced_out_at,
            plan.stalls_at,
        ];
        plan.wake_by(moments.into_iter().flatten().chain(replace::moments(facts, memo)));
        plan
    }

    pub fn is_emergency(&self) -> bool {
        matches!(self.intent, Intent::Out(reason) if reason.is_emergency())
    }

    pub fn wake_by(&mut self, moments: impl IntoIterator<Item = Timestamp>) {
        self.wake_at = moments.into_iter().filter(|moment| *moment > self.now).chain(self.wake_at).min();
    }

    pub fn then(&mut self, rank: Rank, step: Step) {
        self.steps.push((rank, step));
    }

    pub fn then_any(&mut self, rank: Rank, step: Option<Step>) {
        self.steps.extend(step.map(|step| (rank, step)));
    }

    pub fn on_node(&mut self, rank: Rank, step: NodeStep) {
        self.node_steps.push((rank, step));
    }

    pub fn on_node_unless(&mut self, needless: bool, rank: Rank, step: NodeStep) {
        self.node_steps.extend((!needless).then_some((rank, step)));
    }

    /// One step that must come before any real decision. It ranks, and takes a seat, as what it probably leads to.
    pub fn look_first(&mut self, step: Step, facts: &Facts, memo: &Memo) {
        let priority = facts.object.priority();
        let (rank, seat) = match self.intent {
            _ if memo.had_machine || facts.held.is_some() => {
                (if self.is_emergency() { Rank::Emergency } else { Rank::Removal }, Seat::Held)
            }
            Intent::In(_) => (Rank::join(&facts.object), Seat::Waiting(priority)),
            _ if facts.object.deleted.is_some() => (Rank::Removal, Seat::None),
            _ => (Rank::Upkeep, Seat::None),
        };
        (self.provisional, self.seat) = (true, seat);
        self.then(rank, step);
    }

    /// Puts a live read in place of any step that would act on the cached object's word alone.
    pub fn confirm_first(&mut self) {
        let risky = self.steps.iter().filter(|(_, step)| !step.is_safe_when_stale()).map(|(rank, _)| *rank);
        if let Some(rank) = risky.chain(self.node_steps.iter().map(|(rank, _)| *rank)).min() {
            self.steps = vec![(rank, Step::Confirm)];
            self.provisional = true;
            // A cordon that is only waiting for this read must still hold back the cluster's evictions.
            self.node_steps_wait = true;
        }
    }

    /// The pods on the Machine's Node, once they are known.
    pub fn watch_pods<'a>(&mut self, facts: &'a Facts, machine: &Machine, rank: Rank) -> Option<&'a Pods> {
        let node = machine.node.as_ref().filter(|_| facts.reach == Reach::Up)?;
        self.needs_pods = true;
        self.on_node_unless(facts.pods.is_some(), rank, NodeStep::WatchPods(node.clone()));
        facts.pods.as_ref()
    }
}
