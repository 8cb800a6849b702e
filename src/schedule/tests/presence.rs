use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{grid, second};
use crate::schedule::{Dates, Manual, Margins, Moment, Presence, Rule, Timetable};

/// A time in January 2027, whose 4th is a Monday.
fn jan(text: &str) -> Timestamp {
    format!("2027-01-{text}Z").parse().unwrap()
}

fn presence(days: &str, hours: &str, [lead, leave, offset]: [i64; 3]) -> Presence {
    let minutes = SignedDuration::from_mins;
    let margins = Margins { lead: minutes(lead), leave: minutes(leave), offset: minutes(offset) };
    Presence::new(Timetable::new(grid(&TimeZone::UTC, days, hours).into_iter().collect()), margins)
}

fn office(margins: [i64; 3]) -> Presence {
    presence("mon-fri", "09:00-17:00", margins)
}

fn stays(presence: &Presence) -> Vec<String> {
    let stays = presence.windows(jan("04T00:00"), jan("05T00:00"), None);
    stays.iter().map(|stay| format!("{}-{}", stay.start.strftime("%R"), stay.end.strftime("%R"))).collect()
}

#[test]
fn margins_move_the_ends_of_each_stay() {
    for (hours, margins, expected) in [
        ("09:00-17:00", [15, 0, 0], &["08:45-17:00"][..]),
        ("09:00-17:00", [0, 20, 0], &["09:00-16:40"]),
        ("09:00-17:00", [15, 20, 5], &["08:50-16:35"]),
        // A lead bridges a gap that the machine could not leave and rejoin in, unless it must be out by the close.
        ("09:00-12:00;12:10-17:00", [15, 0, 5], &["08:50-16:55"]),
        ("09:00-12:00;12:10-17:00", [30, 10, 0], &["08:30-11:50", "12:00-16:50"]),
        ("09:00-09:10;10:00-11:00", [0, 20, 0], &["10:00-10:40"]),
        ("00:00-24:00", [15, 20, 5], &["00:00-00:00"]),
    ] {
        assert_eq!(stays(&presence("", hours, margins)), expected, "{hours} {margins:?}");
    }
}

#[test]
fn a_boundary_belongs_to_what_follows_it() {
    let open = |time| office([0; 3]).at(jan(time), None).open;
    assert_eq!(["04T08:59:59.999", "04T09:00", "04T16:59:59.999", "04T17:00"].map(open), [false, true, true, false]);
}

#[test]
fn the_forced_exit_comes_with_a_tenth_of_the_leave_time_left() {
    let office = office([0, 20, 5]);
    let deadline = Some(jan("08T16:58"));
    let open = Moment {
        open: true,
        overridden: false,
        next_open: Some(jan("11T09:05")),
        next_close: Some(jan("08T16:35")),
        forced_out_at: deadline,
        recheck: Some(jan("08T16:35")),
    };
    assert_eq!(office.at(jan("08T12:00"), None), open);
    let leaving = Moment { open: false, next_close: Some(jan("11T16:35")), recheck: deadline, ..open };
    assert_eq!(office.at(jan("08T16:35"), None), leaving);
    // A manager that was down all weekend still learns that the machine is overdue.
    assert_eq!(office.at(jan("11T08:00"), None), Moment { recheck: open.next_open, ..leaving });
}

#[test]
fn an_override_decides_until_it_expires_and_joins_the_window_that_it_reaches() {
    let office = office([0, 20, 0]);
    let at = |now, active, until| office.at(jan(now), Some(Manual { active, until: jan(until) }));
    let ends = |moment: Moment| (moment.open, moment.next_open.unwrap(), moment.next_close.unwrap());

    assert_eq!(ends(at("09T10:00", true, "09T18:00")), (true, jan("11T09:00"), jan("09T18:00")));
    assert_eq!(ends(at("11T07:00", true, "11T09:00")), (true, jan("12T09:00"), jan("11T16:40")));
    assert_eq!(ends(at("11T10:00", false, "11T12:00")), (false, jan("11T12:00"), jan("11T16:40")));
    assert_eq!(ends(at("11T10:00", false, "30T00:00")).1, "2027-02-01T09:00Z".parse().unwrap());

    let woken = at("11T07:00", true, "11T10:00");
    assert_eq!((woken.overridden, woken.forced_out_at, woken.recheck), (true, None, Some(jan("11T10:00"))));
    // When the override's expiry is what closes, the machine gets a whole drain.
    assert_eq!(at("09T18:00", true, "09T18:00").forced_out_at, None);
    assert_eq!(at("11T17:00", true, "09T18:00").forced_out_at, Some(jan("11T16:58")));
}

#[test]
fn a_timetable_that_never_changes_asks_for_no_recheck() {
    let now = jan("04T12:00");
    assert_eq!(presence("mon-sun", "", [5, 5, 5]).at(now, None), Moment { open: true, ..Moment::default() });
    assert_eq!(presence("", "", [5, 5, 5]).at(now, None), Moment::default());
}

#[test]
fn rechecks_lead_to_an_opening_that_is_years_away() {
    let rule = Rule::windows(TimeZone::UTC, "0 0 29 2 *".parse().unwrap(), SignedDuration::from_hours(1));
    let presence = Presence::new(Timetable::new(vec![rule]), Margins::default());
    let rechecks =
        std::iter::successors(Some("2028-03-01T00:00Z".parse().unwrap()), |now| presence.at(*now, None).recheck);
    let opening = rechecks.take(20).find(|now| presence.at(*now, None).open);
    assert_eq!(opening, Some("2032-02-29T00:00Z".parse().unwrap()));
}

#[test]
fn dense_crons_that_leave_no_gap_are_searched_only_briefly() {
    let rules = ["*/2 * * * *", "1-59/2 * * * *"].map(|cron| Rule::minutes(TimeZone::UTC, cron.parse().unwrap()));
    let moment = Presence::new(Timetable::new(rules.into()), Margins::default()).at(jan("04T00:00"), None);
    assert_eq!((moment.open, moment.next_close, moment.recheck), (true, None, Some(jan("08T00:00"))));
}

#[test]
fn the_ends_of_time_do_no_harm() {
    for now in [Timestamp::MIN, second(0), Timestamp::MAX] {
        let manual = Manual { active: true, until: Timestamp::MAX };
        assert_eq!(office([10, 10, 10]).at(now, Some(manual)).overridden, now != Timestamp::MAX);
        assert!(!office([10, 10, 10]).opened_between(now, now));
    }
}

#[test]
fn every_question_agrees_with_the_list_of_stays() {
    const DAY: i64 = 86400;
    let mut rng = StdRng::seed_from_u64(5);
    let base = jan("04T00:00").as_second();
    for round in 0..1500 {
        let days = ["", "mon-fri", "wed", "sat-mon"][rng.random_range(0..4)];
        let hours = format!("{}-{};{}", rng.random_range(0..12), rng.random_range(6..24), rng.random_range(0..24));
        let mut timetable = Timetable::new(grid(&TimeZone::UTC, days, &hours).into_iter().collect());
        let mut hour = |range| second(base + 3600 * rng.random_range::<i64, std::ops::Range<i64>>(range));
        let (holiday, now, after, until) = (hour(0..300), hour(0..300), hour(-100..300), hour(0..400));
        let wall = TimeZone::UTC.to_datetime(holiday);
        let dates = Dates::new(&TimeZone::UTC, &[wall..wall + SignedDuration::from_hours(250)], None);
        timetable.force(Arc::new(dates), round % 2 == 0);
        let mut margin = || SignedDuration::from_mins([0, 0, 10, 60, 180][rng.random_range(0..5)]);
        let presence = Presence::new(timetable, Margins { lead: margin(), leave: margin(), offset: margin() });
        let manual = rng.random_bool(0.3).then(|| Manual { active: rng.random(), until });

        let (from, to) = (second(base - 30 * DAY), second(base + 60 * DAY));
        let stays = presence.windows(from, to, manual);
        let moment = presence.at(now, manual);
        let seen = |time: Option<Timestamp>| time.filter(|time| *time < to);
        assert_eq!(moment.open, stays.iter().any(|stay| stay.start <= now && now < stay.end), "round {round}");
        assert_eq!(seen(moment.next_open), stays.iter().map(|stay| stay.start).find(|at| *at > now), "round {round}");
        assert_eq!(
            seen(moment.next_close),
            seen(stays.iter().map(|stay| stay.end).find(|at| *at > now)),
            "round {round}"
        );
        assert!(moment.recheck.is_none_or(|recheck| recheck > now), "round {round}");

        let opened = presence.windows(from, to, None).iter().any(|stay| after < stay.start && stay.start <= now);
        assert_eq!(presence.opened_between(after, now), opened, "round {round}");
    }
}
