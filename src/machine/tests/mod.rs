//! The pure half of the reconciler: facts go in, and the plan is checked.

mod draining;
mod joining;
mod leaving;
mod precedence;
mod replacing;
mod reserving;
mod stored;
mod tainting;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    Reason,
    capi::{ClusterState, Machine},
    decide::decide,
    facts::{Due, Facts, Host, Reach, Timed},
    memo::{Lookup, Memo},
    plan::Plan,
    pod::Pod,
    scheduled::Scheduled,
    status,
};
use crate::{
    api::{host::HostSpec, scheduled_machine::Allowed, status::Phase},
    fleet::{Node, Object, Wire},
    shard::ShardId,
};

/// Applies `patch` to `base` as a JSON merge patch would.
fn merged(mut base: Value, patch: &Value) -> Value {
    let Value::Object(fields) = patch else { return patch.clone() };
    for (name, value) in fields {
        base[name] = merged(base[name].take(), value);
    }
    if let Some(fields) = base.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    base
}

fn kept<T>(base: Value, patch: &Value, project: impl Fn(&Wire) -> T) -> Arc<Object<T>> {
    let wire: Wire = serde_json::from_str(&merged(base, patch).to_string()).unwrap();
    Arc::new(wire.keep(project(&wire)))
}

/// A time on Monday 4 January 2027, in UTC.
fn at(time: &str) -> Timestamp {
    format!("2027-01-04T{time}Z").parse().unwrap()
}

/// A machine that is due in from 09:00 to 17:00, with five minutes for each of its two waits.
fn scheduled(patch: &Value) -> Arc<Object<Scheduled>> {
    let template = |group, kind, spec| json!({"apiVersion": format!("{group}.cluster.x-k8s.io/v1beta1"), "kind": kind, "spec": spec});
    let base = json!({
        "metadata": {
            "namespace": "desks", "name": "desk", "uid": "owner", "generation": 1,
            "labels": {"rota.dev/shard": "0"}, "finalizers": ["5spot.finos.org/scheduledmachine"],
        },
        "spec": {
            "clusterName": "batch",
            "schedule": {"hoursOfDay": ["09:00-17:00"]},
            "bootstrapSpec": template("bootstrap", "K0sWorkerConfig", json!({})),
            "infrastructureSpec": template("infrastructure", "RemoteMachine", json!({"address": "192.0.2.7"})),
        },
    });
    kept(base, patch, |wire| Scheduled::project(wire, &Allowed::default()))
}

fn machine(object: &Scheduled, patch: &Value) -> Arc<Object<Machine>> {
    let base = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "metadata": {
            "namespace": "desks", "name": "desk", "uid": "first", "creationTimestamp": at("09:00:00"),
            "labels": {"rota.dev/shard": "0"}, "annotations": {"rota.dev/template": object.template},
        },
        "spec": {
            "clusterName": "batch",
            "deletion": {"nodeDrainTimeoutSeconds": 300, "nodeVolumeDetachTimeoutSeconds": 300},
        },
        "status": {"nodeRef": {"name": "node"}},
    });
    kept(base, patch, Machine::project)
}

fn node(patch: &Value) -> Arc<Object<Node>> {
    let base = json!({"metadata": {"name": "node"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    kept(base, patch, Node::project)
}

fn cordoned() -> Arc<Object<Node>> {
    node(&json!({"metadata": {"annotations": {"rota.dev/cordoned": "true"}}, "spec": {"unschedulable": true}}))
}

fn pod(name: &str, patch: &Value) -> Arc<Object<Pod>> {
    kept(json!({"metadata": {"namespace": "apps", "name": name, "uid": name}}), patch, Pod::project)
}

fn lent_to(holder: &str, object: &Scheduled) -> Host {
    let kind = |group, kind| json!({"group": format!("{group}.cluster.x-k8s.io"), "kind": kind});
    let base = json!({
        "metadata": {"namespace": "desks", "name": object.host.name},
        "spec": {
            "loan": {
                "holder": holder, "cluster": "batch", "since": at("09:00:00"),
                "bootstrap": kind("bootstrap", "K0sWorkerConfig"),
                "infrastructure": kind("infrastructure", "RemoteMachine"),
            },
            "nodes": [{"cluster": "batch", "name": "node", "holder": holder}],
        },
    });
    kept(base, &json!({}), Wire::spec::<HostSpec>)
}

/// One machine's facts and memo, to be changed and decided on again and again.
struct Scene {
    facts: Facts,
    memo: Memo,
}

impl Scene {
    /// A machine that is wholly out.
    fn out(patch: Value) -> Self {
        let object = scheduled(&patch);
        let facts = Facts {
            agent: Default::default(),
            now: at("00:00:00"),
            cluster: object.cluster.clone(),
            object,
            shard: ShardId::FIRST,
            home: ShardId::FIRST,
            due: Due::Unsettled,
            machine: None,
            host: None,
            held: None,
            past_hosts: Vec::new(),
            deleted_host: None,
            host_unchecked: false,
            capi: ClusterState::Running,
            paused: false,
            limited: false,
            room: true,
            turn: true,
            join_timeout: SignedDuration::from_mins(20),
            reach: Reach::Up,
            secret: None,
            node: None,
            pods: None,
            had_node: false,
            leftover: None,
        };
        Self { facts, memo: Memo { lookup: Lookup::Absent, checked_since_deletion: true, ..Memo::default() } }
    }

    /// A machine that joined at 09:00 and has a Ready Node.
    fn running(patch: Value) -> Self {
        let mut scene = Self::out(patch);
        scene.hold_host();
        scene.set_machine(json!({}));
        scene.facts.cluster = scene.facts.machine.as_ref().unwrap().cluster.clone();
        scene.facts.node = Some(node(&json!({})));
        scene
    }

    fn hold_host(&mut self) {
        self.facts.held = Some(lent_to("desk", &self.facts.object));
        self.facts.host = self.facts.held.clone();
    }

    fn set_machine(&mut self, patch: Value) {
        self.facts.machine = Some(machine(&self.facts.object, &patch));
    }

    fn edit(&mut self, patch: Value) {
        self.facts.object = scheduled(&patch);
    }

    /// The Machine is gone, and a live read has said so.
    fn lose_machine(&mut self) {
        (self.facts.machine, self.facts.node, self.memo.lookup) = (None, None, Lookup::Absent);
    }

    fn plan(&mut self, time: &str) -> Plan {
        let (object, now) = (&self.facts.object, at(time));
        self.facts.now = now;
        self.facts.due = match &object.checked.0 {
            Ok(valid) => {
                let presence = valid.timing.as_ref().unwrap().resolve(&object.key, false, |_| None).unwrap();
                let moment = presence.at(now, valid.override_);
                Due::Known(Box::new(Timed { presence, moment, gate_shut: false, expiry: None }))
            }
            Err(why) => Due::Unusable(Reason::SpecInvalid, why.clone()),
        };
        decide(&self.facts, &mut self.memo)
    }

    /// The names of the steps, management first, then a bar, then those on the Node.
    fn steps(&mut self, time: &str) -> String {
        let plan = self.plan(time);
        let names = plan.steps.iter().map(|(_, step)| step.into()).chain(["|"]);
        names.chain(plan.node_steps.iter().map(|(_, step)| step.into())).collect::<Vec<&str>>().join(" ")
    }

    fn summary(&mut self, time: &str) -> (Phase, Reason) {
        let plan = self.plan(time);
        status::summary(&self.facts, &plan)
    }
}
