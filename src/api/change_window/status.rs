//! The status of a ChangeWindow.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::condition::Condition;

/// The name of the management cluster in `status.clusters`. Every other name has a slash.
pub const MANAGEMENT: &str = "management";

/// The window's clock, and how far each cluster has followed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangeWindowStatus {
    /// Whether the window is open. Absent while the spec is invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    /// When the present window opened, or the next will (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub window_start: Option<Timestamp>,
    /// When that window closes (RFC 3339). Absent if it has more than 14 days to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub window_end: Option<Timestamp>,
    /// When the window next opens or closes (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_transition: Option<Timestamp>,
    /// How many objects, in all clusters, have an onStart or onEnd still to come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_resources: Option<i32>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready says whether every cluster is as the window wants it now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<WindowCondition>,
    /// Each cluster that is selected, or still has something to be undone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterResult>,
}

impl ChangeWindowStatus {
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().map(|entry| &entry.condition).find(|condition| condition.kind == "Ready")
    }

    pub fn cluster(&self, name: &str) -> Option<&ClusterResult> {
        self.clusters.iter().find(|cluster| cluster.name == name)
    }
}

/// One aspect of the window's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WindowCondition {
    #[serde(flatten)]
    pub condition: Condition,
    /// The generation of the spec that it describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// The window in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterResult {
    /// The WorkloadCluster as namespace/name, or management.
    pub name: String,
    /// The generation of the spec that this result is for. Absent until there is a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Whether this result is for the open window.
    #[serde(default)]
    pub active: bool,
    /// Whether a denial is in force there, as far as is known.
    #[serde(default)]
    pub frozen: bool,
    /// How many objects there have an onStart or onEnd still to come.
    #[serde(default)]
    pub pending_resources: i32,
    /// What is wrong, as one CamelCase word. Absent when nothing is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What is wrong, for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
