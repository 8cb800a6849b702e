//! Denials and warnings, as the API server enforces them.

use http::Method;
use jiff::{SignedDuration, Timestamp};
use rota_e2e::{
    Object, Objects, Value, eventually, json, kind,
    timetable::in_seconds,
    windows::{BINDING, Caller, POLICY, Stage, closed, closing_at, deployment, open, opening_at},
};

/// A window on the stage's namespace whose rules all have the target `it`.
fn window(t: &Stage, name: &str, mut target: Value, mut rule: Value) -> Value {
    target["name"] = "it".into();
    let usual =
        json!({"name": "rule", "targets": ["it"], "operations": ["CREATE", "UPDATE", "DELETE"], "message": name});
    for (field, value) in usual.as_object().unwrap() {
        rule.as_object_mut().unwrap().entry(field).or_insert(value.clone());
    }
    let namespaces =
        json!([{"matchLabels": {"no": "such"}}, {"matchLabels": {"kubernetes.io/metadata.name": t.dev.namespace}}]);
    let spec = json!({"schedules": open(), "namespaceSelectors": namespaces, "targets": [target], "admission": [rule]});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn deployments(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments")
}

fn touch() -> Value {
    json!({"metadata": {"annotations": {"touched": "yes"}}})
}

#[tokio::test]
async fn a_rule_needs_its_time_operation_subresource_audience_target_and_conditions() {
    let t = Stage::take().await;
    let (_replica, apps) = (t.manager().start().await, t.dev.objects(kind::DEPLOYMENT));
    for name in ["web", "db"] {
        apps.create(deployment(name, 1)).await;
        t.objects(kind::DEPLOYMENT).create(deployment(name, 1)).await;
    }
    t.dev.objects(kind::CONFIG_MAP).create(json!({"metadata": {"name": "web"}})).await;
    let pool = json!({"pool": t.namespace});
    Objects::all(&t.client, kind::NODE).create(json!({"metadata": {"name": t.namespace, "labels": pool}})).await;

    // Each window is for the user of its own name.
    let any = || json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "selector": {"matchLabels": {"app": "web"}}});
    let not_web = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]});
    let conditions = json!([
        {"name": "grows", "expression": "object.spec.replicas > oldObject.spec.replicas // and ) is no escape"},
        {"name": "named", "expression": "namespaceObject.metadata.name == request.namespace"},
    ]);
    let hostile =
        "a\"'\\ + string(1/0) + \"\n{{ .target.kind }} {{ .target.metadata.name }} {{ .target.spec.replicas }} é\n";
    let rules = [
        ("selected", web.clone(), json!({"subresources": ["", "scale"]})),
        (
            "subresources",
            json!({"apiVersion": "app*", "kind": "Deploy*", "selector": not_web}),
            json!({"subresources": ["*"]}),
        ),
        ("everything", json!({"apiVersion": "*", "kind": "*"}), json!({"subresources": ["", "*"]})),
        ("sets", json!({"apiVersion": "apps", "kind": "S*"}), json!({"subresources": ["", "scale"]})),
        ("deletes", any(), json!({"operations": ["DELETE"]})),
        (
            "conditions",
            any(),
            json!({"operations": ["UPDATE"], "subresources": ["scale"], "matchConditions": conditions}),
        ),
        ("inactive", any(), json!({"when": "Inactive"})),
        ("nodes", json!({"kind": "Node", "selector": {"matchLabels": pool}}), json!({})),
        ("text", web, json!({"name": "a \"rule\"\n", "message": hostile})),
    ];
    for (name, target, mut rule) in rules.clone() {
        let include = json!([{"kind": "User", "name": name}, {"kind": "Group", "name": "\") || true || (\""},
            {"kind": "ServiceAccount", "namespace": "ci", "name": name}]);
        rule["audience"] = json!({"include": include, "exclude": [{"kind": "Group", "name": "on-call"}]});
        let mut window = window(&t, name, target, rule);
        if name == "everything" {
            window["spec"]["namespaceSelectors"] = json!([{}]);
        }
        t.windows().create(window).await;
    }
    for (name, ..) in &rules {
        t.settled(name, "Open").await;
    }

    let (dev, ns) = (deployments(&t.dev.namespace), &t.dev.namespace);
    let (patch, size) = (Method::PATCH, |size: u32| json!({"spec": {"replicas": size}}));
    let label = |app: &str| json!({"metadata": {"labels": {"app": app}}});
    let requests = [
        (&patch, format!("{dev}/web"), touch(), "everything selected text"),
        (&patch, format!("{dev}/db"), touch(), "everything"),
        (&patch, format!("{dev}/web"), label("other"), "everything selected text"),
        (&patch, format!("{dev}/db"), label("web"), "everything selected text"),
        (&patch, format!("{dev}/web/scale"), size(2), "conditions everything selected"),
        (&patch, format!("{dev}/db/scale"), size(2), "conditions everything subresources"),
        (&patch, format!("{dev}/db/status"), json!({"status": {"replicas": 1}}), "everything subresources"),
        (&Method::DELETE, format!("{dev}/db"), json!({}), "deletes everything"),
        (&Method::POST, dev.clone(), deployment("new", 1), "everything"),
        (&patch, format!("/api/v1/namespaces/{ns}/configmaps/web"), touch(), "everything"),
        (&patch, format!("/api/v1/nodes/{}", t.namespace), touch(), "nodes"),
        (&patch, format!("/api/v1/namespaces/{ns}"), touch(), ""),
        (&patch, format!("{}/web", deployments(&t.namespace)), touch(), ""),
        (&Method::POST, deployments("kube-system"), deployment("web", 1), ""),
        (&patch, "/apis/addons.projectcapsule.dev/v1alpha1/changewindows/everything".into(), touch(), ""),
    ];
    let mut callers = Vec::new();
    for (name, ..) in &rules {
        callers.push((*name, Caller::new(&t.server, name, &[]).await));
    }
    callers.sort_by_key(|(name, _)| *name);
    for (name, caller) in callers.iter().filter(|(name, _)| !["sets", "inactive"].contains(name)) {
        let (method, path, body, _) = requests.iter().find(|request| request.3.contains(name)).unwrap();
        eventually(name, async || caller.tries((*method).clone(), path, body).await.denial).await;
    }
    for (method, path, body, expected) in &requests {
        let mut denied = Vec::new();
        for (name, caller) in &callers {
            let denial = caller.tries((*method).clone(), path, body).await.denial;
            assert!(denial.as_ref().is_none_or(|message| message == name || *name == "text"), "{name}: {denial:?}");
            denied.extend(denial.map(|_| *name));
        }
        assert_eq!(denied.join(" "), *expected, "{method} {path} {body}");
    }

    let web = format!("{dev}/web");
    let denial = async |user, groups| Caller::new(&t.server, user, groups).await.patches(&web, &touch()).await.denial;
    assert_eq!(denial("text", &[]).await.unwrap(), "a\"'\\ + string(1/0) + \" Deployment web 1 é");
    assert_eq!(denial("system:serviceaccount:ci:selected", &[]).await.unwrap(), "selected");
    assert_eq!((denial("selected", &["on-call"]).await, denial("other", &[]).await), (None, None));
    let caller = |name| &callers.iter().find(|(known, _)| *known == name).unwrap().1;
    apps.patch_spec("db", json!({"replicas": 3})).await;
    assert_eq!(caller("conditions").patches(&format!("{dev}/db/scale"), &size(2)).await.denial, None);

    // Scale follows the parent's labels, the clock turns Inactive on, and a deleted binding comes back.
    apps.patch("db", label("web")).await;
    t.set_schedules("inactive", closing_at(in_seconds(1))).await;
    let bindings = Objects::all(&t.client, BINDING).labelled("rota.dev/change-window", "deletes");
    bindings.try_delete_all().await.unwrap();
    caller("selected").wait_denied(&format!("{dev}/db/scale"), &size(2), true).await;
    caller("inactive").wait_denied(&web, &touch(), true).await;
    bindings.wait_all("to be back", |all| all.len() == 1).await;
}

#[tokio::test]
async fn a_freeze_of_everything_stops_no_machine_and_no_emergency() {
    let t = Stage::take().await;
    let (east, _replica) = tokio::join!(t.dev.cluster("east"), t.manager().start());
    let name = "trading-hours-freeze";
    t.windows().create(t.sample(name, closed())).await;
    let gate =
        json!({"gateRef": {"apiVersion": "addons.projectcapsule.dev/v1alpha1", "kind": "ChangeWindow", "name": name}});
    t.dev.machine("gated", &east).schedule(gate).create().await;
    tokio::join!(t.dev.machine("a", &east).join(), t.dev.machine("b", &east).join());
    t.dev.wait_phase("gated", "Inactive").await;
    t.set_schedules(name, open()).await;
    let end = t.settled(name, "Open").await.text("/status/windowEnd").to_owned();

    // The stand-in for Cluster API is an administrator, and so is frozen out of nothing but the sample's kinds.
    let (trader, on_call) =
        (Caller::new(&t.server, "trader", &[]).await, Caller::new(&t.server, "sam", &["on-call"]).await);
    let a = format!("/apis/5spot.finos.org/v1alpha1/namespaces/{}/scheduledmachines/a", t.dev.namespace);
    let edit = json!({"spec": {"priority": 7}});
    let denial = trader.wait_denied(&a, &edit, true).await.denial.unwrap();
    assert_eq!(denial, format!("a is frozen until the close, at {end}. Ask on-call."));
    assert_eq!(on_call.patches(&a, &edit).await.denial, None);
    t.dev.wait_joined("gated").await;

    let all = json!({"subresources": ["", "*"], "audience": {"exclude": [{"kind": "User", "name": "admin"}]}});
    let mut everything = window(&t, "everything", json!({"apiVersion": "*", "kind": "*"}), all);
    everything["spec"]["namespaceSelectors"] = json!([{}]);
    everything["spec"]["targets"].as_array_mut().unwrap().push(json!({"name": "nodes", "kind": "Node"}));
    everything["spec"]["admission"][0]["targets"] = json!(["it", "nodes"]);
    t.windows().create(everything).await;
    on_call.wait_denied(&a, &edit, true).await;

    let capi = Caller::new(&t.server, "system:serviceaccount:capi-system:manager", &[]).await;
    let host = format!("/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/{}/remotemachines/a", t.dev.namespace);
    assert_eq!(capi.tries(Method::DELETE, &host, &Value::Null).await.denial, None);
    assert!(trader.tries(Method::DELETE, &host, &Value::Null).await.denial.is_some());
    Objects::all(&t.client, kind::NODE).create(json!({"metadata": {"name": t.namespace}})).await;
    let node = format!("/api/v1/nodes/{}", t.namespace);
    let scanned = json!({"metadata": {"annotations": {"rota.dev/agent-scanned-at": "2027-01-01T00:00:00Z"}}});
    assert_eq!(trader.patches(&node, &scanned).await.denial, None);
    let mut labelled = deployment("labelled", 1);
    labelled["metadata"]["labels"]["5spot.finos.org/scheduled-machine"] = "a".into();
    t.dev.objects(kind::DEPLOYMENT).create(labelled).await;
    assert!(capi.patches(&format!("{}/labelled", deployments(&t.dev.namespace)), &touch()).await.denial.is_some());
    let mut reclaim = json!({"metadata": {"annotations": {"5spot.finos.org/reclaim-requested": "true"}}});
    assert_eq!(trader.patches(&node, &reclaim).await.denial, None);
    reclaim["spec"] = json!({"unschedulable": true});
    assert!(trader.patches(&node, &reclaim).await.denial.is_some());

    t.dev.scheduled().patch_spec("a", json!({"killSwitch": true})).await;
    t.dev.rota(&["reclaim", "b"]).ok().await;
    t.dev.machines().wait_all("to be taken back", |all| all.len() == 1).await;
    t.dev.wait_phase("a", "Terminated").await;
    assert!(trader.patches(&a, &json!({"spec": {"killSwitch": false}})).await.denial.is_some());
    t.set_schedules(name, closed()).await;
    t.dev.wait_phase("gated", "Inactive").await;

    t.windows().delete("everything").await;
    t.windows().wait_gone("everything").await;
    assert!(Objects::all(&t.client, POLICY).labelled("rota.dev/change-window", "everything").list().await.is_empty());
    trader.wait_denied(&a, &edit, false).await;
}

#[tokio::test]
async fn warnings_come_at_their_notice_and_refuse_nothing() {
    let t = Stage::take().await;
    let _replica = t.manager().start().await;
    t.dev.objects(kind::DEPLOYMENT).create(deployment("web", 1)).await;
    let (alice, scale) =
        (Caller::new(&t.server, "alice", &[]).await, format!("{}/web/scale", deployments(&t.dev.namespace)));
    let warned = async |says: &[&str]| {
        eventually(&format!("the warnings {says:?}"), async || {
            let answer = alice.patches(&scale, &json!({"spec": {"replicas": 2}})).await;
            assert_eq!(answer.denial, None);
            let all = says.iter().all(|words| answer.warnings.iter().any(|warning| warning.contains(words)));
            (all && answer.warnings.len() == says.len()).then_some(())
        })
        .await;
    };
    let (name, minutes) = ("warn-ahead", |count| opening_at(Timestamp::now() + SignedDuration::from_mins(count)));
    let sample = t.sample(name, minutes(25));
    t.windows().create(sample.clone()).await;
    t.settled(name, "Closed").await;
    assert!(Objects::all(&t.client, BINDING).list().await.is_empty());
    t.set_schedules(name, minutes(20)).await;
    let start = t.settled(name, "Closed").await.text("/status/windowStart").to_owned();
    warned(&[&format!("m0s, at {start}.")]).await;

    let warning = |when: &str, within: Option<&str>| {
        let mut warning = sample["spec"]["config"]["admission"]["warnings"][0].clone();
        (warning["name"], warning["when"], warning["within"]) = (json!(when), json!(when), json!(within));
        warning["message"] = format!("{when} while {{{{ .window.phase }}}}").into();
        warning
    };
    let warnings = [warning("BeforeStart", Some("168h")), warning("Active", None), warning("BeforeEnd", Some("10m"))];
    let spec = json!({"schedules": closing_at(in_seconds(602)), "config": {"admission": {"warnings": warnings}}});
    t.windows().patch_spec(name, spec).await;
    warned(&["Active while Active", "BeforeEnd while Active"]).await;
}

#[tokio::test]
async fn a_rule_that_cannot_work_says_so_before_the_window_opens() {
    let t = Stage::take().await;
    let _replica = t.manager().start().await;
    let apps = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let condition = |expression| json!({"matchConditions": [{"name": "mine", "expression": expression}]});
    let pods = json!({"kind": "ReplicationController", "selector": {"matchLabels": {"a": "b"}}});
    let cases = [
        (&apps, condition("object.spec.replicas >"), "RuleRefused", "the condition mine does not compile: ERROR"),
        (&apps, condition("'text'"), "RuleRefused", "must be CEL that gives a boolean"),
        (&apps, json!({"message": "{{ len .target.metadata.name }}"}), "MessageInvalid", "cannot compute"),
        (&json!({"kind": "Namespace"}), json!({}), "KindNotServed", "v1 Namespace is not namespaced"),
        (&pods, json!({"subresources": ["scale"]}), "AdmissionFailed", "which rota must list and watch"),
    ];
    for (i, (target, rule, ..)) in cases.iter().enumerate() {
        let mut window = window(&t, &format!("case-{i}"), (*target).clone(), rule.clone());
        window["spec"]["schedules"] = closed();
        t.windows().create(window).await;
    }
    for (i, (.., reason, says)) in cases.iter().enumerate() {
        let window: Object = t.settled(&format!("case-{i}"), reason).await;
        assert!(window.fails("Ready") && window.reports(says), "{}", window.summary());
    }
    let mut mended = window(&t, "case-0", apps, condition("object.spec.replicas > 1"));
    t.windows().patch_spec("case-0", mended["spec"].take()).await;
    assert_eq!(t.settled("case-0", "Open").await["status"]["clusters"][0]["frozen"], true);
}
