//! What is kept of Cluster API's Machines and Clusters, in either of its versions.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Reason, scheduled::shard_label};
use crate::{
    api::{ClusterKey, Text, host::GroupKind, names},
    fleet::{ForeignCondition, Uid, Wire},
    schedule::parse_duration,
    shard::ShardId,
};

/// The versions that we speak, best first.
pub const VERSIONS: &[&str] = &["v1beta2", "v1beta1"];

pub fn machine_kind() -> GroupKind {
    GroupKind::new(names::capi::GROUP, "Machine")
}

pub fn cluster_kind() -> GroupKind {
    GroupKind::new(names::capi::GROUP, "Cluster")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub api_version: Text,
    /// The ScheduledMachine that it belongs to.
    pub owner: Option<Uid>,
    pub shard: Option<ShardId>,
    pub cluster: ClusterKey,
    pub created: Timestamp,
    pub node: Option<String>,
    pub provider_id: Option<String>,
    pub bootstrap: Option<GroupKind>,
    pub infrastructure: Option<GroupKind>,
    /// The drain and volume timeouts, in seconds.
    pub timeouts: [Option<i64>; 2],
    pub template: Option<String>,
    pub adopted: bool,
    pub removed_for: Option<Reason>,
    /// A MachineHealthCheck wants it replaced.
    pub condemned: bool,
    /// Cluster API's account of what holds up its provisioning or deletion.
    pub trouble: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    cluster_name: String,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    bootstrap: Bootstrap,
    infrastructure_ref: Option<Reference>,
    deletion: Deletion,
    node_drain_timeout: Option<String>,
    node_volume_detach_timeout: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bootstrap {
    config_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Deletion {
    node_drain_timeout_seconds: Option<i64>,
    node_volume_detach_timeout_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_group: Option<String>,
    api_version: String,
    kind: String,
    name: String,
}

impl Reference {
    fn group_kind(self) -> GroupKind {
        match self.api_group {
            Some(group) => GroupKind::new(&group, &self.kind),
            None => GroupKind::of(&self.api_version, &self.kind),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineStatus {
    node_ref: Option<Reference>,
    conditions: Vec<ForeignCondition>,
    /// Where v1beta1 keeps the newer conditions, which alone say what a deletion waits for.
    v1beta2: NewerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NewerStatus {
    conditions: Vec<ForeignCondition>,
}

impl Machine {
    pub fn project(wire: &Wire) -> Self {
        let (spec, status): (MachineSpec, MachineStatus) = (wire.spec(), wire.status());
        let seconds = |text: Option<String>| Some(parse_duration(&text?).ok()?.as_secs());
        let deleting = wire.metadata.deletion_timestamp.is_some();
        Self {
            api_version: wire.api_version.as_str().into(),
            owner: scheduled_owner(wire).map(Uid::from),
            shard: shard_label(wire),
            cluster: ClusterKey(wire.key().sibling(&spec.cluster_name)),
            created: wire.created(),
            node: status.node_ref.map(|node| node.name).filter(|name| is_node_name(name)),
            provider_id: spec.provider_id,
            bootstrap: spec.bootstrap.config_ref.map(Reference::group_kind),
            infrastructure: spec.infrastructure_ref.map(Reference::group_kind),
            timeouts: [
                spec.deletion.node_drain_timeout_seconds.or_else(|| seconds(spec.node_drain_timeout)),
                spec.deletion.node_volume_detach_timeout_seconds.or_else(|| seconds(spec.node_volume_detach_timeout)),
            ],
            template: wire.annotation(names::TEMPLATE).map(str::to_owned),
            adopted: wire.annotation(names::ADOPTED).is_some(),
            removed_for: wire.annotation(names::REMOVED_FOR).and_then(|reason| reason.parse().ok()),
            condemned: status.conditions.iter().any(|c| c.kind == "OwnerRemediated" && c.status == "False"),
            trouble: trouble(&status.v1beta2.conditions, deleting).or_else(|| trouble(&status.conditions, deleting)),
        }
    }
}

/// The UID of the ScheduledMachine among an object's owners.
pub fn scheduled_owner(wire: &Wire) -> Option<&str> {
    wire.owners().iter().find(|owner| owner.kind == "ScheduledMachine").map(|owner| owner.uid.as_str())
}

/// The name goes into a field selector, where a comma would widen it.
fn is_node_name(name: &str) -> bool {
    crate::api::syntax::object_name(name).is_ok()
}

fn trouble(conditions: &[ForeignCondition], deleting: bool) -> Option<String> {
    let telling: &[(&str, &str)] = if deleting {
        &[("Deleting", "True"), ("DrainingSucceeded", "False"), ("VolumeDetachSucceeded", "False"), ("Ready", "False")]
    } else {
        &[("BootstrapConfigReady", "False"), ("BootstrapReady", "False"), ("InfrastructureReady", "False")]
    };
    let condition = telling.iter().find_map(|(kind, status)| {
        conditions.iter().find(|c| c.kind == *kind && c.status == *status && !c.reason.is_empty())
    })?;
    let message = condition.message.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(if message.is_empty() { condition.reason.clone() } else { format!("{}: {message:.400}", condition.reason) })
}

/// The state of a Cluster API Cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterState {
    Missing,
    Paused,
    Deleting,
    Running,
}

impl ClusterState {
    pub fn project(wire: &Wire) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            paused: bool,
        }
        // A Cluster that `clusterctl move` deletes lives on elsewhere, with all its machines.
        if wire.annotation(names::capi::DELETE_FOR_MOVE).is_some() {
            Self::Paused
        } else if wire.metadata.deletion_timestamp.is_some() {
            Self::Deleting
        } else if wire.spec::<Spec>().paused || wire.annotation(names::capi::PAUSED).is_some() {
            Self::Paused
        } else {
            Self::Running
        }
    }
}
