//! The state machine: from a list of clusters and what is known of them, the next list.
//!
//! ```text
//!  (unlisted) --room needed--> ACTIVE --idle, or too many--> SCALING_IN --drained--> (unlisted)
//!                              |  ^ ^------room needed-----------'
//!                      trouble v  | recovered
//!                            UNHEALTHY        any --not eligible--> EVICTING --replaced--> (unlisted)
//! ```
//!
//! States that report a fact are all set at once. Then, under `autoscaleForCapacity`, at most one cluster is added,
//! called back, scaled in or removed.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    Timers,
    inventory::{Member, Reach},
    seat::{Clock, Reason, Seat, Sight},
};
use crate::api::{
    ClusterKey,
    condition::whole_seconds,
    placement::{Capacity, Observation, PlacedCluster, PlacementStatus, Policy, Selection, State},
};

/// A workload that is broken in this many clusters and serves in none is itself at fault, and is spread no further.
pub(super) const MOST_BROKEN: usize = 3;

pub(super) struct Facts<'a> {
    /// The placement's namespace.
    pub home: &'a str,
    pub generation: i64,
    pub policy: &'a Policy,
    pub selection: &'a Selection,
    pub status: &'a PlacementStatus,
    /// The clusters that are open to it.
    pub inventory: &'a BTreeMap<&'a ClusterKey, &'a Member>,
    /// Since when every shard has been held and every watch has worked. Nothing shrinks until that has lasted.
    pub steady_since: Option<Timestamp>,
    pub timers: Timers,
    pub now: Timestamp,
}

pub(super) struct Decision<'a> {
    pub seats: Vec<Seat<'a>>,
    pub added: bool,
    pub removed: bool,
    pub room: Option<Room>,
    /// When to decide again, even if nothing changes.
    pub wake: Option<Timestamp>,
}

/// Whether enough clusters have room, and if not, why no other is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Room {
    Enough,
    Adding,
    AtMaxClusters,
    NoClusterLeft,
    WorkloadBroken,
}

pub(super) fn decide<'a>(facts: &'a Facts) -> Decision<'a> {
    let mut list = List::read(facts);
    list.relabel();
    let room = match facts.policy.capacity {
        None => {
            list.use_all();
            None
        }
        Some(capacity) => {
            let room = list.grow(capacity);
            if room != Room::Adding && !list.remove_one(capacity, room) {
                list.scale_in(capacity);
            }
            Some(if list.has_enough_room(capacity) { Room::Enough } else { room })
        }
    };
    let List { mut seats, added, removed, clock, .. } = list;
    if facts.selection.is_trusted() {
        seats.sort_by_key(|seat| seat.rank.unwrap_or(usize::MAX));
    }
    Decision { seats, added, removed, room, wake: clock.next.get() }
}

struct List<'a> {
    facts: &'a Facts<'a>,
    clock: Clock,
    seats: Vec<Seat<'a>>,
    added: bool,
    removed: bool,
}

impl<'a> List<'a> {
    fn read(facts: &'a Facts) -> Self {
        let ranks: HashMap<_, _> = facts.selection.eligible.iter().zip(0..).collect();
        let seen: HashMap<_, _> = facts.status.observations.iter().map(|seen| (seen.cluster.as_str(), seen)).collect();
        let seat = |entry: &PlacedCluster| {
            let key = entry.key(facts.home);
            let seen = if seen.is_empty() { None } else { seen.get(key.to_string().as_str()).copied() };
            facts.seat(ranks.get(&key).copied(), key, entry.clone(), seen)
        };
        let clock = Clock { now: facts.now, timers: facts.timers, next: None.into() };
        Self { facts, clock, seats: facts.status.clusters.iter().map(seat).collect(), added: false, removed: false }
    }

    /// Sets the states that follow from eligibility and health.
    fn relabel(&mut self) {
        let (clock, capacity) = (&self.clock, self.facts.policy.capacity);
        let too_many = capacity.is_some_and(|capacity| self.in_use() > capacity.max_clusters);
        let use_draining = capacity.is_some_and(|capacity| capacity.use_draining);
        for seat in &mut self.seats {
            let barred = seat.rank.is_none() && (self.facts.selection.is_trusted() || seat.is(State::Evicting));
            let (state, reason) = match (seat.entry.state, seat.trouble(clock)) {
                _ if barred && seat.member.is_none() => (State::Evicting, Reason::NotInInventory),
                _ if barred => (State::Evicting, Reason::NotEligible),
                (State::ScalingIn, _) if seat.is_drained(use_draining) => continue,
                (_, Some(trouble)) => (State::Unhealthy, trouble),
                (State::Unhealthy, None) if seat.has_recovered(clock) => (State::Active, Reason::Recovered),
                (State::Evicting, None) => (State::Active, Reason::Eligible),
                (State::ScalingIn, None) if !seat.is_watched() && !too_many => (State::Active, Reason::Eligible),
                _ => continue,
            };
            enter(&mut seat.entry, state, reason, clock.now);
        }
    }

    /// Without `autoscaleForCapacity`.
    fn use_all(&mut self) {
        for (rank, cluster) in self.unlisted() {
            self.add(rank, cluster, Reason::Eligible);
        }
        if self.seats.iter().any(|seat| seat.is(State::Evicting)) && self.is_covered() {
            let due: Vec<_> = self.seats.iter().map(|seat| self.is_due_for_eviction(seat, false)).collect();
            self.removed = due.contains(&true);
            let mut due = due.into_iter();
            self.seats.retain(|_| due.next() == Some(false));
        }
    }

    fn grow(&mut self, capacity: Capacity) -> Room {
        if self.has_enough_room(capacity) {
            return Room::Enough;
        }
        let active = self.active().count();
        let spare = self.seats.iter_mut().filter(|seat| seat.is(State::ScalingIn) && seat.rank.is_some());
        let spare = spare.filter(|seat| seat.is_sound() && !seat.is_losing_machines()).min_by_key(|seat| seat.rank);
        if let Some(seat) = spare.filter(|_| active < capacity.max_clusters) {
            enter(&mut seat.entry, State::Active, Reason::RoomNeeded, self.clock.now);
            self.added = true;
            return Room::Adding;
        }
        if self.in_use() >= capacity.max_clusters {
            return Room::AtMaxClusters;
        }
        let broken = self.seats.iter().filter(|seat| seat.is(State::Unhealthy) && seat.is_broken()).count();
        if broken >= MOST_BROKEN && !self.seats.iter().any(|seat| seat.serves(&self.clock)) {
            return Room::WorkloadBroken;
        }
        // A cluster that is losing machines is still better than none.
        let candidates = self.unlisted().into_iter().filter_map(|(rank, cluster)| {
            let member = self.facts.inventory.get(cluster)?;
            let usable = !matches!(member.reach, Reach::Down(_)) && (active == 0 || !member.losing_machines);
            usable.then_some((member.losing_machines, rank, cluster))
        });
        let Some((_, rank, cluster)) = candidates.min() else { return Room::NoClusterLeft };
        // The cool-down lets load settle. Making up for a cluster that is lost, or going, waits for nothing.
        let for_load = self.active().filter(|seat| !seat.is_losing_machines()).count() >= capacity.min_with_room;
        let last = self.facts.status.last_addition_time.filter(|_| for_load);
        if last.is_none_or(|last| self.clock.passed(last, self.clock.timers.add_cooldown)) {
            self.add(rank, cluster, Reason::RoomNeeded);
        }
        Room::Adding
    }

    fn remove_one(&mut self, capacity: Capacity, room: Room) -> bool {
        let Capacity { min_with_room, max_clusters, use_draining } = capacity;
        let timers = &self.clock.timers;
        let covered = self.is_covered();
        let (any_active, too_many) = (self.active().next().is_some(), self.in_use() > max_clusters);
        let room_proved = self.active().filter(|seat| seat.room_since().is_some()).count() >= min_with_room;
        let too_long = self.seats.iter().filter(|seat| !seat.is(State::Evicting)).count() > max_clusters;
        let may_go = |seat: &Seat| match seat.entry.state {
            State::Active => false,
            State::Evicting => {
                let empty = seat.pods().is_some_and(|pods| pods.current == 0);
                (covered || (empty && any_active)) && self.is_due_for_eviction(seat, use_draining)
            }
            State::ScalingIn => {
                let spare = room_proved && seat.is_drained(use_draining);
                let drained = || seat.pods().is_some() && (!use_draining || seat.is_drained(true));
                let excess = too_many && (!seat.is_watched() || drained());
                covered && (spare || excess) && self.has_been_steady(seat.since(), timers.removal_delay)
            }
            // Otherwise it stays, so that a fix reaches it and it is not picked again as if it were new.
            State::Unhealthy => {
                let replaced = too_long && covered && matches!(room, Room::Enough | Room::AtMaxClusters);
                replaced && seat.is_broken() && self.has_been_steady(seat.since(), timers.scale_in_cooldown)
            }
        };
        let last = self.facts.status.last_cluster_removal_time;
        let going = self.seats.iter().rposition(may_go);
        let going = going.filter(|_| last.is_none_or(|last| self.clock.passed(last, timers.removal_delay)));
        self.removed = going.map(|index| self.seats.remove(index)).is_some();
        self.removed
    }

    fn scale_in(&mut self, capacity: Capacity) {
        let (clock, cooldown) = (&self.clock, self.clock.timers.scale_in_cooldown);
        let lasted = |since: Option<Timestamp>| since.is_some_and(|since| clock.passed(since, cooldown));
        let (going, reason) = if self.active().count() > capacity.max_clusters {
            (self.active().max_by_key(|seat| (seat.is_losing_machines(), seat.rank)), Reason::OverMaxClusters)
        } else {
            let with_room = self.active().filter(|seat| lasted(seat.room_since())).count();
            let spare = |seat: &&Seat| {
                lasted(seat.proof().and_then(|seen| seen.idle_since))
                    && with_room - usize::from(lasted(seat.room_since())) >= capacity.min_with_room
            };
            (self.active().filter(spare).max_by_key(|seat| seat.rank), Reason::Idle)
        };
        let Some(going) = going.map(|seat| seat.key.clone()) else { return };
        let status = self.facts.status;
        let changes = self.seats.iter().map(Seat::since).chain(status.last_addition_time);
        let last_change = changes.chain(status.last_cluster_removal_time).max();
        if self.is_covered()
            && last_change.is_some_and(|last| self.has_been_steady(last, cooldown))
            && let Some(seat) = self.seats.iter_mut().find(|seat| seat.key == going)
        {
            enter(&mut seat.entry, State::ScalingIn, reason, clock.now);
        }
    }

    fn is_due_for_eviction(&self, seat: &Seat, use_draining: bool) -> bool {
        let Timers { removal_delay, scale_in_cooldown, .. } = self.clock.timers;
        let awaits_drain = use_draining && seat.is_watched() && !seat.is_drained(true);
        // A cluster that has vanished may be back with its Secret, and one that is cut off cannot show its drain.
        let lost = seat.member.is_none() || (awaits_drain && seat.trouble(&self.clock) == Some(Reason::Unreachable));
        let wait = if lost { removal_delay.max(scale_in_cooldown) } else { removal_delay };
        seat.is(State::Evicting) && (lost || !awaits_drain) && self.has_been_steady(seat.since(), wait)
    }

    /// The gate before every step towards a shorter list.
    fn has_been_steady(&self, since: Timestamp, wait: SignedDuration) -> bool {
        self.facts.selection.is_trusted()
            && self.facts.steady_since.is_some_and(|steady| self.clock.passed(steady.max(since), wait))
    }

    /// Whether some cluster is ACTIVE, and every one that is serves.
    fn is_covered(&self) -> bool {
        self.active().next().is_some() && self.active().all(|seat| seat.serves(&self.clock))
    }

    fn has_enough_room(&self, capacity: Capacity) -> bool {
        self.active().filter(|seat| seat.may_have_room()).count() >= capacity.min_with_room
    }

    fn active(&self) -> impl Iterator<Item = &Seat<'a>> {
        self.seats.iter().filter(|seat| seat.is(State::Active))
    }

    /// How many count towards `maxClusters`. The others don't, or they could not be replaced.
    fn in_use(&self) -> usize {
        self.seats.iter().filter(|seat| seat.is(State::Active) || seat.is(State::ScalingIn)).count()
    }

    fn unlisted(&self) -> Vec<(usize, &'a ClusterKey)> {
        let listed: HashSet<_> = self.seats.iter().filter_map(|seat| seat.rank).collect();
        self.facts.selection.eligible.iter().enumerate().filter(|(rank, _)| !listed.contains(rank)).collect()
    }

    fn add(&mut self, rank: usize, cluster: &ClusterKey, reason: Reason) {
        let entry = PlacedCluster {
            name: cluster.name().to_owned(),
            namespace: Some(cluster.namespace().to_owned()),
            state: State::Active,
            reason: Some(reason.to_string()),
            last_transition_time: whole_seconds(self.clock.now),
        };
        self.seats.push(self.facts.seat(Some(rank), cluster.clone(), entry, None));
        self.added = true;
    }
}

impl<'a> Facts<'a> {
    fn seat(
        &self,
        rank: Option<usize>,
        key: ClusterKey,
        entry: PlacedCluster,
        seen: Option<&'a Observation>,
    ) -> Seat<'a> {
        let member = self.inventory.get(&key).copied();
        let sight = match (member.filter(|member| member.registered), seen) {
            _ if self.policy.workload.is_none() => Sight::Unasked,
            (None, _) => Sight::Blind,
            (_, None) => Sight::Awaited,
            (Some(member), Some(seen))
                if member.replica.as_ref() == Some(&seen.replica) && seen.observed_generation == self.generation =>
            {
                Sight::Fresh(seen)
            }
            (_, Some(seen)) => Sight::Stale(seen),
        };
        Seat { key, entry, rank, member, sight }
    }
}

fn enter(entry: &mut PlacedCluster, state: State, reason: Reason, now: Timestamp) {
    if entry.state != state {
        (entry.state, entry.last_transition_time) = (state, whole_seconds(now));
    }
    entry.reason = Some(reason.to_string());
}
