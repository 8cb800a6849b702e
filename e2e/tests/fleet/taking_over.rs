//! Machines that 5-Spot made, and that are running when rota starts.

use rota_e2e::{Capi, Cluster, Object, Test, json, taint, timetable};

use crate::{A_WHILE, draining::is_live, joining::timeouts, stand_in::machine_spec};

/// Lays out a running machine as 5-Spot leaves it. Gives its Machine.
async fn inherit(t: &Test, cluster: &Cluster, name: &str) -> Object {
    let finalized = json!({"metadata": {"finalizers": ["5spot.finos.org/scheduledmachine"]}});
    let builder = t.machine(name, cluster).taints(&["batch:NoSchedule", "spot:PreferNoSchedule", "strict:NoExecute"]);
    let owner = builder.with(finalized).create().await;
    t.scheduled().patch_status(name, json!({"phase": "Active", "ready": true, "inSchedule": true})).await;
    let labels = json!({"5spot.finos.org/scheduled-machine": name, "cluster.x-k8s.io/cluster-name": cluster.name});
    let mut metadata = json!({"name": name, "labels": labels});
    t.bootstraps().create(json!({"metadata": metadata, "spec": owner["spec"]["bootstrapSpec"]["spec"]})).await;
    t.infrastructures()
        .create(json!({"metadata": metadata, "spec": owner["spec"]["infrastructureSpec"]["spec"]}))
        .await;
    metadata["ownerReferences"] = json!([owner.as_controller()]);
    t.machines().create(json!({"metadata": metadata, "spec": machine_spec(t.capi, cluster, name)})).await;

    let machine = t.machines().wait(name, "to be ready", |it| it.holds("Ready")).await;
    let record = json!({"5spot.finos.org/applied-taints": json!([taint("batch:NoSchedule")]).to_string()});
    let tainted = json!({"metadata": {"annotations": record}, "spec": {"taints": [taint("batch:NoSchedule")]}});
    cluster.nodes().patch(&cluster.node_name(name), tainted).await;
    machine
}

on_both_versions!(a_running_machine_is_taken_over_with_nothing_replaced_or_evicted);
async fn a_running_machine_is_taken_over_with_nothing_replaced_or_evicted(capi: Capi) {
    let t = Test::start_on(capi).await;
    let east = t.cluster("east").await;
    let inherited = inherit(&t, &east, "a").await;
    let _replica = t.replica().await;

    let node = t.wait_joined("a").await;
    let adopted = t.machines().wait("a", "to get timeouts", |it| timeouts(capi, it) == [300; 2]).await;
    assert!(adopted.uid() == inherited.uid() && adopted.label("rota.dev/shard").is_some());
    let harmless = |it: &Object| it.taints() == ["batch:NoSchedule", "spot:PreferNoSchedule"];
    east.nodes().wait(&node, "to get the harmless taint", harmless).await;
    t.scheduled().wait("a", "to put off the other", |it| it.condition("NodeTainted")["reason"] == "Deferred").await;

    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
    t.reschedule("a", timetable::open()).await;
    east.nodes().wait(&node, "to get it at the next opening", |it| it.has_taint("strict:NoExecute")).await;
}

#[tokio::test]
async fn an_inherited_machine_keeps_its_host_from_a_rival_and_one_that_is_overdue_leaves() {
    let t = Test::start().await;
    let east = t.cluster("east").await;
    let (running, _) = tokio::join!(inherit(&t, &east, "running"), inherit(&t, &east, "overdue"));
    t.reschedule("overdue", timetable::closed()).await;
    for rival in ["a-rival", "z-rival"] {
        t.machine(rival, &east).host("running").spec(json!({"priority": 255})).create().await;
    }
    let _replica = t.replica().await;

    t.wait_out("overdue", "Inactive").await;
    tokio::join!(t.wait_reason("a-rival", "HostInUse"), t.wait_reason("z-rival", "HostInUse"));
    t.machines().stays("running", "in", A_WHILE, |it| is_live(it) && it.unwrap().uid() == running.uid()).await;
}

#[tokio::test]
async fn phases_that_5spot_could_not_leave_are_no_dead_end() {
    let t = Test::start().await;
    let east = t.cluster("east").await;
    for (name, phase) in [("error", "Error"), ("terminated", "Terminated")] {
        t.machine(name, &east).create().await;
        t.scheduled().patch_status(name, json!({"phase": phase})).await;
    }
    let _replica = t.replica().await;
    tokio::join!(t.wait_joined("error"), t.wait_joined("terminated"));
}
