//! ScheduledMachine: one machine, the cluster that it is lent to, and when.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::SignedDuration;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, value::RawValue};

use super::{
    Text, host::GroupKind, schedule::MachineSchedule, status::ScheduledMachineStatus, syntax::duration_up_to,
    taint::Taint,
};
pub use super::{
    address::HostAddress,
    problem::Problem,
    schedule::Manual,
    validate::{Allowed, Valid},
};

pub const MAX_TIMEOUT_HOURS: i64 = 30 * 24;
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// The machine, its cluster and its timetable.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "5spot.finos.org",
    version = "v1alpha1",
    kind = "ScheduledMachine",
    namespaced,
    shortname = "sm",
    status = "ScheduledMachineStatus",
    doc = "A machine that joins a Cluster API cluster and leaves it again on a timetable.",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "boolean", json_path = ".status.ready"),
    printcolumn(name = "InSchedule", type_ = "boolean", json_path = ".status.inSchedule"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeRef.name"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Next change", type_ = "string", json_path = ".status.nextChange"),
    printcolumn(name = "Enabled", type_ = "boolean", json_path = ".spec.schedule.enabled", priority = 1),
    printcolumn(name = "Schedule Days", type_ = "string", json_path = ".spec.schedule.daysOfWeek", priority = 1),
    printcolumn(name = "Schedule Hours", type_ = "string", json_path = ".spec.schedule.hoursOfDay", priority = 1),
    printcolumn(name = "KillSwitch", type_ = "boolean", json_path = ".spec.killSwitch", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledMachineSpec {
    /// The Cluster API Cluster, in this namespace, that the machine joins.
    pub cluster_name: String,
    pub schedule: MachineSchedule,
    /// The bootstrap object to create for each stay, such as a K0sWorkerConfig. An edit applies at the next opening.
    pub bootstrap_spec: Template,
    /// The infrastructure object to create for each stay, such as a RemoteMachine. An edit applies at the next opening.
    pub infrastructure_spec: Template,
    /// What to put on the Machine. An edit applies at the next opening.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_template: Option<MachineTemplate>,
    /// Taints to keep on the Node. Taints that others added are left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_taints: Vec<Taint>,
    /// Higher goes first when several machines are due, and when a cluster's maxMachines leaves room for only some.
    #[serde(default = "default_priority")]
    pub priority: u8,
    /// True takes the machine out at once, without a drain, and keeps it out until this is false again.
    #[serde(default)]
    pub kill_switch: bool,
    /// Reclaims the machine when a process on the host has one of these as its name, or within its command line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kill_if_commands: Vec<String>,
    /// How long pods that run to completion may go on after the close, before they are evicted.
    #[serde(default = "default_timeout")]
    pub graceful_shutdown_timeout: Text,
    /// How long evictions may take after that, before the Machine is deleted regardless.
    #[serde(default = "default_timeout")]
    pub node_drain_timeout: Text,
    /// In or out by hand, whatever the schedule says. It expires by itself.
    #[serde(rename = "override", skip_serializing_if = "Option::is_none")]
    pub override_: Option<Override>,
    /// After a reclaim, stay out until the NextWindow (the default) or UntilResumed, by `rota resume`.
    #[serde(default, skip_serializing_if = "ReclaimHold::is_default")]
    pub reclaim_hold: ReclaimHold,
    /// The cluster's kubeconfig, for when its WorkloadCluster does not exist yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret_ref: Option<SecretRef>,
}

fn default_priority() -> u8 {
    50
}

fn default_timeout() -> Text {
    format!("{}m", DEFAULT_TIMEOUT.as_mins()).into()
}

/// A provider's object, to be created under the ScheduledMachine's own name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// Its group and version.
    pub api_version: Text,
    /// Its kind.
    pub kind: Text,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// Its spec, which is passed on as it is.
    pub spec: RawJson,
}

impl Template {
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }
}

/// Labels and annotations for the object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    /// Labels to put on it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to put on it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineTemplate {
    /// Labels for the Machine.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Machine.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    /// The Machine's Kubernetes version, such as v1.34.1. kubeadm cannot join without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The Machine's failure domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    /// True keeps the machine in, false keeps it out.
    pub active: bool,
    /// When the schedule decides again (RFC 3339).
    pub until: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum ReclaimHold {
    #[default]
    NextWindow,
    UntilResumed,
}

impl ReclaimHold {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// A Secret in this namespace.
    pub name: String,
    /// The key that holds the kubeconfig. The default is the first of the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// A JSON object kept as compact text with sorted keys, which takes a fraction of the memory of a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct RawJson(Text);

impl RawJson {
    pub fn get(&self) -> &str {
        &self.0
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut value = Value::deserialize(deserializer)?;
        value.sort_all_objects();
        Ok(Self(value.to_string().into()))
    }
}

impl JsonSchema for RawJson {
    fn schema_name() -> Cow<'static, str> {
        "RawJson".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// The two waits of a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub graceful: SignedDuration,
    pub drain: SignedDuration,
}

impl ScheduledMachineSpec {
    /// An invalid timeout reads as the default, since a machine with an invalid spec must still be able to leave.
    pub fn timeouts(&self) -> Timeouts {
        let read = |text| duration_up_to(text, MAX_TIMEOUT_HOURS).unwrap_or(DEFAULT_TIMEOUT);
        Timeouts { graceful: read(&self.graceful_shutdown_timeout), drain: read(&self.node_drain_timeout) }
    }

    /// The host that the infrastructure object names. Absent when the provider picks one.
    pub fn host(&self) -> Option<HostAddress> {
        HostAddress::in_spec(self.infrastructure_spec.spec.get())
    }
}
