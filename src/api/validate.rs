//! The rules that a ScheduledMachine must meet before anything is created for it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    condition::whole_seconds,
    host::GroupKind,
    names::{self, capi},
    problem::{Problem, Problems},
    schedule::{MachineSchedule, Manual, ScheduleSpec, Timing},
    scheduled_machine::{MAX_TIMEOUT_HOURS, Override, ScheduledMachineSpec, Template},
    syntax::{duration_up_to, label_value, no_longer_than, object_name, period_up_to, qualified_name},
    taint::Taint,
    workload_cluster::WorkloadClusterSpec,
};

/// The longest name of a machine or cluster, since both become label values.
pub(super) const MAX_NAME: usize = 63;
pub(super) const MAX_TAINTS: usize = 64;
pub(super) const MAX_COMMANDS: usize = 100;
pub(super) const MAX_COMMAND: usize = 256;

pub(super) const RESERVED_TAINT_PREFIXES: [&str; 5] =
    ["5spot.finos.org/", "rota.dev/", "kubernetes.io/", "node.kubernetes.io/", "node-role.kubernetes.io/"];

/// Labels by which rota or Cluster API tell whose an object is.
pub(super) const RESERVED_LABELS: [&str; 7] = [
    names::SHARD,
    names::SCHEDULED_MACHINE,
    capi::CLUSTER_NAME,
    "cluster.x-k8s.io/control-plane",
    "cluster.x-k8s.io/control-plane-name",
    "cluster.x-k8s.io/set-name",
    "cluster.x-k8s.io/pool-name",
];

/// Annotations that hold rota's records, or that would stop Cluster API from tearing a machine down.
pub(super) const RESERVED_ANNOTATIONS: [&str; 6] =
    [names::TEMPLATE, names::ADOPTED, names::REMOVED_FOR, names::LOAN, capi::PAUSED, capi::DELETE_FOR_MOVE];

/// What the operator lets a ScheduledMachine name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowed {
    /// The API groups of bootstrap and infrastructure objects.
    pub provider_groups: Vec<String>,
    /// API groups whose every kind may be a gate.
    pub gate_groups: Vec<String>,
    /// Other kinds that may be a gate.
    pub gate_kinds: Vec<GroupKind>,
}

impl Default for Allowed {
    fn default() -> Self {
        let providers = ["bootstrap.cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io", "k0smotron.io"];
        Self {
            provider_groups: providers.map(String::from).into(),
            gate_groups: vec!["spotschedules.5spot.finos.org".to_owned()],
            gate_kinds: vec![GroupKind::new("addons.projectcapsule.dev", "ChangeWindow")],
        }
    }
}

impl Allowed {
    /// The defaults and these.
    pub fn extended(provider_groups: &[String], gate_kinds: &[GroupKind]) -> Self {
        let mut allowed = Self::default();
        allowed.provider_groups.extend_from_slice(provider_groups);
        allowed.gate_kinds.extend_from_slice(gate_kinds);
        allowed
    }
}

/// The parsed parts of a valid spec.
#[derive(Clone, Debug)]
pub struct Valid {
    /// Absent when `schedule.ref` names a shared Schedule.
    pub timing: Option<Arc<Timing>>,
    pub override_: Option<Manual>,
}

impl ScheduledMachineSpec {
    /// Checks the spec of the object called `name`, and reports every problem.
    pub fn validate(&self, name: &str, allowed: &Allowed) -> Result<Valid, Vec<Problem>> {
        let mut problems = Problems::default();
        for (field, name) in [("metadata.name", name), ("spec.clusterName", &self.cluster_name)] {
            problems.take(field, no_longer_than(name, MAX_NAME).and_then(object_name));
        }
        let timing = schedule(&self.schedule, allowed, &mut problems);
        template("spec.bootstrapSpec", &self.bootstrap_spec, allowed, &mut problems);
        template("spec.infrastructureSpec", &self.infrastructure_spec, allowed, &mut problems);
        if let Some(machine) = &self.machine_template {
            metadata("spec.machineTemplate", &machine.labels, &machine.annotations, &mut problems);
        }
        taints(&self.node_taints, &mut problems);
        let commands = problems.at_most("spec.killIfCommands", &self.kill_if_commands, MAX_COMMANDS);
        for (i, command) in commands.iter().enumerate() {
            problems.take(format_args!("spec.killIfCommands[{i}]"), no_longer_than(command, MAX_COMMAND));
            if command.trim().is_empty() {
                problems.add(format_args!("spec.killIfCommands[{i}]"), "is blank, and would match every process");
            }
        }
        for (field, text) in [
            ("spec.gracefulShutdownTimeout", &self.graceful_shutdown_timeout),
            ("spec.nodeDrainTimeout", &self.node_drain_timeout),
        ] {
            problems.take(field, duration_up_to(text, MAX_TIMEOUT_HOURS));
        }
        if let Some(secret) = &self.kubeconfig_secret_ref {
            problems.take("spec.kubeconfigSecretRef.name", object_name(&secret.name));
            problems.take("spec.kubeconfigSecretRef.key", secret.key.as_deref().map_or(Ok(()), secret_key));
        }
        let override_ = self.override_.as_ref().and_then(|set| problems.take("spec.override.until", set.manual()));
        problems.finish(Valid { timing, override_ })
    }
}

impl WorkloadClusterSpec {
    pub fn validate(&self) -> Result<(), Vec<Problem>> {
        let mut problems = Problems::default();
        problems.take("spec.kubeConfigSecret", self.kube_config_secret.as_deref().map_or(Ok(()), object_name));
        problems.take("spec.kubeConfigSecretKey", self.kube_config_secret_key.as_deref().map_or(Ok(()), secret_key));
        if let Some(interval) = &self.interval {
            problems.take("spec.interval", period_up_to(interval, MAX_TIMEOUT_HOURS));
        }
        problems.finish(())
    }
}

impl Override {
    pub fn manual(&self) -> Result<Manual, String> {
        // The parser also knows shorter forms of ISO 8601, which the API server refuses.
        let text = self.until.as_bytes();
        let rfc_3339 = matches!(text.get(10..17), Some([b'T' | b't', _, _, b':', _, _, b':']))
            && matches!(text, [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]);
        let until = self.until.parse::<Timestamp>().ok().filter(|_| rfc_3339).map(whole_seconds);
        let until = until.ok_or_else(|| format!("{:?} is not a time such as 2027-01-09T18:00:00Z", self.until))?;
        Ok(Manual { active: self.active, until })
    }
}

fn schedule(schedule: &MachineSchedule, allowed: &Allowed, problems: &mut Problems) -> Option<Arc<Timing>> {
    if let Some(gate) = &schedule.gate_ref {
        let kind = GroupKind::of(&gate.api_version, &gate.kind);
        if !allowed.gate_groups.iter().any(|group| kind.group == group.as_str()) && !allowed.gate_kinds.contains(&kind)
        {
            let message = format_args!("{:?} may not be a gate; the flag --gate-kinds allows more", kind.to_string());
            problems.add("spec.schedule.gateRef.kind", message);
        }
        type_names("spec.schedule.gateRef", &gate.api_version, &gate.kind, problems);
        problems.take("spec.schedule.gateRef.name", object_name(&gate.name));
    }
    let Some(shared) = &schedule.reference else {
        return Some(Arc::new(schedule.times.compile_at("spec.schedule", problems)));
    };
    problems.take("spec.schedule.ref.name", object_name(&shared.name));
    if schedule.times != ScheduleSpec::default() {
        problems.add("spec.schedule.ref", REF_STANDS_ALONE);
    }
    None
}

pub(super) const REF_STANDS_ALONE: &str =
    "the Schedule gives the days, hours, zone, windows, cron, exceptions and margins, so remove those from here";

fn template(at: &str, template: &Template, allowed: &Allowed, problems: &mut Problems) {
    let group = template.group_kind().group;
    if !allowed.provider_groups.iter().any(|allowed| *allowed == *group) {
        let groups = allowed.provider_groups.join(", ");
        let message =
            format_args!("the group {group:?} is not one of {groups}; the flag --provider-groups allows more");
        problems.add(format_args!("{at}.apiVersion"), message);
    }
    type_names(at, &template.api_version, &template.kind, problems);
    metadata(&format!("{at}.metadata"), &template.metadata.labels, &template.metadata.annotations, problems);
}

/// The version and kind end up in request paths, so they must be plain words.
fn type_names(at: &str, api_version: &str, kind: &str, problems: &mut Problems) {
    let plain = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !plain(api_version.split_once('/').map_or(api_version, |(_, version)| version)) {
        problems.add(format_args!("{at}.apiVersion"), format_args!("{api_version:?} is not a group/version"));
    }
    if !plain(kind) {
        problems.add(format_args!("{at}.kind"), format_args!("{kind:?} is not a kind"));
    }
}

fn metadata(
    at: &str,
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
    problems: &mut Problems,
) {
    let free = |key: &str, reserved: &[&str]| match reserved.contains(&key) {
        true => Err(format!("{key} is reserved for rota and Cluster API")),
        false => Ok(()),
    };
    for (key, value) in labels {
        let valid = qualified_name(key).and(free(key, &RESERVED_LABELS)).and(label_value(value));
        problems.take(format_args!("{at}.labels[{}]", key.escape_debug()), valid);
    }
    for key in annotations.keys() {
        let valid = qualified_name(&key.to_ascii_lowercase()).and(free(key, &RESERVED_ANNOTATIONS));
        problems.take(format_args!("{at}.annotations[{}]", key.escape_debug()), valid);
    }
}

fn taints(taints: &[Taint], problems: &mut Problems) {
    for (i, Taint { key, value, effect }) in problems.at_most("spec.nodeTaints", taints, MAX_TAINTS).iter().enumerate()
    {
        problems.take(format_args!("spec.nodeTaints[{i}].key"), qualified_name(key));
        if let Some(prefix) = RESERVED_TAINT_PREFIXES.iter().find(|prefix| key.starts_with(*prefix)) {
            problems.add(format_args!("spec.nodeTaints[{i}].key"), format_args!("the prefix {prefix} is reserved"));
        }
        problems.take(format_args!("spec.nodeTaints[{i}].value"), label_value(value.as_deref().unwrap_or_default()));
        if let Some(first) = taints[..i].iter().position(|other| other.key == *key && other.effect == *effect) {
            let message = format_args!("has the same key and effect as nodeTaints[{first}]");
            problems.add(format_args!("spec.nodeTaints[{i}]"), message);
        }
    }
}

fn secret_key(key: &str) -> Result<(), String> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let valid = !no_longer_than(key, 253)?.is_empty() && key.bytes().all(plain);
    valid.then_some(()).ok_or_else(|| format!("{key:?} is not a key of a Secret"))
}
