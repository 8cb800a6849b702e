//! What rota installs in a workload cluster: applied, listed in the WorkloadCluster, repaired and pruned.
//!
//! A cluster is told all the [`Manifest`]s that are wanted there. Its task does the rest, and
//! [`FleetNotice::Installed`] says when the outcome may have changed.
//!
//! [`FleetNotice::Installed`]: super::FleetNotice::Installed

mod manifest;
mod task;

use std::sync::Arc;

pub use manifest::{Manifest, installed_name};
pub use task::prune;

use super::{Cluster, Link};

/// How far the cluster matches what is wanted now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Installed {
    #[default]
    Pending,
    /// The manifests are applied, and whatever is no longer wanted is gone.
    Applied,
    /// Why not, in words that are fit for a status.
    Failed(String),
}

#[derive(Default)]
pub(super) struct Installation {
    /// Nothing is pruned until this has been stated.
    wanted: Option<Arc<[Manifest]>>,
    report: Report,
}

/// What came of the last pass.
#[derive(Default, PartialEq)]
struct Report {
    wanted: Option<Arc<[Manifest]>>,
    outcome: Installed,
}

impl Cluster {
    /// Replaces all that is wanted here. It is applied in order, up to the first failure, and pruned in reverse.
    pub(super) fn want(&self, manifests: Vec<Manifest>) {
        let wanted = Some(manifests.into());
        if std::mem::replace(&mut self.installation.lock().wanted, wanted.clone()) != wanted {
            self.pokes.send_replace(());
        }
    }

    pub(super) fn installed(&self) -> Installed {
        if let Link::Down(outage) = self.link() {
            return Installed::Failed(outage.message);
        }
        let Installation { wanted, report } = &*self.installation.lock();
        if *wanted == report.wanted { report.outcome.clone() } else { Installed::Pending }
    }
}

impl Installation {
    pub(super) fn wants_any(&self) -> bool {
        any(self.wanted.as_deref())
    }

    /// The last outcome, unless nothing is wanted and nothing has failed.
    pub(super) fn summary(&self) -> Option<Installed> {
        let Report { wanted, outcome } = &self.report;
        (*outcome != Installed::Applied || any(wanted.as_deref())).then(|| outcome.clone())
    }
}

fn any(wanted: Option<&[Manifest]>) -> bool {
    wanted.is_some_and(|manifests| !manifests.is_empty())
}
