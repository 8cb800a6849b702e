//! Shared Schedules, Calendars, gates, margins and overrides, as the manager follows them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Kind, Object, Test, Value, install, json, kind,
    timetable::{self, in_seconds},
};

const A_WHILE: Duration = Duration::from_secs(1);
const SWITCH: Kind = Kind::new("spotschedules.5spot.finos.org", "v1alpha1", "Switch", "switches");

fn named(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

/// A Calendar's spec that runs from one second to another.
fn dates(from: Timestamp, to: Timestamp) -> Value {
    let part = |time: Timestamp, format| time.strftime(format).to_string();
    let entry =
        json!({"date": part(from, "%F"), "from": part(from, "%T"), "endDate": part(to, "%F"), "to": part(to, "%T")});
    json!({"timezone": "UTC", "dates": [entry]})
}

fn during(calendar: &str) -> Value {
    json!({"exceptions": [{"calendar": calendar, "active": true}]})
}

async fn install_switch(t: &Test) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": SWITCH.group,
        "scope": "Namespaced",
        "names": {"kind": SWITCH.kind, "plural": SWITCH.plural},
        "versions": [{"name": SWITCH.version, "served": true, "storage": true, "schema": schema}],
    });
    install::crd(&t.client, &Object(named(&format!("{}.{}", SWITCH.plural, SWITCH.group), spec))).await;
}

fn gate(name: &str) -> Value {
    json!({"apiVersion": SWITCH.api_version(), "kind": SWITCH.kind, "name": name})
}

async fn set_switch(t: &Test, name: &str, status: Value) {
    t.objects(SWITCH).apply(json!({"metadata": {"name": name}, "status": status})).await;
}

#[tokio::test]
async fn an_edit_to_a_schedule_calendar_or_gate_wakes_just_its_machines() {
    let (t, east, replica) = Test::serving().await;
    install_switch(&t).await;
    let (schedules, calendars) = (t.objects(kind::SCHEDULE), t.objects(kind::CALENDAR));
    for name in ["used", "idle"] {
        schedules.create(named(name, json!({}))).await;
        calendars.create(named(name, json!({"timezone": "UTC"}))).await;
        set_switch(&t, name, json!({"active": false})).await;
    }
    schedules.create(named("dated", during("used"))).await;
    let machines = [
        ("shared", json!({"ref": {"name": "used"}})),
        ("dated", during("used")),
        ("indirect", json!({"ref": {"name": "dated"}})),
        ("gated", json!({"gateRef": gate("used")})),
    ];
    for (name, schedule) in &machines {
        t.machine(name, &east).schedule(schedule.clone()).create().await;
        t.wait_phase(name, "Inactive").await;
    }
    let bystanders = ["idle-1", "idle-2", "idle-3", "idle-4", "idle-5", "idle-6"];
    for name in bystanders {
        t.machine(name, &east).schedule(json!({"ref": {"name": "idle"}, "gateRef": gate("idle")})).create().await;
        t.wait_phase(name, "Inactive").await;
    }

    // Edits that leave every machine where it is cost a pass for each of their users, and none for the rest.
    let passes = async || replica.metrics().await.sum("rota_passes_total", &[]).unwrap();
    let settled = async || {
        rota_e2e::eventually("the manager to rest", async || {
            let before = passes().await;
            tokio::time::sleep(A_WHILE / 2).await;
            (passes().await == before).then_some(before)
        })
        .await
    };
    let before = settled().await;
    schedules.patch_spec("used", json!({"leadTime": "1m"})).await;
    calendars.patch_spec("used", json!({"dates": [{"date": "2000-01-01"}]})).await;
    rota_e2e::eventually("their users' passes", async || (passes().await >= before + 3.0).then_some(())).await;
    assert_eq!(settled().await - before, 3.0);

    schedules.patch_spec("used", timetable::open()).await;
    t.wait_joined("shared").await;
    calendars.patch_spec("used", dates(in_seconds(-60), in_seconds(3600))).await;
    tokio::join!(t.wait_joined("dated"), t.wait_joined("indirect"));
    set_switch(&t, "used", json!({"active": true})).await;
    t.wait_joined("gated").await;
    assert_eq!(t.machines().names().await, ["dated", "gated", "indirect", "shared"]);
}

#[tokio::test]
async fn a_gate_and_a_timetable_must_both_be_open() {
    let (t, east, _replica) = Test::serving().await;
    install_switch(&t).await;
    set_switch(&t, "market", json!({"active": true})).await;
    t.machine("a", &east).closed().spec(json!({"schedule": {"gateRef": gate("market")}})).create().await;
    t.wait_phase("a", "Inactive").await;
    t.scheduled().patch_spec("a", json!({"schedule": {"hoursOfDay": ["0-23"]}})).await;
    t.wait_joined("a").await;

    // A gate that doubts itself decides nothing.
    set_switch(&t, "market", json!({"active": false, "conditions": [{"type": "Ready", "status": "False"}]})).await;
    let unresolved = t.scheduled().wait("a", "to report the gate", |it| it.fails("SpecValid")).await;
    assert!(unresolved.reports("market") && unresolved.phase() == "Active", "{}", unresolved.summary());
    set_switch(&t, "market", json!({"active": false})).await;
    t.wait_phase("a", "Inactive").await;
}

#[tokio::test]
async fn a_missing_schedule_or_calendar_opens_nothing_until_it_appears() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).schedule(json!({"ref": {"name": "the-desk"}})).create().await;
    t.scheduled().wait("a", "to miss its Schedule", |it| it.fails("SpecValid") && it.reports("the-desk")).await;
    let exceptions = json!([{"calendar": "the-holidays", "active": false}]);
    t.objects(kind::SCHEDULE)
        .create(named("the-desk", json!({"daysOfWeek": ["mon-sun"], "exceptions": exceptions})))
        .await;
    t.scheduled().wait("a", "to miss its Calendar", |it| it.fails("SpecValid") && it.reports("the-holidays")).await;
    assert_eq!(t.children("a").await, [""; 0]);
    t.objects(kind::CALENDAR).create(named("the-holidays", json!({"timezone": "UTC"}))).await;
    t.wait_joined("a").await;
}

#[tokio::test]
async fn a_machine_whose_schedule_is_deleted_stays_until_the_close_on_record() {
    let (t, east, _replica) = Test::serving().await;
    t.objects(kind::SCHEDULE).create(named("desk", timetable::open())).await;
    t.machine("a", &east).schedule(json!({"ref": {"name": "desk"}})).join().await;
    let close = in_seconds(8);
    let mut closing = timetable::closing_at(close);
    closing["daysOfWeek"] = json!([]);
    t.objects(kind::SCHEDULE).patch_spec("desk", closing).await;
    t.scheduled().wait("a", "to record its close", |it| it.time("/status/nextCleanup") == Some(close)).await;

    t.objects(kind::SCHEDULE).delete("desk").await;
    t.scheduled().wait("a", "to miss its Schedule", |it| it.fails("SpecValid")).await;
    t.machines().wait_gone("a").await;
    assert!(Timestamp::now() >= close);
}

#[tokio::test]
async fn lead_time_and_spread_set_the_second_at_which_each_machine_is_created() {
    let (t, east, _replica) = Test::serving().await;
    let first = in_seconds(6);
    let opening = first + SignedDuration::from_mins(10);
    t.objects(kind::CALENDAR).create(named("shift", dates(opening, in_seconds(7200)))).await;
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    for name in names {
        let margins = json!({"schedule": {"leadTime": "10m", "spread": "5s"}});
        t.machine(name, &east).schedule(during("shift")).spec(margins).create().await;
    }
    let plan = t.rota(&["plan", "-o", "json"]).json().await;
    let mut starts = std::collections::BTreeSet::new();
    for (name, planned) in names.iter().zip(plan.as_array().unwrap()) {
        let due: Timestamp = planned["windows"][0]["start"].as_str().unwrap().parse().unwrap();
        let created = t.machines().wait_exists(name).await.time("/metadata/creationTimestamp").unwrap();
        assert!(first <= due && due <= created && created < opening, "{name} was due at {due} and made at {created}");
        starts.insert(due);
    }
    assert!(starts.len() > 1 && starts.last().unwrap().duration_since(first).as_secs() <= 5, "{starts:?}");
}

#[tokio::test]
async fn leave_time_gets_a_machine_out_past_a_budget_and_in_a_paused_cluster() {
    let (t, east, _replica) = Test::serving().await;
    let west = t.cluster("west").await;
    t.objects(kind::CALENDAR).create(named("shift", dates(in_seconds(-600), in_seconds(3600)))).await;
    let mut nodes = Vec::new();
    for (name, cluster) in [("a", &east), ("b", &west)] {
        let machine = t.machine(name, cluster).schedule(during("shift")).spec(json!({"schedule": {"leaveTime": "5s"}}));
        let node = machine.timeouts("1h", "1h").join().await;
        cluster.pod(name, &node).run().await;
        cluster.budget(name, 1).await;
        t.stand_in.set(name, |it| it.awaits_pods = true);
        nodes.push(node);
    }
    t.workload_clusters().patch_spec("west", json!({"paused": true})).await;

    let close = in_seconds(7);
    t.objects(kind::CALENDAR).patch_spec("shift", dates(in_seconds(-600), close)).await;
    t.scheduled()
        .wait("a", "to start leaving early", |it| it.time("/status/leavingSince").is_some_and(|at| at < close))
        .await;
    for (name, cluster) in [("a", &east), ("b", &west)] {
        cluster.pods().wait_gone(name).await;
        assert!(
            Timestamp::now() >= close - SignedDuration::from_millis(500),
            "{name} lost its pod before the deadline"
        );
        t.wait_phase(name, "Inactive").await;
    }
}

#[tokio::test]
async fn an_edit_that_puts_the_close_in_the_past_still_drains() {
    let (t, east, _replica) = Test::serving().await;
    let calendars = t.objects(kind::CALENDAR);
    calendars.create(named("shift", dates(in_seconds(-7200), in_seconds(7200)))).await;
    let node =
        t.machine("a", &east).schedule(during("shift")).spec(json!({"schedule": {"leaveTime": "10m"}})).join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;

    // The forced exit of this close falls after the Machine's creation, and before the edit.
    let forced =
        t.machines().get("a").await.time("/metadata/creationTimestamp").unwrap() + SignedDuration::from_secs(1);
    rota_e2e::eventually("that second to pass", async || (Timestamp::now() > forced).then_some(())).await;
    calendars.patch_spec("shift", dates(in_seconds(-7200), forced + SignedDuration::from_mins(1))).await;
    let leaving = t.wait_phase("a", "ShuttingDown").await;
    assert!(leaving.time("/status/forcedOutAt").is_some_and(|at| in_seconds(400) < at && at <= in_seconds(540)));
    east.pods().stays("db", "running", A_WHILE, |pod| pod.is_some_and(|pod| !pod.is_deleting())).await;
}

#[tokio::test]
async fn an_override_expires_by_itself_either_way() {
    let (t, east, _replica) = Test::serving().await;
    let set = |active, until: Timestamp| json!({"override": {"active": active, "until": until}});
    t.machine("woken", &east).closed().spec(set(true, in_seconds(3600))).join().await;
    t.machine("asleep", &east).spec(set(false, in_seconds(3600))).create().await;
    t.wait_phase("asleep", "Inactive").await;

    let until = in_seconds(3);
    t.scheduled().patch_spec("woken", set(true, until)).await;
    let spec = t.scheduled().patch_spec("asleep", set(false, until)).await["spec"].clone();
    let machines = t.machines();
    let (created, ()) = tokio::join!(machines.wait_exists("asleep"), async {
        machines.wait_gone("woken").await;
        assert!(Timestamp::now() >= until);
    });
    assert!(created.time("/metadata/creationTimestamp").unwrap() >= until);
    assert_eq!(t.wait_phase("asleep", "Active").await["spec"], spec, "the manager never writes a spec");
}

#[tokio::test]
async fn a_reclaim_holds_until_the_next_window_or_until_resumed() {
    let (t, east, _replica) = Test::serving().await;
    let calendars = t.objects(kind::CALENDAR);
    calendars.create(named("shift", dates(in_seconds(-600), in_seconds(3600)))).await;
    for (name, hold) in [("next", "NextWindow"), ("resumed", "UntilResumed")] {
        let node = t.machine(name, &east).schedule(during("shift")).spec(json!({"reclaimHold": hold})).join().await;
        east.reclaim(&node).await;
        t.wait_phase(name, "Disabled").await;
    }
    t.machines().stays("next", "held out", A_WHILE, |machine| machine.is_none()).await;

    calendars.patch_spec("shift", dates(in_seconds(2), in_seconds(3600))).await;
    t.wait_joined("next").await;
    t.scheduled().wait("next", "to lose its hold", |it| it.annotation("rota.dev/reclaim-hold").is_none()).await;
    t.machines().stays("resumed", "held out", A_WHILE, |machine| machine.is_none()).await;
    t.rota(&["resume", "resumed"]).ok().await;
    t.wait_joined("resumed").await;
}
