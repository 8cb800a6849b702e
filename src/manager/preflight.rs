//! The checks at start-up. Each failure is one line that says what to do.

use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};

use crate::{
    api::{crds, names},
    fleet::{
        Backoff, Kinds, Namespaces, RequestError,
        rights::{self, Right},
    },
    machine,
};

const WATCH: &[&str] = &["list", "watch"];

/// In each namespace that is served. Providers' and gates' kinds are left out: a spec that needs one says so itself.
const SERVING: &[Right] = &[
    Right::new("5spot.finos.org", "scheduledmachines", &["get", "list", "watch", "patch"]),
    Right::new("5spot.finos.org", "scheduledmachines/status", &["patch"]),
    Right::new("rota.dev", "schedules", WATCH),
    Right::new("rota.dev", "calendars", WATCH),
    Right::new("rota.dev", "hosts", &["list", "watch", "create", "patch", "delete"]),
    Right::new("rota.dev", "workloadclusters", &["list", "watch", "create", "patch", "delete"]),
    Right::new("rota.dev", "workloadclusters/status", &["patch"]),
    Right::new(names::capi::GROUP, "machines", &["get", "list", "watch", "create", "patch", "delete"]),
    Right::new(names::capi::GROUP, "clusters", WATCH),
    Right::new("", "secrets", &["get", "list", "watch"]),
    Right::new("", "events", &["create"]),
];
const ELECTING: &[Right] =
    &[Right::new("coordination.k8s.io", "leases", &["get", "list", "watch", "create", "update", "delete"])];

const ROLES: &str = "the roles rota-manager, rota-crds and rota-leases";

const RETRY: Backoff = Backoff::millis(200, 3_000);
/// How many tries a server that has never answered gets, before the kubeconfig is taken to be wrong.
const PATIENCE: u32 = 5;

/// The check of rights takes dozens of requests, and only makes for a better message. An overloaded server is spared it.
const RIGHTS_DEADLINE: Duration = Duration::from_secs(20);

/// A reconciler that a flag switches on. Its CRDs and rights are called for only then.
pub(super) struct Feature {
    pub on: bool,
    /// The API group of its CRDs.
    pub group: &'static str,
    /// In each namespace that is served.
    pub rights: &'static [Right],
    /// Throughout the cluster, whichever namespaces are served.
    pub wide_rights: &'static [Right],
    /// In the manager's own namespace.
    pub home_rights: &'static [Right],
    /// The role that grants them.
    pub role: &'static str,
}

enum Stop {
    Request(RequestError),
    Fault(anyhow::Error),
}

pub(super) async fn check(
    client: &kube::Client,
    kinds: &Kinds,
    home: &str,
    served: &Namespaces,
    features: &[Feature],
) -> anyhow::Result<()> {
    let mut failures = 0;
    loop {
        failures += 1;
        let rights = async {
            match tokio::time::timeout(RIGHTS_DEADLINE, check_rights(client, home, served, features)).await {
                Ok(checked) => return checked,
                Err(_) => {
                    tracing::warn!("the API server is slow or overloaded, so rota starts without checking its rights")
                }
            }
            Ok(())
        };
        match tokio::try_join!(check_crds(client, kinds, features), rights) {
            Ok(_) => return Ok(()),
            Err(Stop::Fault(fault)) => return Err(fault),
            Err(Stop::Request(error)) if error.is_passing() && (error.code().is_some() || failures < PATIENCE) => {
                tokio::time::sleep(RETRY.jittered(failures)).await;
            }
            Err(Stop::Request(error)) => {
                bail!("cannot use the management cluster: {}; check --kubeconfig and --context", error.explained())
            }
        }
    }
}

async fn check_crds(client: &kube::Client, kinds: &Kinds, features: &[Feature]) -> Result<(), Stop> {
    // The CRD of a feature that is off may be another controller's, so the advice must not overwrite it.
    let mut needed = crds::all();
    needed.retain(|crd| features.iter().all(|feature| feature.on || feature.group != crd.spec.group));
    let mut groups: Vec<_> = needed.iter().map(|crd| crd.spec.group.as_str()).collect();
    groups.dedup();
    let install = format!("run: rota crds {} | kubectl apply --server-side --force-conflicts -f -", groups.join(" "));
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let check = async |name: String| {
        let fault = match api.get_metadata_opt(&name).await.map_err(RequestError::from) {
            Ok(Some(installed)) if crds::revision(&installed) >= crds::REVISION => return Ok(()),
            Ok(Some(_)) => {
                anyhow!("the CRD {name} is older than this rota, or is 5-Spot's or another project's; {install}")
            }
            Ok(None) => anyhow!("the CRD {name} is not installed; {install}"),
            Err(error) if error.code() == Some(http::StatusCode::FORBIDDEN) => {
                forbidden("get customresourcedefinitions", "", ROLES)
            }
            Err(error) => return Err(Stop::Request(error)),
        };
        Err(Stop::Fault(fault))
    };
    try_join_all(needed.iter().map(ResourceExt::name_any).map(check)).await?;
    for kind in [machine::machine_kind(), machine::cluster_kind()] {
        kinds.find(&kind, machine::CAPI_VERSIONS).await.map_err(|error| match error {
            RequestError::KindMissing => Stop::Fault(anyhow!(
                "{kind} is not served as v1beta2 or v1beta1; install Cluster API here, or point rota at its management cluster"
            )),
            error => Stop::Request(error),
        })?;
    }
    Ok(())
}

async fn check_rights(
    client: &kube::Client,
    home: &str,
    served: &Namespaces,
    features: &[Feature],
) -> Result<(), Stop> {
    let scopes = served.scopes();
    let mut checks: Vec<_> = scopes.iter().map(|scope| (SERVING, &**scope, ROLES.to_owned())).collect();
    checks.push((ELECTING, home, ROLES.to_owned()));
    for feature in features.iter().filter(|feature| feature.on) {
        let served = scopes.iter().map(|scope| (feature.rights, &**scope));
        let all = served.chain([(feature.wide_rights, ""), (feature.home_rights, home)]);
        checks.extend(all.map(|(rights, namespace)| (rights, namespace, format!("the role {}", feature.role))));
    }
    for (needed, namespace, roles) in checks {
        let missing = rights::missing(client, needed, namespace).await.map_err(Stop::Request)?;
        if !missing.is_empty() {
            let more = if missing.len() > 3 { format!(" (and {} more)", missing.len() - 3) } else { String::new() };
            return Err(Stop::Fault(forbidden(
                &format!("{}{more}", missing[..missing.len().min(3)].join(", ")),
                namespace,
                &roles,
            )));
        }
    }
    Ok(())
}

fn forbidden(what: &str, namespace: &str, roles: &str) -> anyhow::Error {
    let place = if namespace.is_empty() { "cluster-wide".into() } else { format!("in namespace {namespace}") };
    anyhow!("rota may not {what} {place}; bind its user to {roles}")
}
