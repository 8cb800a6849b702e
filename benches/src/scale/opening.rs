//! A thousand machines at rest, and then opening at one boundary.

use std::{path::Path, time::Duration};

use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Capi, Cluster, Test, Value,
    audit::{Request, Verb},
    json,
    process::Process,
    timetable,
};

use super::{Options, contender, load, ratio, within};
use crate::figure;

const CLUSTERS: usize = 10;
const REST: Duration = Duration::from_secs(60);
/// rota reserves the hosts within this long before the boundary. That counts towards the opening.
const RUN_UP: Duration = Duration::from_secs(11);
/// The time allowed for creating the objects and for the controller to take them in.
const SETTLING: Duration = Duration::from_secs(35);
/// 5-Spot looks at each machine once in this long.
const PEER_POLL: Duration = Duration::from_secs(60);

/// 5-Spot gives up for good on a machine whose request was throttled, so not every one may come.
const PATIENCE: Duration = Duration::from_secs(130);

struct Measured {
    made: usize,
    at_rest: usize,
    first: Duration,
    last: Duration,
    requests: Vec<Request>,
    cpu: Duration,
    memory: f64,
}

pub(crate) async fn run(options: &Options) {
    let count = options.sized(1000);
    figure::heading(
        "Opening",
        &format!("{count} machines in {CLUSTERS} clusters rest for {REST:?}, then open at once"),
    );
    let (t, east) = prepare().await;
    let opens = timetable::in_seconds((SETTLING + REST).as_secs() as i64);
    load::machines(&t, &east, count, CLUSTERS, &timetable::opening_at(opens)).await;
    let replica = contender::rota(&t).await;
    let ours = measure(&t, &replica, count, opens).await;
    assert_eq!(ours.made, count, "rota made every Machine");
    replica.stop().await;
    let floor = load::floor(&t, &ours.requests, count).await;
    drop(t);

    let each = |measured: &Measured| measured.requests.len() as f64 / measured.made as f64;
    figure::value("requests a minute at rest", &ours.at_rest.to_string(), Some(("none", ours.at_rest == 0)));
    within("first Machine", ours.first, Duration::from_millis(100));
    figure::value("the floor", &format!("{floor:.1?}"), None);
    ratio("last Machine", &format!("{:.1?}", ours.last), (ours.last.div_duration_f64(floor), "the floor"), 1.25);
    // A cluster's own status is not the cost of any one opening, and is lost in the rounding.
    figure::value("requests per opening", &format!("{:.1}", each(&ours)), Some(("6", each(&ours) < 6.25)));
    figure::value("processor time, and peak memory", &format!("{:.2?}, {:.0} MiB", ours.cpu, ours.memory), None);

    let Some(binary) = &options.five_spot else { return };
    let peer = five_spot(binary, count).await;
    figure::value("5-Spot: Machines made", &peer.made.to_string(), None);
    figure::value("5-Spot: requests a minute at rest", &peer.at_rest.to_string(), None);
    figure::value("5-Spot: first and last Machine", &format!("{:.1?}, {:.1?}", peer.first, peer.last), None);
    figure::value("5-Spot: requests per opening", &format!("{:.1}", each(&peer)), None);
    figure::value(
        "5-Spot: processor time, and peak memory",
        &format!("{:.2?}, {:.0} MiB", peer.cpu, peer.memory),
        None,
    );
    ratio(
        "rota's last Machine",
        &format!("{:.1?}", ours.last),
        (ours.last.div_duration_f64(peer.last), "5-Spot's"),
        0.5,
    );
    ratio(
        "rota's processor time",
        &format!("{:.2?}", ours.cpu),
        (ours.cpu.div_duration_f64(peer.cpu), "5-Spot's"),
        0.5,
    );
    ratio("rota's memory", &format!("{:.0} MiB", ours.memory), (ours.memory / peer.memory, "5-Spot's"), 0.5);
}

/// It is given its machines one by one. All at once it would be throttled, and would poll them in one burst.
async fn five_spot(binary: &Path, count: usize) -> Measured {
    let ((t, east), (opens, schedule)) = (prepare().await, whole_hour());
    let start = opens - PEER_POLL - SETTLING - REST;
    load::sleep_until(start).await;
    let process = contender::five_spot(&t, binary).await;
    for number in 0..count {
        load::sleep_until(start + PEER_POLL.mul_f64(number as f64 / count as f64)).await;
        load::machine(&t, &east, number, CLUSTERS, &schedule).await;
    }
    measure(&t, &process, count, opens).await
}

/// 5-Spot knows only whole hours. Somewhere one begins on the hour, at a quarter past and at half past.
fn whole_hour() -> (Timestamp, Value) {
    let earliest = (Timestamp::now() + PEER_POLL + SETTLING + REST).as_second();
    let next = |(zone, offset): (&'static str, i64)| {
        let hours = (earliest + offset * 60) / 3600 + 1;
        (Timestamp::UNIX_EPOCH + SignedDuration::from_mins(hours * 60 - offset), zone, hours % 24)
    };
    let zones = [("UTC", 0), ("Asia/Kathmandu", 345), ("Asia/Kolkata", 330)];
    let (opens, zone, hour) = zones.into_iter().map(next).min().expect("there are zones");
    (opens, json!({"daysOfWeek": ["mon-sun"], "hoursOfDay": [hour.to_string()], "timezone": zone}))
}

/// 5-Spot speaks only Cluster API v1beta1, so both are given that.
async fn prepare() -> (Test, Cluster) {
    let t = Test::private_on(Capi::V1beta1, &[]).await;
    let east = t.cluster("east").await;
    t.stand_in.stop();
    load::clusters(&t, &east, CLUSTERS).await;
    (t, east)
}

async fn measure(t: &Test, process: &Process, count: usize, opens: Timestamp) -> Measured {
    load::sleep_until(opens - RUN_UP).await;
    let before = contender::cpu(process);
    load::sleep_until(opens + Duration::from_secs(1)).await;
    load::until_within(PATIENCE, async || t.machines().count().await == count).await;
    load::until_quiet(t).await;
    let cpu = contender::cpu(process) - before;

    let mut requests = t.audit().matching(|it| it.resource != "leases" && it.verb != Verb::Watch);
    requests.retain(|it| it.received >= opens - RUN_UP - REST);
    let opening = requests.split_off(requests.partition_point(|it| it.received < opens - RUN_UP));
    let made = load::creations(&opening);
    assert!(!made.is_empty(), "no Machine was made:\n{}", process.log_tail());
    let (first, last) = (load::span(opens, made[0]), load::span(opens, made[made.len() - 1]));
    let memory = contender::peak_memory(process);
    Measured { made: made.len(), at_rest: requests.len(), first, last, requests: opening, cpu, memory }
}
