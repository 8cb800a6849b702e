//! One listed cluster with all that is known of it, and the questions that a decision asks about it.

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};

use super::{
    Timers,
    inventory::{Member, Reach},
};
use crate::api::{
    ClusterKey,
    placement::{Health, Observation, PlacedCluster, Pods, State},
};

/// Why a cluster is in its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Reason {
    Eligible,
    RoomNeeded,
    Recovered,
    Idle,
    OverMaxClusters,
    Unreachable,
    DeploymentFailing,
    DeploymentMissing,
    NoPodAvailable,
    NotEligible,
    NotInInventory,
}

/// The present time. It remembers the first moment at which one of its answers would change.
pub(super) struct Clock {
    pub now: Timestamp,
    pub timers: Timers,
    pub next: Cell<Option<Timestamp>>,
}

impl Clock {
    pub(super) fn passed(&self, since: Timestamp, wait: SignedDuration) -> bool {
        let due = since.saturating_add(wait).unwrap_or(Timestamp::MAX);
        if due > self.now {
            self.next.set(Some(self.next.get().map_or(due, |next| next.min(due))));
        }
        due <= self.now
    }

    fn lasted(&self, since: Timestamp) -> bool {
        self.passed(since, self.timers.health_delay)
    }
}

/// What can be known of the workload in a cluster.
#[derive(Clone, Copy)]
pub(super) enum Sight<'a> {
    /// The placement names no workload.
    Unasked,
    /// There is no connection to the cluster.
    Blind,
    /// No observation has been made yet.
    Awaited,
    /// Made by an earlier replica, or for an earlier spec. Good enough to add on, and not to remove on.
    Stale(&'a Observation),
    Fresh(&'a Observation),
}

pub(super) struct Seat<'a> {
    pub key: ClusterKey,
    pub entry: PlacedCluster,
    /// Its place among the eligible clusters, if it is one.
    pub rank: Option<usize>,
    pub member: Option<&'a Member>,
    pub sight: Sight<'a>,
}

impl<'a> Seat<'a> {
    pub(super) fn is(&self, state: State) -> bool {
        self.entry.state == state
    }

    pub(super) fn since(&self) -> Timestamp {
        self.entry.last_transition_time
    }

    pub(super) fn is_watched(&self) -> bool {
        !matches!(self.sight, Sight::Unasked | Sight::Blind)
    }

    pub(super) fn is_losing_machines(&self) -> bool {
        self.member.is_some_and(|member| member.losing_machines)
    }

    fn up_since(&self) -> Option<Timestamp> {
        if let Reach::Up(since) = self.member?.reach { Some(since) } else { None }
    }

    fn last_seen(&self) -> Option<&'a Observation> {
        if let Sight::Stale(seen) | Sight::Fresh(seen) = self.sight { Some(seen) } else { None }
    }

    /// An observation that may be removed on: fresh, and of a cluster that can be read.
    pub(super) fn proof(&self) -> Option<&'a Observation> {
        let Sight::Fresh(seen) = self.sight else { return None };
        self.up_since().and(Some(seen)).filter(|seen| !matches!(seen.health, Health::Unreachable | Health::Forbidden))
    }

    /// What has been wrong for long enough to count.
    pub(super) fn trouble(&self, clock: &Clock) -> Option<Reason> {
        match self.member.map(|member| member.reach) {
            None => return Some(Reason::NotInInventory),
            Some(Reach::Down(since)) if clock.lasted(since) => return Some(Reason::Unreachable),
            Some(_) => {}
        }
        let seen = self.last_seen()?;
        let overdue = || seen.served || clock.passed(self.since(), clock.timers.start_timeout);
        let reason = match seen.health {
            Health::Unreachable => Reason::Unreachable,
            Health::Failing => Reason::DeploymentFailing,
            Health::Missing if overdue() => Reason::DeploymentMissing,
            Health::Unavailable if overdue() => Reason::NoPodAvailable,
            _ => return None,
        };
        clock.lasted(seen.health_since).then_some(reason)
    }

    pub(super) fn has_recovered(&self, clock: &Clock) -> bool {
        let well = |seen: &Observation| {
            matches!(seen.health, Health::Serving | Health::ScaledToZero) && clock.lasted(seen.health_since)
        };
        self.up_since().is_some_and(|since| clock.lasted(since))
            && (!self.is_watched() || self.proof().is_some_and(well))
    }

    /// Room is presumed until something says otherwise, or each cluster that is still starting would call for another.
    pub(super) fn may_have_room(&self) -> bool {
        !self.is_losing_machines() && !self.last_seen().is_some_and(|seen| seen.load.is_ceiling())
    }

    /// Since when it has been proved to have room.
    pub(super) fn room_since(&self) -> Option<Timestamp> {
        self.proof()?.room_since.filter(|_| !self.is_losing_machines())
    }

    /// Where the workload cannot be seen, it is taken to serve once it has had the time to arrive.
    pub(super) fn serves(&self, clock: &Clock) -> bool {
        let arrived = |wait| self.up_since().is_some() && clock.passed(self.since(), wait);
        match self.sight {
            Sight::Unasked => arrived(clock.timers.removal_delay),
            Sight::Blind => arrived(clock.timers.start_timeout),
            _ => self.proof().is_some_and(|seen| seen.health == Health::Serving),
        }
    }

    /// Whether it answers, and the workload there is not known to be in trouble.
    pub(super) fn is_sound(&self) -> bool {
        self.up_since().is_some() && self.last_seen().is_none_or(|seen| seen.health == Health::Serving)
    }

    /// Whether the cluster answers and the workload does not work there.
    pub(super) fn is_broken(&self) -> bool {
        self.proof().is_some_and(|seen| matches!(seen.health, Health::Failing | Health::Missing | Health::Unavailable))
    }

    pub(super) fn pods(&self) -> Option<Pods> {
        self.proof()?.pods
    }

    /// Unless something drains it, a Deployment never gets below its HPA's minimum.
    pub(super) fn is_drained(&self, use_draining: bool) -> bool {
        let busy = self.proof().is_some_and(|seen| seen.load.is_ceiling());
        self.pods()
            .is_some_and(|pods| if use_draining { pods.current <= 1 } else { pods.current <= pods.minimum && !busy })
    }
}
