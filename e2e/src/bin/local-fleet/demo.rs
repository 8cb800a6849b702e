//! A dozen machines on a two-minute timetable, with a reclaim and a crash along the way.

use std::{pin::pin, time::Duration};

use futures::{StreamExt, future::join_all};
use jiff::Timestamp;
use rota_e2e::{Change, Cluster, Object, Replica, Test, Value, fleet::Member, json, kind, rota_binary, servers};

use crate::narrator::{self, Narrator};

const SHARDS: u16 = 6;
/// The desks join this long before their minute, which leaves time for the reclaim and the crash before the close.
const LEAD: Duration = Duration::from_secs(25);
const DESKS: [&str; 8] = ["desk-1", "desk-2", "desk-3", "desk-4", "desk-5", "desk-6", "desk-7", "desk-8"];

pub(crate) async fn run() {
    let narrator = Narrator::start();
    println!("Starting etcd, a management API server and two workload API servers, on loopback.");
    println!("They and rota are real. Cluster API, the hosts and their kubelets are played by a stand-in.");
    let (t, second) = tokio::join!(Test::start(), Member::Workload2.server());

    narrator.announce("Starting three replicas of rota, and adding three clusters by creating kubeconfig Secrets.");
    let mut replicas = Vec::new();
    for _ in 0..3 {
        replicas.push(t.replica_with().shards(SHARDS).start().await);
    }
    t.wait_shares(SHARDS, &replicas.iter().collect::<Vec<_>>()).await;
    narrator.follow(&t.workload_clusters(), narrator::cluster);
    narrator.follow(&t.scheduled(), narrator::machine);
    let (batch, ci) = (t.cluster("batch").await, t.cluster("ci").await);
    let training = t.cluster_on("training", second).await;
    for cluster in [&batch, &training] {
        narrator.follow(&cluster.nodes(), narrator::node);
        narrator.follow(&cluster.pods(), narrator::pod);
        tokio::spawn(give_work(cluster.clone()));
    }
    t.workload_clusters().wait_all("to be served", |all| all.iter().filter(|it| it.holds("Ready")).count() == 3).await;
    narrator.announce(&directions(&t, &batch));

    narrator.announce(
        "Creating twelve ScheduledMachines. A day here lasts two minutes: eight desks serve batch by night, one GPU \
         server\nserves batch by night and training by day, and two runners are always in ci. Each Node gets a pod.",
    );
    let dawn = create_machines(&t, [&batch, &ci, &training]).await;
    join_all(DESKS.map(|desk| t.wait_joined(desk))).await;
    batch.pods().wait_all("to run", |all| all.iter().filter(|pod| pod.holds("Ready")).count() > DESKS.len()).await;

    narrator.announce("The owner of desk-8 is back early, and its Node gets the reclaim annotation.");
    batch.reclaim(&batch.node_name("desk-8")).await;
    t.wait_phase("desk-8", "Disabled").await;

    crash(&t, &narrator, &batch, replicas.iter().collect()).await;

    let left = dawn.duration_since(Timestamp::now()).as_secs().max(0);
    narrator.announce(&format!("The night ends in {left} s. A disruption budget will guard the pod on desk-1."));
    let scheduled = t.scheduled();
    tokio::time::sleep(Duration::from_secs(left.unsigned_abs())).await;
    scheduled
        .wait_all("to leave", |all| all.iter().all(|it| !DESKS.contains(&it.name()) || it.phase() == "Inactive"))
        .await;

    narrator.announce("That is the whole cycle. It repeats every two minutes until you press Ctrl-C.");
    narrator.announce(&format!("{}\n", directions(&t, &batch)));
    std::future::pending().await
}

fn directions(t: &Test, cluster: &Cluster) -> String {
    let file = t.folder.join("workload.kubeconfig");
    cluster.server().admin.clone().with_namespace(&t.namespace).write(&file);
    let folder = |program: std::path::PathBuf| program.with_file_name("").display().to_string();
    [
        "To look around, in another terminal:".to_owned(),
        format!("  export KUBECONFIG={}", t.kubeconfig_file().display()),
        format!("  export PATH={}:{}:$PATH", folder(rota_binary()), folder(servers::binary("kubectl"))),
        "  kubectl get scheduledmachines,workloadclusters".to_owned(),
        "  rota status".to_owned(),
        format!("  kubectl --kubeconfig {} get nodes,pods", file.display()),
    ]
    .join("\n")
}

/// Gives the end of the first night.
async fn create_machines(t: &Test, [batch, ci, training]: [&Cluster; 3]) -> Timestamp {
    let minute = (Timestamp::now() + LEAD).as_second() / 60;
    let every_other = |minute: i64, duration: &str| -> Value {
        json!({"windows": [{"cron": format!("{}-59/2 * * * *", minute % 2), "duration": duration}]})
    };
    let mut night = every_other(minute, "1m");
    night["leadTime"] = format!("{}s", LEAD.as_secs()).into();
    t.objects(kind::SCHEDULE).create(json!({"metadata": {"name": "night"}, "spec": night})).await;
    let (night, day) = (json!({"ref": {"name": "night"}}), every_other(minute + 1, "30s"));

    let desks = DESKS.map(|desk| t.machine(desk, batch).schedule(night.clone()).taints(&["desk=lent:NoSchedule"]));
    let others = [
        t.machine("gpu-night", batch).host("gpu").schedule(night).taints(&["gpu:NoSchedule"]),
        t.machine("gpu-day", training).host("gpu").schedule(day).taints(&["gpu:NoSchedule"]),
        t.machine("runner-1", ci),
        t.machine("runner-2", ci),
    ];
    t.stand_in.set_default(|it| [it.provision, it.ready, it.teardown] = [Duration::from_millis(1500); 3]);
    join_all(desks.into_iter().chain(others).map(|machine| machine.timeouts("2s", "4s").create())).await;
    batch.budget("desk-1", 1).await;
    Timestamp::from_second((minute + 1) * 60).expect("a time near the present")
}

/// Kills the replica that serves `cluster`, and shows where its shards go.
async fn crash(t: &Test, narrator: &Narrator, cluster: &Cluster, mut replicas: Vec<&Replica>) {
    let (before, shard) = (t.wait_shares(SHARDS, &replicas).await, t.shard_of(cluster).await);
    let index = replicas.iter().position(|it| before[&it.name].contains(&shard)).expect("every shard is held");
    let victim = replicas.remove(index);
    let show = |shares: &rota_e2e::leases::Shares| {
        shares.iter().map(|(replica, shards)| format!("{replica} {shards:?}")).collect::<Vec<_>>().join(", ")
    };
    narrator.announce(&format!("Killing replica {} with SIGKILL. The shards are now: {}.", victim.name, show(&before)));
    let start = std::time::Instant::now();
    victim.kill().await;
    let after = t.wait_shares(SHARDS, &replicas).await;
    let took = start.elapsed().as_secs_f64();
    let moved = |record: &Object| !record.text("/status/replica").starts_with(&victim.name);
    t.workload_clusters().wait_all("to move", |all| all.iter().all(|record| moved(record))).await;
    narrator.announce(&format!("After {took:.1} s the shards are: {}.", show(&after)));
}

/// Plays the scheduler: puts a pod on each Node of a workload server that turns Ready.
async fn give_work(cluster: Cluster) {
    let (mut changes, mut served) = (pin!(cluster.nodes().watch()), std::collections::HashSet::new());
    while let Some(change) = changes.next().await {
        let Change::Applied(node) = change else { continue };
        let Some(machine) = node.annotation("cluster.x-k8s.io/machine") else { continue };
        if node.holds("Ready") && served.insert(node.uid().to_owned()) {
            let name = format!("work-on-{machine}");
            // A pod that its budget kept on the last Node has gone down with it.
            cluster.pods().delete_with(&name, json!({"gracePeriodSeconds": 0})).await;
            cluster.pod(&name, node.name()).label("app", machine).create().await;
        }
    }
}
