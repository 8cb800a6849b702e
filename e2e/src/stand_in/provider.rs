//! The bootstrap providers, and an infrastructure provider that installs and resets hosts as k0smotron does.

use std::sync::Arc;

use serde_json::json;

use super::{
    NodeFate,
    cache::{Slot, host},
    cluster,
    kubelet::Kubelet,
    machine_status::set_condition,
    node_name,
    world::{Pause, RETRY, Step, Timers, UNTIL_WOKEN, World},
};
use crate::{Capi, Kind, Object};

const FINALIZER: &str = "remotemachine.k0smotron.io/finalizer";

/// The name of the Machine that owns a provider's object.
pub(super) fn owner(object: &Object) -> Option<&str> {
    object.owners().iter().find(|owner| owner["kind"] == "Machine")?["name"].as_str()
}

pub(super) fn is_provisioned(object: &Object) -> bool {
    object["status"]["ready"] == true || object["status"]["initialization"]["provisioned"] == true
}

/// Why a provider's object is not ready, as Cluster API repeats it on the Machine.
pub(super) fn complaint(object: Option<&Object>) -> &str {
    let Some(object) = object else { return "The provider's object does not exist" };
    let reported = object["status"]["failureMessage"].as_str().or(object.condition("Ready")["message"].as_str());
    reported.unwrap_or("Waiting for the provider")
}

/// Nothing happens without an owner Machine in a running Cluster, not even a deletion.
pub(super) async fn step(world: &Arc<World>, kind: Kind, object: &Object, timers: &mut Timers) -> Step {
    let machine = owner(object).and_then(|name| world.get(Slot::Machine, name)).ok_or(UNTIL_WOKEN)?;
    cluster::of(world, &machine)?;
    if kind == world.capi.remote_machine() {
        return remote_machine(world, object, &machine, timers).await;
    }
    if kind == world.capi.kubeadm_config() && machine.text("/spec/version").is_empty() {
        return Ok(());
    }
    let status = match world.capi {
        Capi::V1beta1 => json!({"dataSecretName": object.name(), "ready": true}),
        Capi::V1beta2 => json!({"dataSecretName": object.name(), "initialization": {"dataSecretCreated": true}}),
    };
    world.ensure(Slot::Provider(kind), object, json!({"status": status})).await
}

async fn remote_machine(world: &Arc<World>, object: &Object, machine: &Object, timers: &mut Timers) -> Step {
    let slot = Slot::Provider(world.capi.remote_machine());
    if !object.is_deleting() {
        world.ensure_finalizer(slot, object, FINALIZER, true).await?;
    }
    if machine.text("/spec/bootstrap/dataSecretName").is_empty() {
        return Ok(());
    }
    if let Some(key) = object["spec"]["sshKeyRef"]["name"].as_str() {
        world.secrets.try_find(key).await?.ok_or(Pause::For(RETRY))?;
    }
    let behaviour = world.behaviour(machine.name());
    let cluster = machine.text("/spec/clusterName");
    let node = node_name(&world.namespace, cluster, &host(object).unwrap_or_else(|| object.name().to_owned()));
    // The same host always gets the same ID. Clusters share API servers here, so it names the cluster too.
    let provider_id = format!("remote-machine://{node}");
    let wake_kubelet = || world.site(cluster).into_iter().for_each(|site| world.wake(Slot::Node(site), &node));

    if object.is_deleting() {
        timers.wait("reset", object.uid(), behaviour.teardown)?;
        if let Some(kubelet) = world.kubelets.lock().get_mut(&node).filter(|it| it.installation == object.uid()) {
            kubelet.running = behaviour.node == NodeFate::ComesBack;
        }
        wake_kubelet();
        return world.ensure_finalizer(slot, object, FINALIZER, false).await;
    }

    if !is_provisioned(object) {
        if let Some(error) = &behaviour.error {
            let mut conditions = object.items("/status/conditions").to_vec();
            set_condition(&mut conditions, "Ready", false, "ProvisionFailed", error);
            let status = match world.capi {
                Capi::V1beta1 => json!({"failureMessage": error}),
                Capi::V1beta2 => json!({"conditions": conditions}),
            };
            return world.ensure(slot, object, json!({"status": status})).await;
        }
        timers.wait("provision", object.uid(), behaviour.provision)?;
    }
    world.ensure(slot, object, json!({"spec": {"providerID": provider_id}})).await?;
    let status = match world.capi {
        Capi::V1beta1 => json!({"ready": true, "failureMessage": null}),
        Capi::V1beta2 => json!({"initialization": {"provisioned": true}, "conditions": null}),
    };
    world.ensure(slot, object, json!({"status": status})).await?;
    let (installation, machine) = (object.uid().to_owned(), machine.name().to_owned());
    world.kubelets.lock().insert(node.clone(), Kubelet { installation, machine, provider_id, running: true });
    wake_kubelet();
    Ok(())
}
