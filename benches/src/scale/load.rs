//! Making work in bulk, waiting for it cheaply, and doing it with a bare client.

use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use rota_e2e::{
    Cluster, Kind, Objects, Test, Value,
    audit::{Request, Verb},
    install, json, kind,
};

/// Enough requests at once to keep the server busy, and too few to be throttled.
const AT_ONCE: usize = 32;
const POLL: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(1200);

/// Runs `work` for each number below `count`, and gives the time that all of it took.
pub(super) async fn each<T>(count: usize, work: impl AsyncFn(usize) -> T) -> Duration {
    let start = Instant::now();
    futures::stream::iter(0..count).for_each_concurrent(AT_ONCE, async |number| drop(work(number).await)).await;
    start.elapsed()
}

/// Asks seldom, since the asking takes the server's time too. Says whether `done` came true within `limit`.
pub(super) async fn until_within(limit: Duration, mut done: impl AsyncFnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done().await {
        if start.elapsed() > limit {
            return false;
        }
        tokio::time::sleep(POLL).await;
    }
    true
}

pub(super) async fn until(what: &str, done: impl AsyncFnMut() -> bool) {
    assert!(until_within(LONGEST, done).await, "gave up waiting for {what}");
}

/// Waits until no Event has been written for three seconds. Both controllers write theirs last.
pub(super) async fn until_quiet(t: &Test) {
    let (events, mut last) = (t.objects(kind::EVENT), (0, Instant::now()));
    until("the Events to stop", async || {
        let count = events.count().await;
        last = if count == last.0 { last } else { (count, Instant::now()) };
        last.1.elapsed() > Duration::from_secs(3)
    })
    .await;
}

pub(super) async fn sleep_until(instant: Timestamp) {
    tokio::time::sleep(instant.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
}

pub(super) fn span(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).unsigned_abs()
}

/// Registers the clusters c0, c1 and so on, all on `like`'s server and with its credential.
pub(super) async fn clusters(t: &Test, like: &Cluster, count: usize) {
    let (cluster, secrets) = (t.clusters().get(&like.name).await, t.objects(kind::SECRET));
    let secret = secrets.get(&like.secret_name()).await;
    each(count, async |number| {
        let name = format!("c{number}");
        t.clusters().create(json!({"metadata": {"name": name}, "spec": cluster["spec"]})).await;
        let metadata = json!({"name": format!("{name}-kubeconfig"), "labels": {"cluster.x-k8s.io/cluster-name": name}});
        secrets.create(json!({"metadata": metadata, "type": secret["type"], "data": secret["data"]})).await
    })
    .await;
}

/// Creates the ScheduledMachines m0, m1 and so on, dealt out over the first `clusters` of [`clusters`].
pub(super) async fn machines(t: &Test, like: &Cluster, count: usize, clusters: usize, schedule: &Value) {
    each(count, async |number| machine(t, like, number, clusters, schedule).await).await;
}

pub(super) async fn machine(t: &Test, like: &Cluster, number: usize, clusters: usize, schedule: &Value) {
    let machine = t.machine(&format!("m{number}"), like).schedule(schedule.clone());
    machine.spec(json!({"clusterName": format!("c{}", number % clusters)})).create().await;
}

/// When each Machine's creation was answered, in order.
pub(super) fn creations(requests: &[Request]) -> Vec<Timestamp> {
    let made = requests.iter().filter(|it| it.is(Verb::Create, "machines") && it.succeeded());
    let mut times: Vec<_> = made.map(|it| it.answered).collect();
    times.sort();
    times
}

/// These kinds, for a client with the manager's rights and throttling.
pub(super) async fn bare_client<const N: usize>(t: &Test, kinds: [Kind; N]) -> [Objects; N] {
    let client = install::service_account(&t.client, &t.server.admin, &t.namespace, "bare").await.client().await;
    kinds.map(|kind| Objects::within(&client, kind, &t.namespace))
}

/// Gives a function that sends the creates of these kinds that rota sent, under a numbered name.
pub(super) async fn creator<const N: usize>(t: &Test, sent: &[Request], kinds: [Kind; N]) -> impl AsyncFn(usize) {
    let body = |kind: Kind| &sent.iter().find(|it| it.is(Verb::Create, kind.plural)).expect("rota sent one").body;
    let (bodies, kinds) = (kinds.map(body), bare_client(t, kinds).await);
    async move |number| {
        for (objects, body) in kinds.iter().zip(bodies) {
            let mut body = body.clone();
            body["metadata"]["name"] = json!(format!("bare-{number}"));
            objects.create(body).await;
        }
    }
}

pub(super) fn children(t: &Test) -> [Kind; 3] {
    [t.capi.k0s_config(), t.capi.remote_machine(), t.capi.machine()]
}

/// The floor: how long a bare client takes to send the three creates that rota sent, for `count` machines.
pub(super) async fn floor(t: &Test, sent: &[Request], count: usize) -> Duration {
    each(count, creator(t, sent, children(t)).await).await
}
