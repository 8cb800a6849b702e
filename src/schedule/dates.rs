//! Open or closed time that does not recur: a compiled calendar.

use std::ops::Range;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::{
    span::{DAY, Span, merge},
    zone::stretches,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dates {
    pub(super) spans: Vec<Span>,
    valid_until: Option<Timestamp>,
}

impl Dates {
    /// The instants at which the zone's wall clock is within one of `ranges`.
    pub fn new(zone: &TimeZone, ranges: &[Range<DateTime>], valid_until: Option<Timestamp>) -> Self {
        let epoch = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0);
        let second = |time: DateTime| time.duration_since(epoch).as_secs();
        let mut walls: Vec<_> = ranges.iter().map(|range| Span::new(second(range.start), second(range.end))).collect();
        merge(&mut walls);
        let place = |wall: Span| stretches(zone, wall.widen(DAY)).filter_map(move |stretch| stretch.place(wall));
        let mut spans = walls.into_iter().flat_map(place).collect();
        merge(&mut spans);
        spans.shrink_to_fit();
        Self { spans, valid_until }
    }

    /// When the list stops being complete. Its dates still apply after that.
    pub fn valid_until(&self) -> Option<Timestamp> {
        self.valid_until
    }
}
