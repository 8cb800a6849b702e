//! Following the load, the machines and the clusters' health.

use std::time::Duration;

use rota_e2e::{
    NEVER,
    audit::Verb,
    eventually,
    proxy::{Proxy, Verdict},
    stand_in::Demand,
    timetable,
};

use super::*;

#[tokio::test]
async fn it_scales_out_at_the_ceiling_and_in_when_idle_and_watches_no_more_than_that_needs_audit() {
    let (t, east, west) = start().await;
    let (in_east, replica) = tokio::join!(Workload::deliver(&east, "web"), replica(&t).start());
    place(&t, "east,west").await;
    wait_load(&t, "Room", 1).await;
    let settled = placements(&t).wait("web", "to settle", |it| it.annotation("rota.dev/listed").is_some()).await;
    assert_eq!(list(&settled), "east");
    in_east.meet(Demand::Pods(7)).await;
    let untouched = |it: Option<&Object>| it.is_some_and(|it| it.resource_version() == settled.resource_version());
    placements(&t).stays("web", "unwritten", Duration::from_secs(1), untouched).await;
    assert_eq!(west.audit().matching(|it| !it.resource.is_empty()).len(), 0, "an unlisted cluster was read");

    in_east.meet(Demand::TooMuch).await;
    wait_list(&t, "east west").await;
    let in_west = Workload::deliver(&west, "web").await;
    in_west.meet(Demand::Idle).await;
    wait_load(&t, "Idle", 1).await;
    let shown = t.rota(&["status"]).ok().await;
    let row = shown.lines().find(|line| line.starts_with("web") && line.contains("/east")).unwrap_or_default();
    assert!(row.contains("ACTIVE") && row.contains("AtMaximum"), "{shown}");
    assert_eq!(list(&Object(t.rota(&["status", "web", "-o", "json"]).json().await)), "east west");

    tokio::join!(wait_list(&t, "east west:SCALING_IN"), in_east.meet(Demand::Pods(4)));
    let done = wait_list(&t, "east").await;
    assert!(done.time("/status/lastClusterRemovalTime") > done.time("/status/lastAdditionTime"));
    let watching = async |count| replica.metrics().await.sum("rota_placement_watched_workloads", &[]) == Some(count);
    eventually("the watches in west to close", async || watching(1.0).await.then_some(())).await;
    assert_eq!(replica.metrics().await.sum("rota_placement_changes_total", &[("state", "REMOVED")]), Some(1.0));
    for read in east.audit().matching(|it| !it.resource.is_empty()) {
        let narrow = read.name == "web" || read.uri.contains("labelSelector=app%3Dweb");
        assert!(matches!(read.verb, Verb::List | Verb::Watch) && narrow, "{}", read.uri);
    }
    placements(&t).delete("web").await;
    eventually("every watch to close", async || watching(0.0).await.then_some(())).await;
    assert_eq!(replica.metrics().await.sum("rota_placement_clusters", &[]), None);
}

#[tokio::test]
async fn the_next_cluster_is_added_while_the_machines_are_still_leaving() {
    let (t, east, _west) = start().await;
    let (_web, _replica) = tokio::join!(Workload::deliver(&east, "web"), replica(&t).start());
    t.stand_in.set_default(|it| it.teardown = NEVER);
    t.machine("desk", &east).join().await;
    place(&t, "east,west").await;
    assert_eq!(list(&wait_load(&t, "Room", 1).await), "east");

    t.reschedule("desk", timetable::closed()).await;
    wait_list(&t, "east west").await;
    t.wait_phase("desk", "ShuttingDown").await;
}

#[tokio::test]
async fn a_lost_cluster_is_replaced_and_kept_and_a_failing_deployment_is_unhealthy_needs_servers() {
    let (t, east, west) = start().await;
    let proxy = Proxy::start(east.server()).await;
    east.store_kubeconfig(&east.kubeconfig.clone().with_url(&proxy.url).yaml()).await;
    let (_in_east, in_west, _replica) =
        tokio::join!(Workload::deliver(&east, "web"), Workload::deliver(&west, "web"), replica(&t).start());
    place(&t, "east,west").await;
    wait_load(&t, "Room", 1).await;

    proxy.rule(|_| Verdict::Refuse(http::StatusCode::SERVICE_UNAVAILABLE));
    proxy.close_connections();
    let lost = wait_list(&t, "east:UNHEALTHY west").await;
    assert_eq!(lost.text("/status/clusters/0/reason"), "Unreachable");
    let kept = |it: Option<&Object>| it.is_some_and(|it| list(it) == "east:UNHEALTHY west");
    placements(&t).stays("web", "on both", Duration::from_secs(3), kept).await;

    proxy.heal();
    wait_list(&t, "east west").await;
    in_west.fail().await;
    assert_eq!(wait_list(&t, "east west:UNHEALTHY").await.text("/status/clusters/1/reason"), "DeploymentFailing");
}

#[tokio::test]
async fn a_kubeconfig_without_the_role_is_reported_and_moves_nothing() {
    let (t, east, _west) = start().await;
    let bindings = Objects::all(east.client(), kind::CLUSTER_ROLE_BINDING);
    bindings.delete(&format!("rota-workload-placements-{}", t.namespace)).await;
    let _replica = replica(&t).start().await;
    place(&t, "east,west").await;
    placements(&t)
        .wait("web", "to name the role", |it| it.fails("Observed") && it.reports("rota-workload-placements"))
        .await;
    placements(&t).stays("web", "on east", Duration::from_secs(2), |it| it.is_some_and(|it| list(it) == "east")).await;
}

#[tokio::test]
async fn one_replica_observes_for_another_and_carries_on_when_that_dies() {
    let (t, _east, west) = start().await;
    let replicas = [replica(&t).start().await, replica(&t).start().await];
    let shares = t.wait_shares(2, &replicas.each_ref()).await;
    let [decider, observer] = [0, 1].map(|shard| replicas.iter().find(|it| shares[&it.name] == [shard]).unwrap());
    let far = t.cluster_per_shard(2).await.remove(1);
    let (in_far, in_west) = tokio::join!(Workload::deliver(&far, "web"), Workload::deliver(&west, "web"));
    place(&t, &format!("{},west", far.name)).await;
    assert!(wait_load(&t, "Room", 1).await.text("/status/observations/0/replica").starts_with(&observer.name));

    in_far.strand_pod().await;
    let both = format!("{} west", far.name);
    wait_list(&t, &both).await;
    in_west.meet(Demand::Idle).await;
    wait_load(&t, "Idle", 1).await;
    t.kill_and_void(decider).await;
    t.wait_shares(2, &[observer]).await;
    assert_eq!(list(&placements(&t).get("web").await), both);

    far.pods().delete("web").await;
    wait_list(&t, &far.name).await;
}

#[tokio::test]
async fn a_placement_that_is_made_anew_without_its_status_keeps_its_list() {
    let (t, east, _west) = start().await;
    let (in_east, _replica) = tokio::join!(Workload::deliver(&east, "web"), replica(&t).start());
    place(&t, "east,west").await;
    in_east.meet(Demand::TooMuch).await;
    let copied = |it: &Object| it.annotation("rota.dev/listed").is_some_and(|listed| listed.ends_with("/west"));
    let saved = placements(&t).wait("web", "to have a copy of its list", copied).await;
    placements(&t).delete("web").await;
    in_east.meet(Demand::Pods(4)).await;

    let metadata = rota_e2e::json!({"name": "web", "annotations": saved["metadata"]["annotations"]});
    placements(&t).create(rota_e2e::json!({"metadata": metadata, "spec": saved["spec"]})).await;
    let first = placements(&t).wait("web", "to have a list", |it| !it.items("/status/clusters").is_empty()).await;
    assert_eq!(list(&first), "east west");
}
