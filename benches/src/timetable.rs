//! The schedule engine, as the manager calls it at every pass.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use rota::api::{ObjectKey, schedule::ScheduleSpec};

use crate::figure;

const CALLS: u32 = 200;
const ROUNDS: usize = 201;
const TARGET: Duration = Duration::from_micros(5);

pub(crate) fn run() {
    figure::heading(
        "Next boundary",
        &format!("{CALLS} instants across a year in New York; the median of {ROUNDS} rounds"),
    );
    let plain = ScheduleSpec { timezone: "America/New_York".into(), ..ScheduleSpec::default() };
    let grid =
        ScheduleSpec { days_of_week: vec!["mon-fri".into()], hours_of_day: vec!["9-17".into()], ..plain.clone() };
    let margins = ScheduleSpec { leave_time: Some("20m".into()), spread: Some("5m".into()), ..grid.clone() };
    let cron = ScheduleSpec { cron: Some("* * * * 0,6".into()), ..plain };
    for (name, spec, held) in [("weekly grid", grid, true), ("with margins", margins, true), ("cron", cron, false)] {
        let (timing, key) = (spec.compile().expect("a valid schedule"), ObjectKey::new("desks", "desk-1"));
        let today = Timestamp::now();
        let round = |_| {
            let start = Instant::now();
            for call in 0..CALLS {
                let now = today + SignedDuration::from_hours(44 * i64::from(call));
                black_box(timing.resolve(&key, false, |_| None).expect("no calendars").at(black_box(now), None));
            }
            start.elapsed() / CALLS
        };
        let mut rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        rounds.sort();
        let median = rounds[ROUNDS / 2];
        figure::value(name, &format!("{median:.2?}"), held.then_some((&format!("{TARGET:?}"), median < TARGET)));
    }
}
