//! The faults of a soak.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IteratorRandom, SliceRandom},
};
use rota_e2e::{Replica, Signal, json, proxy::Verdict};
use strum::VariantArray;
use tokio::time::{Instant, sleep};

use super::{CLUSTERS, SHARDS, Soak};

#[derive(Clone, Copy, Debug, VariantArray)]
enum Fault {
    Kill,
    Restart,
    Freeze,
    DeleteLeases,
    Throttle,
    Outage,
    HangClusters,
    RotateKubeconfig,
    Reclaim,
}

pub(super) struct Chaos<'a> {
    soak: &'a Soak,
    rng: StdRng,
    /// The first is never ended, so that its memory can be followed.
    replicas: Vec<Replica>,
}

impl<'a> Chaos<'a> {
    pub(super) async fn start(soak: &'a Soak, seed: u64) -> Self {
        let mut chaos = Self { soak, rng: StdRng::seed_from_u64(seed), replicas: Vec::new() };
        for _ in 0..3 {
            chaos.add_replica().await;
        }
        chaos
    }

    pub(super) fn witness(&self) -> u32 {
        self.replicas[0].id()
    }

    async fn add_replica(&mut self) {
        self.replicas.push(self.soak.test.replica_with().shards(SHARDS).via(&self.soak.management.url).start().await);
    }

    /// Goes through all the faults in a random order, again and again.
    pub(super) async fn run_until(&mut self, end: Instant) {
        let mut deck = Vec::new();
        while Instant::now() < end {
            let Some(fault) = deck.pop() else {
                deck = Fault::VARIANTS.to_vec();
                deck.shuffle(&mut self.rng);
                continue;
            };
            let span = Duration::from_secs(self.rng.random_range(3..20)).min(end - Instant::now());
            eprintln!("soak: {:.0} {fault:?}", Timestamp::now());
            self.strike(fault, span).await;
            sleep(Duration::from_secs(self.rng.random_range(0..10))).await;
            for replica in &self.replicas {
                assert!(replica.status().is_none(), "{} has ended:\n{}", replica.name, replica.log_tail());
            }
        }
    }

    async fn strike(&mut self, fault: Fault, span: Duration) {
        let Soak { test, management, clusters, members, tally } = self.soak;
        match fault {
            Fault::Kill | Fault::Restart => {
                let victim = self.replicas.remove(self.rng.random_range(1..3));
                if let Fault::Restart = fault {
                    assert!(victim.stop().await.success());
                }
                drop(victim);
                self.add_replica().await;
            }
            Fault::Freeze => {
                let victim = &self.replicas[self.rng.random_range(0..3)];
                victim.signal(Signal::Stop);
                sleep(span).await;
                victim.signal(Signal::Cont);
            }
            Fault::DeleteLeases => test.leases().try_delete_all().await.unwrap(),
            Fault::Throttle => {
                management.throttle(0.7);
                sleep(span).await;
            }
            Fault::Outage => {
                management.rule(|_| Verdict::Refuse(StatusCode::SERVICE_UNAVAILABLE));
                management.close_connections();
                sleep(span).await;
            }
            Fault::HangClusters => {
                let hung = clusters.iter().sample(&mut self.rng, CLUSTERS / 5);
                for (_, proxy) in &hung {
                    proxy.ignore_connections();
                    proxy.silence_connections();
                }
                sleep(span).await;
                hung.iter().for_each(|(_, proxy)| proxy.heal());
            }
            Fault::RotateKubeconfig => {
                let (cluster, proxy) = &clusters[self.rng.random_range(0..CLUSTERS)];
                cluster
                    .store_kubeconfig(&cluster.kubeconfig_for(&cluster.name).await.with_url(&proxy.url).yaml())
                    .await;
            }
            Fault::Reclaim => {
                let ask = json!({"metadata": {"annotations": {"5spot.finos.org/reclaim-requested": "true"}}});
                for (name, member) in members.iter().sample(&mut self.rng, members.len().div_ceil(10)) {
                    tally.lock().reclaimed.insert(name.clone(), Timestamp::now());
                    // Half of them are out, and have no Node.
                    let _ = clusters[member.cluster].0.nodes().try_patch(&member.node, ask.clone()).await;
                }
            }
        }
        management.heal();
    }

    pub(super) async fn assert_settled(&self) {
        self.soak.test.wait_shares(SHARDS, &self.replicas.iter().collect::<Vec<_>>()).await;
    }
}
