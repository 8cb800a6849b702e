//! The manager is killed after its first write, then in another round after its second, and so on to the last.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use rota_e2e::{
    Cluster, Replica, Test,
    audit::Verb,
    kind,
    proxy::{Proxy, Verdict},
    timetable,
};
use tokio_util::sync::CancellationToken;

use super::{done_to_machine, proxied_cluster};

const TAINT: &str = "lent=yes:NoSchedule";

struct Rig {
    test: Test,
    cluster: Cluster,
    /// To the management cluster, and to the workload cluster.
    proxies: [Proxy; 2],
}

impl Rig {
    async fn start() -> Self {
        let test = Test::start().await;
        let (cluster, proxy) = proxied_cluster(&test, "east", |_| {}).await;
        Self { proxies: [Proxy::start(&test.server).await, proxy], test, cluster }
    }

    async fn replica(&self) -> Replica {
        self.proxies.iter().for_each(Proxy::heal);
        self.test.replica_with().shards(1).via(&self.proxies[0].url).start().await
    }

    /// Lets `last` writes through, and loses the reply to the last of them. The token says when that is done.
    fn cut_after(&self, last: usize) -> CancellationToken {
        let (writes, done) = (Arc::new(AtomicUsize::new(0)), CancellationToken::new());
        for proxy in &self.proxies {
            let (writes, done) = (writes.clone(), done.clone());
            proxy.rule(move |call| {
                if !call.is_write() || call.concerns("leases") || call.concerns("workloadclusters") {
                    return Verdict::Pass;
                }
                match (writes.fetch_add(1, Ordering::SeqCst) + 1).cmp(&last) {
                    std::cmp::Ordering::Less => Verdict::Pass,
                    std::cmp::Ordering::Equal => Verdict::LoseReply(done.clone()),
                    std::cmp::Ordering::Greater => Verdict::Hang,
                }
            });
        }
        done
    }

    /// Runs a round for each write that it takes to get from `begin` to `end`, each with a machine of its own.
    async fn crash_after_each_write(
        &self,
        prepare: impl AsyncFn(&str),
        begin: impl AsyncFn(&str),
        end: impl AsyncFn(&str),
        judge: impl AsyncFn(&str),
    ) {
        let mut replica = self.replica().await;
        for last in 1.. {
            let name = format!("m{last}");
            prepare(&name).await;
            let cut = self.cut_after(last);
            begin(&name).await;
            let crashed = cut.run_until_cancelled(end(&name)).await.is_none();
            if crashed {
                self.test.kill_and_void(&replica).await;
                replica = self.replica().await;
                end(&name).await;
            }
            self.proxies.iter().for_each(Proxy::heal);
            judge(&name).await;
            assert_eq!(done_to_machine(&self.test, Verb::Create, &name).len(), 1, "{name} was created once");
            self.test.scheduled().delete(&name).await;
            self.test.scheduled().wait_gone(&name).await;
            self.assert_nothing_is_left(&name).await;
            assert_eq!(self.test.objects(kind::HOST).names().await, [""; 0], "of {name}");
            if !crashed {
                return assert!(last > 4, "only {last} writes were seen");
            }
        }
    }

    async fn join_with_a_pod(&self, name: &str) {
        let node = self.test.machine(name, &self.cluster).taints(&[TAINT]).join().await;
        self.cluster.nodes().wait(&node, "to be tainted", |node| node.has_taint(TAINT)).await;
        self.cluster.pod(name, &node).run().await;
        self.test.stand_in.set(name, |it| it.awaits_pods = true);
        self.test.scheduled().wait(name, "to come to rest", |it| it.holds("NodeTainted")).await;
    }

    async fn wait_out(&self, name: &str) {
        self.test.machines().wait_gone(name).await;
        let out = |it: &rota_e2e::Object| it.is_observed() && it.holds("Ready") && it.phase() != "Active";
        self.test.scheduled().wait(name, "to be out", out).await;
    }

    async fn assert_nothing_is_left(&self, name: &str) {
        assert_eq!(self.test.children(name).await, [""; 0], "of {name}");
        assert_eq!(self.cluster.nodes().names().await, [""; 0], "of {name}");
        self.cluster.pods().wait_gone(name).await;
        let free = |hosts: &[&rota_e2e::Object]| hosts.iter().all(|host| host["spec"]["loan"].is_null());
        self.test.objects(kind::HOST).wait_all("to be free", free).await;
    }
}

#[tokio::test]
async fn a_join_cut_short_at_any_write_is_finished_by_the_successor_needs_audit_needs_servers() {
    let rig = Rig::start().await;
    let Rig { test, cluster, .. } = &rig;
    rig.crash_after_each_write(
        async |_| {},
        async |name| drop(test.machine(name, cluster).taints(&[TAINT]).create().await),
        async |name| {
            test.wait_joined(name).await;
            test.scheduled().wait(name, "to be tainted", |it| it.holds("NodeTainted")).await;
        },
        async |name| {
            assert_eq!(cluster.nodes().get(&cluster.node_name(name)).await.taints(), [TAINT]);
            assert_eq!(test.children(name).await.len(), 3);
            let of_it = test.audit().matching(|it| it.name == name && it.succeeded());
            let count = |verb| of_it.iter().filter(|request| request.verb == verb).count();
            assert_eq!((count(Verb::Create), count(Verb::Delete)), (3, 0), "creates and deletes of {name}");
        },
    )
    .await;
}

#[tokio::test]
async fn a_leaving_cut_short_at_any_write_is_finished_by_the_successor_needs_audit_needs_servers() {
    let rig = Rig::start().await;
    let Rig { test, cluster, .. } = &rig;
    rig.crash_after_each_write(
        async |name| rig.join_with_a_pod(name).await,
        async |name| drop(test.reschedule(name, timetable::closed()).await),
        async |name| rig.wait_out(name).await,
        async |name| {
            rig.assert_nothing_is_left(name).await;
            let of_the_pod = cluster.audit().matching(|it| it.name == name && it.is_write() && it.succeeded());
            let deletes = done_to_machine(test, Verb::Delete, name);
            assert_eq!((of_the_pod.len(), deletes.len()), (1, 1), "evictions and deletions of {name}");
            assert!(of_the_pod[0].resource == "pods/eviction" && of_the_pod[0].received < deletes[0].received);
        },
    )
    .await;
}

#[tokio::test]
async fn a_reclaim_cut_short_at_any_write_is_finished_and_holds_needs_audit_needs_servers() {
    let rig = Rig::start().await;
    let Rig { test, cluster, .. } = &rig;
    rig.crash_after_each_write(
        async |name| rig.join_with_a_pod(name).await,
        async |name| cluster.reclaim(&cluster.node_name(name)).await,
        async |name| rig.wait_out(name).await,
        async |name| {
            rig.assert_nothing_is_left(name).await;
            assert!(test.scheduled().get(name).await.annotation("rota.dev/reclaim-hold").is_some(), "{name} is held");
            assert_eq!(done_to_machine(test, Verb::Delete, name).len(), 1, "{name} was deleted once");
        },
    )
    .await;
}
