//! What rota installs in a workload cluster: listed, repaired and pruned. The node agent is the example.

use std::time::Duration;

use rota_e2e::{
    Cluster, Kind, Object, Objects, Replica, Test, Value, agent, audit::Verb, eventually, install, json, kind,
};

const POLICY: Kind = kind::ADMISSION_POLICY;
const BINDING: Kind = kind::ADMISSION_BINDING;
const KINDS: [Kind; 6] =
    [POLICY, BINDING, kind::SERVICE_ACCOUNT, kind::CLUSTER_ROLE, kind::CLUSTER_ROLE_BINDING, kind::DAEMON_SET];
const MOVING: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

async fn call_for_agent(t: &Test, cluster: &Cluster) {
    t.machine(&cluster.name, cluster).closed().spec(json!({"killIfCommands": ["blender"]})).create().await;
}

async fn with_agent(spec: Value) -> (Test, Cluster, Replica, Object) {
    let t = Test::start().await;
    t.workload_clusters().create(json!({"metadata": {"name": "east"}, "spec": spec})).await;
    let (east, replica) = tokio::join!(t.cluster("east"), t.replica());
    call_for_agent(&t, &east).await;
    let set = agent::installed(&t, &east).await;
    (t, east, replica, set)
}

fn objects(cluster: &Cluster, set: &Object, of: Kind) -> Objects {
    match of {
        kind::SERVICE_ACCOUNT | kind::DAEMON_SET => {
            Objects::within(cluster.client(), of, set.text("/metadata/namespace"))
        }
        _ => Objects::all(cluster.client(), of),
    }
}

/// The kinds of which the agent has an object.
async fn present(cluster: &Cluster, set: &Object) -> Vec<Kind> {
    let mut present = Vec::new();
    for of in KINDS {
        present.extend(objects(cluster, set, of).find(set.name()).await.map(|_| of));
    }
    present
}

fn entries(record: &Object) -> &[Value] {
    record.items("/status/inventory/entries")
}

#[tokio::test]
async fn every_agent_field_reaches_the_daemon_set() {
    let (t, east, _replica, set) = with_agent(json!({})).await;
    let pod = Object(set["spec"]["template"]["spec"].clone());
    assert_eq!(set.text("/metadata/namespace"), "rota-agent");
    assert_eq!(pod["containers"][0]["image"], concat!("rota:", env!("CARGO_PKG_VERSION")));
    assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
    assert_eq!(pod["containers"][0]["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));

    let term = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "desk", "operator": "Exists"}]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    let toleration = json!({"key": "desk", "operator": "Exists"});
    let variable = json!({"name": "ROTA_LOG_LEVEL", "value": "debug"});
    let spec = json!({
        "agentNamespace": format!("{}-agent", t.namespace),
        "agentAffinity": affinity,
        "agentTolerations": [toleration],
        "agentEnvVars": [variable],
        "agentResources": {"limits": {"cpu": 1, "memory": "0.5Gi"}},
        "privateRepoURL": "mirror.example.com/tools",
        "redeployAgentGeneration": 7,
    });
    t.workload_clusters().patch_spec("east", spec.clone()).await;
    let deployed = |it: &Object| it["status"]["agent"]["deployedGeneration"] == 7;
    let record = t.workload_clusters().wait("east", "to deploy the edit", deployed).await;
    let moved = agent::installed(&t, &east).await;
    let (after, image) =
        (&moved["spec"]["template"], concat!("mirror.example.com/tools/rota:", env!("CARGO_PKG_VERSION")));
    assert_eq!(moved["metadata"]["namespace"], spec["agentNamespace"]);
    assert_eq!(after["spec"]["affinity"], affinity);
    assert_eq!(after["spec"]["tolerations"], json!([pod["tolerations"][0], toleration]));
    assert_eq!(after["spec"]["containers"][0]["env"], json!([pod["containers"][0]["env"][0], variable]));
    assert_eq!(after["spec"]["containers"][0]["resources"], json!({"limits": {"cpu": "1", "memory": "512Mi"}}));
    assert_eq!(after["spec"]["containers"][0]["image"], image);
    assert_eq!(record["status"]["agent"]["image"], image);
    assert_ne!(after["metadata"], set["spec"]["template"]["metadata"]);
    assert_eq!(present(&east, &set).await, [POLICY, BINDING, kind::CLUSTER_ROLE, kind::CLUSTER_ROLE_BINDING]);

    t.workload_clusters().patch_spec("east", json!({"agentResources": {"limits": {"cpu": "lots"}}})).await;
    t.workload_clusters()
        .wait("east", "to report the refusal", |it| it.fails("Installed") && it.reports("DaemonSet"))
        .await;
    assert_eq!(present(&east, &moved).await, KINDS);
}

#[tokio::test]
async fn objects_are_listed_before_they_exist_and_a_takeover_or_a_rest_changes_none_needs_audit() {
    let (t, east, first, set) = with_agent(json!({"interval": "1s"})).await;
    let record = t.workload_clusters().get("east").await;
    let id = format!("rota-agent_{}_apps_DaemonSet", set.name());
    assert_eq!((entries(&record).len(), entries(&record).last()), (6, Some(&json!({"id": id, "v": "v1"}))));
    let listing = t.audit().wait("the inventory", |it| it.succeeded() && it.body.to_string().contains(&id)).await;
    let created = east.audit().wait("the policy", |it| it.is(Verb::Create, POLICY.plural)).await;
    assert!(listing.received < created.received);

    let checks = || east.audit().matching(|it| it.is(Verb::Get, "daemonsets")).len();
    let rest = async || {
        let before = checks();
        eventually("two more checks", async || (checks() >= before + 2).then_some(())).await;
    };
    rest().await;
    assert!(east.audit().writes().iter().all(|it| it.verb == Verb::Create));
    let (_second, _) = tokio::join!(t.replica(), first.stop());
    rest().await;
    assert!(east.audit().matching(|it| it.verb == Verb::Delete).is_empty());
    let after = agent::installed(&t, &east).await;
    assert_eq!((after.uid(), &after["metadata"]["generation"]), (set.uid(), &json!(1)));
}

#[tokio::test]
async fn drift_is_repaired_at_the_interval() {
    let (_t, east, _replica, set) = with_agent(json!({"interval": "1s"})).await;
    let (name, of) = (set.name(), |of| objects(&east, &set, of));
    let secrets = json!([{"name": "registry"}]);
    of(kind::SERVICE_ACCOUNT).patch(name, json!({"imagePullSecrets": secrets})).await;
    of(POLICY).delete(name).await;
    of(BINDING).patch_spec(name, json!({"matchResources": {"objectSelector": {"matchLabels": {"no": "node"}}}})).await;
    of(kind::DAEMON_SET).patch_spec(name, json!({"template": {"spec": {"hostPID": false}}})).await;

    of(POLICY).wait_exists(name).await;
    of(BINDING).wait(name, "to lose the addition", |it| it["spec"]["matchResources"].is_null()).await;
    of(kind::DAEMON_SET).wait(name, "to be put back", |it| it["spec"] == set["spec"]).await;
    assert_eq!(of(kind::SERVICE_ACCOUNT).get(name).await["imagePullSecrets"], secrets);
}

#[tokio::test]
async fn two_clusters_on_one_server_install_and_prune_apart() {
    let (t, east, _replica, east_set) = with_agent(json!({})).await;
    let west = t.cluster("west").await;
    call_for_agent(&t, &west).await;
    let west_set = agent::installed(&t, &west).await;

    t.scheduled().patch_spec("east", json!({"killIfCommands": []})).await;
    let pruned = |it: &Object| entries(it).is_empty() && it["status"]["agent"].is_null() && !it.reports("Installed");
    t.workload_clusters().wait("east", "to be pruned", pruned).await;
    assert_eq!(present(&east, &east_set).await, []);
    assert_eq!(present(&west, &west_set).await, KINDS);
}

#[tokio::test]
async fn an_object_that_is_not_ours_is_neither_overwritten_nor_pruned() {
    let (t, east, _replica, set) = with_agent(json!({"interval": "1s"})).await;
    let roles = objects(&east, &set, kind::CLUSTER_ROLE);
    let theirs = roles.patch(set.name(), json!({"metadata": {"annotations": null}, "rules": []})).await;
    t.workload_clusters().wait("east", "to report it", |it| it.fails("Installed") && it.reports("left alone")).await;

    t.scheduled().delete("east").await;
    t.workload_clusters().wait("east", "to be pruned", |it| entries(it).is_empty()).await;
    assert_eq!(present(&east, &set).await, [kind::CLUSTER_ROLE]);
    assert_eq!(roles.get(set.name()).await.resource_version(), theirs.resource_version());
}

#[tokio::test]
async fn a_kubeconfig_without_the_agents_role_is_reported_and_nothing_is_listed() {
    let (t, east, _replica) = Test::serving().await;
    let name = format!("{}-plain", t.namespace);
    let credential = install::service_account(east.client(), &east.server().admin, "default", &name).await;
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": kind::ROLE.group, "kind": "ClusterRole", "name": "rota-workload"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
    });
    Objects::all(east.client(), kind::CLUSTER_ROLE_BINDING).create(binding).await;
    let plain = t.unregistered_cluster("plain", east.server().clone()).await;
    plain.store_kubeconfig(&credential.yaml()).await;
    call_for_agent(&t, &plain).await;

    let refused = |it: &Object| it.holds("Ready") && it.fails("Installed") && it.reports("403");
    assert!(entries(&t.workload_clusters().wait("plain", "to report it", refused).await).is_empty());
    t.scheduled().wait("plain", "to report it", |it| it.condition("AgentRunning")["reason"] == "NotInstalled").await;
}

#[tokio::test]
async fn a_deleted_cluster_stays_while_machines_use_it_and_then_prunes() {
    let (t, east, _replica, set) = with_agent(json!({})).await;
    let records = t.workload_clusters();
    let uid = records.get("east").await.uid().to_owned();
    records.delete("east").await;
    let whole = |it: Option<&Object>| it.is_some_and(|it| it.uid() == uid && entries(it).len() == 6);
    records.stays("east", "with its inventory", Duration::from_secs(1), whole).await;

    t.scheduled().delete("east").await;
    records.wait("east", "to give way to a discovered one", |it| it.uid() != uid).await;
    assert_eq!(present(&east, &set).await, []);
}

#[tokio::test]
async fn a_deleted_cluster_that_is_unreachable_goes_after_five_minutes() {
    let (t, east, _replica, set) = with_agent(json!({})).await;
    let records = t.workload_clusters();
    east.store_kubeconfig(&east.kubeconfig.clone().with_token("revoked").yaml()).await;
    records.wait("east", "to be cut off", |it| it.fails("Ready")).await;
    t.scheduled().delete("east").await;
    records.delete("east").await;
    let uid = records.wait("east", "to prune", |it| it.holds("Pruning")).await.uid().to_owned();

    let began = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(298);
    let backdate = |it: &Object| {
        let mut conditions = it.items("/status/conditions").to_vec();
        conditions.iter_mut().for_each(|condition| condition["lastTransitionTime"] = json!(began));
        json!({"status": {"conditions": conditions}})
    };
    records.update("east/status", backdate).await;
    records.wait("east", "to give way to a discovered one", |it| it.uid() != uid).await;
    assert!(jiff::Timestamp::now().duration_since(began).as_secs() >= 300);
    assert_eq!(present(&east, &set).await, KINDS);
}

#[tokio::test]
async fn a_move_prunes_nothing_whichever_object_goes_first() {
    for machine_first in [true, false] {
        let (t, east, _replica, set) = with_agent(json!({})).await;
        let mut order = [t.workload_clusters(), t.scheduled()];
        order.rotate_left(machine_first.into());
        for objects in order {
            let uid = objects.annotate("east", MOVING, "").await.uid().to_owned();
            objects.delete("east").await;
            objects.wait_all("to be moved", |all| all.iter().all(|it| it.uid() != uid)).await;
            let sets = self::objects(&east, &set, kind::DAEMON_SET);
            sets.stays(set.name(), "installed", Duration::from_millis(700), |it| it.is_some()).await;
        }
        assert_eq!(present(&east, &set).await, KINDS);
    }
}
