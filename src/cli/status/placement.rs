//! Placements: where each one's workload runs, and why.

use anstyle::Style;
use jiff::Timestamp;
use kube::{Resource, ResourceExt, api::ListParams};

use super::Args;
use crate::{
    api::{
        ObjectKey,
        condition::Truth,
        host::GroupKind,
        placement::{Placement, State},
    },
    cli::{
        output::{self, BAD, BUSY, DIM, GOOD, PLAIN, Table, distance, paint},
        server::Server,
    },
};

/// Those that `-n`, `-A` and `-l` select. None where the CRD, which is optional, is not installed.
pub(super) async fn list(server: &Server, args: &Args) -> anyhow::Result<Vec<Placement>> {
    if server.discover(&GroupKind::new(&Placement::group(&()), &Placement::kind(&()))).await?.is_none() {
        return Ok(Vec::new());
    }
    let label_selector = args.selection.selector.as_ref().map(ToString::to_string);
    let params = ListParams { label_selector, ..ListParams::default() };
    let mut placements: Vec<Placement> = server.list(server.scope(&args.selection), params).await?;
    placements.iter_mut().for_each(|placement| placement.metadata.managed_fields = None);
    Ok(placements)
}

/// Prints the placement that the only name stands for, and says whether there was one. A machine has the first claim.
pub(super) async fn print_named(server: &Server, args: &Args) -> anyhow::Result<bool> {
    let [name] = &args.selection.names[..] else { return Ok(false) };
    let Ok(Some(mut placement)) = server.get::<Placement>(&ObjectKey::new(&server.namespace, name)).await else {
        return Ok(false);
    };
    if server.machines(&args.selection).await.is_ok() {
        return Ok(false);
    }
    placement.metadata.managed_fields = None;
    let text = |_| text(std::slice::from_ref(&placement), false, Timestamp::now());
    output::print_as(args.output, || &placement, text).map(|()| true)
}

/// A row for each listed cluster, then a line for each thing that is amiss.
pub(super) fn text(placements: &[Placement], all_namespaces: bool, now: Timestamp) -> String {
    let mut table = Table::headed(["PLACEMENT", "CLUSTER", "STATE", "REASON", "SINCE", "WORKLOAD", "LOAD", "PODS"]);
    let mut notes = String::new();
    for placement in placements {
        let home = placement.namespace().unwrap_or_default();
        let name = if all_namespaces { format!("{home}/{}", placement.name_any()) } else { placement.name_any() };
        let status = placement.status.clone().unwrap_or_default();
        for entry in &status.clusters {
            let cluster = entry.key(&home).to_string();
            let seen = status.observations.iter().find(|seen| seen.cluster == cluster);
            table.row([
                (PLAIN, name.clone()),
                (PLAIN, cluster),
                (style(entry.state), entry.state.to_string()),
                (PLAIN, entry.reason.clone().unwrap_or_default()),
                (PLAIN, distance(entry.last_transition_time.min(now), now)),
                (PLAIN, seen.map(|seen| seen.health.to_string()).unwrap_or_default()),
                (PLAIN, seen.map(|seen| seen.load.to_string()).unwrap_or_default()),
                (PLAIN, seen.and_then(|seen| seen.pods).map(|pods| pods.current.to_string()).unwrap_or_default()),
            ]);
        }
        if status.clusters.is_empty() {
            table.row([(PLAIN, name.clone()), (DIM, "none".to_owned())]);
        }
        // Ready says what Resolved does, when that fails.
        let failing = status.conditions.iter().filter(|it| it.status != Truth::True && it.kind != "Resolved");
        let unseen = (status.observed_generation != placement.metadata.generation)
            .then_some("no manager has seen its latest spec; is one running with --placements?");
        for message in unseen.into_iter().chain(failing.map(|condition| &*condition.message)) {
            notes += &(paint(BUSY, format_args!("{name}: {message}")) + "\n");
        }
    }
    format!("{table}{notes}")
}

fn style(state: State) -> Style {
    match state {
        State::Active => GOOD,
        State::ScalingIn | State::Evicting => BUSY,
        State::Unhealthy => BAD,
    }
}
