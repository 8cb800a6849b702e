//! Which clusters are eligible, and what the manager needs in order to serve placements.

use std::time::Duration;

use rota_e2e::{repository, stand_in::provider_crd};

use super::*;

#[tokio::test]
async fn new_rules_evict_only_once_the_replacement_serves_and_bad_ones_never() {
    let (t, east, west) = start().await;
    let (_in_east, _replica) = tokio::join!(Workload::deliver(&east, "web"), replica(&t).start());
    place(&t, "east").await;
    wait_list(&t, "east").await;

    let regex =
        |regex: &str| json!([{"type": "all-clusters"}, {"type": "cluster-name-regex", "arguments": {"regex": regex}}]);
    for (rules, reason) in
        [(regex("(east"), "InvalidSpec"), (regex("north"), "NoClusters"), (named("eats"), "UnknownCluster")]
    {
        placements(&t).patch_spec("web", json!({"rules": rules})).await;
        let held = wait_list(&t, "east").await;
        assert!(held.fails("Ready") && held.condition("Resolved")["reason"] == reason, "{}", held.summary());
    }
    assert!(t.rota(&["status"]).ok().await.contains("/eats in this namespace"));

    placements(&t).patch_spec("web", json!({"rules": regex("/west$")})).await;
    wait_list(&t, "west east:EVICTING").await;
    let kept = |it: Option<&Object>| it.is_some_and(|it| list(it) == "west east:EVICTING");
    placements(&t).stays("web", "on east", Duration::from_secs(3), kept).await;
    Workload::deliver(&west, "web").await;
    assert!(wait_list(&t, "west").await.holds("Ready"));
}

#[tokio::test]
async fn the_sample_uses_the_inventory_namespace_and_no_other_and_profiles_installed_later() {
    let t = Test::start().await;
    let (shared, private) = tokio::join!(t.neighbour(), t.neighbour());
    let namespaces = [&t, &shared, &private].map(|it| it.namespace.as_str());
    for namespace in namespaces {
        install::grant(&t.client, "placements.yaml", &t.namespace, namespace).await;
    }
    tokio::join!(t.cluster("own"), shared.cluster("desks"), shared.cluster("datacentre"), private.cluster("secret"));
    let _replica = replica(&t).watching(&namespaces).args(&["--inventory-namespaces", &shared.namespace]).start().await;
    private.workload_clusters().wait_exists("secret").await;
    shared.workload_clusters().wait_exists("desks").await;

    let sample = std::fs::read_to_string(repository().join("config/samples/placement/placement.yaml")).unwrap();
    let sample = sample.replace("  namespace: argocd\n", "").replace("fleet/", &format!("{}/", shared.namespace));
    t.kubectl(&["apply", "-f", "-"]).stdin(sample).ok().await;
    assert_eq!(wait_list(&t, "desks").await.condition("Resolved")["reason"], "UnknownCluster");

    install::outside_crd(&t.client, t.capi, provider_crd(kind::CLUSTER_PROFILE)).await;
    let profile = json!({"metadata": {"name": "cloud"}, "spec": {"clusterManager": {"name": "other"}}});
    shared.objects(kind::CLUSTER_PROFILE).create(profile).await;
    let placed = placements(&t).wait("web", "to know the profile", |it| it.holds("Resolved")).await;

    // As Argo CD's generator reads it.
    let settings = &install::manifests(&repository().join("config/samples/placement/argo-cd.yaml"))[0]["data"];
    assert_eq!([&settings["apiVersion"], &settings["kind"]], [&kind::PLACEMENT.api_version(), kind::PLACEMENT.plural]);
    let entry = &placed["status"][settings["statusListKey"].as_str().unwrap()][0];
    assert_eq!(entry[settings["matchKey"].as_str().unwrap()], "desks");
    assert!(entry.as_object().unwrap().values().all(Value::is_string), "{entry}");

    placements(&t).patch_spec("web", json!({"rules": [{"type": "all-clusters"}], "scaling": null})).await;
    let own_first = t.namespace < shared.namespace;
    wait_list(&t, if own_first { "own cloud datacentre desks" } else { "cloud datacentre desks own" }).await;
}

#[tokio::test]
async fn the_crd_and_rights_are_called_for_only_when_placements_are_on_needs_audit() {
    let (t, _east, plain) = Test::serving().await;
    plain.stop().await;
    let asked =
        t.audit().matching(|it| it.uri.contains("multicluster") || it.body.to_string().contains("multicluster"));
    assert!(asked.is_empty(), "{asked:?}");

    let unbound = replica(&t).spawn().await;
    assert!(!unbound.exit().await.success());
    assert!(unbound.log().contains("bind its user to the role rota-placements"), "{}", unbound.log());

    let narrowed = t.rota(&["run", "--watch-namespaces", "a", "--inventory-namespaces", "b"]).run().await;
    assert!(narrowed.code == Some(1) && narrowed.stderr.contains("names b, which --watch-namespaces"), "{narrowed:?}");
}
