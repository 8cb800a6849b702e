//! The queues of steps that wait for a worker: one for the management cluster, and one for each workload cluster.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{message::Job, step::Rank};
use crate::api::ClusterKey;

/// The workers of each workload cluster, which no other cluster can use up.
const PER_CLUSTER: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LaneId {
    Management,
    Cluster(ClusterKey),
}

/// A place in a queue. A machine keeps its number from step to step, so one is finished before the next is begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub rank: Rank,
    pub number: u64,
}

/// Counts as busy in its lane until dropped.
pub struct Worker(#[expect(dead_code, reason = "counted, not read")] Arc<()>);

#[derive(Default)]
struct Lane {
    waiting: BTreeMap<Ticket, Job>,
    workers: Arc<()>,
    /// The machines whose Nodes are due to be cordoned. Until none is, no pod is evicted, lest it land on one of them.
    cordons: HashSet<Job>,
}

pub struct Lanes {
    lanes: HashMap<LaneId, Lane>,
    management_workers: usize,
    numbers: std::ops::RangeFrom<u64>,
}

impl Lanes {
    pub fn new(management_workers: usize) -> Self {
        Self { lanes: HashMap::new(), management_workers, numbers: 0.. }
    }

    pub fn number(&mut self) -> u64 {
        self.numbers.next().unwrap_or_default()
    }

    pub fn enqueue(&mut self, lane: &LaneId, ticket: Ticket, job: &Job) {
        self.lanes.entry(lane.clone()).or_default().waiting.insert(ticket, job.clone());
    }

    pub fn withdraw(&mut self, lane: &LaneId, ticket: Ticket) {
        self.lanes.get_mut(lane).map(|lane| lane.waiting.remove(&ticket));
    }

    pub fn set_cordoning(&mut self, lane: &LaneId, job: &Job, cordoning: bool) {
        if cordoning {
            self.lanes.entry(lane.clone()).or_default().cordons.insert(job.clone());
        } else if let Some(lane) = self.lanes.get_mut(lane) {
            lane.cordons.remove(job);
        }
    }

    /// Takes the best step from each lane that has a worker to spare for it, if it ranks `least` or better.
    pub fn next(&mut self, least: Rank) -> Vec<(LaneId, Rank, Job, Worker)> {
        let busy = |lane: &Lane| Arc::strong_count(&lane.workers) - 1;
        self.lanes.retain(|_, lane| !lane.waiting.is_empty() || !lane.cordons.is_empty() || busy(lane) > 0);
        let mut ready = Vec::new();
        for (id, lane) in &mut self.lanes {
            let workers = if *id == LaneId::Management { self.management_workers } else { PER_CLUSTER };
            let (busy, cordoning) = (busy(lane), !lane.cordons.is_empty());
            let Some(best) = lane.waiting.first_entry() else { continue };
            let rank = best.key().rank;
            if rank <= least && busy < share(rank, workers) && !(cordoning && rank == Rank::Removal) {
                ready.push((id.clone(), rank, best.remove(), Worker(lane.workers.clone())));
            }
        }
        ready
    }

    pub fn waiting(&self) -> usize {
        self.lanes.values().map(|lane| lane.waiting.len()).sum()
    }
}

/// Urgent steps have workers in reserve, so they never wait for slow ones to finish.
fn share(rank: Rank, workers: usize) -> usize {
    match rank {
        Rank::Emergency => workers * 4,
        Rank::Guard | Rank::Removal => workers + workers.div_ceil(2),
        Rank::Join(_) | Rank::Upkeep => workers,
        Rank::Report => workers.div_ceil(2),
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;
    use crate::{api::ObjectKey, shard::ShardId};

    fn job(name: &str) -> Job {
        Job { shard: ShardId::FIRST, key: ObjectKey::new("ns", name) }
    }

    fn enqueue(lanes: &mut Lanes, lane: &LaneId, rank: Rank, name: &str) {
        let number = lanes.number();
        lanes.enqueue(lane, Ticket { rank, number }, &job(name));
    }

    fn start(lanes: &mut Lanes) -> Option<(String, Worker)> {
        lanes.next(Rank::Report).pop().map(|(_, _, job, worker)| (job.key.name.to_string(), worker))
    }

    #[test]
    fn removals_go_before_joins_and_joins_by_priority() {
        let mut lanes = Lanes::new(1);
        let ranks = [Rank::Report, Rank::Join(Reverse(10)), Rank::Join(Reverse(90)), Rank::Removal];
        for (rank, name) in ranks.into_iter().zip(["report", "low", "high", "removal"]) {
            enqueue(&mut lanes, &LaneId::Management, rank, name);
        }
        let order: Vec<_> = std::iter::from_fn(|| start(&mut lanes).map(|(name, _)| name)).collect();
        assert_eq!(order, ["removal", "high", "low", "report"]);
    }

    #[test]
    fn an_emergency_starts_while_every_worker_is_busy() {
        let mut lanes = Lanes::new(1);
        enqueue(&mut lanes, &LaneId::Management, Rank::Upkeep, "slow");
        enqueue(&mut lanes, &LaneId::Management, Rank::Upkeep, "next");
        let _busy = start(&mut lanes).unwrap();
        assert!(start(&mut lanes).is_none());
        enqueue(&mut lanes, &LaneId::Management, Rank::Emergency, "reclaim");
        assert_eq!(start(&mut lanes).unwrap().0, "reclaim");
    }

    #[test]
    fn no_pod_is_evicted_while_a_node_of_the_cluster_is_still_to_be_cordoned() {
        let (mut lanes, lane) = (Lanes::new(1), LaneId::Cluster(ClusterKey::new("ns", "batch")));
        lanes.set_cordoning(&lane, &job("b"), true);
        enqueue(&mut lanes, &lane, Rank::Removal, "a");
        assert!(start(&mut lanes).is_none());
        lanes.set_cordoning(&lane, &job("b"), false);
        assert_eq!(start(&mut lanes).unwrap().0, "a");
    }
}
