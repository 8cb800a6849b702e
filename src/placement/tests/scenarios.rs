//! One story for each rule of the state machine, in the language of [`World::play`].

use serde_json::{Value, json};

use super::World;

/// Leaves a and b listed, with b at the least that its HPA allows.
const GROWN: &str = "= a; 30 s; a full; = a b; b idle; b 2";

fn one() -> World {
    World::new(json!({}))
}

fn grown(autoscale: Value) -> World {
    World::new(autoscale).play(GROWN)
}

#[test]
fn a_ceiling_adds_the_next_cluster_and_then_waits_out_the_cool_down() {
    one().play(
        "= a; 30 s; a full; = a b; b unschedulable; 29 s; = a b; ? HasRoom Adding; 1 s; = a b c; ? HasRoom Enough",
    );
}

#[test]
fn clusters_are_taken_in_the_order_of_the_rules_past_those_that_are_down_or_losing_machines() {
    one().play("rules e,d,c,b; d down; c leaving; = e; e full; 30 s; = e b; b full; 99 s; ? HasRoom NoClusterLeft");
    one().play("a,b,c,d,e leaving; 999 s; = a");
}

#[test]
fn the_minimum_is_filled_at_once_and_max_clusters_stops_growth() {
    let world = World::new(json!({"minClustersBelowCapacityCeiling": 2, "maxClusters": 3}));
    world.play("= a b; a,b,c full; 999 s; = a b c; ? HasRoom AtMaxClusters");
}

#[test]
fn a_cluster_that_is_still_starting_calls_for_no_other_until_its_time_is_up() {
    one().play("a missing; 599 s; = a; 1 s; = a:UNHEALTHY b; a serving; 29 s; = a:UNHEALTHY b; 1 s; = a b");
}

#[test]
fn leaving_machines_bring_in_the_next_cluster_without_a_cool_down() {
    one().play("= a; a leaving; = a b; a idle; b idle; a,b 2; 999 s; = b");
}

#[test]
fn an_idle_cluster_scales_in_only_once_the_others_have_had_room_for_the_cool_down() {
    let world = grown(json!({})).play("999 s; = a b; a room; 299 s; a full; 1 s; a room; 299 s; = a b");
    let world = world.play("1 s; = a b:SCALING_IN; 59 s; = a b:SCALING_IN; 1 s; = a");
    assert_eq!(world.status.last_cluster_removal_time, Some(world.now));
    assert_eq!(world.status.last_addition_time.map(|time| time.as_second() % 1000), Some(30));
    assert_eq!(world.status.observations.len(), 1);
}

#[test]
fn the_last_cluster_stays_however_idle() {
    one().play("a idle; a 1; 9999 s; = a");
}

#[test]
fn a_cluster_that_is_scaling_in_is_called_back_before_a_preferred_one_is_added() {
    one().play("b down; a full; 30 s; = a c; b up; a room; c idle; 300 s; = a c:SCALING_IN; a full; = a c");
}

#[test]
fn removal_waits_for_the_hpas_minimum_or_with_draining_for_one_pod() {
    grown(json!({})).play("a room; b 3; 999 s; = a b:SCALING_IN; b 2; = a");
    grown(json!({"useDraining": true})).play("a room; 999 s; = a b:SCALING_IN; b full; b 1; = a");
}

#[test]
fn nothing_shrinks_on_missing_data() {
    for gap in ["a no-metrics", "b no-metrics", "a forbidden", "observer gone", "shards vacant", "rules a,b,typo"] {
        grown(json!({})).play(&format!("a room; 1 s; {gap}; 9999 s; = a b"));
        let draining = grown(json!({})).play("a room; 300 s; = a b:SCALING_IN");
        draining.play(&format!("{}; 9999 s; = a b:SCALING_IN", gap.replace("b no-metrics", "b forbidden")));
    }
}

#[test]
fn the_waits_before_shrinking_start_again_after_a_failover() {
    grown(json!({})).play("a room; 299 s; shards vacant; shards held; 299 s; = a b; 1 s; = a b:SCALING_IN");
}

#[test]
fn a_lost_cluster_is_replaced_past_max_clusters_and_is_kept() {
    let world = World::new(json!({"maxClusters": 1}));
    let world =
        world.play("= a; a down; 29 s; a up; 99 s; = a; a down; 30 s; = a:UNHEALTHY b; 9999 s; = a:UNHEALTHY b");
    world.play("a up; 30 s; = a b; 300 s; = a b:SCALING_IN; 60 s; = a");
}

#[test]
fn a_failing_cluster_is_dropped_only_to_keep_within_max_clusters() {
    one().play("= a; a failing; 30 s; = a:UNHEALTHY b; 9999 s; = a:UNHEALTHY b");
    World::new(json!({"maxClusters": 1})).play("= a; a failing; 30 s; = a:UNHEALTHY b; 300 s; = b; 9999 s; = b");
}

#[test]
fn a_workload_that_fails_everywhere_is_not_spread_over_the_fleet() {
    one().play("a,b,c,d,e failing; 9999 s; = a:UNHEALTHY b:UNHEALTHY c:UNHEALTHY; ? HasRoom WorkloadBroken");
}

#[test]
fn an_ineligible_cluster_stays_until_its_replacement_serves() {
    let world = World::new(json!({"maxClusters": 1}));
    world.play("= a; b missing; rules b; = b a:EVICTING; 9999 s; = b:UNHEALTHY a:EVICTING; b serving; 30 s; = b");
    one().play("= a; rules b; 59 s; = b a:EVICTING; rules a,b; = a b");
}

#[test]
fn with_draining_an_eviction_waits_for_the_drain_unless_the_cluster_is_lost() {
    let evicting = || World::new(json!({"useDraining": true})).play("= a; rules b; 999 s; = b a:EVICTING");
    evicting().play("a 1; = b");
    evicting().play("a down; 29 s; = b a:EVICTING; 1 s; = b");
}

#[test]
fn a_slip_in_the_rules_evicts_nothing() {
    let all = || World::new(Value::Null).play("rules a,b; = a b");
    all().play("rules typo,b,c; 9999 s; = a b c; ? Resolved UnknownCluster; rules b,c; = b c a:EVICTING; 60 s; = b c");
    all().play("regex nothing; 9999 s; = a b; ? Ready NoClusters");
    all().play("a vanishes; 9999 s; = a:UNHEALTHY b");
}

#[test]
fn without_scaling_every_eligible_cluster_is_used_and_one_that_vanishes_gets_time_to_return() {
    let world = World::new(Value::Null).play("= a b c d e; b down; 30 s; = a b:UNHEALTHY c d e; b up");
    world.play("e vanishes; 299 s; = a b c d e:EVICTING; 1 s; = a b c d; a,b,c,d vanishes; 9999 s; ? Ready NoClusters");
}

#[test]
fn a_cluster_that_cannot_be_read_is_reported_and_is_given_the_start_timeout_to_take_over() {
    one().play("= a; b profile; rules b; 599 s; = b a:EVICTING; ? Observed MissingData; 1 s; = b");
}

#[test]
fn lowering_max_clusters_sheds_the_least_preferred_one_at_a_time() {
    let world = one().play("a,b full; 60 s; = a b c; max 1; 300 s; = a b c:SCALING_IN; 60 s; = a b");
    world.play("300 s; = a b:SCALING_IN; 60 s; = a");
    let unwatched = World::new(json!({"workloadDetails": null}));
    unwatched.play("= a; a leaving; = a b; a left; 9999 s; = a b; max 1; 60 s; = a");
}
