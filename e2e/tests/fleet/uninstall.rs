//! `rota uninstall`.

use rota_e2e::{Cli, Cluster, NEVER, Object, Objects, Replica, Test, agent, json, kind};

/// `a` is in, with an agent, and `b` is out. Gives a's Node and the agent's DaemonSet.
async fn in_service(t: &Test) -> (Cluster, Replica, String, Object) {
    let (east, replica) = tokio::join!(t.cluster("east"), t.replica());
    t.machine("b", &east).closed().create().await;
    let node = t.machine("a", &east).spec(json!({"killIfCommands": ["blender"]})).join().await;
    t.wait_phase("b", "Inactive").await;
    let set = agent::installed(t, &east).await;
    (east, replica, node, set)
}

fn uninstall(t: &Test, args: &[&str]) -> Cli {
    t.rota(&[&["uninstall", "-n", &t.namespace, "--manager-namespace", &t.namespace], args].concat())
}

async fn assert_released(t: &Test, east: &Cluster, set: &Object) {
    t.scheduled().wait_all("to be gone", |all| all.is_empty()).await;
    let record = t.workload_clusters().get("east").await;
    assert!(record.finalizers().is_empty() && record.items("/status/inventory/entries").is_empty(), "{record:?}");
    assert!(Objects::within(east.client(), kind::DAEMON_SET, "rota-agent").find(set.name()).await.is_none());
    assert!(Objects::all(east.client(), kind::CLUSTER_ROLE_BINDING).find(set.name()).await.is_none());
    assert!(uninstall(t, &[]).ok().await.starts_with("Nothing"));
}

#[tokio::test]
async fn it_asks_first_then_drains_prunes_and_lets_go() {
    let t = Test::start().await;
    let (east, _replica, node, set) = in_service(&t).await;
    let neighbour = t.neighbour().await;
    neighbour.machine("theirs", &east).create().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;

    let plan = uninstall(&t, &["--dry-run", "--yes"]).ok().await;
    assert!(
        plan.contains("/a, draining") && plan.contains("/b, which is out") && plan.contains("prune 6 objects"),
        "{plan}"
    );
    for answer in ["", "no\n"] {
        assert_eq!(uninstall(&t, &[]).stdin(answer).run().await.code, Some(1));
    }
    assert!(t.scheduled().list().await.iter().all(|it| !it.is_deleting()));

    assert_eq!(uninstall(&t, &["--timeout", "0s"]).stdin("Yes\r\n").run().await.code, Some(1));
    t.scheduled().wait("a", "to be held by the budget", |it| it.reports("blocked by")).await;
    let held = uninstall(&t, &["--timeout", "0s", "--yes"]).run().await;
    assert!(held.code == Some(1) && held.stderr.contains("blocked by"), "{held:?}");
    east.budget("db", 0).await;
    uninstall(&t, &["--yes"]).ok().await;
    assert_eq!(t.children("a").await, [""; 0]);
    assert_released(&t, &east, &set).await;
    assert!(!neighbour.scheduled().get("theirs").await.is_deleting());
}

#[tokio::test]
async fn machines_are_kept_running_on_request_with_or_without_a_manager_needs_gc() {
    let keep = async |managed: bool| {
        let t = Test::with_garbage_collector().await;
        let (east, replica, node, set) = in_service(&t).await;
        t.stand_in.set("a", |it| it.teardown = NEVER);
        if !managed {
            replica.stop().await;
            let refused = uninstall(&t, &["--yes"]).run().await;
            assert!(refused.code == Some(1) && refused.stderr.contains("no manager is running"), "{refused:?}");
            assert!(!t.scheduled().get("a").await.is_deleting());
        }
        uninstall(&t, &["--keep-machines", "--yes"]).ok().await;
        assert_released(&t, &east, &set).await;
        let machine = t.machines().get("a").await;
        assert!(!machine.is_deleting() && machine.owners().iter().all(|owner| owner["kind"] != "ScheduledMachine"));
        assert_eq!(t.children("a").await.len(), 3);
        assert!(!east.nodes().get(&node).await.is_cordoned());
    };
    tokio::join!(keep(true), keep(false));
}

#[tokio::test]
async fn a_cluster_that_cannot_be_pruned_is_named_and_a_second_run_finishes() {
    let (t, east, replica) = Test::serving().await;
    t.machine("a", &east).closed().spec(json!({"killIfCommands": ["blender"]})).create().await;
    let set = agent::installed(&t, &east).await;
    replica.stop().await;
    east.store_kubeconfig(&east.kubeconfig.clone().with_token("revoked").yaml()).await;

    let failed = uninstall(&t, &["--yes"]).run().await;
    assert!(
        failed.code == Some(1) && failed.stderr.contains("401") && failed.stderr.contains(set.name()),
        "{failed:?}"
    );
    assert!(t.workload_clusters().get("east").await.finalizers().is_empty());
    east.store_kubeconfig(&east.kubeconfig.yaml()).await;
    uninstall(&t, &["--yes"]).ok().await;
    assert_released(&t, &east, &set).await;
}
