//! Twenty thousand machines in a thousand clusters on three replicas, and a tenth of that to show the growth.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rota_e2e::{Replica, Test, timetable};

use super::{Options, contender, load, ratio, within};
use crate::figure;

const MACHINES_PER_CLUSTER: usize = 20;

struct Measured {
    filled: Duration,
    cpu: Duration,
    /// The fullest replica's, and the same before any object existed.
    memory: f64,
    empty: f64,
}

pub(crate) async fn run(options: &Options) {
    let method = format!(
        "3 replicas; {MACHINES_PER_CLUSTER} machines a cluster, all in; one API server stands for every cluster"
    );
    figure::heading("Fleet", &method);
    let (small, large) = (measure(options.sized(2000)).await, measure(options.sized(20_000)).await);
    let grown = |it: &Measured| it.memory - it.empty;
    let growth = [
        ("time to fill", large.filled.div_duration_f64(small.filled)),
        ("processor time", large.cpu.div_duration_f64(small.cpu)),
        ("memory above an empty replica's", grown(&large) / grown(&small)),
    ];
    for (name, times) in growth {
        ratio(name, "for 10 times the work", (times, "as much"), 12.0);
    }
}

async fn measure(count: usize) -> Measured {
    let (t, clusters) = (Test::private(&[]).await, count / MACHINES_PER_CLUSTER);
    let east = t.cluster("east").await;
    t.stand_in.stop();
    let mut replicas = join_all([(); 3].map(|()| contender::rota(&t))).await;
    t.wait_shares(contender::SHARDS, &replicas.iter().collect::<Vec<_>>()).await;
    let (empty, holders) = (fullest(&replicas), holders(&t).await);

    let start = Instant::now();
    load::clusters(&t, &east, clusters).await;
    load::machines(&t, &east, count, clusters, &timetable::open()).await;
    load::until("every Machine", async || t.machines().count().await == count).await;
    let filled = start.elapsed();
    load::until_quiet(&t).await;
    let (memory, cpu) = (fullest(&replicas), replicas.iter().map(|replica| contender::cpu(replica)).sum::<Duration>());
    let name = |figure| format!("{count} machines: {figure}");
    figure::value(&name("filled in, with processor time"), &format!("{filled:.1?}, {cpu:.1?}"), None);
    figure::value(
        &name("most memory"),
        &format!("{memory:.0} MiB (empty: {empty:.0})"),
        Some(("150 MiB", memory <= 150.0)),
    );
    let lost = holders.iter().zip(self::holders(&t).await).filter(|(before, after)| *before != after).count();
    figure::value(&name("shards that changed hands"), &lost.to_string(), Some(("none", lost == 0)));

    let crashed = Instant::now();
    replicas.remove(0).kill().await;
    load::until("every cluster to be served", async || {
        contender::total(&replicas, "rota_shards_serving", &[]).await == usize::from(contender::SHARDS)
            && contender::total(&replicas, "rota_cluster_up", &[]).await > clusters
    })
    .await;
    within(&name("crash to all served"), crashed.elapsed(), Duration::from_secs(10));
    figure::value(&name("most memory on two replicas"), &format!("{:.0} MiB", fullest(&replicas)), None);
    Measured { filled, cpu, memory, empty }
}

fn fullest(replicas: &[Replica]) -> f64 {
    replicas.iter().map(|replica| contender::peak_memory(replica)).fold(0.0, f64::max)
}

/// A replica that loses its Lease takes a new identity, so any loss shows here.
async fn holders(t: &Test) -> Vec<String> {
    let leases = t.leases().list().await;
    let shards = leases.iter().filter(|lease| lease.name().contains("shard"));
    shards.map(|lease| lease.text("/spec/holderIdentity").to_owned()).collect()
}
