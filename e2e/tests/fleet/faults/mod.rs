//! Faults in what rota runs on: its replicas, the API servers and the network between them.

mod clusters;
mod crashes;
mod hosts;
mod kubeconfigs;
mod management;
mod replicas;
mod soak;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Cluster, Test,
    audit::{Request, Verb},
    proxy::Proxy,
};

/// Adds a cluster that rota reaches only through a proxy, which `prepare` may break beforehand.
async fn proxied_cluster(test: &Test, name: &str, prepare: impl FnOnce(&Proxy)) -> (Cluster, Proxy) {
    let server = rota_e2e::fleet::Member::Workload1.server().await;
    let proxy = Proxy::start(&server).await;
    prepare(&proxy);
    let mut cluster = test.unregistered_cluster(name, server).await;
    cluster.kubeconfig = cluster.kubeconfig.with_url(&proxy.url);
    cluster.store_kubeconfig(&cluster.kubeconfig.yaml()).await;
    (cluster, proxy)
}

/// The UID of each Machine that is not being deleted.
async fn running_machines(test: &Test) -> BTreeMap<String, String> {
    let running = test.machines().list().await.into_iter().filter(|machine| !machine.is_deleting());
    running.map(|machine| (machine.name().to_owned(), machine.uid().to_owned())).collect()
}

/// The requests by which rota created or deleted the Machine `name`.
fn done_to_machine(test: &Test, verb: Verb, name: &str) -> Vec<Request> {
    test.audit().matching(|request| request.is(verb, "machines") && request.name == name && request.succeeded())
}

/// Waits until rota has created or deleted the Machine `name`, and gives how long after `due` that was.
async fn lateness(test: &Test, verb: Verb, name: &str, due: Timestamp) -> SignedDuration {
    let what = format!("{verb:?} of Machine {name}");
    let first = rota_e2e::eventually(&what, async || done_to_machine(test, verb, name).into_iter().next()).await;
    first.received.duration_since(due)
}

async fn sleep_until(instant: Timestamp) {
    tokio::time::sleep(instant.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
}

async fn wait_reachable(test: &Test, cluster: &Cluster, reachable: bool) -> rota_e2e::Object {
    let shown = |record: &rota_e2e::Object| if reachable { record.holds("Ready") } else { record.fails("Ready") };
    test.workload_clusters().wait(&cluster.name, &format!("to show reachable: {reachable}"), shown).await
}

#[track_caller]
fn assert_none(what: &str, requests: &[Request]) {
    assert!(requests.is_empty(), "{what}:\n{}", requests.iter().map(|it| format!("{it}\n")).collect::<String>());
}
