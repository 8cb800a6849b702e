//! What is kept of a Secret's metadata. Its data is fetched only by the shard that connects with it.

use super::{Version, Wire};
use crate::api::{ClusterKey, ObjectKey, names};

/// Secrets of these types are many, change often and are never kubeconfigs, so the server leaves them out.
pub(super) const RELEVANT: &str = "type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token,\
     type!=kubernetes.io/tls,type!=kubernetes.io/dockerconfigjson,type!=bootstrap.kubernetes.io/token";

#[derive(PartialEq)]
pub(super) struct Secret {
    /// Part of the projection so that a change to the unseen data counts as a change.
    version: Version,
    /// Whether its labels offer it as the kubeconfig of the cluster that it is [named for](named_for).
    pub(super) offered: bool,
}

impl Secret {
    pub(super) fn project(wire: &Wire) -> Self {
        // Cluster API's CA Secrets bear the same label, and differ only in the name.
        let cluster = wire.metadata.name.as_deref().and_then(|name| name.strip_suffix("-kubeconfig"));
        let by_capi = cluster.is_some() && cluster == wire.label(names::capi::CLUSTER_NAME);
        Self { version: wire.version(), offered: by_capi || wire.label(names::MULTICLUSTER_KUBECONFIG) == Some("true") }
    }
}

pub(super) fn named_for(secret: &ObjectKey) -> ClusterKey {
    ClusterKey(secret.sibling(secret.name.strip_suffix("-kubeconfig").unwrap_or(&secret.name)))
}
