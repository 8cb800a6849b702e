//! We own the taints that we added, and no others.

use std::time::Duration;

use rota_e2e::{Capi, Cluster, NEVER, Object, Test, json, taint};

use crate::A_WHILE;

async fn add_taint(cluster: &Cluster, node: &str, added: &str) {
    cluster
        .nodes()
        .update(node, |it| json!({"spec": {"taints": ([it.items("/spec/taints"), &[taint(added)]].concat())}}))
        .await;
}

async fn remove_taint(cluster: &Cluster, node: &str, key: &str) {
    let without =
        |it: &Object| it.items("/spec/taints").iter().filter(|it| it["key"] != key).cloned().collect::<Vec<_>>();
    cluster.nodes().update(node, |it| json!({"spec": {"taints": without(it)}})).await;
}

on_both_versions!(taints_go_on_before_the_node_is_ready_and_are_put_back);
async fn taints_go_on_before_the_node_is_ready_and_are_put_back(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    t.stand_in.set("a", |it| it.ready = NEVER);
    t.machine("a", &east).taints(&["batch=yes:NoSchedule"]).create().await;
    let (node, tainted) = (east.node_name("a"), |node: &Object| node.has_taint("batch=yes:NoSchedule"));
    assert!(!east.nodes().wait(&node, "to be tainted", tainted).await.holds("Ready"));

    t.stand_in.set("a", |it| it.ready = Duration::ZERO);
    t.wait_joined("a").await;
    remove_taint(&east, &node, "batch").await;
    east.nodes().wait(&node, "to be tainted again", tainted).await;
    let status = t.scheduled().wait("a", "to say so", |it| it.holds("NodeTainted")).await;
    assert_eq!(status.items("/status/appliedNodeTaints"), [taint("batch=yes:NoSchedule")]);
}

on_both_versions!(an_edit_changes_our_taints_and_keeps_a_foreign_one);
async fn an_edit_changes_our_taints_and_keeps_a_foreign_one(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let node = t.machine("a", &east).taints(&["batch=yes:NoSchedule", "old:NoExecute"]).join().await;
    add_taint(&east, &node, "repair:NoSchedule").await;

    t.scheduled().patch_spec("a", json!({"nodeTaints": [taint("batch=no:NoSchedule")]})).await;
    east.nodes().wait(&node, "to follow", |it| it.taints() == ["batch=no:NoSchedule", "repair:NoSchedule"]).await;
    t.scheduled().patch_spec("a", json!({"nodeTaints": null})).await;
    east.nodes().wait(&node, "to lose ours", |it| it.taints() == ["repair:NoSchedule"]).await;
}

#[tokio::test]
async fn a_clash_is_reported_and_the_other_taints_still_apply() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    add_taint(&east, &node, "gpu=theirs:NoSchedule").await;
    t.scheduled()
        .patch_spec("a", json!({"nodeTaints": [taint("gpu=ours:NoSchedule"), taint("batch:NoSchedule")]}))
        .await;
    t.scheduled().wait("a", "to clash", |it| it.condition("NodeTainted")["reason"] == "TaintOwnershipConflict").await;
    east.nodes().wait(&node, "to have both", |it| it.taints() == ["gpu=theirs:NoSchedule", "batch:NoSchedule"]).await;

    t.scheduled().patch_spec("a", json!({"nodeTaints": null})).await;
    east.nodes().wait(&node, "to keep theirs", |it| it.taints() == ["gpu=theirs:NoSchedule"]).await;
}

#[tokio::test]
async fn a_node_cannot_shed_a_taint_by_forging_our_record() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    add_taint(&east, &node, "quarantine:NoSchedule").await;
    let forged = json!([{"key": "quarantine", "effect": "NoSchedule"}]).to_string();
    east.nodes().annotate(&node, "5spot.finos.org/applied-taints", forged).await;
    east.nodes().stays(&node, "in quarantine", A_WHILE, |it| it.unwrap().has_taint("quarantine:NoSchedule")).await;
}

#[tokio::test]
async fn a_concurrent_writer_of_taints_loses_none() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    let theirs: Vec<_> = (0..20).map(|round| format!("theirs-{round}:NoSchedule")).collect();
    for (round, added) in theirs.iter().enumerate() {
        let (scheduled, ours) = (t.scheduled(), json!({"nodeTaints": [taint(&format!("ours-{round}:NoSchedule"))]}));
        tokio::join!(scheduled.patch_spec("a", ours), add_taint(&east, &node, added));
    }
    let settled = east.nodes().wait(&node, "to get the last", |it| it.has_taint("ours-19:NoSchedule")).await;
    assert_eq!(settled.taints().into_iter().filter(|it| it != "ours-19:NoSchedule").collect::<Vec<_>>(), theirs);
}
