//! Windows across the fleet.

use std::time::Duration;

use http::StatusCode;
use rota_e2e::{
    Cli, Cluster, Objects, Value,
    audit::Verb,
    fleet::Member,
    json, kind,
    proxy::{Proxy, Verdict},
    servers, throughout,
    timetable::in_seconds,
    windows::{Caller, POLICY, Stage, closed, closing_at, deployment, open, sizes},
};

async fn join_fleet(t: &Stage, cluster: &Cluster, replicas: u32) -> Objects {
    let apps = t.add_parker(cluster.client()).await;
    apps.apply(deployment("web", replicas)).await;
    t.workload_clusters().apply(json!({"metadata": {"name": cluster.name}, "spec": {"fleet": "staging"}})).await;
    apps
}

fn with_freeze(mut window: Value) -> Value {
    window["spec"]["admission"] = json!([{"name": "freeze", "targets": ["deployments"], "operations": ["UPDATE"],
        "subresources": ["", "scale"], "message": "parked"}]);
    window
}

#[tokio::test]
async fn the_sample_parks_two_clusters_and_is_silent_until_the_close_needs_audit() {
    let (t, second) = tokio::join!(Stage::take(), Member::Workload2.server());
    let (east, west) = (t.cluster("east").await, t.cluster_on("west", second).await);
    let (east_apps, west_apps) = (join_fleet(&t, &east, 3).await, join_fleet(&t, &west, 5).await);
    let both = async || [sizes(&east_apps).await[0], sizes(&west_apps).await[0]];
    let replicas = tokio::join!(t.manager().shards(4).start(), t.manager().shards(4).start());
    t.wait_shares(4, &[&replicas.0, &replicas.1]).await;

    let name = "park-overnight";
    t.windows().create(with_freeze(t.sample(name, open()))).await;
    let window = t.settled(name, "Open").await;
    assert_eq!((both().await, &window["status"]["pendingResources"]), ([0, 0], &json!(2)));
    let shown = t.rota(&["status", name]).ok().await;
    assert!(shown.contains("closes in") && shown.contains("/east") && shown.contains("/west"), "{shown}");
    assert!(t.rota(&["status"]).ok().await.contains(name));
    assert_eq!(t.rota(&["plan", "--change-windows", "-o", "json"]).json().await[0]["name"], name);

    let ours = || {
        let requests = [t.audit(), east.audit(), west.audit()].into_iter().flat_map(|audit| audit.requests());
        let others = ["", "leases", "workloadclusters/status"];
        requests.filter(|it| it.verb != Verb::Watch && !others.contains(&&*it.resource)).count()
    };
    let before = ours();
    throughout(Duration::from_secs(2), "nothing is asked", async || ours() == before).await;

    // A cluster that stops matching is restored and let go, and one that matches again is parked again.
    t.workload_clusters().patch_spec("west", json!({"fleet": "production"})).await;
    t.workload_clusters()
        .wait("west", "to be let go", |it| !it.finalizers().contains(&"rota.dev/change-windows"))
        .await;
    assert_eq!(both().await, [0, 5]);
    assert!(Objects::all(west.client(), POLICY).labelled("rota.dev/change-window", name).list().await.is_empty());
    t.workload_clusters().patch_spec("west", json!({"fleet": "staging"})).await;
    t.windows().wait(name, "to park both", |it| it["status"]["pendingResources"] == 2).await;

    let close = in_seconds(2);
    t.set_schedules(name, closing_at(close)).await;
    let window = t.settled(name, "Closed").await;
    assert!(jiff::Timestamp::now() >= close);
    assert_eq!((both().await, &window["status"]["pendingResources"]), ([3, 5], &json!(0)));
    assert_eq!(window["status"]["nextTransition"], window["status"]["windowStart"]);

    // So is one whose WorkloadCluster is deleted.
    t.set_schedules(name, open()).await;
    t.settled(name, "Open").await;
    let uid = t.workload_clusters().get("east").await.uid().to_owned();
    t.workload_clusters().delete("east").await;
    t.workload_clusters().wait_all("east to go", |all| all.iter().all(|it| it.uid() != uid)).await;
    assert_eq!(both().await, [3, 0]);
    t.windows().delete(name).await;
    t.windows().wait_gone(name).await;
    assert_eq!(both().await, [3, 5]);
}

#[tokio::test]
async fn a_cluster_that_is_cut_off_shows_how_to_lift_its_freeze_and_is_restored_on_its_return() {
    let (t, server) = tokio::join!(Stage::take(), Member::Workload1.server());
    let (proxy, east) = (Proxy::start(&server).await, t.unregistered_cluster("east", server.clone()).await);
    east.store_kubeconfig(&east.kubeconfig.clone().with_url(&proxy.url).yaml()).await;
    let apps = join_fleet(&t, &east, 3).await;
    let _replica = t.manager().start().await;
    let name = "park-overnight";
    t.windows().create(with_freeze(t.sample(name, open()))).await;
    t.settled(name, "Open").await;
    let (alice, edit) = (Caller::new(&server, "alice", &[]).await, json!({"spec": {"paused": true}}));
    let web = format!("/apis/apps/v1/namespaces/{}/deployments/web", t.dev.namespace);
    alice.wait_denied(&web, &edit, true).await;

    proxy.rule(|_| Verdict::Refuse(StatusCode::BAD_GATEWAY));
    proxy.close_connections();
    t.set_schedules(name, closed()).await;
    let window = t.settled(name, "Unreachable").await;
    assert_eq!((&window["status"]["clusters"][0]["frozen"], sizes(&apps).await), (&json!(true), vec![0]));
    let (_, command) = window.text("/status/clusters/0/message").split_once("kubectl ").unwrap();
    let kubectl = Cli::new(&servers::binary("kubectl"), &command.split(' ').collect::<Vec<_>>());
    kubectl.env("KUBECONFIG", server.kubeconfig_file()).env("KUBECACHEDIR", t.folder.join("cache")).ok().await;
    alice.wait_denied(&web, &edit, false).await;

    t.windows().delete(name).await;
    t.settled(name, "Unreachable").await;
    proxy.heal();
    t.windows().wait_gone(name).await;
    assert_eq!(sizes(&apps).await, [3]);
}

#[tokio::test]
async fn a_cluster_that_was_deleted_frozen_is_thawed_when_it_is_registered_again() {
    let (t, server) = tokio::join!(Stage::take(), Member::Workload1.server());
    let east = t.cluster_on("east", server.clone()).await;
    join_fleet(&t, &east, 3).await;
    let _replica = t.manager().start().await;
    let name = "park-overnight";
    let mut window = with_freeze(t.sample(name, open()));
    window["spec"]["actions"] = json!([]);
    t.windows().create(window).await;
    t.settled(name, "Open").await;
    let (alice, edit) = (Caller::new(&server, "alice", &[]).await, json!({"spec": {"paused": true}}));
    let web = format!("/apis/apps/v1/namespaces/{}/deployments/web", t.dev.namespace);
    alice.wait_denied(&web, &edit, true).await;

    t.objects(kind::SECRET).delete("east-kubeconfig").await;
    t.windows().wait(name, "to lose the cluster", |it| it.condition("Ready")["reason"] != "Open").await;
    t.workload_clusters().delete("east").await;
    t.workload_clusters().wait_gone("east").await;
    t.windows().delete(name).await;
    t.windows().wait_gone(name).await;
    assert!(alice.patches(&web, &edit).await.denial.is_some());

    east.store_kubeconfig(&east.kubeconfig.yaml()).await;
    alice.wait_denied(&web, &edit, false).await;
    t.journals("").wait_all("to go", |all| all.is_empty()).await;
}

#[tokio::test]
async fn a_cluster_that_is_registered_twice_is_not_parked_for_good() {
    let t = Stage::take().await;
    let (east, twin) = (t.cluster("east").await, t.cluster("twin").await);
    let apps = join_fleet(&t, &east, 3).await;
    let _replica = t.manager().start().await;
    let name = "park-overnight";
    t.windows().create(t.sample(name, open())).await;
    t.settled(name, "Open").await;
    t.workload_clusters().wait_exists(&twin.name).await;
    t.workload_clusters().patch_spec(&twin.name, json!({"fleet": "staging"})).await;
    t.windows().wait(name, "to reach both", |it| it["status"]["clusters"][1]["active"] == true).await;
    t.workload_clusters().patch_spec("east", json!({"fleet": null})).await;
    t.windows().wait(name, "to let one go", |it| it.items("/status/clusters").len() == 1).await;
    t.windows().delete(name).await;
    t.windows().wait_gone(name).await;
    assert_eq!(sizes(&apps).await, [3]);
}

#[tokio::test]
async fn an_uninstall_restores_and_lifts_before_it_lets_the_clusters_go() {
    let server = Member::Workload1.server().await;
    let t = Stage::take().await;
    // Earlier tests have left machines and clusters that no manager serves.
    for kind in [kind::SCHEDULED_MACHINE, kind::WORKLOAD_CLUSTER] {
        for left in Objects::all(&t.client, kind).list().await {
            let objects = Objects::within(&t.client, kind, left.text("/metadata/namespace"));
            objects.patch(left.name(), json!({"metadata": {"finalizers": null}})).await;
            objects.delete(left.name()).await;
        }
    }
    let apps = join_fleet(&t, &t.cluster_on("east", server).await, 3).await;
    let _replica = t.manager().start().await;
    t.windows().create(with_freeze(t.sample("park-overnight", open()))).await;
    t.settled("park-overnight", "Open").await;

    let unmanaged = t.rota(&["uninstall", "--yes", "--manager-namespace", "default"]).run().await;
    assert!(unmanaged.stderr.contains("no manager is running to undo"), "{}", unmanaged.stderr);
    assert!(
        t.rota(&["uninstall", "--yes"]).ok().await.contains("delete ChangeWindow park-overnight, restoring 1 object")
    );
    assert_eq!((sizes(&apps).await, t.windows().names().await.len()), (vec![3], 0));
    assert!(!t.workload_clusters().get("east").await.finalizers().contains(&"rota.dev/change-windows"));
}
