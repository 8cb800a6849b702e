mod oracle;
mod parsers;
mod presence;

use jiff::{Timestamp, tz::TimeZone};

use super::{Days, Hours, Rule};

fn grid(zone: &TimeZone, days: &str, hours: &str) -> Option<Rule> {
    let (mut parsed_days, mut parsed_hours) = (Days::default(), Hours::default());
    days.split_terminator(';').for_each(|text| parsed_days.add(text).unwrap());
    hours.split_terminator(';').for_each(|text| parsed_hours.add(text).unwrap());
    Rule::grid(zone.clone(), parsed_days, parsed_hours)
}

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}
