//! The little that is kept of a Node. A heartbeat changes none of it, and so wakes nobody.

use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};

use super::{ForeignCondition, Wire};
use crate::api::{agent, condition::Truth, names, taint::Effect};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub ready: Truth,
    pub unschedulable: bool,
    /// Whether it bears the mark of our cordon.
    pub cordoned_by_us: bool,
    pub taints: Vec<Taint>,
    /// The taints that its annotation says are ours.
    pub recorded_taints: Vec<TaintId>,
    /// Why it is wanted back, if it is.
    pub reclaim: Option<String>,
    pub provider_id: Option<String>,
    /// The Machine that it claims to belong to. A Node can forge this, so it is only ever a reason to keep off.
    pub machine: Option<String>,
    pub orders: AgentOrders,
    /// Whether its agent has had a clean scan.
    pub scanned: bool,
}

/// What a Node bears for the agent: the label that draws it there, and what it is to look for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentOrders {
    pub agent: Option<String>,
    pub patterns: Vec<String>,
}

/// What identifies a taint, as stored in the [`APPLIED_TAINTS`](names::APPLIED_TAINTS) annotation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaintId {
    pub key: String,
    pub effect: Effect,
}

impl Node {
    pub fn project(wire: &Wire) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            unschedulable: bool,
            taints: Vec<Taint>,
            #[serde(rename = "providerID")]
            provider_id: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            conditions: Vec<ForeignCondition>,
        }
        let (spec, status): (Spec, Status) = (wire.spec(), wire.status());
        let ready = status.conditions.iter().find(|condition| condition.kind == "Ready");
        let requested = agent::is_requested(wire.annotation(names::RECLAIM_REQUESTED));
        // The reason is the Node's own text, and ends up in statuses, Events and terminals.
        let reason = wire.annotation(names::RECLAIM_REASON).unwrap_or("requested on the Node");
        let recorded = wire.annotation(names::APPLIED_TAINTS);
        Self {
            ready: match ready.map(|condition| condition.status.as_str()) {
                Some("True") => Truth::True,
                Some("Unknown") => Truth::Unknown,
                _ => Truth::False,
            },
            unschedulable: spec.unschedulable,
            cordoned_by_us: wire.annotation(names::CORDONED).is_some(),
            taints: spec.taints,
            recorded_taints: recorded.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            reclaim: requested.then(|| reason.chars().filter(|c| !c.is_control()).take(300).collect()),
            provider_id: spec.provider_id,
            machine: wire.annotation(names::capi::NODE_MACHINE).map(str::to_owned),
            orders: AgentOrders {
                agent: wire.label(names::AGENT).map(str::to_owned),
                patterns: agent::patterns(wire.annotation(names::KILL_IF_COMMANDS)),
            },
            scanned: wire.annotation(names::AGENT_SCANNED_AT).is_some(),
        }
    }
}
