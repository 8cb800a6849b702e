//! The objects that make up the node agent in one cluster. Pure.

use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    apps::v1::DaemonSet,
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use serde_json::{Value, json};

use crate::{
    api::{agent::WRITABLE, names, workload_cluster::WorkloadClusterSpec},
    fleet::Manifest,
};

/// The agent shares the host's processes, and could signal or trace those of its own user. So it has one of its own,
/// and not the 65532 or 65534 that other pods run as.
const USER: u32 = 64219;

/// In order: the policy is there before the rights that it confines, and is pruned after them.
pub fn all(name: &str, spec: &WorkloadClusterSpec, image: &str) -> Vec<Manifest> {
    let namespace = spec.agent_namespace();
    let (global, local) = (json!({"name": name}), json!({"name": name, "namespace": namespace}));
    let privileged = json!({"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}});
    let enforced = json!({"policyName": name, "validationActions": ["Deny"]});
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch", "patch"]}]);
    vec![
        Manifest::of::<Namespace>(json!({"metadata": privileged})).shared(),
        Manifest::of::<ValidatingAdmissionPolicy>(json!({"metadata": global, "spec": policy(name)})),
        Manifest::of::<ValidatingAdmissionPolicyBinding>(json!({"metadata": global, "spec": enforced})),
        Manifest::of::<ServiceAccount>(json!({"metadata": local})),
        Manifest::of::<ClusterRole>(json!({"metadata": global, "rules": rules})),
        Manifest::of::<ClusterRoleBinding>(json!({
            "metadata": global,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        })),
        Manifest::of::<DaemonSet>(json!({"metadata": local, "spec": daemon_set(name, spec, image)})),
    ]
}

/// `image`, in the cluster's own registry if it has one.
pub fn image(image: &str, spec: &WorkloadClusterSpec) -> String {
    let Some(registry) = spec.private_repo_url.as_deref().filter(|url| !url.is_empty()) else { return image.into() };
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let path = image.split_once('/').filter(|(first, _)| is_host(first)).map_or(image, |(_, path)| path);
    format!("{}/{path}", registry.trim_start_matches("https://").trim_end_matches('/'))
}

/// It goes by the account's name in any namespace, so that it has no gap when `agentNamespace` changes.
fn policy(name: &str) -> Value {
    let user = "request.userInfo.username";
    let node = "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])";
    let others = |object| format!("{object}.metadata.?annotations.orValue({{}})");
    let kept = |these, those| {
        format!(
            "variables.{these}.all(k, k in {WRITABLE:?} || (k in variables.{those} && variables.{those}[k] == variables.{these}[k]))"
        )
    };
    let fields =
        ["spec", "metadata.?labels", "metadata.?finalizers", "metadata.?ownerReferences", "metadata.?generateName"];
    let same = fields.map(|field| format!("object.?{field} == oldObject.?{field}")).join(" && ");
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]},
        ]},
        "matchConditions": [
            {"name": "agent", "expression": format!("{user}.startsWith('system:serviceaccount:') && {user}.endsWith(':{name}')")},
        ],
        "variables": [
            {"name": "before", "expression": others("oldObject")},
            {"name": "after", "expression": others("object")},
        ],
        "validations": [
            {
                "expression": format!("object.metadata.name in {node}"),
                "message": "the rota agent may write only to the Node that its pod runs on",
                "reason": "Forbidden",
            },
            {
                "expression": format!("{same} && {} && {}", kept("before", "after"), kept("after", "before")),
                "message": "the rota agent may write only its own annotations",
                "reason": "Forbidden",
            },
        ],
    })
}

fn daemon_set(name: &str, spec: &WorkloadClusterSpec, image: &str) -> Value {
    let node = json!({"name": "ROTA_NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    let env: Vec<_> = [node].into_iter().chain(spec.agent_env_vars.iter().map(|variable| json!(variable))).collect();
    // A machine must be reclaimable whatever it is tainted with.
    let tolerations = spec.agent_tolerations.iter().map(|toleration| json!(toleration));
    let tolerations: Vec<_> = [json!({"operator": "Exists"})].into_iter().chain(tolerations).collect();
    let linux = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]},
    ]}}});
    let modest = json!({"requests": {"cpu": "10m", "memory": "24Mi"}, "limits": {"memory": "96Mi"}});
    let generation = spec.redeploy_agent_generation.unwrap_or_default().to_string();
    json!({
        "selector": {"matchLabels": {names::AGENT: name}},
        "updateStrategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}},
        "template": {
            "metadata": {
                "labels": {names::AGENT: name, "app.kubernetes.io/name": "rota-agent"},
                "annotations": {names::AGENT_GENERATION: generation},
            },
            "spec": {
                "serviceAccountName": name,
                "nodeSelector": {names::AGENT: name},
                "affinity": spec.agent_affinity.as_ref().map_or(linux, |affinity| json!(affinity)),
                "tolerations": tolerations,
                "priorityClassName": "system-node-critical",
                "hostPID": true,
                // It listens on nothing. This lets it start, and reclaim, while the pod network is down.
                "hostNetwork": true,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 5,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "runAsGroup": USER,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "containers": [{
                    "name": "agent",
                    "image": image,
                    "args": ["agent"],
                    "env": env,
                    "resources": spec.agent_resources.as_ref().map_or(modest, |resources| json!(resources)),
                    "securityContext": {
                        "allowPrivilegeEscalation": false,
                        "readOnlyRootFilesystem": true,
                        "capabilities": {"drop": ["ALL"]},
                    },
                }],
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_registry_takes_the_place_of_the_images_own() {
        let cases = [
            ("", "example.com/tools/rota:1", "example.com/tools/rota:1"),
            ("mirror.corp", "example.com/tools/rota:1", "mirror.corp/tools/rota:1"),
            ("mirror.corp/cache/", "localhost:5000/rota@sha256:ab", "mirror.corp/cache/rota@sha256:ab"),
            ("https://mirror.corp", "tools/rota:1", "mirror.corp/tools/rota:1"),
            ("mirror.corp", "rota:0.1.0", "mirror.corp/rota:0.1.0"),
        ];
        for (registry, given, expected) in cases {
            let spec = WorkloadClusterSpec { private_repo_url: Some(registry.into()), ..Default::default() };
            assert_eq!(image(given, &spec), expected);
        }
    }
}
