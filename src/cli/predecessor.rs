//! Finds what there is of 5-Spot in the management cluster.

use k8s_openapi::api::{
    admissionregistration::v1::ValidatingAdmissionPolicy, apps::v1::Deployment, coordination::v1::Lease,
};
use kube::{
    ResourceExt,
    api::{ApiResource, ListParams},
};
use serde_json::Value;

use super::{connect, server::Server};
use crate::fleet::Wire;

const NAME_LABEL: (&str, &str) = ("app.kubernetes.io/name", "5spot");
const LEASE: &str = "metadata.name=5spot-leader";
const POLICY: &str = "scheduledmachine-validation";

/// A sentence for each sign that its controller runs. It and rota would both act on every machine.
pub(super) async fn controllers(server: &Server) -> anyhow::Result<Vec<String>> {
    let deployments = server.list_wires(&ApiResource::erase::<Deployment>(&()), None).await?;
    let running = deployments.iter().filter(|deployment| is_controller(deployment)).filter(|deployment| {
        [deployment.spec::<Value>(), deployment.status()].iter().any(|part| part["replicas"].as_u64() > Some(0))
    });
    let mut signs: Vec<_> = running
        .map(|deployment| format!("5-Spot is running as Deployment {}; scale it to 0", deployment.key()))
        .collect();

    // This finds one that was installed under another name, or whose pod is still stopping.
    for lease in server.list::<Lease>(None, ListParams::default().fields(LEASE)).await? {
        let spec = lease.spec.clone().unwrap_or_default();
        let ends = spec.renew_time.map(|at| at.0.as_second() + i64::from(spec.lease_duration_seconds.unwrap_or(15)));
        if spec.holder_identity.is_some_and(|holder| !holder.is_empty())
            && ends > Some(jiff::Timestamp::now().as_second())
        {
            signs.push(format!("5-Spot holds the Lease {}; stop it, and let the Lease run out", connect::key(&lease)));
        }
    }
    Ok(signs)
}

fn is_controller(deployment: &Wire) -> bool {
    let spec: Value = deployment.spec();
    let containers = spec["template"]["spec"]["containers"].as_array().into_iter().flatten();
    let mut repositories =
        containers.filter_map(|it| it["image"].as_str()?.rsplit('/').next()?.split([':', '@']).next());
    deployment.label(NAME_LABEL.0) == Some(NAME_LABEL.1) || repositories.any(|name| ["5-spot", "5spot"].contains(&name))
}

/// A sentence for each of its admission policies that judges ScheduledMachines.
pub(super) async fn policies(server: &Server) -> anyhow::Result<Vec<String>> {
    let policies = server.list_wires(&ApiResource::erase::<ValidatingAdmissionPolicy>(&()), None).await?;
    let in_the_way = policies.iter().filter(|policy| {
        let judged = policy.spec::<Value>()["matchConstraints"]["resourceRules"].to_string();
        policy.name_any() == POLICY
            || (policy.label(NAME_LABEL.0) == Some(NAME_LABEL.1) && judged.contains("\"scheduledmachines\""))
    });
    let sentence = |policy: &Wire| {
        let name = policy.name_any();
        format!("5-Spot's ValidatingAdmissionPolicy {name} refuses specs that rota accepts; delete it and its binding")
    };
    Ok(in_the_way.map(sentence).collect())
}
