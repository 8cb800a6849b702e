//! From the reclaim annotation to the deletion of the Machine and its pods.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use rota_e2e::{Cluster, NEVER, Test, audit::Verb, json};

use crate::figure::{self, Timings};

const MACHINES: usize = 10;
const PODS: usize = 10;

/// Gives the pods' names. They end when their grace does, so the stand-in is quiet while the deletes are timed.
async fn load(cluster: &Cluster, machine: &str, node: &str) -> Vec<String> {
    let names: Vec<_> = (0..PODS).map(|n| format!("{machine}-{n}")).collect();
    join_all(names.iter().map(|name| cluster.pod(name, node).stops_after(Duration::from_secs(30)).run())).await;
    names
}

pub(crate) async fn run() {
    let method =
        format!("{MACHINES} machines with {PODS} pods each, in turn; from sending the annotation to the last answer");
    figure::heading("Reclaim", &method);
    let (t, east, _replica) = Test::serving().await;
    t.stand_in.set_default(|it| it.teardown = NEVER);
    let (mut reclaims, mut bare) = (Timings::default(), Timings::default());
    let pods = east.pods();
    for number in 0..MACHINES {
        let name = format!("m{number}");
        let node = t.machine(&name, &east).join().await;
        let names = load(&east, &name, &node).await;
        let start = Timestamp::now();
        east.reclaim(&node).await;
        pods.wait_all("to go", |all| all.is_empty()).await;
        let machine =
            t.audit().wait("the Machine's deletion", |it| it.is(Verb::Delete, "machines") && it.name == name).await;
        let deletes = east.audit().matching(|it| it.is(Verb::Delete, "pods") && names.contains(&it.name));
        assert!(deletes.len() >= PODS, "rota deleted only {} pods", deletes.len());
        reclaims.add(start, deletes.iter().map(|it| it.answered).fold(machine.answered, Timestamp::max));

        let name = format!("bare{number}");
        let node = east.add_node(&name).await;
        load(&east, &name, node.name()).await;
        let start = Timestamp::now();
        east.reclaim(node.name()).await;
        east.nodes().patch_spec(node.name(), json!({"unschedulable": true})).await;
        join_all(pods.names().await.iter().map(|pod| pods.delete_with(pod, json!({"gracePeriodSeconds": 1})))).await;
        bare.add(start, Timestamp::now());
        pods.wait_all("to go", |all| all.is_empty()).await;
    }
    reclaims.print("annotation to Machine and pods deleted", Some(Duration::from_millis(250)));
    reclaims.print_against("a bare client's cordon, list and deletes", &bare);
}
