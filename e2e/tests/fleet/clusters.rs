//! How clusters become known, and are forgotten.

use k8s_openapi::ByteString;
use rota_e2e::{Capi, Test, fleet::Member, json, kind};

use crate::A_WHILE;

on_both_versions!(a_cluster_added_at_run_time_is_shown_and_served);
async fn a_cluster_added_at_run_time_is_shown_and_served(capi: Capi) {
    let (t, east, replica) = Test::serving_on(capi).await;
    t.machine("a", &east).join().await;

    let west = t.cluster_on("west", Member::Workload2.server().await).await;
    let shown = t.workload_clusters().wait("west", "to be ready", |it| it.holds("Ready")).await;
    assert!(shown["status"]["shard"].is_u64() && shown.text("/status/replica").starts_with(&replica.name));
    assert!(shown.text("/status/serverVersion").starts_with("v1."));
    let node = t.machine("b", &west).taints(&["batch:NoSchedule"]).join().await;
    west.nodes().wait(&node, "to be tainted", |it| it.has_taint("batch:NoSchedule")).await;
    assert_eq!(east.nodes().find(&node).await, None);
}

#[tokio::test]
async fn a_discovered_cluster_goes_with_its_secret_once_no_machine_names_it() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).closed().create().await;
    let records = t.workload_clusters();
    records.wait("east", "to count it", |it| it["status"]["machines"]["total"] == 1).await;
    t.objects(kind::SECRET).delete(&east.secret_name()).await;
    records.wait("east", "to miss its Secret", |it| it.condition("Ready")["reason"] == "SecretMissing").await;
    t.scheduled().delete("a").await;
    records.wait_gone("east").await;
}

#[tokio::test]
async fn a_deleted_workload_cluster_stays_while_machines_use_it() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    east.pod("web", &node).run().await;
    let (records, old) = (t.workload_clusters(), t.workload_clusters().get("east").await);
    records.delete("east").await;
    records.stays("east", "in use", A_WHILE, |it| it.is_some_and(|it| it.uid() == old.uid())).await;

    t.scheduled().delete("a").await;
    east.pods().wait_gone("web").await;
    records.wait_all("to let it go", |all| all.iter().all(|it| it.uid() != old.uid())).await;
}

#[tokio::test]
async fn with_discover_needed_only_clusters_that_machines_name_appear() {
    let t = Test::start().await;
    let (east, _) = tokio::join!(t.cluster("east"), t.cluster("unused"));
    let _replica = t.replica_with().args(&["--discover", "needed"]).start().await;
    t.machine("a", &east).join().await;
    t.workload_clusters().wait_exists("east").await;
    t.workload_clusters().stays("unused", "unknown", A_WHILE, |it| it.is_none()).await;
}

#[tokio::test]
async fn a_machine_may_name_the_secret_and_one_that_disagrees_is_told() {
    let t = Test::start().await;
    let (east, _replica) = tokio::join!(t.unregistered_cluster("east", Member::Workload1.server().await), t.replica());
    let data = json!({"mine": ByteString(east.kubeconfig.yaml().into())});
    t.objects(kind::SECRET).create(json!({"metadata": {"name": "handmade"}, "data": data})).await;
    t.machine("b", &east).spec(json!({"kubeconfigSecretRef": {"name": "handmade", "key": "mine"}})).join().await;
    t.workload_clusters().wait("east", "to name it", |it| it.text("/spec/kubeConfigSecret") == "handmade").await;

    t.machine("a", &east).spec(json!({"kubeconfigSecretRef": {"name": "other", "key": "mine"}})).join().await;
    t.wait_report("a", "kubeconfigSecretRef is ignored").await;
}

#[tokio::test]
async fn a_secret_in_another_namespace_is_not_used() {
    let t = Test::start().await;
    let other = t.neighbour().await;
    let east = t.unregistered_cluster("east", Member::Workload1.server().await).await;
    other.cluster("east").await;
    let _replica = t.replica_with().watching(&[&t.namespace, &other.namespace]).start().await;
    other.workload_clusters().wait("east", "to be ready", |it| it.holds("Ready")).await;
    t.machine("a", &east).create().await;
    t.scheduled()
        .wait("a", "to lack a Secret", |it| it.condition("ClusterReachable")["reason"] == "SecretMissing")
        .await;
}
