//! What Node heartbeats and other people's Secrets cost.

use std::time::Duration;

use jiff::Timestamp;
use rota_e2e::{Cluster, Replica, Test, audit::Verb, json, kind};

use super::{Options, contender, load};
use crate::figure;

const NODES: usize = 200;

pub(crate) async fn run(options: &Options) {
    let count = options.sized(10_000);
    figure::heading("Noise", &format!("{count} status updates of {NODES} lent Nodes, then {count} Secrets of 8 KiB"));
    let t = Test::private(&[]).await;
    let (east, replica) = tokio::join!(t.cluster("east"), contender::rota(&t));
    let nodes =
        futures::future::join_all((0..NODES).map(|number| t.machine(&format!("m{number}"), &east).join())).await;
    t.stand_in.stop();
    load::until_quiet(&t).await;

    // A kubelet's status is mostly its list of images.
    let images: Vec<_> = (0..50).map(|n| json!({"names": [format!("example.invalid/image@sha256:{n:064}")]})).collect();
    let beat = async |number: usize| {
        let beaten = Timestamp::UNIX_EPOCH + Duration::from_secs(number as u64);
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": beaten});
        east.nodes().patch_status(&nodes[number % NODES], json!({"conditions": [ready], "images": images})).await
    };
    cost("a heartbeat", (&t, &east, &replica), count, beat).await;
    let secret = async |number| {
        let secret =
            json!({"metadata": {"name": format!("other-{number}")}, "stringData": {"key": "x".repeat(8 << 10)}});
        t.objects(kind::SECRET).create(secret).await
    };
    cost("a Secret", (&t, &east, &replica), count, secret).await;
}

async fn cost<T>(
    name: &str,
    (t, cluster, replica): (&Test, &Cluster, &Replica),
    count: usize,
    write: impl AsyncFn(usize) -> T,
) {
    let (start, cpu, memory) = (Timestamp::now(), contender::cpu(replica), contender::peak_memory(replica));
    load::each(count, write).await;
    let (cpu, memory) = (contender::cpu(replica) - cpu, contender::peak_memory(replica) - memory);
    let logs = [t.audit(), cluster.audit()];
    let caused = logs.iter().flat_map(|log| log.matching(|it| it.received > start && it.verb != Verb::Watch));
    let caused = caused.filter(|it| !matches!(&*it.resource, "leases" | "")).count();
    let measured = format!("{:.0?} each, {memory:.1} MiB in all, {caused} requests", cpu / count as u32);
    figure::value(name, &measured, Some(("no requests", caused == 0)));
}
