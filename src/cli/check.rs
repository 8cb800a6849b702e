//! `rota check`

use std::collections::HashMap;

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};

use super::{
    catalog::{Catalog, Extensions, Planned, Unusable},
    connect,
    input::Time,
    manifest::{Files, Finding, Manifests, Origin},
    output::{self, BAD, BUSY, Format, count, paint},
};
use crate::{
    api::{ObjectKey, placement::Placement, problem::Problem, workload_cluster::WorkloadCluster},
    schedule::Interval,
    window::Phase,
};

const MONTH: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How many months ahead two machines are tried for wanting one host at once.
const MONTHS_AHEAD: i32 = 13;

/// Validate manifests offline, by the manager's own rules
#[derive(clap::Args)]
#[command(
    mut_arg("paths", |arg| arg.required(true).num_args(1..)),
    after_help = "Exits with 1 if anything is wrong. Warnings alone do not fail it.\n\n\
    Examples:\n  rota check -f machines/ -R\n  kustomize build prod | rota check -f -"
)]
pub(super) struct Args {
    #[command(flatten)]
    files: Files,
    /// The namespace of objects that name none [default: default]
    #[arg(short, long, value_parser = connect::name)]
    namespace: Option<String>,
    /// Only warn of a Schedule or Calendar that is not among the files
    #[arg(long)]
    allow_missing: bool,
    /// Look for clashes and expired Calendars from this time on
    #[arg(long, value_name = "TIME", default_value = "now")]
    from: Time,
    #[command(flatten)]
    extensions: Extensions,
    /// Print the findings as json or yaml
    #[arg(short, long, value_name = "FORMAT", hide_possible_values = true)]
    output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Error,
    Warning,
}

struct Checker<'a> {
    args: &'a Args,
    manifests: Manifests,
    now: Timestamp,
    found: Vec<(Severity, Finding)>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let mut manifests = args.files.read(args.namespace.as_deref())?;
    let catalog = Catalog::from_files(&mut manifests);
    let now = args.from.in_zone(&jiff::tz::TimeZone::system())?;
    let mut checker = Checker { args, manifests, now, found: Vec::new() };
    checker.clusters();
    checker.placements();
    checker.shared(&catalog);
    checker.messages(&catalog);
    let planned = checker.machines(&catalog);
    checker.hosts(&planned);

    let Checker { manifests, mut found, .. } = checker;
    found.extend(manifests.findings.into_iter().map(|finding| (Severity::Error, finding)));
    found.sort_by(|(_, a), (_, b)| a.origin.cmp(&b.origin));
    let errors = found.iter().filter(|(severity, _)| *severity == Severity::Error).count();
    let objects = count(manifests.seen.len(), "object");
    let verdict = if errors == 0 { format!("{objects} checked, no problems\n") } else { String::new() };
    let printed = output::print_as(
        args.output,
        || found.iter().map(record).collect::<Vec<_>>(),
        |_| found.iter().map(line).chain([verdict]).collect(),
    );
    // The verdict outranks a closed pipe.
    ensure!(errors == 0, "{} in {objects}", count(errors, "problem"));
    printed
}

fn line((severity, finding): &(Severity, Finding)) -> String {
    let label = if *severity == Severity::Error { paint(BAD, "error") } else { paint(BUSY, "warning") };
    format!("{label}: {}\n", output::inert(finding))
}

fn record((severity, Finding { origin, problem }): &(Severity, Finding)) -> serde_json::Value {
    let (file, line) = origin.place.clone().unzip();
    let (kind, key) = origin.object.clone().unzip();
    let (namespace, name) = key.map(|key| (key.namespace, key.name)).unzip();
    serde_json::json!({
        "severity": severity, "file": file, "line": line, "kind": kind, "namespace": namespace, "name": name,
        "field": problem.field, "message": problem.message,
    })
}

impl Checker<'_> {
    fn report(&mut self, severity: Severity, origin: &Origin, field: &str, message: impl std::fmt::Display) {
        self.found.push((severity, origin.found(Problem::new(field, message))));
    }

    fn invalid(&mut self, origin: &Origin, problems: Vec<Problem>) {
        self.found.extend(problems.into_iter().map(|problem| (Severity::Error, origin.found(problem))));
    }

    /// Reports a reference to an object that is not in the files. One that is there and invalid has its own report.
    fn needs(&mut self, origin: &Origin, field: &str, kind: &str, key: ObjectKey) {
        let message = format!("{kind} {key} is not in these files");
        match (self.manifests.seen.contains_key(&(kind.into(), key)), self.args.allow_missing) {
            (true, _) => {}
            (false, true) => self.report(Severity::Warning, origin, field, message),
            (false, false) => {
                self.report(Severity::Error, origin, field, message + "; add it, or pass --allow-missing")
            }
        }
    }

    fn clusters(&mut self) {
        for cluster in self.manifests.take::<WorkloadCluster>() {
            self.invalid(&cluster.origin, cluster.object.spec.validate().err().unwrap_or_default());
        }
    }

    fn placements(&mut self) {
        for placement in self.manifests.take::<Placement>() {
            let (origin, spec) = (&placement.origin, &placement.object.spec);
            self.invalid(origin, spec.validate(&placement.key.namespace).err().unwrap_or_default());
            self.found.extend(spec.doubts().into_iter().map(|doubt| (Severity::Warning, origin.found(doubt))));
        }
    }

    fn shared(&mut self, catalog: &Catalog) {
        self.found.extend(catalog.findings().map(|finding| (Severity::Error, finding)));
        for schedule in catalog.schedules.values() {
            for (i, name) in schedule.object.iter().flat_map(|timing| timing.calendars()).enumerate() {
                let field = format!("spec.exceptions[{i}].calendar");
                self.needs(&schedule.origin, &field, "Calendar", schedule.key.sibling(name));
            }
        }
        for calendar in catalog.calendars.values() {
            let end = calendar.object.as_ref().ok().and_then(|dates| dates.valid_until());
            if let Some(end) = end.filter(|end| end.duration_since(self.now) < MONTH) {
                let verb = if end > self.now { "runs out" } else { "ran out" };
                let message = format_args!("the calendar {verb} {}", output::distance(end, self.now));
                self.report(Severity::Warning, &calendar.origin, "spec.validUntil", message);
            }
        }
    }

    fn messages(&mut self, catalog: &Catalog) {
        for window in catalog.windows.values() {
            let Ok(spec) = &window.object else { continue };
            let context = Phase::at(&spec.presence, self.now).context(self.now);
            for rule in &spec.rules {
                if let Err(error) = rule.message.render(&context) {
                    self.report(Severity::Error, &window.origin, &format!("{}.message", rule.field), error);
                }
            }
        }
    }

    fn machines<'a>(&mut self, catalog: &'a Catalog) -> Vec<Planned<'a>> {
        let allowed = self.args.extensions.allowed();
        let mut planned = Vec::new();
        for machine in &catalog.machines {
            let (origin, schedule) = (&machine.origin, &machine.object.spec.schedule);
            match catalog.plan(machine, &allowed) {
                Err(Unusable::Invalid(problems)) => {
                    self.invalid(origin, problems);
                    continue;
                }
                Err(Unusable::Needs { .. }) => {}
                Ok(plan) => {
                    let moment = plan.presence.at(self.now, None);
                    if !moment.open && moment.next_open.is_none() {
                        let why =
                            if plan.timing.opens() { "has no window in the coming year" } else { "gives no open time" };
                        self.report(Severity::Warning, origin, "spec.schedule", why);
                    }
                    planned.push(plan);
                }
            }
            if let Some(shared) = &schedule.reference {
                self.needs(origin, "spec.schedule.ref.name", "Schedule", machine.key.sibling(&shared.name));
            }
            for (i, exception) in schedule.times.exceptions.iter().enumerate() {
                let field = format!("spec.schedule.exceptions[{i}].calendar");
                self.needs(origin, &field, "Calendar", machine.key.sibling(&exception.calendar));
            }
        }
        planned
    }

    fn hosts(&mut self, planned: &[Planned]) {
        let mut by_host = HashMap::<_, Vec<_>>::new();
        for plan in planned {
            if let Some(host) = plan.machine.object.spec.host() {
                by_host.entry((&plan.machine.key.namespace, host)).or_default().push(plan);
            }
        }
        let gated = |plan: &Planned| plan.has_unknown_gate();
        for ((_, host), rivals) in by_host {
            let ungated = rivals.iter().copied().filter(|plan| !gated(plan)).collect();
            let certain = clashes(ungated, self.now).into_iter().map(|clash| (Severity::Error, "", clash));
            let possible = if rivals.iter().any(|plan| gated(plan)) { clashes(rivals, self.now) } else { Vec::new() };
            let possible = possible.into_iter().filter(|(later, earlier, _)| gated(later) || gated(earlier));
            let possible = possible.map(|clash| (Severity::Warning, ", unless a gate keeps them apart", clash));
            for (severity, unless, (later, earlier, both)) in certain.chain(possible) {
                let zone = later.timing.zone();
                let message = format_args!(
                    "wants the host {host} while {} has it, first from {} to {} ({}){unless}",
                    earlier.machine.key.name,
                    output::clock(both.start, zone),
                    output::clock(both.end, zone),
                    zone.iana_name().unwrap_or_default(),
                );
                self.report(severity, &later.machine.origin, "spec.infrastructureSpec.spec.address", message);
            }
        }
    }
}

/// Each machine that comes while another is in, with that other and the first time that both are.
fn clashes<'a, 'b>(
    mut rivals: Vec<&'a Planned<'b>>,
    now: Timestamp,
) -> Vec<(&'a Planned<'b>, &'a Planned<'b>, Interval)> {
    let mut clashes = Vec::new();
    let month = |number: i32| now.saturating_add(MONTH * number).unwrap_or(now);
    for range in (0..MONTHS_AHEAD).map(|number| Interval { start: month(number), end: month(number + 1) }) {
        if rivals.len() < 2 {
            break;
        }
        let mut stays = Vec::new();
        for (i, plan) in rivals.iter().enumerate() {
            stays.extend(plan.windows(range).into_iter().map(|stay| (stay.start, i, stay.end)));
        }
        stays.sort();
        let mut reported = vec![false; rivals.len()];
        let (mut holder, mut held_until) = (0, Timestamp::MIN);
        for (start, i, end) in stays {
            if reported[i] {
                continue;
            }
            if start < held_until {
                clashes.push((rivals[i], rivals[holder], Interval { start, end: end.min(held_until) }));
                reported[i] = true;
            } else {
                (holder, held_until) = (i, end);
            }
        }
        let mut reported = reported.into_iter();
        rivals.retain(|_| reported.next() == Some(false));
    }
    clashes
}
