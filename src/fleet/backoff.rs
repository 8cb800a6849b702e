//! How long to wait before trying again.

use std::time::Duration;

/// A delay that doubles with each failure in a row, up to a ceiling.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    ceiling: Duration,
}

impl Backoff {
    pub const fn millis(first: u64, ceiling: u64) -> Self {
        Self { first: Duration::from_millis(first), ceiling: Duration::from_millis(ceiling) }
    }

    /// The delay after `failures` failures in a row.
    pub fn after(self, failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.ceiling)
    }

    /// The same, less up to a quarter, so that those who failed together do not return together.
    pub fn jittered(self, failures: u32) -> Duration {
        self.after(failures).mul_f64(rand::random_range(0.75..=1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_ceiling_and_never_overflows() {
        let backoff = Backoff::millis(100, 1000);
        let delays = [1, 2, 3, 4, 5, u32::MAX].map(|failures| backoff.after(failures).as_millis());
        assert_eq!(delays, [100, 200, 400, 800, 1000, 1000]);
    }
}
