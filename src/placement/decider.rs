//! What the holder of shard 0 keeps in order to decide.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    Timers,
    controller::{Mailbox, Message},
    decide::{Facts, decide},
    inventory::{Inventory, Sources},
    status,
};
use crate::{
    api::{
        placement::{PlacementStatus, Policy},
        problem::Problem,
    },
    fleet::Management,
    shard::Tenure,
};

pub(super) struct Decider {
    pub tenure: Tenure,
    timers: Timers,
    management: Management,
    sources: Sources,
    inventory: Option<Inventory>,
    steady_since: Option<Timestamp>,
}

impl Decider {
    pub(super) fn start(management: &Management, tenure: Tenure, timers: Timers, mailbox: Mailbox) -> Self {
        let sources = Sources::watch(management, move || mailbox.send(Message::Surroundings));
        Self { tenure, timers, management: management.clone(), sources, inventory: None, steady_since: None }
    }

    /// Reads the inventory anew, and says whether anything has changed. `steady` is for the shards and the placements.
    pub(super) fn refresh(&mut self, steady: bool, now: Timestamp) -> bool {
        let inventory = self.sources.read();
        let steady = steady && inventory.is_some() && self.sources.are_live();
        let steady_since = steady.then(|| self.steady_since.unwrap_or(now));
        let changed = inventory != self.inventory || steady_since != self.steady_since;
        (self.inventory, self.steady_since) = (inventory, steady_since);
        changed
    }

    /// The status that a placement should have and when to ask again, or nothing until the inventory is known.
    pub(super) fn decide(
        &self,
        home: &str,
        generation: i64,
        policy: &Result<Policy, Vec<Problem>>,
        status: &PlacementStatus,
        now: Timestamp,
    ) -> Option<(PlacementStatus, Option<Timestamp>)> {
        let policy = match policy {
            Ok(policy) => policy,
            Err(problems) => return Some((status::refused(status, generation, problems, now), None)),
        };
        let whole = self.inventory.as_ref()?.iter();
        let inventory: &BTreeMap<_, _> =
            &whole.filter(|(cluster, _)| self.management.is_open_to(home, cluster)).collect();
        let open: Vec<_> = inventory.keys().copied().collect();
        let (selection, steady_since, timers) = (&policy.select(&open), self.steady_since, self.timers);
        let facts = Facts { home, generation, policy, selection, status, inventory, steady_since, timers, now };
        let decision = decide(&facts);
        Some((status::decided(&facts, &decision), decision.wake))
    }
}
