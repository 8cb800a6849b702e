//! The objects and patches that are sent to the management cluster. Pure.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::{Resource, api::ApiResource};
use serde_json::{Value, json};

use super::{
    Reason,
    capi::Machine,
    facts::{self, Facts},
    scheduled::Scheduled,
    step::Step,
};
use crate::{
    api::{
        ClusterKey, Text,
        condition::whole_seconds,
        host::{Host, HostSpec, Loan, PastNode},
        names::{self, capi},
        scheduled_machine::{ScheduledMachine, ScheduledMachineSpec, Template},
    },
    fleet::Object,
    shard::ShardId,
};

pub fn loan(object: &Object<Scheduled>, spec: &ScheduledMachineSpec, since: Timestamp) -> Loan {
    Loan {
        holder: object.key.name.to_string(),
        cluster: spec.cluster_name.clone(),
        since: whole_seconds(since),
        bootstrap: spec.bootstrap_spec.group_kind(),
        infrastructure: spec.infrastructure_spec.group_kind(),
    }
}

/// Whether the loan that is open is the one that the present spec would open.
pub fn is_loan_for_spec(facts: &Facts) -> bool {
    let (Some(held), Some(open), Some(spec)) = (&facts.held, facts.loan(), &facts.object.spec) else { return false };
    held.key == facts.object.host && *open == loan(&facts.object, spec, open.since)
}

/// Marks the bootstrap and infrastructure objects of one loan, so that those of an earlier one are never reused.
pub fn loan_mark(object: &Scheduled, loan: &Loan) -> String {
    format!("{}-{}", loan.since.as_second(), object.template)
}

/// The write, if any, that makes the Host record agree with a running Machine.
pub fn claim(facts: &Facts, machine: &Machine) -> Option<Step> {
    let object = &facts.object;
    let host = facts.held.as_ref().or(facts.host.as_ref());
    let mut record = record(object, host);
    if record.loan.is_none() {
        record.loan = Some(Loan {
            holder: object.key.name.to_string(),
            cluster: machine.cluster.name().to_owned(),
            since: machine.created,
            bootstrap: machine.bootstrap.clone()?,
            infrastructure: machine.infrastructure.clone()?,
        });
    } else if facts.held.is_none() {
        return None;
    }
    if let Some(name) = &machine.node {
        let node = PastNode {
            cluster: machine.cluster.name().to_owned(),
            name: name.clone(),
            holder: object.key.name.to_string(),
            provider_id: machine.provider_id.clone(),
        };
        match record.nodes.iter_mut().find(|past| past.cluster == node.cluster) {
            Some(past) => *past = node,
            None => record.nodes.push(node),
        }
    }
    host.is_none_or(|host| host.body != record).then(|| Step::Claim { host: host.cloned(), record })
}

/// The record of a host that is free, or has none yet, with `loan` in it.
pub fn lent(object: &Scheduled, host: Option<&facts::Host>, loan: Loan) -> HostSpec {
    HostSpec { loan: Some(loan), ..record(object, host) }
}

fn record(object: &Scheduled, host: Option<&facts::Host>) -> HostSpec {
    let blank = || HostSpec { address: object.address.as_ref().map(ToString::to_string), ..HostSpec::default() };
    host.map_or_else(blank, |host| host.body.clone())
}

/// A bootstrap or infrastructure object. Cluster API makes the Machine its controller, so we are a plain owner.
///
/// The Host record is an owner too. It outlives a foreground deletion of the other two, which would otherwise have the
/// garbage collector reset the host at once, with its pods still on it.
pub fn child(
    object: &Object<Scheduled>,
    template: &Template,
    host: &Object<HostSpec>,
    loan: &Loan,
) -> impl serde::Serialize + use<> {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Child {
        api_version: Text,
        kind: Text,
        metadata: Value,
        spec: crate::api::scheduled_machine::RawJson,
    }
    let mut metadata = metadata(object, &loan.cluster, &template.metadata.labels, &template.metadata.annotations);
    metadata["annotations"][names::LOAN] = loan_mark(object, loan).into();
    metadata["ownerReferences"] = json!([owner::<ScheduledMachine, _>(object), owner::<Host, _>(host)]);
    let Template { api_version, kind, spec, .. } = template.clone();
    Child { api_version, kind, metadata, spec }
}

/// `kinds` are those of the Machine, the bootstrap object and the infrastructure object.
pub fn machine(object: &Object<Scheduled>, cluster: &ClusterKey, shard: ShardId, kinds: [&ApiResource; 3]) -> Value {
    let [own, bootstrap, infrastructure] = kinds;
    let template = object.spec.as_ref().and_then(|spec| spec.machine_template.clone());
    let template = template.filter(|_| object.checked.0.is_ok()).unwrap_or_default();
    let mut metadata = metadata(object, cluster.name(), &template.labels, &template.annotations);
    metadata["labels"][names::SHARD] = shard.to_string().into();
    metadata["annotations"][names::TEMPLATE] = object.template.as_str().into();
    // Without this, a Machine deleted before Cluster API has seen it would vanish with no teardown.
    metadata["finalizers"] = json!([capi::MACHINE_FINALIZER]);
    metadata["ownerReferences"][0]["controller"] = true.into();
    metadata["ownerReferences"][0]["blockOwnerDeletion"] = true.into();

    let (name, namespace) = (&object.key.name, &object.key.namespace);
    let reference = |to: &ApiResource| match is_v1beta1(&own.api_version) {
        true => json!({"apiVersion": to.api_version, "kind": to.kind, "name": name, "namespace": namespace}),
        false => json!({"apiGroup": to.group, "kind": to.kind, "name": name}),
    };
    let mut spec = timeouts(object, &own.api_version);
    spec["clusterName"] = cluster.name().into();
    spec["bootstrap"] = json!({"configRef": reference(bootstrap)});
    spec["infrastructureRef"] = reference(infrastructure);
    for (field, value) in [("version", template.version), ("failureDomain", template.failure_domain)] {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            spec[field] = value.into();
        }
    }
    json!({"apiVersion": own.api_version, "kind": own.kind, "metadata": metadata, "spec": spec})
}

/// The patch, if any, that takes a Machine over or brings its label and timeouts up to date.
pub fn alignment(object: &Scheduled, machine: &Machine, shard: ShardId) -> Option<Value> {
    let timely = machine.timeouts == [Some(timeout_seconds(object)); 2];
    if timely && machine.shard == Some(shard) && machine.template.is_some() {
        return None;
    }
    let mut patch = json!({
        "metadata": {"labels": {names::SHARD: shard.to_string()}},
        "spec": timeouts(object, &machine.api_version),
    });
    if machine.template.is_none() {
        patch["metadata"]["annotations"] = json!({names::TEMPLATE: object.template, names::ADOPTED: "true"});
    }
    Some(patch)
}

/// The annotations that make Cluster API skip its drain and its wait for volumes.
pub fn hurry(reason: Reason) -> BTreeMap<&'static str, String> {
    [
        (names::REMOVED_FOR, reason.to_string()),
        (capi::SKIP_DRAIN, "true".into()),
        (capi::SKIP_VOLUME_WAIT, "true".into()),
    ]
    .into()
}

pub fn event(object: &Object<Scheduled>, id: &str, reason: Reason, message: &str, now: Timestamp) -> Value {
    let now = whole_seconds(now);
    let mut subject = owner::<ScheduledMachine, _>(object);
    subject["namespace"] = (*object.key.namespace).into();
    json!({
        "metadata": {"name": format!("{:.200}.{id}", object.key.name)},
        "involvedObject": subject,
        "type": if reason.is_warning() { "Warning" } else { "Normal" },
        "reason": reason.to_string(),
        "message": format!("{message:.1000}"),
        "source": {"component": names::MANAGER},
        "reportingComponent": names::MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

type Strings = BTreeMap<String, String>;

fn metadata(object: &Object<Scheduled>, cluster: &str, labels: &Strings, annotations: &Strings) -> Value {
    let mut metadata = json!({"name": object.key.name, "labels": labels, "annotations": annotations, "ownerReferences": [owner::<ScheduledMachine, _>(object)]});
    metadata["labels"][names::SCHEDULED_MACHINE] = (*object.key.name).into();
    metadata["labels"][capi::CLUSTER_NAME] = cluster.into();
    metadata
}

fn owner<K: Resource<DynamicType = ()>, T>(object: &Object<T>) -> Value {
    let (api_version, kind) = (K::api_version(&()), K::kind(&()));
    json!({"apiVersion": api_version, "kind": kind, "name": object.key.name, "uid": object.uid})
}

fn timeouts(object: &Scheduled, api_version: &str) -> Value {
    let seconds = timeout_seconds(object);
    match is_v1beta1(api_version) {
        true => json!({"nodeDrainTimeout": format!("{seconds}s"), "nodeVolumeDetachTimeout": format!("{seconds}s")}),
        false => json!({"deletion": {"nodeDrainTimeoutSeconds": seconds, "nodeVolumeDetachTimeoutSeconds": seconds}}),
    }
}

/// To Cluster API, zero means forever.
fn timeout_seconds(object: &Scheduled) -> i64 {
    object.timeouts.drain.as_secs().max(1)
}

fn is_v1beta1(api_version: &str) -> bool {
    api_version.ends_with("/v1beta1")
}
