//! How figures are printed.

use std::time::Duration;

use jiff::Timestamp;

/// Opens a group, with the method in a line.
pub(crate) fn heading(title: &str, method: &str) {
    println!("\n{title}\n  {method}");
}

/// A figure of any unit, with its target and whether that is met.
pub(crate) fn value(name: &str, measured: &str, target: Option<(&str, bool)>) {
    let verdict = target.map(|(target, met)| format!("target {target}: {}", if met { "met" } else { "MISSED" }));
    println!("{}", format!("  {name:<47} {measured:<45} {}", verdict.unwrap_or_default()).trim_end());
}

/// Repeated timings of one thing.
#[derive(Default)]
pub(crate) struct Timings(Vec<Duration>);

impl Timings {
    pub(crate) fn add(&mut self, from: Timestamp, to: Timestamp) {
        self.0.push(to.duration_since(from).try_into().expect("an effect comes after its cause"));
        self.0.sort();
    }

    pub(crate) fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }

    pub(crate) fn median(&self) -> Duration {
        self.0[self.0.len() / 2]
    }

    /// The worst timing is the one that is held against `target`.
    pub(crate) fn print(&self, name: &str, target: Option<Duration>) {
        let worst = self.0[self.0.len() - 1];
        let measured = format!("median {:.1?}, worst {worst:.1?} of {}", self.median(), self.0.len());
        let shown = format!("{:?}", target.unwrap_or_default());
        value(name, &measured, target.map(|target| (shown.as_str(), worst <= target)));
    }

    /// Prints `baseline`, and the ratio of the medians.
    pub(crate) fn print_against(&self, name: &str, baseline: &Self) {
        baseline.print(name, None);
        value("ratio of the medians", &format!("{:.2}", self.median().div_duration_f64(baseline.median())), None);
    }
}
