//! A controller starts, and finds thousands of machines due that it has never seen.

use std::{path::Path, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use rota_e2e::{
    Capi, Cluster, Replica, Test, Value,
    audit::{Request, Verb},
    kind, timetable,
};

use super::{Options, contender, load, ratio, within};
use crate::figure;

const CLUSTERS: usize = 100;
const RECLAIMS: usize = 100;
/// 5-Spot is stopped after this long, finished or not.
const PEER_LIMIT: Duration = Duration::from_secs(145);

pub(crate) async fn run(options: &Options) {
    let count = options.sized(5000);
    let method =
        format!("{count} machines are due in {CLUSTERS} clusters, and {RECLAIMS} others are reclaimed meanwhile");
    figure::heading("Cold start", &method);
    let (memory, traffic) = one_replica(count).await;
    three_replicas(count, memory, traffic).await;
    if let Some(binary) = &options.five_spot {
        five_spot(binary, count, memory).await;
    }
}

async fn prepare(t: &Test, east: &Cluster, count: usize, schedule: &Value) {
    t.stand_in.stop();
    load::clusters(t, east, CLUSTERS).await;
    load::machines(t, east, count, CLUSTERS, schedule).await;
}

async fn one_replica(count: usize) -> (f64, usize) {
    let t = Test::private_on(Capi::V1beta1, &[]).await;
    let (east, first) = tokio::join!(t.cluster("east"), contender::rota(&t));
    let nodes = join_all((0..RECLAIMS).map(|number| t.machine(&format!("lent-{number}"), &east).join())).await;
    first.stop().await;
    prepare(&t, &east, count, &timetable::open()).await;

    let start = Timestamp::now();
    let replica = [contender::rota(&t).await];
    load::until("the first Machines", async || t.machines().count().await > RECLAIMS + count / 10).await;
    let mut asked = Vec::new();
    for node in &nodes {
        asked.push(Timestamp::now());
        east.reclaim(node).await;
        tokio::time::sleep(Duration::from_millis(count as u64 / 50)).await;
    }
    until_all_active(&t, &replica, count).await;
    let (memory, cpu, traffic) =
        (contender::peak_memory(&replica[0]), contender::cpu(&replica[0]), traffic(&replica).await);
    replica[0].stop().await;

    let requests = t.audit().matching(|it| it.received >= start);
    let last = load::span(start, *load::creations(&requests).last().expect("Machines were made"));
    drop(t);
    let floor = load::floor(&cold_server(count, &timetable::open()).await, &requests, count).await;
    figure::value("the floor", &format!("{floor:.1?}"), None);
    let six = six_requests(&cold_server(count, &timetable::open()).await, &requests, count).await;
    let shown = format!("{six:.1?}, {:.2} times the floor", six.div_duration_f64(floor));
    figure::value("a bare client that sends rota's six requests", &shown, None);
    ratio("all made", &format!("{last:.1?}"), (last.div_duration_f64(floor), "the floor"), 2.0);
    figure::value("peak memory", &format!("{memory:.0} MiB"), Some(("75 MiB", memory <= 75.0)));
    figure::value("processor time", &format!("{cpu:.1?}"), None);
    within("reclaim to Machine deleted, p99", reclaim_p99(&requests, &asked), Duration::from_millis(500));
    (memory, traffic)
}

/// A server with the work on it, and no controller yet.
async fn cold_server(count: usize, schedule: &Value) -> Test {
    let t = Test::private_on(Capi::V1beta1, &[]).await;
    prepare(&t, &t.cluster("east").await, count, schedule).await;
    t
}

/// The creates, after the three requests that rota sends first for a machine that it has never seen. Nothing is watched.
async fn six_requests(t: &Test, sent: &[Request], count: usize) -> Duration {
    let labelled = sent.iter().find(|it| it.is(Verb::Patch, "scheduledmachines") && it.name.starts_with('m'));
    let mut label = labelled.expect("rota labelled a machine").body.clone();
    label["metadata"].as_object_mut().expect("a patch of the metadata").remove("resourceVersion");
    let [machines, scheduled] = load::bare_client(t, [t.capi.machine(), kind::SCHEDULED_MACHINE]).await;
    let (host, children) =
        (load::creator(t, sent, [kind::HOST]).await, load::creator(t, sent, load::children(t)).await);
    load::each(count, async |number| {
        let name = format!("m{number}");
        machines.find(&name).await;
        scheduled.patch(&name, label.clone()).await;
        host(number).await;
        children(number).await;
    })
    .await
}

fn reclaim_p99(requests: &[Request], asked: &[Timestamp]) -> Duration {
    let wait = |(number, asked): (usize, &Timestamp)| {
        let name = format!("lent-{number}");
        let deleted = requests.iter().find(|it| it.is(Verb::Delete, "machines") && it.name == name && it.succeeded());
        load::span(*asked, deleted.expect("every reclaimed Machine was deleted").answered)
    };
    let mut waits: Vec<_> = asked.iter().enumerate().map(wait).collect();
    waits.sort();
    waits[(waits.len() * 99).div_ceil(100) - 1]
}

async fn three_replicas(count: usize, one_memory: f64, one_traffic: usize) {
    let t = cold_server(count, &timetable::open()).await;
    let start = Timestamp::now();
    let replicas = join_all([(); 3].map(|()| contender::rota(&t))).await;
    until_all_active(&t, &replicas, count).await;
    let last = load::span(start, *load::creations(&t.audit().requests()).last().expect("Machines were made"));
    figure::value("three replicas: all made", &format!("{last:.1?}"), None);

    let memory = replicas.iter().map(|replica| contender::peak_memory(replica)).fold(0.0, f64::max);
    ratio("three replicas: most memory", &format!("{memory:.0} MiB"), (memory / one_memory, "one's"), 0.6);
    let mean = traffic(&replicas).await / replicas.len();
    let share = mean as f64 / one_traffic as f64;
    ratio("three replicas: mean watch traffic", &format!("{} MiB", mean >> 20), (share, "one's"), 0.4);
}

async fn until_all_active(t: &Test, replicas: &[Replica], count: usize) {
    load::until("every Machine", async || t.machines().count().await >= count).await;
    load::until_quiet(t).await;
    assert_eq!(contender::total(replicas, "rota_machines", &[("phase", "Active")]).await, count);
}

/// The bytes that all their watches have brought. It prints the main parts.
async fn traffic(replicas: &[Replica]) -> usize {
    let watched = async |labels: &[_]| contender::total(replicas, "rota_watch_bytes_total", labels).await;
    let mut parts = Vec::new();
    for resource in ["scheduledmachines", "machines", "hosts", "workloadclusters"] {
        let each = watched(&[("resource", resource)]).await / replicas.len();
        parts.push(format!("{resource} {:.1}", each as f64 / f64::from(1 << 20)));
    }
    figure::value("MiB watched by each replica", &parts.join(", "), None);
    watched(&[("server", "management")]).await
}

async fn five_spot(binary: &Path, count: usize, our_memory: f64) {
    // To 5-Spot an empty list of hours means none.
    let always = rota_e2e::json!({"daysOfWeek": ["mon-sun"], "hoursOfDay": ["0-23"]});
    let t = cold_server(count, &always).await;
    let start = Timestamp::now();
    let process = contender::five_spot(&t, binary).await;
    load::until_within(PEER_LIMIT, async || t.machines().count().await == count).await;
    let (took, memory, cpu) =
        (load::span(start, Timestamp::now()), contender::peak_memory(&process), contender::cpu(&process));
    drop(process);
    let failed = t.scheduled().list().await.iter().filter(|it| it.phase() == "Error").count();
    figure::value(
        "5-Spot: made",
        &format!("{} in {took:.0?}, {failed} left in Error", t.machines().count().await),
        None,
    );
    figure::value("5-Spot: peak memory, and processor time", &format!("{memory:.0} MiB, {cpu:.1?}"), None);
    ratio("rota's memory", &format!("{our_memory:.0} MiB"), (our_memory / memory, "5-Spot's"), 0.5);
}
