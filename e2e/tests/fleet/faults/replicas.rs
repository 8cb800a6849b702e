//! Replicas that freeze, die, come, go and lose their Leases.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Object, Signal, Test,
    audit::{Request, Verb},
    eventually, json, leases,
    proxy::Proxy,
    timetable::{self, in_seconds},
};

use super::{assert_none, done_to_machine, lateness, running_machines, sleep_until};

const LEASE: SignedDuration = SignedDuration::from_secs(6);
const SHARD: &str = "rota.dev/shard";

/// Each time that a replica won a shard.
fn claims(test: &Test) -> Vec<Request> {
    test.audit().matching(|it| it.is(Verb::Update, "leases") && it.name.starts_with("rota-shard-") && it.succeeded())
}

/// Every write to an object named in `shards` came from the last replica to have won that shard.
fn assert_only_holders_wrote(test: &Test, shards: &BTreeMap<String, u16>) {
    let claims = claims(test);
    let (mut judged, mut strays) = (0, Vec::new());
    for write in test.audit().writes() {
        // A ScheduledMachine has no shard until it is labelled.
        let labels = write.body.to_string().contains(SHARD) && write.resource == "scheduledmachines";
        let Some(shard) = shards.get(&write.name).filter(|_| !labels) else { continue };
        let lease = format!("rota-shard-{shard}-of-");
        let last = claims.iter().rfind(|claim| claim.name.starts_with(&lease) && claim.received < write.received);
        judged += 1;
        if last.is_none_or(|claim| claim.user != write.user) {
            strays.push(write);
        }
    }
    assert!(judged > shards.len());
    assert_none("written by a replica that did not hold the shard", &strays);
}

#[tokio::test]
async fn a_replica_frozen_past_its_lease_writes_nothing_for_what_it_lost_needs_audit_needs_servers() {
    let test = Test::start().await;
    let proxy = Proxy::start(&test.server).await;
    let frozen = test.replica_with().via(&proxy.url).start().await;
    let clusters = test.cluster_per_shard(2).await;
    let shards = BTreeMap::from([("m0".to_owned(), 0), ("m1".to_owned(), 1)]);
    join_all(shards.keys().zip(&clusters).map(|(name, cluster)| test.machine(name, cluster).join())).await;
    let machines = running_machines(&test).await;

    // The frozen replica will wake believing that both are overdue to leave, and its watches will not say otherwise.
    let close = in_seconds(12);
    for name in shards.keys() {
        test.reschedule(name, timetable::closing_at(close)).await;
        test.wait_joined(name).await;
    }
    proxy.silence_watches();
    frozen.signal(Signal::Stop);
    assert!(Timestamp::now() < close, "the machine that runs this test is too slow for it");
    join_all(shards.keys().map(|name| test.reschedule(name, timetable::open()))).await;
    let other = test.replica().await;
    test.wait_shares(2, &[&other]).await;
    sleep_until(close).await;

    let thawed = Timestamp::now();
    frozen.signal(Signal::Cont);
    test.wait_shares(2, &[&frozen, &other]).await;
    for name in shards.keys() {
        test.scheduled().patch_spec(name, json!({"priority": 7})).await;
        test.wait_joined(name).await;
    }
    assert_only_holders_wrote(&test, &shards);
    assert_none("written to a cluster", &clusters[0].audit().matching(|it| it.is_write() && it.received > thawed));
    assert_eq!(running_machines(&test).await, machines);
}

#[tokio::test]
async fn a_replica_restarted_within_its_lease_period_gets_work_again_needs_audit() {
    let (test, cluster, first) = Test::serving().await;
    test.wait_shares(2, &[&first]).await;
    first.kill().await;
    let killed = Timestamp::now();
    let second = test.replica_with().name(&first.name).start().await;
    test.machine("m", &cluster).join().await;
    test.wait_shares(2, &[&second]).await;

    let renewals = test.audit().matching(|it| it.name.starts_with("rota-member-r") && it.received < killed);
    let last = renewals.iter().rfind(|renewal| renewal.succeeded()).expect("it had renewed");
    let taken: Vec<_> = claims(&test).into_iter().filter(|claim| claim.received > killed).collect();
    assert_eq!(taken.len(), 2);
    assert!(taken[0].received >= last.received + LEASE, "{last}, then {}", taken[0]);
}

#[tokio::test]
async fn replicas_started_one_by_one_end_up_balanced_and_then_only_renew_needs_audit() {
    let test = Test::start().await;
    let mut replicas = Vec::new();
    for _ in 0..4 {
        replicas.push(test.replica_with().shards(8).start().await);
        test.wait_shares(8, &replicas.iter().collect::<Vec<_>>()).await;
    }
    // The last of the claims and their retries may still be arriving.
    let at_rest = async || {
        let span = in_seconds(0)..in_seconds(4);
        sleep_until(span.end + SignedDuration::from_secs(1)).await;
        let writes = test.audit().matching(|request| request.is_write() && span.contains(&request.received));
        let only_renewals = writes.iter().all(|write| write.name.starts_with(&format!("rota-member-{}-", write.user)));
        (only_renewals && (12..=20).contains(&writes.len())).then_some(())
    };
    eventually("four seconds with a renewal a second from each, and no other write", at_rest).await;
}

#[tokio::test]
async fn a_rolling_restart_misses_no_boundary_needs_audit() {
    let test = Test::start().await;
    let start = async || test.replica_with().shards(3).start().await;
    let mut replicas = vec![start().await, start().await, start().await];
    let clusters = test.cluster_per_shard(3).await;
    let name = |kind: &str, number: usize| format!("{kind}{number}");
    join_all((0..6).map(async |n| test.machine(&name("out", n), &clusters[n % 3]).join().await)).await;

    let first = in_seconds(4);
    let due = |number: usize| first + SignedDuration::from_secs(number as i64);
    let mut shards = BTreeMap::new();
    for n in 0..6 {
        test.machine(&name("in", n), &clusters[n % 3]).schedule(timetable::opening_at(due(n))).create().await;
        test.reschedule(&name("out", n), timetable::closing_at(due(n))).await;
        shards.extend(["in", "out"].map(|kind| (name(kind, n), n as u16 % 3)));
    }
    sleep_until(first - SignedDuration::from_secs(1)).await;
    let mut restarts = 0;
    while restarts < 3 || Timestamp::now() < due(6) {
        replicas.push(start().await);
        assert!(replicas.remove(0).stop().await.success());
        test.wait_shares(3, &replicas.iter().collect::<Vec<_>>()).await;
        restarts += 1;
    }

    for n in 0..6 {
        for (verb, name) in [(Verb::Create, name("in", n)), (Verb::Delete, name("out", n))] {
            let late = lateness(&test, verb, &name, due(n)).await;
            assert!(!late.is_negative(), "{name} was {late:#} late");
        }
        test.wait_joined(&name("in", n)).await;
        test.wait_phase(&name("out", n), "Inactive").await;
        assert_eq!(done_to_machine(&test, Verb::Create, &name("in", n)).len(), 1);
    }
    assert_only_holders_wrote(&test, &shards);
    let voids = test.audit().matching(|it| {
        it.is(Verb::Update, "leases")
            && it.name.starts_with("rota-member-")
            && !it.name.starts_with(&format!("rota-member-{}-", it.user))
    });
    assert_none("a replica was waited out, where it should have handed over", &voids);
}

#[tokio::test]
async fn a_new_shard_count_waits_for_every_replica_and_moves_no_machine() {
    let test = Test::start().await;
    let start = async |count| test.replica_with().shards(count).start().await;
    let mut old = [start(2).await, start(2).await];
    let names = ["a", "b", "c", "d", "e", "f"];
    let clusters = join_all(names.map(|name| test.cluster(name))).await;
    join_all(clusters.iter().map(|cluster| test.machine(&cluster.name, cluster).join())).await;
    let machines = running_machines(&test).await;

    for (round, (from, to)) in [(2, 7), (7, 3)].into_iter().enumerate() {
        let new = [start(to).await, start(to).await];
        old[0].stop().await;
        test.wait_shares(from, &[&old[1], &new[0], &new[1]]).await;
        old[1].stop().await;
        let shares = test.wait_shares(to, &[&new[0], &new[1]]).await;

        for name in names {
            test.scheduled().patch_spec(name, json!({"priority": round + 1})).await;
            test.wait_joined(name).await;
            let served = |record: &Object| {
                let (replica, shard) = (record.text("/status/replica"), &record["status"]["shard"]);
                shares.iter().any(|(name, shards)| replica.starts_with(name) && shards.iter().any(|s| shard == s))
            };
            let shard =
                test.workload_clusters().wait(name, "to be served", served).await["status"]["shard"].to_string();
            for objects in [test.scheduled(), test.machines()] {
                objects.wait(name, "to bear its new shard", |it| it.label(SHARD) == Some(&shard)).await;
            }
        }
        assert_eq!(running_machines(&test).await, machines);
        old = new;
    }
    for name in names {
        test.scheduled().patch_spec(name, json!({"killSwitch": true})).await;
    }
    test.machines().wait_all("to go", |machines| machines.is_empty()).await;
}

#[tokio::test]
async fn deleted_leases_are_made_again_and_waited_out_needs_audit() {
    let (test, cluster, first) = Test::serving().await;
    let second = test.replica().await;
    test.machine("m", &cluster).join().await;
    let machines = running_machines(&test).await;
    test.wait_shares(2, &[&first, &second]).await;
    let holders = async || -> Vec<_> {
        test.leases().list().await.iter().map(|lease| lease.text("/spec/holderIdentity").to_owned()).collect()
    };
    let before = holders().await;

    test.leases().delete("rota-shard-0-of-2").await;
    test.leases().delete("rota-shard-1-of-2").await;
    test.wait_shares(2, &[&first, &second]).await;
    assert_eq!(holders().await, before);

    // The frozen replica cannot learn of the deletion, and the newcomer finds no trace of it.
    first.signal(Signal::Stop);
    tokio::time::sleep(Duration::from_millis(100)).await;
    let deleted = Timestamp::now();
    test.leases().try_delete_all().await.unwrap();
    let third = test.replica().await;
    first.signal(Signal::Cont);
    test.wait_shares(2, &[&first, &second, &third]).await;

    let early = |claim: &Request| (deleted..deleted + LEASE).contains(&claim.received) && claim.user != second.name;
    assert_none("claimed too soon", &claims(&test).into_iter().filter(early).collect::<Vec<_>>());
    for lease in test.leases().list().await {
        assert!(leases::holder(&lease).is_some() && !before.iter().any(|old| lease["spec"]["holderIdentity"] == *old));
    }
    test.scheduled().patch_spec("m", json!({"priority": 7})).await;
    test.wait_joined("m").await;
    assert_eq!(running_machines(&test).await, machines);
}
