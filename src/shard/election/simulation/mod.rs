//! The election, run against a simulated server from fixed seeds.
//!
//! In every run, whenever a replica becomes able to write for a shard, `world` checks that no other is.
//! `ROTA_SIMULATION_RUNS` sets the number of stormy runs.

mod faults;
mod server;
mod world;

use rand::RngExt;

use self::{
    server::Server,
    world::{Weather, World},
};
use super::{Action, Election, Event};
use crate::shard::{
    ShardCount, ShardId, ShardSet,
    clock::Moment,
    record::{Member, Name, Record, Slot, Write},
};

fn count(count: u16) -> ShardCount {
    ShardCount::new(count).unwrap()
}

fn served(world: &World) -> bool {
    world.served().is_some()
}

/// `replicas` that have shared `shards` out, at some point between two renewals.
fn fleet(seed: u64, replicas: usize, shards: u16) -> World {
    let mut world = World::new(seed);
    for _ in 0..replicas {
        world.start(count(shards));
        let gap = world.rng.random_range(0..300);
        world.run_for(gap);
    }
    world.expect("settled", 6500, World::settled);
    let gap = world.rng.random_range(100..1100);
    world.run_for(gap);
    world
}

fn shares(world: &World) -> Vec<ShardSet> {
    world.replicas.iter().map(|replica| replica.held).collect()
}

#[test]
fn no_storm_gives_a_shard_two_writers_or_leaves_it_without_one() {
    let runs = std::env::var("ROTA_SIMULATION_RUNS").map_or(3000, |runs| runs.parse().unwrap());
    let run = |seed| {
        let mut world = World::new(seed);
        world.drift = 5;
        // Few shards, so that replicas often want the same one.
        let counts = [world.one_of(&[1, 2, 3, 5]), world.one_of(&[1, 2, 4])].map(count);
        let counts = &counts[..world.one_of(&[1, 1, 2])];
        for _ in 0..world.rng.random_range(1..=3) {
            world.start(counts[0]);
        }
        let warm_up = world.one_of(&[0, 5900, 6500, 6500]);
        world.run_for(warm_up);

        world.storm(counts);
        world.expect("served", 15_000, served);
        world.expect("settled", 25_000, World::settled);
        let wanted: Vec<_> = world.serving().into_iter().map(|index| world.replicas[index].wanted).collect();
        if wanted.iter().all(|&count| count == wanted[0]) {
            world.expect("on the count that all want", 7000, |world| world.served() == Some(wanted[0]));
        }
    };
    std::thread::scope(|scope| {
        for half in 0..2 {
            scope.spawn(move || (half..runs).step_by(2).for_each(run));
        }
    });
}

#[test]
fn at_rest_each_replica_writes_once_a_second() {
    let mut world = fleet(1, 3, 32);
    let (writes, tenures) = (world.writes, world.tenures_begun);
    world.run_for(60_000);
    assert_eq!((world.writes - writes, world.tenures_begun), (3 * 60, tenures));
}

#[test]
fn a_crashed_replicas_shards_are_served_one_lease_period_later() {
    for seed in 0..20 {
        let mut world = fleet(seed, 3, 32);
        let tenures = world.tenures_begun + world.replicas[0].held.len();
        world.replicas[0].running = false;
        world.expect("served", 6200, served);
        world.expect("settled", 200, World::settled);
        assert_eq!(world.tenures_begun, tenures, "seed {seed}");
    }
}

#[test]
fn a_replica_that_joins_or_leaves_moves_its_own_share_and_no_more() {
    for seed in 0..20 {
        let replicas = 1 + seed as usize % 5;
        let mut world = fleet(seed, replicas, 32);
        let tenures = world.tenures_begun;
        world.start(count(32));
        world.expect("settled", 300, World::settled);
        assert_eq!(world.tenures_begun - tenures, 32 / (replicas + 1), "seed {seed}");

        let tenures = world.tenures_begun + world.replicas[0].held.len();
        world.stop(0);
        world.expect("settled", 300, World::settled);
        assert_eq!(world.tenures_begun, tenures, "seed {seed}");
    }
}

#[test]
fn a_lone_replica_takes_over_at_once_from_one_that_stopped_cleanly() {
    let mut world = fleet(1, 1, 32);
    world.stop(0);
    world.run_for(60_000);
    world.start(count(32));
    world.expect("settled", 200, World::settled);
}

#[test]
fn an_outage_of_the_server_moves_nothing() {
    for seed in 0..10 {
        let mut world = fleet(seed, 3, 32);
        let before = (shares(&world), world.tenures_begun);
        (0..3).for_each(|replica| world.cut_off(replica, 60_000 + 1000 * replica as u64));
        world.run_for(4000);
        assert!(!served(&world));
        world.run_for(58_000);
        world.expect("served", 1200, served);
        world.run_for(10_000);
        assert_eq!((shares(&world), world.tenures_begun), before, "seed {seed}");
    }
}

#[test]
fn shards_change_hands_while_most_requests_fail() {
    for seed in 0..10 {
        let mut world = fleet(seed, 3, 8);
        world.replicas.iter_mut().for_each(|r| r.weather = Weather { until: u64::MAX, loss: 55, ..r.weather });
        world.replicas[0].running = false;
        world.expect("served", 30_000, served);
    }
}

#[test]
fn replicas_join_and_share_the_shards_out_on_a_server_that_takes_seconds_to_answer() {
    for seed in 0..20 {
        let mut world = fleet(seed, 1, 8);
        let newcomers = [world.start(count(8)), world.start(count(8))];
        let leases = newcomers.map(|index| world.lease_of(index));
        world
            .replicas
            .iter_mut()
            .for_each(|r| r.weather = Weather { until: u64::MAX, loss: 0, delayed: 100, delay: 2000 });
        world.expect("settled", 60_000, World::settled);
        assert_eq!(newcomers.map(|index| world.lease_of(index)), leases, "seed {seed}");
    }
}

#[test]
fn deleting_the_shards_leases_interrupts_nothing() {
    let mut world = fleet(1, 3, 32);
    let before = (shares(&world), world.tenures_begun);
    for name in world.server.leases.keys().skip(3).cloned().collect::<Vec<_>>() {
        world.delete(&name);
    }
    world.expect("settled", 200, World::settled);
    assert_eq!((shares(&world), world.tenures_begun), before);
}

#[test]
fn shards_meant_for_a_replica_that_does_not_take_them_are_served_by_others() {
    let mut world = fleet(1, 2, 32);
    let blind = world.start(count(32));
    world.expect("settled", 300, World::settled);
    world.replicas[blind].watch_clear_at = world.now + 60_000;
    world.stop(0);
    world.run_for(300);
    assert!(!served(&world));
    world.expect("served", 2300, served);
}

#[test]
fn the_count_changes_only_when_every_replica_wants_it() {
    for (seed, wanted) in [(1, 8), (2, 48)] {
        let mut world = fleet(seed, 3, 32);
        for old in 0..3 {
            world.start(count(wanted));
            world.run_for(7000);
            assert!(world.settled() && world.served() == Some(count(32)));
            world.stop(old);
        }
        world.expect("on the new count", 400, |world| world.settled() && world.served() == Some(count(wanted)));
    }
}

#[test]
fn a_create_that_lands_after_its_lease_was_deleted_frees_no_shard() {
    let mut world = fleet(1, 1, 4);
    let name = world.lease_of(0);
    let Record::Member(member) = world.server.leases[&name].0.clone() else { unreachable!() };
    world.cut_off(0, 5000);
    world.delete(&name);
    world.apply(&Write::Create(Record::Member(Member { beat: 0, count: None, shards: ShardSet::EMPTY, ..member })));
    world.start(count(4));
    world.run_for(5000);
    world.expect("settled", 20_000, World::settled);
}

#[test]
fn a_replica_that_finds_its_lease_void_never_writes_under_it_again() {
    let mut world = fleet(1, 1, 4);
    let name = world.lease_of(0);
    let (Record::Member(member), version) = world.server.leases[&name].clone() else { unreachable!() };
    world.apply(&Write::Update(Record::Member(member.voided()), version));
    world.run_for(100);
    world.expect("settled", 200, World::settled);
    assert_ne!(world.lease_of(0), name);
    assert_eq!(world.tenures_begun, 8);
}

#[test]
fn no_shard_is_served_under_a_new_count_while_a_lease_of_the_old_remains() {
    for seed in 0..20 {
        let mut world = fleet(seed, 1, 64);
        world.start(count(1));
        world.run_for(7000);
        world.replicas[1].weather = Weather { until: u64::MAX, loss: 50, ..Weather::default() };
        world.stop(0);
        for _ in 0..1000 {
            if world.served() == Some(count(1)) {
                break;
            }
            world.run_for(20);
        }
        assert_eq!(world.served(), Some(count(1)));
        assert!(world.server.leases.keys().all(|name| !matches!(name, Name::Shard(slot) if slot.count == count(64))));
    }
}

/// The rival may have won the shard and had that Lease deleted, all before this member looked.
#[test]
fn a_shard_that_a_rival_listed_first_is_not_claimed_though_its_lease_is_blank() {
    let blank = Record::Shard(Slot { count: count(1), shard: ShardId::FIRST }, None);
    for seed in 0..10 {
        let (mut server, mut election) = (Server::default(), Election::new("me", seed, count(1)));
        election.observe(Moment(0), Event::Listed(Vec::new()));
        election.observe(Moment(0), server.apply(&Write::Create(blank.clone())).unwrap());
        for now in (0..10_000).step_by(100).map(Moment) {
            for action in election.step(now).0 {
                let Action::Write(write) = action else { panic!("seed {seed}: {action:?}") };
                if let Write::Update(Record::Member(me), _) = &write
                    && !me.shards.is_empty()
                    && let Some(rival) =
                        server.apply(&Write::Create(Record::Member(Member { identity: "rival".into(), ..me.clone() })))
                {
                    election.observe(now, rival);
                }
                let Some(Event::Changed(record, version)) = server.apply(&write) else { continue };
                election.observe(now, Event::Changed(record.clone(), version.clone()));
                election.observe(now, Event::Stored { record, sent: now, version });
            }
        }
        assert_eq!(election.members(), 2);
    }
}
