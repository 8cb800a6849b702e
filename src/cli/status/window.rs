//! ChangeWindows: whether each is open, and how it stands in each cluster.

use jiff::Timestamp;
use kube::{Api, ResourceExt};

use super::Args;
use crate::{
    api::{
        change_window::{ChangeWindow, status::ChangeWindowStatus},
        condition::Truth,
    },
    cli::{
        output::{self, BAD, BUSY, DIM, GOOD, PLAIN, Table, distance, paint},
        server::Server,
    },
};

/// Prints the window that the only name stands for, and says whether there was one. A machine has the first claim.
pub(super) async fn print_named(server: &Server, args: &Args) -> anyhow::Result<bool> {
    let [name] = &args.selection.names[..] else { return Ok(false) };
    let found = Api::<ChangeWindow>::all(server.client.clone()).get(name).await;
    match found {
        Ok(mut window) if server.machines(&args.selection).await.is_err() => {
            window.metadata.managed_fields = None;
            let text = |_| text(std::slice::from_ref(&window), Timestamp::now()) + &clusters(&window);
            output::print_as(args.output, || &window, text).map(|()| true)
        }
        _ => Ok(false),
    }
}

/// A row for each window, then a line for each that is amiss.
pub(super) fn text(windows: &[ChangeWindow], now: Timestamp) -> String {
    let mut table = Table::headed(["WINDOW", "STATE", "NEXT", "CLUSTERS", "FROZEN", "PENDING"]);
    let mut notes = String::new();
    for window in windows {
        let (name, status): (_, ChangeWindowStatus) = (window.name_any(), window.status.clone().unwrap_or_default());
        let (state, verb) = match status.active {
            _ if window.metadata.deletion_timestamp.is_some() => ((BUSY, "Deleting"), None),
            Some(true) => ((GOOD, "Open"), Some("closes")),
            Some(false) => ((DIM, "Closed"), Some("opens")),
            None => ((BAD, "Unknown"), None),
        };
        let next = verb.zip(status.next_transition).map(|(verb, time)| format!("{verb} {}", distance(time, now)));
        table.row([
            (PLAIN, name.clone()),
            (state.0, state.1.to_owned()),
            (PLAIN, next.unwrap_or_default()),
            (PLAIN, status.clusters.len().to_string()),
            (PLAIN, status.clusters.iter().filter(|cluster| cluster.frozen).count().to_string()),
            (PLAIN, status.pending_resources.unwrap_or(0).to_string()),
        ]);
        let overdue = status.next_transition.is_some_and(|due| now.duration_since(due) > super::LATE);
        let note = match status.ready() {
            _ if overdue || status.observed_generation != window.metadata.generation => {
                Some("its status is out of date; is a manager running with --change-windows?")
            }
            ready => ready.filter(|ready| ready.status != Truth::True).map(|ready| &*ready.message),
        };
        notes.extend(note.map(|note| paint(BUSY, format_args!("{name}: {note}")) + "\n"));
    }
    format!("{table}{notes}")
}

fn clusters(window: &ChangeWindow) -> String {
    let mut table = Table::headed(["CLUSTER", "STATE", "FROZEN", "PENDING", "MESSAGE"]);
    for cluster in window.status.iter().flat_map(|status| &status.clusters) {
        let state = match &cluster.reason {
            Some(reason) => (BAD, reason.as_str()),
            None if cluster.observed_generation != window.metadata.generation => (BUSY, "Progressing"),
            None if cluster.active => (GOOD, "Open"),
            None => (DIM, "Closed"),
        };
        table.row([
            (PLAIN, cluster.name.clone()),
            (state.0, state.1.to_owned()),
            (PLAIN, if cluster.frozen { "yes" } else { "no" }.to_owned()),
            (PLAIN, cluster.pending_resources.to_string()),
            (PLAIN, cluster.message.clone().unwrap_or_default()),
        ]);
    }
    format!("\n{table}")
}
