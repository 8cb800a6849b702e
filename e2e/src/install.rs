//! Puts CRDs and the roles that rota ships into a server, and makes users who hold just those roles.

use std::{
    fs,
    path::{Path, PathBuf},
};

use futures::future::join_all;
use kube::Client;
use serde_json::{Value, json};

use crate::{Capi, Kubeconfig, Object, Objects, eventually, kind, repository, servers::Server, stand_in};

/// The objects in a YAML file.
pub fn manifests(path: &Path) -> Vec<Object> {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    parse(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn parse(yaml: &str) -> anyhow::Result<Vec<Object>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(Value::is_object).map(Object).collect())
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let paths = entries.map(|entry| entry.expect("read a folder").path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml")).collect()
}

/// The objects of one kind in the RBAC that rota ships.
fn shipped(file: &str, kind: &kind::Kind) -> impl Iterator<Item = Object> {
    manifests(&repository().join("config/rbac").join(file)).into_iter().filter(|object| object["kind"] == kind.kind)
}

/// Installs all that a management cluster has before rota starts.
pub async fn management(server: &Server, capi: Capi) {
    let client = server.admin.client().await;
    tokio::join!(cluster_api_crds(&client, capi), rota_crds(&client), manager_roles(&client));
}

/// Installs the role for the user in a kubeconfig Secret.
pub async fn workload(server: &Server) {
    apply_shipped(&server.admin.client().await, "workload.yaml", kind::CLUSTER_ROLE).await;
}

pub async fn rota_crds(client: &Client) {
    let crds: Vec<_> = yaml_files(&repository().join("crds")).iter().flat_map(|path| manifests(path)).collect();
    join_all(crds.iter().filter(|crd| crd["kind"] == kind::CRD.kind).map(|it| crd(client, it))).await;
}

/// Installs a CRD and waits until it is served.
pub async fn crd(client: &Client, crd: &Object) {
    Objects::all(client, kind::CRD).apply(crd.0.clone()).await;
    established(client, crd.name()).await;
}

async fn established(client: &Client, name: &str) {
    Objects::all(client, kind::CRD).wait(name, "to be established", |crd| crd.holds("Established")).await;
}

pub async fn cluster_api_crds(client: &Client, capi: Capi) {
    join_all(stand_in::crds(capi).into_iter().map(|small| outside_crd(client, capi, small))).await;
}

/// Installs the real CRD if `ROTA_TEST_CRDS` has it, and else the small one. One that is already there stays.
pub async fn outside_crd(client: &Client, capi: Capi, small: Object) {
    let release = if capi == Capi::V1beta1 { "v1beta1" } else { "current" };
    let real = std::env::var_os("ROTA_TEST_CRDS").map(|folder| Path::new(&folder).join(release));
    assert!(real.as_ref().is_none_or(|folder| folder.is_dir()), "ROTA_TEST_CRDS has no folder named {release}");
    let file = format!("{}_{}.yaml", small.text("/spec/group"), small.text("/spec/names/plural"));
    let body = real.and_then(|folder| fs::read(folder.join(file)).ok());
    match Objects::all(client, kind::CRD)
        .try_create_yaml(body.unwrap_or_else(|| small.0.to_string().into_bytes()))
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        result => result.unwrap_or_else(|error| panic!("cannot install {}: {error}", small.name())),
    }
    established(client, small.name()).await;
}

pub async fn manager_roles(client: &Client) {
    apply_shipped(client, "manager.yaml", kind::CLUSTER_ROLE).await;
    apply_shipped(client, "manager.yaml", kind::PRIORITY_LEVEL).await;
    // A FlowSchema names one account in one namespace, and each test has its own.
    for Object(mut schema) in shipped("manager.yaml", &kind::FLOW_SCHEMA) {
        for rule in schema["spec"]["rules"].as_array_mut().into_iter().flatten() {
            rule["subjects"] = json!([{"kind": "Group", "group": {"name": "system:serviceaccounts"}}]);
            for resources in rule["resourceRules"].as_array_mut().into_iter().flatten() {
                resources["namespaces"] = json!(["*"]);
            }
        }
        Objects::all(client, kind::FLOW_SCHEMA).apply(schema).await;
    }
}

async fn apply_shipped(client: &Client, file: &str, kind: kind::Kind) {
    for object in shipped(file, &kind) {
        Objects::all(client, kind).apply(object.0).await;
    }
}

/// Where a binding applies.
#[derive(Clone, Copy, Debug)]
pub enum Reach<'a> {
    Namespace(&'a str),
    Cluster,
}

/// Gives the service accounts of `home` a manager's rights: its Leases there, and the rest within `reach`.
pub async fn bind_manager(client: &Client, home: &str, reach: Reach<'_>) {
    bind_file(client, "manager.yaml", home, reach).await;
}

/// Gives them what `--change-windows` needs besides.
pub(crate) async fn bind_change_windows(client: &Client, home: &str) {
    apply_shipped(client, "change-windows.yaml", kind::CLUSTER_ROLE).await;
    bind_file(client, "change-windows.yaml", home, Reach::Cluster).await;
}

async fn bind_file(client: &Client, file: &str, home: &str, reach: Reach<'_>) {
    for role in shipped(file, &kind::CLUSTER_ROLE) {
        let reach = if role.name() == "rota-manager" { reach } else { Reach::Cluster };
        bind(client, home, &role, reach).await;
    }
    for mut role in shipped(file, &kind::ROLE) {
        role.0["metadata"]["namespace"] = home.into();
        Objects::within(client, kind::ROLE, home).apply(role.0.clone()).await;
        bind(client, home, &role, Reach::Namespace(home)).await;
    }
}

/// Gives the service accounts of `home` the rights that rota asks for in a workload cluster.
pub(crate) async fn bind_workload(client: &Client, home: &str) {
    for role in shipped("workload.yaml", &kind::CLUSTER_ROLE) {
        bind(client, home, &role, Reach::Cluster).await;
    }
}

async fn bind(client: &Client, home: &str, role: &Object, reach: Reach<'_>) {
    let (bindings, namespace) = match reach {
        Reach::Namespace(namespace) => (Objects::within(client, kind::ROLE_BINDING, namespace), namespace),
        Reach::Cluster => (Objects::all(client, kind::CLUSTER_ROLE_BINDING), ""),
    };
    let group = format!("system:serviceaccounts:{home}");
    let binding = json!({
        "metadata": {"name": format!("{}-{home}", role.name())},
        "roleRef": {"apiGroup": kind::ROLE.group, "kind": role["kind"], "name": role.name()},
        "subjects": [{"apiGroup": kind::ROLE.group, "kind": "Group", "name": group}],
    });
    bindings.apply(binding).await;

    // The authorizer learns of a binding through a watch.
    let rule = &role["rules"][0];
    let review = json!({"spec": {"groups": [group], "resourceAttributes": {
        "namespace": namespace,
        "group": rule["apiGroups"][0],
        "resource": rule["resources"][0],
        "name": rule["resourceNames"][0],
        "verb": rule["verbs"][0],
    }}});
    let reviews = Objects::all(client, kind::ACCESS_REVIEW);
    let allowed = async || (reviews.create(review.clone()).await["status"]["allowed"] == true).then_some(());
    eventually(&format!("the role {} to take effect", role.name()), allowed).await;
}

/// A kubeconfig for a service account, which is created if need be. Deleting the account revokes it.
pub async fn service_account(client: &Client, admin: &Kubeconfig, namespace: &str, name: &str) -> Kubeconfig {
    let accounts = Objects::within(client, kind::SERVICE_ACCOUNT, namespace);
    accounts.apply(json!({"metadata": {"name": name}})).await;
    let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
    let reply = accounts.try_post(name, "token", request).await.expect("request a token");
    admin.clone().with_token(reply.text("/status/token"))
}

/// Gives the service accounts of `home` the roles in a file of `config/rbac/`, within `namespace`.
pub async fn grant(client: &Client, file: &str, home: &str, namespace: &str) {
    apply_shipped(client, file, kind::CLUSTER_ROLE).await;
    for role in shipped(file, &kind::CLUSTER_ROLE) {
        bind(client, home, &role, Reach::Namespace(namespace)).await;
    }
}
