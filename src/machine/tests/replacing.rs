use super::*;
use crate::machine::{intent::Intent, step::Outcome};

const REPLACING: Intent = Intent::Out(Reason::Replacing);

fn nodeless() -> Scene {
    let mut scene = Scene::running(json!({}));
    scene.set_machine(json!({"status": null}));
    scene.facts.node = None;
    scene
}

#[test]
fn only_reachable_minutes_count_against_a_machine_without_a_node() {
    let mut scene = nodeless();
    assert_eq!(scene.plan("09:00:00").wake_at, Some(at("09:20:00")));
    scene.facts.reach = Reach::Connecting;
    assert_ne!(scene.plan("09:20:00").intent, REPLACING);
    scene.facts.reach = Reach::Up;
    assert_ne!(scene.plan("09:30:00").intent, REPLACING);
    assert_eq!(scene.plan("09:50:00").intent, REPLACING);
}

#[test]
fn a_machine_that_a_health_check_condemns_waits_for_the_clusters_turn() {
    let mut scene = Scene::running(json!({}));
    scene.set_machine(json!({"status": {"conditions": [{"type": "OwnerRemediated", "status": "False"}]}}));
    scene.facts.turn = false;
    assert_eq!(scene.steps("12:00:00"), "|");
    scene.facts.turn = true;
    assert_eq!(scene.plan("12:00:00").intent, REPLACING);
}

#[test]
fn the_turn_is_held_until_the_new_machine_has_a_node() {
    let mut scene = nodeless();
    scene.plan("09:00:00");
    assert_eq!(scene.steps("09:20:00"), "Remove |");
    scene.set_machine(json!({"metadata": {"uid": "second"}, "status": null}));
    assert_ne!(scene.plan("09:21:00").intent, REPLACING);
    assert!(scene.memo.replacing);
    scene.facts.node = Some(node(&json!({})));
    scene.plan("09:22:00");
    assert!(!scene.memo.replacing);
}

#[test]
fn a_machine_that_keeps_vanishing_comes_back_ever_more_slowly() {
    let mut scene = Scene::running(json!({}));
    let mut vanish = |time| {
        scene.hold_host();
        scene.set_machine(json!({}));
        scene.plan(time);
        scene.lose_machine();
        assert_eq!(scene.steps(time), "Sweep |");
        scene.memo.learn(Outcome::Swept, at(time));
        (scene.facts.host, scene.facts.held) = (None, None);
        let again = scene.plan(time);
        let when = if again.steps.is_empty() { again.wake_at.unwrap() } else { at(time) };
        assert_eq!(scene.steps(&when.strftime("%T").to_string()), "Join |");
        when.duration_since(at(time)).as_secs()
    };
    assert_eq!(["10:00:00", "10:01:00", "10:02:00", "10:03:00"].map(&mut vanish), [0, 10, 20, 40]);
}

#[test]
fn a_teardown_that_hangs_does_not_keep_the_turn() {
    let mut scene = nodeless();
    scene.plan("09:00:00");
    scene.plan("09:20:00");
    scene.set_machine(json!({"metadata": {"deletionTimestamp": at("09:20:00")}, "status": null}));
    let held = ["09:39:59", "09:40:00"].map(|time| (scene.plan(time), scene.memo.replacing).1);
    assert_eq!(held, [true, false]);
}
