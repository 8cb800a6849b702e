//! One pass over one machine: gather, decide, and queue or start what was decided.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    act::Act,
    act_node::NodeAct,
    agent,
    controller::Controller,
    decide::decide,
    entry::Entry,
    facts::Facts,
    gather::{Gathered, Local},
    lanes::{LaneId, Lanes, Worker},
    ledger::{Line, Seat},
    message::{Finished, Job, Mailbox, Message, PodWatch, Subject},
    metrics::Tally,
    status,
    step::{Failure, Outcome, Rank},
    track::{Running, Sort, Track},
};
use crate::{
    api::ClusterKey,
    fleet::{SecretName, Topic},
};

/// A worker that a lane has for a step of this rank or better.
pub(super) type Offer = (LaneId, Rank, Worker);

impl Controller {
    /// Starts queued steps until the workers or the steps run out. Each is decided afresh as it starts.
    pub(super) fn dispatch(&mut self) {
        self.dispatch_down_to(Rank::Report);
    }

    pub(super) fn dispatch_emergencies(&mut self) {
        self.dispatch_down_to(Rank::Emergency);
    }

    fn dispatch_down_to(&mut self, least: Rank) {
        loop {
            let ready = self.lanes.next(least);
            if ready.is_empty() {
                return;
            }
            for (lane, rank, job, worker) in ready {
                self.evaluate(&job, Some((lane, rank, worker)));
            }
        }
    }

    pub(super) fn evaluate(&mut self, job: &Job, mut offer: Option<Offer>) {
        let serving =
            self.shards.get_mut(&job.shard).filter(|shard| shard.listed && !shard.tenure.ended().is_cancelled());
        let (Some(shard), Some(strays)) = (serving, &self.strays) else { return };
        let Some(object) = shard.desk.object(&job.key) else {
            // A new label can take the object out of one watch before the reply puts it in the other.
            if !shard.entries.get(&job.key).is_some_and(|entry| entry.is_running("Label")) {
                self.retire(job);
            }
            return;
        };
        if shard.entries.get(&job.key).is_some_and(|entry| entry.uid != object.uid) {
            self.retire(job);
            return self.evaluate(job, offer);
        }
        let desk = &shard.desk;
        let entry = shard.entries.entry(object.key.clone()).or_insert_with(|| {
            let holds =
                desk.hosts.naming(&job.key).iter().flat_map(|host| &host.loan).any(|l| l.holder == *job.key.name);
            Box::new(Entry::new(&object, object.shard == Some(job.shard) && !holds))
        });

        let local = Local { desk, strays, ledgers: &shard.ledgers };
        let Gathered { facts, session, mut topics } = self.world.gather(&local, object, entry, Timestamp::now());
        self.metrics.count_pass();
        let mut plan = decide(&facts, &mut entry.memo);
        let next = entry.choose(&facts, &mut plan);

        let mut starter = Starter { job, lanes: &mut self.lanes, mailbox: &self.mailbox, offer: &mut offer };
        starter.advance(&mut entry.management, &LaneId::Management, next.step, |step| {
            let act = Act { desk: desk.clone(), object: facts.object.clone(), cluster: facts.cluster.clone() };
            async move { (act.carry_out(step).await, None) }
        });
        let lane = LaneId::Cluster(facts.cluster.clone());
        if let Some(session) = session {
            let act = NodeAct { session, job: job.clone(), mailbox: self.mailbox.clone() };
            starter.advance(&mut entry.node, &lane, next.node_step, |step| async move { act.carry_out(step).await });
        } else {
            entry.node.queue(&mut self.lanes, job, None);
        }

        if entry.memo.wants_turn {
            topics.push(Topic::of(Subject::Turn(&facts.cluster)));
        }
        let summary = status::summary(&facts, &plan);
        let at_home = facts.home == job.shard;
        let line = Line {
            seat: if entry.is_running("Join") { Seat::Held } else { plan.seat },
            replacing: entry.memo.replacing,
            phase: if plan.provisional { facts.object.status.phase } else { Some(summary.0) },
            secret: secret_named(&facts),
            agent: !agent::patterns(&facts.object).is_empty(),
        };
        let tally = at_home.then(|| Tally::of(&facts, &entry.memo, &plan, line.phase, summary.1));
        plan.wake_by(entry.memo.overdue_at(&facts));
        self.metrics.retally(&mut entry.tally, tally);
        let before = std::mem::replace(&mut entry.cluster, at_home.then(|| facts.cluster.clone()));
        if let Some(left) = before.filter(|before| !at_home || *before != facts.cluster) {
            self.enter(job, &left, None, false);
        }
        if at_home {
            self.enter(job, &facts.cluster, Some(line), next.cordoning);
        }
        self.subscriptions.set(job, topics);
        self.alarms.set(job, plan.wake_at);
    }

    /// Forgets a machine that is gone or is another shard's. A step that is running is left to finish.
    pub(super) fn retire(&mut self, job: &Job) {
        let Some(mut entry) = self.shards.get_mut(&job.shard).and_then(|shard| shard.entries.remove(&job.key)) else {
            return;
        };
        entry.management.queue(&mut self.lanes, job, None);
        entry.node.queue(&mut self.lanes, job, None);
        self.metrics.retally(&mut entry.tally, None);
        self.subscriptions.set(job, Vec::new());
        self.alarms.set(job, None);
        if let Some(cluster) = &entry.cluster {
            self.enter(job, cluster, None, false);
        }
    }

    /// Writes a machine's line in its cluster's ledger, and wakes those who can use what that frees.
    fn enter(&mut self, job: &Job, cluster: &ClusterKey, line: Option<Line>, cordoning: bool) {
        self.lanes.set_cordoning(&LaneId::Cluster(cluster.clone()), job, cordoning);
        let Some(shard) = self.shards.get_mut(&job.shard) else { return };
        let ledger = shard.ledgers.entry(cluster.clone()).or_default();
        let freed = ledger.set(&job.key.name, line);
        self.recounted.insert((job.shard, cluster.clone()));
        if freed.turn {
            self.mailbox.changed(Subject::Turn(cluster));
        }
        if freed.seat
            && let Some(limit) = self.world.fleet.record(cluster).and_then(|record| record.spec.max_machines)
        {
            let admitted = ledger.admitted(limit).map(|name: &Arc<str>| cluster.0.sibling(name));
            admitted.for_each(|key| self.mailbox.send(Message::Wake(Job { shard: job.shard, key })));
        }
    }
}

fn secret_named(facts: &Facts) -> Option<SecretName> {
    let object = Some(&facts.object).filter(|object| object.checked.0.is_ok() && object.cluster == facts.cluster)?;
    let secret = object.spec.as_ref()?.kubeconfig_secret_ref.clone()?;
    Some(SecretName { name: secret.name, key: secret.key })
}

struct Starter<'a> {
    job: &'a Job,
    lanes: &'a mut Lanes,
    mailbox: &'a Mailbox,
    offer: &'a mut Option<Offer>,
}

impl Starter<'_> {
    /// Starts `next` if a worker is on offer for it, and otherwise queues it.
    fn advance<S, F>(&mut self, track: &mut Track, lane: &LaneId, next: Option<(Rank, S)>, run: impl FnOnce(S) -> F)
    where
        for<'s> &'s S: Into<&'static str>,
        F: Future<Output = (Result<Outcome, Failure>, Option<PodWatch>)> + Send + 'static,
    {
        let is_emergency = next.as_ref().is_some_and(|(rank, _)| *rank == Rank::Emergency);
        if let Some(slow) = track.running.take_if(|running| is_emergency && running.sort.rank != Rank::Emergency) {
            slow.task.abort();
        }
        let Some(next) = next.filter(|_| track.running.is_none()) else {
            return track.queue(self.lanes, self.job, None);
        };
        let Some((.., worker)) = self.offer.take_if(|(offered, rank, _)| offered == lane && next.0 <= *rank) else {
            return track.queue(self.lanes, self.job, Some((lane, next.0)));
        };
        let (id, sort) = (self.lanes.number(), Sort::of(&next));
        let (job, mailbox, step) = (self.job.clone(), self.mailbox.clone(), run(next.1));
        let task = tokio::spawn(async move {
            let (result, pods) = step.await;
            mailbox.send(Message::Finished(Box::new(Finished { job, run: id, result, pods, _worker: worker })));
        });
        track.running = Some(Running { id, sort, task });
        track.queue(self.lanes, self.job, None);
    }
}
