//! Replicas, a server and the network between them, on simulated time.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::server::Server;
use crate::shard::{
    ShardCount, ShardId, ShardSet,
    clock::Moment,
    election::{Action, Election, Event},
    record::{Name, Record, Write},
};

/// A write that passed the fence at the last moment must have this long to land before anyone else may write.
const MARGIN: u64 = 1000;

/// What happens to one replica's traffic until `until`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weather {
    pub(super) until: u64,
    /// In percent, of requests and again of replies.
    pub(super) loss: u32,
    /// In percent, how many messages are held up, each by up to `delay`.
    pub(super) delayed: u32,
    pub(super) delay: u64,
}

pub(super) struct Replica {
    election: Election,
    pub(super) wanted: ShardCount,
    pub(super) running: bool,
    pub(super) leaving: bool,
    /// Its clock reads `offset + now * rate / 100`.
    offset: u64,
    rate: u64,
    pub(super) weather: Weather,
    paused_until: u64,
    inbox: Vec<Event>,
    wake: u64,
    /// Counts its lists. Whatever an earlier watch still had to deliver is dropped.
    watch: u32,
    watching: bool,
    /// Its watch delivers in order, so nothing arrives before this.
    pub(super) watch_clear_at: u64,

    count: ShardCount,
    pub(super) held: ShardSet,
    open_until: Moment,
    /// Ended tenures with writes in flight, and until when those may go out.
    draining: Vec<(ShardId, Moment)>,
}

impl Replica {
    fn clock(&self, now: u64) -> Moment {
        Moment(self.offset + now * self.rate / 100)
    }

    fn may_write(&self, now: u64, margin: u64) -> ShardSet {
        let now = self.clock(now).0;
        let mut shards = if self.running && now < self.open_until.0 + margin { self.held } else { ShardSet::EMPTY };
        for &(shard, until) in &self.draining {
            if self.running && now < until.0 {
                shards.insert(shard);
            }
        }
        shards
    }
}

enum Happening {
    Wake,
    Arrives(Write, Moment),
    Lists(u32),
    Watched(u32, Event),
    Told(Event),
}

pub(super) struct World {
    seed: u64,
    pub(super) rng: Xoshiro256PlusPlus,
    pub(super) now: u64,
    pub(super) server: Server,
    pub(super) replicas: Vec<Replica>,
    /// The most by which a clock runs fast or slow, in percent.
    pub(super) drift: u64,
    /// By time, then by order of scheduling.
    agenda: BTreeMap<u64, (usize, Happening)>,
    scheduled: u64,
    /// When the last message sent so far will have arrived.
    pub(super) quiet_at: u64,
    pub(super) tenures_begun: usize,
    pub(super) writes: usize,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            seed,
            rng: SeedableRng::seed_from_u64(seed),
            now: 0,
            server: Server::default(),
            replicas: Vec::new(),
            drift: 0,
            agenda: BTreeMap::new(),
            scheduled: 0,
            quiet_at: 0,
            tenures_begun: 0,
            writes: 0,
        }
    }

    pub(super) fn start(&mut self, wanted: ShardCount) -> usize {
        let index = self.replicas.len();
        self.replicas.push(Replica {
            election: Election::new(&format!("r{index}"), self.rng.random(), wanted),
            wanted,
            running: true,
            leaving: false,
            offset: self.rng.random_range(0..1_000_000_000),
            rate: self.rng.random_range(100 - self.drift..=100 + self.drift),
            weather: Weather::default(),
            paused_until: 0,
            inbox: Vec::new(),
            wake: u64::MAX,
            watch: 0,
            watching: false,
            watch_clear_at: 0,
            count: wanted,
            held: ShardSet::EMPTY,
            open_until: Moment(0),
            draining: Vec::new(),
        });
        self.relist(index, 0);
        index
    }

    pub(super) fn stop(&mut self, index: usize) {
        self.replicas[index].leaving = true;
        self.schedule(0, index, Happening::Told(Event::Leave));
    }

    pub(super) fn pause(&mut self, index: usize, span: u64) {
        self.replicas[index].paused_until = self.now + span;
        self.quiet_at = self.quiet_at.max(self.now + span);
        self.schedule(span, index, Happening::Wake);
    }

    /// Breaks the watch, and has the replica list again after `gap`.
    pub(super) fn relist(&mut self, index: usize, gap: u64) {
        let replica = &mut self.replicas[index];
        replica.watch += 1;
        replica.watching = false;
        let list = Happening::Lists(replica.watch);
        let delay = gap + self.latency(index);
        self.schedule(delay, index, list);
    }

    pub(super) fn delete(&mut self, name: &Name) {
        if let Some((_, version)) = self.server.leases.get(name) {
            self.apply(&Write::Delete(name.clone(), version.clone()));
        }
    }

    pub(super) fn lease_of(&self, index: usize) -> Name {
        Name::Member(self.replicas[index].election.identity().clone())
    }

    /// The replicas that run and mean to go on.
    pub(super) fn serving(&self) -> Vec<usize> {
        (0..self.replicas.len()).filter(|&i| self.replicas[i].running && !self.replicas[i].leaving).collect()
    }

    /// The count under which every shard can be written for now, if there is one.
    pub(super) fn served(&self) -> Option<ShardCount> {
        let (mut shards, mut count) = (ShardSet::EMPTY, None);
        for replica in &self.replicas {
            let open = replica.may_write(self.now, 0) & replica.held;
            if !replica.leaving && !open.is_empty() {
                (shards, count) = (shards | open, Some(replica.count));
            }
        }
        count.filter(|count| shards == count.all())
    }

    /// Every shard is served, in shares within one of each other, and no Lease is left over.
    pub(super) fn settled(&self) -> bool {
        let Some(count) = self.served() else { return false };
        let shares: Vec<_> = self.serving().into_iter().map(|index| self.replicas[index].held.len()).collect();
        let whole = |(record, _): &(Record, _)| match record {
            Record::Member(member) => !member.void && member.count == Some(count),
            Record::Shard(_, claim) => claim.is_some(),
        };
        shares.iter().all(|a| shares.iter().all(|b| a.abs_diff(*b) <= 1))
            && self.server.leases.len() == shares.len() + usize::from(count.get())
            && self.server.leases.values().all(whole)
    }

    pub(super) fn run_for(&mut self, span: u64) {
        let end = self.now + span;
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key() >> 32 <= end) {
            let (key, (index, happening)) = next.remove_entry();
            self.now = key >> 32;
            self.happen(index, happening);
        }
        self.now = end;
    }

    /// Runs until `done`, which must come within `limit`.
    #[track_caller]
    pub(super) fn expect(&mut self, what: &str, limit: u64, done: impl Fn(&Self) -> bool) {
        let deadline = self.now + limit;
        while !done(self) {
            assert!(self.now < deadline, "seed {}: not {what} within {limit} ms:\n{}", self.seed, self.server);
            self.run_for((deadline - self.now).min(limit / 10).min(500));
        }
    }

    fn schedule(&mut self, delay: u64, index: usize, happening: Happening) {
        if !matches!(happening, Happening::Wake) {
            self.quiet_at = self.quiet_at.max(self.now + delay);
        }
        self.scheduled += 1;
        self.agenda.insert((self.now + delay) << 32 | self.scheduled, (index, happening));
    }

    /// A cheap number below `bound`. Most of the simulation's time would otherwise go on drawing them.
    fn roll(&mut self, bound: u64) -> u64 {
        rand::Rng::next_u64(&mut self.rng) % bound
    }

    fn latency(&mut self, index: usize) -> u64 {
        let weather = self.replicas[index].weather;
        let delayed = self.now < weather.until && self.roll(100) < weather.delayed.into();
        1 + self.roll(if delayed { weather.delay } else { 15 })
    }

    fn loses(&mut self, index: usize) -> bool {
        let weather = self.replicas[index].weather;
        self.now < weather.until && self.roll(100) < weather.loss.into()
    }

    pub(super) fn apply(&mut self, write: &Write) -> Option<Event> {
        let change = self.server.apply(write)?;
        for index in 0..self.replicas.len() {
            if self.replicas[index].running && self.replicas[index].watching {
                self.show(index, change.clone());
            }
        }
        Some(change)
    }

    fn show(&mut self, index: usize, event: Event) {
        let at = self.now + self.latency(index);
        let replica = &mut self.replicas[index];
        replica.watch_clear_at = replica.watch_clear_at.max(at);
        let (delay, watch) = (replica.watch_clear_at - self.now, replica.watch);
        self.schedule(delay, index, Happening::Watched(watch, event));
    }

    fn happen(&mut self, index: usize, happening: Happening) {
        let replica = &mut self.replicas[index];
        match happening {
            // A request outlives its sender.
            Happening::Arrives(write, sent) => {
                let change = if self.loses(index) { None } else { self.apply(&write) };
                let reply = match change {
                    Some(Event::Changed(record, version)) if !self.loses(index) => {
                        Event::Stored { record, sent, version }
                    }
                    _ => Event::Failed(write),
                };
                let delay = self.latency(index);
                return self.schedule(delay, index, Happening::Told(reply));
            }
            Happening::Lists(watch) | Happening::Watched(watch, _) if watch != replica.watch => return,
            Happening::Lists(_) => {
                replica.watching = true;
                return self.show(index, Event::Listed(self.server.leases.values().cloned().collect()));
            }
            Happening::Watched(_, event) | Happening::Told(event) => replica.inbox.push(event),
            Happening::Wake if self.now != replica.wake && self.now != replica.paused_until => return,
            Happening::Wake => {}
        }
        // Changes that arrive together are read together.
        let more = |(&key, next): (&u64, &(usize, Happening))| {
            key >> 32 == self.now
                && matches!(*next, (to, Happening::Watched(watch, _)) if to == index && watch == replica.watch)
        };
        if replica.running && self.now >= replica.paused_until && !self.agenda.first_key_value().is_some_and(more) {
            // A process that thaws may act before it has read what came meanwhile.
            if self.now == replica.paused_until && self.roll(2) == 0 {
                self.step(index);
            }
            let replica = &mut self.replicas[index];
            let now = replica.clock(self.now);
            for event in std::mem::take(&mut replica.inbox) {
                if let Event::Drained(shard) = event {
                    replica.draining.retain(|&(draining, _)| draining != shard);
                }
                replica.election.observe(now, event);
            }
            self.step(index);
        }
    }

    fn step(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        let now = replica.clock(self.now);
        let before = replica.may_write(self.now, 0);
        let (actions, wake) = replica.election.step(now);
        for action in actions {
            let replica = &mut self.replicas[index];
            match action {
                Action::Write(write) => {
                    self.writes += 1;
                    let delay = self.latency(index);
                    self.schedule(delay, index, Happening::Arrives(write, now));
                }
                Action::Begin(slot) => {
                    let idle = replica.held.is_empty() && replica.draining.is_empty();
                    assert!(idle || replica.count == slot.count, "seed {}: tenures under two counts", self.seed);
                    replica.count = slot.count;
                    replica.held.insert(slot.shard);
                    self.tenures_begun += 1;
                }
                Action::End(shard) => {
                    replica.held.remove(shard);
                    replica.draining.push((shard, replica.open_until));
                    let longest = if self.now < replica.weather.until { 500 } else { 20 };
                    let delay = self.roll(longest);
                    self.schedule(delay, index, Happening::Told(Event::Drained(shard)));
                }
            }
        }

        let replica = &mut self.replicas[index];
        replica.open_until = replica.election.open_until();
        replica.running = !replica.election.has_left();
        let opened = replica.may_write(self.now, 0) - before;
        if let Some(wake) = wake.map(|wake| ((wake.0 - replica.offset) * 100).div_ceil(replica.rate))
            && (wake < replica.wake || replica.wake <= self.now)
        {
            replica.wake = wake;
            self.schedule(wake - self.now, index, Happening::Wake);
        }
        if !opened.is_empty() {
            self.check_alone(index, opened);
        }
    }

    /// Nobody else may write for any cluster in `shards`.
    fn check_alone(&self, index: usize, shards: ShardSet) {
        for (other, replica) in self.replicas.iter().enumerate().filter(|&(other, _)| other != index) {
            let theirs = replica.may_write(self.now, MARGIN);
            let shared = if replica.count == self.replicas[index].count { theirs & shards } else { theirs };
            assert!(
                shared.is_empty(),
                "seed {}: r{index} and r{other} both write for {shared:?} at {}",
                self.seed,
                self.now
            );
        }
    }
}
