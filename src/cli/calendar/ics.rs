//! The events of an iCalendar file, as wall-clock times in one zone.
//!
//! calcard parses the file, names its zones and steps through recurrence rules. It is given wall-clock times only,
//! because its own time zone database is older than ours.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, anyhow, bail, ensure};
use calcard::{
    Entry, Parser,
    common::{CalendarScale, PartialDateTime, timezone::Tz},
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarEntry, ICalendarFrequency,
        ICalendarParameterName, ICalendarProperty as Property, ICalendarRecurrenceRule, ICalendarStatus,
        ICalendarValue as Value,
    },
};
use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime},
    tz::{Offset, TimeZone},
};

use crate::schedule::zone;

/// The most occurrences that a file may have, past ones included. A daily event since 1970 has about 21,000.
const MOST_OCCURRENCES: usize = 500_000;

pub(super) struct File {
    components: Vec<ICalendarComponent>,
    /// The zones that the file defines, by the names that it gives them.
    zones: HashMap<String, Tz>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Occurrence {
    pub start: DateTime,
    pub end: DateTime,
    pub name: Option<String>,
}

#[derive(Default)]
pub(super) struct Placed {
    pub events: Vec<Occurrence>,
    /// A sentence on each event that could not be placed.
    pub unplaced: Vec<String>,
    /// Whether some event goes on recurring past the horizon.
    pub recurs_further: bool,
}

/// A time as the file gives it.
#[derive(Clone)]
struct Stamp {
    wall: DateTime,
    /// Absent for a date, and for a time that floats.
    zone: Option<TimeZone>,
    whole_day: bool,
}

impl Stamp {
    fn in_zone(&self, zone: &TimeZone) -> anyhow::Result<DateTime> {
        self.zone.as_ref().map_or(Ok(self.wall), |own| Ok(zone.to_datetime(own.to_timestamp(self.wall)?)))
    }
}

fn text<'a>(component: &'a ICalendarComponent, property: &Property) -> Option<&'a str> {
    component.property(property)?.values.first()?.as_text().map(str::trim)
}

impl File {
    pub(super) fn parse(text: &str) -> anyhow::Result<Self> {
        // The parser would take `VEVENT ` for some other component. Spaces before a fold are part of the value.
        let unfolded = text.replace("\n ", "").replace("\n\t", "");
        let text: String = unfolded.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        let mut components = Vec::new();
        let mut parser = Parser::new(&text);
        loop {
            match parser.entry() {
                Entry::ICalendar(calendar) => components.extend(calendar.components),
                Entry::Eof => break,
                _ => {}
            }
        }
        ensure!(!components.is_empty(), "not an iCalendar file: it has no BEGIN:VCALENDAR (unpack a .zip first)");
        let ended = text.lines().rev().find(|line| line.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("END:")));
        let ended = ended.is_some_and(|line| line.eq_ignore_ascii_case("END:VCALENDAR"));
        ensure!(ended, "the file is cut short: it does not finish with END:VCALENDAR");
        let zones = components.iter().filter(|part| part.component_type == ICalendarComponentType::VTimezone);
        let zones = zones.filter_map(|part| part.timezone()).map(|(name, zone)| (name.to_owned(), zone)).collect();
        Ok(Self { components, zones })
    }

    /// The zone that the file says it is in, or else the only one that its events name.
    pub(super) fn zone(&self) -> Option<TimeZone> {
        let entries = || self.components.iter().flat_map(|component| &component.entries);
        let stated = entries().find(|entry| entry.name.as_str().eq_ignore_ascii_case("X-WR-TIMEZONE"));
        // Public holiday feeds say UTC wherever their holidays are.
        let stated = stated.and_then(|entry| entry.values.first()?.as_text()).filter(|name| name.trim() != "UTC");
        let mut used: BTreeSet<_> = entries().filter_map(ICalendarEntry::tz_id).collect();
        self.lookup(stated.or_else(|| used.pop_first().filter(|_| used.is_empty()))?.trim()).ok()
    }

    fn lookup(&self, name: &str) -> anyhow::Result<TimeZone> {
        // Outlook has names of its own. A bare offset is a guess that ignores summer time, so it is not taken.
        match self.zones.get(name).copied().or_else(|| name.parse().ok()) {
            Some(Tz::Tz(known)) => Ok(zone::lookup(known.name())?),
            _ => Ok(zone::lookup(name)?),
        }
    }

    /// Every event, in `zone`. Recurring ones stop at `horizon`.
    pub(super) fn place(&self, zone: &TimeZone, horizon: Date) -> Placed {
        let events = || self.components.iter().filter(|component| component.component_type.is_event());
        let mut replaced = HashMap::<_, Vec<_>>::new();
        for event in events() {
            replaced.entry(event.uid()).or_default().extend(event.property(&Property::RecurrenceId));
        }
        let mut placed = Placed::default();
        let mut allowance = MOST_OCCURRENCES;
        for (number, event) in
            (1..).zip(events()).filter(|(_, event)| event.status() != Some(&ICalendarStatus::Cancelled))
        {
            let replaced = replaced.get(&event.uid()).filter(|_| event.is_recurrent()).map_or(&[][..], Vec::as_slice);
            match self.occurrences(event, replaced, zone, horizon, &mut allowance) {
                Ok((occurrences, further)) => {
                    placed.events.extend(occurrences);
                    placed.recurs_further |= further;
                }
                Err(why) => {
                    let name = text(event, &Property::Summary).or(event.uid()).unwrap_or_default();
                    placed.unplaced.push(format!("event {number}, {name:?}: {why}"));
                }
            }
        }
        placed
    }

    /// One event's occurrences, and whether it has more after `horizon`.
    fn occurrences(
        &self,
        event: &ICalendarComponent,
        replaced: &[&ICalendarEntry],
        target: &TimeZone,
        horizon: Date,
        allowance: &mut usize,
    ) -> anyhow::Result<(Vec<Occurrence>, bool)> {
        let ranged = replaced.iter().any(|entry| entry.has_parameter(&ICalendarParameterName::Range));
        ensure!(!ranged, "it is edited by RANGE=THISANDFUTURE, which is not supported");
        ensure!(!event.has_property(&Property::Exrule), "it has an EXRULE, which is not supported");
        let first = self.stamps(event.property(&Property::Dtstart))?.pop().context("it has no DTSTART")?;
        // Outlook writes some all-day events as midnight to midnight in its owner's zone.
        let all_day = event.entries.iter().any(|entry| {
            entry.name.as_str().eq_ignore_ascii_case("X-MICROSOFT-CDO-ALLDAYEVENT")
                && entry
                    .values
                    .iter()
                    .any(|value| value.as_text().is_some_and(|text| text.eq_ignore_ascii_case("TRUE")))
        }) && first.wall == first.wall.start_of_day();
        let own = first.zone.as_ref().unwrap_or(target);
        let length = self.length(event, &first, own)?;

        let mut starts = vec![first.wall];
        let mut further = false;
        for rule in event.properties(&Property::Rrule) {
            let Some(Value::RecurrenceRule(rule)) = rule.values.first() else { bail!("its RRULE cannot be read") };
            further |= self.recur(rule, first.wall, own, horizon, allowance, &mut starts)?;
        }
        for extra in self.stamps(event.properties(&Property::Rdate))? {
            starts.push(extra.in_zone(own)?);
        }
        let mut dropped = HashSet::new();
        for stamp in self.stamps(event.properties(&Property::Exdate).chain(replaced.iter().copied()))? {
            let by_day = stamp.whole_day || first.whole_day;
            dropped.insert(if by_day {
                stamp.wall.date().to_datetime(first.wall.time())
            } else {
                stamp.in_zone(own)?
            });
        }

        let name = text(event, &Property::Summary).filter(|name| !name.is_empty());
        let shown = |wall| if all_day { Ok(wall) } else { Stamp { wall, ..first.clone() }.in_zone(target) };
        let mut occurrences = Vec::new();
        for start in starts.into_iter().filter(|start| !dropped.contains(start)) {
            let (start, end) = (shown(start)?, shown(start.checked_add(length)?)?);
            ensure!(start < end, "on {} it lies within a change of the clocks", start.date());
            occurrences.push(Occurrence { start, end, name: name.map(|name| name.chars().take(120).collect()) });
        }
        Ok((occurrences, further))
    }

    /// How long the event lasts on the wall clock of its own zone.
    fn length(&self, event: &ICalendarComponent, first: &Stamp, own: &TimeZone) -> anyhow::Result<SignedDuration> {
        let end = self.stamps(event.property(&Property::Dtend))?.pop();
        let length = match (end, event.property(&Property::Duration).map(|entry| entry.values.first())) {
            (Some(end), _) => end.in_zone(own)?.duration_since(first.wall),
            (None, Some(Some(Value::Duration(length)))) => SignedDuration::from_secs(length.as_seconds()),
            (None, Some(_)) => bail!("its DURATION cannot be read"),
            (None, None) => SignedDuration::ZERO,
        };
        ensure!(!length.is_negative(), "it ends before it starts");
        ensure!(first.whole_day || !length.is_zero(), "it is an instant, with no length");
        Ok(if length.is_zero() { SignedDuration::from_hours(24) } else { length })
    }

    /// Adds the rule's starts up to `horizon`, and says whether more would follow.
    fn recur(
        &self,
        rule: &ICalendarRecurrenceRule,
        first: DateTime,
        own: &TimeZone,
        horizon: Date,
        allowance: &mut usize,
        starts: &mut Vec<DateTime>,
    ) -> anyhow::Result<bool> {
        ensure!(
            rule.rscale.as_ref().is_none_or(|scale| *scale == CalendarScale::Gregorian),
            "it recurs by another calendar"
        );
        let dense = matches!(rule.freq, ICalendarFrequency::Minutely | ICalendarFrequency::Secondly);
        ensure!(!dense, "it recurs more than hourly; write that as a window of the schedule");
        let horizon = horizon.at(23, 59, 59, 0);
        let until = match rule.until.as_ref().map(|until| self.stamp(until, None)).transpose()? {
            Some(until) if until.whole_day => until.wall.end_of_day(),
            Some(until) => until.in_zone(own)?,
            None => DateTime::MAX,
        };
        let last = until.min(horizon);
        if last < first {
            return Ok(until > horizon);
        }
        let mut event = ICalendarComponent::new(ICalendarComponentType::VEvent);
        let bounded = ICalendarRecurrenceRule { until: Some(floating(last)), ..rule.clone() };
        event.add_property(Property::Dtstart, Value::PartialDateTime(Box::new(floating(first))));
        event.add_property(Property::Rrule, Value::RecurrenceRule(Box::new(bounded)));
        let expanded = ICalendar { components: vec![event] }.expand_dates(Tz::Floating, *allowance);
        if let Some(error) = expanded.errors.first() {
            bail!("its RRULE is not valid: {}", error.error);
        }
        *allowance -= expanded.events.len();
        ensure!(*allowance > 0, "it takes the file past {MOST_OCCURRENCES} occurrences");
        for occurrence in &expanded.events {
            starts.push(wall(occurrence.timestamps().0)?);
        }
        Ok(until > horizon && rule.count.is_none_or(|count| count as usize > expanded.events.len()))
    }

    fn stamps<'a>(&self, entries: impl IntoIterator<Item = &'a ICalendarEntry>) -> anyhow::Result<Vec<Stamp>> {
        let mut stamps = Vec::new();
        for entry in entries {
            for value in &entry.values {
                let time = value.as_partial_date_time().context("not a date or time");
                let stamp = time.and_then(|time| self.stamp(time, entry.tz_id()));
                stamps.push(stamp.map_err(|why| anyhow!("its {}: {why}", entry.name.as_str()))?);
            }
        }
        Ok(stamps)
    }

    fn stamp(&self, time: &PartialDateTime, zone: Option<&str>) -> anyhow::Result<Stamp> {
        let parsed = time.to_date_time().context("not a date or time that exists")?;
        let wall = wall(parsed.date_time.and_utc().timestamp())?;
        let whole_day = time.hour.is_none();
        let zone = match parsed.offset {
            _ if whole_day => None,
            Some(offset) => Some(Offset::from_seconds(offset.local_minus_utc())?.to_time_zone()),
            None => zone.map(|name| self.lookup(name)).transpose()?,
        };
        Ok(Stamp { wall, zone, whole_day })
    }
}

fn wall(second: i64) -> anyhow::Result<DateTime> {
    Ok(Offset::UTC.to_datetime(Timestamp::from_second(second)?))
}

fn floating(time: DateTime) -> PartialDateTime {
    let field = |value: i8| Some(value.unsigned_abs());
    PartialDateTime {
        year: Some(time.year().unsigned_abs()),
        month: field(time.month()),
        day: field(time.day()),
        hour: field(time.hour()),
        minute: field(time.minute()),
        second: field(time.second()),
        ..PartialDateTime::default()
    }
}
