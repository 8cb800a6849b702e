//! An API object as plain JSON, so that tests see what a user sees.

use std::ops::Deref;

use jiff::Timestamp;
use serde_json::{Value, json};

/// Index it like JSON, or read it by JSON pointer. What is absent reads as empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(pub Value);

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect()
    }

    pub fn owners(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }

    /// The owner reference that is marked as its controller.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    /// An owner reference to this object.
    pub fn as_owner(&self) -> Value {
        json!({"apiVersion": self["apiVersion"], "kind": self["kind"], "name": self.name(), "uid": self.uid()})
    }

    /// An owner reference that makes this object the controller.
    pub fn as_controller(&self) -> Value {
        let mut reference = self.as_owner();
        merge(&mut reference, &json!({"controller": true, "blockOwnerDeletion": true}));
        reference
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    /// Whether the status describes the present spec.
    pub fn is_observed(&self) -> bool {
        self["status"]["observedGeneration"] == self["metadata"]["generation"]
    }

    /// A status condition, or null.
    pub fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// Whether a condition is True.
    pub fn holds(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    /// Whether a condition is False.
    pub fn fails(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "False"
    }

    /// Whether the status holds `text` anywhere.
    pub fn reports(&self, text: &str) -> bool {
        self["status"].to_string().contains(text)
    }

    /// A Node's taints, each as `key=value:Effect` or `key:Effect`.
    pub fn taints(&self) -> Vec<String> {
        let show = |taint: &Value| {
            let part = |field: &str| taint[field].as_str().unwrap_or_default();
            let equals = if part("value").is_empty() { "" } else { "=" };
            format!("{}{equals}{}:{}", part("key"), part("value"), part("effect"))
        };
        self.items("/spec/taints").iter().map(show).collect()
    }

    pub fn has_taint(&self, taint: &str) -> bool {
        self.taints().iter().any(|present| present == taint)
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }

    /// One line, for a failure report.
    pub fn summary(&self) -> String {
        let mut value = self.0.clone();
        if let Some(metadata) = value["metadata"].as_object_mut() {
            metadata.retain(|key, _| !["managedFields", "namespace", "creationTimestamp"].contains(&key.as_str()));
        }
        value.to_string()
    }
}

/// Merges `patch` into `target`, as a JSON merge patch does.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    let mut merged = target.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, value) in fields {
        if value.is_null() {
            merged.remove(key);
        } else {
            merge(merged.entry(key).or_insert(Value::Null), value);
        }
    }
    *target = merged.into();
}
