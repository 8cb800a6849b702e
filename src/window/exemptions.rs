//! The requests that no rule stops, whatever it says.
//!
//! ChangeWindows and admission policies are out of reach already, since rules match only Nodes and namespaced kinds,
//! and so are the manager's Leases and journals, whose namespace is protected.

use super::cel::{all, any, field, literal};
use crate::api::names;

const OUR_GROUPS: [&str; 4] = ["5spot.finos.org", "rota.dev", "orchestra.multicluster.x-k8s.io", names::capi::GROUP];

/// What the rules of one site must let through.
pub struct Exemptions<'a> {
    /// The name under which the manager reaches the site.
    pub user: &'a str,
    pub provider_groups: &'a [String],
    pub namespaces: &'a [String],
}

impl Exemptions<'_> {
    /// CEL that is true of an exempt request. It must never fail, for that would deny.
    pub fn cel(&self, window: &str) -> String {
        any([self.manager(), own_action(window), self.teardown(), emergency()])
    }

    /// Only for what lending machines takes, because people often share the user of a workload cluster's kubeconfig.
    fn manager(&self) -> String {
        let groups: Vec<_> = OUR_GROUPS.into_iter().chain(self.provider_groups.iter().map(String::as_str)).collect();
        let installed = |object| format!("({object} != null && {} != '')", annotation(object, names::INSTALLED_FOR));
        let its_work = any([
            format!("request.resource.group in {}", literal(&groups)),
            "(request.resource.group == '' && request.resource.resource in ['nodes', 'pods', 'events'])".into(),
            installed("object"),
            installed("oldObject"),
        ]);
        all([format!("request.userInfo.username == {}", literal(self.user)), its_work])
    }

    /// What finishes a drain or a removal: the kubelet and finalizers on what is being deleted, and Cluster API's
    /// controllers on the three objects of a lent machine.
    fn teardown(&self) -> String {
        let groups: Vec<_> = self.provider_groups.iter().map(String::as_str).chain([names::capi::GROUP]).collect();
        let lent = all([
            "request.userInfo.username.startsWith('system:serviceaccount:')".into(),
            format!("request.resource.group in {}", literal(&groups)),
            format!("{} != ''", field("oldObject", &["metadata", "labels", names::SCHEDULED_MACHINE])),
        ]);
        all(["oldObject != null".into(), any(["has(oldObject.metadata.deletionTimestamp)".into(), lent])])
    }
}

/// Only someone who may impersonate can send the mark, so the service account alone does not pass.
fn own_action(window: &str) -> String {
    let (mark, window) = (literal(names::window::MARK), literal(window));
    format!(
        "(has(request.userInfo.extra) && {mark} in request.userInfo.extra && {window} in request.userInfo.extra[{mark}])"
    )
}

/// Throwing a kill switch, asking for a machine back, and the agent's word that its host is clean. Undoing any is
/// an edit like any other.
fn emergency() -> String {
    let on =
        |group, resource| format!("request.resource.group == '{group}' && request.resource.resource == '{resource}'");
    let nothing_else =
        || "object.?spec == oldObject.?spec && object.metadata.?labels == oldObject.metadata.?labels".into();
    let kill = "(object.?spec.?killSwitch.orValue(false) && !oldObject.?spec.?killSwitch.orValue(false))".into();
    let [hold, held] = ["object", "oldObject"].map(|object| annotation(object, names::HOLD));
    let [asks, asked] = ["object", "oldObject"].map(|object| annotation(object, names::RECLAIM_REQUESTED));
    let reclaim = all([format!("{hold} != '' && {hold} != {held}"), nothing_else()]);
    let machine = all([on(OUR_GROUPS[0], "scheduledmachines"), any([kill, reclaim])]);
    let [scans, scanned] = ["object", "oldObject"].map(|object| annotation(object, names::AGENT_SCANNED_AT));
    let agent =
        any([format!("({asks} == 'true' && {asked} != 'true')"), format!("({scans} != '' && {scanned} == '')")]);
    let node = all([on("", "nodes"), agent, nothing_else()]);
    all(["request.operation == 'UPDATE'".into(), any([machine, node])])
}

fn annotation(object: &str, name: &str) -> String {
    field(object, &["metadata", "annotations", name])
}
