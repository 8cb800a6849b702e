//! A replica ends, and another serves its clusters.

use rota_e2e::{Signal, Test, eventually, json, timetable};

async fn the_survivor_serves_every_cluster_after(signal: Signal) {
    let (t, east, leaver) = Test::serving().await;
    let (west, survivor) = tokio::join!(t.cluster_apart_from(&east), t.replica());
    let shared = async || (survivor.metrics().await.sum("rota_shards_held", &[]) == Some(1.0)).then_some(());
    eventually("each to hold a shard", shared).await;
    for cluster in [&east, &west] {
        for role in ["stays", "leaves"] {
            t.machine(&format!("{}-{role}", cluster.name), cluster).join().await;
        }
    }
    let machines = t.machines().list().await;

    leaver.signal(signal);
    assert_eq!(leaver.exit().await.success(), signal == Signal::Term);
    for cluster in [&east, &west] {
        t.reschedule(&format!("{}-leaves", cluster.name), timetable::closed()).await;
        t.machine(&format!("{}-new", cluster.name), cluster).create().await;
    }
    for cluster in [&east, &west] {
        let name = |role| format!("{}-{role}", cluster.name);
        t.wait_out(&name("leaves"), "Inactive").await;
        t.wait_joined(&name("new")).await;
        let kept = t.machines().get(&name("stays")).await;
        assert!(!kept.is_deleting() && machines.iter().any(|machine| machine.uid() == kept.uid()));
        let served = |it: &rota_e2e::Object| it.text("/status/replica").starts_with(&survivor.name);
        t.workload_clusters().wait(&cluster.name, "to name the survivor", served).await;
        t.scheduled().patch_spec(&name("stays"), json!({"killSwitch": true})).await;
        t.wait_out(&name("stays"), "Terminated").await;
    }
}

#[tokio::test]
async fn after_sigterm_the_survivor_serves_every_cluster() {
    the_survivor_serves_every_cluster_after(Signal::Term).await;
}

#[tokio::test]
async fn after_sigkill_the_survivor_serves_every_cluster() {
    the_survivor_serves_every_cluster_after(Signal::Kill).await;
}

#[tokio::test]
async fn a_first_install_serves_and_a_replica_with_no_shard_is_ready_too() {
    let t = Test::start().await;
    let start = || t.replica_with().shards(1).first_install().start();
    let (east, first, second) = tokio::join!(t.cluster("east"), start(), start());
    t.machine("a", &east).join().await;
    let mut held = 0.0;
    for replica in [first, second].iter() {
        assert_eq!(replica.get("/readyz").await.0, 200);
        held += replica.metrics().await.sum("rota_shards_held", &[]).unwrap();
    }
    assert!(held <= 1.0);
}
