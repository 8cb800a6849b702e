//! WorkloadCluster: the registry of the clusters that rota can reach.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::{Affinity, EnvVar, ResourceRequirements, Toleration};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use crate::schedule::parse_duration;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(120);

/// How to reach a cluster, and what rota may do there.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rota.dev",
    version = "v1alpha1",
    kind = "WorkloadCluster",
    namespaced,
    shortname = "wlc",
    status = "WorkloadClusterStatus",
    doc = "A cluster that rota lends machines to. It bears the cluster's name.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "In", type_ = "integer", json_path = ".status.machines.active"),
    printcolumn(name = "Machines", type_ = "integer", json_path = ".status.machines.total"),
    printcolumn(name = "Shard", type_ = "integer", json_path = ".status.shard"),
    printcolumn(name = "Replica", type_ = "string", json_path = ".status.replica"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.serverVersion"),
    printcolumn(name = "Fleet", type_ = "string", json_path = ".spec.fleet", priority = 1),
    printcolumn(name = "Organization", type_ = "string", json_path = ".spec.organization", priority = 1),
    printcolumn(name = "Banner", type_ = "string", json_path = ".spec.banner", priority = 1),
    printcolumn(name = "Project", type_ = "string", json_path = ".spec.projectId", priority = 1),
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type", priority = 1),
    printcolumn(name = "Location", type_ = "string", json_path = ".spec.location", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    selectable = ".spec.fleet",
    selectable = ".spec.organization",
    selectable = ".spec.banner",
    selectable = ".spec.projectId",
    selectable = ".spec.type",
    selectable = ".spec.location"
)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadClusterSpec {
    /// The Secret, in this namespace, that holds the kubeconfig. The default is the cluster's name plus -kubeconfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub kube_config_secret: Option<String>,
    /// The key in that Secret. The default is the first of value, value.yaml, kubeconfig, admin.conf and config.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub kube_config_secret_key: Option<String>,
    /// Holds every machine where it is. Kill switches, reclaims, deletions and leaveTime still take machines out.
    #[serde(default)]
    pub paused: bool,
    /// The most machines that may be in the cluster at once, terminating ones included. Absent, there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_machines: Option<u32>,
    /// How often what rota installed in the cluster is checked and repaired, as a Go duration. The default is 120s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// The fleet that the cluster belongs to. Selectors match it like a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<String>,
    /// The organization that owns the cluster. Selectors match it like a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// The brand or business unit that the cluster serves. Selectors match it like a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub banner: Option<String>,
    /// The project that the cluster is billed to. Selectors match it like a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    /// The sort of cluster. Selectors match it like a label.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Where the cluster runs. Selectors match it like a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The namespace of the node agent. It is created if missing, and never deleted. The default is rota-agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$"))]
    pub agent_namespace: Option<String>,
    /// Replaces the agent's affinity, which is for Linux Nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_affinity: Option<Affinity>,
    /// Added to the agent's own toleration, which is of every taint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agent_tolerations: Vec<Toleration>,
    /// Added to the agent's environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agent_env_vars: Vec<EnvVar>,
    /// Replaces the agent's requests and limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_resources: Option<ResourceRequirements>,
    /// The registry, with any path, that this cluster pulls the agent's image from in place of the image's own.
    #[serde(rename = "privateRepoURL", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = r"^((https://)?[-A-Za-z0-9.]+(:[0-9]+)?(/[-a-z0-9._]+)*/?)?$"))]
    pub private_repo_url: Option<String>,
    /// Change it to restart the agent's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redeploy_agent_generation: Option<i64>,
}

impl WorkloadClusterSpec {
    pub fn interval(&self) -> Duration {
        let given = self.interval.as_deref().and_then(|text| parse_duration(text).ok()?.try_into().ok());
        given.unwrap_or(DEFAULT_INTERVAL).max(Duration::from_secs(1))
    }

    pub fn agent_namespace(&self) -> &str {
        self.agent_namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or("rota-agent")
    }

    /// What selectors match: the object's `labels`, and over them the label-like fields, each under its own name.
    pub fn selectable(&self, labels: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let fields = [
            ("fleet", &self.fleet),
            ("organization", &self.organization),
            ("banner", &self.banner),
            ("projectId", &self.project_id),
            ("type", &self.kind),
            ("location", &self.location),
        ];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)));
        labels.clone().into_iter().chain(fields).collect()
    }
}

/// The cluster as its shard sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadClusterStatus {
    /// Ready: whether the cluster answers. Installed: whether what rota wants there is in place. Pruning: a deleted
    /// WorkloadCluster is removing its inventory.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The shard that the cluster hashes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<u16>,
    /// The replica that holds that shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    /// The Kubernetes version that the cluster last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    /// The ScheduledMachines that belong to the cluster.
    #[serde(default)]
    pub machines: MachineCounts,
    /// What rota has installed in the cluster.
    #[serde(default)]
    pub inventory: Inventory,
    /// The node agent, while it is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentStatus>,
}

/// The node agent, as it was last applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentStatus {
    /// The namespace of its DaemonSet.
    pub namespace: String,
    /// The name of its DaemonSet, and of all its other objects.
    pub name: String,
    /// The image that it runs.
    pub image: String,
    /// The redeployAgentGeneration that it was applied with.
    pub deployed_generation: i64,
    /// How many pods it has.
    pub pods: usize,
    /// How many of them are Ready.
    pub ready: usize,
}

/// Objects in a cluster. Each is listed before it is created, and until it has been pruned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inventory {
    /// The objects, in the order in which they are applied.
    #[serde(default)]
    pub entries: Vec<InventoryEntry>,
}

/// One installed object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct InventoryEntry {
    /// Its namespace, name, API group and kind, joined by underscores.
    pub id: String,
    /// The version of its kind.
    pub v: String,
}

/// ScheduledMachines, counted by what they are doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineCounts {
    /// All of them.
    pub total: u32,
    /// Those whose Machine exists and is to stay.
    pub active: u32,
    /// Those that are due in and wait for something.
    pub pending: u32,
    /// Those that are draining or being torn down.
    pub leaving: u32,
}
