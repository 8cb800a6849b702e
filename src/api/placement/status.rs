//! A placement's status: the list that consumers act on, and what it was decided from.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{ClusterKey, condition::Condition};

/// Where the workload should run, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementStatus {
    /// The clusters to keep the workload on, whatever their state. The most preferred is first.
    // Written even when empty: Argo CD's generator cannot read a status that lacks its list.
    #[serde(default)]
    pub clusters: Vec<PlacedCluster>,
    /// When a cluster was last added, or called back from SCALING_IN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_addition_time: Option<Timestamp>,
    /// When a cluster was last taken off the list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_cluster_removal_time: Option<Timestamp>,
    /// Ready, Resolved, HasRoom and Observed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The workload in each listed cluster, as the replica that serves the cluster sees it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observations: Vec<Observation>,
}

/// A cluster to keep the workload on.
// Every field is text, because Argo CD makes a template parameter of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacedCluster {
    /// The name of its WorkloadCluster or ClusterProfile.
    pub name: String,
    /// The namespace of that object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// ACTIVE is in use. SCALING_IN is no longer needed. UNHEALTHY cannot be counted on. EVICTING is no longer eligible.
    pub state: State,
    /// Why it is in that state, as one CamelCase word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it entered that state.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

impl PlacedCluster {
    /// `home` is the placement's namespace.
    pub fn key(&self, home: &str) -> ClusterKey {
        ClusterKey::new(self.namespace.as_deref().unwrap_or(home), &self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Active,
    ScalingIn,
    Unhealthy,
    Evicting,
}

/// The workload in one cluster. It is coarse, so that an HPA's everyday scaling writes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Observation {
    /// The cluster, as namespace/name.
    pub cluster: String,
    /// The replica that made this observation.
    pub replica: String,
    /// The generation of the spec that named the workload.
    pub observed_generation: i64,
    /// The state of the Deployment, or why it cannot be read.
    pub health: Health,
    /// When that last changed.
    #[schemars(with = "String")]
    pub health_since: Timestamp,
    /// Whether it has had an available pod since the cluster was listed.
    pub served: bool,
    /// What the HPA and the pending pods say.
    pub load: Load,
    /// Since when it has been serving below its ceiling, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub room_since: Option<Timestamp>,
    /// Since when it has been serving and idle, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub idle_since: Option<Timestamp>,
    /// Its pods, while the cluster is SCALING_IN or EVICTING.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Pods>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum Health {
    Serving,
    ScaledToZero,
    Unavailable,
    Failing,
    Missing,
    Unreachable,
    Forbidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum Load {
    Idle,
    Room,
    AtMaximum,
    Unschedulable,
    Unknown,
}

impl Load {
    pub fn is_ceiling(self) -> bool {
        matches!(self, Self::AtMaximum | Self::Unschedulable)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pods {
    /// How many the Deployment has.
    pub current: u32,
    /// The fewest that the HPA would leave.
    pub minimum: u32,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_status_reads_and_writes_unchanged() {
        let time = "2027-01-04T19:00:00Z";
        let stored = json!({
            "clusters": [
                {"name": "east", "namespace": "fleet", "state": "SCALING_IN", "reason": "Idle", "lastTransitionTime": time},
                {"name": "west", "state": "ACTIVE", "lastTransitionTime": time},
            ],
            "lastAdditionTime": time,
            "lastClusterRemovalTime": time,
            "observedGeneration": 2,
            "observations": [{
                "cluster": "fleet/east", "replica": "rota-1", "observedGeneration": 2, "health": "Serving",
                "healthSince": time, "served": true, "load": "Idle", "roomSince": time, "idleSince": time,
                "pods": {"current": 3, "minimum": 1},
            }],
        });
        let status: PlacementStatus = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(status), stored);
    }

    #[test]
    fn an_empty_list_is_still_written() {
        assert_eq!(json!(PlacementStatus::default()), json!({"clusters": []}));
    }
}
