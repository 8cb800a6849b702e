//! The placements' metrics. Only the holder of shard 0 reports on the placements themselves.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::api::{
    ObjectKey,
    condition::{self, Truth},
    placement::{PlacementStatus, State},
};

const STATES: [State; 4] = [State::Active, State::ScalingIn, State::Unhealthy, State::Evicting];
const CONDITIONS: [&str; 3] = ["Ready", "HasRoom", "Observed"];

type Labels = [(&'static str, String); 3];

#[derive(Default)]
pub(super) struct Metrics {
    clusters: Family<Labels, Gauge>,
    conditions: Family<Labels, Gauge>,
    pub changes: Family<[(&'static str, String); 1], Counter>,
    pub probes: Gauge,
}

impl Metrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let it = Self::default();
        registry.register("placement_clusters", "A placement's listed clusters, by state", it.clusters.clone());
        registry.register("placement_condition", "Whether a placement's condition holds", it.conditions.clone());
        registry.register("placement_changes", "Clusters that entered a state, or were REMOVED", it.changes.clone());
        registry.register("placement_watched_workloads", "Workloads watched, once for each cluster", it.probes.clone());
        it
    }

    /// With no status, the placement's series go.
    pub(super) fn show(&self, key: &ObjectKey, status: Option<&PlacementStatus>) {
        let set = |family: &Family<Labels, Gauge>, last, value: Option<usize>| {
            let labels =
                [("placement_namespace", key.namespace.to_string()), ("placement", key.name.to_string()), last];
            match value.and_then(|value| value.try_into().ok()) {
                Some(value) => drop(family.get_or_create(&labels).set(value)),
                None => drop(family.remove(&labels)),
            }
        };
        for state in STATES {
            let count = status.map(|status| status.clusters.iter().filter(|entry| entry.state == state).count());
            set(&self.clusters, ("state", state.to_string()), count);
        }
        for kind in CONDITIONS {
            let found = status.and_then(|status| condition::find(&status.conditions, kind));
            set(&self.conditions, ("condition", kind.to_owned()), found.map(|it| (it.status == Truth::True).into()));
        }
    }
}
