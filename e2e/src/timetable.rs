//! Values for `spec.schedule`, placed around the present so that no test waits for a whole minute.

use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};
use serde_json::{Value, json};

/// The whole second that is at least `seconds` from now.
pub fn in_seconds(seconds: i64) -> Timestamp {
    round(Timestamp::now() + SignedDuration::from_secs(seconds), Unit::Second, RoundMode::Ceil)
}

/// Always open.
pub fn open() -> Value {
    json!({"daysOfWeek": ["mon-sun"]})
}

/// Closed for the next eleven hours.
pub fn closed() -> Value {
    let opens = Timestamp::now() + SignedDuration::from_hours(12);
    between(opens, opens + SignedDuration::from_hours(1))
}

/// Open daily from the minute of `opens` to that of `closes`.
pub fn between(opens: Timestamp, closes: Timestamp) -> Value {
    json!({"hoursOfDay": [format!("{}-{}", opens.strftime("%H:%M"), closes.strftime("%H:%M"))]})
}

/// Closed until the machine is due at `instant`, a whole second, and then open for an hour.
pub fn opening_at(instant: Timestamp) -> Value {
    let minute = round(instant, Unit::Minute, RoundMode::Floor) + SignedDuration::from_mins(1);
    let mut schedule = between(minute, minute + SignedDuration::from_hours(1));
    schedule["leadTime"] = seconds(instant, minute).into();
    schedule
}

/// Open until `instant`, a whole second within the day, and then closed for hours.
pub fn closing_at(instant: Timestamp) -> Value {
    let opened = round(Timestamp::now(), Unit::Minute, RoundMode::Floor) - SignedDuration::from_mins(5);
    json!({"windows": [{"cron": opened.strftime("%-M %-H * * *").to_string(), "duration": seconds(opened, instant)}]})
}

fn round(instant: Timestamp, unit: Unit, mode: RoundMode) -> Timestamp {
    instant.round(TimestampRound::new().smallest(unit).mode(mode)).expect("a time near the present")
}

fn seconds(from: Timestamp, to: Timestamp) -> String {
    format!("{}s", to.duration_since(from).as_secs())
}
