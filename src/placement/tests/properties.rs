//! What holds at every step, whatever happens.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::*;
use crate::api::placement::PlacedCluster;

const OF_A_CLUSTER: [&str; 19] = [
    "full",
    "full",
    "unschedulable",
    "room",
    "room",
    "idle",
    "idle",
    "no-metrics",
    "serving",
    "serving",
    "failing",
    "missing",
    "leaving",
    "left",
    "down",
    "up",
    "up",
    "1",
    "2",
];
const OF_THE_FLEET: [&str; 13] = [
    "rules a,b,c,d,e",
    "rules e,c,a",
    "rules b",
    "rules d,typo",
    "regex nothing",
    "regex .",
    "e vanishes",
    "shards vacant",
    "shards held",
    "shards held",
    "observer gone",
    "observer back",
    "observer back",
];

fn in_use(list: &[PlacedCluster]) -> usize {
    list.iter().filter(|entry| matches!(entry.state, State::Active | State::ScalingIn)).count()
}

/// Checks one step, and gives how many clusters it removes.
fn check(world: &World, next: &PlacementStatus) -> usize {
    let (before, after) = (&world.status.clusters, &next.clusters);
    let state = |list: &[PlacedCluster], name: &str| list.iter().find(|it| it.name == name).map(|it| it.state);
    let count = |test: fn(Option<State>, Option<State>) -> bool| {
        ["a", "b", "c", "d", "e"].iter().filter(|name| test(state(before, name), state(after, name))).count()
    };
    let added = count(|was, is| was.is_none() && is.is_some());
    let removed = count(|was, is| was.is_some() && is.is_none());
    let scaled_in = count(|was, is| was != is && is == Some(State::ScalingIn));
    assert_eq!(count(|_, is| is.is_some()), after.len(), "a cluster is listed twice");
    assert_eq!(count(|was, is| was == Some(State::Active) && is.is_none()), 0, "an active cluster went unannounced");

    let selection = world.policy.select(&world.inventory.keys().collect::<Vec<_>>());
    let mut new = after.iter().filter(|entry| state(before, &entry.name).is_none());
    assert!(new.all(|entry| selection.eligible.contains(&entry.key(HOME))), "an ineligible cluster was added");
    if let Some(capacity) = world.policy.capacity {
        assert!(added + removed + scaled_in <= 1, "more than one change at a time");
        assert!(added == 0 || in_use(after) <= capacity.max_clusters, "added past maxClusters");
    }
    if removed + scaled_in > 0 {
        assert!(selection.is_trusted() && world.steady_since.is_some(), "shrank on missing data");
        let serves = |entry: &PlacedCluster| {
            let cluster = entry.key(HOME);
            let seen = world.observing && world.readings[&cluster].health == Health::Serving;
            matches!(world.inventory[&cluster].reach, Reach::Up(_)) && (seen || world.policy.workload.is_none())
        };
        assert!(
            after.iter().any(|entry| entry.state == State::Active && serves(entry)),
            "dropped the last that serves"
        );
    }
    if scaled_in > 0 {
        let last = world.status.last_addition_time.max(world.status.last_cluster_removal_time).unwrap();
        assert!(world.now.duration_since(last) >= TIMERS.scale_in_cooldown, "scaled in within the cool-down");
    }
    removed
}

#[test]
fn no_run_of_events_breaks_a_promise_and_every_list_comes_to_rest() {
    let mut removals = 0;
    for seed in 0..150 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let autoscale = json!({
            "minClustersBelowCapacityCeiling": rng.random_range(1..=2),
            "maxClusters": rng.random_range(0..=3),
            "useDraining": rng.random_bool(0.3),
        });
        let mut world = World::new(if seed % 6 == 0 { Value::Null } else { autoscale });
        // Shown if the test fails.
        println!("seed {seed}");
        for _ in 0..60 {
            let cluster = ["a", "b", "c", "d", "e", "a,b,c,d,e"].choose(rng).unwrap();
            match rng.random_ratio(1, 5) {
                true => world.happen(OF_THE_FLEET.choose(rng).unwrap()),
                false => world.happen(&format!("{cluster} {}", OF_A_CLUSTER.choose(rng).unwrap())),
            }
            world.pass(*[0, 10, 45, 400].choose(rng).unwrap(), |world, next| removals += check(world, next));
            assert_eq!(world.next().0, world.status, "a change was due before the alarm");
        }

        // With nothing more happening, no cluster that goes comes back, and no timer is left.
        let mut gone = Vec::new();
        world.pass(1_000_000, |world, next| {
            check(world, next);
            let names = |status: &PlacementStatus| status.clusters.iter().map(|it| it.name.clone()).collect::<Vec<_>>();
            assert!(!names(next).iter().any(|name| gone.contains(name)), "it flaps: {}", world.list());
            gone.extend(names(&world.status).into_iter().filter(|name| !names(next).contains(name)));
        });
        assert_eq!(world.wake, None);
    }
    assert!(removals > 100, "only {removals} removals were put to the test");
}
