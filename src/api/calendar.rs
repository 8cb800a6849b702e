//! Calendar: dates that schedules force on or off.

use std::ops::Range;

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Problem, Problems};
pub use crate::schedule::Dates;
use crate::schedule::{parse_clock, zone};

pub const MAX_DATES: usize = 5000;

/// Holidays, early closes and other dates that do not recur.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rota.dev",
    version = "v1alpha1",
    kind = "Calendar",
    namespaced,
    doc = "Dates that schedules in its namespace force on or off through their exceptions.",
    printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timezone"),
    printcolumn(name = "Valid until", type_ = "string", json_path = ".spec.validUntil"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct CalendarSpec {
    /// The IANA time zone that the dates and times are in, such as America/Toronto.
    pub timezone: String,
    /// The last day that the list covers, as YYYY-MM-DD. rota warns as it nears; the dates still apply after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<String>,
    /// The dates.
    #[serde(default)]
    pub dates: Vec<Entry>,
}

/// One unbroken stretch of time: from `from` on `date` to `to` on `endDate`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The first day, as YYYY-MM-DD.
    pub date: String,
    /// The last day, which is included. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_date: Option<String>,
    /// The time on the first day at which it starts, as HH:MM. The default is 00:00.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The time on the last day at which it ends, as HH:MM. The default is 24:00.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// What the date is, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

const WHOLE_DAY: SignedDuration = SignedDuration::from_hours(24);

impl CalendarSpec {
    pub fn compile(&self) -> Result<Dates, Vec<Problem>> {
        let mut problems = Problems::default();
        let zone = problems.take("spec.timezone", zone::lookup(&self.timezone)).unwrap_or(TimeZone::UTC);
        let valid_until =
            self.valid_until.as_ref().and_then(|day| problems.take("spec.validUntil", end_of(day, &zone)));
        let entries = problems.at_most("spec.dates", &self.dates, MAX_DATES).iter().enumerate();
        let ranges: Vec<_> = entries.filter_map(|(i, entry)| entry.range(i, &mut problems)).collect();
        problems.finish(Dates::new(&zone, &ranges, valid_until))
    }
}

impl Entry {
    fn range(&self, i: usize, problems: &mut Problems) -> Option<Range<DateTime>> {
        let mut day = |field: &str, text: &str| problems.take(format_args!("spec.dates[{i}].{field}"), midnight(text));
        let first = day("date", &self.date);
        let last = self.end_date.as_ref().map_or(first, |text| day("endDate", text));
        let mut time = |field: &str, text: &Option<String>, default| match text {
            Some(text) => problems.take(format_args!("spec.dates[{i}].{field}"), parse_clock(text)),
            None => Some(default),
        };
        let (from, to) = (time("from", &self.from, SignedDuration::ZERO), time("to", &self.to, WHOLE_DAY));
        let range = first?.saturating_add(from?)..last?.saturating_add(to?);
        if last < first {
            problems.add(format_args!("spec.dates[{i}].endDate"), "is before the date");
        } else if range.is_empty() {
            problems.add(format_args!("spec.dates[{i}].to"), "is not after from; to run past midnight, add an endDate");
        }
        Some(range)
    }
}

fn midnight(text: &str) -> Result<DateTime, String> {
    // The length keeps out the other forms that the parser knows, whose times it would drop.
    let date = text.parse::<Date>().ok().filter(|_| text.len() == "YYYY-MM-DD".len());
    let midnight = date.map(|date| date.to_datetime(Time::midnight()));
    midnight.ok_or_else(|| format!("{text:?} is not a date that exists, written as YYYY-MM-DD"))
}

fn end_of(day: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    Ok(zone.to_timestamp(midnight(day)?.saturating_add(WHOLE_DAY)).unwrap_or(Timestamp::MAX))
}
