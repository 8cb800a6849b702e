//! The clusters that placements choose from: WorkloadClusters and ClusterProfiles, as one list.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    api::{
        ClusterKey,
        condition::{self, Condition, Truth},
        host::GroupKind,
        workload_cluster::{WorkloadCluster, WorkloadClusterStatus},
    },
    fleet::{Cache, Management, RequestError, Source, Wire},
};

pub(super) const PROFILE_GROUP: &str = "multicluster.x-k8s.io";

pub(super) type Inventory = BTreeMap<ClusterKey, Member>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub reach: Reach,
    /// Whether it has a WorkloadCluster. With a ClusterProfile alone, nothing in it can be read.
    pub registered: bool,
    /// The replica that serves it.
    pub replica: Option<String>,
    /// Whether any of its scheduled machines is on its way out.
    pub losing_machines: bool,
}

/// Whether a cluster answers, and since when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    Untried,
    Up(Timestamp),
    Down(Timestamp),
}

impl Reach {
    fn by(condition: &Condition) -> Self {
        let since = condition.last_transition_time;
        if condition.status == Truth::False { Self::Down(since) } else { Self::Up(since) }
    }
}

impl Member {
    fn from_record(wire: &Wire) -> Self {
        let status: WorkloadClusterStatus = wire.status();
        Self {
            reach: condition::find(&status.conditions, "Ready").map_or(Reach::Untried, Reach::by),
            registered: true,
            replica: status.replica,
            losing_machines: status.machines.leaving > 0,
        }
    }

    fn from_profile(wire: &Wire) -> Self {
        #[derive(Default, Deserialize)]
        struct Status {
            conditions: Vec<Condition>,
        }
        let status: Status = wire.status();
        let healthy = condition::find(&status.conditions, "ControlPlaneHealthy");
        let reach = healthy.map_or_else(|| Reach::Up(wire.created()), Reach::by);
        Self { reach, registered: false, replica: None, losing_machines: false }
    }
}

pub(super) struct Sources {
    records: Cache<Member>,
    profiles: Cache<Member>,
}

impl Sources {
    pub(super) fn watch(management: &Management, changed: impl Fn() + Clone + Send + Sync + 'static) -> Self {
        let Management { reader, kinds, namespaces, .. } = management;
        let watch = |source: Source, project: fn(&Wire) -> Member| {
            let changed = changed.clone();
            source.within(namespaces).watch(project, move |_| changed())
        };
        let profiles = Source::discovered(reader, kinds, GroupKind::new(PROFILE_GROUP, "ClusterProfile"), &[]);
        Self {
            records: watch(Source::of::<WorkloadCluster>(reader), Member::from_record),
            profiles: watch(profiles, Member::from_profile),
        }
    }

    /// Nothing until both kinds have been listed.
    pub(super) fn read(&self) -> Option<Inventory> {
        (self.records.is_listed() && self.profiles.is_listed()).then(|| {
            // Of two with one name, the WorkloadCluster comes last and stays.
            let members = [&self.profiles, &self.records].into_iter().flat_map(Cache::all);
            let mut inventory = Inventory::new();
            for member in members.filter(|member| member.deleted.is_none()) {
                inventory.insert(ClusterKey(member.key.clone()), member.body.clone());
            }
            inventory
        })
    }

    /// Whether what [`Self::read`] gives is being kept up to date.
    pub(super) fn are_live(&self) -> bool {
        self.records.failure().is_none() && matches!(self.profiles.failure(), None | Some(RequestError::KindMissing))
    }
}
