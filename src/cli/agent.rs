//! `rota agent`

use std::path::PathBuf;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::connect;
use crate::{
    agent,
    fleet::{Connection, Server},
    manager::logging,
};

/// Run the node agent, which asks for a machine back when its owner starts a program
#[derive(clap::Args)]
#[command(after_help = "The manager installs this as a DaemonSet wherever a ScheduledMachine has killIfCommands.")]
pub(super) struct Args {
    /// The Node that this host is
    #[arg(long, env = "ROTA_NODE", value_name = "NAME", value_parser = connect::name)]
    node: String,
    /// The workload cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "ROTA_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    logging: logging::Options,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    logging::start(&args.logging);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let config = connect::load(args.kubeconfig.as_deref(), None).await?;
        // A request shares the watch's connection, so a reclaim never waits for a handshake.
        let connection = Connection::new(&config, Server::Workload, Default::default());
        let client = connection.context("cannot use the kubeconfig")?.bare();
        tokio::select! {
            stopped = agent::run(client, args.node) => match stopped? {},
            _ = terminate.recv() => Ok(()),
        }
    })
}
