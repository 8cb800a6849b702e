//! The fleet in tables: replicas, clusters, machines, placements and change windows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use super::{Args, LATE, phase, placement, staleness, window};
use crate::{
    api::{
        change_window::ChangeWindow,
        condition::{self, Truth},
        placement::Placement,
        scheduled_machine::ScheduledMachine,
        workload_cluster::WorkloadCluster,
    },
    cli::{
        output::{self, BAD, BUSY, DIM, GOOD, PLAIN, Table, count, distance, paint},
        server::Server,
    },
    shard::Roster,
};

#[derive(Serialize)]
struct Report {
    /// Absent when the Leases could not be read.
    replicas: Option<Vec<Replica>>,
    clusters: Vec<WorkloadCluster>,
    machines: Vec<ScheduledMachine>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    placements: Vec<Placement>,
    #[serde(rename = "changeWindows", skip_serializing_if = "Vec::is_empty")]
    windows: Vec<ChangeWindow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Replica {
    namespace: String,
    name: String,
    shards: Vec<u16>,
    renewed: Option<Timestamp>,
}

pub(super) async fn print(server: &Server, args: &Args) -> anyhow::Result<()> {
    let (windows, placements, machines, clusters, leases) = tokio::join!(
        server.change_windows(args.selection.selector.as_ref()),
        placement::list(server, args),
        server.machines(&args.selection),
        server.list(server.scope(&args.selection), ListParams::default()),
        server.list(args.manager_namespace.as_deref(), ListParams::default().labels(Roster::SELECTOR)),
    );
    let now = Timestamp::now();
    let mut report = Report {
        replicas: None,
        clusters: Vec::new(),
        machines: machines?,
        placements: Vec::new(),
        windows: Vec::new(),
        warnings: Vec::new(),
    };
    // A tenant may well see their machines and nothing else.
    match clusters {
        Ok(clusters) => report.clusters = clusters,
        Err(error) => report.warnings.push(format!("cannot show the clusters: {error}")),
    }
    match placements {
        Ok(placements) => report.placements = placements,
        Err(error) => report.warnings.push(format!("cannot show the placements: {error}")),
    }
    match windows {
        Ok(windows) => report.windows = windows,
        Err(error) => report.warnings.push(format!("cannot show the change windows: {error}")),
    }
    match leases {
        Ok(leases) => report.add_replicas(&leases, now),
        Err(error) => report.warnings.push(format!("cannot show the replicas (try --manager-namespace): {error}")),
    }
    report.machines.iter_mut().for_each(|machine| machine.metadata.managed_fields = None);
    report.clusters.iter_mut().for_each(|cluster| cluster.metadata.managed_fields = None);
    output::print_as(args.output, || &report, |wide| report.text(args.selection.all_namespaces, wide, now))
}

impl Replica {
    fn is_silent(&self, now: Timestamp) -> bool {
        self.renewed.is_none_or(|renewed| now.duration_since(renewed) > LATE)
    }
}

impl Report {
    fn add_replicas(&mut self, leases: &[Lease], now: Timestamp) {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for lease in leases {
            by_namespace.entry(lease.namespace().unwrap_or_default()).or_default().push(lease);
        }
        let replicas = self.replicas.insert(Vec::new());
        for (namespace, leases) in by_namespace {
            let roster = Roster::from_leases(leases);
            if !roster.vacant().is_empty() {
                self.warnings.push(format!("no replica in {namespace} holds the shards {}", roster.vacant()));
            }
            replicas.extend(roster.replicas.iter().map(|replica| Replica {
                namespace: namespace.clone(),
                name: replica.identity.to_string(),
                shards: replica.shards.iter().map(|shard| shard.get()).collect(),
                renewed: replica.renewed,
            }));
        }
        if replicas.iter().all(|replica| replica.is_silent(now)) {
            self.warnings.push("no manager is running, so no machine will join or leave".to_owned());
        }
    }

    fn text(&self, all_namespaces: bool, wide: bool, now: Timestamp) -> String {
        let name = |namespace: Option<String>, name: String| match namespace.filter(|_| all_namespaces) {
            Some(namespace) => (PLAIN, format!("{namespace}/{name}")),
            None => (PLAIN, name),
        };
        let mut sections = Vec::new();
        if let Some(replicas) = self.replicas.as_ref().filter(|replicas| !replicas.is_empty()) {
            let mut table = Table::headed(["REPLICA", "RENEWED", "SHARDS"]);
            for replica in replicas {
                let renewed = replica.renewed.map(|time| distance(time.min(now), now)).unwrap_or_default();
                let shards: Vec<_> = replica.shards.iter().map(u16::to_string).collect();
                table.row([
                    name(Some(replica.namespace.clone()), replica.name.clone()),
                    (if replica.is_silent(now) { BAD } else { PLAIN }, renewed),
                    (PLAIN, shards.join(",")),
                ]);
            }
            sections.push(table.to_string());
        }
        if !self.clusters.is_empty() {
            let mut table =
                Table::headed(["CLUSTER", "STATE", "IN", "JOINING", "LEAVING", "SHARD", "VERSION", "MESSAGE"]);
            for cluster in &self.clusters {
                table.row([name(cluster.namespace(), cluster.name_any())].into_iter().chain(cluster_cells(cluster)));
            }
            sections.push(table.to_string());
        }
        if !self.machines.is_empty() {
            let titles = ["MACHINE", "CLUSTER", "PHASE", "REASON", "NODE", "NEXT"];
            let mut table = Table::headed(titles.into_iter().chain(wide.then_some("MESSAGE")));
            for machine in &self.machines {
                let cells = machine_cells(machine, wide, now);
                table.row([name(machine.namespace(), machine.name_any())].into_iter().chain(cells));
            }
            sections.push(table.to_string());
        }
        if !self.placements.is_empty() {
            sections.push(placement::text(&self.placements, all_namespaces, now));
        }
        if !self.windows.is_empty() {
            sections.push(window::text(&self.windows, now));
        }
        let warnings = self.warnings.iter().map(|warning| paint(BUSY, format_args!("warning: {warning}")) + "\n");
        sections.push(self.summary(now) + &warnings.collect::<String>());
        sections.join("\n")
    }

    fn summary(&self, now: Timestamp) -> String {
        let mut phases = BTreeMap::<_, usize>::new();
        for machine in &self.machines {
            *phases.entry(phase(machine).1).or_default() += 1;
        }
        let phases: String = phases.iter().map(|(phase, number)| format!(", {number} {phase}")).collect();
        let stale = self.machines.iter().filter(|machine| staleness(machine, now).is_some()).count();
        let stale = if stale == 0 { String::new() } else { format!("; the status of {stale} is out of date") };
        format!("{}{phases}{stale}\n", count(self.machines.len(), "machine"))
    }
}

fn cluster_cells(cluster: &WorkloadCluster) -> [(anstyle::Style, String); 7] {
    let status = cluster.status.clone().unwrap_or_default();
    let (state, message) = match condition::find(&status.conditions, "Ready") {
        None => ((BUSY, "Unknown".to_owned()), String::new()),
        Some(ready) if ready.status != Truth::True => ((BAD, ready.reason.to_string()), ready.message.to_string()),
        Some(_) if cluster.spec.paused => ((BUSY, "Paused".to_owned()), String::new()),
        Some(_) => ((GOOD, "Ready".to_owned()), String::new()),
    };
    [
        state,
        (PLAIN, format!("{}/{}", status.machines.active, status.machines.total)),
        (PLAIN, status.machines.pending.to_string()),
        (PLAIN, status.machines.leaving.to_string()),
        (PLAIN, status.shard.map(|shard| shard.to_string()).unwrap_or_default()),
        (PLAIN, status.server_version.unwrap_or_default()),
        (PLAIN, message),
    ]
}

fn machine_cells(machine: &ScheduledMachine, wide: bool, now: Timestamp) -> [(anstyle::Style, String); 6] {
    let status = machine.status.as_ref();
    let next = status.and_then(|status| {
        let time = status.next_change?;
        Some(format!("{} {}", if status.next_cleanup == Some(time) { "leaves" } else { "joins" }, distance(time, now)))
    });
    [
        (PLAIN, machine.spec.cluster_name.clone()),
        phase(machine),
        (PLAIN, status.and_then(|status| status.reason.as_deref()).unwrap_or_default().to_owned()),
        (PLAIN, status.and_then(|status| Some(status.node_ref.as_ref()?.name.clone())).unwrap_or_default()),
        (PLAIN, next.unwrap_or_default()),
        (DIM, status.filter(|_| wide).and_then(|status| status.message.as_deref()).unwrap_or_default().to_owned()),
    ]
}
