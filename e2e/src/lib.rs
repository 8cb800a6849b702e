//! A local fleet of real API servers, and the means to drive `rota` against it from outside.
//!
//! A [`Test`] is one namespace on a shared management server, with its own [`Cluster`]s, [`Replica`]s and
//! [`StandIn`] for Cluster API. docs/development.md shows how to write one. Everything here panics when it fails,
//! with a message that says what was being done; the `try_` methods return the server's error instead.

pub mod agent;
pub mod audit;
pub mod chart;
mod cli;
mod cluster;
pub mod fleet;
pub mod install;
pub mod kind;
mod kubeconfig;
pub mod leases;
mod machine;
mod needs;
mod object;
mod objects;
mod pod;
pub mod process;
pub mod proxy;
mod replica;
mod report;
pub mod servers;
pub mod stand_in;
mod test;
pub mod timetable;
mod wait;
pub mod windows;

pub use cli::{Cli, Output, rota_binary};
pub use cluster::Cluster;
pub use kind::{Capi, Kind};
pub use kubeconfig::Kubeconfig;
pub use machine::{MachineBuilder, taint};
pub use needs::Need;
pub use object::Object;
pub use objects::{Change, Objects};
pub use pod::PodBuilder;
pub use process::Signal;
pub use replica::{Metrics, Replica, ReplicaBuilder};
pub use serde_json::{Value, json};
pub use stand_in::{NEVER, NodeFate, StandIn};
pub use test::Test;
pub use wait::{eventually, eventually_within, patience, throughout};

/// The root of the repository.
pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// The folder of outside inputs that `variable` names. When it is unset, says so past the test runner's capture.
pub fn outside_folder(variable: &str) -> Option<std::path::PathBuf> {
    use std::io::Write;
    let folder = std::env::var_os(variable).filter(|folder| !folder.is_empty());
    if folder.is_none() {
        let _ = writeln!(std::io::stderr(), "note: {variable} is unset, so nothing is checked against its files");
    }
    folder.map(Into::into)
}
