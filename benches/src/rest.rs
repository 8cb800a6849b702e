//! Requests while nothing changes.

use std::time::Duration;

use jiff::Timestamp;
use rota_e2e::{
    Object, Test,
    audit::{Request, Verb},
    eventually,
};

use crate::figure;

const MACHINES: usize = 200;
const SPAN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Lease,
    Probe,
    Watch,
    Other,
}

fn purpose(request: &Request) -> Purpose {
    match request.verb {
        Verb::Watch => Purpose::Watch,
        _ if request.resource == "leases" => Purpose::Lease,
        _ if request.uri.starts_with("/version") => Purpose::Probe,
        _ => Purpose::Other,
    }
}

pub(crate) async fn run() {
    let method =
        format!("1 replica, 1 cluster, {MACHINES} machines, half of them in; both servers' audit logs for {SPAN:?}");
    figure::heading("At rest", &method);
    let t = Test::start().await;
    let (east, _replica) = tokio::join!(t.cluster("east"), t.replica_with().shards(32).start());
    for number in 0..MACHINES {
        let machine = t.machine(&format!("m{number}"), &east).taints(&["batch:NoSchedule"]);
        if number % 2 == 0 { machine } else { machine.closed() }.create().await;
    }
    t.scheduled().wait_all("to settle", |all: &[&Object]| all.iter().all(|it| it.holds("Ready"))).await;

    let since = |start: Timestamp| {
        let requests =
            [t.audit(), east.audit()].into_iter().flat_map(move |log| log.matching(|it| it.received > start));
        requests.map(|request| purpose(&request)).collect::<Vec<_>>()
    };
    let quiet = async || (!since(Timestamp::now() - Duration::from_secs(3)).contains(&Purpose::Other)).then_some(());
    eventually("three quiet seconds", quiet).await;
    let start = Timestamp::now();
    tokio::time::sleep(SPAN).await;

    let purposes = since(start);
    let count = |wanted| purposes.iter().filter(|&&purpose| purpose == wanted).count();
    for (name, purpose) in
        [("Lease renewals", Purpose::Lease), ("health probes", Purpose::Probe), ("watches reopened", Purpose::Watch)]
    {
        figure::value(name, &format!("{} a minute", count(purpose)), None);
    }
    let other = count(Purpose::Other);
    figure::value("all other requests", &format!("{other} a minute"), Some(("none", other == 0)));
}
