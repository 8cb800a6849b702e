//! Schedule, the `schedule` field of a ScheduledMachine, and what both compile to.

use std::sync::Arc;

use jiff::{SignedDuration, tz::TimeZone};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    ObjectKey,
    problem::{Problem, Problems},
    syntax::{duration_up_to, no_longer_than, object_name, period_up_to},
};
use crate::schedule::{Cron, Days, Hours, Margins, Rule, Timetable, zone};
pub use crate::schedule::{Dates, Manual, Moment, Presence};

/// The most entries in each list of a schedule.
pub const MAX_ENTRIES: usize = 64;
/// The most characters in an entry of the grid, or in a cron.
pub const MAX_TEXT: usize = 256;
pub const MAX_WINDOW_HOURS: i64 = 366 * 24;
pub const MAX_MARGIN_HOURS: i64 = 7 * 24;

/// When machines are in. The grid, the windows, the cron and the calendars forced on add up.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rota.dev",
    version = "v1alpha1",
    kind = "Schedule",
    namespaced,
    doc = "A timetable that ScheduledMachines in its namespace share through schedule.ref.",
    printcolumn(name = "Days", type_ = "string", json_path = ".spec.daysOfWeek"),
    printcolumn(name = "Hours", type_ = "string", json_path = ".spec.hoursOfDay"),
    printcolumn(name = "Windows", type_ = "string", json_path = ".spec.windows", priority = 1),
    printcolumn(name = "Cron", type_ = "string", json_path = ".spec.cron", priority = 1),
    printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timezone"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSpec {
    /// The days of the weekly grid, such as mon, mon-fri or "fri-mon,wed". Empty means every day, if there are hours.
    #[serde(default)]
    pub days_of_week: Vec<String>,
    /// The hours of the weekly grid. 9-17 runs to 17:59:59; 09:30-16:00 ends at 16:00 sharp. The day and the hour are
    /// tested separately, so write a shift that crosses midnight as a window. Empty means all day, if there are days.
    #[serde(default, deserialize_with = "text_or_numbers")]
    pub hours_of_day: Vec<String>,
    /// The IANA time zone of the grid, the windows and the cron, such as America/Toronto.
    #[serde(default = "utc")]
    pub timezone: String,
    /// More open time: each window starts when its cron fires, and lasts its duration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Window>,
    /// Open during every minute that this five-field cron matches. "* * * * 0,6" is the weekend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// Calendars whose dates are forced on or off. Off wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
    /// Start to join this much before each opening, so that the Node is Ready in time. A duration such as 15m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lead_time: Option<String>,
    /// Be out by each close, whatever happens: start to leave this much before it, and stop waiting for pods when a
    /// tenth of this is left. A duration such as 20m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leave_time: Option<String>,
    /// Each machine joins later and leaves earlier by a fixed amount of its own, up to this duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<String>,
}

/// Open time that starts by the wall clock.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    /// When it starts: minute, hour, day of month, month and day of week, such as "0 19 * * mon-fri".
    pub cron: String,
    /// How long it lasts in elapsed time, such as 12h or 1h30m.
    pub duration: String,
}

/// Dates on which the rest of the schedule does not decide.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Exception {
    /// A Calendar in this namespace.
    pub calendar: String,
    /// True forces its dates on, false forces them off.
    pub active: bool,
}

/// When the machine is in: a timetable of its own or a shared one, and a gate if wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineSchedule {
    /// False drains the machine and keeps it out.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// A Schedule in this namespace, in place of the days, hours, zone, windows, cron, exceptions and margins here.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<ScheduleRef>,
    /// Open only while this object's status.active is true. With no other open time given, the gate alone decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate_ref: Option<GateRef>,
    #[serde(flatten)]
    pub times: ScheduleSpec,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ScheduleRef {
    /// The Schedule's name.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GateRef {
    /// The gate's group and version.
    pub api_version: String,
    /// The gate's kind.
    pub kind: String,
    /// The gate's name.
    pub name: String,
}

fn utc() -> String {
    "UTC".to_owned()
}

fn yes() -> bool {
    true
}

fn text_or_numbers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let text = |value| match value {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    Ok(Vec::deserialize(deserializer)?.into_iter().map(text).collect())
}

impl Default for ScheduleSpec {
    fn default() -> Self {
        Self {
            days_of_week: Vec::new(),
            hours_of_day: Vec::new(),
            timezone: utc(),
            windows: Vec::new(),
            cron: None,
            exceptions: Vec::new(),
            lead_time: None,
            leave_time: None,
            spread: None,
        }
    }
}

impl ScheduleSpec {
    pub fn compile(&self) -> Result<Timing, Vec<Problem>> {
        let mut problems = Problems::default();
        let timing = self.compile_at("spec", &mut problems);
        problems.finish(timing)
    }

    /// Compiles the fields found at the path `at`. The result is of use only if no problem was added.
    pub(super) fn compile_at(&self, at: &str, problems: &mut Problems) -> Timing {
        let zone = problems.take(format_args!("{at}.timezone"), zone::lookup(&self.timezone)).unwrap_or(TimeZone::UTC);
        let rules = self.rules(at, &zone, problems);
        let exceptions = problems.at_most(format_args!("{at}.exceptions"), &self.exceptions, MAX_ENTRIES);
        for (i, exception) in exceptions.iter().enumerate() {
            problems.take(format_args!("{at}.exceptions[{i}].calendar"), object_name(&exception.calendar));
        }
        let mut margin = |field: &str, text: &Option<String>| {
            let parse = |text| problems.take(format_args!("{at}.{field}"), duration_up_to(text, MAX_MARGIN_HOURS));
            text.as_deref().and_then(parse).unwrap_or_default()
        };
        Timing {
            opens: !rules.is_empty() || exceptions.iter().any(|exception| exception.active),
            timetable: Timetable::new(rules),
            zone,
            exceptions: exceptions.to_vec(),
            lead: margin("leadTime", &self.lead_time),
            leave: margin("leaveTime", &self.leave_time),
            spread: margin("spread", &self.spread),
        }
    }

    fn rules(&self, at: &str, zone: &TimeZone, problems: &mut Problems) -> Vec<Rule> {
        let (mut days, mut hours) = (Days::default(), Hours::default());
        let mut each = |field: &str, list: &[String], add: &mut dyn FnMut(&str) -> Result<(), _>| {
            for (i, text) in problems.at_most(format_args!("{at}.{field}"), list, MAX_ENTRIES).iter().enumerate() {
                problems.take(format_args!("{at}.{field}[{i}]"), parse_short(text, &mut *add));
            }
        };
        each("daysOfWeek", &self.days_of_week, &mut |text| days.add(text));
        each("hoursOfDay", &self.hours_of_day, &mut |text| hours.add(text));
        let mut rules = Vec::from_iter(Rule::grid(zone.clone(), days, hours));

        if let Some(text) = &self.cron {
            let cron = problems.take(format_args!("{at}.cron"), parse_short(text, str::parse::<Cron>));
            rules.extend(cron.map(|cron| Rule::minutes(zone.clone(), cron)));
        }
        let windows = problems.at_most(format_args!("{at}.windows"), &self.windows, MAX_ENTRIES);
        for (i, window) in windows.iter().enumerate() {
            let cron = problems.take(format_args!("{at}.windows[{i}].cron"), parse_short(&window.cron, str::parse));
            let length = period_up_to(&window.duration, MAX_WINDOW_HOURS);
            let length = problems.take(format_args!("{at}.windows[{i}].duration"), length);
            rules.extend(cron.zip(length).map(|(cron, length)| Rule::windows(zone.clone(), cron, length)));
        }
        rules
    }
}

pub(super) fn parse_short<T, E: ToString>(text: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, String> {
    parse(no_longer_than(text, MAX_TEXT)?).map_err(|error| error.to_string())
}

/// A valid schedule, ready to be combined with its calendars for any machine.
#[derive(Clone, Debug)]
pub struct Timing {
    timetable: Timetable,
    /// Whether any field gives open time.
    opens: bool,
    zone: TimeZone,
    exceptions: Vec<Exception>,
    lead: SignedDuration,
    leave: SignedDuration,
    spread: SignedDuration,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Calendar {0} is missing or invalid")]
pub struct MissingCalendar(pub String);

impl Timing {
    /// The names of the Calendars that it needs.
    pub fn calendars(&self) -> impl Iterator<Item = &str> {
        self.exceptions.iter().map(|exception| exception.calendar.as_str())
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Whether any field gives open time. If none does, only a gate or an override brings a machine in.
    pub fn opens(&self) -> bool {
        self.opens
    }

    /// When `machine` should be in, as far as time decides. The caller applies the gate itself.
    pub fn resolve(
        &self,
        machine: &ObjectKey,
        gated: bool,
        calendar: impl Fn(&str) -> Option<Arc<Dates>>,
    ) -> Result<Presence, MissingCalendar> {
        let mut timetable = if gated && !self.opens { Timetable::always() } else { self.timetable.clone() };
        for Exception { calendar: name, active } in &self.exceptions {
            timetable.force(calendar(name).ok_or_else(|| MissingCalendar(name.clone()))?, *active);
        }
        Ok(Presence::new(timetable, Margins { lead: self.lead, leave: self.leave, offset: self.offset(machine) }))
    }

    /// The machine's share of the spread. Changing this function would move every machine's times.
    fn offset(&self, machine: &ObjectKey) -> SignedDuration {
        use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
        let hash = xxh3_64_with_seed(machine.name.as_bytes(), xxh3_64(machine.namespace.as_bytes()));
        SignedDuration::from_secs((hash % (self.spread.as_secs().unsigned_abs() + 1)).cast_signed())
    }
}
