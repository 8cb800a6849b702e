//! Which pods are asked to go, when, and how.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Capi, NEVER, Object, Test,
    audit::Verb,
    json, kind,
    timetable::{self, in_seconds},
};

use crate::A_WHILE;

pub(crate) fn is_live(object: Option<&Object>) -> bool {
    object.is_some_and(|object| !object.is_deleting())
}

on_both_versions!(a_budget_holds_the_drain_until_it_allows_the_eviction);
async fn a_budget_holds_the_drain_until_it_allows_the_eviction(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let node = t.machine("a", &east).join().await;
    east.pod("web", &node).run().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;

    t.reschedule("a", timetable::closed()).await;
    east.pods().wait_gone("web").await;
    assert_eq!(t.wait_report("a", "/db (disruption budget)").await.phase(), "ShuttingDown");
    t.machines().stays("a", "undeleted", A_WHILE, is_live).await;
    assert!(is_live(east.pods().find("db").await.as_ref()));

    east.budget("db", 0).await;
    t.wait_out("a", "Inactive").await;
    assert_eq!(east.pods().find("db").await, None);
}

#[tokio::test]
async fn at_the_deadline_the_blocking_pods_are_named_and_the_machine_goes() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("1s", "2s").join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;

    let closed = Timestamp::now();
    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
    assert!(Timestamp::now() >= closed + SignedDuration::from_secs(3));
    let event = t.wait_event("a", "to name the pod", |event| event.text("/message").contains("/db")).await;
    assert!(event.text("/message").contains("disruption budget"));
    t.wait_event("a", "to warn", |event| event["reason"] == "DrainTimedOut" && event["type"] == "Warning").await;
    assert!(is_live(east.pods().find("db").await.as_ref()), "the budget was broken");
}

#[tokio::test]
async fn a_job_may_finish_and_the_machine_goes_as_soon_as_it_has() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("1h", "1h").join().await;
    east.pod("web", &node).run().await;
    east.pod("job", &node).batch().run().await;

    t.reschedule("a", timetable::closed()).await;
    east.pods().wait_gone("web").await;
    east.pods().stays("job", "running", A_WHILE, is_live).await;
    assert!(is_live(t.machines().find("a").await.as_ref()));
    east.pods().patch_status("job", json!({"phase": "Succeeded"})).await;
    t.wait_out("a", "Inactive").await;
}

#[tokio::test]
async fn a_job_that_outlasts_the_graceful_timeout_is_evicted() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("2s", "1h").join().await;
    east.pod("job", &node).batch().run().await;

    let closed = Timestamp::now();
    t.reschedule("a", timetable::closed()).await;
    east.pods().wait_gone("job").await;
    assert!(Timestamp::now() >= closed + SignedDuration::from_secs(2));
    t.wait_out("a", "Inactive").await;
}

#[tokio::test]
async fn disabling_or_deleting_drains_without_waiting_for_jobs() {
    let (t, east, _replica) = Test::serving().await;
    for name in ["disabled", "deleted"] {
        let node = t.machine(name, &east).timeouts("1h", "1h").join().await;
        east.pod(name, &node).batch().run().await;
    }
    t.scheduled().patch_spec("disabled", json!({"schedule": {"enabled": false}})).await;
    t.scheduled().delete("deleted").await;

    assert!(t.wait_out("disabled", "Disabled").await.holds("Ready"));
    t.scheduled().wait_gone("deleted").await;
    assert_eq!(t.children("deleted").await, [""; 0]);
    assert_eq!(east.pods().names().await, [""; 0]);
}

#[tokio::test]
async fn pods_that_belong_to_the_node_or_ask_to_be_spared_are_not_evicted() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("0s", "1h").join().await;
    let labels = json!({"app": "agent"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let live = east.objects(kind::DAEMON_SET).create(json!({"metadata": {"name": "agent"}, "spec": spec})).await;
    let mut gone = live.clone();
    (gone.0["metadata"]["name"], gone.0["metadata"]["uid"]) = ("gone".into(), "0".into());
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}});
    tokio::join!(
        east.pod("daemon", &node).owned_by(&live).run(),
        east.pod("stray-daemon", &node).owned_by(&gone).run(),
        east.pod("mirror", &node).with(mirror).run(),
        east.pod("skipped", &node).label("cluster.x-k8s.io/drain", "skip").run(),
        east.pod("awaited", &node).label("cluster.x-k8s.io/drain", "wait-completed").run(),
    );

    t.reschedule("a", timetable::closed()).await;
    east.pods().wait_gone("stray-daemon").await;
    t.machines().stays("a", "undeleted", A_WHILE, is_live).await;
    east.pods().patch_status("awaited", json!({"phase": "Succeeded"})).await;
    t.wait_out("a", "Inactive").await;
    assert_eq!(east.pods().names().await, ["awaited", "daemon", "mirror", "skipped"]);
}

#[tokio::test]
async fn every_node_that_is_due_is_cordoned_before_any_eviction_needs_audit() {
    let (t, east, _replica) = Test::serving().await;
    let names = ["a", "b", "c", "d", "e", "f"];
    let schedules = t.objects(kind::SCHEDULE);
    schedules.create(json!({"metadata": {"name": "desk"}, "spec": timetable::open()})).await;
    let load = async |name| {
        let node = t.machine(name, &east).schedule(json!({"ref": {"name": "desk"}})).join().await;
        east.pod(name, &node).run().await;
    };
    futures::future::join_all(names.map(load)).await;

    let mut closing = timetable::closing_at(in_seconds(2));
    closing["daysOfWeek"] = json!(null);
    schedules.patch_spec("desk", closing).await;
    t.scheduled().wait_all("to leave", |all| all.iter().all(|it| it.phase() == "Inactive")).await;
    let cordons = east.audit().matching(|it| it.succeeded() && it.body["spec"]["unschedulable"] == true);
    let evictions = east.audit().matching(|it| it.is(Verb::Create, "pods/eviction"));
    assert_eq!((cordons.len(), evictions.len()), (names.len(), names.len()));
    assert!(cordons.iter().all(|cordon| cordon.received < evictions[0].received), "{cordons:#?} {}", evictions[0]);
}

#[tokio::test]
async fn an_eviction_never_hits_a_replacement_of_the_same_name_needs_audit() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    let elsewhere = east.add_node("elsewhere").await;
    let first = east.pod("db-0", &node).run().await;
    east.budget("db-0", 1).await;
    t.reschedule("a", timetable::closed()).await;
    t.wait_report("a", "disruption budget").await;

    east.pods().delete_with("db-0", json!({"gracePeriodSeconds": 0})).await;
    east.pod("db-0", elsewhere.name()).label("app", "unguarded").run().await;
    t.wait_out("a", "Inactive").await;
    assert!(is_live(east.pods().find("db-0").await.as_ref()));
    let evictions = east.audit().matching(|it| it.is(Verb::Create, "pods/eviction"));
    assert!(!evictions.is_empty());
    assert!(evictions.iter().all(|it| it.body["deleteOptions"]["preconditions"]["uid"] == first.uid()));
}

#[tokio::test]
async fn a_pod_that_comes_back_past_the_cordon_is_not_chased() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    let tolerant = || json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    east.pod("first", &node).with(tolerant()).stops_after(Duration::from_secs(30)).run().await;
    // Cluster API drains again after us, and that is not what is tested.
    t.machines().annotate("a", "machine.cluster.x-k8s.io/exclude-node-draining", "").await;

    t.reschedule("a", timetable::closed()).await;
    east.pods().wait("first", "to be evicted", Object::is_deleting).await;
    east.pod("second", &node).with(tolerant()).run().await;
    east.pods().delete_with("first", json!({"gracePeriodSeconds": 0})).await;
    t.wait_out("a", "Inactive").await;
    assert!(is_live(east.pods().find("second").await.as_ref()));
}

#[tokio::test]
async fn two_budgets_on_one_pod_are_reported_and_retried() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 0).await;
    let budgets = east.objects(kind::BUDGET);
    budgets.create(json!({"metadata": {"name": "twin"}, "spec": budgets.get("db").await["spec"]})).await;

    t.reschedule("a", timetable::closed()).await;
    t.wait_report("a", "two disruption budgets").await;
    budgets.delete("twin").await;
    t.wait_out("a", "Inactive").await;
}

#[tokio::test]
async fn pods_on_a_node_that_has_stopped_answering_are_not_waited_for() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).timeouts("1h", "1h").join().await;
    east.pod("web", &node).run().await;
    east.pod("job", &node).batch().run().await;
    east.nodes().patch_status(&node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).await;
    t.scheduled().wait("a", "to see the Node fail", |it| it.fails("MachineReady") && it.fails("Ready")).await;

    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
    assert!(east.pods().list().await.iter().all(Object::is_deleting));
}

#[tokio::test]
async fn a_machine_that_never_got_a_node_leaves_at_once() {
    let (t, east, _replica) = Test::serving().await;
    t.stand_in.set("a", |it| it.provision = NEVER);
    t.machine("a", &east).timeouts("1h", "1h").create().await;
    t.wait_phase("a", "Active").await;
    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
}
