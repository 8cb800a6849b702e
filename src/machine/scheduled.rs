//! What is kept of a ScheduledMachine, with its spec already validated.

use std::sync::Arc;

use jiff::SignedDuration;
use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::{
    api::{
        ClusterKey, ObjectKey,
        hold::Hold,
        names,
        problem::summarise,
        scheduled_machine::{Allowed, HostAddress, Manual, ScheduledMachineSpec, Timeouts, Valid},
        status::ScheduledMachineStatus,
    },
    fleet::Wire,
    shard::ShardId,
};

#[derive(Debug, PartialEq)]
pub struct Scheduled {
    pub generation: i64,
    pub shard: Option<ShardId>,
    pub group: Option<Arc<str>>,
    pub finalizers: Vec<String>,
    /// `clusterctl move` is deleting this copy.
    pub moving: bool,
    pub hold: Option<Hold>,
    /// The cluster that the spec names. The Machine may still be in another.
    pub cluster: ClusterKey,
    pub kill_switch: bool,
    /// Absent if it does not decode.
    pub spec: Option<ScheduledMachineSpec>,
    pub checked: Checked,
    pub timeouts: Timeouts,
    pub address: Option<HostAddress>,
    /// The Host record for the host that the spec names.
    pub host: ObjectKey,
    /// A digest of the parts of the spec that apply only at an opening.
    pub template: String,
    pub status: ScheduledMachineStatus,
}

/// The outcome of validation. It follows from the spec, so it never makes two objects differ.
#[derive(Debug)]
pub struct Checked(pub Result<Valid, String>);

impl PartialEq for Checked {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Scheduled {
    pub fn project(wire: &Wire, allowed: &Allowed) -> Self {
        /// Enough to take a machine out when the rest does not decode.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Essentials {
            cluster_name: String,
            kill_switch: bool,
        }
        let key = wire.key();
        let decoded = wire.try_spec::<ScheduledMachineSpec>();
        let (essentials, checked) = match &decoded {
            Ok(spec) => (
                Essentials { cluster_name: spec.cluster_name.clone(), kill_switch: spec.kill_switch },
                spec.validate(&key.name, allowed).map_err(|problems| summarise(&problems)),
            ),
            Err(error) => (wire.spec(), Err(format!("spec: {error:.500}"))),
        };
        let spec = decoded.ok();
        let address = spec.as_ref().and_then(ScheduledMachineSpec::host);
        let five_minutes = SignedDuration::from_mins(5);
        Self {
            generation: wire.metadata.generation.unwrap_or_default(),
            shard: shard_label(wire),
            group: wire.label(names::GROUP).map(Arc::from),
            finalizers: wire.finalizers().to_vec(),
            moving: wire.annotation(names::capi::DELETE_FOR_MOVE).is_some(),
            hold: wire.annotation(names::HOLD).map(Hold::read),
            cluster: ClusterKey(key.sibling(&essentials.cluster_name)),
            kill_switch: essentials.kill_switch,
            checked: Checked(checked),
            timeouts: spec
                .as_ref()
                .map_or(Timeouts { graceful: five_minutes, drain: five_minutes }, ScheduledMachineSpec::timeouts),
            host: key.sibling(&host_name(&key.name, address.as_ref())),
            address,
            template: spec.as_ref().map(template_digest).unwrap_or_default(),
            spec,
            status: wire.status(),
        }
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// The override, which holds even if the rest of the spec is invalid.
    pub fn manual(&self) -> Option<Manual> {
        self.spec.as_ref()?.override_.as_ref()?.manual().ok()
    }

    pub fn priority(&self) -> u8 {
        self.spec.as_ref().map_or(0, |spec| spec.priority)
    }
}

/// The shard label, if it is spelt as a selector would match it.
pub fn shard_label(wire: &Wire) -> Option<ShardId> {
    let label = wire.label(names::SHARD)?;
    label.parse::<ShardId>().ok().filter(|shard| shard.to_string() == label)
}

fn host_name(machine: &str, address: Option<&HostAddress>) -> String {
    match address {
        Some(address) => format!("host-{:032x}", xxh3_128(address.to_string().as_bytes())),
        None => format!("machine-{machine:.200}"),
    }
}

fn template_digest(spec: &ScheduledMachineSpec) -> String {
    let templates = (&spec.bootstrap_spec, &spec.infrastructure_spec, &spec.machine_template);
    format!("{:016x}", xxh3_64(&serde_json::to_vec(&templates).unwrap_or_default()))
}
