//! `rota status`

mod machine;
mod overview;
mod placement;
mod window;

use anstyle::Style;
use jiff::{SignedDuration, Timestamp};

use super::{
    connect::{self, Connect, Selection},
    output::{BAD, BUSY, DIM, Format, GOOD},
};
use crate::api::{scheduled_machine::ScheduledMachine, status::Phase};

/// How long after a change was due a status counts as left behind.
const LATE: SignedDuration = SignedDuration::from_secs(30);

/// Show the clusters, replicas, machines, placements and change windows, or why one machine is in or out
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rota status -A\n  rota status -l desk=fx -o wide\n  rota status desk-07")]
pub(super) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The namespace of the manager's Leases [default: all are searched]
    #[arg(long, value_name = "NAMESPACE", value_parser = connect::name)]
    manager_namespace: Option<String>,
    /// wide adds each machine's message; json and yaml print all that was read
    #[arg(short, long, value_name = "FORMAT", hide_possible_values = true)]
    output: Option<Format>,
    #[command(flatten)]
    connect: Connect,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    args.connect.run(async |server| match args.selection.names.is_empty() {
        true => overview::print(server, args).await,
        false if placement::print_named(server, args).await? => Ok(()),
        false if window::print_named(server, args).await? => Ok(()),
        false => machine::print(server, args).await,
    })
}

fn phase(machine: &ScheduledMachine) -> (Style, String) {
    let phase = machine.status.as_ref().and_then(|status| status.phase);
    let style = match phase {
        Some(Phase::Active) => GOOD,
        Some(Phase::Pending | Phase::ShuttingDown | Phase::Disabled) | None => BUSY,
        Some(Phase::Error | Phase::EmergencyRemove | Phase::Terminated) => BAD,
        Some(Phase::Inactive) => DIM,
    };
    (style, phase.map_or_else(|| "Unknown".to_owned(), |phase| phase.to_string()))
}

/// Why the machine's status cannot be taken for the present state, if it cannot.
fn staleness(machine: &ScheduledMachine, now: Timestamp) -> Option<&'static str> {
    match &machine.status {
        None => Some("no manager has seen it yet"),
        Some(status) if status.observed_generation != machine.metadata.generation => {
            Some("no manager has seen its latest edit yet")
        }
        Some(status) => {
            status.next_change.filter(|due| now.duration_since(*due) > LATE).map(|_| "its last change is overdue")
        }
    }
}
