//! Builds pods for the stand-in kubelet to run.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Object, Objects, object::merge, stand_in::STOPS_AFTER};

pub struct PodBuilder {
    pods: Objects,
    object: Value,
}

impl PodBuilder {
    pub(crate) fn new(pods: Objects, name: &str, node: &str) -> Self {
        let object = json!({
            "metadata": {"name": name, "labels": {"app": name}},
            "spec": {
                "nodeName": node,
                "automountServiceAccountToken": false,
                "containers": [{"name": "main", "image": "example.invalid/work"}],
            },
        });
        Self { pods, object }
    }

    /// Merges a patch into the whole object.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.object, &patch);
        self
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Runs to completion, which comes when the test sets its phase to Succeeded.
    pub fn batch(self) -> Self {
        self.with(json!({"spec": {"restartPolicy": "Never"}}))
    }

    /// Controlled by this object, such as a DaemonSet.
    pub fn owned_by(self, owner: &Object) -> Self {
        self.with(json!({"metadata": {"ownerReferences": [owner.as_controller()]}}))
    }

    /// Takes this long to end once deleted, or its grace period if that is shorter.
    pub fn stops_after(self, delay: Duration) -> Self {
        self.with(json!({"metadata": {"annotations": {STOPS_AFTER: delay.as_secs_f64().to_string()}}}))
    }

    pub async fn create(self) -> Object {
        self.pods.create(self.object).await
    }

    /// Creates it and waits until it is Ready.
    pub async fn run(self) -> Object {
        let pods = self.pods.clone();
        pods.wait(self.create().await.name(), "to run", |pod| pod.holds("Ready")).await
    }
}
