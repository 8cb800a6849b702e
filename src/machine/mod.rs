//! The ScheduledMachine reconciler. Start with `decide`, which is the whole lifecycle.
//!
//! A ScheduledMachine that is in has three objects of its own name (bootstrap, infrastructure and Machine), a loan in
//! the Host record of its host, and a Node in its cluster. One pass over it goes:
//!
//! ```text
//! caches ──gather──▶ Facts ──decide──▶ Plan ──lanes──▶ act, act_node ──▶ API servers
//!                     Memo ◀──────────────────────────── Outcome
//! ```

// What is kept of the objects.
mod capi;
mod hosts;
mod pod;
mod references;
mod scheduled;
mod strays;

// The decision. None of these reads a clock or sends a request.
mod agent;
mod decide;
mod drain;
mod facts;
mod intent;
mod ledger;
mod manifests;
mod memo;
mod plan;
mod reason;
mod replace;
mod reserve;
mod status;
mod step;
mod taints;

// Carrying it out.
mod act;
mod act_node;
mod loan;

// The loop.
mod controller;
mod entry;
mod evaluate;
mod gather;
mod lanes;
mod message;
mod metrics;
mod shard;
mod track;

#[cfg(test)]
mod tests;

pub use capi::{ClusterState, VERSIONS as CAPI_VERSIONS, cluster_kind, machine_kind, scheduled_owner};
pub use controller::Controller;
pub use reason::Reason;

use crate::api::scheduled_machine::Allowed;

#[derive(Clone, Debug)]
pub struct Settings {
    pub allowed: Allowed,
    /// How long a Machine may go without a Node, while its cluster is reachable, before it is replaced.
    pub join_timeout: jiff::SignedDuration,
    /// How many machines may have a request to the management cluster under way. Removals get more.
    pub concurrency: usize,
}
