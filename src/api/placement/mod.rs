//! MultiKubernetesClusterPlacement: which clusters a workload should run on.

mod policy;
mod status;

use std::collections::BTreeMap;

use kube::CustomResource;
pub use policy::{Capacity, Policy, Selection, Workload};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use status::{Health, Load, Observation, PlacedCluster, PlacementStatus, Pods, State};

pub type Placement = MultiKubernetesClusterPlacement;

/// The clusters that may run a workload, and how many of them should.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "orchestra.multicluster.x-k8s.io",
    version = "v1alpha1",
    kind = "MultiKubernetesClusterPlacement",
    namespaced,
    shortname = "mkcp",
    status = "PlacementStatus",
    doc = "Tells a delivery system which clusters to run a workload on.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Room", type_ = "string", json_path = ".status.conditions[?(@.type==\"HasRoom\")].reason"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct PlacementSpec {
    /// Each rule turns one ordered list of clusters into the next. The last list holds the eligible clusters, the most
    /// preferred first.
    pub rules: Vec<Rule>,
    /// How many of the eligible clusters to use. Absent, all of them are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
}

/// One step from a list of clusters to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// all-clusters gives every cluster. cluster-list keeps those that it names, in its order. cluster-name-regex keeps
    /// those whose namespace/name it matches.
    #[serde(rename = "type")]
    pub kind: RuleKind,
    /// For cluster-list, clusters: namespace/name entries with commas between. For cluster-name-regex, regex.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RuleKind {
    AllClusters,
    ClusterList,
    ClusterNameRegex,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scaling {
    /// Add clusters as those in use run out of room, and remove those that fall idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale_for_capacity: Option<AutoscaleForCapacity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoscaleForCapacity {
    /// How many active clusters must have room for more pods.
    #[schemars(range(min = 1))]
    pub min_clusters_below_capacity_ceiling: i64,
    /// The most clusters that may be ACTIVE or SCALING_IN. Zero or absent, there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clusters: Option<i64>,
    /// Something else drains a cluster that is on its way out, so keep it listed until one pod is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub use_draining: Option<bool>,
    /// What to read in each cluster to learn whether it has room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_details: Option<WorkloadDetails>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadDetails {
    /// The workload's namespace in each cluster. The default is the placement's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of its Deployment.
    pub deployment_name: String,
    /// The name of its HorizontalPodAutoscaler.
    pub hpa_name: String,
}
