//! `rota run`

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf};

use jiff::SignedDuration;

use super::connect;
use crate::{
    api::{host::GroupKind, scheduled_machine::Allowed, syntax::duration_up_to},
    fleet::{self, Discover, Namespaces},
    machine,
    manager::{self, logging},
    placement,
    shard::{self, ShardCount},
    window,
};

/// The work is mostly waiting, and each further thread costs memory.
const THREADS: usize = 2;

/// Run the manager
#[derive(clap::Args)]
#[command(
    after_help = "Start as many replicas as you like with the same --namespace; they share the clusters out.\n\n\
    Examples:\n  rota run --namespace rota-system\n  rota run -n rota-system --listen 127.0.0.1:9090 --watch-namespaces desks,lab"
)]
pub(super) struct Args {
    /// The management cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "ROTA_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, env = "ROTA_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The namespace of the replicas' Leases [default: the pod's or the context's]
    #[arg(short, long, env = "ROTA_NAMESPACE", value_parser = connect::name)]
    namespace: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, env = "ROTA_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Serve only these namespaces [default: all]
    #[arg(long, env = "ROTA_WATCH_NAMESPACES", value_name = "NS,...", value_delimiter = ',', value_parser = connect::name)]
    watch_namespaces: Vec<String>,
    /// Namespaces whose clusters placements and change windows of any namespace may use [default: none]
    #[arg(long, env = "ROTA_INVENTORY_NAMESPACES", value_name = "NS,...", value_delimiter = ',', value_parser = connect::name)]
    inventory_namespaces: Vec<String>,
    /// How many shards the clusters are hashed into. A change takes effect once every replica has it
    #[arg(long, env = "ROTA_SHARDS", value_name = "N", default_value_t)]
    shards: ShardCount,
    /// This replica's name, to which a unique suffix is added
    #[arg(long, env = "ROTA_REPLICA", value_name = "NAME", default_value = "rota")]
    replica: String,
    /// Which Secrets get a WorkloadCluster by themselves
    #[arg(long, env = "ROTA_DISCOVER", value_name = "MODE", default_value = "all")]
    discover: Discover,
    /// Credential plugins that workload kubeconfigs may run, with arguments of their own choosing
    #[arg(long, env = "ROTA_ALLOW_EXEC", value_name = "COMMAND,...", value_delimiter = ',')]
    allow_exec: Vec<String>,
    /// The image of the node agent, which is rota's own
    #[arg(long, env = "ROTA_AGENT_IMAGE", value_name = "IMAGE", default_value = concat!("rota:", env!("CARGO_PKG_VERSION")))]
    agent_image: String,
    /// More API groups that bootstrap and infrastructure objects may belong to
    #[arg(long, env = "ROTA_PROVIDER_GROUPS", value_name = "GROUP,...", value_delimiter = ',', value_parser = connect::name)]
    provider_groups: Vec<String>,
    /// More kinds that may be a gate
    #[arg(long, env = "ROTA_GATE_KINDS", value_name = "KIND.GROUP,...", value_delimiter = ',')]
    gate_kinds: Vec<GroupKind>,
    /// Replace a Machine that has no Node after its cluster has been reachable this long
    #[arg(long, env = "ROTA_JOIN_TIMEOUT", value_name = "DURATION", default_value = "20m", value_parser = join_timeout)]
    join_timeout: SignedDuration,
    /// How many machines a replica works on at once in the management cluster
    #[arg(long, env = "ROTA_CONCURRENCY", value_name = "N", default_value = "16")]
    concurrency: NonZeroU16,
    /// Serve ChangeWindows
    #[arg(long, env = "ROTA_CHANGE_WINDOWS")]
    change_windows: bool,
    /// Serve MultiKubernetesClusterPlacements
    #[arg(long, env = "ROTA_PLACEMENTS")]
    placements: bool,
    #[command(flatten)]
    placement_timers: placement::Timers,
    #[command(flatten)]
    logging: logging::Options,
}

fn join_timeout(text: &str) -> Result<SignedDuration, String> {
    let timeout = duration_up_to(text, 7 * 24)?;
    timeout.is_positive().then_some(timeout).ok_or_else(|| "no Machine has a Node at once".to_owned())
}

pub(super) fn run(mut args: Args) -> anyhow::Result<()> {
    logging::start(&args.logging);
    for namespaces in [&mut args.watch_namespaces, &mut args.inventory_namespaces] {
        namespaces.sort();
        namespaces.dedup();
    }
    let served = |namespace| args.watch_namespaces.is_empty() || args.watch_namespaces.contains(namespace);
    if let Some(namespace) = args.inventory_namespaces.iter().find(|namespace| !served(namespace)) {
        anyhow::bail!("--inventory-namespaces names {namespace}, which --watch-namespaces leaves out; add it there");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_all().build()?;
    let result = runtime.block_on(async {
        let config = connect::load(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
        let namespace = args.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let allowed = Allowed::extended(&args.provider_groups, &args.gate_kinds);
        let windows = window::Settings { home: namespace.clone(), provider_groups: allowed.provider_groups.clone() };
        let settings = manager::Settings {
            config,
            listen: args.listen,
            namespaces: Namespaces(args.watch_namespaces.into()),
            inventory: args.inventory_namespaces.into(),
            election: shard::Settings { namespace, wanted: args.shards, replica: args.replica },
            fleet: fleet::Settings {
                discover: args.discover,
                allowed_exec: args.allow_exec,
                agent_image: args.agent_image,
            },
            machines: machine::Settings {
                allowed,
                join_timeout: args.join_timeout,
                concurrency: args.concurrency.get().into(),
            },
            placements: args.placements.then_some(args.placement_timers),
            windows: args.change_windows.then_some(windows),
        };
        manager::run(settings).await
    });
    // A credential plugin that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
