//! What a machine with `killIfCommands` needs of its Node, and how its agent is doing. Pure.

use super::{
    facts::{Facts, Reach},
    scheduled::Scheduled,
    status::{Verdict, verdict},
};
use crate::{
    api::{
        condition::{self, Truth},
        names,
        taint::{Effect, Taint},
    },
    fleet::{Agent, AgentOrders, Node, agent_name},
};

pub const CONDITION: &str = "AgentRunning";

pub fn patterns(object: &Scheduled) -> &[String] {
    object.spec.as_ref().map_or(&[], |spec| &spec.kill_if_commands)
}

/// Keeps pods off a Node whose owner may be at work already.
pub fn startup_taint() -> Taint {
    Taint { key: names::AGENT_TAINT.into(), value: None, effect: Effect::NoSchedule }
}

pub fn awaits_scan(facts: &Facts, node: &Node) -> bool {
    !patterns(&facts.object).is_empty() && !node.scanned
}

/// The orders that the Node should bear, if it bears others.
pub fn new_orders(facts: &Facts, node: &Node) -> Option<AgentOrders> {
    let patterns = patterns(&facts.object).to_vec();
    let orders = AgentOrders { agent: (!patterns.is_empty()).then(|| agent_name(&facts.cluster)), patterns };
    (orders != node.orders).then_some(orders)
}

pub fn condition(facts: &Facts) -> Option<Verdict> {
    patterns(&facts.object).first()?;
    let node = match (&facts.reach, &facts.node) {
        _ if facts.machine.as_ref().is_none_or(|machine| machine.node.is_none()) => None,
        (Reach::Up, node) => node.as_ref(),
        _ => return Some(verdict(Truth::Unknown, "ClusterUnreachable", "the agent's pod cannot be read")),
    };
    let unguarded = |reason, why: &str| verdict(false, reason, format!("killIfCommands has no effect: {why}"));
    Some(match (node, &facts.agent) {
        (_, Agent::NotInstalled(why)) if facts.reach == Reach::Up => unguarded("NotInstalled", why),
        (None, _) => verdict(false, "NoNode", "there is no Node"),
        (_, Agent::Unknown | Agent::NotInstalled(_)) => {
            match condition::find(&facts.object.status.conditions, CONDITION) {
                Some(last) => verdict(last.status, &last.reason, &*last.message),
                None => verdict(Truth::Unknown, "NotChecked", "the agent's pod has not been read yet"),
            }
        }
        (_, Agent::NoPod) => unguarded("NoPod", "the Node has no agent pod; see the DaemonSet's events"),
        (_, Agent::NotReady(None)) => unguarded("PodNotReady", "the agent's pod is not Ready"),
        (_, Agent::NotReady(Some(why))) => unguarded("PodNotReady", &format!("the agent's pod is in {why}")),
        (Some(node), Agent::Ready) if node.scanned => verdict(true, "Watching", "the agent is watching the host"),
        (Some(_), Agent::Ready) => verdict(false, "AwaitingScan", "the Node is tainted until a first clean scan"),
    })
}
