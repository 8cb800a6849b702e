//! What the machines of one cluster share: the places under `maxMachines`, and the turn to be replaced. Pure.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    api::{status::Phase, workload_cluster::MachineCounts},
    fleet::{Needs, SecretName},
};

/// A machine's claim on a place in its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seat {
    #[default]
    None,
    /// Due in, with this priority, and held up by nothing else.
    Waiting(u8),
    /// It has objects, terminating or not, or is making them.
    Held,
}

/// One machine's line in the ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub seat: Seat,
    pub replacing: bool,
    pub phase: Option<Phase>,
    pub secret: Option<SecretName>,
    /// Whether it calls for the node agent.
    pub agent: bool,
}

/// What a change to the ledger has made available to others.
#[derive(Debug, Default, PartialEq)]
pub struct Freed {
    pub seat: bool,
    pub turn: bool,
}

#[derive(Default)]
pub struct Ledger {
    lines: HashMap<Arc<str>, Line>,
    held: usize,
    agents: u32,
    waiting: BTreeSet<(Reverse<u8>, Arc<str>)>,
    replacing: BTreeSet<Arc<str>>,
    secrets: BTreeMap<Arc<str>, SecretName>,
    counts: MachineCounts,
}

impl Ledger {
    pub fn set(&mut self, name: &Arc<str>, line: Option<Line>) -> Freed {
        if self.lines.get(name) == line.as_ref() {
            return Freed::default();
        }
        let before = self.lines.remove(name);
        before.iter().for_each(|before| self.enter(name, before, false));
        line.iter().for_each(|line| self.enter(name, line, true));
        let (before, after) = (before.unwrap_or_default(), line.clone().unwrap_or_default());
        self.lines.extend(line.map(|line| (name.clone(), line)));
        Freed {
            seat: before.seat != Seat::None && after.seat != Seat::Held && before.seat != after.seat,
            turn: before.replacing && !after.replacing,
        }
    }

    fn enter(&mut self, name: &Arc<str>, line: &Line, present: bool) {
        fn put<T: Ord>(set: &mut BTreeSet<T>, value: T, present: bool) {
            if present {
                set.insert(value)
            } else {
                set.remove(&value)
            };
        }
        let by = if present { 1 } else { -1 };
        match line.seat {
            Seat::None => {}
            Seat::Waiting(priority) => put(&mut self.waiting, (Reverse(priority), name.clone()), present),
            Seat::Held => self.held = self.held.saturating_add_signed(by as isize),
        }
        self.agents = self.agents.saturating_add_signed(by * i32::from(line.agent));
        put(&mut self.replacing, name.clone(), present && line.replacing);
        match line.secret.clone().filter(|_| present) {
            Some(secret) => self.secrets.insert(name.clone(), secret),
            None => self.secrets.remove(name),
        };
        let MachineCounts { total, active, pending, leaving } = &mut self.counts;
        let by_phase = match line.phase {
            Some(Phase::Active) => Some(active),
            Some(Phase::Pending) => Some(pending),
            Some(Phase::ShuttingDown | Phase::EmergencyRemove) => Some(leaving),
            _ => None,
        };
        by_phase.into_iter().chain([total]).for_each(|count| *count = count.saturating_add_signed(by));
    }

    /// Whether the places that are free outnumber the waiting machines that go before this one.
    pub fn has_room(&self, name: &Arc<str>, priority: u8, limit: Option<u32>) -> bool {
        let Some(limit) = limit else { return true };
        let own = self.lines.get(name).is_some_and(|line| line.seat == Seat::Held);
        let free = (limit as usize).saturating_sub(self.held - usize::from(own));
        let ahead = self.waiting.range(..(Reverse(priority), name.clone())).filter(|(_, other)| other != name);
        ahead.take(free).count() < free
    }

    /// The waiting machines for which there is a place.
    pub fn admitted(&self, limit: u32) -> impl Iterator<Item = &Arc<str>> {
        self.waiting.iter().take((limit as usize).saturating_sub(self.held)).map(|(_, name)| name)
    }

    pub fn has_turn(&self, name: &str) -> bool {
        self.replacing.iter().all(|other| **other == *name)
    }

    pub fn needs(&self) -> Option<Needs> {
        (!self.lines.is_empty()).then(|| Needs {
            machines: self.counts,
            secret: self.secrets.values().next().cloned(),
            agent: self.agents > 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat(ledger: &mut Ledger, name: &str, seat: Seat) -> Freed {
        ledger.set(&name.into(), Some(Line { seat, ..Line::default() }))
    }

    #[test]
    fn the_highest_priorities_get_the_free_places_and_nobody_is_pushed_out() {
        let mut ledger = Ledger::default();
        seat(&mut ledger, "running", Seat::Held);
        seat(&mut ledger, "low", Seat::Waiting(10));
        seat(&mut ledger, "high", Seat::Waiting(90));
        let room = |ledger: &Ledger, name: &str, priority| ledger.has_room(&name.into(), priority, Some(2));
        assert!(room(&ledger, "high", 90) && !room(&ledger, "low", 10));

        assert!(!seat(&mut ledger, "high", Seat::Held).seat);
        assert!(!room(&ledger, "latecomer", 255));
        assert!(seat(&mut ledger, "running", Seat::None).seat);
        assert_eq!(ledger.admitted(2).map(|name| &**name).collect::<Vec<_>>(), ["low"]);
    }

    #[test]
    fn one_machine_has_the_turn_until_it_is_done_or_gone() {
        let mut ledger = Ledger::default();
        ledger.set(&"a".into(), Some(Line { replacing: true, ..Line::default() }));
        assert!(ledger.has_turn("a") && !ledger.has_turn("b"));
        assert!(ledger.set(&"a".into(), None).turn);
        assert!(ledger.has_turn("b") && ledger.needs().is_none());
    }
}
