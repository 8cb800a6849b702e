use super::*;
use crate::machine::step::Step;

/// A machine that holds its host for the opening at 09:00.
fn reserved() -> Scene {
    let mut scene = Scene::out(json!({}));
    scene.hold_host();
    scene
}

#[test]
fn the_host_is_taken_ten_seconds_ahead_for_a_loan_that_begins_at_the_opening() {
    let mut scene = Scene::out(json!({}));
    assert_eq!(scene.steps("08:59:49"), "|");
    let [(_, Step::Claim { host: None, record })] = &scene.plan("08:59:50").steps[..] else { panic!("no claim") };
    assert_eq!(record.loan, lent_to("desk", &scene.facts.object).loan);
}

#[test]
fn a_reservation_changes_no_status_and_leads_to_the_join() {
    let status = |mut scene: Scene| {
        let plan = scene.plan("08:59:55");
        status::status(&scene.facts, &scene.memo, &plan, None)
    };
    assert_eq!(status(reserved()), status(Scene::out(json!({}))));
    let mut scene = reserved();
    assert_eq!((&*scene.steps("08:59:55"), scene.plan("08:59:55").wake_at), ("|", Some(at("09:00:00"))));
    assert_eq!(scene.steps("09:00:00"), "Join |");
}

type Change = fn(&mut Scene);

/// What would keep the machine out at 09:00, or have it join with another loan.
const CHANGES: [Change; 6] = [
    |s| s.facts.paused = true,
    |s| s.facts.limited = true,
    |s| s.edit(json!({"spec": {"killSwitch": true}})),
    |s| s.edit(json!({"spec": {"schedule": {"enabled": false}}})),
    |s| s.edit(json!({"spec": {"schedule": {"hoursOfDay": ["10:00-17:00"]}}})),
    |s| s.edit(json!({"spec": {"schedule": {"timezone": "Nowhere"}}})),
];

#[test]
fn nothing_is_reserved_for_a_machine_that_could_not_join() {
    let obstacles: [Change; 6] = [
        |s| s.facts.capi = ClusterState::Paused,
        |s| s.facts.host = Some(lent_to("twin", &s.facts.object)),
        |s| s.facts.deleted_host = Some(lent_to("twin", &s.facts.object)),
        |s| s.facts.host_unchecked = true,
        |s| s.memo.lookup = Lookup::Foreign,
        |s| s.edit(json!({"metadata": {"finalizers": null}})),
    ];
    for (number, obstacle) in obstacles.into_iter().chain(CHANGES).enumerate() {
        let mut scene = Scene::out(json!({}));
        obstacle(&mut scene);
        assert!(!scene.steps("08:59:55").contains("Claim"), "obstacle {number}");
    }
}

#[test]
fn a_reservation_that_no_longer_fits_frees_the_host() {
    let other_host: Change = |s| s.edit(json!({"spec": {"infrastructureSpec": {"spec": {"address": "192.0.2.8"}}}}));
    for (number, change) in CHANGES.into_iter().chain([other_host]).enumerate() {
        let mut scene = reserved();
        change(&mut scene);
        assert_eq!(scene.steps("08:59:55"), "Sweep |", "change {number}");
    }
}
