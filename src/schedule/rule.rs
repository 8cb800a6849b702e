//! Open time that recurs by the wall clock of one zone.

use jiff::{SignedDuration, tz::TimeZone};

use super::{
    Cron, Days, Hours,
    span::{DAY, MINUTE, Span},
    zone::stretches,
};

const WHOLE_DAY: Span = Span::new(0, DAY);

#[derive(Clone, Debug)]
pub struct Rule {
    zone: TimeZone,
    kind: Kind,
    /// What happens on each day that the rule picks, in seconds from midnight.
    daily: Vec<Span>,
}

#[derive(Clone, Debug)]
enum Kind {
    /// `daily` is open on these days.
    Grid(Days),
    /// `daily` is open on the cron's days.
    Minutes(Cron),
    /// `daily` holds runs of firings, each of which opens a window this many seconds long.
    Windows(Cron, i64),
}

impl Rule {
    /// Open when the day is in `days` and the time in `hours`. One left empty means all of it; both, no grid.
    pub fn grid(zone: TimeZone, days: Days, hours: Hours) -> Option<Self> {
        let daily = match (days.is_empty(), hours.0.is_empty()) {
            (true, true) => return None,
            (false, true) => vec![WHOLE_DAY],
            (_, false) => hours.0,
        };
        Some(Self { zone, kind: Kind::Grid(days), daily })
    }

    /// Open during every minute that the cron matches.
    pub fn minutes(zone: TimeZone, cron: Cron) -> Self {
        let daily = cron.runs(MINUTE).into_iter().map(|run| Span::new(run.start, run.end - 1 + MINUTE)).collect();
        Self { zone, kind: Kind::Minutes(cron), daily }
    }

    /// Opens whenever the wall clock matches the cron, or jumps over a match, and lasts `length` of elapsed time.
    pub fn windows(zone: TimeZone, cron: Cron, length: SignedDuration) -> Self {
        let length = length.as_secs();
        Self { zone, daily: cron.runs(length), kind: Kind::Windows(cron, length) }
    }

    pub(super) fn is_always_open(&self) -> bool {
        matches!(self.kind, Kind::Grid(days) if days.is_all()) && self.daily == [WHOLE_DAY]
    }

    /// The most spans that one day can bring.
    pub(super) fn density(&self) -> usize {
        self.daily.len()
    }

    /// Adds the open time within `range` to `open`, unmerged.
    pub(super) fn collect(&self, range: Span, open: &mut Vec<Span>) {
        let Kind::Windows(cron, length) = &self.kind else {
            for stretch in stretches(&self.zone, range) {
                for midnight in self.midnights(stretch.wall()) {
                    open.extend(self.daily.iter().filter_map(|span| stretch.place(span.shift(midnight))));
                }
            }
            return;
        };
        let mut clock_was = None;
        for stretch in stretches(&self.zone, Span::new(range.start - length, range.end)) {
            let wall = stretch.wall();
            let skipped = Span::new(clock_was.unwrap_or(wall.start), wall.start);
            if self.firings(cron, skipped).next().is_some() {
                open.extend(Span::new(stretch.span.start, stretch.span.start + length).clip(range));
            }
            let windows = self.firings(cron, wall).map(|(first, last)| Span::new(first, last + length));
            open.extend(windows.filter_map(|window| window.shift(-stretch.offset).clip(range)));
            clock_was = Some(wall.end);
        }
    }

    /// The starts of the days that the rule picks, among those that `wall` touches.
    fn midnights(&self, wall: Span) -> impl Iterator<Item = i64> {
        let picked = |day: &i64| match &self.kind {
            Kind::Grid(days) => days.contains(*day),
            Kind::Minutes(cron) | Kind::Windows(cron, _) => cron.fires_on(*day),
        };
        (wall.start.div_euclid(DAY)..=(wall.end - 1).div_euclid(DAY)).filter(picked).map(|day| day * DAY)
    }

    /// The first and last firing of each run, as far as it lies within `wall`.
    fn firings(&self, cron: &Cron, wall: Span) -> impl Iterator<Item = (i64, i64)> {
        self.midnights(wall).flat_map(move |midnight| {
            self.daily.iter().filter_map(move |run| {
                let part = run.clip(wall.shift(-midnight))?;
                let (first, last) = if part == *run {
                    (run.start, run.end - 1)
                } else {
                    (cron.times(part).next()?, cron.times(part).next_back()?)
                };
                Some((midnight + first, midnight + last))
            })
        })
    }
}
