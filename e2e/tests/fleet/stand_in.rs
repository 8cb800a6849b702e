//! The stand-in is as hard to please as Cluster API, or the other tests would prove little. No replica runs here.

use rota_e2e::{Capi, Cluster, Kind, Object, Objects, Test, Value, json, kind};

use crate::A_WHILE;

/// The least spec of a Machine whose two objects bear its name.
pub(crate) fn machine_spec(capi: Capi, cluster: &Cluster, name: &str) -> Value {
    let reference = |kind: Kind| match capi {
        Capi::V1beta1 => json!({"apiVersion": kind.api_version(), "kind": kind.kind, "name": name}),
        Capi::V1beta2 => json!({"apiGroup": kind.group, "kind": kind.kind, "name": name}),
    };
    json!({
        "clusterName": cluster.name,
        "bootstrap": {"configRef": reference(capi.k0s_config())},
        "infrastructureRef": reference(capi.remote_machine()),
    })
}

/// Creates a Machine and its two objects by hand, with `metadata` on the infrastructure object.
pub(crate) async fn create(t: &Test, cluster: &Cluster, name: &str, host: &str, mut metadata: Value) {
    metadata["name"] = name.into();
    t.bootstraps().create(json!({"metadata": {"name": name}, "spec": {}})).await;
    t.infrastructures().create(json!({"metadata": metadata, "spec": {"address": format!("{host}.invalid")}})).await;
    t.machines().create(json!({"metadata": {"name": name}, "spec": machine_spec(t.capi, cluster, name)})).await;
}

#[tokio::test]
async fn a_machine_gets_a_node_and_its_deletion_waits_for_a_budget_unless_told_not_to() {
    for capi in [Capi::V1beta2, Capi::V1beta1] {
        let t = Test::start_on(capi).await;
        let east = t.cluster("east").await;
        create(&t, &east, "a", "a", json!({})).await;
        let machine = t.machines().wait("a", "to be ready", |machine| machine.holds("Ready")).await;
        let node = machine.text("/status/nodeRef/name");
        assert_eq!(node, east.node_name("a"));
        east.pod("web", node).run().await;
        east.pod("db", node).run().await;
        east.budget("db", 1).await;

        t.machines().delete("a").await;
        east.pods().wait_gone("web").await;
        t.machines().stays("a", "draining", A_WHILE, |machine| machine.is_some()).await;
        t.machines().annotate("a", "machine.cluster.x-k8s.io/exclude-node-draining", "").await;
        t.machines().wait_gone("a").await;
        assert_eq!(t.children("a").await, [""; 0]);
        assert_eq!(east.nodes().names().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_foreign_controller_or_a_paused_cluster_stalls_provisioning() {
    let t = Test::start().await;
    let (east, west) = tokio::join!(t.cluster("east"), t.cluster("west"));
    let foreign = t.clusters().patch_spec("west", json!({"paused": true})).await.as_controller();
    create(&t, &east, "a", "a", json!({"ownerReferences": [foreign]})).await;
    create(&t, &west, "b", "b", json!({})).await;
    let (machines, unprovisioned) = (t.machines(), |it: Option<&Object>| it.unwrap()["spec"]["providerID"].is_null());
    tokio::join!(
        machines.stays("a", "unprovisioned", A_WHILE, unprovisioned),
        machines.stays("b", "unprovisioned", A_WHILE, unprovisioned),
    );
    t.clusters().patch_spec("west", json!({"paused": false})).await;
    machines.wait("b", "to be ready", |machine| machine.holds("Ready")).await;
}

#[tokio::test]
async fn two_machines_on_one_host_count_as_harm() {
    let t = Test::start().await;
    let east = t.cluster("east").await;
    create(&t, &east, "a", "shared", json!({})).await;
    create(&t, &east, "b", "shared", json!({})).await;
    t.machines().wait("b", "to be provisioned", |machine| !machine["spec"]["providerID"].is_null()).await;
    assert_eq!(t.stand_in.take_harm(), ["b took shared.invalid:22 while a held it"]);
}

#[tokio::test]
async fn real_crds_are_used_in_place_of_ours_when_given() {
    let given = rota_e2e::outside_folder("ROTA_TEST_CRDS").is_some();
    for capi in [Capi::V1beta2, Capi::V1beta1] {
        let t = Test::start_on(capi).await;
        let crd = Objects::all(&t.client, kind::CRD).get("machines.cluster.x-k8s.io").await;
        assert!(!given || crd.annotation("controller-gen.kubebuilder.io/version").is_some());
        assert!(crd.items("/spec/versions").iter().any(|it| it["name"] == capi.version() && it["storage"] == true));
    }
}
