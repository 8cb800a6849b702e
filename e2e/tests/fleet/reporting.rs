//! Status, Events, columns, metrics and logs; and silence when there is nothing to say.

use std::time::Duration;

use jiff::Timestamp;
use rota_e2e::{
    Capi, Test, eventually, json,
    timetable::{self, in_seconds},
};

on_both_versions!(the_status_is_complete_and_true_both_in_and_out);
async fn the_status_is_complete_and_true_both_in_and_out(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let closes = in_seconds(3600);
    let node = t.machine("a", &east).schedule(timetable::closing_at(closes)).taints(&["batch:NoSchedule"]).join().await;
    let conditions = ["Ready", "Scheduled", "MachineReady", "NodeTainted", "ClusterReachable", "SpecValid"];
    let a = t.scheduled().wait("a", "to be well", |it| conditions.iter().all(|kind| it.holds(kind))).await;
    let (status, machine) = (&a["status"], t.machines().get("a").await);

    assert_eq!((&status["ready"], &status["inSchedule"]), (&json!(true), &json!(true)));
    for (field, kind) in [
        ("machineRef", capi.machine()),
        ("bootstrapRef", capi.k0s_config()),
        ("infrastructureRef", capi.remote_machine()),
    ] {
        let expected =
            json!({"apiVersion": kind.api_version(), "kind": kind.kind, "name": "a", "namespace": t.namespace});
        assert_eq!(status[field], expected);
    }
    let uid = east.nodes().get(&node).await.uid().to_owned();
    assert_eq!(status["nodeRef"], json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}));
    assert_eq!(status["providerID"], machine["spec"]["providerID"]);
    assert_eq!(a.time("/status/lastScheduledTime"), machine.time("/metadata/creationTimestamp"));
    assert_eq!((a.time("/status/nextCleanup"), a.time("/status/nextChange")), (Some(closes), Some(closes)));
    assert!(a.time("/status/nextActivation") > Some(closes));

    let opens = in_seconds(7200);
    t.reschedule("a", timetable::opening_at(opens)).await;
    let out = t.wait_out("a", "Inactive").await;
    assert!(out.holds("Ready") && out.fails("Scheduled") && out.fails("MachineReady"), "{}", out.summary());
    assert_eq!((&out["status"]["ready"], &out["status"]["inSchedule"]), (&json!(false), &json!(false)));
    assert_eq!((out.time("/status/nextActivation"), out.time("/status/nextChange")), (Some(opens), Some(opens)));
    assert_eq!(out["status"]["lastScheduledTime"], status["lastScheduledTime"]);
    for field in ["machineRef", "bootstrapRef", "infrastructureRef", "nodeRef", "providerID", "appliedNodeTaints"] {
        assert!(out["status"][field].is_null(), "{field} is still set");
    }
}

#[tokio::test]
async fn each_transition_is_an_event_and_kubectl_shows_where_the_machine_is() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    let table = t.kubectl(&["get", "sm"]).ok().await;
    for text in ["CLUSTER", "east", "NODE", &node, "REASON", "InSchedule", "NEXT"] {
        assert!(table.contains(text), "no {text} in\n{table}");
    }
    t.stand_in.set("a", |it| it.teardown = Duration::from_secs(1));
    t.reschedule("a", timetable::closed()).await;
    for phase in ["Active", "ShuttingDown", "Inactive"] {
        t.wait_event("a", phase, |event| event["type"] == "Normal" && event.text("/message").starts_with(phase)).await;
    }
}

#[tokio::test]
async fn machine_seconds_are_counted_and_each_loan_ends_in_one_log_record() {
    let (t, east, replica) = Test::serving().await;
    assert_eq!(replica.get("/healthz").await.0, 200);
    let node = t.machine("a", &east).label("rota.dev/group", "rates").join().await;
    let counted = async |state: &str| {
        let labels = [("cluster", "east"), ("group", "rates"), ("state", state)];
        let grown =
            async || replica.metrics().await.sum("rota_machine_seconds_total", &labels).filter(|&sum| sum > 0.2);
        eventually(&format!("{state} seconds"), grown).await
    };
    let ready = counted("ready").await;
    assert!(counted("scheduled").await > ready);
    assert_eq!(replica.metrics().await.sum("rota_machines", &[("phase", "Active")]), Some(1.0));

    east.reclaim(&node).await;
    t.wait_out("a", "Disabled").await;
    counted("reclaimed").await;
    assert_eq!(counted("ready").await, counted("ready").await);
    let loans: Vec<_> = replica.records().into_iter().filter(|record| record["message"] == "loan ended").collect();
    let [loan] = &loans[..] else { panic!("{loans:?}") };
    assert_eq!([&loan["cluster"], &loan["group"], &loan["reason"]], ["east", "rates", "Reclaimed"]);
}

#[tokio::test]
async fn at_rest_nothing_is_asked_but_lease_renewals_and_health_probes_needs_audit() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("out", &east).closed().create().await;
    t.machine("killed", &east).spec(json!({"killSwitch": true})).create().await;
    t.machine("invalid", &east).schedule(json!({"hoursOfDay": ["1"], "timezone": "Mars/Olympus"})).create().await;
    t.machine("homeless", &east).spec(json!({"clusterName": "nowhere"})).create().await;
    let node = t.machine("in", &east).taints(&["batch:NoSchedule"]).join().await;

    let busy_since = |start: Timestamp| {
        let requests = [t.audit().requests(), east.audit().requests()].concat().into_iter();
        requests.filter(move |it| it.received > start && it.resource != "leases" && !it.uri.starts_with("/version"))
    };
    let settled = async || busy_since(Timestamp::now() - Duration::from_secs(2)).next().is_none().then_some(());
    eventually("two quiet seconds", settled).await;
    let start = Timestamp::now();
    for beat in 0..10 {
        let heartbeat =
            json!({"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": in_seconds(beat)}]});
        east.nodes().patch_status(&node, heartbeat).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert_eq!(busy_since(start).map(|request| request.to_string()).collect::<Vec<_>>(), [""; 0]);
}
