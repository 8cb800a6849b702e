use super::*;
use crate::machine::intent::Intent;

fn hold(hold: Value) -> Value {
    json!({"metadata": {"annotations": {"rota.dev/reclaim-hold": hold.to_string()}}})
}

#[test]
fn each_cause_outranks_all_those_after_it() {
    let causes = [
        (json!({"spec": {"killSwitch": true}}), Intent::Out(Reason::KillSwitch)),
        (hold(json!({"at": at("10:00:00")})), Intent::Out(Reason::Reclaimed)),
        (json!({"metadata": {"deletionTimestamp": at("10:00:00")}}), Intent::Out(Reason::Deleted)),
        (json!({}), Intent::Stay(Reason::Paused)),
        (json!({"spec": {"schedule": {"enabled": false}}}), Intent::Out(Reason::Disabled)),
        (json!({"spec": {"override": {"active": false, "until": at("13:00:00")}}}), Intent::Out(Reason::Asleep)),
        (json!({}), Intent::In(Reason::InSchedule)),
    ];
    for (first, (_, expected)) in causes.iter().enumerate() {
        let mut scene = Scene::running(causes[first..].iter().fold(json!({}), |all, (patch, _)| merged(all, patch)));
        scene.facts.paused = first <= 3;
        assert_eq!(scene.plan("12:00:00").intent, *expected);
    }
}

#[test]
fn the_kill_switch_works_on_a_spec_that_does_not_even_decode() {
    let mut scene = Scene::running(json!({"spec": {"killSwitch": true, "priority": "high"}}));
    assert!(scene.facts.object.spec.is_none());
    assert!(scene.steps("12:00:00").starts_with("Remove"));
}

#[test]
fn an_invalid_spec_leaves_a_machine_in_until_the_close_already_recorded() {
    let mut scene = Scene::running(json!({}));
    scene.plan("12:00:00");
    scene.edit(json!({"spec": {"schedule": {"timezone": "Mars/Olympus"}}}));
    let plan = scene.plan("16:59:59");
    assert_eq!((plan.intent, plan.wake_at), (Intent::Stay(Reason::SpecInvalid), Some(at("17:00:00"))));
    assert_eq!(scene.plan("17:00:00").intent, Intent::Out(Reason::OutOfSchedule));
}

#[test]
fn an_invalid_spec_opens_nothing() {
    let mut scene = Scene::out(json!({"spec": {"schedule": {"timezone": "Mars/Olympus"}}}));
    assert_eq!(scene.steps("12:00:00"), "|");
    assert_eq!(scene.summary("12:00:00"), (Phase::Error, Reason::SpecInvalid));
}

#[test]
fn a_reclaim_is_recorded_before_the_machine_is_deleted() {
    let mut scene = Scene::running(json!({}));
    scene.facts.node = Some(node(&json!({"metadata": {"annotations": {"5spot.finos.org/reclaim-requested": "true"}}})));
    assert_eq!(scene.steps("12:00:00"), "SetHold Remove | Shape WatchPods");
    scene.edit(hold(json!({"machineUid": "first", "at": at("12:00:00")})));
    assert_eq!(scene.steps("12:00:01"), "Remove | Shape WatchPods");
}

#[test]
fn a_hold_lasts_as_long_as_it_says() {
    let windows = json!({"spec": {"schedule": {"hoursOfDay": ["09:00-11:00", "13:00-17:00"]}}});
    let until_resumed = merged(windows.clone(), &json!({"spec": {"reclaimHold": "UntilResumed"}}));
    let cases = [
        (&windows, json!({"at": at("10:00:00")}), "10:59:59", true),
        (&windows, json!({"at": at("10:00:00")}), "13:00:00", false),
        (&until_resumed, json!({"at": at("10:00:00")}), "13:00:00", true),
        (&until_resumed, json!({"at": at("10:00:00"), "until": at("10:30:00")}), "10:30:00", false),
        (&windows, json!("typed by hand"), "13:00:00", true),
    ];
    for (spec, record, time, holds) in cases {
        let expected = if holds { "|" } else { "SetHold Join |" };
        assert_eq!(Scene::out(merged(spec.clone(), &hold(record.clone()))).steps(time), expected, "{record} at {time}");
    }
}

#[test]
fn leave_time_ends_in_an_emergency_even_in_a_paused_cluster() {
    let mut scene = Scene::running(json!({"spec": {"schedule": {"leaveTime": "10m"}}}));
    assert_eq!(scene.plan("16:50:00").intent, Intent::Out(Reason::OutOfSchedule));
    scene.facts.paused = true;
    let plan = scene.plan("16:58:59");
    assert_eq!((plan.intent, plan.wake_at), (Intent::Stay(Reason::Paused), Some(at("16:59:00"))));
    assert_eq!(scene.summary("16:59:00"), (Phase::EmergencyRemove, Reason::LeaveTimeUp));
}

fn overridden(active: bool, until: &str) -> Value {
    json!({"spec": {"override": {"active": active, "until": at(until)}}})
}

#[test]
fn sending_a_machine_to_sleep_neither_lifts_its_hold_nor_its_leave_time() {
    let asleep = overridden(false, "20:00:00");
    assert_eq!(Scene::out(merged(hold(json!({"at": at("10:00:00")})), &asleep)).steps("11:00:00"), "|");

    let margin = json!({"spec": {"schedule": {"leaveTime": "10m"}}});
    let mut scene = Scene::running(margin.clone());
    scene.plan("16:00:00");
    scene.edit(merged(margin, &asleep));
    assert_eq!(scene.plan("16:30:00").intent, Intent::Out(Reason::Asleep));
    assert_eq!(scene.plan("16:59:00").intent, Intent::Out(Reason::LeaveTimeUp));
}

#[test]
fn an_override_on_an_invalid_spec_still_ends_on_time() {
    let mut scene = Scene::running(json!({}));
    scene.plan("12:00:00");
    scene.edit(merged(overridden(true, "18:00:00"), &json!({"spec": {"schedule": {"timezone": "Mars/Olympus"}}})));
    assert_eq!(scene.plan("17:00:00").wake_at, Some(at("18:00:00")));
    assert_eq!(scene.plan("18:00:00").intent, Intent::Out(Reason::OutOfSchedule));
}
