//! What rota installs in a workload cluster: applied, listed in the WorkloadCluster, repaired and pruned.
//!
//! A reconciler takes an [`Installer`] at start-up and tells it, for each cluster, all the [`Manifest`]s that it
//! wants there, grouped under owner names. The cluster's task does the rest, and [`FleetNotice::Installed`] says when
//! an owner's [`Installed`] may have changed.
//!
//! [`FleetNotice::Installed`]: super::FleetNotice::Installed

mod manifest;
mod task;

use std::{collections::BTreeMap, sync::Arc};

pub use manifest::{Manifest, installed_name};
pub use task::prune;

use super::{Cluster, Fleet, Link};

/// One reconciler's manifests for one cluster, by owner. An owner's are applied in order, up to the first failure,
/// and pruned in reverse.
pub type Wanted = BTreeMap<String, Vec<Manifest>>;

/// How far the cluster matches what an owner wants now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Installed {
    #[default]
    Pending,
    /// Its manifests are applied, and whatever it has stopped wanting is gone.
    Applied,
    /// Why not, in words that are fit for a status.
    Failed(String),
}

/// A reconciler's right to install. It must speak for every cluster in [`Fleet::clusters`], even to want nothing,
/// because nothing is pruned from a cluster until all installers have. What it says lasts as long as that [`Cluster`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Installer(pub(super) &'static str);

impl Fleet {
    /// Call this before the supervisor runs. What an earlier run installed is pruned if no installer wants it.
    pub fn installer(&self, name: &'static str) -> Installer {
        self.shared.installers.insert(name);
        Installer(name)
    }
}

impl Installer {
    /// Replaces all that this installer wants in `cluster`. Saying the same again costs no request.
    pub fn want(self, cluster: &Cluster, wanted: Wanted) {
        let mut state = cluster.installation.lock();
        if state.wishes.get(&self).is_none_or(|before| **before != wanted) {
            state.wishes.insert(self, Arc::new(wanted));
            // The task reads the state while it holds the pokes.
            drop(state);
            cluster.pokes.send_replace(());
        }
    }

    pub fn outcome(self, cluster: &Cluster, owner: &str) -> Installed {
        if let Link::Down(outage) = cluster.link() {
            return Installed::Failed(outage.message);
        }
        let Installation { wishes, report } = &*cluster.installation.lock();
        let [now, then] = [wishes, &report.wishes].map(|wishes| wishes.get(&self).map(|wanted| wanted.get(owner)));
        match report.failures.get(&(self, owner.to_owned())) {
            _ if now != then => Installed::Pending,
            Some(why) => Installed::Failed(why.clone()),
            None => report.pruned.clone(),
        }
    }
}

type Wishes = BTreeMap<Installer, Arc<Wanted>>;

#[derive(Default)]
pub(super) struct Installation {
    wishes: Wishes,
    report: Report,
}

/// What came of the last pass.
#[derive(Default, PartialEq)]
struct Report {
    wishes: Wishes,
    failures: BTreeMap<(Installer, String), String>,
    pruned: Installed,
}

impl Installation {
    pub(super) fn wants_any(&self) -> bool {
        manifests(&self.wishes).next().is_some()
    }

    /// The outcome for all owners together, unless nothing is wanted and nothing has failed.
    pub(super) fn summary(&self) -> Option<Installed> {
        let Report { wishes, failures, pruned } = &self.report;
        match (failures.values().next(), pruned) {
            (Some(why), _) | (None, Installed::Failed(why)) => Some(Installed::Failed(why.clone())),
            (None, Installed::Pending) => Some(Installed::Pending),
            (None, Installed::Applied) => manifests(wishes).next().map(|_| Installed::Applied),
        }
    }
}

fn manifests(wishes: &Wishes) -> impl Iterator<Item = &Manifest> {
    wishes.values().flat_map(|wanted| wanted.values().flatten())
}
