//! A decision, put into a placement's status.

use std::{collections::HashSet, fmt::Display};

use jiff::Timestamp;

use super::{
    decide::{Decision, Facts, MOST_BROKEN, Room},
    seat::{Seat, Sight},
};
use crate::api::{
    condition::{Conditions, whole_seconds},
    placement::{Health, Load, PlacementStatus, State},
    problem::Problem,
};

/// The most clusters or problems that one message spells out.
const MOST_NAMED: usize = 5;

/// The list stays exactly as it is.
pub(super) fn refused(
    before: &PlacementStatus,
    generation: i64,
    problems: &[Problem],
    now: Timestamp,
) -> PlacementStatus {
    let mut conditions = Conditions::after(&before.conditions, now);
    for kind in ["Ready", "Resolved"] {
        conditions.set(kind, false, "InvalidSpec", format!("{}; the list is kept as it is", some_of(problems)));
    }
    PlacementStatus { conditions: conditions.finish(), observed_generation: Some(generation), ..before.clone() }
}

pub(super) fn decided(facts: &Facts, decision: &Decision) -> PlacementStatus {
    let (before, seats) = (facts.status, &decision.seats);
    let mut conditions = Conditions::after(&before.conditions, facts.now);
    let (resolved, reason, message) = resolution(facts);
    let active: Vec<_> = seats.iter().filter(|seat| seat.is(State::Active)).map(|seat| seat.key.name()).collect();
    match (resolved, active.is_empty()) {
        (false, _) => conditions.set("Ready", false, reason, &message),
        (true, true) => conditions.set("Ready", false, "NoActiveCluster", "no eligible cluster is healthy"),
        (true, false) => conditions.set("Ready", true, "Placed", format!("active on {}", some_of(&active))),
    }
    conditions.set("Resolved", resolved, reason, message);
    if let Some(room) = decision.room {
        conditions.set("HasRoom", room == Room::Enough, room, explain(room));
    }
    let mut observations = Vec::new();
    if facts.policy.workload.is_some() {
        match &seats.iter().filter_map(blind_spot).collect::<Vec<_>>()[..] {
            [] => conditions.set("Observed", true, "Observed", "nothing hides the workload in a listed cluster"),
            spots => conditions.set("Observed", false, "MissingData", some_of(spots)),
        }
        let listed: HashSet<_> = seats.iter().map(|seat| seat.key.to_string()).collect();
        observations.extend(before.observations.iter().filter(|seen| listed.contains(&seen.cluster)).cloned());
    }
    let stamp = |happened: bool, last| happened.then(|| whole_seconds(facts.now)).or(last);
    PlacementStatus {
        clusters: seats.iter().map(|seat| seat.entry.clone()).collect(),
        last_addition_time: stamp(decision.added, before.last_addition_time),
        last_cluster_removal_time: stamp(decision.removed, before.last_cluster_removal_time),
        conditions: conditions.finish(),
        observed_generation: Some(facts.generation),
        observations,
    }
}

fn resolution(facts: &Facts) -> (bool, &'static str, String) {
    let place = "in this namespace or in the manager's --inventory-namespaces";
    let held = "no cluster is removed until that is put right";
    if !facts.selection.unknown.is_empty() {
        let unknown = some_of(&facts.selection.unknown);
        (false, "UnknownCluster", format!("there is no WorkloadCluster or ClusterProfile {unknown} {place}; {held}"))
    } else if facts.selection.eligible.is_empty() {
        (false, "NoClusters", format!("the rules select no cluster {place}; {held}"))
    } else {
        (true, "Resolved", "the rules select at least one cluster, and name none that is unknown".to_owned())
    }
}

fn explain(room: Room) -> String {
    match room {
        Room::Enough => "enough active clusters are below their ceiling".to_owned(),
        Room::Adding => "too few clusters have room; another is added once the cool-down is over".to_owned(),
        Room::AtMaxClusters => "too few clusters have room, and maxClusters allows no more".to_owned(),
        Room::NoClusterLeft => {
            "too few clusters have room, and every other eligible one is unreachable or losing machines".to_owned()
        }
        Room::WorkloadBroken => {
            format!("the workload is broken in {MOST_BROKEN} or more clusters and serves in none, so no more are tried")
        }
    }
}

fn blind_spot(seat: &Seat) -> Option<String> {
    let why = match seat.sight {
        Sight::Blind => "has no WorkloadCluster to read it through",
        Sight::Stale(seen) | Sight::Fresh(seen) => match (seen.health, seen.load) {
            (Health::Unreachable, _) => "does not answer",
            (Health::Forbidden, _) => "refuses to be read (bind its kubeconfig's user to rota-workload-placements)",
            (Health::Serving, Load::Unknown) => "lacks the HPA, or the HPA has no metrics",
            _ => return None,
        },
        Sight::Unasked | Sight::Awaited => return None,
    };
    Some(format!("{} {why}", seat.key))
}

fn some_of(items: &[impl Display]) -> String {
    let named: Vec<_> = items.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    match items.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
