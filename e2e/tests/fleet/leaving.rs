//! Around the drain: cordons, teardowns, and Nodes that stay behind.

use std::time::Duration;

use rota_e2e::{
    Capi, NEVER, NodeFate, Object, Test, json, kind,
    timetable::{self, in_seconds},
};

use crate::{A_WHILE, draining::is_live};

on_both_versions!(a_window_that_reopens_mid_drain_undoes_our_cordon_and_only_ours);
async fn a_window_that_reopens_mid_drain_undoes_our_cordon_and_only_ours(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let reopen_mid_drain = async |name: &str, admin_cordons: bool| {
        let node = t.machine(name, &east).timeouts("1h", "1h").join().await;
        let machine = t.machines().get(name).await;
        east.pod(name, &node).batch().run().await;
        east.nodes().patch_spec(&node, json!({"unschedulable": admin_cordons})).await;
        t.reschedule(name, timetable::closed()).await;
        t.wait_phase(name, "ShuttingDown").await;
        east.nodes().wait(&node, "to be cordoned", Object::is_cordoned).await;

        t.reschedule(name, timetable::open()).await;
        t.wait_joined(name).await;
        east.nodes().wait(&node, "to be as before", |it| it.is_cordoned() == admin_cordons).await;
        east.nodes().stays(&node, "as before", A_WHILE, |it| it.unwrap().is_cordoned() == admin_cordons).await;
        assert_eq!(t.machines().get(name).await.uid(), machine.uid());
        assert!(is_live(east.pods().find(name).await.as_ref()));
    };
    tokio::join!(reopen_mid_drain("ours", false), reopen_mid_drain("admins", true));
}

#[tokio::test]
async fn a_cordon_that_is_lifted_mid_drain_is_put_back() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("1h", "1h").join().await;
    east.pod("job", &node).batch().run().await;
    t.reschedule("a", timetable::closed()).await;
    east.nodes().wait(&node, "to be cordoned", Object::is_cordoned).await;
    east.nodes().patch_spec(&node, json!({"unschedulable": false})).await;
    east.nodes().wait(&node, "to be cordoned again", Object::is_cordoned).await;
}

on_both_versions!(a_teardown_that_hangs_is_reported_in_cluster_apis_words);
async fn a_teardown_that_hangs_is_reported_in_cluster_apis_words(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    t.stand_in.set("a", |it| it.teardown = NEVER);
    t.machine("a", &east).join().await;
    t.reschedule("a", timetable::closed()).await;
    let hanging = t.wait_report("a", "WaitingForInfrastructureDeletion").await;
    assert!(hanging.phase() == "ShuttingDown" && hanging.fails("Ready"));

    t.clusters().patch_spec("east", json!({"paused": true})).await;
    assert!(t.wait_reason("a", "TeardownStalled").await.reports("paused"));
    t.clusters().patch_spec("east", json!({"paused": false})).await;
    t.stand_in.set("a", |it| it.teardown = Duration::ZERO);
    t.wait_out("a", "Inactive").await;
}

#[tokio::test]
async fn what_a_machine_leaves_behind_is_swept_and_the_host_is_reset() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    // Someone forces the Machine out, so Cluster API never tears its objects down.
    t.machines().annotate("a", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test", "").await;
    t.reschedule("a", timetable::closed()).await;
    t.wait_report("a", "WaitingForPreTerminateHook").await;
    t.machines().patch("a", json!({"metadata": {"finalizers": null}})).await;
    t.wait_out("a", "Inactive").await;
}

#[tokio::test]
async fn a_node_that_outlives_its_machine_is_cordoned_reported_and_deleted_before_the_next_join() {
    let (t, east, _replica) = Test::serving().await;
    let cycle = async |name: &str, fate: NodeFate| {
        t.stand_in.set(name, |it| it.node = fate);
        let node = t.machine(name, &east).join().await;
        t.reschedule(name, timetable::closed()).await;
        let out = t.wait_reason(name, "NodeLeftBehind").await;
        assert!(out.phase() == "Inactive" && out.fails("Released") && out.reports(&node), "{}", out.summary());
        let leftover = east.nodes().wait(&node, "to be cordoned", Object::is_cordoned).await;
        east.reclaim(&node).await;

        t.stand_in.set(name, |it| it.node = NodeFate::Removed);
        t.reschedule(name, timetable::open()).await;
        t.wait_joined(name).await;
        let fresh = east.nodes().get(&node).await;
        assert!(fresh.uid() != leftover.uid() && !fresh.is_cordoned());
    };
    tokio::join!(cycle("left", NodeFate::LeftBehind), cycle("back", NodeFate::ComesBack));
}

#[tokio::test]
async fn a_node_that_keeps_coming_back_does_not_keep_its_machine_out() {
    let (t, east, _replica) = Test::serving().await;
    t.stand_in.set("a", |it| it.node = NodeFate::ComesBack);
    let node = t.machine("a", &east).join().await;
    t.reschedule("a", timetable::closed()).await;
    t.wait_reason("a", "NodeLeftBehind").await;
    t.reschedule("a", timetable::open()).await;
    t.wait_joined("a").await;
    east.nodes().wait(&node, "to take pods", |it| !it.is_cordoned()).await;
}

#[tokio::test]
async fn a_lost_secret_delays_removal_only_until_the_deadline_and_leaves_it_unconfirmed() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).timeouts("1s", "2s").join().await;
    t.objects(kind::SECRET).delete(&east.secret_name()).await;
    let cut_off = t.scheduled().wait("a", "to miss the cluster", |it| it.fails("ClusterReachable")).await;
    assert_eq!((cut_off.phase(), &cut_off.condition("MachineReady")["status"]), ("Active", &json!("Unknown")));
    assert!(!cut_off.text("/status/nodeRef/uid").is_empty());

    let closed = std::time::Instant::now();
    t.reschedule("a", timetable::closed()).await;
    assert_eq!(t.wait_out("a", "Inactive").await.condition("Released")["reason"], "Unconfirmed");
    assert!(closed.elapsed() >= Duration::from_secs(3));

    east.store_kubeconfig(&east.kubeconfig.yaml()).await;
    t.scheduled().wait("a", "to confirm the release", |it| it.holds("Released")).await;
}

#[tokio::test]
async fn a_spec_that_turns_invalid_leaves_the_machine_in_until_the_close_already_recorded() {
    let (t, east, replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    let closes = in_seconds(5);
    t.reschedule("a", timetable::closing_at(closes)).await;
    t.scheduled().wait("a", "to record the close", |it| it.time("/status/nextCleanup") == Some(closes)).await;
    t.scheduled().patch_spec("a", json!({"schedule": {"timezone": "Mars/Olympus"}})).await;
    t.scheduled().wait("a", "to be invalid", |it| it.fails("SpecValid") && it.reports("Mars/Olympus")).await;

    replica.stop().await;
    let _successor = t.replica().await;
    t.machines().wait_gone("a").await;
    assert!(jiff::Timestamp::now() >= closes);
    t.wait_out("a", "Error").await;
}

#[tokio::test]
async fn a_drains_deadline_outlives_the_replica_that_began_it() {
    let (t, east, replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("1h", "1h").join().await;
    east.pod("job", &node).batch().run().await;
    t.reschedule("a", timetable::closed()).await;
    let since = t.wait_phase("a", "ShuttingDown").await.time("/status/leavingSince").unwrap();
    replica.stop().await;

    let _successor = t.replica().await;
    east.pods().stays("job", "running", 2 * A_WHILE, is_live).await;
    t.scheduled().patch_spec("a", json!({"nodeDrainTimeout": "2h"})).await;
    assert_eq!(t.wait_phase("a", "ShuttingDown").await.time("/status/leavingSince"), Some(since));
}
