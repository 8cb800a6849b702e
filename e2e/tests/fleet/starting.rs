//! What is missing at start-up gets one line that says what to do.

use std::path::Path;

use rota_e2e::{
    Capi, Cli, Kubeconfig, Need, Objects, Test, install, json, kind,
    process::scratch,
    servers::{self, Server, free_port},
};

/// Requires `rota run` to fail with one line, besides its log, that holds all of `words`.
async fn refuses_file(kubeconfig: Option<&Path>, namespace: &str, words: &[&str]) {
    let mut run =
        Cli::rota(&["run", "--listen", "127.0.0.1:0", "--namespace", namespace, "--watch-namespaces", namespace]);
    if let Some(file) = kubeconfig {
        run = run.arg("--kubeconfig").arg(file);
    }
    let output = run.run().await;
    let lines: Vec<_> = output.stderr.lines().filter(|line| !line.contains(r#""level":"INFO""#)).collect();
    assert!(output.code == Some(1) && lines.len() == 1, "{output:#?}");
    assert!(words.iter().all(|word| lines[0].contains(word)), "{} lacks one of {words:?}", lines[0]);
}

async fn refuses(kubeconfig: &Kubeconfig, namespace: &str, words: &[&str]) {
    let file = scratch("starting").join("kubeconfig");
    kubeconfig.write(&file);
    refuses_file(Some(&file), namespace, words).await;
}

#[tokio::test]
async fn no_kubeconfig() {
    refuses_file(None, "rota", &["--kubeconfig"]).await;
    refuses_file(Some(Path::new("/nonexistent/typo.yaml")), "rota", &["typo.yaml", "--kubeconfig"]).await;
}

#[tokio::test]
async fn a_server_that_is_not_there_or_a_token_that_it_does_not_know() {
    let t = Test::start().await;
    let stranger = t.server.admin.clone().with_token("stale");
    refuses(&stranger, &t.namespace, &["401", "--kubeconfig"]).await;
    refuses(
        &stranger.with_url(&format!("https://127.0.0.1:{}", free_port())),
        &t.namespace,
        &["refused", "--kubeconfig"],
    )
    .await;
}

#[tokio::test]
async fn a_missing_right() {
    let t = Test::start().await;
    let other = t.neighbour().await;
    let account = install::service_account(&t.client, &t.server.admin, &t.namespace, "rota").await;
    refuses(&account, &other.namespace, &["may not", &other.namespace, "rota-manager"]).await;
    t.objects(kind::ROLE).delete("rota-leases").await;
    refuses(&account, &t.namespace, &["leases", "rota-leases"]).await;
}

#[tokio::test]
async fn a_missing_crd_or_no_cluster_api_needs_servers() {
    Need::Servers.require(servers::binary("kube-apiserver").exists());
    let server = Server::start("bare", &[]).await;
    let client = server.admin.client().await;
    Objects::all(&client, kind::NAMESPACE).create(json!({"metadata": {"name": "rota"}})).await;
    install::manager_roles(&client).await;
    install::bind_manager(&client, "rota", install::Reach::Namespace("rota")).await;
    let account = install::service_account(&client, &server.admin, "rota", "rota").await;

    refuses(&account, "rota", &["is not installed", "rota crds 5spot.finos.org rota.dev |"]).await;
    install::rota_crds(&client).await;
    refuses(&account, "rota", &["cluster.x-k8s.io", "install Cluster API"]).await;
    install::cluster_api_crds(&client, Capi::V1beta2).await;
    let crds = Objects::all(&client, kind::CRD);
    crds.patch("scheduledmachines.5spot.finos.org", json!({"metadata": {"annotations": null}})).await;
    refuses(&account, "rota", &["5-Spot's", "rota crds"]).await;
}
