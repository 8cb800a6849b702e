//! Whatever is parked comes back.

use http::Method;
use rota_e2e::{
    Object, Objects, json, kind,
    proxy::{Proxy, Verdict},
    windows::{Stage, closed, deployment, open, sizes},
};
use tokio_util::sync::CancellationToken;

async fn staged(replicas: &[u32]) -> (Stage, Objects) {
    let t = Stage::take().await;
    let apps = t.add_parker(&t.client).await;
    for (i, replicas) in replicas.iter().enumerate() {
        apps.create(deployment(&format!("app-{i}"), *replicas)).await;
    }
    (t, apps)
}

#[tokio::test]
async fn a_crash_after_any_write_loses_no_size() {
    let (t, apps) = staged(&[3, 5]).await;
    let proxy = Proxy::start(&t.server).await;
    t.windows().create(t.parking("park", open())).await;
    // Each replica dies as the server carries out this write, and gets no other of the kind through.
    let crash_at = async |method: Method, resource: &'static str| {
        let (done, sent) = (CancellationToken::new(), std::sync::Once::new());
        let token = done.clone();
        proxy.rule(move |call| {
            let mut verdict = Verdict::Pass;
            if call.method == method && call.concerns(resource) {
                verdict = Verdict::Hang;
                sent.call_once(|| verdict = Verdict::LoseReply(token.clone()));
            }
            verdict
        });
        let replica = t.manager().shards(1).via(&proxy.url).spawn().await;
        rota_e2e::eventually(&format!("a write to {resource}"), async || done.is_cancelled().then_some(())).await;
        t.kill_and_void(&replica).await;
        sizes(&apps).await
    };
    assert_eq!(crash_at(Method::POST, "secrets").await, [3, 5], "the journal comes first");
    assert!(matches!(crash_at(Method::PATCH, "scale").await[..], [0, 5] | [3, 0]));
    assert_eq!(crash_at(Method::PATCH, "secrets").await, [0, 0]);
    t.set_schedules("park", closed()).await;
    assert_eq!(crash_at(Method::PATCH, "secrets").await, [0, 0]);
    assert!(matches!(crash_at(Method::PATCH, "scale").await[..], [0, 5] | [3, 0]));
    // The next window opens with one still owed, and must not take its zero for its size.
    t.set_schedules("park", open()).await;
    assert_eq!(crash_at(Method::POST, "secrets").await, [3, 5]);
    assert_eq!(crash_at(Method::PATCH, "secrets").await, [0, 0]);

    // Even a window that is removed by force, with no manager running, is undone.
    t.windows().patch("park", json!({"metadata": {"finalizers": null}})).await;
    t.windows().delete("park").await;
    let _replica = t.manager().shards(1).start().await;
    t.journals("park").wait_all("to go", |all| all.is_empty()).await;
    assert_eq!(sizes(&apps).await, [3, 5]);
}

#[tokio::test]
async fn overlapping_windows_edits_and_deletions_all_end_in_the_first_sizes() {
    let (t, apps) = staged(&[3, 0]).await;
    let _replica = t.manager().start().await;
    let mut second = t.parking("second", closed());
    second["spec"]["actions"][0]["onStart"]["apply"]["template"] = "spec: {replicas: 1}".into();
    t.windows().create(t.parking("first", closed())).await;
    t.windows().create(second).await;
    for (window, opens, expected) in [
        ("first", true, [0, 0]),
        ("second", true, [1, 1]),
        ("first", false, [1, 1]),
        ("first", true, [1, 1]),
        ("second", false, [0, 0]),
        ("second", true, [1, 1]),
        ("first", false, [1, 1]),
    ] {
        t.set_schedules(window, if opens { open() } else { closed() }).await;
        t.settled(window, if opens { "Open" } else { "Closed" }).await;
        assert_eq!(sizes(&apps).await, expected, "after {window} opens: {opens}");
    }
    let first = t.windows().get("first").await;
    assert!(first.text("/status/clusters/0/message").contains("once ChangeWindow second lets them go"));
    assert_eq!(first["status"]["pendingResources"], 2);
    t.windows().delete("second").await;
    t.windows().wait_gone("second").await;
    t.journals("first").wait_all("to go", |all| all.is_empty()).await;
    assert_eq!(sizes(&apps).await, [3, 0]);

    // An edit to what is selected restores first, and an invalid one restores and parks nothing.
    apps.patch_spec("app-1", json!({"replicas": 2})).await;
    t.set_schedules("first", open()).await;
    t.settled("first", "Open").await;
    let only = json!([{"name": "deployments", "apiVersion": "apps/v1", "kind": "Deployment",
        "selector": {"matchLabels": {"app": "app-1"}}}]);
    t.windows().patch_spec("first", json!({"targets": only})).await;
    t.settled("first", "Open").await;
    assert_eq!(sizes(&apps).await, [3, 0]);
    t.windows().patch_spec("first", json!({"namespaceSelectors": null})).await;
    assert!(t.settled("first", "SpecInvalid").await["status"]["active"].is_null());
    t.journals("first").wait_all("to go", |all| all.is_empty()).await;
    assert_eq!(sizes(&apps).await, [3, 2]);
}

#[tokio::test]
async fn one_object_that_cannot_be_restored_holds_up_no_other() {
    let (t, apps) = staged(&[1, 2, 3, 4]).await;
    let _replica = t.manager().start().await;
    let window = t.parking("park", open());
    t.windows().create(window.clone()).await;
    t.settled("park", "Open").await;
    apps.patch_spec("app-0", json!({"replicas": 9})).await;
    apps.delete("app-1").await;
    apps.delete("app-2").await;
    apps.create(deployment("app-2", 7)).await;

    t.windows().delete("park").await;
    let stuck = t.settled("park", "RestoreFailed").await;
    assert!(stuck.reports("app-0") && stuck.reports("force is not set"), "{}", stuck.summary());
    assert_eq!((sizes(&apps).await, &stuck["status"]["pendingResources"]), (vec![9, 7, 4], &json!(1)));
    let mut actions = window["spec"]["actions"].clone();
    actions[0]["onEnd"]["apply"]["force"] = true.into();
    t.windows().patch_spec("park", json!({"actions": actions})).await;
    t.windows().wait_gone("park").await;
    assert_eq!(sizes(&apps).await, [1, 7, 4]);
}

#[tokio::test]
async fn a_size_that_was_set_by_hand_while_parked_outlasts_the_next_opening() {
    let (t, apps) = staged(&[3]).await;
    let _replica = t.manager().start().await;
    t.windows().create(t.parking("park", open())).await;
    t.settled("park", "Open").await;
    apps.patch_spec("app-0", json!({"replicas": 10})).await;
    for (schedules, reason, size) in [(closed(), "RestoreFailed", 10), (open(), "Open", 0), (closed(), "Closed", 10)] {
        t.set_schedules("park", schedules).await;
        t.settled("park", reason).await;
        assert_eq!(sizes(&apps).await, [size], "{reason}");
    }
}

#[tokio::test]
async fn a_window_that_cannot_start_whole_changes_nothing_and_can_be_deleted() {
    let (t, apps) = staged(&[2; 20]).await;
    let _replica = t.manager().start().await;
    let huge = r#"metadata: {annotations: {a: "{{ .target.metadata.name }}{{ range 6000 }}0123456789{{ end }}"}}"#;
    let cases = [
        ("/spec/actions/0/onEnd/apply/template", json!(huge), "TooManyTargets", "1000000 bytes"),
        ("/spec/actions/0/capture/size/path", json!("/spec/size"), "CaptureFailed", "there is no /spec/size"),
        (
            "/spec/actions/0/onEnd/apply/template",
            json!("metadata: {name: app-3}"),
            "CaptureFailed",
            "cannot change name",
        ),
        ("/spec/actions/0/onEnd/apply/template", json!("spec: {replicas: '2'}"), "CaptureFailed", "dry run of onEnd"),
        ("/spec/serviceAccount/name", json!("default"), "CaptureFailed", "allowed to impersonate"),
        ("/spec/targets/0/kind", json!("Deploymnet"), "KindNotServed", "apps/v1 Deploymnet is not served"),
        ("/spec/actions/0/onStart/apply/force", json!(false), "StartFailed", "failed for 20 of 20"),
    ];
    let refused = cases.iter().enumerate().map(async |(i, (pointer, value, reason, says))| {
        let name = format!("case-{i}");
        let mut window = t.parking(&name, open());
        *window.pointer_mut(pointer).unwrap() = value.clone();
        t.windows().create(window).await;
        let window = t.settled(&name, reason).await;
        assert!(window.fails("Ready") && window.reports(says), "{}", window.summary());
        t.windows().delete(&name).await;
        t.windows().wait_gone(&name).await;
    });
    futures::future::join_all(refused).await;
    assert!(apps.list().await.iter().all(|app| app["metadata"]["generation"] == 1));
}

#[tokio::test]
async fn a_start_runs_once_and_a_field_that_the_end_leaves_out_is_removed() {
    let (t, apps) = staged(&[2]).await;
    let all = json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "patch"]}]);
    t.dev.objects(kind::ROLE).patch("parker", json!({"rules": all})).await;
    let step = |template: &str| json!({"apply": {"template": template}});
    let mut window = t.parking("mark", open());
    window["spec"]["actions"] = json!([
        {"name": "stamp", "targets": ["deployments"],
            "onStart": step("metadata: {annotations: {at: {{ .window.start | quote }} }}")},
        {"name": "label", "targets": ["deployments"], "onEnd": step("metadata: {labels: {}}"),
            "onStart": step("metadata: {labels: {night: {{ .target.metadata.name }} }}")},
    ]);
    t.windows().create(window).await;
    let replica = t.manager().start().await;
    let status = t.settled("mark", "Open").await["status"].clone();
    let app: Object = apps.get("app-0").await;
    assert_eq!((app.annotation("at"), app.label("night")), (status["windowStart"].as_str(), Some("app-0")));
    assert_eq!(status["pendingResources"], 1);

    apps.annotate("app-0", "at", "by hand").await;
    replica.stop().await;
    t.set_schedules("mark", rota_e2e::windows::closing_at(rota_e2e::timetable::in_seconds(7200))).await;
    let _replica = t.manager().start().await;
    t.settled("mark", "Open").await;
    t.set_schedules("mark", closed()).await;
    t.settled("mark", "Closed").await;
    let app = apps.get("app-0").await;
    assert_eq!((app.annotation("at"), app.label("night")), (Some("by hand"), None));
}
