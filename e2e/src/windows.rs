//! A stage for ChangeWindows. They are cluster-scoped, so one test at a time has a management server kept for them.

use std::{ops::Deref, sync::Arc};

use http::{Method, Request, header};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    Capi, Kind, Kubeconfig, Need, Object, Objects, ReplicaBuilder, Test, eventually, install, kind, repository,
    servers::{self, Server},
    timetable,
};

const ADMISSION: &str = "admissionregistration.k8s.io";
pub const POLICY: Kind = Kind::new(ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
pub const BINDING: Kind =
    Kind::new(ADMISSION, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");

pub struct Stage {
    test: Test,
    /// The namespace that windows select, since they never touch the manager's own. It is so named in every cluster.
    pub dev: Test,
    _turn: MutexGuard<'static, Option<Arc<Server>>>,
}

impl Deref for Stage {
    type Target = Test;

    fn deref(&self) -> &Test {
        &self.test
    }
}

impl Stage {
    pub async fn take() -> Self {
        static SERVER: Mutex<Option<Arc<Server>>> = Mutex::const_new(None);
        Need::Servers.require(servers::binary("kube-apiserver").exists());
        let mut turn = SERVER.lock().await;
        let test = match turn.clone() {
            Some(server) => Test::new(server, Capi::V1beta2, true).await,
            None => Test::private(&[]).await,
        };
        *turn = Some(test.server.clone());
        let (dev, ()) = tokio::join!(test.neighbour(), install::bind_change_windows(&test.client, &test.namespace));
        let stage = Self { test, dev, _turn: turn };
        for name in stage.windows().names().await {
            stage.windows().patch(&name, json!({"metadata": {"finalizers": null}})).await;
            stage.windows().delete(&name).await;
        }
        Objects::all(&stage.client, BINDING).try_delete_all().await.expect("remove the last test's bindings");
        stage
    }

    pub fn manager(&self) -> ReplicaBuilder<'_> {
        let served = self.replica_with().watching(&[&self.namespace, &self.dev.namespace]);
        served.args(&["--change-windows", "--inventory-namespaces", &self.namespace])
    }

    pub fn windows(&self) -> Objects {
        Objects::all(&self.client, kind::CHANGE_WINDOW)
    }

    pub fn journals(&self, window: &str) -> Objects {
        self.objects(kind::SECRET).labelled("rota.dev/change-window", window)
    }

    /// The objects of a sample, with the namespace that it is about replaced by ours.
    fn sample_objects(&self, name: &str) -> Vec<Value> {
        let objects = install::manifests(&repository().join(format!("config/samples/change-windows/{name}.yaml")));
        let ours = format!(":\"{}\"", self.dev.namespace);
        let moved = |Object(object)| Value::to_string(&object).replace(":\"dev\"", &ours).replace(":\"desks\"", &ours);
        objects.into_iter().map(|object| serde_json::from_str(&moved(object)).expect("it is still JSON")).collect()
    }

    /// A sample window, on other schedules.
    pub fn sample(&self, name: &str, schedules: Value) -> Value {
        let mut window = self.sample_objects(name).remove(0);
        window["spec"]["schedules"] = schedules;
        window
    }

    /// The parking sample under another name, for the management cluster.
    pub fn parking(&self, name: &str, schedules: Value) -> Value {
        let mut window = self.sample("park-overnight", schedules);
        window["metadata"]["name"] = name.into();
        window["spec"]["clusterSelector"] = Value::Null;
        window
    }

    /// Sets the sample's service account up in a cluster, and gives the Deployments of its namespace.
    pub async fn add_parker(&self, client: &Client) -> Objects {
        let namespace = &self.dev.namespace;
        Objects::all(client, kind::NAMESPACE).apply(json!({"metadata": {"name": namespace}})).await;
        let group = format!("system:serviceaccounts:{}", self.namespace);
        for mut object in self.sample_objects("parker") {
            if object["subjects"][0]["name"] == "rota" {
                object["subjects"] = json!([{"kind": "Group", "name": group}]);
            }
            let kinds = [kind::SERVICE_ACCOUNT, kind::ROLE, kind::ROLE_BINDING];
            let kind = kinds.into_iter().find(|kind| object["kind"] == kind.kind).expect("a kind of the sample");
            Objects::within(client, kind, namespace).apply(object).await;
        }
        Objects::within(client, kind::DEPLOYMENT, namespace)
    }

    /// Waits until every cluster has caught up with the window's latest spec, and gives the window.
    pub async fn settled(&self, name: &str, reason: &str) -> Object {
        let done = |it: &Object| it.is_observed() && it.condition("Ready")["reason"] == reason;
        self.windows().wait(name, &format!("to be {reason}"), done).await
    }

    pub async fn set_schedules(&self, name: &str, schedules: Value) {
        self.windows().patch_spec(name, json!({"schedules": schedules})).await;
    }
}

pub fn deployment(name: &str, replicas: u32) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod});
    json!({"metadata": {"name": name, "labels": labels}, "spec": spec})
}

/// The Deployments' sizes, in order of name.
pub async fn sizes(deployments: &Objects) -> Vec<u64> {
    deployments.list().await.iter().filter_map(|it| it["spec"]["replicas"].as_u64()).collect()
}

/// `spec.schedules` for a window that is open until `instant`.
pub fn closing_at(instant: Timestamp) -> Value {
    let mut schedules = timetable::closing_at(instant)["windows"].take();
    schedules[0]["name"] = "now".into();
    schedules
}

pub fn open() -> Value {
    closing_at(timetable::in_seconds(3600))
}

/// For one that opens in the minute of `instant`.
pub fn opening_at(instant: Timestamp) -> Value {
    json!([{"name": "later", "cron": instant.strftime("%-M %-H * * *").to_string(), "duration": "1h"}])
}

pub fn closed() -> Value {
    opening_at(Timestamp::now() + SignedDuration::from_hours(12))
}

/// Someone who has every right, and tries writes as dry runs.
pub struct Caller(Client);

/// What the API server said besides yes.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
}

impl Caller {
    pub async fn new(server: &Server, user: &str, groups: &[&str]) -> Self {
        let mut config: Kubeconfig = server.admin.clone();
        config.0["users"][0]["user"]["as"] = user.into();
        config.0["users"][0]["user"]["as-groups"] = groups.iter().chain(&["system:masters"]).copied().collect();
        Self(config.client().await)
    }

    /// A PATCH is a merge patch. Any failure but a policy's denial fails the test.
    pub async fn tries(&self, method: Method, path: &str, body: &Value) -> Answer {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = if method == Method::DELETE { &json!({"dryRun": ["All"]}) } else { body };
        let request =
            Request::builder().method(method).uri(format!("{path}?dryRun=All")).header(header::CONTENT_TYPE, media);
        let request = request.body(body.to_string().into_bytes().into()).expect("a valid request");
        let (head, reply) = self.0.send(request).await.expect("reach the server").into_parts();
        let reply: Value = serde_json::from_slice(&reply.collect_bytes().await.expect("read a reply")).expect("JSON");
        let denial = (!head.status.is_success()).then(|| {
            let said = reply["message"].as_str().and_then(|message| message.split_once(" denied request: "));
            said.unwrap_or_else(|| panic!("{path}: {reply}")).1.to_owned()
        });
        let warnings = head.headers.get_all(header::WARNING).iter();
        Answer { denial, warnings: warnings.map(|text| String::from_utf8_lossy(text.as_bytes()).into()).collect() }
    }

    pub async fn patches(&self, path: &str, patch: &Value) -> Answer {
        self.tries(Method::PATCH, path, patch).await
    }

    /// Waits until a patch is denied, or until it is not. The API server takes up a policy within a second.
    pub async fn wait_denied(&self, path: &str, patch: &Value, denied: bool) -> Answer {
        let answer = async || Some(self.patches(path, patch).await).filter(|it| it.denial.is_some() == denied);
        eventually(&format!("a patch of {path} to be denied: {denied}"), answer).await
    }
}
