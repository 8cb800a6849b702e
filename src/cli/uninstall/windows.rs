//! Deletes the ChangeWindows, which the manager answers by restoring what they parked and lifting their rules.

use std::time::Duration;

use anyhow::ensure;
use kube::api::ApiResource;

use super::{Uninstall, each, has_finalizer};
use crate::{
    api::{
        change_window::{ChangeWindow, status::ChangeWindowStatus},
        names::window::FINALIZER,
        workload_cluster::WorkloadCluster,
    },
    cli::output::{self, count},
    fleet::{Deletion, Wire},
};

/// How long the manager gets to let the WorkloadClusters go, once no window is left.
const MANAGERS_TURN: Duration = Duration::from_secs(10);

/// Those that a manager has taken up. They belong to no namespace, so an uninstall of one has none.
pub(super) struct Windows(Vec<Wire>);

fn kind() -> ApiResource {
    ApiResource::erase::<ChangeWindow>(&())
}

fn is_ours(object: &Wire) -> bool {
    has_finalizer(object, FINALIZER)
}

impl Windows {
    pub(super) async fn survey(job: &Uninstall<'_>) -> anyhow::Result<Self> {
        let all = if job.args.reach.scope().is_none() { job.list(&kind()).await? } else { Vec::new() };
        Ok(Self(all.into_iter().filter(is_ours).collect()))
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let line = |window: &Wire| {
            let pending = window.status::<ChangeWindowStatus>().pending_resources.unwrap_or(0);
            let objects = count(pending.try_into().unwrap_or(0), "object");
            format!("delete ChangeWindow {}, restoring {objects} and lifting its rules", window.key())
        };
        self.0.iter().map(line).collect()
    }

    pub(super) fn check(&self, job: &Uninstall<'_>) -> anyhow::Result<()> {
        let windows = count(self.0.len(), "ChangeWindow");
        ensure!(
            job.managed || self.0.is_empty(),
            "no manager is running to undo {windows}; start one with --change-windows"
        );
        Ok(())
    }

    pub(super) async fn remove(&self, job: &Uninstall<'_>) -> anyhow::Result<()> {
        if job.args.reach.scope().is_some() {
            return Ok(());
        }
        let kind = kind();
        each(&self.0, async |window| {
            job.objects(&kind, window).delete(&window.keep(()), Deletion::Plain).await.map(drop)
        })
        .await?;
        let left = job.wait(("Restoring", job.args.timeout), &kind, is_ours).await?;
        for window in &left {
            let status: ChangeWindowStatus = window.status();
            let why = status.ready().map_or("no manager has reported on it", |ready| &ready.message);
            output::note(output::inert(format_args!("{}: {why}", window.key())));
        }
        ensure!(left.is_empty(), "{} still there; run this again to go on waiting", count(left.len(), "ChangeWindow"));
        if !self.0.is_empty() {
            // The API server takes up to a second to notice that a policy has gone.
            tokio::time::sleep(Duration::from_millis(1200)).await;
        }

        let clusters = ApiResource::erase::<WorkloadCluster>(&());
        let turn = if job.managed { MANAGERS_TURN } else { Duration::ZERO };
        job.unguard(&clusters, &job.wait(("Releasing", turn), &clusters, is_ours).await?, FINALIZER).await
    }
}
