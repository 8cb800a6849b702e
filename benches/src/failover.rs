//! From the end of a replica until all its clusters are served again.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use rota_e2e::{Replica, Signal, Test, audit::Verb, eventually, json};

use crate::figure::{self, Timings};

const SHARDS: u16 = 32;
const CLUSTERS: usize = 24;
const ROUNDS: usize = 3;

pub(crate) async fn run() {
    let method = format!(
        "3 replicas, {SHARDS} shards, {CLUSTERS} clusters; at the signal a kill switch is set in each of the replica's \
         clusters, and the last Machine's deletion is timed"
    );
    figure::heading("Failover", &method);
    let t = Test::start().await;
    let start = || t.replica_with().shards(SHARDS).start();
    let mut replicas = vec![start().await, start().await, start().await];
    let mut shards = Vec::new();
    for number in 0..CLUSTERS {
        let cluster = t.cluster(&format!("c{number}")).await;
        t.machine(&cluster.name, &cluster).create().await;
        shards.push((t.shard_of(&cluster).await, cluster.name));
    }

    let mut timings = [Timings::default(), Timings::default(), Timings::default()];
    for (signal, timings) in [None, Some(Signal::Term), Some(Signal::Kill)].into_iter().zip(&mut timings) {
        for _ in 0..ROUNDS {
            let shares = t.wait_shares(SHARDS, &replicas.iter().collect::<Vec<_>>()).await;
            until_serving(&replicas).await;
            t.scheduled()
                .wait_all("to be in", |all| all.iter().all(|it| it.is_observed() && it.holds("MachineReady")))
                .await;
            let theirs = shards.iter().filter(|(shard, _)| shares[&replicas[0].name].contains(shard));
            let names: Vec<_> = theirs.map(|(_, name)| name.as_str()).collect();
            let (from, to) =
                kill_switches(&t, &names, || signal.into_iter().for_each(|it| replicas[0].signal(it))).await;
            timings.add(from, to);
            if signal.is_some() {
                replicas.remove(0).exit().await;
                replicas.push(start().await);
            }
        }
    }
    let [undisturbed, terminated, killed] = timings;
    killed.print("all served again after SIGKILL", Some(Duration::from_millis(7500)));
    terminated.print("all served again after SIGTERM", Some(Duration::from_secs(1)));
    terminated.print_against("the same kill switches with no signal", &undisturbed);
}

async fn until_serving(replicas: &[Replica]) {
    eventually("every shard to be served", async || {
        let scrapes = join_all(replicas.iter().map(Replica::metrics)).await;
        let serving: f64 = scrapes.iter().filter_map(|metrics| metrics.sum("rota_shards_serving", &[])).sum();
        (serving == f64::from(SHARDS)).then_some(())
    })
    .await;
}

/// Calls `disturb`, sets the kill switches, and clears them again. Gives the start, and the last Machine's deletion.
async fn kill_switches(t: &Test, names: &[&str], disturb: impl FnOnce()) -> (Timestamp, Timestamp) {
    let scheduled = t.scheduled();
    let set = |on: bool| {
        join_all(names.iter().map(|name| scheduled.patch_spec(name, json!({"killSwitch": on}))).collect::<Vec<_>>())
    };
    let start = Timestamp::now();
    disturb();
    set(true).await;
    let out = |all: &[&rota_e2e::Object]| all.iter().filter(|it| it.phase() == "Terminated").count() == names.len();
    scheduled.wait_all("to be out", out).await;
    set(false).await;
    let deletes = t.audit().matching(|it| it.is(Verb::Delete, "machines") && it.succeeded() && it.received > start);
    (start, deletes.iter().map(|it| it.answered).max().expect("the replica had a cluster"))
}
