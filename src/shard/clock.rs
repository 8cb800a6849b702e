//! The time that Leases are judged by. It is never compared between processes.

use std::{ops::Add, time::Duration};

use rustix::time::{ClockId, clock_gettime};

/// `std::time::Instant` stands still while the host is suspended, which would keep a fence open past its Lease.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// Milliseconds on one process's monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub(super) u64);

/// A length of time in milliseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Millis(pub(super) u64);

impl Moment {
    pub(super) fn now() -> Self {
        let time = clock_gettime(CLOCK);
        Self(time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000)
    }

    pub(super) fn until(self, later: Self) -> Duration {
        Duration::from_millis(later.0.saturating_sub(self.0))
    }
}

impl Add<Millis> for Moment {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0 + span.0)
    }
}

impl From<Millis> for Duration {
    fn from(span: Millis) -> Self {
        Self::from_millis(span.0)
    }
}
