//! The health checks in `config/gitops`, on statuses that a replica wrote.

use std::path::Path;

use rota_e2e::{Cli, Kind, NEVER, Object, Objects, Test, Value, eventually, install, json, kind, repository};

const ADMISSION: &str = "admissionregistration.k8s.io";
const POLICY: Kind = Kind::new(ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDING: Kind =
    Kind::new(ADMISSION, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");

/// Machines, each with the reason that it settles on, and what Argo CD and Flux should make of it.
const CASES: [(&str, &str, &str, &str); 6] = [
    ("in", "InSchedule", "Healthy", "current"),
    ("out", "OutOfSchedule", "Healthy", "current"),
    ("joining", "Provisioning", "Progressing", "waiting"),
    ("lost", "ReferenceMissing", "Degraded", "waiting"),
    ("unknown-kind", "JoinFailed", "Degraded", "failed"),
    ("queued", "AtCapacity", "Healthy", "current"),
];

async fn create_cases(t: &Test) {
    let (east, full) = tokio::join!(t.cluster("east"), t.cluster("full"));
    t.workload_clusters().wait("full", "to be Ready", |it| it.holds("Ready")).await;
    t.workload_clusters().patch_spec("full", json!({"maxMachines": 0})).await;
    t.workload_clusters().wait("full", "to be seen", Object::is_observed).await;
    t.stand_in.set("joining", |it| it.provision = NEVER);
    for machine in [
        t.machine("in", &east),
        t.machine("out", &east).closed(),
        t.machine("joining", &east),
        t.machine("lost", &east).schedule(json!({"ref": {"name": "missing"}})),
        t.machine("unknown-kind", &east).spec(json!({"bootstrapSpec": {"kind": "NoSuchConfig"}})),
        t.machine("queued", &full),
    ] {
        machine.create().await;
    }
    for (name, reason, ..) in CASES {
        t.scheduled().wait(name, reason, |it| it.condition("Ready")["reason"] == reason).await;
    }
}

fn shipped(file: &str) -> Object {
    install::manifests(&repository().join("config/gitops").join(file)).remove(0)
}

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => table(fields.iter().map(|(key, it)| format!("[{key:?}] = {}", lua(it))).collect()),
        plain => plain.to_string(),
    }
}

async fn argo_health(object: &Value) -> String {
    let group = object["apiVersion"].as_str().and_then(|it| it.split('/').next()).expect("a group");
    let key = format!("resource.customizations.health.{group}_{}", object["kind"].as_str().expect("a kind"));
    let script = shipped("argocd-cm.yaml")["data"][key].as_str().expect("a health check").to_owned();
    let program = format!("obj = {}\nio.write((function()\n{script}\nend)().status)", lua(object));
    Cli::new(Path::new("lua5.1"), &["-"]).stdin(program).ok().await
}

#[tokio::test]
async fn argo_cd_tells_health_from_progress_and_failure_needs_lua() {
    let t = Test::start().await;
    let _replica = t.replica().await;
    create_cases(&t).await;
    for (name, _, health, _) in CASES {
        assert_eq!(argo_health(&t.scheduled().get(name).await.0).await, health, "{name}");
    }
    for Object(mut object) in [t.scheduled().get("in").await, t.workload_clusters().get("east").await] {
        assert_eq!(argo_health(&object).await, "Healthy");
        object["metadata"]["generation"] = 99.into();
        assert_eq!(argo_health(&object).await, "Progressing");
        object["status"] = Value::Null;
        assert_eq!(argo_health(&object).await, "Progressing");
    }
    t.objects(kind::SECRET).delete("east-kubeconfig").await;
    let cut_off = t.workload_clusters().wait("east", "to fail", |it| it.fails("Ready")).await;
    assert_eq!(argo_health(&cut_off.0).await, "Degraded");
}

/// The API server has the CEL that Flux has. A policy refuses one kind of write, with the verdict as its message.
#[tokio::test]
async fn flux_tells_health_from_progress_and_failure() {
    let t = Test::start().await;
    let _replica = t.replica().await;
    create_cases(&t).await;
    let flux = shipped("flux.yaml");
    let [failed, current] = ["failed", "current"].map(|it| flux.text(&format!("/spec/healthCheckExprs/0/{it}")));
    let verdict = format!("({failed}) ? 'failed' : ({current}) ? 'current' : 'waiting'");
    let rule = json!({
        "apiGroups": ["5spot.finos.org"], "apiVersions": ["*"], "resources": ["scheduledmachines"], "operations": ["UPDATE"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"asked-by": t.namespace}}},
        "validations": [{"expression": "false", "messageExpression": format!("'verdict: ' + [object.status].map(status, {verdict})[0]")}],
    });
    let binding = json!({"policyName": t.namespace, "validationActions": ["Deny"]});
    for (kind, spec) in [(POLICY, policy), (BINDING, binding)] {
        Objects::all(&t.client, kind).create(json!({"metadata": {"name": t.namespace}, "spec": spec})).await;
    }

    for (name, _, _, verdict) in CASES {
        let (path, ask) = (format!("{name}?dryRun=All"), json!({"metadata": {"labels": {"asked-by": t.namespace}}}));
        let refusal = async || t.scheduled().try_patch(&path, ask.clone()).await.err();
        let refusal = eventually("the policy to take effect", refusal).await.to_string();
        assert!(refusal.contains(&format!("verdict: {verdict}")), "{name}: {refusal}");
    }
    for kind in [BINDING, POLICY] {
        Objects::all(&t.client, kind).delete(&t.namespace).await;
    }
}
