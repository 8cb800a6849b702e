//! The deletion of a ScheduledMachine, or of what it stands on.

use rota_e2e::{Kind, Object, Objects, Test, Value, json, kind};

use crate::{A_WHILE, draining::is_live};

#[tokio::test]
async fn a_deleted_object_stays_until_its_machine_is_wholly_gone_and_leaves_nothing() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;
    t.scheduled().delete("a").await;
    assert_eq!(t.wait_report("a", "disruption budget").await["status"]["reason"], "Deleted");

    east.budget("db", 0).await;
    t.scheduled().wait_gone("a").await;
    assert_eq!(t.children("a").await, [""; 0]);
    assert_eq!(t.objects(kind::HOST).names().await, [""; 0]);
}

#[tokio::test]
async fn a_concurrent_writer_of_finalizers_loses_none() {
    let (t, east, _replica) = Test::serving().await;
    let (scheduled, theirs) = (t.scheduled(), (0..6).map(|n| format!("example.com/f{n}")).collect::<Vec<_>>());
    let race = async |name: &str| {
        t.machine(name, &east).closed().create().await;
        for added in &theirs {
            scheduled
                .update(name, |it| json!({"metadata": {"finalizers": ([it.finalizers(), vec![added]].concat())}}))
                .await;
        }
        scheduled.wait(name, "to have all", |it| it.finalizers().len() == theirs.len() + 1).await;
        scheduled.delete(name).await;
        for removed in &theirs[1..] {
            let rest = |it: &Object| json!(it.finalizers().into_iter().filter(|it| it != removed).collect::<Vec<_>>());
            scheduled.update(name, |it| json!({"metadata": {"finalizers": rest(it)}})).await;
        }
        scheduled.wait(name, "to keep only theirs", |it| it.finalizers() == [&theirs[0]]).await;
    };
    futures::future::join_all(["a", "b", "c", "d"].map(race)).await;
}

#[tokio::test]
async fn an_orphaning_delete_leaves_the_machine_running_and_the_host_taken_needs_gc() {
    let t = Test::with_garbage_collector().await;
    let (east, _replica) = tokio::join!(t.cluster("east"), t.replica());
    let node = t.machine("a", &east).join().await;
    east.pod("web", &node).run().await;
    t.scheduled().delete_with("a", json!({"propagationPolicy": "Orphan"})).await;
    t.scheduled().wait_gone("a").await;

    t.machine("b", &east).host("a").create().await;
    t.wait_reason("b", "HostInUse").await;
    t.machines().stays("a", "running", A_WHILE, is_live).await;
    assert_eq!(t.children("a").await.len(), 3);
    assert!(!east.nodes().get(&node).await.is_cordoned() && is_live(east.pods().find("web").await.as_ref()));

    t.machines().delete("a").await;
    t.wait_joined("b").await;
}

#[tokio::test]
async fn a_foreground_delete_resets_the_host_only_after_a_drain_needs_gc() {
    let t = Test::with_garbage_collector().await;
    let (east, _replica) = tokio::join!(t.cluster("east"), t.replica());
    let node = t.machine("a", &east).join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;
    t.scheduled().delete_with("a", json!({"propagationPolicy": "Foreground"})).await;
    let collected = |it: &Object| it.is_deleting() && !it.finalizers().contains(&"foregroundDeletion");
    t.machines().wait("a", "to be done with by the garbage collector", collected).await;
    t.infrastructures().stays("a", "running", A_WHILE, is_live).await;
    east.budget("db", 0).await;
    t.scheduled().wait_gone("a").await;
    assert_eq!(t.children("a").await, [""; 0]);
    assert_eq!(east.nodes().find(&node).await, None);
}

#[tokio::test]
async fn a_deleted_cluster_has_its_machines_removed_and_so_can_go() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    east.pod("web", &node).run().await;
    t.clusters().delete("east").await;
    t.clusters().wait_gone("east").await;
    t.wait_reason("a", "ClusterMissing").await;
    assert_eq!(t.children("a").await, [""; 0]);
    assert_eq!(east.pods().find("web").await, None);
}

#[tokio::test]
async fn a_deleted_namespace_is_not_held_up_needs_gc() {
    let home = Test::with_garbage_collector().await;
    let t = home.neighbour().await;
    let east = t.cluster("east").await;
    let _replica = home.replica_with().watching(&[&t.namespace]).with_rights_everywhere().start().await;
    t.machine("out", &east).closed().create().await;
    t.machine("in", &east).timeouts("1h", "1s").join().await;

    let namespaces = Objects::all(&t.client, kind::NAMESPACE);
    namespaces.delete(&t.namespace).await;
    for kind in [kind::SCHEDULED_MACHINE, kind::WORKLOAD_CLUSTER, kind::HOST, t.capi.machine(), t.capi.remote_machine()]
    {
        let gone = |all: &[&Object]| all.is_empty();
        t.objects(kind).wait_all("to go", gone).await;
    }
}

/// One replica plays the manager on both sides of the move, so it sees the objects go and then come.
#[tokio::test]
async fn clusterctl_move_tears_nothing_down() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).taints(&["batch:NoExecute"]).join().await;
    east.pod("web", &node).run().await;
    let ours = [kind::SCHEDULED_MACHINE, kind::WORKLOAD_CLUSTER, kind::HOST];
    for kind in ours.into_iter().chain([kind::SCHEDULE, kind::CALENDAR]) {
        let crd = Objects::all(&t.client, kind::CRD).get(&format!("{}.{}", kind.plural, kind.group)).await;
        assert!(crd.label("clusterctl.cluster.x-k8s.io").is_some(), "{}", kind.kind);
        assert!(crd.label("clusterctl.cluster.x-k8s.io/move-hierarchy").is_some(), "{}", kind.kind);
    }

    t.clusters().patch_spec("east", json!({"paused": true})).await;
    let children = [t.capi.machine(), t.capi.k0s_config(), t.capi.remote_machine()];
    let mut moved = Vec::new();
    for kind in [t.capi.cluster(), kind::SECRET].into_iter().chain(ours).chain(children) {
        moved.extend(t.objects(kind).list().await.into_iter().map(|object| (kind, object)));
    }
    for (kind, object) in moved.iter().rev() {
        let objects = t.objects(*kind);
        objects.annotate(object.name(), "clusterctl.cluster.x-k8s.io/delete-for-move", "").await;
        objects.patch(object.name(), json!({"metadata": {"finalizers": null}})).await;
        objects.delete(object.name()).await;
    }
    for (kind, object) in &moved {
        t.objects(*kind).wait_gone(object.name()).await;
    }
    let copies = copy(&t, &moved).await;
    t.clusters().patch_spec("east", json!({"paused": false})).await;

    t.wait_joined("a").await;
    let machine = copies.iter().find(|copy| copy["kind"] == "Machine").unwrap();
    t.machines().stays("a", "the moved one", A_WHILE, |it| is_live(it) && it.unwrap().uid() == machine.uid()).await;
    let node = east.nodes().get(&node).await;
    assert!(
        !node.is_cordoned() && node.has_taint("batch:NoExecute") && is_live(east.pods().find("web").await.as_ref())
    );
}

/// Creates the objects anew, owners first, without their status and with their owners' new UIDs.
async fn copy(t: &Test, objects: &[(Kind, Object)]) -> Vec<Object> {
    let mut copies: Vec<Object> = Vec::new();
    for (kind, original) in objects {
        let mut copy = original.0.clone();
        copy.as_object_mut().unwrap().remove("status");
        let kept = ["name", "labels", "annotations", "finalizers", "ownerReferences"];
        copy["metadata"].as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
        for owner in copy.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut).into_iter().flatten() {
            let new = copies.iter().find(|it| it["kind"] == owner["kind"] && owner["name"] == it.name());
            owner["uid"] = new.unwrap().uid().into();
        }
        copies.push(match t.objects(*kind).try_create(copy.clone()).await {
            Ok(created) => created,
            // clusterctl updates an object that is there already, such as a discovered WorkloadCluster.
            Err(_) => t.objects(*kind).patch(original.name(), copy).await,
        });
    }
    copies
}
