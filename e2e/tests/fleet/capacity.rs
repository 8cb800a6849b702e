//! A WorkloadCluster's `maxMachines` and `paused`.

use std::time::Duration;

use rota_e2e::{
    NEVER, Object, Test, Value, json, kind,
    timetable::{self, in_seconds},
};

use crate::{A_WHILE, draining::is_live};

async fn configure(t: &Test, spec: Value) {
    let records = t.workload_clusters();
    records.wait_exists("east").await;
    records.patch_spec("east", spec).await;
    records.wait("east", "to be seen", Object::is_observed).await;
}

#[tokio::test]
async fn at_one_opening_the_highest_priorities_get_the_places() {
    let (t, east, _replica) = Test::serving().await;
    configure(&t, json!({"maxMachines": 2})).await;
    let schedules = t.objects(kind::SCHEDULE);
    schedules.create(json!({"metadata": {"name": "desk"}, "spec": timetable::closed()})).await;
    for (name, priority) in [("a", 10), ("b", 90), ("c", 20), ("d", 80), ("e", 30)] {
        t.machine(name, &east)
            .schedule(json!({"ref": {"name": "desk"}}))
            .spec(json!({"priority": priority}))
            .create()
            .await;
    }
    t.scheduled().wait_all("to be seen", |all| all.iter().all(|it| it.phase() == "Inactive")).await;

    schedules.patch_spec("desk", timetable::opening_at(in_seconds(1))).await;
    for name in ["a", "c", "e"] {
        assert_eq!(t.wait_reason(name, "AtCapacity").await.phase(), "Pending");
    }
    tokio::join!(t.wait_joined("b"), t.wait_joined("d"));
    assert_eq!(t.machines().names().await, ["b", "d"]);
    let counts = json!({"total": 5, "active": 2, "pending": 3, "leaving": 0});
    t.workload_clusters().wait("east", "to count them", |it| it["status"]["machines"] == counts).await;

    configure(&t, json!({"maxMachines": 3})).await;
    t.wait_joined("e").await;
    assert_eq!(t.machines().names().await, ["b", "d", "e"]);
}

#[tokio::test]
async fn none_is_pushed_out_and_a_terminating_machine_keeps_its_place() {
    let (t, east, replica) = Test::serving().await;
    configure(&t, json!({"maxMachines": 1})).await;
    t.stand_in.set("low", |it| it.teardown = NEVER);
    t.machine("low", &east).spec(json!({"priority": 1})).join().await;
    t.machine("high", &east).spec(json!({"priority": 255})).create().await;
    t.wait_reason("high", "AtCapacity").await;
    assert!(is_live(t.machines().find("low").await.as_ref()));

    t.reschedule("low", timetable::closed()).await;
    t.machines().wait("low", "to be deleted", Object::is_deleting).await;
    // A successor must count it too.
    replica.stop().await;
    let _successor = t.replica().await;
    t.machines().stays("high", "away", 2 * A_WHILE, |it| it.is_none()).await;
    t.stand_in.set("low", |it| it.teardown = Duration::ZERO);
    t.wait_joined("high").await;
}

#[tokio::test]
async fn a_paused_cluster_holds_every_machine_where_it_is_but_for_emergencies_and_deletions() {
    let (t, east, _replica) = Test::serving().await;
    let names = ["closing", "disabled", "killed", "reclaimed", "deleted"];
    futures::future::join_all(names.map(|name| t.machine(name, &east).join())).await;
    configure(&t, json!({"paused": true})).await;

    t.machine("opening", &east).create().await;
    t.reschedule("closing", timetable::closed()).await;
    t.scheduled().patch_spec("disabled", json!({"schedule": {"enabled": false}})).await;
    t.scheduled().patch_spec("killed", json!({"killSwitch": true})).await;
    east.reclaim(&east.node_name("reclaimed")).await;
    t.scheduled().delete("deleted").await;
    t.machines().wait_all("to be two", |all| all.iter().map(|it| it.name()).eq(["closing", "disabled"])).await;
    for (name, phase) in [("opening", "Pending"), ("closing", "Active"), ("disabled", "Active")] {
        assert_eq!(t.wait_reason(name, "Paused").await.phase(), phase);
    }
    assert!(!east.nodes().get(&east.node_name("closing")).await.is_cordoned());

    configure(&t, json!({"paused": false})).await;
    tokio::join!(t.wait_joined("opening"), t.wait_out("closing", "Inactive"), t.wait_out("disabled", "Disabled"));
}

#[tokio::test]
async fn leave_time_gets_a_machine_out_by_the_close_even_when_paused() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("1h", "1h").join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;
    configure(&t, json!({"paused": true})).await;

    let mut schedule = timetable::closing_at(in_seconds(4));
    schedule["leaveTime"] = "10s".into();
    t.reschedule("a", schedule).await;
    t.wait_event("a", "to force it out", |event| event["reason"] == "LeaveTimeUp").await;
    t.wait_out("a", "Inactive").await;
}
