//! The command line: a file for each command, and a few for what they share.

mod completions;
mod crds;
mod output;
mod version;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

/// Lends machines to Kubernetes clusters on a timetable, and takes them back.
#[derive(Parser)]
#[command(name = "rota", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Crds(crds::Args),
    Completions(completions::Args),
    /// Print the version of rota and of its time zone database
    Version,
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Crds(args) => crds::run(&args),
            Self::Completions(args) => completions::run(&args),
            Self::Version => version::run(),
        }
    }
}

pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Whether the reader of our output, such as `head`, has had enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
