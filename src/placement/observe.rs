//! What a Deployment, its HPA and its pending pods say about a cluster's room.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use crate::{
    api::{
        ClusterKey,
        condition::whole_seconds,
        placement::{Health, Load, Observation, Pods, State},
    },
    fleet::{ForeignCondition, Wire},
};

/// The fields that are read of the three kinds' specs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: LabelSelector,
    replicas: Option<u32>,
    min_replicas: Option<u32>,
    max_replicas: u32,
}

/// The same for their statuses.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: u32,
    available_replicas: u32,
    current_replicas: u32,
    desired_replicas: u32,
    conditions: Vec<ForeignCondition>,
}

impl Status {
    /// The reason of a condition, if it has this status.
    fn reason(&self, kind: &str, status: &str) -> Option<&str> {
        self.conditions.iter().find(|it| it.kind == kind && it.status == status).map(|it| it.reason.as_str())
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Deployment {
    pub selector: LabelSelector,
    health: Health,
    pods: u32,
}

impl Deployment {
    pub(super) fn project(wire: &Wire) -> Self {
        let (spec, status): (Spec, Status) = (wire.spec(), wire.status());
        // The Available condition is no guide: it is false for a while at every large scale-up.
        let health = match status.reason("Progressing", "False").or(status.reason("ReplicaFailure", "True")) {
            _ if wire.metadata.deletion_timestamp.is_some() => Health::Missing,
            _ if spec.replicas == Some(0) => Health::ScaledToZero,
            Some(_) => Health::Failing,
            None if status.available_replicas == 0 => Health::Unavailable,
            None => Health::Serving,
        };
        Self { selector: spec.selector, health, pods: status.replicas }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Hpa {
    load: Load,
    minimum: u32,
}

impl Hpa {
    pub(super) fn project(wire: &Wire) -> Self {
        let (spec, status): (Spec, Status) = (wire.spec(), wire.status());
        let at_maximum = status.current_replicas.max(status.desired_replicas) >= spec.max_replicas;
        // Without metrics, an HPA leaves ScalingLimited as it last was.
        let blind = status.conditions.is_empty() || status.reason("ScalingActive", "False").is_some();
        let load = match status.reason("ScalingLimited", "True") {
            Some(reason) if at_maximum && !["TooFewReplicas", "ScaleDownLimit"].contains(&reason) => Load::AtMaximum,
            _ if blind => Load::Unknown,
            Some("TooFewReplicas") => Load::Idle,
            _ => Load::Room,
        };
        Self { load, minimum: spec.min_replicas.unwrap_or(1).max(1) }
    }
}

pub(super) fn is_unschedulable(pod: &Wire) -> bool {
    pod.metadata.deletion_timestamp.is_none()
        && pod.status::<Status>().reason("PodScheduled", "False") == Some("Unschedulable")
}

/// The workload in one cluster, at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Reading {
    pub health: Health,
    pub load: Load,
    pub pods: Option<Pods>,
}

/// Who takes a reading, and for which spec.
#[derive(Clone, Copy)]
pub(super) struct Witness<'a> {
    pub replica: &'a str,
    pub generation: i64,
    pub now: Timestamp,
}

impl Reading {
    pub(super) fn of(deployment: Option<&Deployment>, hpa: Option<&Hpa>, unschedulable: bool) -> Self {
        let load = if unschedulable { Load::Unschedulable } else { hpa.map_or(Load::Unknown, |hpa| hpa.load) };
        let pods = Pods { current: deployment.map_or(0, |it| it.pods), minimum: hpa.map_or(1, |hpa| hpa.minimum) };
        Self { health: deployment.map_or(Health::Missing, |it| it.health), load, pods: Some(pods) }
    }

    pub(super) fn failed(health: Health) -> Self {
        Self { health, load: Load::Unknown, pods: None }
    }

    /// The observation that follows `before`, for a cluster that is listed in `state`.
    pub(super) fn record(
        self,
        cluster: &ClusterKey,
        state: State,
        before: Option<&Observation>,
        by: Witness,
    ) -> Observation {
        let (now, serving) = (whole_seconds(by.now), self.health == Health::Serving);
        let since = |holds: bool, earlier: Option<Timestamp>| (serving && holds).then(|| earlier.unwrap_or(now));
        Observation {
            cluster: cluster.to_string(),
            replica: by.replica.to_owned(),
            observed_generation: by.generation,
            health: self.health,
            health_since: before
                .filter(|before| before.health == self.health)
                .map_or(now, |before| before.health_since),
            served: serving || before.is_some_and(|before| before.served),
            load: self.load,
            room_since: since(
                matches!(self.load, Load::Room | Load::Idle),
                before.and_then(|before| before.room_since),
            ),
            idle_since: since(self.load == Load::Idle, before.and_then(|before| before.idle_since)),
            pods: self.pods.filter(|_| matches!(state, State::ScalingIn | State::Evicting)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each condition is `Type=Status/Reason`.
    fn wire(spec: Value, mut status: Value, conditions: &str) -> Wire {
        let condition = |text: &str| {
            let parts: Vec<_> = text.split(['=', '/']).collect();
            json!({"type": parts[0], "status": parts[1], "reason": parts[2]})
        };
        status["conditions"] = conditions.split_whitespace().map(condition).collect();
        serde_json::from_str(&json!({"spec": spec, "status": status}).to_string()).unwrap()
    }

    #[test]
    fn an_hpa_is_at_its_ceiling_only_when_its_maximum_holds_it_back() {
        let cases = [
            (10, "ScalingLimited=True/TooManyReplicas", Load::AtMaximum),
            (10, "ScalingLimited=True/TooManyReplicas ScalingActive=False/FailedGetResourceMetric", Load::AtMaximum),
            (10, "ScalingLimited=False/DesiredWithinRange", Load::Room),
            (10, "ScalingLimited=True/ScaleDownLimit", Load::Room),
            (8, "ScalingLimited=True/ScaleUpLimit", Load::Room),
            (8, "ScalingLimited=True/TooManyReplicas", Load::Room),
            (2, "ScalingLimited=True/TooFewReplicas", Load::Idle),
            (2, "ScalingLimited=True/TooFewReplicas ScalingActive=False/FailedGetResourceMetric", Load::Unknown),
            (0, "", Load::Unknown),
        ];
        for (replicas, conditions, load) in cases {
            let status = json!({"currentReplicas": replicas, "desiredReplicas": replicas});
            let hpa = Hpa::project(&wire(json!({"minReplicas": 2, "maxReplicas": 10}), status, conditions));
            assert_eq!(hpa, Hpa { load, minimum: 2 }, "{replicas} {conditions}");
        }
    }

    #[test]
    fn a_deployment_that_is_scaling_up_is_not_failing() {
        let cases = [
            (9, 1, "Available=False/MinimumReplicasUnavailable", Health::Serving),
            (9, 0, "Available=False/MinimumReplicasUnavailable", Health::Unavailable),
            (9, 9, "Progressing=False/ProgressDeadlineExceeded", Health::Failing),
            (9, 0, "ReplicaFailure=True/FailedCreate", Health::Failing),
            (0, 0, "", Health::ScaledToZero),
        ];
        for (wanted, available, conditions, health) in cases {
            let wire = wire(json!({"replicas": wanted}), json!({"availableReplicas": available}), conditions);
            assert_eq!(Deployment::project(&wire).health, health, "{conditions}");
        }
    }

    #[test]
    fn a_pod_that_is_merely_gated_or_new_is_no_ceiling() {
        let conditions = ["PodScheduled=False/Unschedulable", "PodScheduled=False/SchedulingGated", ""];
        assert_eq!(conditions.map(|it| is_unschedulable(&wire(json!({}), json!({}), it))), [true, false, false]);
    }
}
