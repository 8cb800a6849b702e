//! A controller under measurement: rota or 5-Spot.

use std::{fs, path::Path, time::Duration};

use rota_e2e::{
    Objects, Replica, Test, install, json, kind,
    process::{Process, guarded},
};

/// The kernel counts processor time in these.
const TICK: Duration = Duration::from_millis(10);

pub(super) const SHARDS: u16 = 32;

/// A replica with the default settings.
pub(super) async fn rota(t: &Test) -> Replica {
    t.replica_with().shards(SHARDS).watching(&[]).start().await
}

/// Starts 5-Spot as a service account, which is throttled like rota's.
pub(super) async fn five_spot(t: &Test, binary: &Path) -> Process {
    let devices = fs::read_to_string("/proc/net/dev").expect("read the network devices");
    let outward = devices.lines().skip(2).any(|line| !line.trim_start().starts_with("lo:"));
    assert!(!outward, "5-Spot listens on all addresses; `make bench FIVE_SPOT=...` gives it a network namespace");
    let binding = json!({
        "metadata": {"name": "five-spot"},
        "roleRef": {"apiGroup": kind::ROLE.group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": t.namespace, "name": "five-spot"}],
    });
    Objects::all(&t.client, kind::CLUSTER_ROLE_BINDING).apply(binding).await;
    let file = t.folder.join("five-spot.kubeconfig");
    install::service_account(&t.client, &t.server.admin, &t.namespace, "five-spot").await.write(&file);
    // It exits if its first list fails, as one may while the server is still setting up that kind's cache.
    t.scheduled().count().await;
    let mut command = guarded(binary);
    command.env("KUBECONFIG", file).env_remove("HTTPS_PROXY").env_remove("https_proxy");
    Process::spawn(&mut command, &t.folder.join("five-spot.log"))
}

/// The processor time that a process has used.
pub(super) fn cpu(process: &Process) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).expect("read a running process's stat");
    let fields = stat.rsplit_once(')').expect("the name is in brackets").1.split_whitespace();
    TICK * fields.skip(11).take(2).map(|ticks| ticks.parse::<u32>().expect("a count of ticks")).sum::<u32>()
}

/// The most memory that a process has had resident, in MiB.
pub(super) fn peak_memory(process: &Process) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).expect("read a process's status");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    line.trim_end_matches("kB").trim().parse::<f64>().expect("a size in KiB") / 1024.0
}

/// The sum of one metric over the replicas.
pub(super) async fn total(replicas: &[Replica], name: &str, labels: &[(&str, &str)]) -> usize {
    let scrapes = futures::future::join_all(replicas.iter().map(Replica::metrics)).await;
    scrapes.iter().filter_map(|metrics| metrics.sum(name, labels)).sum::<f64>() as usize
}
