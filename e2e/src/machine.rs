//! Builds ScheduledMachines.

use serde_json::{Value, json};

use crate::{Object, Test, object::merge, timetable};

pub struct MachineBuilder<'a> {
    test: &'a Test,
    object: Value,
}

impl<'a> MachineBuilder<'a> {
    pub(crate) fn new(test: &'a Test, name: &str, cluster: &str) -> Self {
        let template =
            |kind: crate::Kind, spec| json!({"apiVersion": kind.api_version(), "kind": kind.kind, "spec": spec});
        let object = json!({
            "apiVersion": crate::kind::SCHEDULED_MACHINE.api_version(),
            "kind": crate::kind::SCHEDULED_MACHINE.kind,
            "metadata": {"name": name},
            "spec": {
                "clusterName": cluster,
                "schedule": timetable::open(),
                "bootstrapSpec": template(test.capi.k0s_config(), json!({"version": "v1.34.1+k0s.0"})),
                "infrastructureSpec": template(test.capi.remote_machine(), json!({"port": 22, "user": "root"})),
            },
        });
        Self { test, object }.host(name)
    }

    /// Merges a patch into the whole object.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.object, &patch);
        self
    }

    /// Merges a patch into the spec.
    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    /// Replaces the timetable, as with one from [`timetable`].
    pub fn schedule(mut self, schedule: Value) -> Self {
        self.object["spec"]["schedule"] = schedule;
        self
    }

    pub fn closed(self) -> Self {
        self.schedule(timetable::closed())
    }

    /// The host that it runs on. Its address is in a domain that never resolves.
    pub fn host(self, host: &str) -> Self {
        self.spec(json!({"infrastructureSpec": {"spec": {"address": format!("{host}.invalid")}}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Each as `key=value:Effect` or `key:Effect`.
    pub fn taints(self, taints: &[&str]) -> Self {
        self.spec(json!({"nodeTaints": taints.iter().map(|text| taint(text)).collect::<Vec<_>>()}))
    }

    /// Its `gracefulShutdownTimeout` and `nodeDrainTimeout`.
    pub fn timeouts(self, graceful: &str, drain: &str) -> Self {
        self.spec(json!({"gracefulShutdownTimeout": graceful, "nodeDrainTimeout": drain}))
    }

    pub fn build(self) -> Value {
        self.object
    }

    pub async fn create(self) -> Object {
        self.test.scheduled().create(self.object).await
    }

    /// Creates it, waits until its Node is Ready, and gives the Node's name.
    pub async fn join(self) -> String {
        let test = self.test;
        test.wait_joined(self.create().await.name()).await
    }
}

/// A taint, from `key=value:Effect` or `key:Effect`.
pub fn taint(text: &str) -> Value {
    let (pair, effect) = text.rsplit_once(':').expect("a taint ends in its effect");
    match pair.split_once('=') {
        Some((key, value)) => json!({"key": key, "value": value, "effect": effect}),
        None => json!({"key": pair, "effect": effect}),
    }
}
