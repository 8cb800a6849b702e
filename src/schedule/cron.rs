//! Five-field cron expressions, as a test of days and a set of minutes. Time zones are left to the caller.

use std::{str::FromStr, sync::Arc};

use croner::parser::CronParser;
use jiff::tz::Offset;

use super::span::{DAY, HOUR, MINUTE, Span, instant};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CronError {
    #[error("{text:?} has {count} fields, and a cron has five: minute, hour, day of month, month and day of week")]
    FieldCount { text: String, count: usize },
    #[error("{0:?} names a time zone; put that in the timezone field")]
    Zone(String),
    #[error("{text:?} is not a cron expression: {why}")]
    Malformed { text: String, why: String },
    #[error("{0:?} never fires: none of its months has such a day")]
    NeverFires(String),
}

#[derive(Clone, Debug)]
pub struct Cron {
    parsed: Arc<croner::Cron>,
    hours: u64,
    minutes: u64,
}

impl FromStr for Cron {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        /// Within 28 years every date falls on every day of the week.
        const CYCLE: i64 = 28 * 366;
        let count = text.split_whitespace().count();
        if text.contains("TZ=") {
            return Err(CronError::Zone(text.to_owned()));
        }
        if count != 5 && !(count == 1 && text.trim_start().starts_with('@')) {
            return Err(CronError::FieldCount { text: text.to_owned(), count });
        }
        let parsed = CronParser::builder().sloppy_ranges(true).build().parse(text);
        let parsed = parsed.map_err(|error| CronError::Malformed { text: text.to_owned(), why: error.to_string() })?;
        let bits = |values: Vec<u16>| values.into_iter().fold(0, |bits, value| bits | 1 << value);
        let (hours, minutes) = (bits(parsed.pattern.hours.values()), bits(parsed.pattern.minutes.values()));
        let cron = Self { parsed: Arc::new(parsed), hours, minutes };
        let fires = hours != 0 && minutes != 0 && (0..CYCLE).any(|day| cron.fires_on(day));
        if fires { Ok(cron) } else { Err(CronError::NeverFires(text.to_owned())) }
    }
}

impl Cron {
    /// Whether it fires on a day, counted from the Unix epoch.
    pub(super) fn fires_on(&self, day: i64) -> bool {
        let date = Offset::UTC.to_datetime(instant(day * DAY)).date();
        let weekday = croner::Weekday::Sunday.shift(date.weekday().to_sunday_zero_offset().into());
        let (pattern, month) = (&self.parsed.pattern, date.month().unsigned_abs().into());
        pattern.month_match(month).unwrap_or(false)
            && pattern.day_match(date.year().into(), month, date.day().unsigned_abs().into(), weekday).unwrap_or(false)
    }

    /// The times within `part` of a day at which it fires, in order.
    pub(super) fn times(&self, part: Span) -> impl DoubleEndedIterator<Item = i64> {
        let hours = (part.start / HOUR..=(part.end - 1) / HOUR).filter(|hour| self.hours >> hour & 1 == 1);
        let times = hours.flat_map(|hour| {
            (0..60).filter(|minute| self.minutes >> minute & 1 == 1).map(move |minute| hour * HOUR + minute * MINUTE)
        });
        times.filter(move |time| (part.start..part.end).contains(time))
    }

    /// A day's firings, in runs with none more than `gap` after the last. A run ends one second after its last firing.
    pub(super) fn runs(&self, gap: i64) -> Vec<Span> {
        let mut runs: Vec<Span> = Vec::new();
        for time in self.times(Span::new(0, DAY)) {
            match runs.last_mut() {
                Some(run) if time < run.end + gap => run.end = time + 1,
                _ => runs.push(Span::new(time, time + 1)),
            }
        }
        runs
    }
}
