//! Random timetables around changes of the clocks, against an oracle that asks chrono-tz about every minute.

use std::{ops::Range, sync::Arc};

use chrono::{Datelike, NaiveDateTime, TimeDelta, Timelike};
use jiff::{SignedDuration, tz::Offset};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{grid, second};
use crate::schedule::{Dates, Interval, Rule, Timetable, zone};

/// Half-hour, midnight and negative summer times, and a day that was skipped whole.
const ZONES: [(&str, Range<i16>); 6] = [
    ("Australia/Lord_Howe", 2020..2025),
    ("Africa/Cairo", 2023..2025),
    ("America/Santiago", 2020..2025),
    ("Europe/Dublin", 2020..2025),
    ("America/New_York", 2020..2025),
    ("Pacific/Apia", 2011..2012),
];
const DAY_NAMES: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const LONGEST_WINDOW: i64 = 26 * 60;

/// A cron field: the values that it allows, or none for a star.
struct Field(Vec<u32>);

impl Field {
    fn random(rng: &mut StdRng, values: Range<u32>, star: f64, most: usize) -> Self {
        let number = if rng.random_bool(star) { 0 } else { rng.random_range(1..=most) };
        Self((0..number).map(|_| rng.random_range(values.clone())).collect())
    }

    fn allows(&self, value: u32) -> bool {
        self.0.is_empty() || self.0.contains(&value)
    }
}

/// Minute, hour, day of month, month and day of week.
struct Pattern([Field; 5]);

impl Pattern {
    fn random(rng: &mut StdRng) -> Self {
        let hours = if rng.random_bool(0.7) { 0..4 } else { 20..24 };
        Self([
            Field::random(rng, 0..60, 0.2, 4),
            Field::random(rng, hours, 0.15, 2),
            Field::random(rng, 1..29, 0.8, 12),
            Field::random(rng, 1..13, 0.9, 8),
            Field::random(rng, 0..8, 0.6, 4),
        ])
    }

    fn text(&self) -> String {
        let field = |Field(values): &Field| match values.is_empty() {
            true => "*".to_owned(),
            false => values.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
        };
        self.0.each_ref().map(field).join(" ")
    }

    fn matches(&self, wall: NaiveDateTime) -> bool {
        let [minute, hour, day, month, weekday] = &self.0;
        let by_day = day.allows(wall.day());
        let by_weekday = weekday.allows(wall.weekday().num_days_from_sunday())
            || weekday.allows(wall.weekday().number_from_monday());
        let by_date =
            if day.0.is_empty() || weekday.0.is_empty() { by_day && by_weekday } else { by_day || by_weekday };
        minute.allows(wall.minute()) && hour.allows(wall.hour()) && month.allows(wall.month()) && by_date
    }
}

struct Model {
    /// First and last day, from Monday as 0.
    days: Option<(u32, u32)>,
    /// First minute of the day, and the one after the last.
    minutes: Vec<(u32, u32)>,
    during: Option<Pattern>,
    windows: Vec<(Pattern, i64)>,
    /// Wall-clock seconds, and whether they are forced on.
    dates: Vec<(Range<i64>, bool)>,
}

impl Model {
    fn random(rng: &mut StdRng, change: i64) -> Self {
        let minutes = |rng: &mut StdRng| {
            let start = rng.random_range(22 * 60..28 * 60);
            (start % 1440, (start + rng.random_range(1..200)) % 1440)
        };
        let length = |rng: &mut StdRng| rng.random_range(1..=if change % 7 == 0 { LONGEST_WINDOW } else { 70 });
        let date = |rng: &mut StdRng| {
            let start = change + 60 * rng.random_range(-900..900);
            (start..start + 60 * rng.random_range(1..600), rng.random_bool(0.5))
        };
        Self {
            days: rng.random_bool(0.3).then(|| (rng.random_range(0..7), rng.random_range(0..7))),
            minutes: (0..rng.random_range(0..3)).map(|_| minutes(rng)).collect(),
            during: rng.random_bool(0.3).then(|| Pattern::random(rng)),
            windows: (0..rng.random_range(0..3)).map(|_| (Pattern::random(rng), length(rng))).collect(),
            dates: (0..rng.random_range(0..3)).map(|_| date(rng)).collect(),
        }
    }

    fn timetable(&self, name: &str) -> Timetable {
        let zone = zone::lookup(name).unwrap();
        let days = self.days.map(|(first, last)| format!("{}-{}", DAY_NAMES[first as usize], DAY_NAMES[last as usize]));
        let clock = |minute: &u32| format!("{:02}:{:02}", minute / 60, minute % 60);
        let hours: String =
            self.minutes.iter().map(|(start, end)| format!("{}-{};", clock(start), clock(end))).collect();
        let mut rules = Vec::from_iter(grid(&zone, &days.unwrap_or_default(), &hours));
        rules.extend(self.during.iter().map(|cron| Rule::minutes(zone.clone(), cron.text().parse().unwrap())));
        for (cron, minutes) in &self.windows {
            rules.push(Rule::windows(zone.clone(), cron.text().parse().unwrap(), SignedDuration::from_mins(*minutes)));
        }
        let mut timetable = Timetable::new(rules);
        for (range, open) in &self.dates {
            let wall = |time| Offset::UTC.to_datetime(second(time));
            timetable.force(Arc::new(Dates::new(&zone, &[wall(range.start)..wall(range.end)], None)), *open);
        }
        timetable
    }

    fn in_grid(&self, wall: NaiveDateTime) -> bool {
        let (day, minute) = (wall.weekday().num_days_from_monday(), wall.hour() * 60 + wall.minute());
        let by_day =
            |(first, last)| if first <= last { first <= day && day <= last } else { day >= first || day <= last };
        let by_time =
            |&(start, end)| if start < end { start <= minute && minute < end } else { minute >= start || minute < end };
        (self.days.is_some() || !self.minutes.is_empty())
            && self.days.is_none_or(by_day)
            && (self.minutes.is_empty() || self.minutes.iter().any(by_time))
    }

    fn oracle(&self, zone: chrono_tz::Tz, range: Range<i64>) -> Vec<Interval> {
        let wall = |time| chrono::DateTime::from_timestamp(time, 0).unwrap().with_timezone(&zone).naive_local();
        let start = range.start - 60 * LONGEST_WINDOW;
        let (mut before, mut open_until, mut open) = (wall(start - 60), 0, Vec::<Interval>::new());
        for time in (start..range.end).step_by(60) {
            let now = wall(time);
            for (cron, minutes) in &self.windows {
                let mut skipped = (1..(now - before).num_minutes()).map(|minute| before + TimeDelta::minutes(minute));
                if cron.matches(now) || skipped.any(|wall| cron.matches(wall)) {
                    open_until = open_until.max(time + 60 * minutes);
                }
            }
            before = now;
            let forced = |on| self.dates.iter().any(|date| date.1 == on && date.0.contains(&now.and_utc().timestamp()));
            let during = self.during.as_ref().is_some_and(|cron| cron.matches(now));
            if time >= range.start
                && (time < open_until || during || self.in_grid(now) || forced(true))
                && !forced(false)
            {
                match open.last_mut().filter(|last| last.end == second(time)) {
                    Some(last) => last.end = second(time + 60),
                    None => open.push(Interval { start: second(time), end: second(time + 60) }),
                }
            }
        }
        open
    }
}

#[test]
fn timetables_agree_with_a_minute_by_minute_oracle_across_clock_changes() {
    let mut with_windows = 0;
    for seed in 0..360 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (name, years) = &ZONES[seed as usize % ZONES.len()];
        let new_year = jiff::civil::date(rng.random_range(years.clone()), 1, 1).at(0, 0, 0, 0);
        let (zone, new_year) = (zone::lookup(name).unwrap(), Offset::UTC.to_timestamp(new_year).unwrap());
        let change = zone.following(new_year).nth(rng.random_range(0..3)).unwrap().timestamp().as_second();
        // Some ranges start or end at the very change.
        let (back, on) = [(0, 900), (900, 0), (20, 900), (1500, 1500), (1500, 1500)][rng.random_range(0..5)];
        let range = change - 60 * back..change + 60 * on;

        let model = Model::random(&mut rng, change);
        let expected = model.oracle(name.parse().unwrap(), range.clone());
        assert_eq!(
            model.timetable(name).windows(second(range.start), second(range.end)),
            expected,
            "seed {seed} in {name}"
        );
        with_windows += usize::from(!expected.is_empty());
    }
    assert!(with_windows > 250, "only {with_windows} timetables were ever open");
}
