//! `rota plan`

mod chart;
mod windows;

use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp, ToSpan, tz::TimeZone};
use serde::Serialize;

use super::{
    catalog::{self, Catalog, Planned},
    connect::{Connect, Selection},
    input::Time,
    manifest::{Files, Finding, Sourced},
    output::{self, Format},
};
use crate::{
    api::{Text, change_window::ChangeWindow, condition::whole_seconds},
    schedule::{Interval, zone},
};

const LONGEST_RANGE_DAYS: i64 = 3 * 366;

/// Show when each machine will be in, or each ChangeWindow open
#[derive(clap::Args)]
#[command(
    after_help = "With -f it needs no cluster.\n\nExamples:\n  rota plan -A\n  rota plan desk-07 --from 2027-12-20 \
    --to 2028-01-03\n  rota plan -f machines/ -o json"
)]
pub(super) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    files: Files,
    /// The start, such as 2027-01-04 or 2027-01-04T09:30:00Z [default: the start of today]
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// The end, which is not included [default: a week after the start]
    #[arg(long, value_name = "TIME")]
    to: Option<Time>,
    /// The zone of the chart and of times without one [default: the machines' if they agree, or this computer's]
    #[arg(long, value_name = "ZONE", value_parser = zone::lookup)]
    timezone: Option<TimeZone>,
    /// Show when ChangeWindows are open instead, as for files that hold no machine
    #[arg(long)]
    change_windows: bool,
    /// wide lists every timetable with its exact times; json and yaml list each machine's windows in UTC
    #[arg(short, long, value_name = "FORMAT", hide_possible_values = true)]
    output: Option<Format>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Serialize)]
struct Record {
    namespace: Text,
    name: Arc<str>,
    windows: Vec<Interval>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (mut catalog, mut findings, of_windows) = load(args)?;
    if of_windows {
        findings.extend(catalog.findings());
        return finish(windows::print(&catalog, args), findings, catalog.windows.is_empty().then_some("ChangeWindows"));
    }
    catalog.machines.sort_by(|a, b| a.key.cmp(&b.key));
    let mut planned = Vec::new();
    for machine in &catalog.machines {
        match catalog.plan(machine, &catalog::allowing(&machine.object.spec)) {
            Ok(plan) => planned.push(plan),
            Err(why) => findings.extend(why.problems().into_iter().map(|problem| machine.origin.found(problem))),
        }
    }
    if !findings.is_empty() {
        findings.extend(catalog.findings());
    }

    let zone = args.timezone.clone().or_else(|| common_zone(&planned)).unwrap_or_else(TimeZone::system);
    let range = range(args, &zone)?;
    let record = |plan: &Planned| Record {
        namespace: plan.machine.key.namespace.clone(),
        name: plan.machine.key.name.clone(),
        windows: plan.windows(range),
    };
    let printed = output::print_as(
        args.output,
        || planned.iter().map(record).collect::<Vec<_>>(),
        |wide| chart::draw(chart::groups(&planned, range), "machine", range, &zone, wide),
    );
    finish(printed, findings, planned.is_empty().then_some("ScheduledMachines"))
}

fn finish(printed: anyhow::Result<()>, mut findings: Vec<Finding>, none_of: Option<&str>) -> anyhow::Result<()> {
    findings.sort_by(|a, b| a.origin.cmp(&b.origin));
    findings.iter().for_each(|finding| output::note(output::inert(finding)));
    ensure!(findings.is_empty(), "the plan is incomplete because of {}", output::count(findings.len(), "problem"));
    if let Some(kind) = none_of {
        output::note(format_args!("No {kind} found."));
    }
    printed
}

/// Also says whether the plan is to be of ChangeWindows.
fn load(args: &Args) -> anyhow::Result<(Catalog, Vec<Finding>, bool)> {
    let of_windows = |mut windows: Vec<Sourced<ChangeWindow>>| {
        for name in &args.selection.names {
            ensure!(windows.iter().any(|window| *window.key.name == **name), "no ChangeWindow {name}");
        }
        windows.retain(|window| args.selection.takes(&window.object));
        Ok(Catalog::of_windows(windows))
    };
    if args.files.paths.is_empty() {
        let catalog = args.connect.run(async |server| match args.change_windows {
            true => of_windows(catalog::live(server.change_windows(None).await?)),
            false => Catalog::from_server(server, &args.selection).await,
        });
        return Ok((catalog?, Vec::new(), args.change_windows));
    }
    let mut manifests = args.files.read(args.connect.namespace.as_deref())?;
    let holds = |wanted: &str| manifests.seen.keys().any(|(kind, _)| *kind == wanted);
    if args.change_windows || (holds("ChangeWindow") && !holds("ScheduledMachine")) {
        return Ok((of_windows(manifests.take())?, manifests.findings, true));
    }
    let mut catalog = Catalog::from_files(&mut manifests);
    for name in &args.selection.names {
        let known = manifests.seen.keys().any(|(kind, key)| *kind == "ScheduledMachine" && *key.name == **name);
        ensure!(known, "no ScheduledMachine {name} in these files");
    }
    catalog.machines.retain(|machine| args.selection.takes(&machine.object));
    Ok((catalog, manifests.findings, false))
}

fn common_zone(planned: &[Planned]) -> Option<TimeZone> {
    let zone = planned.first()?.timing.zone();
    planned.iter().all(|plan| plan.timing.zone().iana_name() == zone.iana_name()).then(|| zone.clone())
}

fn range(args: &Args, zone: &TimeZone) -> anyhow::Result<Interval> {
    let today = Time::Local(zone.to_datetime(Timestamp::now()).start_of_day());
    let start = whole_seconds(args.from.unwrap_or(today).in_zone(zone)?);
    let week_on = || zone.to_datetime(start).checked_add(7.days()).map(Time::Local).context("--from is too late");
    let end = whole_seconds(args.to.map_or_else(week_on, Ok)?.in_zone(zone)?);
    ensure!(start < end, "--to ({end}) must be later than --from ({start})");
    let longest = SignedDuration::from_hours(24 * LONGEST_RANGE_DAYS);
    ensure!(end.duration_since(start) <= longest, "a plan covers at most {LONGEST_RANGE_DAYS} days");
    Ok(Interval { start, end })
}
