//! `rota migrate`.

use std::collections::BTreeMap;

use rota_e2e::{Object, Objects, Test, json, kind};

/// Creates a Machine as 5-Spot does for `owner`. It has no provider objects, so it just stays.
async fn running(t: &Test, name: &str, owner: Option<&Object>) {
    let reference = |of: rota_e2e::Kind| json!({"apiGroup": of.group, "kind": of.kind, "name": name});
    let spec = json!({
        "clusterName": "east",
        "bootstrap": {"configRef": reference(t.capi.k0s_config())},
        "infrastructureRef": reference(t.capi.remote_machine()),
    });
    let owners: Vec<_> = owner.map(Object::as_controller).into_iter().collect();
    t.machines().create(json!({"metadata": {"name": name, "ownerReferences": owners}, "spec": spec})).await;
}

#[tokio::test]
async fn the_forecast_writes_nothing_and_is_what_a_manager_then_does() {
    let t = Test::start().await;
    let east = t.cluster("east").await;
    let every_day = json!({"daysOfWeek": ["mon-sun"]});
    running(&t, "stays", Some(&t.machine("stays", &east).taints(&["desk:NoExecute"]).create().await)).await;
    running(&t, "leaves", Some(&t.machine("leaves", &east).closed().create().await)).await;
    running(&t, "taken", None).await;
    t.machine("taken", &east).create().await;
    t.machine("joins", &east).schedule(every_day).create().await;
    t.machine("rests", &east).closed().create().await;
    t.machine("invalid", &east).spec(json!({"schedule": {"timezone": "Mars/Olympus"}})).create().await;
    t.machine("lost", &east).spec(json!({"clusterName": "nowhere"})).create().await;
    let before = t.scheduled().list().await;

    let report = Object(t.rota(&["migrate", "-n", &t.namespace, "-o", "json"]).json().await);
    let machines: BTreeMap<_, _> =
        report.items("/machines").iter().map(|it| (it["name"].as_str().unwrap(), it)).collect();
    let expected = [
        ("stays", "StayIn", "NoExecute", "Active"),
        ("leaves", "Leave", "", "Inactive"),
        ("taken", "StayOut", "not its own", "Pending"),
        ("joins", "Join", "hoursOfDay is empty", "Active"),
        ("rests", "StayOut", "", "Inactive"),
        ("invalid", "StayOut", "Mars/Olympus", "Error"),
        ("lost", "StayOut", "no Secret nowhere-kubeconfig", "Pending"),
    ];
    for (name, action, note, _) in expected {
        assert!(
            machines[name]["action"] == action && machines[name]["notes"].to_string().contains(note),
            "{}",
            machines[name]
        );
    }
    let text = t.rota(&["migrate", "-n", &t.namespace]).ok().await;
    assert!(text.contains("7 machines: 1 would join and 1 would leave"), "{text}");
    assert_eq!(t.scheduled().list().await, before);

    let (kept, _replica) = (t.machines().get("stays").await, t.replica().await);
    for (name, _, _, phase) in expected {
        t.wait_phase(name, phase).await;
    }
    assert_eq!(t.machines().get("stays").await.uid(), kept.uid());
}

#[tokio::test]
async fn it_fails_while_5_spot_or_its_policy_is_there_needs_servers() {
    let t = Test::private(&[]).await;
    t.machine("a", &t.cluster("east").await).create().await;
    let (deployments, leases) = (t.objects(kind::DEPLOYMENT), t.objects(kind::LEASE));
    let policies = Objects::all(&t.client, kind::ADMISSION_POLICY);
    let labels = json!({"app": "scheduler"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "example.invalid/finos/5-spot:v0.1.0"}]}});
    deployments
        .create(
            json!({"metadata": {"name": "renamed"}, "spec": {"selector": {"matchLabels": labels}, "template": pod}}),
        )
        .await;
    let held = json!({"holderIdentity": "pod-1", "leaseDurationSeconds": 600, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    leases.create(json!({"metadata": {"name": "5spot-leader"}, "spec": held})).await;
    let rule = json!({"apiGroups": ["5spot.finos.org"], "apiVersions": ["*"], "operations": ["*"], "resources": ["scheduledmachines"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]});
    policies.create(json!({"metadata": {"name": "scheduledmachine-validation"}, "spec": spec})).await;

    let blockers = async || {
        let output = t.rota(&["migrate"]).run().await;
        let lines: Vec<_> = output.stdout.lines().filter(|line| line.starts_with("in the way")).collect();
        assert!(
            output.code == Some(i32::from(!lines.is_empty())) && output.stdout.contains("1 machine:"),
            "{output:?}"
        );
        lines.len()
    };
    assert_eq!(blockers().await, 3);
    let refused = t.rota(&["uninstall", "--keep-machines", "--yes"]).run().await;
    assert!(refused.code == Some(1) && refused.stderr.contains("5-Spot is running"), "{refused:?}");
    deployments.patch_spec("renamed", json!({"replicas": 0})).await;
    assert_eq!(blockers().await, 2);
    leases.patch_spec("5spot-leader", json!({"renewTime": "2020-01-01T00:00:00.000000Z"})).await;
    assert_eq!(blockers().await, 1);
    policies.delete("scheduledmachine-validation").await;
    assert_eq!(blockers().await, 0);

    // Before rota is installed, none of its own kinds is served.
    let crds = Objects::all(&t.client, kind::CRD);
    crds.delete("workloadclusters.rota.dev").await;
    crds.wait_gone("workloadclusters.rota.dev").await;
    crds.annotate("scheduledmachines.5spot.finos.org", "rota.dev/crd-revision", json!(null)).await;
    assert!(t.rota(&["migrate"]).ok().await.contains("upgraded in place"));
}
