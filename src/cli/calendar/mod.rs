//! `rota calendar import`

mod ics;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::{
    Timestamp, ToSpan,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};
use serde::Serialize;

use super::{connect, input, output};
use crate::{
    api::calendar::{CalendarSpec, Entry, MAX_DATES},
    schedule::zone,
};

/// Work with Calendars
#[derive(clap::Subcommand)]
pub(super) enum Command {
    Import(Args),
}

/// Print an iCalendar file as a Calendar
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rota calendar import holidays.ics --timezone America/Toronto | kubectl apply -f -\n  \
    rota calendar import closures.ics --name closures --until 2029-12-31 > closures.yaml"
)]
pub(super) struct Args {
    /// An .ics file, as Google Calendar and Outlook export them, or - for standard input
    file: PathBuf,
    /// The Calendar's name [default: from the file's]
    #[arg(long, value_parser = connect::name)]
    name: Option<String>,
    /// The Calendar's namespace
    #[arg(short, long, value_parser = connect::name)]
    namespace: Option<String>,
    /// The zone whose midnights bound all-day events [default: the one that the file names]
    #[arg(long, value_name = "ZONE", value_parser = zone::lookup)]
    timezone: Option<TimeZone>,
    /// The first day to take [default: today]
    #[arg(long, value_name = "DATE")]
    from: Option<Date>,
    /// The last day to take [default: every single event, and recurring ones for two years]
    #[arg(long, value_name = "DATE")]
    until: Option<Date>,
    /// Print the Calendar even if some events cannot be placed
    #[arg(long)]
    skip_unplaced: bool,
    /// yaml or json
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", value_parser = ["yaml", "json"], hide_possible_values = true)]
    output: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    metadata: kube::api::ObjectMeta,
    spec: CalendarSpec,
}

pub(super) fn run(Command::Import(args): &Command) -> anyhow::Result<()> {
    let file = ics::File::parse(&input::text(&args.file)?).with_context(|| input::name(&args.file))?;
    let zone = args.timezone.clone().or_else(|| file.zone());
    let zone = zone.context("the file names no one time zone for its days; give one with --timezone")?;
    let from = args.from.unwrap_or_else(|| zone.to_datetime(Timestamp::now()).date());
    let horizon = args.until.unwrap_or_else(|| from.saturating_add(2.years()));
    ensure!(from <= horizon, "--until ({horizon}) is before the first day ({from})");

    let mut placed = file.place(&zone, horizon);
    placed.unplaced.iter().for_each(|why| output::note(output::inert(why)));
    let unplaced = output::count(placed.unplaced.len(), "event");
    ensure!(
        placed.unplaced.is_empty() || args.skip_unplaced,
        "cannot place {unplaced}; --skip-unplaced goes on without"
    );
    placed
        .events
        .retain(|event| last_day(event.end) >= from && args.until.is_none_or(|last| event.start.date() <= last));
    placed.events.sort();
    placed.events.dedup();
    let last = placed.events.iter().map(|event| last_day(event.end)).max();
    let last =
        last.with_context(|| format!("the file has no event from {from} to {horizon}; see --from and --until"))?;
    let dates = output::count(placed.events.len(), "date");
    ensure!(
        placed.events.len() <= MAX_DATES,
        "{dates} are more than a Calendar's {MAX_DATES}; give an earlier --until"
    );

    // A list of holidays covers whole years, and says nothing of the year after its last.
    let valid_until = match (placed.recurs_further, args.until) {
        (true, _) => horizon,
        (false, until) => last.last_of_year().min(until.unwrap_or(Date::MAX)),
    };
    let timezone = zone.iana_name().unwrap_or("UTC").to_owned();
    output::note(format_args!("{dates} in {timezone}, from {from} and valid until {valid_until}"));
    let manifest = Manifest {
        api_version: "rota.dev/v1alpha1",
        kind: "Calendar",
        metadata: kube::api::ObjectMeta {
            name: Some(name(args)),
            namespace: args.namespace.clone(),
            ..Default::default()
        },
        spec: CalendarSpec {
            timezone,
            valid_until: Some(valid_until.to_string()),
            dates: placed.events.into_iter().map(entry).collect(),
        },
    };
    output::print(if args.output == "json" { output::json(&manifest)? } else { output::yaml(&manifest)? })
}

/// The day on which the last moment before `end` falls.
fn last_day(end: DateTime) -> Date {
    end.saturating_sub(1.second()).date()
}

fn entry(ics::Occurrence { start, end, name }: ics::Occurrence) -> Entry {
    let clock = |time: Time| {
        (time != Time::midnight()).then(|| time.strftime(if time.second() == 0 { "%H:%M" } else { "%T" }).to_string())
    };
    Entry {
        date: start.date().to_string(),
        end_date: (last_day(end) != start.date()).then(|| last_day(end).to_string()),
        from: clock(start.time()),
        to: clock(end.time()),
        name,
    }
}

fn name(args: &Args) -> String {
    let stem = args.file.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words: Vec<_> = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    args.name.clone().or_else(|| connect::name(&words.join("-")).ok()).unwrap_or_else(|| "calendar".to_owned())
}
