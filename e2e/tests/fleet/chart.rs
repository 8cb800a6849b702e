//! The chart and the kustomize base. `installed` runs the chart's pods on real Nodes.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use rota_e2e::{
    Capi, Cli, Object, Objects, Test, Value,
    chart::{self, helm, render, template, with_values},
    eventually, install, json, kind,
    process::{Process, guarded, scratch},
    repository, rota_binary,
    servers::{Server, binary},
};

const HOME: &str = "rota-system";
const MACHINES_CRD: &str = "scheduledmachines.5spot.finos.org";
const REVISION: &str = "rota.dev/crd-revision";

/// Something for every value, but for the Prometheus Operator's objects, which a plain server does not know.
fn everything(namespace: &str) -> Value {
    json!({
        "image": {"repository": "registry.example.com:5000/team/rota", "digest": format!("sha256:{:064}", 7)},
        "imagePullSecrets": [{"name": "registry"}],
        "agentImage": "mirror.example.com/rota:1",
        "shards": 2,
        "watchNamespaces": [namespace, "default"],
        "inventoryNamespaces": [namespace],
        "discover": "needed",
        "providerGroups": ["metal.example.com"],
        "gateKinds": [{"group": "power.example.com", "kind": "Tariff", "resource": "tariffs"}],
        "changeWindows": {"enabled": true},
        "placements": {"enabled": true},
        "logLevel": "debug",
        "listenAddress": "[::]",
        "extraArgs": ["--join-timeout=40m"],
        "extraEnv": [{"name": "ROTA_CONCURRENCY", "value": "4"}],
        "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
        "extraVolumeMounts": [{"name": "roots", "mountPath": "/roots"}],
        "networkPolicy": {"enabled": true, "from": [{"namespaceSelector": {}}]},
        "serviceAccount": {"annotations": {"example.com/owner": "platform"}},
        "monitoring": {"dashboard": {"enabled": true}},
        "priorityClassName": "system-cluster-critical",
        "affinity": {"nodeAffinity": {}},
        "podLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"example.com/note": "a: b"},
    })
}

fn one<'a>(objects: &'a [Object], kind: &str) -> &'a Object {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

/// Each right that the objects bind, as `namespace verb resource.group`, with `*` for the whole cluster.
fn rights(objects: &[Object]) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for binding in objects.iter().filter(|object| object.text("/kind").ends_with("RoleBinding")) {
        let is_bound =
            |it: &&Object| it["kind"] == binding["roleRef"]["kind"] && binding["roleRef"]["name"] == it.name();
        let place = binding["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in objects.iter().find(is_bound).expect("the role of a binding").items("/rules") {
            let list = |field: &str| rule[field].as_array().expect("a list").iter().filter_map(Value::as_str);
            for (group, resource) in list("apiGroups").flat_map(|group| list("resources").map(move |it| (group, it))) {
                rights.extend(list("verbs").map(|verb| format!("{place} {verb} {resource}.{group}")));
            }
        }
    }
    rights
}

#[tokio::test]
async fn it_passes_lint_and_has_the_version_of_the_binary() {
    with_values(helm(&["lint", "--strict"]), &chart::folder(), &everything("lab")).ok().await;
    let about = &install::manifests(&chart::folder().join("Chart.yaml"))[0];
    assert_eq!([about.text("/version"), about.text("/appVersion")], [env!("CARGO_PKG_VERSION"); 2]);
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    let cases = [
        (json!({"image": {"repository": ""}}), "make image"),
        (json!({"image": {"repository": "registry.example.com/rota:0.1.0"}}), "repository"),
        (json!({"watchNamespace": ["lab"]}), "watchNamespace"),
        (json!({"watchNamespaces": "lab,desks"}), "watchNamespaces"),
        (json!({"watchNamespaces": [""]}), "watchNamespaces"),
        (json!({"watchNamespaces": ["lab"], "inventoryNamespaces": ["desks"]}), "desks"),
        (json!({"providerGroups": ["*"]}), "providerGroups"),
        (json!({"shards": 129}), "shards"),
    ];
    for (values, named) in cases {
        let output = template("rota", &values).run().await;
        assert!(output.code == Some(1) && output.stderr.contains(named), "{values}: {output:?}");
    }
}

#[tokio::test]
async fn rights_shrink_with_the_namespaces_and_grow_only_by_a_switch() {
    let default = rights(&render(&json!({})).await);
    assert!(default.contains("* get secrets."), "{default:#?}");
    for word in ["admission", "impersonate", "placements", "* create leases", "create secrets"] {
        assert!(!default.iter().any(|right| right.contains(word)), "{word} is in {default:#?}");
    }

    let narrow = rights(&render(&json!({"watchNamespaces": ["lab"]})).await);
    let wide: Vec<_> = narrow.iter().filter(|right| right.starts_with('*')).collect();
    assert_eq!(wide, ["* get customresourcedefinitions.apiextensions.k8s.io"]);
    assert!(narrow.contains("lab get secrets."));

    for (switch, file) in [("changeWindows", "change-windows.yaml"), ("placements", "placements.yaml")] {
        let tested = rights(&install::manifests(&repository().join("config/rbac").join(file)));
        assert!(!tested.is_subset(&default));
        assert_eq!(rights(&render(&json!({switch: {"enabled": true}})).await), &default | &tested);
    }
    let all = rights(&render(&everything("lab")).await);
    assert!(!all.iter().any(|right| right.starts_with('*') && right.contains("secrets")), "{all:#?}");
    assert!(all.contains("lab create *.metal.example.com") && all.contains("lab watch tariffs.power.example.com"));
}

#[tokio::test]
async fn its_crds_are_those_of_the_binary() {
    let rendered = render(&everything("lab")).await;
    for crd in install::parse(&Cli::rota(&["crds"]).ok().await).expect("rota prints YAML") {
        let shipped = rendered.iter().find(|it| it.name() == crd.name()).expect("a CRD of the chart");
        // Helm writes 0.0 as 0.
        let spec =
            |it: &Object| serde_json::from_value::<CustomResourceDefinitionSpec>(it["spec"].clone()).expect("a CRD");
        assert!(spec(shipped) == spec(&crd), "the chart's {} differs", crd.name());
        assert_eq!(shipped["metadata"]["labels"], crd["metadata"]["labels"]);
    }
    let default = render(&json!({})).await;
    let groups: BTreeSet<_> = default.iter().filter_map(|it| it["spec"]["group"].as_str()).collect();
    assert_eq!(groups, ["5spot.finos.org", "rota.dev"].into());
}

#[tokio::test]
async fn the_service_monitor_finds_the_pods() {
    let objects = render(&json!({"monitoring": {"serviceMonitor": {"enabled": true}}})).await;
    let [monitor, service, deployment] = ["ServiceMonitor", "Service", "Deployment"].map(|kind| one(&objects, kind));
    let pod = &deployment["spec"]["template"];
    for (selector, object) in
        [(&monitor["spec"]["selector"]["matchLabels"], &service.0), (&service["spec"]["selector"], pod)]
    {
        let labels = &object["metadata"]["labels"];
        assert!(selector.as_object().expect("a selector").iter().all(|(key, value)| labels[key] == *value));
    }
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(service["spec"]["ports"][0]["targetPort"], pod["spec"]["containers"][0]["ports"][0]["name"]);
}

#[tokio::test]
async fn a_kustomize_overlay_sets_the_image_of_the_manager_and_of_the_agent() {
    let overlay = scratch("overlay");
    std::os::unix::fs::symlink(repository().join("config"), overlay.join("config")).expect("link the bases");
    let images = json!([{"name": "rota", "newName": "registry.example.com/rota", "newTag": "7"}]);
    let kustomization = json!({"resources": ["config/default", "config/monitoring"], "images": images});
    fs::write(overlay.join("kustomization.yaml"), kustomization.to_string()).expect("write the overlay");

    let text = Cli::new(&binary("kubectl"), &["kustomize"]).arg(overlay).ok().await;
    assert_eq!(text.matches(": registry.example.com/rota:7\n").count(), 2, "{text}");
    assert!(!text.contains("kind: CustomResourceDefinition"));
}

/// A copy of the chart whose CRDs are of revision 0.
async fn older_chart() -> std::path::PathBuf {
    let copy = scratch("older").join("rota");
    Cli::new(Path::new("cp"), &["-R"]).arg(chart::folder()).arg(&copy).ok().await;
    for file in fs::read_dir(copy.join("files/crds")).expect("list the CRDs").flatten() {
        let Object(mut crd) = install::manifests(&file.path()).remove(0);
        crd["metadata"]["annotations"][REVISION] = "0".into();
        fs::write(file.path(), crd.to_string()).expect("write a CRD");
    }
    copy
}

/// Runs the Deployment's container as a local process, under the release's service account.
async fn run_container(t: &Test, name: &str) -> Process {
    let deployment = Objects::within(&t.client, kind::DEPLOYMENT, HOME).get("rota").await;
    let (pod, file) = (Object(deployment["spec"]["template"]["spec"].clone()), t.folder.join(name));
    install::service_account(&t.client, &t.server.admin, HOME, pod.text("/serviceAccountName")).await.write(&file);

    let mut command = guarded(rota_binary());
    for arg in pod.items("/containers/0/args").iter().filter_map(Value::as_str) {
        let arg = if arg.starts_with("--listen=") { "--listen=127.0.0.1:0" } else { arg };
        command.arg(arg.replace("$(POD_NAMESPACE)", HOME).replace("$(POD_NAME)", name));
    }
    command.envs(pod.items("/containers/0/env").iter().filter_map(|it| it["name"].as_str().zip(it["value"].as_str())));
    Process::spawn(command.env("KUBECONFIG", &file), &t.new_log(name))
}

#[tokio::test]
async fn it_takes_over_a_crd_and_is_upgraded_and_uninstalled_with_no_machine_lost_needs_servers() {
    let server = Arc::new(Server::start("chart", &[]).await);
    install::cluster_api_crds(&server.admin.client().await, Capi::V1beta2).await;
    let t = Test::without_rota(server).await;
    let (east, older, ()) = tokio::join!(t.cluster("east"), older_chart(), t.restricted_namespace());
    let (crds, values) = (Objects::all(&t.client, kind::CRD), everything(&t.namespace));

    // As 5-Spot leaves it: not helm's, with another schema, and in use.
    let Object(mut foreign) = install::manifests(&repository().join(format!("crds/{MACHINES_CRD}.yaml"))).remove(0);
    foreign["metadata"] = json!({"name": MACHINES_CRD});
    let lax = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    foreign["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = lax;
    install::crd(&t.client, &Object(foreign)).await;
    t.machine("a", &east).create().await;

    with_values(t.helm(&["install", "rota", "--take-ownership"]), &older, &values).ok().await;
    let taken = crds.get(MACHINES_CRD).await;
    assert_eq!(taken.annotation("helm.sh/resource-policy"), Some("keep"));
    assert!(taken["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].is_object());
    let refusing = run_container(&t, "early").await;
    assert!(
        !refusing.exit().await.success() && refusing.log().contains("is older than this rota"),
        "{}",
        refusing.log()
    );

    with_values(t.helm(&["upgrade", "rota"]), &chart::folder(), &values).ok().await;
    let manager = run_container(&t, "upgraded").await;
    let deployment = Objects::within(&t.client, kind::DEPLOYMENT, HOME).get("rota").await;
    let Object(mut pod) = Object(deployment["spec"]["template"].clone());
    pod["metadata"]["name"] = "restricted".into();
    Objects::within(&t.client, kind::POD, HOME).create(pod).await;

    let account = install::service_account(&t.client, &t.server.admin, HOME, "rota").await.client().await;
    let schema = Objects::all(&t.client, kind::FLOW_SCHEMA).get("rota-leases").await;
    eventually("requests for Leases to match the FlowSchema", async || {
        let request = http::Request::get(format!("/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases"));
        let reply = account.send(request.body(Vec::new().into()).expect("a request")).await.expect("a reply");
        (reply.headers().get("x-kubernetes-pf-flowschema-uid")? == schema.uid()).then_some(())
    })
    .await;
    assert!(Objects::within(&account, kind::SECRET, "kube-system").try_list().await.is_err());
    t.wait_joined("a").await;
    assert!(!manager.log().contains("forbidden"), "{}", manager.log());
    drop(manager);

    let installed = crds.names().await;
    t.helm(&["uninstall", "rota"]).ok().await;
    assert_eq!(crds.names().await, installed);
    assert!(!t.scheduled().get("a").await.is_deleting() && !t.machines().get("a").await.is_deleting());
    for kind in [kind::CLUSTER_ROLE, kind::CLUSTER_ROLE_BINDING, kind::ROLE_BINDING, kind::FLOW_SCHEMA] {
        let left = Objects::all(&t.client, kind).labelled("app.kubernetes.io/name", "rota").names().await;
        assert!(left.is_empty(), "{left:?}");
    }
}
