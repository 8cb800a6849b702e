//! One machine's place in the controller: what it remembers, and what it has queued and running.

use jiff::Timestamp;

use super::{
    facts::{Due, Facts, Reach},
    memo::Memo,
    message::PodWatch,
    metrics::Tally,
    plan::Plan,
    scheduled::Scheduled,
    status,
    step::{NodeStep, Rank, Step},
    track::{Choice, Sort, Track},
};
use crate::{
    api::ClusterKey,
    fleet::{Object, Uid},
};

pub struct Entry {
    pub uid: Uid,
    generation: i64,
    pub memo: Memo,
    pub management: Track,
    pub node: Track,
    pub pods: Option<PodWatch>,
    /// The cluster in whose ledger and lane it stands.
    pub cluster: Option<ClusterKey>,
    pub tally: Option<Tally>,
}

/// The step that each track would run now.
pub struct Next {
    pub step: Option<(Rank, Step)>,
    pub node_step: Option<(Rank, NodeStep)>,
    /// Whether the cluster's evictions should wait for this machine's cordon.
    pub cordoning: bool,
}

impl Entry {
    pub fn new(object: &Object<Scheduled>, in_place: bool) -> Self {
        Self {
            uid: object.uid.clone(),
            generation: object.generation,
            memo: Memo::recover(object, in_place),
            management: Track::default(),
            node: Track::default(),
            pods: None,
            cluster: None,
            tally: None,
        }
    }

    /// Takes the steps out of `plan`. The status is worked out only when nothing else is to be done.
    pub fn choose(&mut self, facts: &Facts, plan: &mut Plan) -> Next {
        // An edit may be the very fix that a failing step was waiting for.
        if std::mem::replace(&mut self.generation, facts.object.generation) != facts.object.generation {
            self.forget_failures();
        }
        self.pods.take_if(|_| facts.pods.is_none() || !plan.needs_pods);
        self.node.keep(|sort| plan.node_steps.iter().any(|step| Sort::of(step) == sort));
        if !plan.provisional {
            self.management.keep(|sort| sort == Sort::REPORT || plan.steps.iter().any(|step| Sort::of(step) == sort));
        }
        let shaping = plan.node_steps.first().filter(|_| self.node.failure().is_none()).map(|(_, step)| step);
        let cordoning = matches!(shaping, Some(NodeStep::Shape { cordon: Some(true), .. }));
        let settling = facts.reach == Reach::Connecting
            || matches!(facts.due, Due::Unsettled)
            || matches!(shaping, Some(NodeStep::ConfirmLeftover(_)))
            || (matches!(shaping, Some(NodeStep::Shape { .. }))
                && facts.object.status.phase == Some(status::summary(facts, plan).0));

        let step = match self.management.choose(std::mem::take(&mut plan.steps), facts.now) {
            Choice::Run(rank, step) => Some((rank, step)),
            Choice::Nothing if !plan.provisional && !settling && self.management.running.is_none() => {
                self.report(facts, plan)
            }
            _ => None,
        };
        let node_step = self.node.choose(std::mem::take(&mut plan.node_steps), facts.now).into_step();
        let node_step = node_step.filter(|_| !plan.node_steps_wait);
        plan.wake_by(self.retry_times());
        Next { step, node_step, cordoning }
    }

    fn report(&mut self, facts: &Facts, plan: &Plan) -> Option<(Rank, Step)> {
        let status = status::status(facts, &self.memo, plan, self.management.failure().or(self.node.failure()));
        if status == facts.object.status {
            self.management.keep(|sort| sort != Sort::REPORT);
            return None;
        }
        self.management.choose(vec![(Rank::Report, Step::Report(Box::new(status)))], facts.now).into_step()
    }

    fn retry_times(&self) -> impl Iterator<Item = Timestamp> {
        self.management.retry_times().chain(self.node.retry_times())
    }

    pub fn forget_failures(&mut self) {
        self.management.keep(|_| false);
        self.node.keep(|_| false);
    }

    pub fn is_running(&self, step: &str) -> bool {
        self.management.running.as_ref().is_some_and(|running| running.sort.name == step)
    }
}
