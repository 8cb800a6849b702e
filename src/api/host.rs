//! Host: rota's own record of who holds a physical host, and of the Nodes that it has been.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Text;

/// rota's record of one host. It is written before anything is created for the host and cleared once all of that is
/// gone, so two ScheduledMachines never hold the host at once. Do not edit it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rota.dev",
    version = "v1alpha1",
    kind = "Host",
    namespaced,
    doc = "rota's record of who holds a host. Do not edit it.",
    printcolumn(name = "Address", type_ = "string", json_path = ".spec.address"),
    printcolumn(name = "Held by", type_ = "string", json_path = ".spec.loan.holder"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.loan.cluster"),
    printcolumn(name = "Since", type_ = "date", json_path = ".spec.loan.since")
)]
#[serde(rename_all = "camelCase")]
pub struct HostSpec {
    /// The host's address and port. Absent when the provider picks the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The present loan. Absent while the host is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loan: Option<Loan>,
    /// The Node that the host last was in each cluster, so that one left behind is recognised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<PastNode>,
}

/// One stay of a host in a cluster, from before the first create until the last object is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loan {
    /// The ScheduledMachine that holds the host.
    pub holder: String,
    /// The cluster that the host is lent to.
    pub cluster: String,
    /// When the loan began (RFC 3339). A host is reserved for an opening up to ten seconds ahead.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// The kind of the bootstrap object.
    pub bootstrap: GroupKind,
    /// The kind of the infrastructure object.
    pub infrastructure: GroupKind,
}

/// A kind, in whichever version is served.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct GroupKind {
    /// The API group.
    pub group: Text,
    /// The kind.
    pub kind: Text,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }
}

impl std::str::FromStr for GroupKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('.')
            .map(|(kind, group)| Self::new(group, kind))
            .ok_or("write Kind.group, such as Gate.example.com")
    }
}

impl std::fmt::Display for GroupKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.kind, self.group)
    }
}

/// A Node that a Machine of ours named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastNode {
    /// Its cluster.
    pub cluster: String,
    /// Its name.
    pub name: String,
    /// The ScheduledMachine that it served.
    pub holder: String,
    /// The provider's identifier for the host.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
}
