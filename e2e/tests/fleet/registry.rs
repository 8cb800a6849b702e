//! WorkloadClusters: how they come to be, which Secret they connect with, and their fields.

use std::os::unix::fs::PermissionsExt;

use rota_e2e::{Cluster, Object, Test, Value, fleet::Member, json, kind};

const OFFERED: &str = "sigs.k8s.io/multicluster-runtime-kubeconfig";

/// A Cluster API Cluster with no Secret.
async fn bare(t: &Test, name: &str) -> Cluster {
    t.unregistered_cluster(name, Member::Workload1.server().await).await
}

async fn secret(t: &Test, name: &str, labels: Value, data: Value) {
    t.objects(kind::SECRET).create(json!({"metadata": {"name": name, "labels": labels}, "stringData": data})).await;
}

async fn wait_reason(t: &Test, name: &str, reason: &str) -> Object {
    let has_reason = |it: &Object| it.is_observed() && it.condition("Ready")["reason"] == reason;
    t.workload_clusters().wait(name, &format!("to be {reason}"), has_reason).await
}

#[tokio::test]
async fn secrets_that_offer_themselves_are_discovered_under_every_usual_key() {
    let (t, east, _replica) = Test::serving().await;
    let yaml = east.kubeconfig.yaml();
    secret(&t, "east-ca", json!({"cluster.x-k8s.io/cluster-name": "east"}), json!({"value": yaml})).await;
    secret(&t, "unlabelled-kubeconfig", json!({}), json!({"value": yaml})).await;
    secret(&t, "declined", json!({OFFERED: "false"}), json!({"value": yaml})).await;
    let offers =
        [("a", "value"), ("b", "value.yaml"), ("c-kubeconfig", "kubeconfig"), ("d", "admin.conf"), ("e", "config")];
    for (name, key) in offers {
        secret(&t, name, json!({OFFERED: "true"}), json!({key: yaml, "ca.crt": "something else"})).await;
    }
    let names = ["a", "b", "c", "d", "e", "east"];
    for name in names {
        let status = Object(wait_reason(&t, name, "Connected").await["status"].clone());
        assert!(status.text("/serverVersion").starts_with("v1.") && status.text("/replica").starts_with("r1"));
        assert!(status["shard"].is_u64());
    }
    assert_eq!(t.workload_clusters().names().await, names);

    // One that was only discovered goes with its Secret. One that somebody has edited is theirs.
    t.workload_clusters().patch_spec("b", json!({"fleet": "desks"})).await;
    t.objects(kind::SECRET).delete("a").await;
    t.objects(kind::SECRET).delete("b").await;
    t.workload_clusters().wait_gone("a").await;
    assert!(!wait_reason(&t, "b", "SecretMissing").await.is_deleting());
}

#[tokio::test]
async fn discovery_on_need_waits_for_a_machine_and_takes_an_unlabelled_secret() {
    let t = Test::start().await;
    let (east, west) = (t.cluster("east").await, bare(&t, "west").await);
    secret(&t, "offered", json!({OFFERED: "true"}), json!({"value": east.kubeconfig.yaml()})).await;
    secret(&t, "west-kubeconfig", json!({}), json!({"value": west.kubeconfig.yaml()})).await;
    let _replica = t.replica_with().args(&["--discover=needed"]).start().await;
    t.machine("a", &west).join().await;
    t.machine("b", &west).closed().create().await;
    let counts = json!({"total": 2, "active": 1, "pending": 0, "leaving": 0});
    t.workload_clusters().wait("west", "to count its machines", |it| it["status"]["machines"] == counts).await;
    assert_eq!(t.workload_clusters().names().await, ["west"]);
}

#[tokio::test]
async fn a_written_cluster_uses_its_own_secret_and_key_and_follows_their_changes() {
    let (t, east, _replica) = Test::serving().await;
    let spec = json!({"kubeConfigSecret": "access", "kubeConfigSecretKey": "lab"});
    t.workload_clusters().create(json!({"metadata": {"name": "lab"}, "spec": spec})).await;
    assert!(wait_reason(&t, "lab", "SecretMissing").await.reports("there is no Secret access"));
    secret(&t, "access", json!({}), json!({"value": east.kubeconfig.yaml()})).await;
    t.workload_clusters().wait("lab", "to name the key", |it| it.reports("has no key lab")).await;

    let revoked = east.kubeconfig.clone().with_token("hunter2");
    for (yaml, reason) in [
        (east.kubeconfig.yaml(), "Connected"),
        ("hunter2: [".into(), "KubeconfigRefused"),
        (revoked.yaml(), "Unauthorized"),
    ] {
        t.objects(kind::SECRET).patch("access", json!({"stringData": {"lab": yaml}})).await;
        assert!(!wait_reason(&t, "lab", reason).await.reports("hunter2"));
    }
    t.workload_clusters().patch_spec("lab", json!({"kubeConfigSecretKey": "value"})).await;
    wait_reason(&t, "lab", "Connected").await;
}

#[tokio::test]
async fn a_machines_secret_founds_the_cluster_and_a_disagreement_is_reported() {
    let t = Test::start().await;
    let (east, _replica) = tokio::join!(bare(&t, "east"), t.replica());
    secret(&t, "access", json!({}), json!({"east": east.kubeconfig.yaml()})).await;
    let naming =
        |name, secret, key| t.machine(name, &east).spec(json!({"kubeconfigSecretRef": {"name": secret, "key": key}}));
    naming("m", "access", "east").join().await;
    let record = wait_reason(&t, "east", "Connected").await;
    assert_eq!([record.text("/spec/kubeConfigSecret"), record.text("/spec/kubeConfigSecretKey")], ["access", "east"]);

    for (name, secret, key) in [("a", "another", "east"), ("b", "access", "another")] {
        naming(name, secret, key).join().await;
        let reachable = t.scheduled().get(name).await.condition("ClusterReachable").clone();
        assert_eq!([&reachable["status"], &reachable["reason"]], ["True", "SecretRefIgnored"]);
    }
    assert_eq!(t.scheduled().get("m").await.condition("ClusterReachable")["reason"], "Connected");
    assert_eq!(t.workload_clusters().get("east").await["spec"], record["spec"]);
}

#[tokio::test]
async fn only_a_credential_plugin_that_the_operator_names_is_run() {
    let t = Test::start().await;
    for name in ["allowed", "other"] {
        let (cluster, plugin) = (bare(&t, name).await, t.folder.join(name));
        let version = "client.authentication.k8s.io/v1";
        let mut kubeconfig = cluster.kubeconfig.clone();
        let reply =
            json!({"apiVersion": version, "kind": "ExecCredential", "status": kubeconfig.0["users"][0]["user"]});
        std::fs::write(&plugin, format!("#!/bin/sh\ntouch \"$0.ran\"\necho '{reply}'\n")).unwrap();
        std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o755)).unwrap();
        kubeconfig.0["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": plugin}});
        cluster.store_kubeconfig(&kubeconfig.yaml()).await;
    }
    let ran = |name: &str| t.folder.join(name).with_extension("ran").exists();
    let strict = t.replica().await;
    assert!(wait_reason(&t, "allowed", "KubeconfigRefused").await.reports("--allow-exec"));
    assert!(!ran("allowed"));
    strict.stop().await;

    let _replica = t.replica_with().args(&["--allow-exec", t.folder.join("allowed").to_str().unwrap()]).start().await;
    wait_reason(&t, "allowed", "Connected").await;
    let refused = |it: &Object| it.text("/status/replica").starts_with("r2") && it.reports("KubeconfigRefused");
    t.workload_clusters().wait("other", "to be refused again", refused).await;
    assert!(!ran("other"));
}

#[tokio::test]
async fn a_pause_holds_machines_and_a_limit_admits_them_one_by_one() {
    let (t, east, _replica) = Test::serving().await;
    let (records, scheduled) = (t.workload_clusters(), t.scheduled());
    records.wait_exists("east").await;
    records.patch_spec("east", json!({"paused": true, "maxMachines": 1})).await;
    wait_reason(&t, "east", "Connected").await;
    for (name, priority) in [("low", 10), ("high", 90)] {
        t.machine(name, &east).spec(json!({"priority": priority})).create().await;
        scheduled.wait(name, "to be held", |it| it["status"]["reason"] == "Paused").await;
    }
    records.patch_spec("east", json!({"paused": false})).await;
    t.wait_joined("high").await;
    scheduled.wait("low", "to wait for a place", |it| it["status"]["reason"] == "AtCapacity").await;
    records.patch_spec("east", json!({"maxMachines": null})).await;
    t.wait_joined("low").await;
}

#[tokio::test]
async fn the_label_like_fields_are_columns_and_selectable_and_bad_values_are_refused() {
    let t = Test::start().await;
    let fields = ["fleet", "organization", "banner", "projectId", "type", "location"];
    let spec: serde_json::Map<_, _> =
        fields.into_iter().map(|field| (field.into(), json!(format!("our-{field}")))).collect();
    t.workload_clusters().create(json!({"metadata": {"name": "full"}, "spec": spec})).await;
    t.workload_clusters().create(json!({"metadata": {"name": "empty"}, "spec": {}})).await;
    let selector = fields.map(|field| format!("spec.{field}=our-{field}")).join(",");
    let table = t.kubectl(&["get", "wlc", "-o", "wide", "--field-selector", &selector]).ok().await;
    assert!(fields.iter().all(|field| table.contains(&format!("our-{field}"))) && !table.contains("empty"), "{table}");

    let refused = [
        ("interval", "2 minutes"),
        ("interval", "0s"),
        ("agentNamespace", "Rota"),
        ("privateRepoURL", "a b"),
        ("kubeConfigSecret", "other/secret"),
    ];
    for (field, value) in refused {
        let error = t.workload_clusters().try_patch("empty", json!({"spec": {field: value}})).await.unwrap_err();
        assert!(error.to_string().contains(field), "{error}");
    }
    t.workload_clusters().patch_spec("empty", json!({"interval": "1h30m"})).await;
}
