//! Small CRDs for the stand-in. The Machine's spec is exact, since that is what rota writes.

use serde_json::{Map, Value, json};

use crate::{Capi, Kind, Object};

pub(crate) fn crds(capi: Capi) -> Vec<Object> {
    let core =
        [crd(capi.cluster(), &[capi.version()], anything()), crd(capi.machine(), &[capi.version()], machine(capi))];
    core.into_iter().chain(capi.providers().map(provider_crd)).collect()
}

/// A CRD that takes any spec. As with real providers, v1beta1 is served beside a later version.
pub fn provider_crd(kind: Kind) -> Object {
    let mut versions = vec!["v1beta1", kind.version];
    versions.dedup();
    crd(kind, &versions, anything())
}

fn crd(kind: Kind, versions: &[&str], spec: Value) -> Object {
    let schema = json!({"openAPIV3Schema": record(json!({"spec": spec, "status": anything()}), &[])});
    let version = |name: &&str| {
        let storage = *name == kind.version;
        json!({"name": name, "served": true, "storage": storage, "schema": schema, "subresources": {"status": {}}})
    };
    let contracts: Map<_, _> = versions.iter().map(|name| (format!("cluster.x-k8s.io/{name}"), json!(name))).collect();
    Object(json!({
        "apiVersion": crate::kind::CRD.api_version(),
        "kind": crate::kind::CRD.kind,
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group), "labels": contracts},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    }))
}

fn machine(capi: Capi) -> Value {
    let text = json!({"type": "string", "minLength": 1});
    let seconds = json!({"type": "integer", "format": "int32", "minimum": 0});
    let (reference, mut fields) = match capi {
        Capi::V1beta1 => (
            record(json!({"apiVersion": text, "kind": text, "name": text, "namespace": text}), &["apiVersion"]),
            json!({"nodeDrainTimeout": text, "nodeVolumeDetachTimeout": text, "nodeDeletionTimeout": text}),
        ),
        Capi::V1beta2 => {
            let timeouts = json!({
                "nodeDrainTimeoutSeconds": seconds,
                "nodeVolumeDetachTimeoutSeconds": seconds,
                "nodeDeletionTimeoutSeconds": seconds,
            });
            (
                record(json!({"apiGroup": text, "kind": text, "name": text}), &["apiGroup", "kind", "name"]),
                json!({"deletion": record(timeouts, &[])}),
            )
        }
    };
    for field in ["clusterName", "version", "failureDomain", "providerID"] {
        fields[field] = json!({"type": "string", "maxLength": 256});
    }
    fields["bootstrap"] = record(json!({"configRef": reference, "dataSecretName": text}), &[]);
    fields["infrastructureRef"] = reference;
    record(fields, &["clusterName", "bootstrap", "infrastructureRef"])
}

fn record(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn anything() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
