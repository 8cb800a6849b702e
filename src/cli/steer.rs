//! `rota wake`, `sleep`, `reclaim` and `resume`: four small edits to the selected machines.

use anyhow::{Context, ensure};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    catalog,
    connect::{self, Connect, Selection},
    input::Time,
    output,
    server::{FIELD_MANAGER, Server},
};
use crate::api::{
    condition::whole_seconds,
    hold::Hold,
    host::GroupKind,
    names::{self, capi},
    scheduled_machine::{ReclaimHold, ScheduledMachine},
    syntax::period_up_to,
};

const DEFAULT_OVERRIDE: SignedDuration = SignedDuration::from_hours(2);
const LONGEST_HOURS: i64 = 366 * 24;
const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["names", "selector", "all"]).required(true))]
pub(super) struct Targets {
    #[command(flatten)]
    selection: Selection,
    /// Every machine in the namespace, or with -A in every namespace
    #[arg(long)]
    all: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(super) struct Timed {
    /// For this long, such as 90m or 36h
    #[arg(long = "for", value_name = "DURATION", value_parser = |text: &str| period_up_to(text, LONGEST_HOURS))]
    length: Option<SignedDuration>,
    /// Until this time, such as "2027-01-09 18:00" on this computer's clock
    #[arg(long, value_name = "TIME", conflicts_with = "length")]
    until: Option<Time>,
    #[command(flatten)]
    targets: Targets,
}

#[derive(clap::Args)]
pub(super) struct Reclaim {
    /// Why, for the status and the Event
    #[arg(long, value_name = "TEXT", default_value = "rota reclaim")]
    reason: String,
    #[command(flatten)]
    timed: Timed,
}

impl Timed {
    fn end(&self, now: Timestamp) -> anyhow::Result<Option<Timestamp>> {
        let end = match (self.until, self.length) {
            (Some(time), _) => time.in_zone(&TimeZone::system())?,
            (None, Some(length)) => now.checked_add(length)?,
            (None, None) => return Ok(None),
        };
        ensure!(end > now, "--until is {}", output::when(end, now));
        Ok(Some(whole_seconds(end)))
    }
}

pub(super) fn set_override(args: &Timed, active: bool) -> anyhow::Result<()> {
    let now = whole_seconds(Timestamp::now());
    let until = args.end(now)?.map_or_else(|| now.checked_add(DEFAULT_OVERRIDE), Ok)?;
    let done = format!("{} until {}", if active { "awake" } else { "asleep" }, output::when(until, now));
    args.targets.edit(async |_, machine| {
        let held = catalog::hold(machine).map(|_| "reclaimed; `rota resume` lifts that");
        let obstacle = held.or(catalog::kept_out_by(machine)).filter(|_| active);
        let but = obstacle.map(|cause| format!(", but kept out: {cause}")).unwrap_or_default();
        Ok((json!({"spec": {"override": {"active": active, "until": until}}}), format!("{done}{but}")))
    })
}

pub(super) fn reclaim(args: &Reclaim) -> anyhow::Result<()> {
    let now = whole_seconds(Timestamp::now());
    let until = args.timed.end(now)?;
    let kind = GroupKind::new(capi::GROUP, "Machine");
    let machines = tokio::sync::OnceCell::new();
    args.timed.targets.edit(async |server, machine| {
        // Taking a machine back must not hang on the right to read Machines: the hold works without the UID.
        let resource = machines.get_or_init(async || server.discover(&kind).await.ok().flatten()).await;
        let live = match resource {
            Some(resource) => server.get_foreign(resource, &connect::key(machine)).await.ok().flatten(),
            None => None,
        };
        let hold = Hold { machine_uid: live.and_then(|live| live.uid()), at: now, until, reason: args.reason.clone() };
        let end = match (until, machine.spec.reclaim_hold) {
            (Some(until), _) => output::when(until, now),
            (None, ReclaimHold::NextWindow) => "its next window".to_owned(),
            (None, ReclaimHold::UntilResumed) => "`rota resume`".to_owned(),
        };
        let patch = json!({"metadata": {"annotations": {names::HOLD: serde_json::to_string(&hold)?}}});
        Ok((patch, format!("reclaimed, and out until {end}")))
    })
}

pub(super) fn resume(targets: &Targets) -> anyhow::Result<()> {
    targets.edit(async |_, machine| {
        let mut resumed = machine.clone();
        let lifted = resumed.annotations_mut().remove(names::HOLD).is_some() || machine.spec.override_.is_some();
        let done = if lifted { "resumed" } else { "had no override or reclaim" };
        let but = catalog::kept_out_by(&resumed).map(|cause| format!(", but is kept out: {cause}")).unwrap_or_default();
        Ok((
            json!({"metadata": {"annotations": {names::HOLD: null}}, "spec": {"override": null}}),
            format!("{done}{but}"),
        ))
    })
}

impl Targets {
    /// Applies the merge patch that `change` gives for each machine, and prints its sentence. One failure stops no other.
    fn edit(
        &self,
        change: impl AsyncFn(&Server, &ScheduledMachine) -> anyhow::Result<(Value, String)>,
    ) -> anyhow::Result<()> {
        let params =
            PatchParams { dry_run: self.dry_run, field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let results = self.connect.run(async |server| {
            let machines = server.machines(&self.selection).await?;
            ensure!(!machines.is_empty(), "no ScheduledMachine is selected");
            let progress = output::progress("Editing", machines.len());
            let edit = async |machine: &ScheduledMachine| {
                let key = connect::key(machine);
                let (patch, done) = change(server, machine).await?;
                let api = server.api::<ScheduledMachine>(Some(&key.namespace));
                let patched = api.patch_metadata(&key.name, &params, &Patch::Merge(patch)).await;
                progress.inc(1);
                patched.map_err(|error| server.explain(error)).with_context(|| key.to_string())?;
                anyhow::Ok(format!("{key} {done}{}\n", if self.dry_run { " (dry run)" } else { "" }))
            };
            Ok(futures::stream::iter(&machines).map(edit).buffered(AT_ONCE).collect::<Vec<_>>().await)
        })?;
        let printed = output::print(results.iter().flatten().map(String::as_str).collect::<String>());
        let failures: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
        failures.iter().for_each(|error| output::note(output::inert(format_args!("{error:#}"))));
        ensure!(failures.is_empty(), "{} of {} not changed", failures.len(), output::count(results.len(), "machine"));
        printed
    }
}
