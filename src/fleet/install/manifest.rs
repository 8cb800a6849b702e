//! One object to install, and how it compares with the one that is there. Pure.

use kube::{
    Resource,
    api::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::api::{ClusterKey, names, workload_cluster::InventoryEntry};

/// `prefix` made particular to one WorkloadCluster, since several may point at one API server.
pub fn installed_name(prefix: &str, cluster: &ClusterKey) -> String {
    format!("{prefix}-{:012x}", xxh3_64(cluster.to_string().as_bytes()) >> 16)
}

/// An object of one of Kubernetes' own kinds. Name it with [`installed_name`].
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub(super) place: Place,
    body: Value,
    pub(super) shared: bool,
}

/// Where an object is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub(super) resource: ApiResource,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Manifest {
    /// `body` is the object as JSON, with `metadata.name`; `K` gives its apiVersion and kind.
    pub fn of<K: Resource<DynamicType = ()>>(mut body: Value) -> Self {
        let resource = ApiResource::erase::<K>(&());
        body["apiVersion"] = json!(resource.api_version);
        body["kind"] = json!(resource.kind);
        let [namespace, name] =
            ["namespace", "name"].map(|field| body["metadata"][field].as_str().unwrap_or_default().to_owned());
        Self { place: Place { resource, namespace, name }, body, shared: false }
    }

    /// Marks it as something that others use too, such as a namespace: created if missing, never changed or pruned.
    pub fn shared(self) -> Self {
        Self { shared: true, ..self }
    }

    /// The object to write, given the `live` one. Each of our top-level fields replaces its counterpart whole, so that
    /// additions are undone too. Other fields, labels and annotations are left to whoever set them.
    pub(super) fn over(&self, live: Option<&Value>, cluster: &ClusterKey) -> Value {
        let mut object = live.unwrap_or(&self.body).clone();
        let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
        for (field, value) in fields(&self.body).into_iter().filter(|(field, _)| field != "metadata") {
            object[field] = value;
        }
        for map in ["labels", "annotations"] {
            let mut merged = fields(&object["metadata"][map]);
            merged.extend(fields(&self.body["metadata"][map]));
            object["metadata"][map] = merged.into();
        }
        if !self.shared {
            object["metadata"]["labels"][names::MANAGED_BY] = names::MANAGER.into();
            object["metadata"]["annotations"][names::INSTALLED_FOR] = cluster.to_string().into();
        }
        object
    }

    /// A digest of all in `live` that [`over`](Self::over) would set. The server fills in defaults, so drift shows as
    /// a change since our last write, and not as a difference from the manifest.
    pub(super) fn fingerprint(&self, live: &Value) -> u64 {
        let fields = self.body.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata");
        let mut parts: Vec<_> = fields.map(|(field, _)| &live[field]).collect();
        for map in ["labels", "annotations"] {
            let ours = self.body["metadata"][map].as_object().into_iter().flatten();
            parts.extend(ours.map(|(key, _)| &live["metadata"][map][key]));
        }
        parts.push(&live["metadata"]["labels"][names::MANAGED_BY]);
        xxh3_64(json!(parts).to_string().as_bytes())
    }
}

pub(super) fn is_ours(live: &Value, cluster: &ClusterKey) -> bool {
    live["metadata"]["annotations"][names::INSTALLED_FOR] == cluster.to_string()
}

impl Place {
    pub(super) fn entry(&self) -> InventoryEntry {
        let Self { resource: ApiResource { group, version, kind, .. }, namespace, name } = self;
        InventoryEntry { id: format!("{namespace}_{name}_{group}_{kind}"), v: version.clone() }
    }

    pub(super) fn listed_as(entry: &InventoryEntry) -> Option<Self> {
        let plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
        let (namespace, rest) = entry.id.split_once('_').filter(|_| plain(&entry.id) && plain(&entry.v))?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_').filter(|(name, _)| !name.is_empty())?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, &entry.v, kind));
        Some(Self { resource, namespace: namespace.into(), name: name.into() })
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.resource.kind, crate::api::ObjectKey::new(&self.namespace, &self.name))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{admissionregistration::v1::ValidatingAdmissionPolicy, core::v1::ServiceAccount};

    use super::*;

    #[test]
    fn names_and_inventory_entries_keep_their_stored_form() {
        assert_eq!(installed_name("rota-agent", &ClusterKey::new("desks", "east")), "rota-agent-ec05becd049a");
        let policy = Manifest::of::<ValidatingAdmissionPolicy>(json!({"metadata": {"name": "a_b"}}));
        let account = Manifest::of::<ServiceAccount>(json!({"metadata": {"namespace": "ns", "name": "a"}}));
        let ids = ["_a_b_admissionregistration.k8s.io_ValidatingAdmissionPolicy", "ns_a__ServiceAccount"];
        for (manifest, id) in [policy, account].into_iter().zip(ids) {
            let entry = InventoryEntry { id: id.into(), v: "v1".into() };
            assert_eq!(manifest.place.entry(), entry);
            assert_eq!(Place::listed_as(&entry), Some(manifest.place));
        }
    }

    #[test]
    fn an_entry_that_names_no_object_is_never_requested() {
        for id in ["", "nonsense", "ns___Secret", "ns_a/exec?x__Pod"] {
            assert_eq!(Place::listed_as(&InventoryEntry { id: id.into(), v: "v1".into() }), None, "{id}");
        }
    }

    #[test]
    fn what_others_add_beside_our_fields_is_kept_and_is_no_drift() {
        let cluster = ClusterKey::new("desks", "east");
        let manifest = Manifest::of::<ServiceAccount>(json!({"metadata": {"name": "a"}, "spec": {"a": 1}}));
        let written = manifest.over(None, &cluster);
        assert!(is_ours(&written, &cluster) && !is_ours(&written, &ClusterKey::new("lab", "east")));

        let mut live = written.clone();
        live["imagePullSecrets"] = json!([{"name": "registry"}]);
        live["metadata"]["labels"]["team"] = json!("platform");
        assert_eq!(manifest.fingerprint(&live), manifest.fingerprint(&written));
        let mut drifted = live.clone();
        drifted["spec"]["b"] = json!(2);
        assert_ne!(manifest.fingerprint(&drifted), manifest.fingerprint(&written));
        assert_eq!(manifest.over(Some(&drifted), &cluster), live);
    }
}
