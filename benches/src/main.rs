//! rota's benchmarks. Each group of figures is a module, and prints each figure beside a baseline from the same run.

mod boundary;
mod failover;
mod figure;
mod reclaim;
mod rest;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// From an opening to the Machine's creation.
    Boundary,
    /// From the reclaim annotation to the deletion of the Machine and its pods.
    Reclaim,
    /// From the end of a replica until all its clusters are served again.
    Failover,
    /// Requests while nothing changes.
    Rest,
}

/// Measures the `rota` beside this program, or ROTA_BIN, on local API servers.
#[derive(Parser)]
struct Args {
    /// The groups to run [default: all]
    groups: Vec<Group>,
}

#[tokio::main]
async fn main() {
    let chosen = Args::parse().groups;
    for group in if chosen.is_empty() { Group::value_variants() } else { &chosen } {
        match group {
            Group::Boundary => boundary::run().await,
            Group::Reclaim => reclaim::run().await,
            Group::Failover => failover::run().await,
            Group::Rest => rest::run().await,
        }
    }
}
