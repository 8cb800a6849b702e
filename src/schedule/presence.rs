//! When one machine should be in: its timetable, moved by its margins and overruled by hand.

use jiff::{SignedDuration, Timestamp};

use super::{
    Interval, Timetable,
    span::{DAY, Span, instant, merge, subtract},
};

/// How many days each try of a search covers. Most timetables are settled by the first or second.
const SEARCH_DAYS: [i64; 4] = [2, 8, 64, 400];
/// A search widens only while it expects fewer spans than this, so a dense cron cannot make it slow.
const SEARCH_BUDGET: usize = 20_000;

/// An override: in or out, whatever the timetable says, until an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Manual {
    pub active: bool,
    pub until: Timestamp,
}

/// How a machine's stay differs from the timetable's window. Fractions of a second are dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Margins {
    /// Joins this much earlier.
    pub lead: SignedDuration,
    /// Starts to leave this much earlier, and must be out by the close. Zero sets no such deadline.
    pub leave: SignedDuration,
    /// Joins this much later and leaves this much earlier.
    pub offset: SignedDuration,
}

/// What the timetable says at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// Whether the machine should be in, with the override applied.
    pub open: bool,
    /// Whether an override decides that.
    pub overridden: bool,
    /// When it next starts to join.
    pub next_open: Option<Timestamp>,
    /// When it next starts to leave.
    pub next_close: Option<Timestamp>,
    /// When a tenth of the leave margin is left: before the coming close while open, the latest close while closed.
    /// Absent while an override decides, and when the last close was an override's expiry.
    pub forced_out_at: Option<Timestamp>,
    /// When to ask again. Absent if nothing will ever change.
    pub recheck: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Presence {
    timetable: Timetable,
    lead: i64,
    leave: i64,
    offset: i64,
}

impl Presence {
    pub fn new(timetable: Timetable, margins: Margins) -> Self {
        let Margins { lead, leave, offset } = margins;
        Self { timetable, lead: lead.as_secs(), leave: leave.as_secs(), offset: offset.as_secs() }
    }

    /// The same stays without this machine's offset, which is what the machines of one spread have in common.
    pub fn unspread(&self) -> Self {
        Self { offset: 0, ..self.clone() }
    }

    pub fn at(&self, now: Timestamp, manual: Option<Manual>) -> Moment {
        let now = now.as_second();
        let in_force = manual.filter(|manual| manual.until.as_second() > now);
        let settled = self.timetable.is_settled_at(now - self.reach());
        let mut moment = Moment { overridden: in_force.is_some(), ..Moment::default() };
        // An override hides the timetable until it ends, so the search counts its days from there.
        let from = in_force.map_or(now, |manual| manual.until.as_second());
        let mut horizon = from;
        for days in self.search() {
            horizon = from + days * DAY;
            let mut stays = self.stays(Span::new(from, horizon));
            if in_force.is_some_and(|manual| manual.active) {
                stays.push(Span::new(now, from));
                merge(&mut stays);
            }
            moment.open = stays.first().is_some_and(|stay| stay.start <= now);
            moment.next_open = stays.iter().map(|stay| stay.start).find(|start| *start > now).map(instant);
            moment.next_close = stays.first().map(|stay| stay.end).filter(|end| *end < horizon).map(instant);
            if settled || (moment.next_open.is_some() && moment.next_close.is_some()) {
                break;
            }
        }
        if self.leave > 0 && in_force.is_none() {
            let leaving = if moment.open { moment.next_close } else { self.last_leaving(now, manual) };
            let grace = SignedDuration::from_secs(self.offset) + self.drain_time();
            moment.forced_out_at = leaving.and_then(|leaving| leaving.checked_add(grace).ok());
        }
        let unseen = !settled && (moment.next_open.is_none() || moment.next_close.is_none());
        let changes = [
            moment.next_open,
            moment.next_close,
            moment.forced_out_at.filter(|forced| forced.as_second() > now),
            in_force.map(|_| instant(from)),
            unseen.then(|| instant(from.midpoint(horizon))),
        ];
        moment.recheck = changes.into_iter().flatten().min();
        moment
    }

    /// The part of the leave margin that comes before the forced exit.
    pub fn drain_time(&self) -> SignedDuration {
        SignedDuration::from_secs(self.leave) * 9 / 10
    }

    /// Whether a stay began later than `after` and no later than `until`.
    pub fn opened_between(&self, after: Timestamp, until: Timestamp) -> bool {
        let (after, until) = (after.as_second(), until.as_second());
        self.search_back(until + 1, |stays, range| {
            let opened = stays.iter().any(|stay| stay.start > range.start.max(after));
            (opened || range.start <= after).then_some(opened)
        })
        .unwrap_or(false)
    }

    /// When the latest stay began, if that was recently enough to be found.
    pub fn last_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let start =
            |stays: &[Span], range: Span| stays.last().map(|stay| stay.start).filter(|start| *start > range.start);
        self.search_back(now.as_second() + 1, start).map(instant)
    }

    /// The stays from `from` to `to`, clipped to that range.
    pub fn windows(&self, from: Timestamp, to: Timestamp, manual: Option<Manual>) -> Vec<Interval> {
        let range = Span::between(from, to);
        let mut stays = self.stays(range);
        if let Some(manual) = manual
            && let Some(forced) = Span::between(from, manual.until).clip(range)
        {
            if manual.active {
                stays.push(forced);
                merge(&mut stays);
            } else {
                stays = subtract(&stays, &[forced]);
            }
        }
        stays.into_iter().map(Interval::from).collect()
    }

    /// When the latest stay ended, unless an override kept the machine in beyond that.
    fn last_leaving(&self, now: i64, expired: Option<Manual>) -> Option<Timestamp> {
        let end = self.search_back(now + 1, |stays, _| stays.last().map(|stay| stay.end))?;
        let outstayed = expired.is_some_and(|manual| manual.active && manual.until.as_second() > end);
        (!outstayed).then(|| instant(end))
    }

    fn search_back<T>(&self, end: i64, find: impl Fn(&[Span], Span) -> Option<T>) -> Option<T> {
        self.search().map(|days| Span::new(end - days * DAY, end)).find_map(|range| find(&self.stays(range), range))
    }

    fn search(&self) -> impl Iterator<Item = i64> {
        let affordable = i64::try_from(SEARCH_BUDGET / self.timetable.density().max(1)).unwrap_or(0);
        SEARCH_DAYS.into_iter().take_while(move |days| *days <= affordable.max(SEARCH_DAYS[1]))
    }

    /// How far from an instant a window can lie and still matter to it.
    fn reach(&self) -> i64 {
        self.lead + self.leave + 2 * self.offset + 1
    }

    fn stays(&self, range: Span) -> Vec<Span> {
        let mut stays = self.timetable.spans(range.widen(self.reach()));
        let mut last_close = i64::MIN;
        for stay in &mut stays {
            stay.start -= self.lead;
            // A machine that must be out by the close does not start its next join before that close.
            if self.leave > 0 {
                stay.start = stay.start.max(last_close);
                last_close = stay.end;
                stay.end -= self.leave;
            }
        }
        stays.retain(|stay| stay.start < stay.end);
        merge(&mut stays);
        stays.retain_mut(|stay| stay.widen(-self.offset).clip(range).map(|clipped| *stay = clipped).is_some());
        stays
    }
}
