//! The state machine, run in a small world with the real observations and statuses between its steps.

mod properties;
mod scenarios;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    Timers,
    decide::{Facts, decide},
    inventory::{Inventory, Member, Reach},
    observe::{Reading, Witness},
    status,
};
use crate::api::{
    ClusterKey,
    condition::find,
    placement::{Health, Load, PlacementSpec, PlacementStatus, Pods, Policy, State},
};

const HOME: &str = "fleet";
const TIMERS: Timers = Timers {
    add_cooldown: SignedDuration::from_secs(30),
    scale_in_cooldown: SignedDuration::from_secs(300),
    removal_delay: SignedDuration::from_secs(60),
    health_delay: SignedDuration::from_secs(30),
    start_timeout: SignedDuration::from_secs(600),
};

fn key(name: &str) -> ClusterKey {
    ClusterKey::new(HOME, name)
}

struct World {
    now: Timestamp,
    spec: Value,
    policy: Policy,
    generation: i64,
    inventory: Inventory,
    /// What a probe finds in each cluster, once it is listed.
    readings: BTreeMap<ClusterKey, Reading>,
    /// Whether anyone is writing observations.
    observing: bool,
    steady_since: Option<Timestamp>,
    status: PlacementStatus,
    wake: Option<Timestamp>,
}

impl World {
    /// The clusters a to e, in each of which the workload would serve with room. Null is for no autoscaling.
    fn new(mut autoscale: Value) -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let clusters = ["a", "b", "c", "d", "e"].map(key);
        let reach = Reach::Up(Timestamp::UNIX_EPOCH);
        let member = Member { reach, registered: true, replica: Some("r1".into()), losing_machines: false };
        let reading =
            Reading { health: Health::Serving, load: Load::Room, pods: Some(Pods { current: 5, minimum: 2 }) };
        if let Some(fields) = autoscale.as_object_mut() {
            fields.entry("minClustersBelowCapacityCeiling").or_insert(json!(1));
            fields.entry("workloadDetails").or_insert(json!({"deploymentName": "web", "hpaName": "web"}));
        }
        let spec = json!({"rules": [{"type": "all-clusters"}], "scaling": {"autoscaleForCapacity": autoscale}});
        Self {
            now,
            policy: Self::compile(&spec),
            spec,
            generation: 1,
            inventory: clusters.clone().map(|cluster| (cluster, member.clone())).into(),
            readings: clusters.map(|cluster| (cluster, reading)).into(),
            observing: true,
            steady_since: Some(now),
            status: PlacementStatus::default(),
            wake: None,
        }
    }

    fn compile(spec: &Value) -> Policy {
        serde_json::from_value::<PlacementSpec>(spec.clone()).unwrap().validate(HOME).unwrap()
    }

    /// Makes one thing happen, such as `a full`, `b,c down` or `rules c,a`.
    fn happen(&mut self, event: &str) {
        let (subject, what) = event.split_once(' ').unwrap();
        match subject {
            "rules" => self.spec["rules"] = json!([{"type": "cluster-list", "arguments": {"clusters": what}}]),
            "regex" => self.spec["rules"] = json!([{"type": "cluster-name-regex", "arguments": {"regex": what}}]),
            "max" => self.spec["scaling"]["autoscaleForCapacity"]["maxClusters"] = what.parse::<u8>().unwrap().into(),
            "shards" => return self.steady_since = (what == "held").then(|| self.steady_since.unwrap_or(self.now)),
            "observer" => {
                self.observing = what == "back";
                let replica = if self.observing { "r1" } else { "r2" };
                return self.inventory.values_mut().for_each(|member| member.replica = Some(replica.into()));
            }
            names => return names.split(',').for_each(|name| self.befall(&key(name), what)),
        }
        (self.policy, self.generation) = (Self::compile(&self.spec), self.generation + 1);
    }

    fn befall(&mut self, cluster: &ClusterKey, what: &str) {
        let (Some(member), Some(reading)) = (self.inventory.get_mut(cluster), self.readings.get_mut(cluster)) else {
            return;
        };
        match (what, member.reach) {
            ("full", _) => reading.load = Load::AtMaximum,
            ("unschedulable", _) => reading.load = Load::Unschedulable,
            ("room", _) => reading.load = Load::Room,
            ("idle", _) => reading.load = Load::Idle,
            ("no-metrics", _) => reading.load = Load::Unknown,
            ("serving", _) => reading.health = Health::Serving,
            ("failing", _) => reading.health = Health::Failing,
            ("missing", _) => reading.health = Health::Missing,
            ("forbidden", _) => *reading = Reading::failed(Health::Forbidden),
            ("leaving" | "left", _) => member.losing_machines = what == "leaving",
            ("profile", _) => member.registered = false,
            ("vanishes", _) => drop(self.inventory.remove(cluster)),
            ("down", Reach::Up(_)) => member.reach = Reach::Down(self.now),
            ("up", Reach::Down(_)) => member.reach = Reach::Up(self.now),
            ("down" | "up", _) => {}
            (pods, _) => reading.pods = Some(Pods { current: pods.parse().unwrap(), minimum: 2 }),
        }
    }

    fn observe(&mut self) {
        let witness = Witness { replica: "r1", generation: self.generation, now: self.now };
        for entry in self.status.clusters.iter().filter(|_| self.observing && self.policy.workload.is_some()) {
            let cluster = entry.key(HOME);
            let Some(member) = self.inventory.get(&cluster).filter(|member| member.registered) else { continue };
            let down = matches!(member.reach, Reach::Down(_));
            let reading = if down { Reading::failed(Health::Unreachable) } else { self.readings[&cluster] };
            let observations = &mut self.status.observations;
            let before = observations.extract_if(.., |seen| seen.cluster == cluster.to_string()).next();
            observations.push(reading.record(&cluster, entry.state, before.as_ref(), witness));
            observations.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        }
    }

    fn next(&self) -> (PlacementStatus, Option<Timestamp>) {
        let Self { policy, status, generation, steady_since, now, .. } = self;
        let facts = Facts {
            home: HOME,
            generation: *generation,
            policy,
            selection: &policy.select(&self.inventory.keys().collect::<Vec<_>>()),
            status,
            inventory: &self.inventory.iter().collect(),
            steady_since: *steady_since,
            timers: TIMERS,
            now: *now,
        };
        let decision = decide(&facts);
        (status::decided(&facts, &decision), decision.wake)
    }

    /// Lets time pass, deciding only when the controller would. `check` sees each status before it is written.
    fn pass(&mut self, seconds: i64, mut check: impl FnMut(&Self, &PlacementStatus)) {
        let end = self.now + SignedDuration::from_secs(seconds);
        for _ in 0..200 {
            self.observe();
            let (next, wake) = self.next();
            if next != self.status {
                check(self, &next);
                self.status = next;
            } else if let Some(wake) = wake.filter(|wake| *wake <= end) {
                self.now = wake;
            } else {
                (self.now, self.wake) = (end, wake);
                return;
            }
        }
        panic!("the list never comes to rest: {}", self.list());
    }

    /// Such as `a b:SCALING_IN`.
    fn list(&self) -> String {
        let entries = self.status.clusters.iter().map(|entry| match entry.state {
            State::Active => entry.name.clone(),
            state => format!("{}:{state}", entry.name),
        });
        entries.collect::<Vec<_>>().join(" ")
    }

    /// Runs steps that are set apart by `;`: an event, `N s` to wait, `= LIST` or `? CONDITION REASON` to check.
    #[track_caller]
    fn play(mut self, script: &str) -> Self {
        for (i, step) in script.split(';').map(str::trim).enumerate() {
            if !step.starts_with(['=', '?']) && !step.ends_with(" s") {
                self.happen(step);
                continue;
            }
            self.pass(step.strip_suffix(" s").map_or(0, |seconds| seconds.parse().unwrap()), |_, _| ());
            if let Some(list) = step.strip_prefix('=') {
                assert_eq!(self.list(), list.trim(), "at step {i} of: {script}");
            } else if let Some((kind, reason)) = step.strip_prefix("? ").and_then(|check| check.split_once(' ')) {
                assert_eq!(find(&self.status.conditions, kind).unwrap().reason, reason, "at step {i} of: {script}");
            }
        }
        self
    }
}
