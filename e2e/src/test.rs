//! One test's share of the fleet.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Capi, Cli, Cluster, Kind, MachineBuilder, Need, Object, Objects, Replica, ReplicaBuilder, StandIn,
    audit::Audit,
    cluster::Site,
    fleet::{self, Member},
    install::{self, Reach},
    kind, needs,
    process::scratch,
    report,
    servers::{self, Server},
};

/// A namespace of its own on a management server. Keep it to the end of the test: when dropped it prints the state
/// of a test that failed, and fails one in which the stand-in saw harm done.
pub struct Test {
    /// Holds its objects and its replicas' Leases. Its pods are in a namespace of the same name.
    pub namespace: String,
    pub capi: Capi,
    pub server: Arc<Server>,
    /// The management server's administrator.
    pub client: Client,
    pub stand_in: StandIn,
    /// For the test's own files.
    pub folder: PathBuf,
    private: bool,
    replicas: AtomicU32,
    pub(crate) audit: Option<Audit>,
    pub(crate) logs: Mutex<Vec<PathBuf>>,
    pub(crate) sites: tokio::sync::Mutex<Vec<Site>>,
}

impl Test {
    /// The usual start: the cluster `east`, and one replica.
    pub async fn serving() -> (Self, Cluster, Replica) {
        Self::serving_on(Capi::V1beta2).await
    }

    pub async fn serving_on(capi: Capi) -> (Self, Cluster, Replica) {
        let test = Self::start_on(capi).await;
        let (cluster, replica) = tokio::join!(test.cluster("east"), test.replica());
        (test, cluster, replica)
    }

    /// An empty namespace, with no cluster or replica yet.
    pub async fn start() -> Self {
        Self::start_on(Capi::V1beta2).await
    }

    pub async fn start_on(capi: Capi) -> Self {
        let (server, _) = tokio::join!(Member::Management(capi).server(), Member::Workload1.server());
        Self::new(server, capi, false).await
    }

    /// Starts a management server for this test alone, with these extra flags. That takes seconds of processor time.
    pub async fn private(flags: &[&str]) -> Self {
        Self::private_on(Capi::V1beta2, flags).await
    }

    pub async fn private_on(capi: Capi, flags: &[&str]) -> Self {
        Need::Servers.require(servers::binary("kube-apiserver").exists());
        let server = Server::start("private", flags).await;
        install::management(&server, capi).await;
        Self::new(Arc::new(server), capi, true).await
    }

    /// As [`start`](Self::start), for a test that counts on cascading deletes or on a namespace's deletion.
    pub async fn with_garbage_collector() -> Self {
        Need::Gc.require(fleet::collects_garbage());
        Self::start().await
    }

    /// Another namespace on the same management server.
    pub async fn neighbour(&self) -> Self {
        Self::new(self.server.clone(), self.capi, self.private).await
    }

    /// A namespace on a server that has Cluster API's CRDs and nothing of rota's, for a test that installs it.
    pub async fn without_rota(server: Arc<Server>) -> Self {
        Self::unbound(server, Capi::V1beta2, true).await
    }

    pub(crate) async fn new(server: Arc<Server>, capi: Capi, private: bool) -> Self {
        let test = Self::unbound(server, capi, private).await;
        install::bind_manager(&test.client, &test.namespace, Reach::Namespace(&test.namespace)).await;
        test
    }

    async fn unbound(server: Arc<Server>, capi: Capi, private: bool) -> Self {
        let module = needs::test_name().and_then(|name| Some(name.split_once("::")?.0.replace('_', "-")));
        let namespace = format!("{:.12}-{:06x}", module.as_deref().unwrap_or("rota"), rand::random::<u32>() >> 8);
        let (client, folder) = (server.admin.client().await, scratch(&namespace));
        let audit = Audit::open(&server, &namespace);
        Objects::all(&client, kind::NAMESPACE).create(json!({"metadata": {"name": namespace}})).await;
        server.admin.clone().with_namespace(&namespace).write(&folder.join("kubeconfig"));
        let stand_in = StandIn::start(&client, capi, &namespace);
        let (replicas, logs, sites) = Default::default();
        Self { namespace, capi, server, client, stand_in, folder, private, replicas, audit, logs, sites }
    }

    pub(crate) fn is_private(&self) -> bool {
        self.private
    }

    /// The management cluster's objects of a kind, in this namespace.
    pub fn objects(&self, kind: Kind) -> Objects {
        Objects::within(&self.client, kind, &self.namespace)
    }

    pub fn scheduled(&self) -> Objects {
        self.objects(kind::SCHEDULED_MACHINE)
    }

    pub fn workload_clusters(&self) -> Objects {
        self.objects(kind::WORKLOAD_CLUSTER)
    }

    pub fn clusters(&self) -> Objects {
        self.objects(self.capi.cluster())
    }

    pub fn machines(&self) -> Objects {
        self.objects(self.capi.machine())
    }

    pub fn bootstraps(&self) -> Objects {
        self.objects(self.capi.k0s_config())
    }

    pub fn infrastructures(&self) -> Objects {
        self.objects(self.capi.remote_machine())
    }

    /// Adds a cluster on the first workload server: a Cluster API Cluster and its kubeconfig Secret.
    pub async fn cluster(&self, name: &str) -> Cluster {
        self.cluster_on(name, Member::Workload1.server().await).await
    }

    pub async fn cluster_on(&self, name: &str, server: Arc<Server>) -> Cluster {
        let cluster = self.unregistered_cluster(name, server).await;
        cluster.store_kubeconfig(&cluster.kubeconfig.yaml()).await;
        cluster
    }

    /// Adds a Cluster API Cluster that has no kubeconfig Secret yet.
    pub async fn unregistered_cluster(&self, name: &str, server: Arc<Server>) -> Cluster {
        let mut sites = self.sites.lock().await;
        let known = sites.iter().position(|site| Arc::ptr_eq(&site.server, &server));
        let index = known.unwrap_or(sites.len());
        if known.is_none() {
            sites.push(Site::open(server, &self.namespace).await);
        }
        let site = sites[index].clone();
        drop(sites);
        self.stand_in.serve(name, index, &site.client);
        Cluster::create(self, name, site).await
    }

    /// Adds clusters until one falls into another shard than `other`. A replica must be running.
    pub async fn cluster_apart_from(&self, other: &Cluster) -> Cluster {
        let taken = self.shard_of(other).await;
        for number in 1..40 {
            let cluster = self.cluster(&format!("{}-{number}", other.name)).await;
            if self.shard_of(&cluster).await != taken {
                return cluster;
            }
        }
        panic!("every cluster falls into shard {taken}");
    }

    /// Starts a replica and waits until it is ready.
    pub async fn replica(&self) -> Replica {
        self.replica_with().start().await
    }

    pub fn replica_with(&self) -> ReplicaBuilder<'_> {
        ReplicaBuilder::new(self, format!("r{}", self.replicas.fetch_add(1, Ordering::Relaxed) + 1))
    }

    /// A file for a process's output, whose end is printed if the test fails.
    pub fn new_log(&self, name: &str) -> PathBuf {
        let mut logs = self.logs.lock();
        let log = self.folder.join(format!("{}-{name}.log", logs.len()));
        logs.push(log.clone());
        log
    }

    /// A ScheduledMachine for `cluster` that is always in, on a host of its own.
    pub fn machine(&self, name: &str, cluster: &Cluster) -> MachineBuilder<'_> {
        MachineBuilder::new(self, name, &cluster.name)
    }

    /// Replaces a ScheduledMachine's timetable with one from [`timetable`](crate::timetable).
    pub async fn reschedule(&self, name: &str, schedule: Value) -> Object {
        let replace = |machine: &Object| {
            let old = machine["spec"]["schedule"].as_object().into_iter().flatten();
            let mut fields: serde_json::Map<_, _> = old.map(|(key, _)| (key.clone(), Value::Null)).collect();
            fields.extend(schedule.as_object().cloned().expect("a schedule is an object"));
            json!({"spec": {"schedule": fields}})
        };
        self.scheduled().update(name, replace).await
    }

    /// Waits until a ScheduledMachine's status describes its present spec and shows this phase.
    pub async fn wait_phase(&self, name: &str, phase: &str) -> Object {
        self.scheduled().wait(name, &format!("to be {phase}"), |it| it.is_observed() && it.phase() == phase).await
    }

    /// As [`wait_phase`](Self::wait_phase), for `status.reason`.
    pub async fn wait_reason(&self, name: &str, reason: &str) -> Object {
        let given = |it: &Object| it.is_observed() && it["status"]["reason"] == reason;
        self.scheduled().wait(name, &format!("to give the reason {reason}"), given).await
    }

    /// Waits until a ScheduledMachine's status holds `text` anywhere.
    pub async fn wait_report(&self, name: &str, text: &str) -> Object {
        self.scheduled().wait(name, &format!("to report {text}"), |it| it.reports(text)).await
    }

    /// Waits until a ScheduledMachine is Active with a Ready Node, and gives the Node's name.
    pub async fn wait_joined(&self, name: &str) -> String {
        let joined = |it: &Object| {
            let has_node = !it.text("/status/nodeRef/name").is_empty();
            it.is_observed() && it.phase() == "Active" && it.holds("MachineReady") && has_node
        };
        self.scheduled().wait(name, "to join", joined).await.text("/status/nodeRef/name").to_owned()
    }

    /// The kinds of which an object with this name exists, among the Machine and the provider kinds.
    pub async fn children(&self, name: &str) -> Vec<&'static str> {
        let mut present = Vec::new();
        for kind in [self.capi.machine()].into_iter().chain(self.capi.providers()) {
            present.extend(self.objects(kind).find(name).await.map(|_| kind.kind));
        }
        present
    }

    /// Waits until a ScheduledMachine is in this phase, and requires that all three of its objects be gone by then.
    pub async fn wait_out(&self, name: &str, phase: &str) -> Object {
        let object = self.wait_phase(name, phase).await;
        assert_eq!(self.children(name).await, [""; 0], "{name} is {phase}");
        object
    }

    /// Waits for an Event about `name` that passes `test`.
    pub async fn wait_event(&self, name: &str, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        let wanted = |event: &Object| event["involvedObject"]["name"] == name && test(event);
        let events = self.objects(kind::EVENT).wait_all(what, |events| events.iter().any(|event| wanted(event))).await;
        events.into_iter().find(wanted).expect("the wait ended on it")
    }

    /// What this test's replicas asked of the management server.
    pub fn audit(&self) -> Audit {
        Need::Audit.require(self.audit.is_some());
        self.audit.clone().expect("it was required")
    }

    /// The file of the administrator's kubeconfig, set to this namespace.
    pub fn kubeconfig_file(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// A `rota` command, as the administrator, in this namespace.
    pub fn rota(&self, args: &[&str]) -> Cli {
        Cli::rota(args).env("KUBECONFIG", self.kubeconfig_file())
    }

    pub fn kubectl(&self, args: &[&str]) -> Cli {
        let cli = Cli::new(&servers::binary("kubectl"), args).env("KUBECONFIG", self.kubeconfig_file());
        cli.env("KUBECACHEDIR", self.folder.join("cache"))
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        self.stand_in.stop();
        let harm = self.stand_in.take_harm();
        let failed = std::thread::panicking();
        report::close(self, failed || !harm.is_empty());
        if failed {
            harm.iter().for_each(|harm| eprintln!("the stand-in saw: {harm}"));
        } else {
            assert!(harm.is_empty(), "the stand-in saw: {harm:#?}");
        }
    }
}
