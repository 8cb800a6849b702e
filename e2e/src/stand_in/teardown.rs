//! A Machine's deletion, in Cluster API's order: hooks, drain, volumes, hooks, host, bootstrap data, Node.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::{
    MACHINE_FINALIZER, NEVER, NodeFate,
    cache::Slot,
    machine::{Family, references},
    machine_status,
    world::{Pause, RETRY, Step, Timers, World},
};
use crate::{Capi, Object};

pub(super) async fn step(world: &World, family: &Family<'_>, timers: &mut Timers) -> Step {
    let Family { machine, cluster, .. } = family;
    let waiting = async |reason: &str, message: &str, pause: Duration| -> Step {
        machine_status::write(world, family, Some((reason, message))).await?;
        Err(Pause::For(pause))
    };
    let has_control_plane = !cluster["spec"]["controlPlaneRef"].is_null() && !cluster.is_deleting();
    let node = family.node.as_ref().filter(|_| has_control_plane && !machine["status"]["nodeRef"].is_null());
    let unless = |skip: &str| machine.annotation(&format!("machine.cluster.x-k8s.io/{skip}")).is_none();

    if let Some((site, node)) = node {
        if let Some(hook) = hook(machine, "pre-drain") {
            waiting("WaitingForPreDrainHook", &format!("Waiting for the hook {hook}"), NEVER).await?;
        }
        let left = timers.left("drain", machine.uid(), timeout(world.capi, machine, "nodeDrainTimeout"));
        if unless("exclude-node-draining") && !left.is_zero() {
            let pods = drain(world, *site, node).await?;
            if !pods.is_empty() {
                waiting("DrainingNode", &format!("Drain not completed yet: {}", pods.join(", ")), RETRY).await?;
            }
        }
        let left = timers.left("volumes", machine.uid(), timeout(world.capi, machine, "nodeVolumeDetachTimeout"));
        let attached = !node.items("/status/volumesAttached").is_empty();
        if unless("exclude-wait-for-node-volume-detach") && attached && !left.is_zero() {
            waiting("WaitingForVolumeDetach", "Waiting for the Node's volumes to be detached", left).await?;
        }
    }
    if let Some(hook) = hook(machine, "pre-terminate") {
        waiting("WaitingForPreTerminateHook", &format!("Waiting for the hook {hook}"), NEVER).await?;
    }

    let reasons = ["WaitingForBootstrapDeletion", "WaitingForInfrastructureDeletion"];
    let parts: Vec<_> = references(world.capi, machine).zip(reasons).collect();
    for (reference, reason) in parts.into_iter().rev() {
        let Some((slot, name)) = reference else { continue };
        let part = match world.get(slot, name) {
            Some(cached) => cached,
            None if world.api(slot).try_find(name).await?.is_some() => return Err(Pause::For(RETRY)),
            None => continue,
        };
        if !part.is_deleting() {
            world.api(slot).try_delete(name, json!({"preconditions": {"uid": part.uid()}})).await?;
        }
        waiting(reason, &format!("Waiting for {} to be deleted", part.text("/kind")), NEVER).await?;
    }

    if let Some((site, node)) = &node
        && world.behaviour(machine.name()).awaits_pods
        && !world.by(Slot::Pod(*site), node.name()).iter().all(|pod| pod.is_deleting())
    {
        return Err(Pause::For(RETRY));
    }
    if let Some((site, node)) = node
        && world.behaviour(machine.name()).node != NodeFate::LeftBehind
        && !timers.has_begun("node", machine.uid())
    {
        world.api(Slot::Node(*site)).try_delete(node.name(), json!({})).await?;
        timers.begin("node", machine.uid());
    }
    world.ensure_finalizer(Slot::Machine, machine, MACHINE_FINALIZER, false).await
}

fn hook<'a>(machine: &'a Object, stage: &str) -> Option<&'a String> {
    let prefix = format!("{stage}.delete.hook.machine.cluster.x-k8s.io");
    machine["metadata"]["annotations"].as_object()?.keys().find(|key| key.starts_with(&prefix))
}

/// A timeout that is absent or zero lasts for ever.
fn timeout(capi: Capi, machine: &Object, field: &str) -> Duration {
    let given = match capi {
        Capi::V1beta1 => {
            machine["spec"][field].as_str().and_then(|text| text.parse().ok()).map(SignedDuration::unsigned_abs)
        }
        Capi::V1beta2 => machine["spec"]["deletion"][format!("{field}Seconds")].as_u64().map(Duration::from_secs),
    };
    given.filter(|given| !given.is_zero()).unwrap_or(NEVER)
}

/// Cordons and evicts. Gives the pods that are still to go.
async fn drain(world: &World, site: usize, node: &Object) -> Step<Vec<String>> {
    world.ensure(Slot::Node(site), node, json!({"spec": {"unschedulable": true}})).await?;
    let mut remaining = Vec::new();
    for pod in world.by(Slot::Pod(site), node.name()) {
        let rule = pod.label("cluster.x-k8s.io/drain");
        let stays = rule == Some("skip")
            || pod.annotation("kubernetes.io/config.mirror").is_some()
            || pod.controller().is_some_and(|owner| owner["kind"] == "DaemonSet");
        let ended = matches!(pod.phase(), "Succeeded" | "Failed") || (pod.is_deleting() && !node.holds("Ready"));
        if stays || ended {
            continue;
        }
        if !pod.is_deleting() && rule != Some("wait-completed") {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
            // A budget may refuse; the next step asks again.
            let _ = world.api(Slot::Pod(site)).try_post(pod.name(), "eviction", eviction).await;
        }
        remaining.push(pod.name().to_owned());
    }
    Ok(remaining)
}
