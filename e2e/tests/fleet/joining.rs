//! What is created when a window opens, and what holds that up.

use jiff::Timestamp;
use rota_e2e::{
    Capi, Kind, NEVER, Object, Test,
    audit::Verb,
    install, json, kind,
    stand_in::{MACHINE_FINALIZER, provider_crd},
    timetable::{self, in_seconds},
};

use crate::A_WHILE;

on_both_versions!(a_machine_goes_through_two_full_cycles_by_the_clock);
async fn a_machine_goes_through_two_full_cycles_by_the_clock(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    t.machine("a", &east).closed().create().await;
    t.wait_out("a", "Inactive").await;
    let mut machines = Vec::new();
    for _ in 0..2 {
        let opens = in_seconds(2);
        t.reschedule("a", timetable::opening_at(opens)).await;
        let node = t.wait_joined("a").await;
        let machine = t.machines().get("a").await;
        assert!(machine.time("/metadata/creationTimestamp") >= Some(opens));
        east.pod("web", &node).run().await;

        let closes = in_seconds(2);
        t.reschedule("a", timetable::closing_at(closes)).await;
        east.pods().wait_gone("web").await;
        assert!(Timestamp::now() >= closes);
        t.wait_out("a", "Inactive").await;
        assert_eq!(east.nodes().find(&node).await, None);
        machines.push(machine);
    }
    assert_ne!(machines[0].uid(), machines[1].uid());
}

on_both_versions!(the_three_objects_carry_the_templates_and_what_cluster_api_relies_on);
async fn the_three_objects_carry_the_templates_and_what_cluster_api_relies_on(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    let marks = |team: &str| json!({"labels": {"team": team}, "annotations": {"example.com/team": team}});
    let templates = json!({
        "machineTemplate": marks("machine"),
        "bootstrapSpec": {"kind": "KubeadmConfig", "metadata": marks("bootstrap"), "spec": {"version": null, "format": "cloud-config"}},
        "infrastructureSpec": {"metadata": marks("infrastructure")},
    });
    let placement = json!({"machineTemplate": {"version": "v1.34.1", "failureDomain": "desk-7"}});
    t.machine("a", &east).spec(templates).spec(placement).timeouts("1m", "1h30m").join().await;

    let machine = t.machines().get("a").await;
    let bootstrap = t.objects(capi.kubeadm_config()).get("a").await;
    let infrastructure = t.infrastructures().get("a").await;
    for (object, team) in [(&machine, "machine"), (&bootstrap, "bootstrap"), (&infrastructure, "infrastructure")] {
        assert_eq!((object.label("team"), object.annotation("example.com/team")), (Some(team), Some(team)));
        assert_eq!(object.label("5spot.finos.org/scheduled-machine"), Some("a"));
        assert_eq!(object.label("cluster.x-k8s.io/cluster-name"), Some("east"));
    }
    assert_eq!(machine.controller().unwrap()["uid"], t.scheduled().get("a").await.uid());
    assert_eq!(machine.text("/spec/failureDomain"), "desk-7");
    assert_eq!(infrastructure.text("/spec/address"), "a.invalid");
    assert_eq!(timeouts(capi, &machine), [5400; 2]);
}

/// A Machine's drain and volume timeouts, in seconds.
pub(crate) fn timeouts(capi: Capi, machine: &Object) -> [i64; 2] {
    ["nodeDrainTimeout", "nodeVolumeDetachTimeout"].map(|field| match capi {
        Capi::V1beta1 => {
            machine.text(&format!("/spec/{field}")).parse().map_or(0, |it: jiff::SignedDuration| it.as_secs())
        }
        Capi::V1beta2 => machine["spec"]["deletion"][format!("{field}Seconds")].as_i64().unwrap_or(0),
    })
}

#[tokio::test]
async fn each_object_is_created_once_and_only_the_machine_is_deleted_needs_audit() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;

    let mut writes = t.audit().writes();
    writes.retain(|write| ["machines", "k0sworkerconfigs", "remotemachines"].contains(&write.resource.as_str()));
    let summary: Vec<_> = writes.iter().map(|write| (write.verb, write.resource.as_str())).collect();
    let creates = ["k0sworkerconfigs", "remotemachines", "machines"].map(|resource| (Verb::Create, resource));
    assert_eq!(summary, [&creates[..], &[(Verb::Delete, "machines")]].concat());
    assert_eq!(writes[2].body["metadata"]["finalizers"], json!([MACHINE_FINALIZER]));
    assert!(writes[3].body["preconditions"]["uid"].is_string());
}

#[tokio::test]
async fn template_edits_wait_for_the_next_opening_and_others_apply_at_once() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    let first = t.machines().get("a").await;

    let edit = json!({"infrastructureSpec": {"spec": {"address": "new.invalid"}}, "nodeDrainTimeout": "7m"});
    t.scheduled().patch_spec("a", edit).await;
    t.scheduled().wait("a", "to say that changes wait", |it| it.fails("UpToDate")).await;
    let updated = t.machines().wait("a", "to get the timeout", |it| timeouts(t.capi, it) == [420; 2]).await;
    assert_eq!(updated.uid(), first.uid());
    assert_eq!(t.infrastructures().get("a").await.text("/spec/address"), "a.invalid");

    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
    t.reschedule("a", timetable::open()).await;
    assert_eq!(t.wait_joined("a").await, east.node_name("new"));
    assert!(t.scheduled().get("a").await.holds("UpToDate"));
}

#[tokio::test]
async fn nothing_is_created_under_a_missing_or_paused_cluster() {
    let (t, east, _replica) = Test::serving().await;
    t.clusters().patch_spec("east", json!({"paused": true})).await;
    t.machine("missing", &east).spec(json!({"clusterName": "west"})).create().await;
    t.wait_reason("missing", "ClusterMissing").await;
    t.machine("paused", &east).create().await;
    t.wait_reason("paused", "ClusterPaused").await;
    for name in ["missing", "paused"] {
        assert!(t.wait_out(name, "Pending").await.fails("Ready"));
    }

    t.cluster("west").await;
    t.clusters().patch_spec("east", json!({"paused": false})).await;
    tokio::join!(t.wait_joined("missing"), t.wait_joined("paused"));
}

#[tokio::test]
async fn a_window_that_reopens_during_the_teardown_waits_for_its_end() {
    let (t, east, _replica) = Test::serving().await;
    t.stand_in.set("a", |it| it.teardown = NEVER);
    t.machine("a", &east).join().await;
    t.reschedule("a", timetable::closed()).await;
    let old = t.infrastructures().wait("a", "to be deleted", Object::is_deleting).await;

    t.reschedule("a", timetable::open()).await;
    assert_eq!(t.wait_reason("a", "TearingDown").await.phase(), "ShuttingDown");
    t.bootstraps().stays("a", "there for the reset", A_WHILE, |it| it.is_some_and(|it| !it.is_deleting())).await;
    t.stand_in.set("a", |it| it.teardown = std::time::Duration::ZERO);
    t.wait_joined("a").await;
    assert_ne!(t.infrastructures().get("a").await.uid(), old.uid());
}

#[tokio::test]
async fn a_kind_outside_the_providers_groups_is_never_created() {
    let (t, east, _replica) = Test::serving().await;
    let job = json!({"bootstrapSpec": {"apiVersion": "batch/v1", "kind": "Job"}});
    t.machine("a", &east).spec(job).create().await;
    let refused = t.wait_out("a", "Error").await;
    assert!(refused.fails("SpecValid") && refused.reports("bootstrapSpec"), "{}", refused.summary());
}

#[tokio::test]
async fn a_provider_whose_crd_is_installed_later_is_used_without_a_restart() {
    let (t, east, _replica) = Test::serving().await;
    // CRDs are shared with the other tests, so this one's name is its own.
    let name = format!("Late{:x}", rand::random::<u32>());
    let late =
        Kind::new("bootstrap.cluster.x-k8s.io", "v1alpha7", name.clone().leak(), (name.to_lowercase() + "s").leak());
    t.machine("a", &east)
        .spec(json!({"bootstrapSpec": {"apiVersion": late.api_version(), "kind": late.kind}}))
        .create()
        .await;
    assert!(t.wait_reason("a", "JoinFailed").await.reports(late.kind));
    assert_eq!(t.children("a").await, [""; 0]);

    install::crd(&t.client, &provider_crd(late)).await;
    assert_eq!(t.machines().wait_exists("a").await.text("/spec/bootstrap/configRef/kind"), late.kind);
    t.objects(late).get("a").await;
}

on_both_versions!(the_providers_own_error_is_shown);
async fn the_providers_own_error_is_shown(capi: Capi) {
    let (t, east, _replica) = Test::serving_on(capi).await;
    t.stand_in.set("a", |it| it.error = Some("ssh: handshake failed".into()));
    t.machine("a", &east).create().await;
    let stuck = t.wait_report("a", "ssh: handshake failed").await;
    assert!(stuck.fails("MachineReady") && stuck.fails("Ready"));
    t.stand_in.set("a", |it| it.error = None);
    t.wait_joined("a").await;
}

#[tokio::test]
async fn a_half_made_join_gets_its_machine_before_it_is_removed_needs_audit() {
    let (t, east, _replica) = Test::serving().await;
    let (quotas, none) = (t.objects(kind::QUOTA), json!({"count/machines.cluster.x-k8s.io": "0"}));
    quotas.create(json!({"metadata": {"name": "none"}, "spec": {"hard": none}})).await;
    quotas.patch_status("none", json!({"hard": none, "used": none})).await;
    t.machine("a", &east).create().await;
    assert!(t.wait_reason("a", "JoinFailed").await.reports("quota"));
    assert_eq!(t.children("a").await, ["K0sWorkerConfig", "RemoteMachine"]);

    t.reschedule("a", timetable::closed()).await;
    t.wait_phase("a", "ShuttingDown").await;
    quotas.delete("none").await;
    t.wait_out("a", "Inactive").await;
    let deletes = t.audit().matching(|request| request.verb == Verb::Delete && request.resource != "leases");
    assert_eq!(deletes.iter().map(|delete| &delete.resource).collect::<Vec<_>>(), ["machines"]);
}

#[tokio::test]
async fn a_join_whose_machine_is_refused_is_still_undone() {
    let (t, east, _replica) = Test::serving().await;
    let too_long = json!({"machineTemplate": {"failureDomain": "x".repeat(300)}});
    t.machine("a", &east).spec(too_long).timeouts("1s", "1s").create().await;
    t.wait_reason("a", "JoinFailed").await;
    t.reschedule("a", timetable::closed()).await;
    t.wait_out("a", "Inactive").await;
}
