//! A workload cluster. Many share one API server, and keep apart by their Nodes' names.

use std::sync::Arc;

use k8s_openapi::ByteString;
use kube::Client;
use serde_json::json;

use crate::{
    Capi, Kind, Kubeconfig, Need, Object, Objects, PodBuilder, Test, audit::Audit, install, kind, servers::Server,
    stand_in,
};

/// A test's namespace on one workload server.
#[derive(Clone)]
pub(crate) struct Site {
    pub server: Arc<Server>,
    pub client: Client,
    pub audit: Option<Audit>,
}

impl Site {
    pub(crate) async fn open(server: Arc<Server>, namespace: &str) -> Self {
        let client = server.admin.client().await;
        Objects::all(&client, kind::NAMESPACE).apply(json!({"metadata": {"name": namespace}})).await;
        let accounts = Objects::within(&client, kind::SERVICE_ACCOUNT, namespace);
        accounts.apply(json!({"metadata": {"name": "default"}})).await;
        install::bind_workload(&client, namespace).await;
        Self { audit: Audit::open(&server, namespace), server, client }
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub name: String,
    /// What rota is given: a service account with the cluster's name, and only the rights that rota asks for.
    pub kubeconfig: Kubeconfig,
    namespace: String,
    site: Site,
    secrets: Objects,
}

impl Cluster {
    pub(crate) async fn create(test: &Test, name: &str, site: Site) -> Self {
        let group = "controlplane.cluster.x-k8s.io";
        let control_plane = match test.capi {
            Capi::V1beta1 => json!({"apiVersion": format!("{group}/v1beta1"), "kind": "K0sControlPlane", "name": name}),
            Capi::V1beta2 => json!({"apiGroup": group, "kind": "K0sControlPlane", "name": name}),
        };
        let metadata = json!({"name": name, "finalizers": [stand_in::CLUSTER_FINALIZER]});
        test.clusters().create(json!({"metadata": metadata, "spec": {"controlPlaneRef": control_plane}})).await;
        let kubeconfig = install::service_account(&site.client, &site.server.admin, &test.namespace, name).await;
        let (name, namespace) = (name.to_owned(), test.namespace.clone());
        Self { name, kubeconfig, namespace, site, secrets: test.objects(kind::SECRET) }
    }

    pub fn server(&self) -> &Arc<Server> {
        &self.site.server
    }

    /// The workload server's administrator.
    pub fn client(&self) -> &Client {
        &self.site.client
    }

    pub fn secret_name(&self) -> String {
        format!("{}-kubeconfig", self.name)
    }

    /// Creates or replaces the kubeconfig Secret, as Cluster API writes it.
    pub async fn store_kubeconfig(&self, yaml: &str) {
        let secret = json!({
            "metadata": {"name": self.secret_name(), "labels": {stand_in::CLUSTER_NAME: self.name}},
            "type": "cluster.x-k8s.io/secret",
            "data": {"value": ByteString(yaml.into())},
        });
        self.secrets.apply(secret).await;
    }

    /// A kubeconfig for another service account with the same rights.
    pub async fn kubeconfig_for(&self, account: &str) -> Kubeconfig {
        install::service_account(self.client(), &self.site.server.admin, &self.namespace, account).await
    }

    /// The objects of a kind in the test's namespace on the workload server.
    pub fn objects(&self, kind: Kind) -> Objects {
        Objects::within(self.client(), kind, &self.namespace)
    }

    /// The test's Nodes on the workload server.
    pub fn nodes(&self) -> Objects {
        Objects::all(self.client(), kind::NODE).labelled(stand_in::OWNER, &self.namespace)
    }

    pub fn pods(&self) -> Objects {
        self.objects(kind::POD)
    }

    /// The name under which a host registers here. A machine's host bears the machine's name unless it is given one.
    pub fn node_name(&self, host: &str) -> String {
        stand_in::node_name(&self.namespace, &self.name, host)
    }

    /// Adds a Ready Node that no Machine stands behind.
    pub async fn add_node(&self, host: &str) -> Object {
        let metadata = json!({"name": self.node_name(host), "labels": {stand_in::OWNER: self.namespace}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        self.nodes().create(json!({"metadata": metadata, "status": status})).await
    }

    /// Asks for a Node's machine back, as the agent does.
    pub async fn reclaim(&self, node: &str) {
        let annotations = json!({
            "5spot.finos.org/reclaim-requested": "true",
            "5spot.finos.org/reclaim-reason": "process-match: blender",
            "5spot.finos.org/reclaim-requested-at": jiff::Timestamp::now(),
        });
        self.nodes().patch(node, json!({"metadata": {"annotations": annotations}})).await;
    }

    /// A long-running pod on `node`, labelled `app=<name>`.
    pub fn pod(&self, name: &str, node: &str) -> PodBuilder {
        PodBuilder::new(self.pods(), name, node)
    }

    /// Creates or changes a disruption budget over the pods labelled `app=<app>`, and waits until it is in force.
    pub async fn budget(&self, app: &str, min_available: u32) {
        let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}});
        let budgets = self.objects(kind::BUDGET);
        budgets.apply(json!({"metadata": {"name": app}, "spec": spec})).await;
        budgets.wait(app, "to be in force", Object::is_observed).await;
    }

    /// What rota asked of the workload server, for all of this test's clusters there.
    pub fn audit(&self) -> Audit {
        Need::Audit.require(self.site.audit.is_some());
        self.site.audit.clone().expect("it was required")
    }
}
