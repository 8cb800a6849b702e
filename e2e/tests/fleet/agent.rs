//! The node agent, as a real process under the credential of its pod.

use rota_e2e::{Cluster, Object, Objects, Replica, Test, agent, eventually, install, json, kind};

const STARTUP_TAINT: &str = "rota.dev/awaiting-agent:NoSchedule";
const SCANNED: &str = "rota.dev/agent-scanned-at";

/// The agent goes in the test's own namespace, where the stand-in kubelet runs its pods.
async fn serving() -> (Test, Cluster, Replica) {
    let t = Test::start().await;
    t.workload_clusters().create(json!({"metadata": {"name": "east"}, "spec": {"agentNamespace": t.namespace}})).await;
    let (east, replica) = tokio::join!(t.cluster("east"), t.replica());
    (t, east, replica)
}

async fn wait_agent(t: &Test, machine: &str, reason: &str) -> Object {
    let has_reason = |it: &Object| it.condition("AgentRunning")["reason"] == reason;
    t.scheduled().wait(machine, &format!("to report {reason}"), has_reason).await
}

#[tokio::test]
async fn a_node_is_tainted_until_a_clean_scan_and_reclaimed_for_its_own_patterns_only() {
    let (t, east, _replica) = serving().await;
    let [first, second, edited] = ["first", "second", "edited"].map(|word| format!("{word} \"{}\"", t.namespace));
    let guarded =
        |name, word| t.machine(name, &east).taints(&["desk:NoSchedule"]).spec(json!({"killIfCommands": [word]}));
    let (a, b, plain) =
        tokio::join!(guarded("a", &first).join(), guarded("b", &second).join(), t.machine("plain", &east).join());
    let set = agent::installed(&t, &east).await;
    let drawn = |node: &Object| {
        json!({"rota.dev/agent": node.label("rota.dev/agent")}) == set["spec"]["template"]["spec"]["nodeSelector"]
    };
    east.nodes().wait(&a, "to await its agent", |node| node.has_taint(STARTUP_TAINT) && drawn(node)).await;
    assert!(wait_agent(&t, "a", "NoPod").await.fails("AgentRunning"));
    let unguarded = east.nodes().get(&plain).await;
    assert!(unguarded.taints().is_empty() && !drawn(&unguarded));

    let credentials = [agent::pod(&east, &set, &a).await, agent::pod(&east, &set, &b).await];
    wait_agent(&t, "a", "AwaitingScan").await;
    let _agents = [agent::start(&credentials[0], &a), agent::start(&credentials[1], &b)];
    for (machine, node) in [("a", &a), ("b", &b)] {
        assert!(wait_agent(&t, machine, "Watching").await.holds("AgentRunning"));
        east.nodes().wait(node, "to have only its own taint", |node| node.taints() == ["desk:NoSchedule"]).await;
    }
    t.workload_clusters().wait("east", "to count the pods", |it| it["status"]["agent"]["ready"] == 2).await;

    let _owner = (agent::program(&first), agent::program(&edited));
    assert!(t.wait_phase("a", "Disabled").await.reports("process-match: first"));
    assert_eq!(t.scheduled().get("b").await.phase(), "Active");
    t.scheduled().patch_spec("b", json!({"killIfCommands": [edited]})).await;
    assert!(t.wait_phase("b", "Disabled").await.reports("process-match: edited"));
}

#[tokio::test]
async fn a_host_whose_owner_is_at_work_is_never_opened_to_pods() {
    let (t, east, _replica) = serving().await;
    let word = format!("busy-{}", t.namespace);
    let _owner = agent::program(&format!("{word} --password=hunter2"));
    t.stand_in.set("a", |it| it.teardown = rota_e2e::NEVER);
    let node = t.machine("a", &east).spec(json!({"killIfCommands": [word]})).join().await;
    let credential = agent::pod(&east, &agent::installed(&t, &east).await, &node).await;
    let agent = agent::start(&credential, &node);

    let node = east.nodes().wait(&node, "to be cordoned", Object::is_cordoned).await;
    assert!(node.has_taint(STARTUP_TAINT) && node.annotation(SCANNED).is_none());
    assert_eq!(node.annotation("5spot.finos.org/reclaim-reason"), Some(&*format!("process-match: {word}")));
    assert!(node.annotation("5spot.finos.org/reclaim-requested-at").unwrap().parse::<jiff::Timestamp>().is_ok());
    assert!(agent.log().contains(&word) && !agent.log().contains("hunter2"), "{}", agent.log());
}

#[tokio::test]
async fn an_agent_that_stops_is_reported_and_one_that_is_dismissed_leaves_the_node_clean() {
    let (t, east, _replica) = serving().await;
    let node = t.machine("a", &east).spec(json!({"killIfCommands": [format!("idle-{}", t.namespace)]})).join().await;
    let credential = agent::pod(&east, &agent::installed(&t, &east).await, &node).await;
    let agent = agent::start(&credential, &node);
    wait_agent(&t, "a", "Watching").await;
    agent.signal(rota_e2e::Signal::Term);
    assert!(agent.exit().await.success());
    east.pods().delete_with(&node, json!({"gracePeriodSeconds": 0})).await;
    wait_agent(&t, "a", "NoPod").await;

    t.scheduled().patch_spec("a", json!({"killIfCommands": null})).await;
    let clean = |node: &Object| !node["metadata"].to_string().contains("rota.dev/agent") && node.taints().is_empty();
    east.nodes().wait(&node, "to be clean", clean).await;
    t.scheduled().wait("a", "to say nothing of an agent", |it| !it.reports("AgentRunning")).await;
}

#[tokio::test]
async fn the_agents_token_can_write_only_its_own_annotations_on_its_own_node() {
    // Every account in the test's own namespace has the manager's rights, so this agent goes in the usual one.
    let (t, east, _replica) = Test::serving().await;
    t.machine("a", &east).closed().spec(json!({"killIfCommands": ["never-run"]})).create().await;
    let (own, other) = (east.add_node("own").await, east.add_node("other").await);
    east.nodes().annotate(own.name(), "rota.dev/kill-if-commands", r#"["java"]"#).await;
    let set = agent::installed(&t, &east).await;
    let as_pod = Objects::all(&agent::pod(&east, &set, own.name()).await.client().await, kind::NODE);
    let annotation = |key: &str, value: Option<&str>| json!({"metadata": {"annotations": {key: value}}});
    let reclaim = annotation("5spot.finos.org/reclaim-requested", Some("true"));
    let refusal =
        async |nodes: &Objects, node: &str, patch| nodes.try_patch(node, patch).await.err().map(|e| e.to_string());

    let in_force =
        async || refusal(&as_pod, other.name(), reclaim.clone()).await.filter(|why| why.contains("its pod runs on"));
    eventually("the policy to refuse another Node", in_force).await;
    as_pod.patch(own.name(), reclaim.clone()).await;
    as_pod.patch(own.name(), annotation(SCANNED, Some("2027-01-04T19:00:00Z"))).await;

    let forbidden = [
        annotation("rota.dev/kill-if-commands", Some("[]")),
        annotation("rota.dev/kill-if-commands", None),
        annotation("cluster.x-k8s.io/machine", Some("another")),
        json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        json!({"spec": {"unschedulable": true}}),
        json!({"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}),
        json!({"spec": {"providerID": "remote-machine://another"}}),
    ];
    for patch in forbidden {
        let why = refusal(&as_pod, own.name(), patch.clone()).await.unwrap_or_default();
        assert!(why.contains("only its own annotations"), "{patch}: {why}");
    }
    let owned = json!({"metadata": {"ownerReferences": [other.as_owner()]}});
    assert!(refusal(&as_pod, own.name(), owned).await.is_some());
    assert!(
        refusal(&as_pod, &format!("{}/status", own.name()), json!({"status": {"phase": "Terminated"}})).await.is_some()
    );
    assert!(as_pod.try_delete(own.name(), json!({})).await.is_err());

    let unbound = install::service_account(east.client(), &east.kubeconfig, "rota-agent", set.name()).await;
    let unbound = Objects::all(&unbound.client().await, kind::NODE);
    assert!(refusal(&unbound, own.name(), reclaim).await.is_some_and(|why| why.contains("its pod runs on")));
}
