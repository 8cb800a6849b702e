//! The status of a ScheduledMachine.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Text, condition::Condition, taint::Taint};

/// What rota last saw and what it will do next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledMachineStatus {
    /// Pending, Active, ShuttingDown, Inactive, Disabled, Terminated, EmergencyRemove or Error.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    /// Why the machine is in or out, as one CamelCase word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Text>,
    /// Why the machine is in or out, and what it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Text>,
    /// True in the Active phase, when the Machine exists. The MachineReady condition tells whether its Node is Ready.
    #[serde(default)]
    pub ready: bool,
    /// Whether the timetable wants the machine in now.
    #[serde(default)]
    pub in_schedule: bool,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Scheduled, MachineReady, NodeTainted, ClusterReachable, SpecValid, AgentRunning, UpToDate and Released.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// When the Machine was last created (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_scheduled_time: Option<Timestamp>,
    /// When the machine next starts to join (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_activation: Option<Timestamp>,
    /// When the machine next starts to leave (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_cleanup: Option<Timestamp>,
    /// The earlier of nextActivation and nextCleanup (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_change: Option<Timestamp>,
    /// With schedule.leaveTime: when a machine that is still in goes by the emergency path (RFC 3339).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub forced_out_at: Option<Timestamp>,
    /// When the present drain began (RFC 3339). Its deadlines count from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub leaving_since: Option<Timestamp>,
    /// Set while a failed Machine is being replaced, until its successor has a Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
    /// The Cluster API Machine, while it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_ref: Option<Reference>,
    /// The bootstrap object, while it may exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap_ref: Option<Reference>,
    /// The infrastructure object, while it may exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infrastructure_ref: Option<Reference>,
    /// The Node that the Machine names. For display: rota never acts on this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ref: Option<NodeReference>,
    /// The provider's identifier for the host, from the Machine.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The taints on the Node that rota added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied_node_taints: Vec<Taint>,
}

/// A summary of the state. It is derived at every pass and never read back as an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
pub enum Phase {
    /// Due in, and waiting for something.
    Pending,
    /// The Machine exists and is to stay.
    Active,
    /// Draining, or being torn down.
    ShuttingDown,
    /// Out, with all three objects gone.
    Inactive,
    /// Out because `schedule.enabled` is false or a reclaim holds it.
    Disabled,
    /// Out because of the kill switch.
    Terminated,
    /// Leaving without a drain.
    EmergencyRemove,
    /// Out because the spec cannot be used.
    Error,
}

/// The tries at replacing a failed Machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    /// The Machine that failed. Absent if it had vanished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_uid: Option<String>,
    /// How many have been made in a row.
    pub attempts: u32,
    /// When the last began (RFC 3339).
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// An object in the management cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// Its group and version.
    pub api_version: Text,
    /// Its kind.
    pub kind: Text,
    /// Its name.
    pub name: String,
    /// Its namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Text>,
}

/// A Node in the workload cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeReference {
    /// Always v1.
    pub api_version: Text,
    /// Always Node.
    pub kind: Text,
    /// Its name.
    pub name: String,
    /// Its UID, read from the Node itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}
