use jiff::SignedDuration;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::schedule::{Cron, Days, Hours, parse_clock, parse_duration, zone};

fn days(text: &str) -> Result<Vec<bool>, String> {
    const A_MONDAY: i64 = 4;
    let mut days = Days::default();
    days.add(text).map_err(|error| error.to_string())?;
    Ok((0..7).map(|day| days.contains(A_MONDAY + day)).collect())
}

/// The open ranges, in minutes.
fn hours(text: &str) -> Result<Vec<(i64, i64)>, String> {
    let mut hours = Hours::default();
    hours.add(text).map_err(|error| error.to_string())?;
    Ok(hours.0.iter().map(|span| (span.start / 60, span.end / 60)).collect())
}

#[test]
fn hours_include_their_last_and_clock_times_do_not() {
    for (text, expected) in [
        ("9", &[(540, 600)][..]),
        ("9-9", &[(540, 600)]),
        ("9-17", &[(540, 1080)]),
        ("09:30-16:00", &[(570, 960)]),
        ("9-17:30", &[(540, 1050)]),
        ("22-5", &[(0, 360), (1320, 1440)]),
        ("9-8", &[(0, 1440)]),
        ("22:00-00:00", &[(1320, 1440)]),
        ("00:00-24:00", &[(0, 1440)]),
        (" 0 - 9, 8\u{2013}11 ,", &[(0, 720)]),
    ] {
        assert_eq!(hours(text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn each_mistake_gets_a_message_that_names_its_cause() {
    let cron = |text: &str| text.parse::<Cron>().unwrap_err().to_string();
    let zone = |text| zone::lookup(text).unwrap_err().to_string();
    let duration = |text| parse_duration(text).unwrap_err().to_string();
    for (message, cause) in [
        (hours("09:00-09:00").unwrap_err(), "starts and ends at the same time"),
        (hours("9-9:00").unwrap_err(), "starts and ends at the same time"),
        (hours("09:30-17").unwrap_err(), "give the end its minutes"),
        (hours("9-24").unwrap_err(), "\"9-24\" is not an hour from 0 to 23"),
        (hours("24:00-02:00").unwrap_err(), "is not an hour"),
        (hours("9,9am").unwrap_err(), "\"9am\" is not an hour"),
        (hours("").unwrap_err(), "is not an hour"),
        (days("mon-fry").unwrap_err(), "\"mon-fry\" is not a day"),
        (days("mo").unwrap_err(), "is not a day"),
        (cron("0 0 9 * * 1"), "has 6 fields, and a cron has five"),
        (cron("0 0 30 2 *"), "never fires"),
        (cron("0 0 31 4,6 *"), "never fires"),
        (cron("CRON_TZ=UTC 0 9 * * *"), "put that in the timezone field"),
        (cron("61 * * * *"), "is not a cron expression"),
        (cron("*/0 * * * *"), "is not a cron expression"),
        (zone("America/Torronto"), "did you mean America/Toronto?"),
        (zone("Toronto"), "did you mean America/Toronto?"),
        (zone("America/New York"), "did you mean America/New_York?"),
        (zone("Europe/Tokyo"), "did you mean Asia/Tokyo?"),
        (zone("GMT+5"), "use an IANA name"),
        (zone("Etc/Unknown"), "unknown time zone"),
        (duration("1d"), "the largest unit is h"),
        (duration("15"), "is not a duration"),
        (duration("-5m"), "is negative"),
        (duration("9999999999h"), "is too long"),
    ] {
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

#[test]
fn rare_and_extended_crons_are_taken() {
    for text in [
        "0 0 29 2 *",
        "@daily",
        "0 18 L * *",
        "0 9 * * fri#3",
        "5/15 * * * *",
        "0 9 * JAN-MAR Mon-Fri",
        "0 0 * * sat-sun",
    ] {
        text.parse::<Cron>().unwrap();
    }
}

#[test]
fn any_spelling_of_a_range_of_days_means_those_days() {
    const NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..500 {
        let (first, length) = (rng.random_range(0..7), rng.random_range(0..7));
        let mut spell = |day: usize| -> String {
            let name = &NAMES[day % 7][..rng.random_range(3..=NAMES[day % 7].len())];
            let name: String = name.chars().map(|c| if rng.random() { c.to_ascii_uppercase() } else { c }).collect();
            format!("{}{name}{}", " ".repeat(rng.random_range(0..2)), "\u{a0}".repeat(rng.random_range(0..2)))
        };
        let text = format!("{}-{}", spell(first), spell(first + length));
        assert_eq!(days(&text), Ok((0..7).map(|day| (day + 7 - first) % 7 <= length).collect()), "{text}");
    }
}

#[test]
fn a_range_of_the_day_covers_the_minutes_between_its_ends() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..500 {
        let (start, length) = (rng.random_range(0..1440), rng.random_range(1..1440));
        let (end, pad) = ((start + length) % 1440, rng.random_range(1..3));
        let text = format!("{:0pad$}:{:02}-{:0pad$}:{:02}", start / 60, start % 60, end / 60, end % 60);
        let ranges = hours(&text).unwrap();
        assert_eq!(ranges.iter().map(|(start, end)| end - start).sum::<i64>(), length, "{text}");
        assert_eq!(ranges.last().unwrap().0, start, "{text}");
    }
}

#[test]
fn a_duration_is_the_sum_of_its_parts() {
    const UNITS: [(&str, i64); 5] =
        [("h", 3_600_000_000_000), ("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000), ("\u{b5}s", 1000)];
    let mut rng = StdRng::seed_from_u64(3);
    for _ in 0..1000 {
        let (mut text, mut nanos) = (String::new(), 0);
        for _ in 0..rng.random_range(1..4) {
            let (unit, scale) = UNITS.choose(&mut rng).unwrap();
            let (whole, thousandths) = (rng.random_range(0..500), rng.random_range(0..2) * rng.random_range(0..1000));
            text +=
                &if thousandths == 0 { format!("{whole}{unit}") } else { format!("{whole}.{thousandths:03}{unit}") };
            nanos += whole * scale + thousandths * (scale / 1000);
        }
        assert_eq!(parse_duration(&text), Ok(SignedDuration::from_nanos(nanos)), "{text}");
    }
    for (text, seconds) in [("0", 0), ("+5m", 300), (".5h", 1800), ("1.h", 3600)] {
        assert_eq!(parse_duration(text), Ok(SignedDuration::from_secs(seconds)));
    }
    for text in ["", "+", "h", ".s", "1..5h", "1h 30m", "1H", "1h30"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn no_text_makes_a_parser_panic_or_leave_its_range() {
    const PIECES: [&str; 24] = [
        "0",
        "1",
        "7",
        "24",
        "59",
        "65536",
        "99999999999999999999",
        ":",
        ":00",
        "-",
        "\u{2013}",
        ",",
        ".",
        " ",
        "*",
        " * ",
        "/",
        "#",
        "L",
        "W",
        "h",
        "mon",
        "\u{e9}",
        "@",
    ];
    let mut rng = StdRng::seed_from_u64(4);
    for round in 0..20_000 {
        let text: String = (0..rng.random_range(0..6)).map(|_| *PIECES.choose(&mut rng).unwrap()).collect();
        assert!(hours(&text).iter().flatten().all(|&(start, end)| 0 <= start && start < end && end <= 1440), "{text}");
        assert!(days(&text).iter().all(|days| days.contains(&true)), "{text}");
        assert!(parse_clock(&text).iter().all(|time| (0..=86400).contains(&time.as_secs())), "{text}");
        assert!(parse_duration(&text).iter().all(|length| !length.is_negative()), "{text}");
        let mut fields = ["*"; 5];
        fields[round % 5] = &text;
        if let Ok(cron) = fields.join(" ").parse::<Cron>() {
            assert!(!cron.runs(60).is_empty(), "{text}");
        }
    }
}
