use super::*;
use crate::{
    api::ClusterKey,
    fleet::{Outage, OutageReason},
    machine::step::{Orphan, Outcome, Step},
};

#[test]
fn a_machine_at_rest_does_nothing_and_wakes_at_its_boundary() {
    for (mut scene, time, boundary) in
        [(Scene::out(json!({})), "08:00:00", "08:59:50"), (Scene::running(json!({})), "12:00:00", "17:00:00")]
    {
        assert_eq!(scene.steps(time), "|");
        assert_eq!(scene.plan(time).wake_at, Some(at(boundary)));
    }
}

#[test]
fn whatever_stands_in_the_way_of_a_join_is_named() {
    type Obstacle = fn(&mut Scene);
    let cases: [(Obstacle, Reason, &str); 9] = [
        (|_| {}, Reason::Joining, "Join |"),
        (|s| s.facts.capi = ClusterState::Missing, Reason::ClusterMissing, "|"),
        (|s| s.facts.capi = ClusterState::Paused, Reason::ClusterPaused, "|"),
        (|s| s.facts.paused = true, Reason::Paused, "|"),
        (|s| s.facts.room = false, Reason::AtCapacity, "|"),
        (|s| s.memo.lookup = Lookup::Foreign, Reason::NameTaken, "Locate |"),
        (|s| s.facts.host = Some(lent_to("twin", &s.facts.object)), Reason::HostInUse, "Inquire |"),
        (|s| s.facts.host_unchecked = true, Reason::HostInUse, "|"),
        (|s| s.facts.leftover = Some(cordoned()), Reason::NodeLeftBehind, "| DeleteLeftover"),
    ];
    for (obstacle, reason, steps) in cases {
        let mut scene = Scene::out(json!({}));
        obstacle(&mut scene);
        assert_eq!((scene.summary("09:00:00"), &*scene.steps("09:00:00")), ((Phase::Pending, reason), steps));
    }
}

#[test]
fn a_join_waits_for_a_first_connection_but_not_for_a_cluster_that_is_down() {
    let mut scene = Scene::out(json!({}));
    (scene.facts.had_node, scene.facts.reach) = (true, Reach::Connecting);
    assert_eq!(scene.steps("09:00:00"), "|");
    scene.facts.reach = Reach::Down(Outage { reason: OutageReason::Unreachable, message: String::new() });
    assert_eq!(scene.steps("09:00:00"), "Join |");
}

#[test]
fn nothing_is_created_before_a_live_read_and_the_finalizer() {
    let mut scene = Scene::out(json!({"metadata": {"labels": null, "finalizers": null}}));
    scene.memo.lookup = Lookup::Needed;
    assert_eq!(scene.steps("09:00:00"), "Locate |");
    scene.memo.lookup = Lookup::Absent;
    assert!(!scene.steps("09:00:00").contains("Join"));
}

#[test]
fn a_half_made_join_is_finished_while_open_and_given_a_machine_once_closed() {
    let mut scene = Scene::out(json!({}));
    scene.hold_host();
    assert_eq!(scene.steps("16:59:59"), "Join |");
    assert!(matches!(scene.plan("17:00:00").steps[..], [(_, Step::Sweep { orphan: Orphan::GiveMachine, .. })]));
}

#[test]
fn the_remnants_of_an_earlier_loan_are_swept_and_count_as_no_replacement() {
    let mut scene = Scene::out(json!({}));
    scene.facts.turn = false;
    scene.memo.learn(Outcome::Remnants, at("09:00:00"));
    assert_eq!(scene.steps("09:00:00"), "Locate |", "they may be a live Machine's");
    scene.lose_machine();
    assert_eq!(scene.steps("09:00:00"), "Sweep |");
    scene.memo.learn(Outcome::Swept, at("09:00:00"));
    assert_eq!(scene.steps("09:00:00"), "Join |");
}

#[test]
fn another_shards_object_is_handed_on_and_nothing_else_is_done() {
    let mut scene = Scene::running(json!({"spec": {"killSwitch": true}}));
    scene.facts.home = "1".parse().unwrap();
    assert_eq!(scene.steps("12:00:00"), "Locate |");
    scene.facts.machine = None;
    scene.memo.lookup = Lookup::Elsewhere(ClusterKey::new("desks", "batch"));
    assert_eq!(scene.steps("12:00:00"), "Label |");
}

#[test]
fn a_host_is_recorded_before_an_adopted_object_is_labelled() {
    let mut scene = Scene::running(json!({"metadata": {"labels": null}}));
    (scene.facts.host, scene.facts.held) = (None, None);
    let reference = |group| json!({"apiGroup": group, "kind": "Thing", "name": "desk"});
    scene.set_machine(
        json!({"spec": {"bootstrap": {"configRef": reference("a")}, "infrastructureRef": reference("b")}}),
    );
    assert_eq!(scene.steps("12:00:00"), "Claim Label |");
}
