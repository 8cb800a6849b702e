//! What is not ours is never touched, whatever a status, label or annotation claims.

use rota_e2e::{Object, Objects, Test, install, json, kind, timetable};

use crate::{A_WHILE, draining::is_live, stand_in};

#[tokio::test]
async fn a_machine_of_the_same_name_is_never_changed_or_deleted() {
    let (t, east, _replica) = Test::serving().await;
    stand_in::create(&t, &east, "a", "theirs", json!({})).await;
    t.machines().wait("a", "to be ready", |it| it.holds("Ready")).await;
    let read = async || {
        tokio::join!(async { t.machines().get("a").await }, async { t.bootstraps().get("a").await }, async {
            t.infrastructures().get("a").await
        })
    };
    let before = read().await;

    t.machine("a", &east).taints(&["batch:NoExecute"]).create().await;
    assert!(t.wait_reason("a", "NameTaken").await.fails("Ready"));
    t.scheduled().patch_spec("a", json!({"killSwitch": true})).await;
    t.wait_phase("a", "Terminated").await;
    t.scheduled().delete("a").await;
    t.scheduled().wait_gone("a").await;

    assert_eq!(read().await, before);
    let node = east.nodes().get(&east.node_name("theirs")).await;
    assert!(!node.is_cordoned() && node.taints().is_empty());
}

#[tokio::test]
async fn a_provider_object_of_the_same_name_is_never_changed_or_deleted() {
    let (t, east, _replica) = Test::serving().await;
    let clash = async |name: &str, objects: Objects, kind: &str| {
        let theirs = objects.create(json!({"metadata": {"name": name}, "spec": {}})).await;
        t.machine(name, &east).create().await;
        assert!(t.wait_reason(name, "JoinFailed").await.reports(kind));
        t.scheduled().delete(name).await;
        t.scheduled().wait_gone(name).await;
        assert_eq!(objects.get(name).await, theirs);
        assert_eq!(t.children(name).await, [kind]);
    };
    tokio::join!(clash("a", t.bootstraps(), "K0sWorkerConfig"), clash("b", t.infrastructures(), "RemoteMachine"));
}

#[tokio::test]
async fn a_forged_status_points_us_at_nothing() {
    let (t, east, replica) = Test::serving().await;
    let (_, victim) = tokio::join!(t.machine("a", &east).join(), t.machine("victim", &east).join());
    east.pod("web", &victim).run().await;
    replica.stop().await;

    let reference =
        |kind: rota_e2e::Kind, name: &str| json!({"apiVersion": kind.api_version(), "kind": kind.kind, "name": name});
    let forged = json!({
        "nodeRef": reference(kind::NODE, &victim),
        "machineRef": reference(t.capi.machine(), "victim"),
        "bootstrapRef": reference(t.capi.k0s_config(), "victim"),
        "infrastructureRef": reference(t.capi.remote_machine(), "victim"),
    });
    t.scheduled().patch_status("a", forged).await;
    t.scheduled().patch_spec("a", json!({"killSwitch": true})).await;
    let _successor = t.replica().await;
    t.wait_out("a", "Terminated").await;

    assert!(!east.nodes().get(&victim).await.is_cordoned() && is_live(east.pods().find("web").await.as_ref()));
    for objects in [t.machines(), t.bootstraps(), t.infrastructures()] {
        assert!(is_live(objects.find("victim").await.as_ref()));
    }
}

#[tokio::test]
async fn a_node_cannot_reclaim_a_machine_by_claiming_to_be_its_node() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    let impostor = east.add_node("impostor").await;
    east.nodes().annotate(impostor.name(), "cluster.x-k8s.io/machine", "a").await;
    east.reclaim(impostor.name()).await;
    t.machines().stays("a", "in", A_WHILE, is_live).await;
    assert!(!east.nodes().get(impostor.name()).await.is_cordoned());
}

#[tokio::test]
async fn wrong_or_missing_shard_labels_are_put_right_and_the_machine_stays() {
    let (t, east, _first) = Test::serving().await;
    let _second = t.replica().await;
    let node = t.machine("a", &east).join().await;
    let (machine, right) = (t.machines().get("a").await, t.shard_of(&east).await);
    let is_right = |it: &Object| it.label("rota.dev/shard") == Some(&right.to_string());

    for wrong in [json!((1 - right).to_string()), json!("99"), json!("east"), json!(null)] {
        for forged in [vec![t.scheduled()], vec![t.machines()], vec![t.machines(), t.scheduled()]] {
            for objects in &forged {
                objects.patch("a", json!({"metadata": {"labels": {"rota.dev/shard": wrong}}})).await;
            }
            for objects in &forged {
                objects.wait("a", &format!("to lose the label {wrong}"), is_right).await;
            }
        }
    }
    t.wait_joined("a").await;
    assert_eq!(t.machines().get("a").await.uid(), machine.uid());
    assert!(!east.nodes().get(&node).await.is_cordoned());
    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
}

#[tokio::test]
async fn an_undecodable_object_stalls_no_other_and_its_kill_switch_works_needs_servers() {
    let t = Test::private(&[]).await;
    // An older or looser CRD let in what ours would refuse.
    let mut crd =
        install::manifests(&rota_e2e::repository().join("crds/scheduledmachines.5spot.finos.org.yaml")).remove(0);
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    crd.0["spec"]["versions"][0]["schema"] = json!({"openAPIV3Schema": anything});
    install::crd(&t.client, &crd).await;
    let (east, replica) = tokio::join!(t.cluster("east"), t.replica_with().watching(&[]).start());
    t.machine("spoilt", &east).join().await;

    let scheduled = t.scheduled();
    let spoil = async || scheduled.try_patch("spoilt", json!({"spec": {"priority": "high"}})).await.ok();
    rota_e2e::eventually("the looser CRD", spoil).await;
    scheduled.create(json!({"metadata": {"name": "empty"}})).await;
    scheduled.create(json!({"metadata": {"name": "odd"}, "spec": [7]})).await;
    scheduled.patch_status("odd", json!({"phase": 7, "conditions": "none"})).await;
    replica.stop().await;
    let _successor = t.replica_with().watching(&[]).start().await;

    t.machine("sound", &east).join().await;
    assert_eq!(scheduled.wait("spoilt", "to be invalid", |it| it.fails("SpecValid")).await.phase(), "Active");
    tokio::join!(t.wait_phase("empty", "Error"), t.wait_phase("odd", "Error"));
    scheduled.patch_spec("spoilt", json!({"killSwitch": true})).await;
    t.wait_out("spoilt", "Terminated").await;
    scheduled.delete("odd").await;
    scheduled.wait_gone("odd").await;
}
