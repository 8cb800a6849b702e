//! rota's benchmarks. Each group of figures is a module, and prints each figure beside a baseline from the same run.

mod agent;
mod boundary;
mod change_windows;
mod commands;
mod failover;
mod figure;
mod placements;
mod reclaim;
mod rest;
mod scale;
mod timetable;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// From the start of a process to the reclaim annotation, and what the node agent costs.
    Agent,
    /// From an opening to the Machine's creation.
    Boundary,
    /// From the reclaim annotation to the deletion of the Machine and its pods.
    Reclaim,
    /// From the end of a replica until all its clusters are served again.
    Failover,
    /// Requests while nothing changes.
    Rest,
    /// The next boundary of a timetable.
    Timetable,
    /// `check` and `plan` of many objects.
    Offline,
    /// `status` of many machines.
    Status,
    /// A thousand machines at one boundary, against the floor.
    Opening,
    /// Five thousand machines due at the start, on one replica and on three, with reclaims meanwhile.
    ColdStart,
    /// A thousand drains at once.
    Closing,
    /// Twenty thousand machines in a thousand clusters.
    Fleet,
    /// Node heartbeats and other people's Secrets.
    Noise,
    /// Many placements at rest, and from a ceiling to the next cluster.
    Placements,
    /// A freeze at its boundary, a thousand Deployments parked, and the rest in between.
    ChangeWindows,
}

/// Measures the `rota` beside this program, or ROTA_BIN, on local API servers.
#[derive(Parser)]
struct Args {
    /// The groups to run [default: all]
    groups: Vec<Group>,
    #[command(flatten)]
    scale: scale::Options,
}

#[tokio::main]
async fn main() {
    let Args { groups: chosen, scale } = Args::parse();
    for group in if chosen.is_empty() { Group::value_variants() } else { &chosen } {
        match group {
            Group::Agent => agent::run().await,
            Group::Boundary => boundary::run().await,
            Group::Reclaim => reclaim::run().await,
            Group::Failover => failover::run().await,
            Group::Timetable => timetable::run(),
            Group::Offline => commands::offline().await,
            Group::Status => commands::status().await,
            Group::Placements => placements::run().await,
            Group::ChangeWindows => change_windows::run().await,
            Group::Rest => rest::run().await,
            Group::Opening => scale::opening::run(&scale).await,
            Group::ColdStart => scale::cold_start::run(&scale).await,
            Group::Closing => scale::closing::run(&scale).await,
            Group::Fleet => scale::fleet::run(&scale).await,
            Group::Noise => scale::noise::run(&scale).await,
        }
    }
}
