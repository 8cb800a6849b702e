//! Placements, under the roles that rota ships for them. A cluster's server stands for its workload, so `east` and
//! `west` are on different ones.

mod capacity;
mod rules;

use rota_e2e::{
    Cluster, Object, Objects, ReplicaBuilder, Test, Value, fleet::Member, install, json, kind, stand_in::Workload,
};

/// A test whose replicas may serve placements, with the clusters `east` and `west`.
async fn start() -> (Test, Cluster, Cluster) {
    let (t, second) = tokio::join!(Test::start(), Member::Workload2.server());
    let granted = install::grant(&t.client, "placements.yaml", &t.namespace, &t.namespace);
    let (east, west, ()) = tokio::join!(t.cluster("east"), t.cluster_on("west", second), granted);
    (t, east, west)
}

/// A replica with short cool-downs.
fn replica(t: &Test) -> ReplicaBuilder<'_> {
    t.replica_with().args(&[
        "--placements",
        "--placement-add-cooldown=0s",
        "--placement-scale-in-cooldown=2s",
        "--placement-removal-delay=2s",
        "--placement-health-delay=1s",
    ])
}

fn placements(t: &Test) -> Objects {
    t.objects(kind::PLACEMENT)
}

fn named(clusters: &str) -> Value {
    json!([{"type": "cluster-list", "arguments": {"clusters": clusters}}])
}

/// Creates the placement `web`, which keeps one cluster with room for the workload of that name.
async fn place(t: &Test, clusters: &str) {
    // One that is still to be discovered would be passed over.
    for cluster in clusters.split(',') {
        t.workload_clusters().wait(cluster, "to be connected", |it| it.holds("Ready")).await;
    }
    let autoscale = json!({"minClustersBelowCapacityCeiling": 1, "workloadDetails": Workload::details("web")});
    let spec = json!({"rules": named(clusters), "scaling": {"autoscaleForCapacity": autoscale}});
    placements(t).create(json!({"metadata": {"name": "web"}, "spec": spec})).await;
}

/// Such as `east west:SCALING_IN`.
fn list(placement: &Object) -> String {
    let entry = |entry: &Value| format!("{}:{}", entry["name"], entry["state"]).replace('"', "").replace(":ACTIVE", "");
    placement.items("/status/clusters").iter().map(entry).collect::<Vec<_>>().join(" ")
}

async fn wait_list(t: &Test, wanted: &str) -> Object {
    placements(t).wait("web", &format!("to list {wanted}"), |it| it.is_observed() && list(it) == wanted).await
}

/// Waits until the workload has been seen with this load in so many clusters.
async fn wait_load(t: &Test, load: &str, clusters: usize) -> Object {
    let seen = |it: &Object| it.items("/status/observations").iter().filter(|seen| seen["load"] == load).count();
    placements(t).wait("web", &format!("to see {load}"), |it| seen(it) == clusters).await
}
