//! The image and the chart on real Nodes, from `helm install` to `helm uninstall`.
//!
//! It knows its clusters only by their kubeconfigs, so `make e2e-pod` and `make e2e-kind` both run it.

use std::{env, fs, sync::Arc, time::Duration};

use k8s_openapi::ByteString;
use rota_e2e::{
    Capi, Cluster, NEVER, NodeFate, Object, Objects, Test, Value,
    chart::{self, with_values},
    fleet::Member,
    install, json, kind,
    process::{Process, guarded},
    repository, timetable,
};

const HOME: &str = "rota-system";
/// The mark of the process that a machine's owner runs.
const JOB: &str = "render-job";

fn given(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} is unset: use make e2e-pod or make e2e-kind"))
}

struct Installation {
    t: Test,
    values: Value,
}

impl Drop for Installation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = ["logs", "--selector=app.kubernetes.io/name=rota", "--prefix", "--tail=40"];
            for args in [&["get", "pods,events"][..], &logs] {
                let mut kubectl = guarded(rota_e2e::servers::binary("kubectl"));
                let _ =
                    kubectl.arg("--kubeconfig").arg(self.t.kubeconfig_file()).args(["-n", HOME]).args(args).status();
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs real Nodes: make e2e-pod and make e2e-kind run it"]
async fn the_chart_runs_the_manager_and_the_agent_as_pods() {
    let server = Arc::new(Member::Management(Capi::V1beta2).given().expect("use make e2e-pod or make e2e-kind"));
    install::cluster_api_crds(&server.admin.client().await, Capi::V1beta2).await;
    let image = given("ROTA_TEST_IMAGE");
    let (repository, tag) = image.rsplit_once(':').expect("an image with a tag");
    let values = json!({"image": {"repository": repository, "tag": tag}});
    let it = Installation { t: Test::without_rota(server).await, values };
    let t = &it.t;

    eprintln!("installing");
    t.restricted_namespace().await;
    it.deploy("install", json!({})).await;
    let (east, west) = (it.register("east", Member::Workload1).await, it.register("west", Member::Workload2).await);
    eprintln!("joining, draining and reclaiming");
    tokio::join!(it.lends_and_takes_back("a", &east), it.lends_and_takes_back("b", &west));
    eprintln!("failing over");
    it.fails_over(&west).await;
    eprintln!("running the agent");
    it.agent_reclaims_for_a_hosts_process_only(&east).await;

    eprintln!("upgrading");
    let node = t.machine("kept", &west).join().await;
    let machine = t.machines().get("kept").await;
    it.upgrades_to_trust_an_authority(&west).await;
    it.lends_and_takes_back("c", &west).await;

    eprintln!("uninstalling");
    t.helm(&["uninstall", "rota", "--wait"]).ok().await;
    it.pods().wait_all("to go", |pods| pods.is_empty()).await;
    let still = t.machines().get("kept").await;
    assert!(still.uid() == machine.uid() && !still.is_deleting() && !west.nodes().get(&node).await.is_cordoned());

    eprintln!("installing with kustomize");
    it.kustomizes().await;
    t.scheduled().delete("kept").await;
    west.nodes().wait_gone(&node).await;
}

impl Installation {
    fn pods(&self) -> Objects {
        Objects::within(&self.t.client, kind::POD, HOME).labelled("app.kubernetes.io/name", "rota")
    }

    async fn wait_three_replicas(&self) {
        self.t.kubectl(&["--namespace", HOME, "rollout", "status", "deployment/rota"]).ok().await;
        let serving = |pod: &&Object| pod.holds("Ready") && !pod.is_deleting();
        for pod in self.pods().wait_all("to be three", |pods| pods.len() == 3 && pods.iter().all(serving)).await {
            assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{}", pod.summary());
        }
    }

    async fn deploy(&self, verb: &str, mut values: Value) {
        values["image"] = self.values["image"].clone();
        with_values(self.t.helm(&[verb, "rota"]), &chart::folder(), &values).ok().await;
        self.wait_three_replicas().await;
    }

    /// The address is a name, so the static binary has to look it up.
    async fn register(&self, name: &str, member: Member) -> Cluster {
        let mut cluster = self.t.unregistered_cluster(name, member.server().await).await;
        cluster.kubeconfig = cluster.kubeconfig.with_url(&given(&format!("{}_INSIDE", member.variable())));
        cluster.kubeconfig.0["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes".into();
        cluster.store_kubeconfig(&cluster.kubeconfig.yaml()).await;
        self.t.workload_clusters().wait(name, "to be Ready", |it| it.holds("Ready")).await;
        cluster
    }

    async fn lends_and_takes_back(&self, name: &str, cluster: &Cluster) {
        let t = &self.t;
        let timed = t.machine(name, cluster).schedule(timetable::opening_at(timetable::in_seconds(3)));
        let node = timed.taints(&["batch=yes:NoSchedule"]).join().await;
        cluster.nodes().wait(&node, "to be tainted", |node| node.has_taint("batch=yes:NoSchedule")).await;
        cluster.pod(name, &node).run().await;
        cluster.budget(name, 1).await;

        t.reschedule(name, timetable::closed()).await;
        t.scheduled().wait(name, "to be held by the budget", |it| it.reports("blocked by")).await;
        assert!(cluster.nodes().get(&node).await.is_cordoned() && !cluster.pods().get(name).await.is_deleting());
        cluster.budget(name, 0).await;
        t.wait_phase(name, "Inactive").await;
        assert!(t.children(name).await.is_empty());

        t.reschedule(name, timetable::open()).await;
        cluster.reclaim(&t.wait_joined(name).await).await;
        assert_eq!(t.wait_phase(name, "Disabled").await["status"]["reason"], "Reclaimed");
        assert!(t.children(name).await.is_empty());
    }

    async fn fails_over(&self, cluster: &Cluster) {
        let (t, records) = (&self.t, self.t.workload_clusters());
        let node = t.machine("moved", cluster).join().await;
        let holder = records.get(&cluster.name).await.text("/status/replica").to_owned();
        let pod = self.pods().names().await.into_iter().find(|pod| holder.starts_with(pod)).expect("the holder's pod");
        self.pods().delete_with(&pod, json!({"gracePeriodSeconds": 0})).await;
        let moved = |it: &Object| it.holds("Ready") && !it.text("/status/replica").starts_with(&pod);
        records.wait(&cluster.name, "to have another replica", moved).await;
        t.reschedule("moved", timetable::closed()).await;
        cluster.nodes().wait_gone(&node).await;
        self.wait_three_replicas().await;
    }

    async fn agent_reclaims_for_a_hosts_process_only(&self, cluster: &Cluster) {
        let t = &self.t;
        let is_worker = |node: &Object| {
            !node.text("/status/nodeInfo/kubeletVersion").is_empty()
                && node.label("node-role.kubernetes.io/control-plane").is_none()
        };
        let nodes = Objects::all(cluster.client(), kind::NODE);
        let node = nodes.list().await.into_iter().find(is_worker).expect("a Node with a kubelet");

        // rota's image has no shell. This command waits on its input for good, with the mark among its arguments.
        let args = ["check", "-f", "-", "-f", JOB];
        let container = json!({"name": "main", "image": given("ROTA_TEST_IMAGE"), "args": args, "stdin": true});
        let pods = Objects::within(cluster.client(), kind::POD, "default");
        pods.create(json!({"metadata": {"name": JOB}, "spec": {"nodeName": node.name(), "containers": [container]}}))
            .await;
        pods.wait(JOB, "to run", |pod| pod.holds("Ready")).await;

        // The stand-in provisions no host, and finds this Node by its provider ID.
        t.stand_in.set("desk", |it| (it.provision, it.node) = (NEVER, NodeFate::LeftBehind));
        t.machine("desk", cluster).spec(json!({"killIfCommands": [JOB]})).create().await;
        t.machines().wait_exists("desk").await;
        nodes.patch(node.name(), json!({"metadata": {"labels": {rota_e2e::stand_in::OWNER: t.namespace}}})).await;
        t.machines().patch_spec("desk", json!({"providerID": node["spec"]["providerID"]})).await;
        t.scheduled().wait("desk", "to have a working agent", |it| it.holds("AgentRunning")).await;
        let in_use = |it: Option<&Object>| it.is_some_and(|it| it.taints().is_empty() && !it.is_cordoned());
        nodes.wait(node.name(), "to lose its start-up taint", |node| in_use(Some(node))).await;
        nodes.stays(node.name(), "in use", Duration::from_secs(3), in_use).await;
        assert_eq!(pods.get(JOB).await["status"]["containerStatuses"][0]["restartCount"], 0);

        let mut on_host = guarded("sh");
        on_host.arg("-c").arg(format!("exec {} sh -c 'sleep 300; :' {JOB}", given("ROTA_TEST_NODE_EXEC")));
        let _job = Process::spawn(&mut on_host, &t.folder.join("job.log"));
        let reclaimed = t.wait_phase("desk", "Disabled").await;
        assert!(reclaimed.reports(&format!("process-match: {JOB}")), "{}", reclaimed.summary());
        pods.wait_gone(JOB).await;
    }

    /// A kubeconfig with no authority of its own is checked against the image's roots, or those that are mounted.
    async fn upgrades_to_trust_an_authority(&self, cluster: &Cluster) {
        let (t, mut kubeconfig) = (&self.t, cluster.kubeconfig.clone());
        let authority = kubeconfig.0["clusters"][0]["cluster"]["certificate-authority-data"].take();
        cluster.store_kubeconfig(&kubeconfig.yaml()).await;
        let refused = t.workload_clusters().wait(&cluster.name, "to fail", |it| it.fails("Ready")).await;
        eprintln!("{}", refused.condition("Ready"));
        assert!(refused.reports("UnknownIssuer"), "{}", refused.summary());

        let authority: ByteString = serde_json::from_value(authority).expect("a certificate");
        let roots = json!({"metadata": {"name": "roots"}, "binaryData": {"roots.pem": authority}});
        Objects::within(&t.client, kind::CONFIG_MAP, HOME).create(roots).await;
        let values = json!({
            "shards": 8,
            "watchNamespaces": [t.namespace],
            "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/roots/roots.pem"}],
            "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
            "extraVolumeMounts": [{"name": "roots", "mountPath": "/roots"}],
        });
        self.deploy("upgrade", values).await;
        t.workload_clusters().wait(&cluster.name, "to be Ready", |it| it.holds("Ready")).await;
        cluster.store_kubeconfig(&cluster.kubeconfig.yaml()).await;
    }

    async fn kustomizes(&self) {
        let (t, image) = (&self.t, &self.values["image"]);
        std::os::unix::fs::symlink(repository().join("config"), t.folder.join("config")).expect("link the base");
        let images = json!([{"name": "rota", "newName": image["repository"], "newTag": image["tag"]}]);
        let overlay = json!({"resources": ["config/default"], "images": images});
        fs::write(t.folder.join("kustomization.yaml"), overlay.to_string()).expect("write the overlay");
        let apply = || t.kubectl(&["apply", "--server-side", "--force-conflicts", "--namespace", HOME]);
        apply().arg("--filename").arg(repository().join("crds")).ok().await;
        apply().arg("--kustomize").arg(&t.folder).ok().await;
        self.wait_three_replicas().await;
    }
}
