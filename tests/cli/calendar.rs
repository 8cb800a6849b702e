use serde_json::json;

use crate::rota;

fn ics(events: &[&str]) -> String {
    let events: String =
        events.iter().map(|event| format!("BEGIN:VEVENT\n{}\nEND:VEVENT\n", event.replace(' ', "\n"))).collect();
    format!("BEGIN:VCALENDAR\n{events}END:VCALENDAR\n")
}

const IMPORT: &str = "calendar import - --from 2027-01-01 --timezone UTC -o json";

#[test]
fn a_google_export_becomes_a_valid_calendar() {
    let import = "calendar import tests/data/google.ics --from 2027-01-01 --until 2028-06-30";
    let calendar = rota(&format!("{import} -o json"), "").json();
    assert_eq!(calendar["metadata"], json!({"name": "google"}));
    let dates = json!([
        {"date": "2027-01-01", "name": "New Year's Day"},
        {"date": "2027-03-05", "from": "22:00", "endDate": "2027-03-06", "to": "02:00", "name": "Patching"},
        {"date": "2027-03-20", "from": "10:00", "to": "11:30", "name": "Patching (moved)"},
        {"date": "2027-03-26", "endDate": "2027-03-29", "name": "Easter, the long weekend"},
        {"date": "2027-03-26", "from": "22:00", "endDate": "2027-03-27", "to": "02:00", "name": "Patching"},
        {"date": "2027-12-24", "from": "13:00", "name": "Early close"},
        {"date": "2028-01-01", "name": "New Year's Day"},
    ]);
    assert_eq!(calendar["spec"], json!({"timezone": "America/Toronto", "validUntil": "2028-06-30", "dates": dates}));
    rota("check -f -", rota(import, "").ok()).ok();
}

#[test]
fn an_outlook_export_keeps_its_days_and_converts_its_times() {
    let import =
        |more| rota(&format!("calendar import tests/data/outlook.ics --from 2027-01-01 -o json{more}"), "").json();
    let dates = |from, to| {
        let close = |date| json!({"date": date, "from": from, "to": to, "name": "Monatsabschluss für alle"});
        json!([close("2027-02-26"), close("2027-03-31"), close("2027-04-30"), {"date": "2027-05-06", "name": "Christi Himmelfahrt"}])
    };
    let expected = json!({"timezone": "Europe/Berlin", "validUntil": "2027-12-31", "dates": dates("16:00", "18:00")});
    assert_eq!(import("")["spec"], expected);
    assert_eq!(import(" --timezone Europe/London")["spec"]["dates"], dates("15:00", "17:00"));
}

#[test]
fn line_endings_and_trailing_spaces_lose_no_event() {
    let clean = include_str!("../data/outlook.ics");
    let variants = [clean.replacen("VEVENT", "VEVENT ", 1), clean.replace('\r', " "), clean.replace('\n', "")];
    for variant in variants {
        assert_eq!(rota(IMPORT, variant).ok(), rota(IMPORT, clean).ok());
    }
}

#[test]
fn times_are_converted_by_our_own_zone_database() {
    let event = "DTSTART;TZID=America/Vancouver:20270104T090000 DURATION:PT1H";
    assert_eq!(rota(IMPORT, ics(&[event])).json()["spec"]["dates"][0]["from"], "16:00");
}

#[test]
fn an_endless_recurrence_stops_at_a_stated_horizon() {
    let output = rota(IMPORT, ics(&["DTSTART;VALUE=DATE:19951123 RRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH"]));
    assert!(output.err.contains("valid until 2029-01-01"), "{}", output.err);
    assert_eq!(output.json()["spec"]["dates"], json!([{"date": "2027-11-25"}, {"date": "2028-11-23"}]));
}

#[test]
fn an_event_that_cannot_be_placed_is_named_and_stops_the_import() {
    for (event, why) in [
        ("UID:1", "it has no DTSTART"),
        ("DTSTART:20270230", "its DTSTART"),
        ("DTSTART:soon", "its DTSTART"),
        ("DTSTART:20270104 DTEND:20271301", "its DTEND"),
        ("DTSTART:20270104 DTEND:20270103", "it ends before it starts"),
        ("DTSTART:20270104T090000Z", "it is an instant"),
        ("DTSTART;TZID=Head-Office:20270104T090000 DURATION:PT1H", "its DTSTART: unknown time zone \"Head-Office\""),
        ("DTSTART:20270104 RRULE:FREQ=OFTEN", "its RRULE"),
        ("DTSTART:20270104 RRULE:FREQ=YEARLY;BYMONTH=13", "its RRULE"),
        ("DTSTART:20270104 RRULE:RSCALE=HEBREW;FREQ=YEARLY", "it recurs by another calendar"),
        ("DTSTART:20270104T090000 DURATION:PT1S RRULE:FREQ=SECONDLY", "it recurs more than"),
    ] {
        let input = ics(&["DTSTART:20270101", &format!("SUMMARY:Odd {event}")]);
        let output = rota(IMPORT, &input);
        output.fails_with(&format!("event 2, \"Odd\": {why}"));
        assert_eq!(output.out, "");
        assert_eq!(
            rota(&format!("{IMPORT} --skip-unplaced"), &input).json()["spec"]["dates"],
            json!([{"date": "2027-01-01"}])
        );
    }
}

#[test]
fn a_file_that_is_unclear_as_a_whole_is_refused_with_the_reason() {
    let holiday = ics(&["DTSTART:20270101"]);
    rota(IMPORT, "date,name\n2027-01-01,New Year").fails_with("not an iCalendar file");
    rota(IMPORT, holiday.replace("END:VCALENDAR", "")).fails_with("cut short");
    rota(IMPORT, ics(&["DTSTART:20200101"])).fails_with("no event from 2027-01-01");
    rota("calendar import -", holiday.replacen('\n', "\nX-WR-TIMEZONE:UTC\n", 1))
        .fails_with("give one with --timezone");
}
