//! A host is in one cluster at a time. The stand-in fails any of these in which two machines hold one at once.

use std::time::Duration;

use rota_e2e::{
    NEVER, Object, Test, json, kind,
    timetable::{self, in_seconds},
};

use crate::A_WHILE;

#[tokio::test]
async fn a_host_that_changes_cluster_at_a_boundary_waits_for_a_slow_teardown_in_another_shard() {
    let (t, east, _first) = Test::serving().await;
    let (west, _second) = tokio::join!(t.cluster_apart_from(&east), t.replica());
    t.stand_in.set("day", |it| it.teardown = NEVER);
    t.machine("day", &east).host("gpu").join().await;

    let dusk = in_seconds(2);
    t.machine("night", &west).host("GPU").schedule(timetable::opening_at(dusk)).create().await;
    t.reschedule("day", timetable::closing_at(dusk)).await;
    assert!(t.wait_reason("night", "HostInUse").await.reports("day"));
    t.infrastructures().wait("day", "to be deleted", Object::is_deleting).await;
    t.infrastructures().stays("night", "away", A_WHILE, |it| it.is_none()).await;

    t.stand_in.set("day", |it| it.teardown = Duration::ZERO);
    assert_eq!(t.wait_joined("night").await, west.node_name("gpu"));
    t.wait_out("day", "Inactive").await;
}

#[tokio::test]
async fn of_several_that_want_a_host_at_once_exactly_one_gets_it() {
    let (t, east, _first) = Test::serving().await;
    let (west, _second) = tokio::join!(t.cluster_apart_from(&east), t.replica());
    let opens = timetable::opening_at(in_seconds(2));
    for (name, cluster) in [("a", &east), ("b", &west), ("c", &east), ("d", &west)] {
        t.machine(name, cluster).host("gpu").schedule(opens.clone()).create().await;
    }
    for waiting in [3, 2, 1] {
        let settled = |all: &[&Object]| {
            let count = |reason: &str| all.iter().filter(|it| it["status"]["reason"] == reason).count();
            (count("InSchedule"), count("HostInUse"), all.len()) == (1, waiting, waiting + 1)
        };
        let all = t.scheduled().wait_all("to take turns", settled).await;
        let holder = all.iter().find(|it| it.phase() == "Active").unwrap().name();
        assert_eq!(t.machines().names().await, [holder]);
        t.scheduled().delete(holder).await;
    }
}

#[tokio::test]
async fn a_host_is_reserved_ahead_of_an_opening_and_freed_if_that_is_called_off() {
    let (t, east, replica) = Test::serving().await;
    let (opens, hosts) = (in_seconds(9), t.objects(kind::HOST));
    for name in ["kept", "called-off"] {
        t.machine(name, &east).schedule(timetable::opening_at(opens)).create().await;
    }
    let reserved = |all: &[&Object]| all.iter().filter(|it| it.time("/spec/loan/since") == Some(opens)).count();
    hosts.wait_all("to be reserved", |all| reserved(all) == 2).await;
    t.reschedule("called-off", timetable::closed()).await;
    hosts.wait_all("to be freed", |all| reserved(all) == 1).await;
    t.wait_out("called-off", "Inactive").await;

    replica.stop().await;
    let _successor = t.replica().await;
    t.wait_joined("kept").await;
    assert!(t.bootstraps().get("kept").await.time("/metadata/creationTimestamp") >= Some(opens));
    assert_eq!(reserved(&hosts.list().await.iter().collect::<Vec<_>>()), 1, "the join used the reservation");
}

#[tokio::test]
async fn another_port_is_another_host() {
    let (t, east, _replica) = Test::serving().await;
    let forwarded = t.machine("b", &east).host("gateway").spec(json!({"infrastructureSpec": {"spec": {"port": 2222}}}));
    let (a, b) = tokio::join!(t.machine("a", &east).host("gateway").join(), forwarded.join());
    assert_ne!(a, b);
}

#[tokio::test]
async fn a_deleted_record_does_not_free_a_host_that_is_in_use() {
    let (t, east, _first) = Test::serving().await;
    let (west, _second) = tokio::join!(t.cluster_apart_from(&east), t.replica());
    t.machine("day", &east).host("gpu").join().await;
    t.machine("night", &west).host("gpu").create().await;
    t.wait_reason("night", "HostInUse").await;

    let hosts = t.objects(kind::HOST);
    for _ in 0..3 {
        let record = hosts.wait_all("to be one", |all| all.len() == 1).await.remove(0);
        assert_eq!(record["spec"]["loan"]["holder"], "day");
        hosts.delete(record.name()).await;
    }
    t.infrastructures().stays("night", "away", A_WHILE, |it| it.is_none()).await;
}

#[tokio::test]
async fn a_new_cluster_name_takes_the_machine_out_of_the_old_cluster_first() {
    let (t, east, _first) = Test::serving().await;
    let (west, _second) = tokio::join!(t.cluster_apart_from(&east), t.replica());
    let old_node = t.machine("a", &east).join().await;
    let old_shard = t.shard_of(&east).await.to_string();
    east.pod("db", &old_node).run().await;
    east.budget("db", 1).await;

    t.scheduled().patch_spec("a", json!({"clusterName": west.name})).await;
    t.wait_reason("a", "ClusterChanged").await;
    assert_eq!(t.wait_report("a", "disruption budget").await.label("rota.dev/shard"), Some(&*old_shard));
    east.budget("db", 0).await;

    assert_eq!(t.wait_joined("a").await, west.node_name("a"));
    let new_shard = t.shard_of(&west).await.to_string();
    for object in [t.scheduled().get("a").await, t.machines().get("a").await] {
        assert_eq!(object.label("rota.dev/shard"), Some(&*new_shard));
    }
    assert_eq!(east.nodes().find(&old_node).await, None);
}
