//! The command line: a file for each command, and a few for what they share.

mod agent;
mod calendar;
mod catalog;
mod check;
mod cluster;
mod completions;
mod connect;
mod crds;
mod input;
mod manifest;
mod migrate;
mod output;
mod plan;
mod predecessor;
mod reference;
mod run;
mod selector;
mod server;
mod status;
mod steer;
mod uninstall;
mod version;

use std::{ffi::OsString, io, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Lends machines to Kubernetes clusters on a timetable, and takes them back.
#[derive(Parser)]
#[command(name = "rota", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Plan(plan::Args),
    Check(check::Args),
    Status(status::Args),
    /// Bring machines in now, for two hours unless told otherwise
    #[command(
        after_help = "Examples:\n  rota wake build-3 --for 8h\n  rota wake -l team=ci --until \"2027-01-09 18:00\""
    )]
    Wake(steer::Timed),
    /// Drain machines and keep them out, for two hours unless told otherwise
    #[command(after_help = "Examples:\n  rota sleep build-3 --for 30m\n  rota sleep --all --until 2027-01-11")]
    Sleep(steer::Timed),
    /// Take machines back at once, without a drain
    #[command(after_help = "Without --for or --until, each machine's reclaimHold says how long it stays out.\n\n\
        Examples:\n  rota reclaim desk-07\n  rota reclaim -l desk=fx --for 4h --reason \"market reopened\"")]
    Reclaim(steer::Reclaim),
    /// Lift an override or a reclaim, so that the schedule decides again
    #[command(after_help = "Examples:\n  rota resume desk-07\n  rota resume --all -A")]
    Resume(steer::Targets),
    #[command(subcommand)]
    Cluster(cluster::Command),
    #[command(subcommand)]
    Calendar(calendar::Command),
    Migrate(migrate::Args),
    Uninstall(uninstall::Args),
    Agent(agent::Args),
    Crds(crds::Args),
    Completions(completions::Args),
    /// Print the version of rota and of its time zone database
    Version,
    /// Print docs/reference.md
    #[command(hide = true)]
    Reference,
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => run::run(*args),
            Self::Plan(args) => plan::run(&args),
            Self::Check(args) => check::run(&args),
            Self::Status(args) => status::run(&args),
            Self::Wake(args) => steer::set_override(&args, true),
            Self::Sleep(args) => steer::set_override(&args, false),
            Self::Reclaim(args) => steer::reclaim(&args),
            Self::Resume(args) => steer::resume(&args),
            Self::Cluster(command) => cluster::run(&command),
            Self::Calendar(command) => calendar::run(&command),
            Self::Migrate(args) => migrate::run(&args),
            Self::Uninstall(args) => uninstall::run(&args),
            Self::Agent(args) => agent::run(args),
            Self::Crds(args) => crds::run(&args),
            Self::Completions(args) => completions::run(&args),
            Self::Version => version::run(),
            Self::Reference => reference::run(),
        }
    }
}

pub fn main() -> ExitCode {
    match parse(std::env::args_os().collect()).command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(output::inert(format_args!("error: {error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn parse(mut args: Vec<OsString>) -> Cli {
    // kubectl takes its connection flags before the command too. They belong to each command here, so they move there.
    let mut leading = Vec::new();
    while let Some(flag) = args.get(1).and_then(|arg| arg.to_str()) {
        let (name, width) = flag.split_once('=').map_or((flag, 2), |(name, _)| (name, 1));
        if !["-n", "--namespace", "--context", "--kubeconfig"].contains(&name) || args.len() <= 1 + width {
            break;
        }
        leading.extend(args.drain(1..=width));
    }
    args.append(&mut leading);

    let is_plugin =
        args.first().and_then(|program| Path::new(program).file_stem()).is_some_and(|name| name == "kubectl-rota");
    let matches = Cli::command().bin_name(if is_plugin { "kubectl rota" } else { "rota" }).get_matches_from(args);
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Whether the reader of our output, such as `head`, has had enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
