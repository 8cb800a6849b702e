//! The kill switch and the reclaim.

use std::time::Duration;

use rota_e2e::{
    Capi, Cluster, Object, Test, Value,
    audit::Verb,
    json, kind,
    timetable::{self, in_seconds},
};

use crate::A_WHILE;

const HOLD: &str = "rota.dev/reclaim-hold";

/// Joins a machine that nothing short of an emergency would get out within the hour.
async fn join_entrenched(t: &Test, cluster: &Cluster, name: &str) -> String {
    let node = t.machine(name, cluster).timeouts("1h", "1h").join().await;
    cluster.pod(name, &node).stops_after(Duration::from_secs(30)).run().await;
    cluster.budget(name, 1).await;
    t.stand_in.set(name, |it| it.awaits_pods = true);
    cluster.nodes().patch_status(&node, json!({"volumesAttached": [{"name": "disk", "devicePath": "/dev/sdb"}]})).await;
    node
}

on_both_versions!(the_kill_switch_removes_a_machine_past_every_wait_and_clearing_it_resumes);
async fn the_kill_switch_removes_a_machine_past_every_wait_and_clearing_it_resumes(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    join_entrenched(&t, &east, "a").await;
    t.scheduled().patch_spec("a", json!({"killSwitch": true})).await;
    assert!(t.wait_out("a", "Terminated").await.holds("Ready"));
    assert!(east.pods().list().await.iter().all(|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 1));

    t.scheduled().patch_spec("a", json!({"killSwitch": false})).await;
    t.wait_joined("a").await;
}

on_both_versions!(a_reclaim_keeps_the_machine_out_until_the_next_window_and_leaves_the_spec_alone);
async fn a_reclaim_keeps_the_machine_out_until_the_next_window_and_leaves_the_spec_alone(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let node = join_entrenched(&t, &east, "a").await;
    let (before, machine) = (t.scheduled().get("a").await, t.machines().get("a").await);

    east.reclaim(&node).await;
    let out = t.wait_out("a", "Disabled").await;
    assert!(out["status"]["reason"] == "Reclaimed" && out.reports("process-match: blender"));
    assert_eq!(out["metadata"]["generation"], before["metadata"]["generation"]);
    let hold: Value = serde_json::from_str(out.annotation(HOLD).unwrap()).unwrap();
    assert_eq!(hold["machineUid"], machine.uid());
    t.machines().stays("a", "away", A_WHILE, |it| it.is_none()).await;

    t.reschedule("a", timetable::opening_at(in_seconds(2))).await;
    t.wait_joined("a").await;
    assert_eq!(t.scheduled().get("a").await.annotation(HOLD), None);
}

#[tokio::test]
async fn a_hold_until_resumed_outlasts_windows_and_replicas() {
    let (t, east, replica) = Test::serving().await;
    let node = t.machine("a", &east).spec(json!({"reclaimHold": "UntilResumed"})).join().await;
    east.reclaim(&node).await;
    t.wait_out("a", "Disabled").await;
    replica.stop().await;

    let _successor = t.replica().await;
    t.reschedule("a", timetable::opening_at(in_seconds(1))).await;
    t.scheduled().wait("a", "to be due", |it| it.is_observed() && it.holds("Scheduled")).await;
    t.machines().stays("a", "away", A_WHILE, |it| it.is_none()).await;
    t.rota(&["resume", "a"]).ok().await;
    t.wait_joined("a").await;
}

#[tokio::test]
async fn a_reclaim_is_recorded_first_and_pods_get_one_second_needs_audit() {
    let (t, east, _replica) = Test::serving().await;
    let node = join_entrenched(&t, &east, "a").await;
    let pod = east.pods().get("a").await;
    east.reclaim(&node).await;
    t.wait_out("a", "Disabled").await;

    let (management, workload) = (t.audit(), east.audit());
    let recorded =
        management.wait("the hold", |it| it.succeeded() && it.body["metadata"]["annotations"][HOLD].is_string()).await;
    let removed = management.wait("the Machine's deletion", |it| it.is(Verb::Delete, "machines")).await;
    assert!(recorded.received < removed.received);
    let cordoned = workload.wait("the cordon", |it| it.body["spec"]["unschedulable"] == true).await;
    let killed = workload.wait("the pod's deletion", |it| it.is(Verb::Delete, "pods")).await;
    assert!(cordoned.received < killed.received);
    assert_eq!(
        (&killed.body["gracePeriodSeconds"], &killed.body["preconditions"]["uid"]),
        (&json!(1), &json!(pod.uid()))
    );
    assert!(workload.matching(|it| it.resource == "pods/eviction").is_empty());
}

#[tokio::test]
async fn an_emergency_cuts_through_whatever_else_is_going_on() {
    let (t, east, _replica) = Test::serving().await;
    let scheduled = t.scheduled();
    let interrupt = async |name: &str| {
        let node = join_entrenched(&t, &east, name).await;
        match name {
            "draining" => {
                t.reschedule(name, timetable::closed()).await;
                t.wait_report(name, "disruption budget").await;
            }
            "invalid" => {
                scheduled.patch_spec(name, json!({"schedule": {"timezone": "Mars/Olympus"}})).await;
                t.wait_reason(name, "SpecInvalid").await;
            }
            _ => {
                t.machines().delete(name).await;
                t.wait_report(name, "DrainingNode").await;
            }
        }
        east.reclaim(&node).await;
        t.wait_out(name, if name == "draining" { "Inactive" } else { "Disabled" }).await;
        assert!(east.pods().find(name).await.as_ref().is_none_or(Object::is_deleting), "the pod of {name} was spared");
    };
    tokio::join!(interrupt("draining"), interrupt("invalid"), interrupt("tearing-down"));
}

#[tokio::test]
async fn the_kill_switch_does_not_wait_for_a_cluster_that_is_unreachable() {
    let (t, east, _replica) = Test::serving().await;
    join_entrenched(&t, &east, "a").await;
    t.stand_in.set("a", |it| it.awaits_pods = false);
    t.objects(kind::SECRET).delete(&east.secret_name()).await;
    t.scheduled().wait("a", "to miss the cluster", |it| it.fails("ClusterReachable")).await;
    t.scheduled().patch_spec("a", json!({"killSwitch": true})).await;
    assert_eq!(t.wait_out("a", "Terminated").await.condition("Released")["reason"], "Unconfirmed");
}

#[tokio::test]
async fn a_reclaim_made_while_no_replica_ran_is_honoured() {
    let (t, east, replica) = Test::serving().await;
    let node = join_entrenched(&t, &east, "a").await;
    replica.stop().await;
    east.reclaim(&node).await;
    let _successor = t.replica().await;
    assert_eq!(t.wait_out("a", "Disabled").await["status"]["reason"], "Reclaimed");
}

#[tokio::test]
async fn the_kill_switch_outranks_an_override() {
    let (t, east, _replica) = Test::serving().await;
    let awake = json!({"override": {"active": true, "until": in_seconds(3600)}});
    t.machine("a", &east).closed().spec(awake).join().await;
    t.scheduled().patch_spec("a", json!({"killSwitch": true})).await;
    t.wait_out("a", "Terminated").await;
}
