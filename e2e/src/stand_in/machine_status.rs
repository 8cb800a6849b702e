//! A Machine's status, in the shape of each Cluster API version.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    cache::Slot,
    machine::Family,
    provider,
    world::{Step, World},
};
use crate::Capi;

/// `conditions` with this one in it. Others' conditions, such as a health check's, stay.
pub(super) fn set_condition(conditions: &mut Vec<Value>, kind: &str, holds: bool, reason: &str, message: &str) {
    let status = if holds { "True" } else { "False" };
    let index = conditions.iter().position(|old| old["type"] == kind).unwrap_or_else(|| {
        conditions.push(json!({"type": kind}));
        conditions.len() - 1
    });
    let condition = &mut conditions[index];
    if condition["status"] != status {
        condition["lastTransitionTime"] = Timestamp::now().strftime("%FT%TZ").to_string().into();
    }
    (condition["status"], condition["reason"], condition["message"]) = (status.into(), reason.into(), message.into());
}

/// `waiting` is the reason and message of a teardown's present wait.
pub(super) async fn write(world: &World, family: &Family<'_>, waiting: Option<(&str, &str)>) -> Step {
    let Family { machine, bootstrap, infrastructure, node, .. } = family;
    let has_data = !machine.text("/spec/bootstrap/dataSecretName").is_empty();
    let provisioned = !machine.text("/spec/providerID").is_empty();
    // It is written once, and stays when the Node goes.
    let mut node_ref = machine["status"]["nodeRef"].clone();
    if let (true, Some((_, node))) = (node_ref.is_null(), node) {
        node_ref = match world.capi {
            Capi::V1beta1 => json!({"apiVersion": "v1", "kind": "Node", "name": node.name()}),
            Capi::V1beta2 => json!({"name": node.name()}),
        };
    }
    let phase = match () {
        () if machine.is_deleting() => "Deleting",
        () if !node_ref.is_null() => "Running",
        () if provisioned => "Provisioned",
        () if has_data => "Provisioning",
        () => "Pending",
    };

    let node_ready = node.as_ref().is_some_and(|(_, node)| node.holds("Ready"));
    let aspects = [
        ("BootstrapReady", "BootstrapConfigReady", has_data, provider::complaint(bootstrap.as_deref())),
        ("InfrastructureReady", "InfrastructureReady", provisioned, provider::complaint(infrastructure.as_deref())),
        ("NodeHealthy", "NodeReady", node_ready, "Waiting for a Ready Node"),
    ];
    let first_lack = aspects.iter().find(|aspect| !aspect.2).map(|aspect| aspect.3);
    let summary = ("Ready", "Ready", first_lack.is_none(), first_lack.unwrap_or_default());

    let is_old = world.capi == Capi::V1beta1;
    let mut old = machine.items("/status/conditions").to_vec();
    let mut new = machine.items(if is_old { "/status/v1beta2/conditions" } else { "/status/conditions" }).to_vec();
    for (old_kind, new_kind, holds, lack) in aspects.into_iter().chain([summary]) {
        let (reason, message) = if holds { ("Ready", "") } else { ("NotReady", lack) };
        set_condition(&mut old, old_kind, holds, reason, if holds { "Ready" } else { message });
        set_condition(&mut new, new_kind, holds, reason, message);
    }
    let (reason, message) = waiting.unwrap_or(("NotDeleting", ""));
    set_condition(&mut new, "Deleting", waiting.is_some(), reason, message);

    let mut status = if is_old {
        json!({"conditions": old, "v1beta2": {"conditions": new}, "bootstrapReady": has_data, "infrastructureReady": provisioned})
    } else {
        let initialization = json!({"bootstrapDataSecretCreated": has_data, "infrastructureProvisioned": provisioned});
        json!({"conditions": new, "initialization": initialization})
    };
    (status["phase"], status["nodeRef"]) = (phase.into(), node_ref);
    world.ensure(Slot::Machine, machine, json!({"status": status})).await
}
