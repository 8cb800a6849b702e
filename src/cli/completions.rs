//! `rota completions`

use clap::CommandFactory;

use super::{Cli, output};

/// Print a script that completes rota's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(rota completions bash)\n  rota completions zsh > \"${fpath[1]}/_rota\"")]
pub(super) struct Args {
    shell: clap_complete::Shell,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "rota", &mut script);
    output::print(script)
}
