//! Workload clusters that hang.

use std::time::Duration;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Cluster, Test,
    audit::Verb,
    eventually_within,
    proxy::{Call, Proxy, Verdict},
    timetable::{self, in_seconds},
};

use super::{lateness, proxied_cluster, running_machines, wait_reachable};

/// The shortest of rota's deadlines. A healthy cluster that queued behind a hung one would be this much later.
const HELD_UP: SignedDuration = SignedDuration::from_secs(5);

fn hang_lists(call: &Call<'_>) -> Verdict {
    if call.concerns("nodes") || call.concerns("pods") { Verdict::Hang } else { Verdict::Pass }
}

#[tokio::test]
async fn hung_clusters_hold_up_no_other_and_recover_by_themselves_needs_audit_needs_servers() {
    let test = Test::start().await;
    // With one shard, all of them share whatever there is to share.
    let _replica = test.replica_with().shards(1).start().await;
    let healthy = join_all((0..12).map(async |number| test.cluster(&format!("fine{number}")).await)).await;
    let mid_watch = proxied_cluster(&test, "mid-watch", |_| {}).await;
    let joining = healthy.iter().chain([&mid_watch.0]).map(|cluster| test.machine(&cluster.name, cluster).join());
    let began = Timestamp::now();
    join_all(joining).await;
    // How long this much work takes here and now, with nothing hung.
    let usual = Timestamp::now().duration_since(began);
    let doomed: Vec<_> = (0..8).map(|number| format!("doomed{number}")).collect();
    join_all(doomed.iter().map(|name| test.machine(name, &mid_watch.0).timeouts("5m", "5m").join())).await;

    let at_connect = proxied_cluster(&test, "at-connect", Proxy::ignore_connections).await;
    let at_list = proxied_cluster(&test, "at-list", |proxy| proxy.rule(hang_lists)).await;
    for (cluster, _) in [&at_connect, &at_list] {
        test.machine(&cluster.name, cluster).create().await;
    }
    mid_watch.1.ignore_connections();
    mid_watch.1.silence_connections();
    // Each of these starts requests that hang.
    join_all(doomed.iter().map(|name| test.reschedule(name, timetable::closed()))).await;
    mid_watch.0.reclaim(&mid_watch.0.node_name("mid-watch")).await;

    let due = in_seconds(2);
    let served = async |(index, cluster): (usize, &Cluster)| {
        let late = if index % 2 == 0 {
            let asked = Timestamp::now();
            cluster.reclaim(&cluster.node_name(&cluster.name)).await;
            test.machines().wait_gone(&cluster.name).await;
            lateness(&test, Verb::Delete, &cluster.name, asked).await
        } else {
            let name = format!("{}-new", cluster.name);
            test.machine(&name, cluster).schedule(timetable::opening_at(due)).join().await;
            lateness(&test, Verb::Create, &name, due).await
        };
        assert!(late < usual + HELD_UP, "{} was served {late:#} late", cluster.name);
    };
    join_all(healthy.iter().enumerate().map(served)).await;

    let hung = [&at_connect, &at_list, &mid_watch];
    join_all(hung.map(|(cluster, _)| wait_reachable(&test, cluster, false))).await;
    let running = running_machines(&test).await;
    assert!(doomed.iter().all(|name| running.contains_key(name)), "removed undrained before the deadline");

    hung.iter().for_each(|(_, proxy)| proxy.heal());
    join_all(hung.map(|(cluster, _)| wait_reachable(&test, cluster, true))).await;
    join_all(["at-connect", "at-list"].map(|name| test.wait_joined(name))).await;
    join_all(doomed.iter().map(|name| test.wait_phase(name, "Inactive"))).await;
    test.machines().wait_gone("mid-watch").await;
}

#[tokio::test]
async fn a_watch_that_stalls_on_a_live_connection_is_replaced_needs_servers() {
    let test = Test::start().await;
    let ((cluster, proxy), _replica) = tokio::join!(proxied_cluster(&test, "east", |_| {}), test.replica());
    let node = test.machine("m", &cluster).join().await;

    proxy.silence_watches();
    cluster.reclaim(&node).await;
    // An API server sends a bookmark every minute, so no shorter silence proves anything.
    let removed = async || running_machines(&test).await.is_empty().then_some(());
    eventually_within(Duration::from_secs(100), "the reclaim to be noticed", removed).await;
}
