//! From an opening to the Machine's creation.

use std::time::Duration;

use jiff::Timestamp;
use rota_e2e::{
    Test, Value,
    audit::{Request, Verb},
    json, timetable,
};

use crate::figure::{self, Timings};

const MACHINES: u64 = 20;

pub(crate) async fn run() {
    let method = format!("{MACHINES} machines open a second apart; timed to the server's answer, in its audit log");
    figure::heading("Boundary", &method);
    let (t, east, _replica) = Test::serving().await;
    t.stand_in.stop();
    let first = timetable::in_seconds(5);
    let openings: Vec<_> = (0..MACHINES).map(|n| (format!("m{n}"), first + Duration::from_secs(n))).collect();
    for (name, opens) in &openings {
        t.machine(name, &east).schedule(timetable::opening_at(*opens)).create().await;
    }
    t.machines().wait_exists(&openings[openings.len() - 1].0).await;

    let (audit, mut lateness, mut bare) = (t.audit(), Timings::default(), Timings::default());
    for (name, opens) in &openings {
        let created = |it: &Request| it.is(Verb::Create, "machines") && it.succeeded() && it.name == *name;
        lateness.add(*opens, audit.wait("the Machine's creation", created).await.answered);
    }
    for (name, _) in &openings {
        let sent = audit.matching(|it| it.verb == Verb::Create && it.succeeded() && it.name == *name);
        let copy = |resource: &str| -> Value {
            let mut body = sent.iter().find(|it| it.resource == resource).expect("all three were sent").body.clone();
            body["metadata"]["name"] = json!(format!("bare-{name}"));
            body
        };
        let copies = ["k0sworkerconfigs", "remotemachines", "machines"].map(copy);
        let start = Timestamp::now();
        for (objects, body) in [t.bootstraps(), t.infrastructures(), t.machines()].iter().zip(copies) {
            objects.create(body).await;
        }
        bare.add(start, Timestamp::now());
    }
    lateness.print("boundary to Machine created", Some(Duration::from_millis(100)));
    lateness.print_against("a bare client's three creates", &bare);
}
