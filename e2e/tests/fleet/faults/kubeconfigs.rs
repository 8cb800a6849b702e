//! Kubeconfigs that change, stop working, or ask for what a tenant may not.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, TcpListener},
};

use futures::future::join_all;
use jiff::Timestamp;
use rota_e2e::{Cluster, Object, Test, Value, audit::Verb, eventually, json, kind, taint};

use super::{assert_none, running_machines, wait_reachable};

/// Has rota write to the Node, and waits until it has.
async fn retaint(test: &Test, cluster: &Cluster, text: &str) {
    test.scheduled().patch_spec("m", json!({"nodeTaints": [taint(text)]})).await;
    cluster.nodes().wait(&cluster.node_name("m"), "to be tainted", |node| node.has_taint(text)).await;
}

#[tokio::test]
async fn a_rotated_kubeconfig_is_used_at_once_though_the_old_one_works_needs_audit() {
    let (test, cluster, _replica) = Test::serving().await;
    test.machine("m", &cluster).join().await;

    cluster.store_kubeconfig(&cluster.kubeconfig_for("rotated").await.yaml()).await;
    cluster.audit().wait("a watch as the new user", |it| it.user == "rotated" && it.is(Verb::Watch, "nodes")).await;
    let rotated = Timestamp::now();
    retaint(&test, &cluster, "after:NoSchedule").await;
    cluster.audit().wait("a write as the new user", |it| it.user == "rotated" && it.is_write()).await;
    assert_none("sent as the old user", &cluster.audit().matching(|it| it.user != "rotated" && it.received > rotated));
}

#[tokio::test]
async fn a_revoked_kubeconfig_is_reported_removes_nothing_and_can_be_replaced() {
    let (test, cluster, replica) = Test::serving().await;
    test.machine("m", &cluster).join().await;
    let machines = running_machines(&test).await;

    cluster.objects(kind::SERVICE_ACCOUNT).delete(&cluster.name).await;
    let revoked = cluster.kubeconfig.client().await;
    eventually("the server to forget the token", async || revoked.apiserver_version().await.err()).await;
    test.scheduled().patch_spec("m", json!({"nodeTaints": [taint("meanwhile:NoSchedule")]})).await;
    let record = wait_reachable(&test, &cluster, false).await;
    assert_eq!(record.condition("Ready")["reason"], "Unauthorized");
    test.scheduled().wait("m", "to report it", |it| it.fails("ClusterReachable")).await;

    cluster.store_kubeconfig(&cluster.kubeconfig_for("rotated").await.yaml()).await;
    wait_reachable(&test, &cluster, true).await;
    cluster.nodes().wait(&cluster.node_name("m"), "to catch up", |node| node.has_taint("meanwhile:NoSchedule")).await;
    assert_eq!(running_machines(&test).await, machines);
    let token = cluster.kubeconfig.0["users"][0]["user"]["token"].as_str().unwrap();
    assert!(!replica.log().contains(token) && !record.reports(token));
}

#[tokio::test]
async fn each_forbidden_field_is_refused_by_name_and_nothing_is_run_or_contacted() {
    let (test, good, replica) = Test::serving().await;
    let (file, trace) = (test.kubeconfig_file(), test.folder.join("a-command-ran"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();

    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    let provider = json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": trace}});
    let fields: [(&str, &str, Value); _] = [
        ("user", "exec", exec),
        ("user", "auth-provider", provider),
        ("user", "tokenFile", json!(file)),
        ("user", "client-certificate", json!(file)),
        ("user", "client-key", json!(file)),
        ("user", "username", json!("admin")),
        ("user", "password", json!("hunter2")),
        ("user", "as", json!("admin")),
        ("user", "as-uid", json!("0")),
        ("user", "as-groups", json!(["admins"])),
        ("user", "as-user-extra", json!({"scope": ["all"]})),
        ("cluster", "certificate-authority", json!(file)),
        ("cluster", "proxy-url", json!(format!("http://{address}"))),
        ("cluster", "insecure-skip-tls-verify", json!(true)),
        ("cluster", "server", json!(format!("http://{address}"))),
    ];
    let refused = async |(section, field, value): (&str, &str, Value)| {
        let cluster = test.unregistered_cluster(&field.to_lowercase(), good.server().clone()).await;
        let mut kubeconfig = cluster.kubeconfig.clone().with_url(&format!("https://{address}"));
        kubeconfig.0[format!("{section}s")][0][section][field] = value;
        cluster.store_kubeconfig(&kubeconfig.yaml()).await;
        let record: Object = wait_reachable(&test, &cluster, false).await;
        let ready = record.condition("Ready");
        let said =
            ready["message"].as_str().and_then(|message| message.split_once("kubeconfig's ")).unwrap_or_default().1;
        let named = said.split(" is not allowed").next().unwrap().split(' ').any(|word| word == field);
        assert!(ready["reason"] == "KubeconfigRefused" && named, "{field}: {ready}");
        assert!(!record.reports("hunter2"));
    };
    join_all(fields.map(refused)).await;

    test.machine("m", &good).join().await;
    assert!(!trace.exists() && !replica.log().contains("hunter2"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
