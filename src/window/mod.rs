//! The ChangeWindow reconciler.
//!
//! A *site* is a cluster that windows act on: the management cluster, served by shard 0, or a WorkloadCluster, served
//! by its own shard. Each site has one task, which keeps two things in step with the windows, side by side:
//!
//! ```text
//!            ┌─ admission: rules ──policy──▶ ValidatingAdmissionPolicies, bound while they are in force ─┐
//! windows ───┤                                                                                           ├─▶ report
//!            └─ actions: capture ──▶ journal ──▶ onStart … onEnd ────────────────────────────────────────┘
//! ```
//!
//! Policies and journals say whose they are and need no window to be undone. So whatever a site finds that no window
//! wants now, it undoes, and an edit, a deletion, a close and a cluster that stops matching are all the same case.

// The decisions. None of these reads a clock or sends a request.
mod cel;
mod exemptions;
mod journal;
mod object;
mod phase;
mod policy;
mod report;
mod trouble;

// Carrying them out.
mod actions;
mod actor;
mod admission;
mod capture;
mod policies;
mod served;
mod shelf;

// The loop.
mod controller;
mod metrics;
mod site;

pub use controller::Controller;
pub use phase::Phase;

use crate::{api::names, fleet::rights::Right};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The manager's namespace, which holds the journals and which no window touches.
    pub home: String,
    /// The API groups of bootstrap and infrastructure objects.
    pub provider_groups: Vec<String>,
}

const WRITE: &[&str] = &["list", "watch", "create", "patch", "delete"];

/// What the manager needs throughout the management cluster.
pub const RIGHTS: &[Right] = &[
    Right::new(names::window::GROUP, "changewindows", &["list", "watch", "patch"]),
    Right::new(names::window::GROUP, "changewindows/status", &["patch"]),
    Right::new("admissionregistration.k8s.io", "validatingadmissionpolicies", WRITE),
    Right::new("admissionregistration.k8s.io", "validatingadmissionpolicybindings", WRITE),
    Right::new("", "namespaces", &["get", "list"]),
];
/// What it needs in its own namespace.
pub const HOME_RIGHTS: &[Right] = &[Right::new("", "secrets", WRITE)];

/// A short, stable digest of some names, for use within a name or a label.
fn tag(parts: &[&str]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes()))
}

/// A window's name, cut to fit a label.
fn label(window: &str) -> String {
    format!("{window:.63}").trim_end_matches(['.', '-']).to_owned()
}
