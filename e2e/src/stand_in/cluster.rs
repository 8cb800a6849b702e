//! Cluster API's Cluster controller, as far as Machines feel it.

use std::sync::Arc;

use serde_json::json;

use super::{
    CLUSTER_FINALIZER,
    cache::Slot,
    world::{Step, UNTIL_WOKEN, World},
};
use crate::Object;

fn is_paused(object: &Object) -> bool {
    object["spec"]["paused"] == true || object.annotation("cluster.x-k8s.io/paused").is_some()
}

/// A Machine's Cluster. One that is missing or paused halts everything, deletion too.
pub(super) fn of(world: &World, machine: &Object) -> Step<Arc<Object>> {
    let cluster = world.get(Slot::Cluster, machine.text("/spec/clusterName"));
    cluster.filter(|cluster| cluster["spec"]["paused"] != true && !is_paused(machine)).ok_or(UNTIL_WOKEN)
}

/// A deleted Cluster deletes the Machines that it owns, and waits for all others to be removed.
pub(super) async fn step(world: &World, cluster: &Object) -> Step {
    if !cluster.is_deleting() || is_paused(cluster) {
        return Ok(());
    }
    let machines = world.by(Slot::Machine, cluster.name());
    for machine in &machines {
        if !machine.is_deleting() && machine.owners().iter().any(|owner| owner["uid"] == cluster.uid()) {
            world.api(Slot::Machine).try_delete(machine.name(), json!({})).await?;
        }
    }
    world.ensure_finalizer(Slot::Cluster, cluster, CLUSTER_FINALIZER, !machines.is_empty()).await
}
