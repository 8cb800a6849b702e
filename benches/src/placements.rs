//! Many placements over many clusters: the writes at rest, and from a ceiling to the next cluster.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use rota_e2e::{
    Object, Test, Value, eventually, eventually_within, install, json, kind,
    stand_in::{Demand, Workload},
};

use crate::figure::{self, Timings};

const CLUSTERS: usize = 200;
const PLACEMENTS: usize = 500;
/// One placement in this many has no scaling, and lists every cluster.
const EVERYWHERE: usize = 10;
const CEILINGS: usize = 20;
const SPAN: Duration = Duration::from_secs(90);
const AT_ONCE: usize = 8;

fn name(number: usize) -> String {
    format!("w{number}")
}

fn is_scaled(number: &usize) -> bool {
    !number.is_multiple_of(EVERYWHERE)
}

fn placement(number: usize) -> Value {
    let mut spec = json!({"rules": [{"type": "all-clusters"}]});
    if is_scaled(&number) {
        let regex = format!("/c({}|{}|{})$", number % CLUSTERS, (number + 67) % CLUSTERS, (number + 133) % CLUSTERS);
        let details = Workload::details(&name(number));
        // All the clusters are one server, so a workload that is full in one is full in the next.
        let autoscale = json!({"minClustersBelowCapacityCeiling": 1, "maxClusters": 2, "workloadDetails": details});
        spec = json!({
            "rules": [{"type": "all-clusters"}, {"type": "cluster-name-regex", "arguments": {"regex": regex}}],
            "scaling": {"autoscaleForCapacity": autoscale},
        });
    }
    json!({"metadata": {"name": name(number)}, "spec": spec})
}

fn is_placed(placement: &Object) -> bool {
    placement.items("/status/clusters").len() == CLUSTERS || placement.text("/status/observations/0/load") == "Room"
}

pub(crate) async fn run() {
    let method = format!(
        "3 replicas, 32 shards, {PLACEMENTS} placements over {CLUSTERS} clusters on one server; audit logs for {SPAN:?}, \
         then {CEILINGS} ceilings in turn, each from the first write that scales the workload"
    );
    figure::heading("Placements", &method);
    let t = &Test::start().await;
    install::grant(&t.client, "placements.yaml", &t.namespace, &t.namespace).await;
    let start = || t.replica_with().shards(32).args(&["--placements"]).start();
    let replicas = [start().await, start().await, start().await];
    t.wait_shares(32, &replicas.each_ref()).await;
    let clusters = stream::iter(0..CLUSTERS).map(async |number| t.cluster(&format!("c{number}")).await);
    let cluster = &clusters.buffered(AT_ONCE).collect::<Vec<_>>().await[0];
    t.stand_in.stop();
    let ready = |all: &[&Object]| all.iter().filter(|it| it.holds("Ready")).count() == CLUSTERS;
    t.workload_clusters().wait_all("to be connected", ready).await;

    let scaled = || (0..PLACEMENTS).filter(is_scaled);
    let workloads = stream::iter(scaled()).map(async |number| Workload::deliver(cluster, &name(number)).await);
    let workloads: Vec<_> = workloads.buffered(AT_ONCE).collect().await;
    let placements = &t.objects(kind::PLACEMENT);
    stream::iter(0..PLACEMENTS).map(|number| placements.create(placement(number))).buffered(AT_ONCE).count().await;
    let placed = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        placements.list().await.iter().all(is_placed).then_some(())
    };
    eventually_within(Duration::from_secs(300), "every placement to be made", placed).await;

    let writes_since = |start: Timestamp| {
        [t.audit(), cluster.audit()].iter().flat_map(|log| log.writes()).filter(|it| it.received > start).count()
    };
    let quiet = async || (writes_since(Timestamp::now() - Duration::from_secs(3)) == 0).then_some(());
    eventually("three quiet seconds", quiet).await;
    let start = Timestamp::now();
    tokio::time::sleep(SPAN).await;
    let writes = writes_since(start);
    figure::value("writes at rest, but for Leases", &writes.to_string(), Some(("none", writes == 0)));

    let (mut added, mut bare) = (Timings::default(), Timings::default());
    let bare_name = name(PLACEMENTS - 1);
    for (number, workload) in scaled().zip(&workloads).take(CEILINGS) {
        let (name, start) = (name(number), Timestamp::now());
        let grown = placements.wait(&name, "to grow", |it| it.items("/status/clusters").len() == 2);
        let (grown, ()) = tokio::join!(grown, workload.meet(Demand::TooMuch));
        added.add(start, Timestamp::now());
        placements.wait(&name, "to settle", |it| it.items("/status/observations").len() == 2).await;

        // The same three writes to a workload, and two to a status, with nobody watching for them.
        let start = Timestamp::now();
        workloads[CEILINGS].meet(Demand::Pods(2 + (number % 2) as u32)).await;
        for field in ["lastAdditionTime", "lastClusterRemovalTime"] {
            placements.patch_status(&bare_name, json!({field: Timestamp::now()})).await;
        }
        bare.add(start, Timestamp::now());
        assert_eq!(grown.text("/status/clusters/1/state"), "ACTIVE");
    }
    added.print("ceiling to next cluster listed", Some(Duration::from_secs(1)));
    added.print_against("a bare client's five writes", &bare);
}
