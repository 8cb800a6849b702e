//! The commands that talk to a cluster.

use rota_e2e::{Cli, Object, Output, Test, Value, eventually, fleet::Member, install, json, kind};

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_fails(output: &Output, words: &[&str]) {
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_says(&output.stderr, words);
}

#[tokio::test]
async fn wake_sleep_and_resume_steer_just_the_selected_machines() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("night", &east).closed().label("desk", "fx").create().await;
    t.machine("day", &east).join().await;

    assert_says(&t.rota(&["sleep", "--all", "--dry-run"]).ok().await, &["day asleep", "night asleep", "(dry run)"]);
    assert_fails(&t.rota(&["sleep", "day", "typo"]).run().await, &["no ScheduledMachine typo"]);
    assert_fails(&t.rota(&["sleep", "-l", "desk=rates"]).run().await, &["no ScheduledMachine is selected"]);
    assert_fails(&t.rota(&["sleep", "day", "--until", "2020-01-01"]).run().await, &["ago"]);
    t.rota(&["wake", "-l", "desk=fx", "--for", "8h"]).ok().await;
    t.wait_joined("night").await;
    assert!(t.scheduled().get("day").await["spec"]["override"].is_null());

    t.rota(&["sleep", "sm/day"]).ok().await;
    t.wait_phase("day", "Inactive").await;
    assert_says(&t.rota(&["plan"]).ok().await, &["woken by hand", "put to sleep by hand"]);

    t.rota(&["resume", "--all"]).ok().await;
    tokio::join!(t.wait_joined("day"), t.wait_phase("night", "Inactive"));
}

#[tokio::test]
async fn reclaim_takes_a_machine_past_its_budget_and_outranks_wake() {
    let (t, east, _replica) = Test::serving().await;
    let node = t.machine("a", &east).join().await;
    east.pod("db", &node).run().await;
    east.budget("db", 1).await;
    t.stand_in.set("a", |it| it.awaits_pods = true);
    let uid = t.machines().get("a").await.uid().to_owned();

    t.rota(&["reclaim", "a", "--reason", "the owner is back"]).ok().await;
    east.pods().wait_gone("db").await;
    let held = t.wait_phase("a", "Disabled").await;
    let hold: Value = serde_json::from_str(held.annotation("rota.dev/reclaim-hold").unwrap()).unwrap();
    assert_eq!(hold["machineUid"], uid);
    assert_says(&t.rota(&["status", "a"]).ok().await, &["is Disabled", "the owner is back", "rota resume"]);
    assert_says(&t.rota(&["wake", "a"]).ok().await, &["but kept out: reclaimed"]);
    t.wait_phase("a", "Disabled").await;

    t.rota(&["reclaim", "a", "--for", "2s"]).ok().await;
    t.wait_joined("a").await;
}

#[tokio::test]
async fn a_user_who_may_only_edit_scheduled_machines_can_reclaim_and_see_why() {
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).join().await;
    // The accounts of a test's own namespace have a manager's rights there, so this one comes from next door.
    let elsewhere = t.neighbour().await;
    let user = install::service_account(&t.client, &t.server.admin, &elsewhere.namespace, "owner").await;
    let rule = json!({"apiGroups": ["5spot.finos.org"], "resources": ["scheduledmachines"], "verbs": ["get", "list", "patch"]});
    t.objects(kind::ROLE).create(json!({"metadata": {"name": "owner"}, "rules": [rule]})).await;
    let binding = json!({
        "metadata": {"name": "owner"},
        "roleRef": {"kind": "Role", "name": "owner"},
        "subjects": [{"kind": "ServiceAccount", "name": "owner", "namespace": elsewhere.namespace}],
    });
    t.objects(kind::ROLE_BINDING).create(binding).await;
    let file = t.folder.join("owner");
    user.write(&file);
    let rota = |args: &[&str]| Cli::rota(args).arg("--kubeconfig").arg(&file).arg("-n").arg(&t.namespace);

    eventually("the role to apply", async || (rota(&["reclaim", "a"]).run().await.code == Some(0)).then_some(())).await;
    t.wait_phase("a", "Disabled").await;
    assert_says(&rota(&["status"]).ok().await, &["1 Disabled", "cannot show the clusters", "cannot show the replicas"]);
    assert_says(&rota(&["status", "a"]).ok().await, &["is Disabled", "forbidden"]);
}

#[tokio::test]
async fn status_shows_the_fleet_and_says_when_nobody_runs_it() {
    let (t, east, replica) = Test::serving().await;
    let node = t.machine("in", &east).join().await;
    t.machine("out", &east).closed().create().await;
    t.wait_phase("out", "Inactive").await;
    t.workload_clusters().wait("east", "to count both", |it| it["status"]["machines"]["total"] == 2).await;

    let status =
        |more: &'static [&'static str]| t.rota(&[&["status", "--manager-namespace", &t.namespace], more].concat());
    assert_says(
        &status(&[]).ok().await,
        &["r1-", "0,1", "Ready", "1/2", &node, "joins in 11h", "1 Active, 1 Inactive"],
    );
    let report = Object(status(&["-o", "json"]).json().await);
    assert_eq!((report.items("/machines").len(), &report["replicas"][0]["shards"]), (2, &json!([0, 1])));

    let as_yaml: Value = serde_saphyr::from_str(&status(&["-o", "yaml"]).ok().await).unwrap();
    assert_eq!(as_yaml["machines"][0]["spec"], report["machines"][0]["spec"]);

    replica.stop().await;
    t.scheduled().patch_spec("out", json!({"priority": 1})).await;
    assert_says(&status(&[]).ok().await, &["no manager is running", "the status of 1 is out of date"]);
    assert_says(&status(&["out"]).ok().await, &["no manager has seen its latest edit"]);
}

#[tokio::test]
async fn status_of_a_machine_gives_the_providers_own_error_in_one_screen() {
    let (t, east, _replica) = Test::serving().await;
    t.stand_in.set("a", |it| it.error = Some("ssh: handshake failed\x1b[2J".into()));
    t.machine("a", &east).create().await;
    t.wait_phase("a", "Active").await;
    t.infrastructures().wait("a", "to fail", |it| it.reports("handshake failed")).await;
    let screen = t.rota(&["status", "a"]).ok().await;
    assert_says(&screen, &["RemoteMachine", "ssh: handshake failed\u{fffd}[2J", "a.invalid:22"]);
    assert!(screen.lines().count() <= 40, "{screen}");
}

#[tokio::test]
async fn the_plan_of_a_cluster_is_the_plan_of_the_files_applied_to_it() {
    let t = Test::start().await;
    let samples = rota_e2e::repository().join("config/samples");
    t.kubectl(&["apply", "-f"]).arg(&samples).ok().await;
    let plan = || t.rota(&["plan", "-n", &t.namespace, "--from", "2027-12-20", "-o", "json"]);
    let live = plan().json().await;
    assert_eq!(live.as_array().unwrap().len(), 5);
    assert_eq!(live, plan().arg("-f").arg(&samples).json().await);
    let exported = t.kubectl(&["get", "sm,schedules.rota.dev,calendars", "-o", "yaml"]).ok().await;
    assert_eq!(live, plan().arg("-f").arg("-").stdin(exported).json().await);
}

#[tokio::test]
async fn an_imported_calendar_applies() {
    let t = Test::start().await;
    let file = rota_e2e::repository().join("tests/data/google.ics");
    let import = |format| Cli::rota(&["calendar", "import", "--from", "2027-01-01", "-o", format]).arg(&file);
    t.kubectl(&["apply", "-f", "-"]).stdin(import("yaml").ok().await).ok().await;
    assert_eq!(t.objects(kind::CALENDAR).get("google").await["spec"], import("json").json().await["spec"]);
}

#[tokio::test]
async fn cluster_add_stores_one_context_with_its_files_inline_and_the_manager_uses_it() {
    let t = Test::start().await;
    let (west, _replica) = tokio::join!(t.unregistered_cluster("west", Member::Workload1.server().await), t.replica());
    let mut config = west.kubeconfig.clone();
    let token = config.0["users"][0]["user"]["token"].take();
    std::fs::write(t.folder.join("token"), format!("{}\n", token.as_str().unwrap())).unwrap();
    config.0["users"][0]["user"] = json!({"tokenFile": "token"});
    config.0["users"].as_array_mut().unwrap().push(json!({"name": "other", "user": {"token": "not-for-rota"}}));
    let file = t.folder.join("west");
    config.write(&file);
    let add =
        |more: &'static [&'static str]| t.rota(&[&["cluster", "add", "west"], more, &["--from"]].concat()).arg(&file);

    assert_says(&add(&["--dry-run"]).ok().await, &["Kubernetes v1.", "(dry run)"]);
    assert_eq!(t.objects(kind::SECRET).find("west-kubeconfig").await, None);
    assert_says(&add(&[]).ok().await, &["created"]);
    assert_says(&add(&[]).ok().await, &["unchanged"]);
    let stored =
        t.kubectl(&["get", "secret", "west-kubeconfig", "-o", "go-template={{.data.value | base64decode}}"]).ok().await;
    assert!(!stored.contains("not-for-rota") && !stored.contains("tokenFile"));
    t.workload_clusters().wait("west", "to be reachable", |it| it.holds("Ready")).await;
    t.machine("a", &west).join().await;

    west.kubeconfig_for("rotated").await.write(&file);
    assert_fails(&add(&[]).run().await, &["--replace"]);
    assert_says(&add(&["--replace"]).ok().await, &["replaced"]);
}

#[tokio::test]
async fn cluster_add_refuses_a_weak_credential_and_leaves_cluster_apis_secret_alone() {
    let t = Test::start().await;
    let east = t.cluster("east").await;
    let add = |name, yaml: String| t.rota(&["cluster", "add", name, "--from", "-", "--replace"]).stdin(yaml).run();
    let weak = install::service_account(east.client(), &east.server().admin, "default", &t.namespace).await;
    assert_fails(&add("west", weak.yaml()).await, &["may not", "patch nodes", "create pods/eviction"]);
    assert_fails(&add("west", weak.with_token("expired").yaml()).await, &["401"]);
    assert_fails(&add("east", east.kubeconfig.yaml()).await, &["belongs to another controller"]);
    assert_eq!(t.objects(kind::SECRET).names().await, ["east-kubeconfig"]);
}
