//! Machines on minute-long windows under one random fault after another. `make soak` runs it at full size.
//!
//! `ROTA_SOAK_MACHINES`, `ROTA_SOAK_SECONDS` and `ROTA_SOAK_SEED` set it up. The seed fixes the faults and their order.

mod chaos;
mod watch;

use std::{collections::BTreeMap, fmt::Debug, str::FromStr, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use parking_lot::Mutex;
use rota_e2e::{Cluster, Object, Test, audit::Verb, eventually_within, json, kind, proxy::Proxy};
use tokio::time::Instant;

use self::{chaos::Chaos, watch::Tally};
use super::{assert_none, proxied_cluster};

const SHARDS: u16 = 8;
const CLUSTERS: usize = 10;
/// Each machine's `nodeDrainTimeout`, in seconds.
const DRAIN: i64 = 15;
/// How long the fleet gets to come to rest.
const CATCH_UP: Duration = Duration::from_secs(240);

fn setting<T: FromStr<Err: Debug>>(name: &str, default: T) -> T {
    let given = std::env::var(name).ok().filter(|text| !text.is_empty());
    given.map_or(default, |text| text.parse().unwrap_or_else(|error| panic!("{name}: {error:?}")))
}

/// Of each three machines, two take turns on one host in different clusters, and the third has a host of its own.
struct Member {
    cluster: usize,
    node: String,
    /// Whether it is in during odd minutes, or else even ones.
    odd: bool,
    /// Whether it keeps to the minute, or else has a `spread`.
    sharp: bool,
    /// Whether a disruption budget forbids evicting its pod.
    guarded: bool,
}

struct Soak {
    test: Test,
    management: Proxy,
    clusters: Vec<(Cluster, Proxy)>,
    members: BTreeMap<String, Member>,
    tally: Mutex<Tally>,
}

impl Soak {
    async fn start(machines: usize) -> Self {
        let test = Test::start().await;
        let management = Proxy::start(&test.server).await;
        let cluster = async |number| proxied_cluster(&test, &format!("c{number}"), |_| {}).await;
        let clusters = join_all((0..CLUSTERS).map(cluster)).await;
        clusters[0].0.budget("guarded", 1_000_000).await;

        let mut members = BTreeMap::new();
        for number in 0..machines {
            let (name, sharp, cluster) = (format!("m{number}"), number % 3 < 2, number % CLUSTERS);
            let host = if sharp { format!("shared{}", number / 3) } else { name.clone() };
            let odd = number % 2 == 1;
            let mut schedule = json!({"windows": [{"cron": format!("{}-59/2 * * * *", number % 2), "duration": "1m"}]});
            if !sharp {
                schedule["spread"] = "20s".into();
            }
            let machine = test.machine(&name, &clusters[cluster].0).host(&host).schedule(schedule);
            machine.taints(&["lent:NoSchedule"]).timeouts("1s", &format!("{DRAIN}s")).create().await;
            let node = clusters[cluster].0.node_name(&host);
            members.insert(name, Member { cluster, node, odd, sharp, guarded: number % 9 == 0 });
        }
        Self { test, management, clusters, members, tally: Mutex::default() }
    }

    /// With every window held open or shut, each machine gets to where it should be, whatever it has been through.
    async fn assert_all_obey(&self) {
        let (scheduled, wanted_in) = (self.test.scheduled(), |name: &str| self.members[name].odd);
        let hold = async |name: &String| {
            let schedule = if wanted_in(name) { rota_e2e::timetable::open() } else { rota_e2e::timetable::closed() };
            self.test.reschedule(name, schedule).await;
            scheduled.annotate(name, "rota.dev/reclaim-hold", json!(null)).await;
        };
        stream::iter(self.members.keys()).for_each_concurrent(8, hold).await;
        let obeys = |it: &Object| {
            let is_in = it.phase() == "Active" && it.holds("MachineReady") && it.holds("NodeTainted");
            let held = it.annotation("rota.dev/reclaim-hold").is_some();
            it.is_observed()
                && if wanted_in(it.name()) && !held { is_in } else { it.holds("Ready") && it.phase() != "Active" }
        };
        self.until("every machine to be where it should", async || scheduled.list().await.iter().all(obeys)).await;
    }

    async fn assert_nothing_leaked(&self) {
        let test = &self.test;
        test.scheduled().try_delete_all().await.unwrap();
        let kinds =
            [test.scheduled(), test.machines(), test.bootstraps(), test.infrastructures(), test.objects(kind::HOST)];
        for objects in kinds.into_iter().chain([self.clusters[0].0.nodes()]) {
            self.until("every object to go", async || objects.names().await.is_empty()).await;
        }
    }

    async fn until(&self, what: &str, done: impl AsyncFn() -> bool) {
        let paced = async || {
            tokio::time::sleep(Duration::from_millis(500)).await;
            done().await.then_some(())
        };
        eventually_within(CATCH_UP, what, paced).await;
    }
}

#[tokio::test]
async fn random_faults_lose_leak_and_double_nothing_needs_audit_needs_servers() {
    let (machines, seconds) = (setting("ROTA_SOAK_MACHINES", 18), setting("ROTA_SOAK_SECONDS", 60));
    let seed = setting("ROTA_SOAK_SEED", 1);
    eprintln!("soak: {machines} machines for {seconds} s, with seed {seed}");
    let soak = Soak::start(machines).await;
    let mut chaos = Chaos::start(&soak, seed).await;
    let witness = chaos.witness();

    let run = async {
        let end = Instant::now() + Duration::from_secs(seconds);
        tokio::select! {
            () = soak.check_deletions() => unreachable!(),
            () = soak.check_hosts_and_memory(witness) => unreachable!(),
            () = chaos.run_until(end) => {}
        }
        soak.assert_all_obey().await;
        chaos.assert_settled().await;
        soak.assert_nothing_leaked().await;
    };
    tokio::select! {
        () = soak.run_pods() => unreachable!(),
        () = run => {}
    }

    let tally = soak.tally.lock();
    let past_budgets = soak.clusters[0].0.audit().matching(|request| {
        let machine = request.name.split('-').next().unwrap_or_default();
        request.is(Verb::Delete, "pods") && !tally.reclaimed.contains_key(machine)
    });
    assert_none("pods deleted outside an emergency", &past_budgets);
    tally.conclude(machines, seconds);
}
