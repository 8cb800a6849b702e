//! ChangeWindow: changes and admission rules that follow a timetable.

mod compile;
mod functions;
mod pattern;
pub mod status;
pub mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use compile::{Action, Compiled, Period, Rule, Step, Target, Verdict};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
pub use pattern::{Glob, KindPattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use status::ChangeWindowStatus;

/// The most hours in a schedule's duration, or in a warning's notice.
pub const MAX_HOURS: i64 = 168;

/// When the window is open, what it concerns, and what happens then.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "addons.projectcapsule.dev",
    version = "v1alpha1",
    kind = "ChangeWindow",
    shortname = "cw",
    status = "ChangeWindowStatus",
    doc = "Changes objects, or refuses changes to them, on a timetable.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Active", type_ = "boolean", json_path = ".status.active"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextTransition"),
    printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pendingResources"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ChangeWindowSpec {
    /// The window is open whenever one of these is.
    pub schedules: Vec<WindowSchedule>,
    /// The WorkloadClusters to act on, among those in the inventory namespaces. Absent, it is the management cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
    /// A namespace counts if any of these matches it. Required unless every target is a Node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_selectors: Vec<LabelSelector>,
    /// The sets of objects that actions and rules name.
    pub targets: Vec<TargetSpec>,
    /// Whom actions read and write as, in each cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<Account>,
    /// Changes to make when the window opens and closes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ActionSpec>,
    /// Requests to refuse.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admission: Vec<Denial>,
    /// Holds the warnings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
}

/// Open time that recurs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WindowSchedule {
    /// Its name, unique in the list.
    pub name: String,
    /// When it opens, in five fields.
    pub cron: String,
    /// How long it stays open, in elapsed time: a Go duration of at most 168h.
    pub duration: String,
    /// The IANA time zone of the cron.
    #[serde(default = "utc")]
    pub time_zone: String,
}

fn utc() -> String {
    "UTC".into()
}

/// Objects, by kind and labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetSpec {
    /// What actions and rules call it.
    pub name: String,
    /// A group and version such as apps/v1. Rules also take a group alone, and * within either. The default is v1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// A namespaced kind, or for rules Node. Rules also take *, as in *Set.
    pub kind: String,
    /// The objects' labels. The default is every object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

/// A service account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

pub fn account_user(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

/// A change to each of some objects, and how it is undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActionSpec {
    /// Its name, unique in the list.
    pub name: String,
    /// The names of its targets.
    pub targets: Vec<String>,
    /// Values to read before anything changes. Templates have each as .captured.NAME.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capture: BTreeMap<String, Capture>,
    /// What to do when the window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_start: Option<StepSpec>,
    /// What to do when it closes, or is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_end: Option<StepSpec>,
}

/// Where a value is read from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capture {
    /// A JSON pointer, such as /spec/replicas.
    pub path: String,
    /// A subresource such as scale. The default is the object itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
}

/// One write to an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepSpec {
    /// A server-side apply.
    pub apply: Apply,
}

/// A server-side apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Apply {
    /// A Go template of the fields to set, in YAML or JSON.
    pub template: String,
    /// A subresource such as scale. The default is the object itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    /// Whether to take the fields over from other field managers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force: Option<bool>,
}

/// Requests to refuse.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    #[serde(flatten)]
    pub requests: Requests,
    /// Whether they are refused while the window is open or while it is closed.
    #[serde(default)]
    pub when: DenyWhen,
    /// Deny is the only action.
    #[serde(default)]
    pub action: DenyAction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DenyWhen {
    #[default]
    Active,
    Inactive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DenyAction {
    #[default]
    Deny,
}

/// Holds the warnings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Config {
    /// Holds the warnings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<AdmissionConfig>,
}

/// Holds the warnings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AdmissionConfig {
    /// Requests to answer with a warning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// Requests to answer with a warning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    #[serde(flatten)]
    pub requests: Requests,
    /// When the warning is given.
    pub when: WarnWhen,
    /// How long before the start or the end: a Go duration of at most 168h. Not for Active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WarnWhen {
    BeforeStart,
    Active,
    BeforeEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requests {
    /// Its name, unique in the list.
    pub name: String,
    /// The names of its targets.
    pub targets: Vec<String>,
    /// The operations that it concerns.
    pub operations: Vec<Operation>,
    /// "" is the object itself, which is the default, and "*" is every subresource.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subresources: Vec<String>,
    /// Whose requests it concerns. The default is everyone's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<Audience>,
    /// CEL over object, oldObject, request and namespaceObject. All must be true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<MatchCondition>,
    /// A Go template of what the sender is told.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

/// Senders of requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Audience {
    /// Any of these. The default is everyone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<Subject>,
    /// None of these, even if included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<Subject>,
}

/// A user, group or service account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    /// Which of the three it is.
    pub kind: SubjectKind,
    /// Its exact name.
    pub name: String,
    /// The namespace of a service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

/// A test of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MatchCondition {
    /// Its name, unique in the list.
    pub name: String,
    /// CEL that gives a boolean.
    pub expression: String,
}
