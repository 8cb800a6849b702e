use super::*;
use crate::{
    fleet::{Outage, OutageReason},
    machine::{
        drain::Answer,
        step::{NodeStep, Outcome, Step},
    },
};

fn job() -> Arc<Object<Pod>> {
    pod("job", &json!({"spec": {"restartPolicy": "Never"}}))
}

fn draining(patch: Value, pods: Vec<Arc<Object<Pod>>>) -> Scene {
    let mut scene = Scene::running(patch);
    (scene.facts.node, scene.facts.pods) = (Some(cordoned()), Some(pods));
    scene
}

#[test]
fn a_machine_is_cordoned_drained_deleted_and_swept_in_that_order() {
    let mut scene = Scene::running(json!({}));
    assert_eq!(scene.steps("17:00:00"), "| Shape WatchPods");
    (scene.facts.node, scene.facts.pods) = (Some(cordoned()), Some(vec![pod("web", &json!({}))]));
    assert_eq!(scene.steps("17:00:01"), "| Evict");
    scene.facts.pods = Some(Vec::new());
    assert_eq!(scene.steps("17:00:02"), "Remove |");
    scene.facts.machine = None;
    assert_eq!(scene.steps("17:00:03"), "Locate |");
    scene.lose_machine();
    assert_eq!((&*scene.steps("17:00:04"), scene.summary("17:00:04").0), ("Sweep |", Phase::ShuttingDown));
    scene.memo.learn(Outcome::Swept, at("17:00:05"));
    scene.facts.held = None;
    assert_eq!((&*scene.steps("17:00:05"), scene.summary("17:00:05").0), ("|", Phase::Inactive));
}

#[test]
fn a_job_gets_the_first_wait_unless_the_machine_was_disabled() {
    let mut scene = draining(json!({}), vec![job()]);
    assert_eq!(scene.steps("17:00:00"), "|");
    assert_eq!(scene.plan("17:04:59").wake_at, Some(at("17:05:00")));
    assert_eq!(scene.steps("17:05:00"), "| Evict");
    assert_eq!(draining(json!({"spec": {"schedule": {"enabled": false}}}), vec![job()]).steps("12:00:00"), "| Evict");
}

#[test]
fn disabling_during_the_first_wait_still_gives_a_whole_drain() {
    let mut scene = draining(json!({}), vec![job()]);
    scene.plan("17:00:00");
    scene.edit(json!({"spec": {"schedule": {"enabled": false}}}));
    assert_eq!(scene.plan("17:04:00").deadline, Some(at("17:09:00")));
}

#[test]
fn a_manager_that_was_down_at_the_close_still_gives_the_whole_drain() {
    assert_eq!(draining(json!({}), vec![job()]).plan("20:00:00").deadline, Some(at("20:10:00")));
}

#[test]
fn a_successor_keeps_the_deadline_that_was_recorded() {
    let status =
        json!({"status": {"phase": "ShuttingDown", "reason": "OutOfSchedule", "leavingSince": at("17:00:00")}});
    let mut scene = draining(status, vec![job()]);
    scene.memo = Memo::recover(&scene.facts.object, false);
    assert_eq!(scene.plan("17:07:00").deadline, Some(at("17:10:00")));
}

#[test]
fn a_successor_ignores_a_deadline_that_was_recorded_for_an_earlier_machine() {
    let status = json!({"status": {"phase": "ShuttingDown", "leavingSince": at("08:00:00")}});
    let mut scene = draining(status, vec![job()]);
    scene.memo = Memo::recover(&scene.facts.object, false);
    assert_eq!(scene.plan("17:00:00").deadline, Some(at("17:10:00")));
}

#[test]
fn a_successor_reads_the_object_live_before_it_acts_on_what_it_listed() {
    let mut scene = draining(json!({}), Vec::new());
    scene.memo = Memo::recover(&scene.facts.object, false);
    assert_eq!(scene.steps("17:00:00"), "Confirm |");
    scene.memo.learn(Outcome::Confirmed, at("17:00:00"));
    assert_eq!(scene.steps("17:00:00"), "Remove |");
}

#[test]
fn at_the_deadline_the_blocking_pods_are_named_and_the_machine_goes() {
    let mut scene = draining(json!({}), vec![pod("db", &json!({}))]);
    scene.plan("17:00:00");
    let refused = vec![("db".into(), Answer::Refused("disruption budget".into()))];
    scene.memo.learn(Outcome::Answers(refused), at("17:00:00"));
    assert!(scene.plan("17:09:59").steps.is_empty());
    let [(_, Step::Remove { hurry, abandoned, .. })] = &scene.plan("17:10:00").steps[..] else { panic!("no removal") };
    assert_eq!((*hurry, abandoned.as_deref()), (Some(Reason::DrainTimedOut), Some("apps/db (disruption budget)")));
}

#[test]
fn an_unreachable_cluster_delays_removal_until_the_deadline_and_no_longer() {
    let mut scene = Scene::running(json!({}));
    scene.facts.node = None;
    scene.facts.reach = Reach::Down(Outage { reason: OutageReason::SecretMissing, message: String::new() });
    assert_eq!([scene.steps("17:00:00"), scene.steps("17:09:59"), scene.steps("17:10:00")], ["|", "|", "Remove |"]);
}

#[test]
fn a_reopened_window_undoes_our_cordon_and_only_ours() {
    let mut scene = draining(json!({}), vec![job()]);
    assert!(matches!(scene.plan("12:00:00").node_steps[..], [(_, NodeStep::Shape { cordon: Some(false), .. })]));
    scene.facts.node = Some(node(&json!({"spec": {"unschedulable": true}})));
    assert_eq!([scene.steps("17:00:00"), scene.steps("12:00:00")], ["|", "|"]);
}

#[test]
fn an_emergency_overtakes_a_teardown_that_has_begun() {
    let mut scene = draining(json!({"spec": {"killSwitch": true}}), vec![job()]);
    scene.set_machine(json!({"metadata": {"deletionTimestamp": at("17:00:00")}}));
    assert_eq!(scene.steps("17:01:00"), "Remove | Kill");
}

#[test]
fn moving_and_orphaning_tear_nothing_down() {
    let ours = "5spot.finos.org/scheduledmachine";
    let deleted = json!({"metadata": {"deletionTimestamp": at("12:00:00")}});
    for patch in [
        json!({"metadata": {"finalizers": [ours, "orphan"]}}),
        json!({"metadata": {"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}}),
    ] {
        assert_eq!(Scene::running(merged(patch, &deleted)).steps("12:00:00"), "Finalize |");
    }
}

#[test]
fn a_node_that_a_lagging_watch_still_shows_is_read_before_the_host_record_is_left_for_it() {
    let mut scene = Scene::out(json!({"metadata": {"deletionTimestamp": at("12:00:00")}}));
    (scene.memo.swept, scene.facts.leftover) = (true, Some(cordoned()));
    assert_eq!(scene.steps("12:00:00"), "| ConfirmLeftover");
    scene.memo.learn(Outcome::LeftoverConfirmed(cordoned().uid.clone()), at("12:00:00"));
    assert_eq!(scene.steps("12:00:00"), "Finalize |");
}

#[test]
fn under_a_paused_cluster_a_machine_that_vanished_may_only_have_moved() {
    let mut scene = Scene::running(json!({}));
    scene.plan("12:00:00");
    scene.lose_machine();
    (scene.facts.capi, scene.facts.leftover) = (ClusterState::Paused, Some(node(&json!({}))));
    assert_eq!(scene.steps("12:00:01"), "|");
}

#[test]
fn a_teardown_that_takes_too_long_is_reported_with_cluster_apis_reason() {
    let mut scene = draining(json!({}), Vec::new());
    let waiting = json!({"type": "Deleting", "status": "True", "reason": "WaitingForInfrastructureDeletion"});
    scene.set_machine(json!({"metadata": {"deletionTimestamp": at("17:00:00")}, "status": {"conditions": [waiting]}}));
    assert_eq!(scene.summary("17:09:59").1, Reason::OutOfSchedule);
    let plan = scene.plan("17:10:00");
    let status = status::status(&scene.facts, &scene.memo, &plan, None);
    assert_eq!(status.reason.as_deref(), Some("TeardownStalled"));
    assert!(status.message.unwrap().contains("WaitingForInfrastructureDeletion"));
}
