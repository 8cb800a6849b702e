//! Our samples and 5-Spot's examples, applied with kubectl and run.

use std::path::Path;

use rota_e2e::{Cluster, Replica, Test, eventually, json, kind, outside_folder, repository};

/// Applies a file to a fleet with these clusters, and waits until each machine is where `rota plan` says it is now.
async fn run(file: &Path, clusters: &[&str]) -> (Test, Vec<Cluster>, Replica) {
    let t = Test::start().await;
    let (clusters, replica) =
        tokio::join!(futures::future::join_all(clusters.iter().map(|name| t.cluster(name))), t.replica());
    t.objects(kind::SECRET).create(json!({"metadata": {"name": "ssh-key"}})).await;
    apply(&t, file).await;
    (t, clusters, replica)
}

async fn apply(t: &Test, file: &Path) {
    t.kubectl(&["apply", "-f", "-"]).stdin(read(file)).ok().await;
    eventually("the machines to follow their plan", async || {
        let now = jiff::Timestamp::now().as_second();
        let [from, to] = [now, now + 1].map(|second| jiff::Timestamp::from_second(second).unwrap().to_string());
        for planned in t.rota(&["plan", "-o", "json", "--from", &from, "--to", &to]).json().await.as_array()? {
            let machine = t.scheduled().get(planned["name"].as_str()?).await;
            let phase = if planned["windows"] == json!([]) { "Inactive" } else { "Active" };
            (machine.phase() == phase && machine.holds("SpecValid")).then_some(())?;
        }
        Some(())
    })
    .await;
}

/// A file's objects, left to land in the test's namespace.
fn read(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap().replace("  namespace: default\n", "")
}

#[tokio::test]
async fn one_edit_moves_the_whole_trading_desk() {
    let (t, clusters, _replica) = run(&repository().join("config/samples/trading-desk.yaml"), &["risk"]).await;
    t.objects(kind::SCHEDULE).patch_spec("after-hours", json!({"cron": "* * * * *"})).await;
    for desk in ["desk-01", "desk-02"] {
        let node = t.wait_joined(desk).await;
        clusters[0]
            .nodes()
            .wait(&node, "to be tainted", |it| it.has_taint("example.com/borrowed=true:NoSchedule"))
            .await;
    }
    t.objects(kind::SCHEDULE)
        .patch_spec("after-hours", json!({"cron": null, "hoursOfDay": [], "exceptions": []}))
        .await;
    for desk in ["desk-01", "desk-02"] {
        t.wait_phase(desk, "Inactive").await;
    }
}

#[tokio::test]
async fn the_gpu_server_passes_between_its_clusters() {
    let (t, clusters, _replica) =
        run(&repository().join("config/samples/gpu-day-night.yaml"), &["inference", "training"]).await;
    let shifts = [("gpu-1-day", "gpu-1-night"), ("gpu-1-night", "gpu-1-day")];
    for (cluster, (coming, going)) in clusters.iter().zip(shifts) {
        t.rota(&["wake", coming]).ok().await;
        t.rota(&["sleep", going]).ok().await;
        t.wait_joined(coming).await;
        assert_eq!(t.machines().get(coming).await["spec"]["clusterName"], *cluster.name);
        assert_eq!(t.children(going).await, [""; 0]);
    }
}

#[tokio::test]
async fn the_office_workers_stay_off_on_a_holiday_until_woken() {
    let (t, _clusters, _replica) = run(&repository().join("config/samples/office-hours.yaml"), &["ci"]).await;
    let always = json!([{"date": "2000-01-01", "endDate": "2999-12-31"}]);
    t.objects(kind::CALENDAR).patch_spec("office-closed", json!({"dates": always})).await;
    t.wait_phase("build-1", "Inactive").await;
    t.rota(&["wake", "-l", "rota.dev/group=build", "--for", "8h"]).ok().await;
    t.wait_joined("build-1").await;
}

#[tokio::test]
async fn five_spots_examples_run_and_its_bad_one_is_refused() {
    let Some(folder) = outside_folder("ROTA_TEST_CASES").map(|cases| cases.join("5spot")) else { return };
    let examples =
        [("basic", "business-hours-worker"), ("tainted", "batch-worker-tainted"), ("weekend", "weekend-worker")];
    let file = |example: &str| folder.join(example).with_extension("yaml");
    let (t, _clusters, _replica) = run(&file(examples[0].0), &["my-k0s-cluster"]).await;
    // Two of them name one host, so they take turns.
    for (example, name) in examples {
        apply(&t, &file(example)).await;
        t.rota(&["wake", name]).ok().await;
        t.wait_joined(name).await;
        t.scheduled().delete(name).await;
        t.scheduled().wait_gone(name).await;
    }
    let refused = t.kubectl(&["apply", "-f", "-"]).stdin(read(&file("bad-taint"))).run().await;
    assert!(refused.code == Some(1) && refused.stderr.contains("spec.nodeTaints[0].key"), "{refused:?}");
}
