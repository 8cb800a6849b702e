//! A thousand machines with pods on them close at one boundary.

use std::time::Duration;

use rota_e2e::{
    Cluster, Objects, Test,
    audit::{Request, Verb},
    json, kind, timetable,
};

use super::{Options, contender, load, ratio};
use crate::figure;

const PODS: usize = 10;

pub(crate) async fn run(options: &Options) {
    let count = options.sized(1000);
    figure::heading(
        "Closing",
        &format!("{count} machines in one cluster close at once, with {PODS} pods each that end at once"),
    );
    let t = Test::private(&[]).await;
    let (east, replica) = tokio::join!(t.cluster("east"), contender::rota(&t));
    t.stand_in.stop();
    let schedules = t.objects(kind::SCHEDULE);
    schedules.create(json!({"metadata": {"name": "desk"}, "spec": timetable::open()})).await;
    let shared = json!({"ref": {"name": "desk"}});
    load::each(count, async |n| t.machine(&format!("m{n}"), &east).schedule(shared.clone()).create().await).await;
    load::until("every Machine", async || t.machines().count().await == count).await;
    load::each(count, async |number| {
        let name = format!("m{number}");
        t.machines().patch_status(&name, json!({"nodeRef": {"name": loaded_node(&east, &name).await}})).await
    })
    .await;
    let replica = [replica];
    let steps = async |step| contender::total(&replica, "rota_steps_total", &[("step", step), ("result", "ok")]).await;
    load::until("every Node to be recorded", async || steps("Claim").await >= count).await;
    load::until("the statuses", async || contender::total(&replica, "rota_steps_queued", &[]).await == 0).await;

    let closes = timetable::in_seconds(15);
    let windows = timetable::closing_at(closes)["windows"].clone();
    schedules.patch_spec("desk", json!({"daysOfWeek": null, "windows": windows})).await;
    load::sleep_until(closes).await;
    load::until("every deletion", async || steps("Remove").await >= count).await;
    let memory = contender::peak_memory(&replica[0]);
    replica[0].stop().await;
    assert_eq!(east.pods().count().await, 0, "every pod was evicted");
    let requests = t.audit().requests();
    let deletes = requests.iter().filter(|it| it.is(Verb::Delete, "machines")).map(|it| it.answered);
    let took = load::span(closes, deletes.max().expect("Machines were deleted"));

    let bare = bare(&t, &east, &requests, count).await;
    figure::value("a bare client's cordons, evictions, deletes", &format!("{bare:.1?}"), None);
    ratio("last Machine deleted", &format!("{took:.1?}"), (took.div_duration_f64(bare), "that"), 1.5);
    figure::value("peak memory", &format!("{memory:.0} MiB"), None);
}

/// Adds a Node with its pods, and gives its name.
async fn loaded_node(cluster: &Cluster, host: &str) -> String {
    let node = cluster.add_node(host).await.name().to_owned();
    for number in 0..PODS {
        let instant = json!({"spec": {"terminationGracePeriodSeconds": 0}});
        cluster.pod(&format!("{host}-{number}"), &node).with(instant).create().await;
    }
    node
}

/// The same writes, by a client that knows every pod's name beforehand.
async fn bare(t: &Test, cluster: &Cluster, sent: &[Request], count: usize) -> Duration {
    load::floor(t, sent, count).await;
    load::each(count, async |number| loaded_node(cluster, &format!("bare-{number}")).await).await;
    let ([machines], client) = (load::bare_client(t, [t.capi.machine()]).await, cluster.kubeconfig.client().await);
    let (nodes, pods) = (Objects::all(&client, kind::NODE), Objects::within(&client, kind::POD, &t.namespace));
    let cordon = json!({"unschedulable": true});
    let cordons =
        load::each(count, async |n| nodes.patch_spec(&cluster.node_name(&format!("bare-{n}")), cordon.clone()).await);
    let drains = load::each(count, async |number| {
        for pod in (0..PODS).map(|pod| format!("bare-{number}-{pod}")) {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
            pods.try_post(&pod, "eviction", eviction).await.expect("evict a pod");
        }
        machines.delete(&format!("bare-{number}")).await;
    });
    cordons.await + drains.await
}
