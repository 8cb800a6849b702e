//! Runs the local fleet until Ctrl-C.

mod demo;
mod narrator;
mod nodes;

use clap::Parser;
use futures::future::join_all;
use rota_e2e::fleet::Member;

/// Runs real API servers on loopback until Ctrl-C, and leaves nothing behind.
#[derive(Parser)]
enum Command {
    /// Prints the variables that make tests use these servers, so that they need not start their own.
    Serve,
    /// Shows rota at work on a dozen machines.
    Demo,
    /// Runs a command against clusters with real Nodes. `make e2e-pod` prepares the way.
    Nodes {
        /// Holds the images to load, and gets the logs.
        folder: std::path::PathBuf,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
}

#[tokio::main]
async fn main() {
    let command = Command::parse();
    let mut running = std::pin::pin!(async {
        match command {
            Command::Serve => serve().await,
            Command::Demo => demo::run().await,
            Command::Nodes { folder, command } => std::process::exit(nodes::run(&folder, &command).await),
        }
    });
    tokio::select! {
        () = &mut running => {}
        _ = tokio::signal::ctrl_c() => eprintln!("\nRemoving the fleet."),
    }
    // The guardian removes everything, so nothing need be wound down in order.
    std::process::exit(0);
}

async fn serve() {
    for (member, server) in Member::ALL.into_iter().zip(join_all(Member::ALL.map(Member::server)).await) {
        println!("export {}={}", member.variable(), server.kubeconfig_file().display());
        if let Some(log) = &server.audit_log {
            println!("export {}_AUDIT={}", member.variable(), log.display());
        }
    }
    eprintln!("The fleet is up. Ctrl-C removes it.");
    std::future::pending().await
}
