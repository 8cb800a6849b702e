//! Where a window's timetable stands at one instant.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    api::change_window::{Compiled, Period},
    schedule::Presence,
};

/// An end that is further off than this is not announced.
const HORIZON: SignedDuration = SignedDuration::from_hours(14 * 24);
const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    pub open: bool,
    /// Of the present window, or while closed of the next.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// When any of the above may next change.
    recheck: Option<Timestamp>,
}

impl Phase {
    pub fn at(presence: &Presence, now: Timestamp) -> Self {
        let moment = presence.at(now, None);
        let start = if moment.open { presence.last_opening(now) } else { moment.next_open };
        let announced = moment.next_close.and_then(|end| end.checked_sub(HORIZON).ok());
        let hidden = announced.filter(|announced| *announced > start.map_or(now, |start| start.max(now)));
        let end = moment.next_close.filter(|_| hidden.is_none());
        Self { open: moment.open, start, end, recheck: moment.recheck.into_iter().chain(hidden).min() }
    }

    pub fn next_transition(&self) -> Option<Timestamp> {
        if self.open { self.end } else { self.start }
    }

    /// When a period that lies within the present state begins, or nothing if it belongs to the other state.
    fn begins(&self, period: Period) -> Option<Timestamp> {
        match (period, self.open) {
            (Period::Open, true) | (Period::Closed, false) => Some(Timestamp::MIN),
            (Period::BeforeEnd(within), true) | (Period::BeforeStart(within), false) => {
                self.next_transition()?.checked_sub(within).ok()
            }
            _ => None,
        }
    }

    pub(super) fn is_within(&self, period: Period, now: Timestamp) -> bool {
        self.begins(period).is_some_and(|begins| begins <= now)
    }

    /// When anything that depends on the time next changes.
    pub(super) fn wake(&self, spec: &Compiled, now: Timestamp) -> Option<Timestamp> {
        let rules = spec.rules.iter().filter_map(|rule| match self.begins(rule.period)? {
            begins if begins > now => Some(begins),
            _ => Some(self.countdown(now)?.1).filter(|_| rule.spec.message.contains("startsIn")),
        });
        rules.chain(self.recheck).min()
    }

    /// The seconds until the start, rounded up, and when that figure next changes. A policy has no clock, so each new
    /// figure costs a write: it goes by minutes within two hours of the start, and by hours beyond.
    fn countdown(&self, now: Timestamp) -> Option<(i64, Timestamp)> {
        let start = self.start?.as_second();
        let left = start - now.as_second();
        let step = if (1 - 2 * HOUR..=2 * HOUR).contains(&left) { MINUTE } else { HOUR };
        let rounded = -(-left).div_euclid(step) * step;
        Some((rounded, Timestamp::from_second(start - rounded + step).ok()?))
    }

    /// `.window` in a template.
    pub fn context(&self, now: Timestamp) -> Value {
        let text = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
        let left = self.countdown(now).map_or(0, |(left, _)| left);
        let (sign, hours, minutes) = (if left < 0 { "-" } else { "" }, left.abs() / HOUR, left.abs() % HOUR / MINUTE);
        let starts_in = match (hours, minutes) {
            (0, 0) => "0s".to_owned(),
            (0, _) => format!("{sign}{minutes}m0s"),
            _ => format!("{sign}{hours}h{minutes}m0s"),
        };
        let phase = if self.open { "Active" } else { "Inactive" };
        json!({"start": text(self.start), "end": text(self.end), "startsIn": starts_in, "phase": phase})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::change_window::ChangeWindowSpec;

    fn spec(schedules: &[(&str, &str)], warning: Value) -> Compiled {
        let schedules =
            schedules.iter().map(|(cron, duration)| json!({"name": cron, "cron": cron, "duration": duration}));
        let spec = json!({
            "schedules": schedules.collect::<Vec<_>>(),
            "targets": [{"name": "nodes", "kind": "Node"}],
            "config": {"admission": {"warnings": warning}},
        });
        serde_json::from_value::<ChangeWindowSpec>(spec).unwrap().compile().unwrap()
    }

    fn at(time: &str) -> Timestamp {
        format!("2027-{time}Z").parse().unwrap()
    }

    #[test]
    fn start_and_end_are_of_the_merged_window_or_the_next() {
        let nights = [("0 19 * * 1-5", "12h"), ("0 7 * * 6", "48h")];
        let weeks = [("0 0 1,8,15 3 *", "168h")];
        for (schedules, now, open, start, end) in [
            (&nights[..], "01-10T12:00", true, Some("01-08T19:00"), Some("01-11T07:00")),
            (&nights, "01-11T07:00", false, Some("01-11T19:00"), Some("01-12T07:00")),
            (&nights, "01-11T19:00", true, Some("01-11T19:00"), Some("01-12T07:00")),
            (&[("0 0 20 12 *", "168h")], "01-11T00:00", false, Some("12-20T00:00"), Some("12-27T00:00")),
            (&weeks, "03-07T23:59", true, Some("03-01T00:00"), None),
            (&weeks, "03-08T00:00", true, Some("03-01T00:00"), Some("03-22T00:00")),
            (&[("* * * * *", "1m")], "01-11T00:00", true, None, None),
        ] {
            let phase = Phase::at(&spec(schedules, json!([])).presence, at(now));
            assert_eq!((phase.open, phase.start, phase.end), (open, start.map(at), end.map(at)), "{schedules:?} {now}");
        }
    }

    #[test]
    fn a_warning_wakes_at_its_notice_and_counts_down_only_if_it_says_how_long() {
        let warning = |message| {
            let rule = json!([{"name": "w", "targets": ["nodes"], "operations": ["UPDATE"], "when": "BeforeStart",
                "within": "3h", "message": message}]);
            spec(&[("0 19 * * *", "1h")], rule)
        };
        let (plain, counting) = (warning("soon"), warning("in {{ .window.startsIn }}"));
        for (spec, now, on, wake, starts_in) in [
            (&plain, "01-11T15:59:59", false, "01-11T16:00", "4h0m0s"),
            (&plain, "01-11T16:00", true, "01-11T19:00", "3h0m0s"),
            (&counting, "01-11T16:30", true, "01-11T17:00", "3h0m0s"),
            (&counting, "01-11T17:00", true, "01-11T17:01", "2h0m0s"),
            (&counting, "01-11T18:40:30", true, "01-11T18:41", "20m0s"),
            (&counting, "01-11T19:00", false, "01-11T20:00", "0s"),
        ] {
            let (now, phase) = (at(now), Phase::at(&spec.presence, at(now)));
            assert_eq!(phase.is_within(spec.rules[0].period, now), on, "{now}");
            assert_eq!(phase.wake(spec, now), Some(at(wake)), "{now}");
            assert_eq!(phase.context(now)["startsIn"], starts_in, "{now}");
        }
    }
}
