//! The kubelet, and what the node lifecycle controller does about it.

use std::time::Duration;

use serde_json::json;

use super::{
    NodeFate, OWNER, STOPS_AFTER,
    cache::Slot,
    world::{Step, Timers, World},
};
use crate::Object;

#[derive(Clone)]
pub(super) struct Kubelet {
    /// The UID of the infrastructure object that installed it.
    pub installation: String,
    pub machine: String,
    pub provider_id: String,
    pub running: bool,
}

/// Registers once, or takes over a leftover Node, and makes it Ready once. After that a test may change the Node.
pub(super) async fn run_node(
    world: &World,
    site: usize,
    name: &str,
    node: Option<&Object>,
    timers: &mut Timers,
) -> Step {
    let Some(kubelet) = world.kubelets.lock().get(name).cloned() else { return Ok(()) };
    let (slot, installation) = (Slot::Node(site), kubelet.installation.as_str());
    let ready = |status: &str| json!({"conditions": [{"type": "Ready", "status": status}]});
    if !kubelet.running {
        let Some(node) = node else { return Ok(()) };
        return world.ensure(slot, node, json!({"status": ready("Unknown")})).await;
    }
    let behaviour = world.behaviour(&kubelet.machine);
    timers.wait("join", installation, behaviour.join)?;

    let Some(node) = node else {
        if !timers.has_begun("registered", installation) || behaviour.node == NodeFate::ComesBack {
            let metadata = json!({"name": name, "labels": {OWNER: world.namespace}});
            let spec = json!({"providerID": kubelet.provider_id});
            world.api(slot).try_create(json!({"metadata": metadata, "spec": spec, "status": ready("False")})).await?;
            timers.begin("registered", installation);
        }
        return Ok(());
    };
    timers.begin("registered", installation);
    let boot = format!("{installation}/{}", node.uid());
    if !timers.has_begun("running", &boot) {
        timers.wait("ready", &boot, behaviour.ready)?;
        let taints = node.items("/spec/taints");
        let kept: Vec<_> = taints.iter().filter(|taint| taint["key"] != "node.kubernetes.io/not-ready").collect();
        if kept.len() < taints.len() {
            world.ensure(slot, node, json!({"spec": {"taints": kept}})).await?;
        }
        world.api(slot).try_patch(&format!("{name}/status"), json!({"status": ready("True")})).await?;
        timers.begin("running", &boot);
    }
    Ok(())
}

/// Starts a pod, and ends a deleted one. On a Node that is not Ready neither happens.
pub(super) async fn run_pod(world: &World, site: usize, pod: &Object, timers: &mut Timers) -> Step {
    let node_ready = world.get(Slot::Node(site), pod.text("/spec/nodeName")).map(|node| node.holds("Ready"));
    if pod.is_deleting() && node_ready != Some(false) {
        let wanted = pod.annotation(STOPS_AFTER).and_then(|seconds| seconds.parse().ok()).unwrap_or(0.05_f64);
        let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_f64().unwrap_or_default();
        timers.wait(&format!("stop within {grace}"), pod.uid(), Duration::from_secs_f64(wanted.min(grace)))?;
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        world.api(Slot::Pod(site)).try_delete(pod.name(), options).await?;
    } else if pod.phase() == "Pending" && node_ready == Some(true) {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        world.ensure(Slot::Pod(site), pod, json!({"status": status})).await?;
    }
    Ok(())
}
