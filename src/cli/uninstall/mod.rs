//! `rota uninstall`: leaves nothing that needs the manager, so that the manager and the CRDs can go.
//!
//! A running manager does the work, and this waits for it. Without one, this does all but drain. Every step can be
//! repeated, so an uninstall that stopped is finished by running it again.

mod clusters;
mod machines;
mod windows;

use std::{io::BufRead, time::Duration};

use anyhow::{bail, ensure};
use futures::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, ListParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use self::{clusters::Clusters, machines::Machines, windows::Windows};
use super::{
    connect::{self, Everywhere},
    output, predecessor,
    server::Server,
};
use crate::{
    api::syntax::duration_up_to,
    fleet::{Backoff, Objects, RequestError, Wire, with_finalizer},
    shard::Roster,
};

const AT_ONCE: usize = 16;
const POLL: Backoff = Backoff::millis(100, 3_000);
/// A replica that has not renewed its Lease for this long, by our clock, is taken to be gone.
const SILENT: SignedDuration = SignedDuration::from_secs(30);

/// Take every machine out, prune what rota installed, and remove its finalizers
#[derive(clap::Args)]
#[command(after_help = "Run this before `helm uninstall`, while the manager is there to drain. It deletes the \
    ScheduledMachines, so suspend whatever would apply them again.\n\n\
    Examples:\n  rota uninstall --dry-run\n  rota uninstall --keep-machines\n  rota uninstall -n desks --yes")]
pub(super) struct Args {
    /// Leave the Machines running, as plain Cluster API Machines that nothing will take out
    #[arg(long)]
    keep_machines: bool,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the machines to leave
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = timeout)]
    timeout: Duration,
    /// The namespace of the manager's Leases [default: all are searched]
    #[arg(long, value_name = "NAMESPACE", value_parser = connect::name)]
    manager_namespace: Option<String>,
    /// Credential plugins that workload kubeconfigs may run on this computer, to prune without the manager
    #[arg(long, value_name = "COMMAND,...", value_delimiter = ',')]
    allow_exec: Vec<String>,
    #[command(flatten)]
    reach: Everywhere,
}

fn timeout(text: &str) -> Result<Duration, String> {
    Ok(duration_up_to(text, 7 * 24)?.unsigned_abs())
}

/// What the steps share.
struct Uninstall<'a> {
    server: &'a Server,
    args: &'a Args,
    /// Whether a manager is running.
    managed: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    args.reach.connect.run(async |server| {
        let job = Uninstall { server, args, managed: is_managed(server, args).await? };
        let (machines, clusters) = (Machines::survey(&job).await?, Clusters::survey(&job).await?);
        let windows = Windows::survey(&job).await?;
        let plan = [windows.describe(), machines.describe(&job), clusters.describe()].concat();
        let place = args.reach.scope().map_or("every namespace".into(), |namespace| format!("namespace {namespace}"));
        if plan.is_empty() {
            return output::print(format!("Nothing in {place} needs rota.\n"));
        }
        let lines: String = plan.iter().map(|line| format!("  {}\n", output::inert(line))).collect();
        output::print(format!("In {place} of {}, this will:\n{lines}", server.address))?;

        // It shares our finalizer, and would answer a deletion by removing the Machine in its own way.
        if let Some(sign) = predecessor::controllers(server).await?.first() {
            bail!("{sign}");
        }
        windows.check(&job)?;
        machines.check(&job)?;
        if args.dry_run {
            return output::print("Nothing was changed (dry run).\n");
        }
        ensure!(args.yes || confirmed()?, "not confirmed, so nothing was changed; --yes skips the question");

        // A freeze would refuse the deletions that follow.
        windows.remove(&job).await?;
        machines.remove(&job).await?;
        Clusters::release(&job).await?;
        output::print(format!("Nothing in {place} needs rota any more.\n"))
    })
}

async fn is_managed(server: &Server, args: &Args) -> anyhow::Result<bool> {
    let members = ListParams::default().labels(Roster::SELECTOR);
    let leases: Vec<Lease> = server.list(args.manager_namespace.as_deref(), members).await?;
    let mut renewals = Roster::from_leases(&leases).replicas.into_iter().filter_map(|replica| replica.renewed);
    Ok(renewals.any(|renewed| Timestamp::now().duration_since(renewed) < SILENT))
}

fn confirmed() -> anyhow::Result<bool> {
    output::note("Go on? [y/N]");
    let answer = std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

impl Uninstall<'_> {
    /// The objects of a kind in our reach. A kind that is not installed has none.
    async fn list(&self, kind: &ApiResource) -> anyhow::Result<Vec<Wire>> {
        self.server.list_wires(kind, self.args.reach.scope()).await
    }

    fn objects(&self, kind: &ApiResource, beside: &Wire) -> Objects {
        Objects::new(&self.server.client, kind, &beside.key().namespace)
    }

    /// Waits, for `limit` at most, until no object of a kind is `busy`. Gives those that still are.
    async fn wait(
        &self,
        (what, limit): (&'static str, Duration),
        kind: &ApiResource,
        busy: impl Fn(&Wire) -> bool,
    ) -> anyhow::Result<Vec<Wire>> {
        let (deadline, progress, mut polls) = (Instant::now() + limit, output::progress(what, 0), 0);
        loop {
            let left: Vec<_> = self.list(kind).await?.into_iter().filter(&busy).collect();
            let total = progress.length().unwrap_or_default().max(left.len() as u64);
            progress.set_length(total);
            progress.set_position(total - left.len() as u64);
            if left.is_empty() || Instant::now() >= deadline {
                return Ok(left);
            }
            polls += 1;
            sleep(POLL.after(polls)).await;
        }
    }

    /// Removes one finalizer from each of `objects`, and leaves all others.
    async fn unguard(&self, kind: &ApiResource, objects: &[Wire], finalizer: &str) -> anyhow::Result<()> {
        each(objects, async |object| {
            let (api, name) = (self.objects(kind, object), object.key().name);
            while let Some(live) = api.get(&name).await?.filter(|live| has_finalizer(live, finalizer)) {
                let patch = json!({"metadata": {"finalizers": with_finalizer(live.finalizers(), finalizer, false)}});
                match api.patch(&live.keep(()), patch).await {
                    Err(RequestError::Conflict) => {}
                    Err(RequestError::NotFound) | Ok(_) => break,
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        })
        .await
    }
}

fn has_finalizer(object: &Wire, name: &str) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == name)
}

/// Sends a request to the management cluster for each object, several at a time.
async fn each(objects: &[Wire], request: impl AsyncFn(&Wire) -> Result<(), RequestError>) -> anyhow::Result<()> {
    let send = async |object: &Wire| {
        request(object).await.map_err(|error| anyhow::anyhow!("{}: {}", object.key(), error.explained()))
    };
    futures::stream::iter(objects).map(send).buffer_unordered(AT_ONCE).try_collect().await
}
