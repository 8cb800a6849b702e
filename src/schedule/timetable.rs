//! The union of rules and dates.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Dates, Interval, Rule,
    span::{Span, merge, overlapping, subtract},
};

/// A set of instants: its rules and the dates forced on, less the dates forced off. The default is never open.
#[derive(Clone, Debug, Default)]
pub struct Timetable {
    always: bool,
    rules: Arc<[Rule]>,
    on: Vec<Arc<Dates>>,
    off: Vec<Arc<Dates>>,
}

impl Timetable {
    /// Open whenever one of the rules is. Each has its own zone.
    pub fn new(rules: Vec<Rule>) -> Self {
        Self { always: rules.iter().any(Rule::is_always_open), rules: rules.into(), ..Self::default() }
    }

    pub fn always() -> Self {
        Self { always: true, ..Self::default() }
    }

    /// Forces the dates open or closed. Closed wins.
    pub fn force(&mut self, dates: Arc<Dates>, open: bool) {
        if open { &mut self.on } else { &mut self.off }.push(dates);
    }

    /// The open time from `from` to `to`, in order, with touching intervals joined.
    pub fn windows(&self, from: Timestamp, to: Timestamp) -> Vec<Interval> {
        self.spans(Span::between(from, to)).into_iter().map(Interval::from).collect()
    }

    pub(super) fn spans(&self, range: Span) -> Vec<Span> {
        let mut open = Vec::with_capacity(16);
        if self.always {
            open.extend(range.clip(range));
        } else {
            self.rules.iter().for_each(|rule| rule.collect(range, &mut open));
            for dates in &self.on {
                open.extend(overlapping(&dates.spans, range).iter().filter_map(|span| span.clip(range)));
            }
            merge(&mut open);
        }
        self.off.iter().fold(open, |open, dates| subtract(&open, &dates.spans))
    }

    /// The most spans that the rules can bring in a day, which is what a day of searching costs.
    pub(super) fn density(&self) -> usize {
        if self.always { 0 } else { self.rules.iter().map(Rule::density).sum() }
    }

    /// Whether nothing opens or closes from `second` on.
    pub(super) fn is_settled_at(&self, second: i64) -> bool {
        let past = |dates: &Arc<Dates>| dates.spans.last().is_none_or(|span| span.end < second);
        (self.always || self.rules.is_empty()) && self.on.iter().chain(&self.off).all(past)
    }
}
