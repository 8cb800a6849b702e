use std::{collections::BTreeSet, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    ObjectKey,
    calendar::CalendarSpec,
    host::GroupKind,
    schedule::{Dates, MissingCalendar, ScheduleSpec, Timing},
    scheduled_machine::{Allowed, HostAddress, ScheduledMachineSpec},
};

fn spec(changes: Value) -> ScheduledMachineSpec {
    let mut spec = json!({
        "clusterName": "batch",
        "schedule": {"hoursOfDay": [9, "10-17"]},
        "bootstrapSpec": {"apiVersion": "bootstrap.cluster.x-k8s.io/v1beta1", "kind": "K0sWorkerConfig", "spec": {}},
        "infrastructureSpec": {"apiVersion": "k0smotron.io/v1beta1", "kind": "RemoteMachine", "spec": {"b": 1, "a": [ 2 ]}},
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(spec).unwrap()
}

fn timing(spec: Value) -> Timing {
    serde_json::from_value::<ScheduleSpec>(spec).unwrap().compile().unwrap()
}

fn dates(dates: Value) -> Arc<Dates> {
    let spec = json!({"timezone": "America/Toronto", "validUntil": "2027-12-31", "dates": dates});
    Arc::new(serde_json::from_value::<CalendarSpec>(spec).unwrap().compile().unwrap())
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn every_problem_is_reported_at_once_with_its_field() {
    let spec = spec(json!({
        "schedule": {"daysOfWeek": ["mon", "x"], "timezone": "Mars", "windows": [{"cron": "*", "duration": "0s"}]},
        "nodeDrainTimeout": "soon",
        "override": {"active": true, "until": "2027-01-09"},
    }));
    let problems = spec.validate("desk", &Allowed::default()).unwrap_err();
    assert_eq!(
        problems.iter().map(|problem| problem.field.as_str()).collect::<Vec<_>>(),
        [
            "spec.schedule.timezone",
            "spec.schedule.daysOfWeek[1]",
            "spec.schedule.windows[0].cron",
            "spec.schedule.windows[0].duration",
            "spec.nodeDrainTimeout",
            "spec.override.until",
        ]
    );
}

#[test]
fn an_invalid_timeout_reads_as_the_default() {
    let timeouts = spec(json!({"gracefulShutdownTimeout": "1h30m", "nodeDrainTimeout": "soon"})).timeouts();
    assert_eq!((timeouts.graceful, timeouts.drain), (SignedDuration::from_mins(90), SignedDuration::from_mins(5)));
}

#[test]
fn the_operator_can_allow_more_providers_and_gates() {
    let spec = spec(json!({
        "schedule": {"gateRef": {"apiVersion": "example.com/v1", "kind": "Market", "name": "tsx"}},
        "bootstrapSpec": {"apiVersion": "example.com/v1", "kind": "Boot", "spec": {}},
    }));
    assert_eq!(spec.validate("desk", &Allowed::default()).unwrap_err().len(), 2);
    let allowed = Allowed::extended(&["example.com".to_owned()], &[GroupKind::new("example.com", "Market")]);
    assert!(spec.validate("desk", &allowed).is_ok());
}

#[test]
fn a_provider_spec_is_kept_in_one_spelling() {
    assert_eq!(spec(json!({})).infrastructure_spec.spec.get(), r#"{"a":[2],"b":1}"#);
}

#[test]
fn spellings_of_one_host_are_equal() {
    for (spec, host) in [
        (json!({"address": " Desk-7.Example.COM. "}), Some("desk-7.example.com:22")),
        (json!({"address": "192.0.2.1", "port": 0}), Some("192.0.2.1:22")),
        (json!({"address": "::ffff:192.0.2.1", "port": "2222"}), Some("192.0.2.1:2222")),
        (json!({"address": "[2001:DB8:0:0::01]", "port": 22}), Some("[2001:db8::1]:22")),
        (json!({"address": ""}), None),
        (json!({"pool": "desks"}), None),
    ] {
        assert_eq!(HostAddress::in_spec(&spec.to_string()).map(|host| host.to_string()).as_deref(), host);
    }
}

#[test]
fn a_gate_alone_decides_but_for_dates_forced_off() {
    let (key, holiday) = (ObjectKey::new("a", "b"), dates(json!([{"date": "2027-01-05"}])));
    let open = |spec: &Value, gated, at| {
        timing(spec.clone()).resolve(&key, gated, |_| Some(holiday.clone())).unwrap().at(time(at), None).open
    };
    let off = json!({"exceptions": [{"calendar": "holidays", "active": false}]});
    assert!(open(&json!({}), true, "2027-01-04T12:00Z") && !open(&json!({}), false, "2027-01-04T12:00Z"));
    assert!(open(&off, true, "2027-01-04T12:00Z") && !open(&off, true, "2027-01-05T12:00Z"));
    assert!(!open(&json!({"hoursOfDay": [9]}), true, "2027-01-04T12:00Z"));
    assert_eq!(timing(off).resolve(&key, true, |_| None).unwrap_err(), MissingCalendar("holidays".into()));
}

#[test]
fn a_calendar_is_valid_through_its_last_day_in_its_own_zone() {
    assert_eq!(dates(json!([])).valid_until(), Some(time("2028-01-01T05:00Z")));
}

#[test]
fn a_spread_gives_each_name_a_lasting_offset_within_it() {
    let timing = timing(json!({"hoursOfDay": ["09:00-17:00"], "spread": "10m"}));
    let offset = |name: &str| {
        let moment = timing
            .resolve(&ObjectKey::new("desks", name), false, |_| None)
            .unwrap()
            .at(time("2027-01-04T00:00Z"), None);
        let late = moment.next_open.unwrap().duration_since(time("2027-01-04T09:00Z"));
        assert_eq!(moment.next_close, Some(time("2027-01-04T17:00Z") - late));
        late.as_secs()
    };
    let minutes: BTreeSet<_> = (0..100).map(|i| offset(&format!("desk-{i}")) / 60).collect();
    assert!(minutes.len() >= 10 && minutes.iter().all(|minute| (0..=10).contains(minute)), "{minutes:?}");
    // An upgrade must not move anyone's times.
    assert_eq!([offset("desk-1"), offset("desk-2")], [38, 165]);
}
