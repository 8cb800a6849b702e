//! The figures at fleet scale. Each run has a management server to itself, with default throttling.

pub(crate) mod closing;
pub(crate) mod cold_start;
mod contender;
pub(crate) mod fleet;
mod load;
pub(crate) mod noise;
pub(crate) mod opening;

use std::{path::PathBuf, time::Duration};

use crate::figure;

#[derive(clap::Args)]
#[group(id = "scale")]
pub(crate) struct Options {
    /// A 5-Spot controller binary to run on the same work. It listens on all addresses, so this program must be
    /// in a network namespace that has only loopback
    #[arg(long, value_name = "FILE")]
    five_spot: Option<PathBuf>,
    /// Divide every count of machines and clusters by this, for a quick look
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=20))]
    shrink: u16,
}

impl Options {
    fn sized(&self, full: usize) -> usize {
        full / usize::from(self.shrink)
    }
}

/// Prints `shown` with its ratio to a baseline, against the most that the ratio may be.
fn ratio(name: &str, shown: &str, (ratio, of): (f64, &str), most: f64) {
    figure::value(name, &format!("{shown}, {ratio:.2} times {of}"), Some((&format!("{most} times"), ratio <= most)));
}

fn within(name: &str, measured: Duration, target: Duration) {
    figure::value(name, &format!("{measured:.1?}"), Some((&format!("{target:?}"), measured <= target)));
}
