//! Prunes the WorkloadClusters' inventories, and removes their finalizers.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ApiResource;

use super::{AT_ONCE, Uninstall, has_finalizer};
use crate::{
    api::{
        ClusterKey,
        condition::{self, Truth},
        names,
        workload_cluster::{WorkloadCluster, WorkloadClusterSpec, WorkloadClusterStatus},
    },
    cli::output::{self, count},
    fleet::{self, Connection, RequestCounts, Wire, kubeconfig},
};

/// How long a running manager gets to prune before this computer tries.
const MANAGERS_TURN: Duration = Duration::from_secs(60);

/// The WorkloadClusters that have an inventory or our finalizer.
pub(super) struct Clusters(Vec<Wire>);

fn kind() -> ApiResource {
    ApiResource::erase::<WorkloadCluster>(&())
}

fn status(record: &Wire) -> WorkloadClusterStatus {
    record.status()
}

fn is_held(record: &Wire) -> bool {
    has_finalizer(record, names::CLUSTER_FINALIZER) || !status(record).inventory.entries.is_empty()
}

impl Clusters {
    pub(super) async fn survey(job: &Uninstall<'_>) -> anyhow::Result<Self> {
        Ok(Self(job.list(&kind()).await?.into_iter().filter(is_held).collect()))
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let line = |record: &Wire| match status(record).inventory.entries.len() {
            0 => format!("remove the finalizer of WorkloadCluster {}", record.key()),
            n => {
                format!("prune {} from WorkloadCluster {}, and remove its finalizer", count(n, "object"), record.key())
            }
        };
        self.0.iter().map(line).collect()
    }

    /// A cluster that cannot be pruned keeps its inventory, as the list of what to delete by hand.
    pub(super) async fn release(job: &Uninstall<'_>) -> anyhow::Result<()> {
        if job.managed {
            let in_hand = |record: &Wire| {
                let status = status(record);
                let fails =
                    |kind| condition::find(&status.conditions, kind).is_some_and(|it| it.status == Truth::False);
                is_held(record) && (status.inventory.entries.is_empty() || !(fails("Ready") || fails("Installed")))
            };
            job.wait(("Pruning", MANAGERS_TURN.min(job.args.timeout)), &kind(), in_hand).await?;
        }
        let Self(records) = Self::survey(job).await?;
        let results: Vec<_> =
            futures::stream::iter(&records).map(|it| prune(job, it)).buffered(AT_ONCE).collect().await;
        job.unguard(&kind(), &records, names::CLUSTER_FINALIZER).await?;

        let failed: Vec<_> = records.iter().zip(results).filter_map(|(it, result)| Some((it, result.err()?))).collect();
        for (record, error) in &failed {
            output::note(output::inert(format_args!("{}: {error:#}. These may remain:", record.key())));
            for entry in status(record).inventory.entries {
                output::note(output::inert(format_args!("  {}", entry.id)));
            }
        }
        ensure!(
            failed.is_empty(),
            "{} not pruned; run this again once it can be reached, or delete the WorkloadCluster to give up",
            count(failed.len(), "cluster"),
        );
        Ok(())
    }
}

async fn prune(job: &Uninstall<'_>, record: &Wire) -> anyhow::Result<()> {
    let (cluster, entries) = (ClusterKey(record.key()), status(record).inventory.entries);
    if entries.is_empty() {
        return Ok(());
    }
    let spec: WorkloadClusterSpec = record.spec();
    let name = spec.kube_config_secret.unwrap_or_else(|| format!("{}-kubeconfig", cluster.name()));
    let secret = job.server.get::<Secret>(&cluster.0.sibling(&name)).await?;
    let data = secret.with_context(|| format!("there is no Secret {name}"))?.data.unwrap_or_default();
    let keys = kubeconfig::keys(spec.kube_config_secret_key.as_deref());
    let bytes =
        keys.iter().find_map(|key| data.get(*key)).with_context(|| format!("Secret {name} has no kubeconfig"))?;
    let config = kubeconfig::settings(&kubeconfig::parse(&bytes.0)?, &job.args.allow_exec)?;
    let client = Connection::new(&config, fleet::Server::Workload, RequestCounts::default())?.bare();
    for entry in entries.iter().rev() {
        fleet::prune(&client, &cluster, entry).await?;
    }

    let api = job.objects(&kind(), record);
    if let Some(live) = api.get(cluster.name()).await? {
        let mut status = status(&live);
        status.inventory.entries.retain(|entry| !entries.contains(entry));
        status.agent = None;
        api.set_status(&live.keep(()), &status).await.map_err(|error| anyhow::anyhow!(error.explained()))?;
    }
    Ok(())
}
