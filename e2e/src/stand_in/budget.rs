//! The disruption controller, for budgets with `matchLabels` and a whole number as `minAvailable`.

use serde_json::{Map, Value, json};

use super::{
    cache::Slot,
    world::{Step, World},
};
use crate::Object;

pub(super) async fn step(world: &World, site: usize, budget: &Object) -> Step {
    let Some(desired) = budget["spec"]["minAvailable"].as_u64() else { return Ok(()) };
    let labels = budget["spec"]["selector"]["matchLabels"].as_object();
    let mut pods = world.all(Slot::Pod(site));
    pods.retain(|pod| labels.into_iter().flatten().all(|(key, value)| pod.label(key) == value.as_str()));

    // The API server lists each pod whose eviction it has granted, until we have seen that pod deleted.
    let granted = &budget["status"]["disruptedPods"];
    let is_live = |name: &str| pods.iter().any(|pod| pod.name() == name && !pod.is_deleting());
    let names = granted.as_object().into_iter().flat_map(Map::keys);
    let seen: Map<_, _> = names.filter(|name| !is_live(name)).map(|name| (name.clone(), Value::Null)).collect();
    let is_healthy = |pod: &Object| pod.holds("Ready") && !pod.is_deleting() && granted[pod.name()].is_null();
    let healthy = pods.iter().filter(|pod| is_healthy(pod)).count() as u64;

    let mut status = json!({
        "observedGeneration": budget["metadata"]["generation"],
        "expectedPods": pods.len(),
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "disruptionsAllowed": healthy.saturating_sub(desired),
    });
    if !seen.is_empty() {
        status["disruptedPods"] = seen.into();
    }
    world.ensure(Slot::Budget(site), budget, json!({"status": status})).await
}
