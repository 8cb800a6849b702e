//! Cluster API's Machine controller.

use std::sync::Arc;

use serde_json::json;

use super::{
    CLUSTER_NAME, MACHINE_FINALIZER,
    cache::Slot,
    cluster, machine_status, provider, teardown,
    world::{Step, Timers, UNTIL_WOKEN, World},
};
use crate::{Capi, Object};

/// A Machine with all that it leads to.
pub(super) struct Family<'a> {
    pub machine: &'a Object,
    pub cluster: Arc<Object>,
    pub bootstrap: Option<Arc<Object>>,
    pub infrastructure: Option<Arc<Object>>,
    /// With the number of its server.
    pub node: Option<(usize, Arc<Object>)>,
}

/// Where a Machine's bootstrap and infrastructure objects are, in that order, if we provide their kinds.
pub(super) fn references(capi: Capi, machine: &Object) -> impl Iterator<Item = Option<(Slot, &str)>> {
    [&machine["spec"]["bootstrap"]["configRef"], &machine["spec"]["infrastructureRef"]].into_iter().map(move |it| {
        let group = match capi {
            Capi::V1beta1 => it["apiVersion"].as_str()?.split('/').next()?,
            Capi::V1beta2 => it["apiGroup"].as_str()?,
        };
        let kind = capi.providers().into_iter().find(|kind| it["kind"] == kind.kind && kind.group == group)?;
        Some((Slot::Provider(kind), it["name"].as_str()?))
    })
}

pub(super) async fn step(world: &World, machine: &Object, timers: &mut Timers) -> Step {
    let cluster = cluster::of(world, machine)?;
    if !machine.is_deleting() {
        world.ensure_finalizer(Slot::Machine, machine, MACHINE_FINALIZER, true).await?;
        if machine.controller().is_none() && machine.owners().iter().all(|owner| owner["kind"] != "Cluster") {
            let owners = [machine.owners(), &[cluster.as_owner()]].concat();
            world.ensure(Slot::Machine, machine, json!({"metadata": {"ownerReferences": owners}})).await?;
        }
    } else if !machine.finalizers().contains(&MACHINE_FINALIZER) {
        return Ok(());
    }

    let mut parts = Vec::new();
    for reference in references(world.capi, machine) {
        let part = reference.and_then(|(slot, name)| Some((slot, world.get(slot, name)?)));
        if let Some((slot, part)) = &part {
            take_control(world, machine, *slot, part).await?;
        }
        parts.push(part.map(|(_, part)| part));
    }
    let (infrastructure, bootstrap) = (parts.pop().flatten(), parts.pop().flatten());

    if let Some(secret) = bootstrap.as_ref().and_then(|it| it["status"]["dataSecretName"].as_str()) {
        world.ensure(Slot::Machine, machine, json!({"spec": {"bootstrap": {"dataSecretName": secret}}})).await?;
    }
    if let Some(host) = infrastructure.as_ref().filter(|it| provider::is_provisioned(it)) {
        world.ensure(Slot::Machine, machine, json!({"spec": {"providerID": host["spec"]["providerID"]}})).await?;
    }
    let site = world.site(cluster.name());
    let node = site.and_then(|site| Some((site, world.by(Slot::Node(site), machine.text("/spec/providerID")).pop()?)));
    let family = Family { machine, cluster, bootstrap, infrastructure, node };

    if machine.is_deleting() {
        return teardown::step(world, &family, timers).await;
    }
    machine_status::write(world, &family, None).await?;
    let Some((site, node)) = &family.node else { return Ok(()) };
    let annotations = json!({
        "cluster.x-k8s.io/machine": machine.name(),
        CLUSTER_NAME: family.cluster.name(),
        "cluster.x-k8s.io/cluster-namespace": world.namespace,
    });
    world.ensure(Slot::Node(*site), node, json!({"metadata": {"annotations": annotations}})).await
}

/// Makes the Machine the controller of a provider's object. If that has another, everything stalls.
async fn take_control(world: &World, machine: &Object, slot: Slot, part: &Object) -> Step {
    match part.controller() {
        Some(owner) if owner["uid"] == machine.uid() => return Ok(()),
        Some(owner) if owner["kind"] != "Machine" || owner["name"] != machine.name() => return Err(UNTIL_WOKEN),
        // A reference to an earlier Machine of the same name is replaced.
        _ => {}
    }
    let mut owners: Vec<_> = part.owners().iter().filter(|owner| owner["controller"] != true).cloned().collect();
    owners.push(machine.as_controller());
    let labels = json!({CLUSTER_NAME: machine["spec"]["clusterName"]});
    world.ensure(slot, part, json!({"metadata": {"ownerReferences": owners, "labels": labels}})).await
}
