//! What goes wrong in a simulated run.

use rand::{RngExt, seq::IndexedRandom};

use super::world::{Weather, World};
use crate::shard::{ShardCount, record::Name};

impl World {
    /// Lets a few faults loose, some at the same instant, and runs until the last has passed.
    pub(super) fn storm(&mut self, counts: &[ShardCount]) {
        for _ in 0..self.rng.random_range(2..=9) {
            self.strike(counts);
            let lull = self.one_of(&[1, 10, 40, 40, 300, 1500, 5000]);
            let lull = self.rng.random_range(0..lull);
            self.run_for(lull);
        }
        if self.serving().is_empty() {
            self.start(counts[0]);
        }
        let clears = self
            .replicas
            .iter()
            .map(|replica| replica.weather.until.max(replica.watch_clear_at))
            .fold(self.now, u64::max);
        self.run_for(clears - self.now);
        self.run_for(self.quiet_at.saturating_sub(self.now));
    }

    fn strike(&mut self, counts: &[ShardCount]) {
        let wanted = self.one_of(counts);
        let Some(&victim) = self.serving().choose(&mut self.rng) else {
            self.start(wanted);
            return;
        };
        let span = self.rng.random_range(1..9000);
        let until = self.now + span;
        match self.rng.random_range(0..20) {
            0 => self.replicas[victim].running = false,
            1 => self.stop(victim),
            2 => self.pause(victim, span),
            3 => self.cut_off(victim, span),
            4 => self.replicas[victim].watch_clear_at = until.max(self.replicas[victim].watch_clear_at),
            5 => self.relist(victim, span / 2),
            6 => self.replicas[victim].weather = self.bad_weather(until),
            7 => {
                let weather = self.bad_weather(until);
                self.replicas.iter_mut().for_each(|replica| replica.weather = weather);
            }
            8 => self.serving().into_iter().for_each(|replica| self.cut_off(replica, span)),
            9 => self.delete(&self.lease_of(victim)),
            10 => self.delete_some(|_| true),
            11 => self.delete_some(|name| matches!(name, Name::Shard(_))),
            // The hardest case: a holder that cannot learn of the deletion, and a newcomer that never knew of it.
            12 => {
                self.cut_off(victim, span);
                self.delete(&self.lease_of(victim));
                if self.rng.random() {
                    self.delete_some(|name| matches!(name, Name::Shard(_)));
                }
                self.start(wanted);
            }
            13 => {
                self.stop(victim);
                self.start(wanted);
            }
            14 | 15 => self.roll_out(wanted),
            16 | 17 => self.scramble(wanted),
            _ => {
                let newcomer = self.start(wanted);
                if self.rng.random() {
                    self.replicas[newcomer].weather = self.bad_weather(until);
                }
            }
        }
    }

    /// Replaces the replicas that want another count, and has one of the rest hear of it late.
    fn roll_out(&mut self, wanted: ShardCount) {
        let old: Vec<_> = self.serving().into_iter().filter(|&index| self.replicas[index].wanted != wanted).collect();
        let new = [self.start(wanted), self.start(wanted)];
        let wait = self.one_of(&[100, 6500]);
        self.run_for(wait);
        let late = self.one_of(&new);
        self.replicas[late].watch_clear_at = self.replicas[late].watch_clear_at.max(self.now + 3000);
        old.into_iter().for_each(|index| self.stop(index));
    }

    /// Has slow replicas compete for shards whose Leases keep vanishing, so that compare-and-swap alone cannot decide.
    fn scramble(&mut self, wanted: ShardCount) {
        self.start(wanted);
        let weather = Weather { until: self.now + 10_000, loss: 0, delayed: 30, delay: self.one_of(&[300, 1500]) };
        self.replicas.iter_mut().for_each(|replica| replica.weather = weather);
        let victim = self.one_of(&self.serving());
        self.pause(victim, 7000);
        self.run_for(6000);
        for _ in 0..12 {
            self.delete_some(|name| matches!(name, Name::Shard(_)));
            self.run_for(300);
        }
    }

    pub(super) fn cut_off(&mut self, victim: usize, span: u64) {
        self.replicas[victim].weather = Weather { until: self.now + span, loss: 100, delayed: 100, delay: 1000 };
        self.relist(victim, span);
    }

    fn bad_weather(&mut self, until: u64) -> Weather {
        let (loss, delayed) = (self.one_of(&[0, 10, 50]), self.one_of(&[10, 30, 100]));
        Weather { until, loss, delayed, delay: self.one_of(&[100, 1000, 3000, 9000]) }
    }

    fn delete_some(&mut self, eligible: impl Fn(&Name) -> bool) {
        let share = self.one_of(&[0.3, 1.0]);
        for name in self.server.leases.keys().filter(|name| eligible(name)).cloned().collect::<Vec<_>>() {
            if self.rng.random_bool(share) {
                self.delete(&name);
            }
        }
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }
}
