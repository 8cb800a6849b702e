//! Runs the node agent as its DaemonSet would: with a pod on a Node, and a token that is bound to that pod.

use std::process::Command;

use serde_json::json;

use crate::{
    Cluster, Kubeconfig, Object, Objects, Test,
    cli::rota_binary,
    eventually, kind,
    process::{Process, guarded, scratch},
};

/// Waits until the manager has installed the agent for the present spec of `cluster`, and gives its DaemonSet.
pub async fn installed(test: &Test, cluster: &Cluster) -> Object {
    let applied = |it: &Object| it.is_observed() && it.holds("Installed") && it["status"]["agent"].is_object();
    let record = test.workload_clusters().wait(&cluster.name, "to have an agent", applied).await;
    let sets = Objects::within(cluster.client(), kind::DAEMON_SET, record.text("/status/agent/namespace"));
    sets.get(record.text("/status/agent/name")).await
}

/// Creates the pod that `set` would put on `node`, and gives the credential that the kubelet would mount in it.
pub async fn pod(cluster: &Cluster, set: &Object, node: &str) -> Kubeconfig {
    let namespace = set.text("/metadata/namespace");
    let mut pod = set["spec"]["template"].clone();
    pod["metadata"]["name"] = node.into();
    pod["metadata"]["ownerReferences"] = json!([set.as_controller()]);
    pod["spec"]["nodeName"] = node.into();
    let pods = Objects::within(cluster.client(), kind::POD, namespace);
    let pod = eventually("the agent's pod to be admitted", async || pods.try_create(pod.clone()).await.ok()).await;

    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()});
    let accounts = Objects::within(cluster.client(), kind::SERVICE_ACCOUNT, namespace);
    let reply = accounts.try_post(set.name(), "token", json!({"spec": {"boundObjectRef": bound}})).await;
    cluster.kubeconfig.clone().with_token(reply.expect("request a token").text("/status/token"))
}

/// `rota agent` for `node`, not yet started.
pub fn command(node: &str) -> Command {
    let mut command = guarded(rota_binary());
    command.arg("agent").env("ROTA_NODE", node);
    command
}

pub fn start(credential: &Kubeconfig, node: &str) -> Process {
    let folder = scratch("agent");
    credential.write(&folder.join("kubeconfig"));
    Process::spawn(command(node).env("KUBECONFIG", folder.join("kubeconfig")), &folder.join("log"))
}

/// A process with `word` in its command line, which idles until it is dropped.
pub fn program(word: &str) -> Process {
    let mut shell = guarded("sh");
    shell.args(["-c", "read -r _", word]).stdin(std::process::Stdio::piped());
    Process::spawn(&mut shell, &scratch("program").join("log"))
}
