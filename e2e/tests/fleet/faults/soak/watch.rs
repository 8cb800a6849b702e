//! What goes on beside the faults: a pod on each Node, and the checks that must hold throughout.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    process::Command,
    time::Duration,
};

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use rota_e2e::{Change, Object, json};

use super::{DRAIN, Soak};

const SAMPLE_EVERY: Duration = Duration::from_secs(5);
/// By when a replica has been through every fault and whole cycles of its machines, and its memory should be level.
const WARM_UP: u64 = 360;

#[derive(Default)]
pub(super) struct Tally {
    /// When each machine was last asked back.
    pub(super) reclaimed: HashMap<String, Timestamp>,
    /// When each machine last got a pod.
    pods: HashMap<String, Timestamp>,
    joins: usize,
    removals: usize,
    /// The removals that a budget held up until the deadline.
    held_up: usize,
    /// Resident KiB of the replica that is never ended.
    memory: Vec<u64>,
}

impl Tally {
    pub(super) fn conclude(&self, machines: usize, seconds: u64) {
        let Self { joins, removals, held_up, memory, .. } = self;
        let peaks: Vec<_> = memory.chunks(memory.len().div_ceil(3)).flat_map(|third| third.iter().max()).collect();
        eprintln!("soak: {joins} joins, {removals} removals, {held_up} of them held up by a budget");
        eprintln!("soak: one replica's peak memory in each third of the run: {peaks:?} KiB");
        // Each is due in once in two minutes. Faults and reclaims may cost it some of those.
        assert!(*joins >= machines * seconds as usize / 240, "too few machines joined");
        if seconds >= 3 * WARM_UP {
            assert!(*peaks[2] <= peaks[0] + peaks[0] / 4, "memory grows");
        } else {
            eprintln!("soak: it takes {} s to judge whether memory is level", 3 * WARM_UP);
        }
    }
}

fn objects(change: Change) -> Vec<Object> {
    match change {
        Change::Listed(objects) => objects,
        Change::Applied(object) | Change::Deleted(object) => vec![object],
    }
}

impl Soak {
    /// Plays the scheduler and the collector of a deleted Node's pods.
    pub(super) async fn run_pods(&self) {
        let cluster = &self.clusters[0].0;
        let machines: HashMap<_, _> = self.members.iter().map(|(name, member)| (member.node.as_str(), name)).collect();
        let pod = |node: &Object| format!("{}-{}", machines[node.name()], node.uid());
        let mut occupied = HashSet::new();
        let mut changes = pin!(cluster.nodes().watch());
        while let Some(change) = changes.next().await {
            if let Change::Deleted(node) = &change {
                occupied.remove(node.uid());
                cluster.pods().delete_with(&pod(node), json!({"gracePeriodSeconds": 0})).await;
                continue;
            }
            for node in objects(change) {
                if node.holds("Ready") && !node.is_cordoned() && occupied.insert(node.uid().to_owned()) {
                    let machine = machines[node.name()];
                    let app = if self.members[machine].guarded { "guarded" } else { "free" };
                    cluster.pod(&pod(&node), node.name()).label("app", app).create().await;
                    let mut tally = self.tally.lock();
                    tally.pods.insert(machine.clone(), Timestamp::now());
                    tally.joins += 1;
                }
            }
        }
    }

    /// Unless reclaimed, no Machine goes in the middle of its window, nor past a budget before the deadline.
    pub(super) async fn check_deletions(&self) {
        let mut judged = HashMap::new();
        let mut changes = pin!(self.test.machines().watch());
        while let Some(change) = changes.next().await {
            for machine in objects(change) {
                let Some(deleted) = machine.time("/metadata/deletionTimestamp") else { continue };
                if judged.insert(machine.name().to_owned(), deleted) != Some(deleted) {
                    self.judge(&machine, deleted);
                }
            }
        }
    }

    fn judge(&self, machine: &Object, deleted: Timestamp) {
        let (name, mut tally) = (machine.name(), self.tally.lock());
        let member = &self.members[name];
        let created = machine.time("/metadata/creationTimestamp").unwrap();
        tally.removals += 1;
        if !member.sharp || tally.reclaimed.get(name).is_some_and(|asked| *asked >= created) {
            return;
        }
        let since_opening = (deleted.as_second() + if member.odd { 60 } else { 0 }) % 120;
        // A removal that was decided in time may be retried some way into the next window.
        assert!(!(30..60).contains(&since_opening), "removed while due in: {}", machine.summary());

        // A pod takes a moment to run, and until then no budget protects it.
        let settled = deleted - SignedDuration::from_secs(since_opening - 60 + 5);
        if member.guarded
            && since_opening >= 60
            && tally.pods.get(name).is_some_and(|at| (created..settled).contains(at))
        {
            assert!(since_opening >= 60 + DRAIN, "removed past a budget: {}", machine.summary());
            tally.held_up += 1;
        }
    }

    /// No host is held twice, and nothing that was made for a Machine stays long without one.
    pub(super) async fn check_hosts_and_memory(&self, witness: u32) {
        let mut alone_since = HashMap::new();
        for round in 0.. {
            assert_eq!(self.test.stand_in.take_harm(), [""; 0]);
            let ps = Command::new("ps").args(["-o", "rss=", "-p", &witness.to_string()]).output().expect("run ps");
            self.tally.lock().memory.push(String::from_utf8_lossy(&ps.stdout).trim().parse().expect("it is running"));

            if round % 6 == 0 {
                let machines = self.test.machines().names().await;
                let parts = [self.test.bootstraps().list().await, self.test.infrastructures().list().await].concat();
                let before = std::mem::take(&mut alone_since);
                for part in parts.iter().filter(|part| !machines.iter().any(|name| name == part.name())) {
                    let since = before.get(part.uid()).copied().unwrap_or(round);
                    assert!(round - since < 24, "leaked for two minutes: {}", part.summary());
                    alone_since.insert(part.uid().to_owned(), since);
                }
            }
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
    }
}
