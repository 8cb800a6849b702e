//! The placement reconciler: keeps each placement's list of clusters on those that have room.
//!
//! It has two halves, which meet in the placement's status. The replica that serves a listed cluster watches the
//! workload there (`probe`) and writes what it sees to `status.observations` (`observe`). The holder of shard 0 runs
//! the rules over the `inventory` and moves `status.clusters` (`decide`). Each write carries the resourceVersion that it
//! was worked out from, so a decision never lands on top of an observation that it did not see.
//!
//! Consumers delete the workload from a cluster that leaves the list. So adding needs only a sign of need, while
//! removing needs fresh proof that it is safe.

mod controller;
mod copy;
mod decide;
mod decider;
mod inventory;
mod metrics;
mod observe;
mod probe;
mod seat;
mod status;
#[cfg(test)]
mod tests;

pub use controller::Controller;
use jiff::SignedDuration;

use crate::{api::syntax::duration_up_to, fleet::rights::Right};

pub const GROUP: &str = "orchestra.multicluster.x-k8s.io";

/// What the manager needs for placements, in each namespace that it serves.
pub const RIGHTS: &[Right] = &[
    Right::new(GROUP, "multikubernetesclusterplacements", &["list", "watch", "patch"]),
    Right::new(GROUP, "multikubernetesclusterplacements/status", &["patch"]),
    Right::new(inventory::PROFILE_GROUP, "clusterprofiles", &["list", "watch"]),
];

/// The waits that keep a list from flapping.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Timers {
    /// The least time between two clusters that are added for load
    #[arg(long = "placement-add-cooldown", env = "ROTA_PLACEMENT_ADD_COOLDOWN")]
    #[arg(value_name = "DURATION", default_value = "30s", value_parser = wait)]
    pub add_cooldown: SignedDuration,
    /// How long a cluster must be idle, and the list unchanged, before it is scaled in
    #[arg(long = "placement-scale-in-cooldown", env = "ROTA_PLACEMENT_SCALE_IN_COOLDOWN")]
    #[arg(value_name = "DURATION", default_value = "5m", value_parser = wait)]
    pub scale_in_cooldown: SignedDuration,
    /// The least time that a cluster is SCALING_IN or EVICTING, and between two removals
    #[arg(long = "placement-removal-delay", env = "ROTA_PLACEMENT_REMOVAL_DELAY")]
    #[arg(value_name = "DURATION", default_value = "1m", value_parser = wait)]
    pub removal_delay: SignedDuration,
    /// How long trouble must last to make a cluster UNHEALTHY, and be over to make it ACTIVE again
    #[arg(long = "placement-health-delay", env = "ROTA_PLACEMENT_HEALTH_DELAY")]
    #[arg(value_name = "DURATION", default_value = "30s", value_parser = wait)]
    pub health_delay: SignedDuration,
    /// How long a newly listed cluster has to get its first available pod
    #[arg(long = "placement-start-timeout", env = "ROTA_PLACEMENT_START_TIMEOUT")]
    #[arg(value_name = "DURATION", default_value = "10m", value_parser = wait)]
    pub start_timeout: SignedDuration,
}

fn wait(text: &str) -> Result<SignedDuration, String> {
    duration_up_to(text, 7 * 24)
}
