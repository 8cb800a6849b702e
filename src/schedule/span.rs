//! Intervals, and the set operations on lists of them.

use jiff::Timestamp;
use serde::Serialize;

pub(super) const MINUTE: i64 = 60;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// The time from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Interval {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Interval {
    /// The time that is in both lists. Each must be in order, without overlaps.
    pub fn common(a: &[Self], b: &[Self]) -> Vec<Self> {
        let [a, b] = [a, b].map(|list| list.iter().map(|one| Span::between(one.start, one.end)).collect::<Vec<_>>());
        subtract(&a, &subtract(&a, &b)).into_iter().map(Self::from).collect()
    }
}

/// A half-open range of seconds: since the Unix epoch, on a wall clock, or into a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub(super) const fn new(start: i64, end: i64) -> Self {
        Self { start, end }
    }

    pub(super) fn between(from: Timestamp, to: Timestamp) -> Self {
        Self::new(from.as_second(), to.as_second())
    }

    pub(super) fn shift(self, by: i64) -> Self {
        Self::new(self.start + by, self.end + by)
    }

    pub(super) fn widen(self, by: i64) -> Self {
        Self::new(self.start - by, self.end + by)
    }

    /// The part that lies within `bounds`, if any.
    pub(super) fn clip(self, bounds: Self) -> Option<Self> {
        let clipped = Self::new(self.start.max(bounds.start), self.end.min(bounds.end));
        (clipped.start < clipped.end).then_some(clipped)
    }
}

impl From<Span> for Interval {
    fn from(span: Span) -> Self {
        Self { start: instant(span.start), end: instant(span.end) }
    }
}

/// The timestamp of a Unix time, or the nearest that exists.
pub(super) fn instant(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(if second < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// Sorts the spans, and joins those that overlap or touch.
pub(super) fn merge(spans: &mut Vec<Span>) {
    spans.sort();
    spans.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
}

/// What is left of `spans` outside `holes`. Both must be merged.
pub(super) fn subtract(spans: &[Span], mut holes: &[Span]) -> Vec<Span> {
    let mut left = Vec::with_capacity(spans.len() + 1);
    for &(mut span) in spans {
        holes = overlapping(holes, Span::new(span.start, i64::MAX));
        for hole in overlapping(holes, span) {
            left.extend(span.clip(Span::new(i64::MIN, hole.start)));
            span.start = hole.end;
        }
        if span.start < span.end {
            left.push(span);
        }
    }
    left
}

/// Those of the merged `spans` that share some time with `range`.
pub(super) fn overlapping(spans: &[Span], range: Span) -> &[Span] {
    let rest = &spans[spans.partition_point(|span| span.end <= range.start)..];
    &rest[..rest.partition_point(|span| span.start < range.end)]
}
