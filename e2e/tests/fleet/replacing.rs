//! Machines that fail inside their window.

use std::time::Duration;

use rota_e2e::{Capi, NEVER, Object, Test, json, kind};

use crate::{A_WHILE, draining::is_live};

/// Marks a Machine as a MachineHealthCheck does.
async fn condemn(t: &Test, name: &str) -> Object {
    let condition = json!({
        "type": "OwnerRemediated",
        "status": "False",
        "reason": "WaitingForRemediation",
        "message": "Waiting for remediation",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let add = |it: &Object| json!({"status": {"conditions": ([it.items("/status/conditions"), std::slice::from_ref(&condition)].concat())}});
    t.machines().update(&format!("{name}/status"), add).await
}

async fn wait_replaced(t: &Test, old: &Object) -> Object {
    t.machines().wait(old.name(), "to be replaced", |it| it.uid() != old.uid()).await
}

#[tokio::test]
async fn a_machine_that_someone_deletes_is_replaced() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    let (old, host) = (t.machines().get("a").await, t.infrastructures().get("a").await);
    t.machines().delete("a").await;
    wait_replaced(&t, &old).await;
    t.wait_joined("a").await;
    assert_ne!(t.infrastructures().get("a").await.uid(), host.uid());
}

on_both_versions!(a_machine_that_fails_its_health_check_is_drained_and_replaced);
async fn a_machine_that_fails_its_health_check_is_drained_and_replaced(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let node = t.machine("a", &east).join().await;
    east.pod("web", &node).run().await;
    wait_replaced(&t, &condemn(&t, "a").await).await;
    t.wait_joined("a").await;
    assert_eq!(east.pods().find("web").await, None);
}

#[tokio::test]
async fn a_cluster_has_one_machine_replaced_at_a_time() {
    let (t, east, _replica) = Test::serving().await;
    tokio::join!(t.machine("a", &east).join(), t.machine("b", &east).join());
    t.stand_in.set("a", |it| it.provision = NEVER);
    wait_replaced(&t, &condemn(&t, "a").await).await;

    let b = condemn(&t, "b").await;
    t.machines().stays("b", "waiting its turn", A_WHILE, |it| is_live(it) && it.unwrap().uid() == b.uid()).await;
    t.stand_in.set("a", |it| it.provision = Duration::ZERO);
    wait_replaced(&t, &b).await;
}

#[tokio::test]
async fn a_machine_with_no_node_is_replaced_after_the_timeout_and_then_more_slowly() {
    let t = Test::start().await;
    let (east, _replica) = tokio::join!(t.cluster("east"), t.replica_with().args(&["--join-timeout", "1s"]).start());
    t.stand_in.set("a", |it| it.join = NEVER);
    t.machine("a", &east).create().await;
    let first = t.machines().wait_exists("a").await;
    let second = wait_replaced(&t, &first).await;
    t.machines().stays("a", "backing off", 3 * A_WHILE, |it| is_live(it) && it.unwrap().uid() == second.uid()).await;
}

#[tokio::test]
async fn time_in_which_the_cluster_is_unreachable_does_not_count_against_a_machine() {
    let t = Test::start().await;
    let east = t.cluster("east").await;
    t.objects(kind::SECRET).delete(&east.secret_name()).await;
    let _replica = t.replica_with().args(&["--join-timeout", "1s"]).start().await;
    t.machine("a", &east).create().await;
    let first = t.machines().wait("a", "to have a Node", |it| it.holds("Ready")).await;
    t.machines().stays("a", "the first", 2 * A_WHILE, |it| is_live(it) && it.unwrap().uid() == first.uid()).await;

    east.store_kubeconfig(&east.kubeconfig.yaml()).await;
    t.wait_joined("a").await;
    assert_eq!(t.machines().get("a").await.uid(), first.uid());
}
