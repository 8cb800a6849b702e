//! Structured logs on standard error, and an end to the process when any task panics.

use std::io::{IsTerminal, stderr};

use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

#[derive(Clone, Debug, clap::Args)]
#[group(id = "logging")]
pub struct Options {
    /// How to write logs [default: text on a terminal, else json]
    #[arg(long, env = "ROTA_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
    /// The least severe level to log: error, warn, info or debug
    #[arg(long, env = "ROTA_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

pub fn start(options: &Options) {
    let terminal = stderr().is_terminal();
    let layer = fmt::layer().with_writer(stderr).with_target(false).with_ansi(terminal);
    let layer = match options.log_format.unwrap_or(if terminal { Format::Text } else { Format::Json }) {
        Format::Json => layer.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
        Format::Text => layer.boxed(),
    };
    // The libraries quote servers' replies in their own logs, so only ours are written.
    let ours = Targets::new().with_default(LevelFilter::OFF).with_target("rota", options.log_level);
    tracing_subscriber::registry().with(layer).with(ours).init();

    // A replica with a dead task would go on renewing its Lease, and its shards would be served by nobody.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(%panic, "a task died");
        std::process::exit(70);
    }));
}
