//! The two axes of the weekly grid, as people write them.

use jiff::SignedDuration;

use super::span::{DAY, HOUR, MINUTE, Span, merge};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GridError {
    #[error("{0:?} is not a day; write one such as mon, or a range such as mon-fri")]
    Day(String),
    #[error("{0:?} is not an hour from 0 to 23, or a range such as 9-17 or 09:30-16:00")]
    Hour(String),
    #[error("{0:?} is not a time from 00:00 to 24:00")]
    Clock(String),
    #[error("{0:?} starts and ends at the same time; write 00:00-24:00 for the whole day")]
    EqualEnds(String),
    #[error("{0:?} could end at the start or at the end of its last hour; give the end its minutes")]
    UnclearEnd(String),
}

const DAY_NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Days of the week, a bit each from Monday up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Days(u8);

impl Days {
    /// Adds days and ranges of days, separated by commas. A range may wrap past Sunday.
    pub fn add(&mut self, text: &str) -> Result<(), GridError> {
        for item in items(text) {
            let day = |name: &str| {
                let name = name.to_ascii_lowercase();
                let index = DAY_NAMES.iter().position(|full| name.len() >= 3 && full.starts_with(&name));
                index.ok_or_else(|| GridError::Day(item.to_owned()))
            };
            let (first, last) = ends(item).unwrap_or((item, item));
            let (first, last) = (day(first)?, day(last)?);
            for step in 0..=(last + 7 - first) % 7 {
                self.0 |= 1 << ((first + step) % 7);
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn is_all(self) -> bool {
        self.is_empty() || self.0.count_ones() == 7
    }

    /// Whether the day, counted from the Unix epoch, is among them. No days at all means every day.
    pub(super) fn contains(self, day: i64) -> bool {
        const EPOCH_WEEKDAY: i64 = 3;
        self.is_empty() || self.0 & (1 << (day + EPOCH_WEEKDAY).rem_euclid(7)) != 0
    }
}

/// Times of the day.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hours(pub(super) Vec<Span>);

impl Hours {
    /// Adds hours and ranges, separated by commas. `9-17` includes the whole of hour 17, and `09:00-17:00` none of it.
    pub fn add(&mut self, text: &str) -> Result<(), GridError> {
        for item in items(text) {
            let (start, end) = range(item)?;
            if start < end {
                self.0.push(Span::new(start, end));
            } else {
                self.0.push(Span::new(start, DAY));
                self.0.extend((end > 0).then_some(Span::new(0, end)));
            }
        }
        merge(&mut self.0);
        Ok(())
    }
}

/// The first second of a range of the day and the one after its last. It wraps unless the first is the smaller.
fn range(item: &str) -> Result<(i64, i64), GridError> {
    let bad = || GridError::Hour(item.to_owned());
    let hour = |text: &str| number(text).filter(|hour| *hour < 24).map(|hour| hour * HOUR).ok_or_else(bad);
    let minute = |text: &str| clock(text).filter(|_| text.matches(':').count() == 1).ok_or_else(bad);
    let Some((first, last)) = ends(item) else { return hour(item).map(|start| (start, start + HOUR)) };
    match (first.contains(':'), last.contains(':')) {
        (false, false) => Ok((hour(first)?, hour(last)? + HOUR)),
        (true, false) => minute(first).and(hour(last)).and(Err(GridError::UnclearEnd(item.to_owned()))),
        (exact, true) => match (if exact { minute(first)? } else { hour(first)? }, minute(last)?) {
            (DAY, _) => Err(bad()),
            (start, end) if start == end => Err(GridError::EqualEnds(item.to_owned())),
            range => Ok(range),
        },
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.strip_suffix(',').unwrap_or(text).split(',').map(str::trim)
}

/// Splits a range at its hyphen, or at the dash that a word processor made of it.
fn ends(item: &str) -> Option<(&str, &str)> {
    item.split_once(['-', '\u{2013}']).map(|(first, last)| (first.trim(), last.trim()))
}

fn number(text: &str) -> Option<i64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse::<u16>().ok())?.map(i64::from)
}

fn clock(text: &str) -> Option<i64> {
    let sixtieths = |text: &str| number(text).filter(|value| text.len() == 2 && *value < 60);
    let (hour, rest) = text.split_once(':')?;
    let (minute, second) = rest.split_once(':').unwrap_or((rest, "00"));
    Some(number(hour)? * HOUR + sixtieths(minute)? * MINUTE + sixtieths(second)?).filter(|time| *time <= DAY)
}

/// Reads `HH:MM` or `HH:MM:SS`, up to 24:00, as the wall-clock time since midnight.
pub fn parse_clock(text: &str) -> Result<SignedDuration, GridError> {
    clock(text.trim()).map(SignedDuration::from_secs).ok_or_else(|| GridError::Clock(text.to_owned()))
}
