//! The management cluster's API server goes away, or is overloaded.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Cluster, Replica, Test,
    audit::Verb,
    eventually_within,
    proxy::Proxy,
    timetable::{self, in_seconds},
};

use super::{assert_none, done_to_machine, running_machines, sleep_until};

const STAYING: [&str; 3] = ["stays0", "stays1", "stays2"];

/// Machines that are to stay, and one each that is due in, due out and reclaimed while the trouble lasts.
struct Fleet {
    clusters: Vec<Cluster>,
    due: Timestamp,
    staying: BTreeMap<String, String>,
}

impl Fleet {
    async fn start(test: &Test) -> Self {
        let clusters = test.cluster_per_shard(2).await;
        let names = STAYING.into_iter().chain(["leaves", "reclaimed"]).enumerate();
        join_all(names.map(|(index, name)| test.machine(name, &clusters[index % 2]).join())).await;
        let due = in_seconds(8);
        test.machine("joins", &clusters[0]).schedule(timetable::opening_at(due)).create().await;
        test.reschedule("leaves", timetable::closing_at(due)).await;
        let mut staying = running_machines(test).await;
        staying.retain(|name, _| STAYING.contains(&name.as_str()));
        Self { clusters, due, staying }
    }

    async fn reclaim_when_due(&self) {
        sleep_until(self.due).await;
        self.clusters[0].reclaim(&self.clusters[0].node_name("reclaimed")).await;
    }

    async fn assert_caught_up(&self, test: &Test, replicas: &[&Replica]) {
        test.wait_joined("joins").await;
        test.wait_phase("leaves", "Inactive").await;
        test.machines().wait_gone("reclaimed").await;
        test.wait_shares(2, replicas).await;
        join_all(STAYING.map(|name| test.wait_joined(name))).await;

        let mut running = running_machines(test).await;
        assert!(running.remove("joins").is_some());
        assert_eq!(running, self.staying);
        assert_eq!(done_to_machine(test, Verb::Create, "joins").len(), 1);
        let touched = self.clusters[0].audit().matching(|it| it.is_write() && it.name.contains("-stays"));
        assert_none("written to a healthy machine's Node", &touched);
        assert!(replicas.iter().all(|replica| replica.status().is_none()), "a replica has ended");
    }
}

#[tokio::test]
async fn after_a_minute_without_the_api_server_all_is_caught_up_needs_audit_needs_servers() {
    let test = Test::private(&[]).await;
    let (first, second) = (test.replica().await, test.replica().await);
    let fleet = Fleet::start(&test).await;
    test.wait_shares(2, &[&first, &second]).await;
    let leases = test.leases().names().await;

    test.server.stop();
    let stopped = Timestamp::now();
    fleet.reclaim_when_due().await;
    sleep_until(stopped + SignedDuration::from_secs(60)).await;
    assert_eq!(first.get("/healthz").await.0, 200, "a restart would cure nothing");
    test.server.restart().await;

    fleet.assert_caught_up(&test, &[&first, &second]).await;
    assert_eq!(test.leases().names().await, leases, "no replica was taken for dead");
}

#[tokio::test]
async fn work_goes_on_while_most_requests_are_answered_with_429_needs_audit_needs_servers() {
    let test = Test::start().await;
    let proxy = Proxy::start(&test.server).await;
    let start = async || test.replica_with().via(&proxy.url).start().await;
    let (first, second) = (start().await, start().await);
    let fleet = Fleet::start(&test).await;

    proxy.throttle(0.7);
    // One replica has to start, and to take shards over, in the thick of it.
    let (third, _, ()) =
        tokio::join!(test.replica_with().via(&proxy.url).spawn(), second.stop(), fleet.reclaim_when_due());
    let reclaimed = async || (!running_machines(&test).await.contains_key("reclaimed")).then_some(());
    eventually_within(Duration::from_secs(120), "the reclaim to get through", reclaimed).await;
    eventually_within(Duration::from_secs(120), "the new replica to be ready", async || {
        (third.get("/readyz").await.0 == 200).then_some(())
    })
    .await;
    proxy.heal();
    fleet.assert_caught_up(&test, &[&first, &third]).await;
    assert!(first.metrics().await.sum("rota_requests_total", &[("code", "429")]) > Some(10.0));
}
