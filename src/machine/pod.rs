//! What is kept of a pod during a drain.

use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;

use crate::{api::names, fleet::Wire};

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub role: Role,
    /// Whether it could be scheduled onto a cordoned Node.
    pub tolerates_cordon: bool,
    /// The grace period of its deletion, once that has begun.
    pub grace: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Finished, a mirror pod, or labelled to be skipped.
    Ignored,
    /// Ignored too, if this DaemonSet still exists.
    Daemon(String),
    LongRunning,
    RunsToCompletion,
    /// Labelled to be waited for and never evicted.
    Awaited,
}

impl Pod {
    pub fn project(wire: &Wire) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            restart_policy: Option<String>,
            tolerations: Vec<Toleration>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            phase: String,
        }
        let (spec, status): (Spec, Status) = (wire.spec(), wire.status());
        let daemon_set = wire.owners().iter().find(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true));
        let finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        let role = match (wire.label(names::capi::DRAIN), daemon_set) {
            _ if finished || wire.annotation("kubernetes.io/config.mirror").is_some() => Role::Ignored,
            (Some("skip"), _) => Role::Ignored,
            (_, Some(owner)) if crate::api::syntax::object_name(&owner.name).is_ok() => {
                Role::Daemon(owner.name.clone())
            }
            (Some("wait-completed"), _) => Role::Awaited,
            _ if spec.restart_policy.is_some_and(|policy| policy != "Always") => Role::RunsToCompletion,
            _ => Role::LongRunning,
        };
        let tolerates = |toleration: &Toleration| {
            matches!(toleration.key.as_deref(), None | Some("" | "node.kubernetes.io/unschedulable"))
                && matches!(toleration.effect.as_deref(), None | Some("" | "NoSchedule"))
        };
        Self {
            role,
            tolerates_cordon: spec.tolerations.iter().any(tolerates),
            grace: wire.metadata.deletion_grace_period_seconds,
        }
    }
}
