//! The CustomResourceDefinitions that rota installs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};

use super::{
    calendar::Calendar, change_window::ChangeWindow, host::Host, placement::Placement, rules, schedule::Schedule,
    scheduled_machine::ScheduledMachine, workload_cluster::WorkloadCluster,
};

/// Goes up whenever the binary comes to rely on something new in a CRD, such as a field that an older one would prune.
pub const REVISION: u32 = 1;
/// Annotation on a CRD: the [`REVISION`] of the binary that generated it.
pub const REVISION_ANNOTATION: &str = "rota.dev/crd-revision";

/// The labels that make `clusterctl move` carry a kind's objects, and whatever they own.
const MOVE_LABELS: [&str; 2] = ["clusterctl.cluster.x-k8s.io", "clusterctl.cluster.x-k8s.io/move-hierarchy"];

pub fn all() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![ScheduledMachine::crd(), Schedule::crd(), Calendar::crd(), WorkloadCluster::crd(), Host::crd()];
    crds.extend([Placement::crd(), ChangeWindow::crd()]);
    for crd in &mut crds {
        // A cluster-scoped object would be copied, not moved, and two managers would then act on it.
        if crd.spec.scope == "Namespaced" {
            crd.labels_mut().extend(MOVE_LABELS.map(|label| (label.to_owned(), String::new())));
        }
        crd.annotations_mut().insert(REVISION_ANNOTATION.to_owned(), REVISION.to_string());
        for schema in crd.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut()) {
            rules::constrain(&crd.spec.names.kind, schema);
        }
    }
    crds
}

/// The revision of an installed CRD, given its annotations. One that is not ours, such as 5-Spot's, has revision 0.
pub fn revision(crd: &impl ResourceExt) -> u32 {
    crd.annotations().get(REVISION_ANNOTATION).and_then(|text| text.parse().ok()).unwrap_or(0)
}
