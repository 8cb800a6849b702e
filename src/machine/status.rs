//! Puts a decision into words: the phase, the reason and the conditions. Pure.

use super::{
    Reason, agent,
    capi::ClusterState,
    facts::{Due, Facts, Reach},
    intent::Intent,
    memo::Memo,
    plan::Plan,
};
use crate::api::{
    condition::{self, Conditions, Truth, whole_seconds},
    host::GroupKind,
    scheduled_machine::Template,
    status::{NodeReference, Phase, Reference, ScheduledMachineStatus},
    taint::Taint,
};

pub fn summary(facts: &Facts, plan: &Plan) -> (Phase, Reason) {
    let going = facts.machine.as_ref().is_some_and(|machine| machine.deleted.is_some()) || plan.sweeping;
    let halted = matches!(facts.capi, ClusterState::Missing | ClusterState::Paused) && facts.machine.is_some();
    let stalled = going && (halted || plan.stalls_at.is_some_and(|at| at <= facts.now));
    let leaving = if plan.is_emergency() { Phase::EmergencyRemove } else { Phase::ShuttingDown };
    match (plan.intent, facts.machine.is_some() || plan.sweeping) {
        _ if stalled => (leaving, Reason::TeardownStalled),
        (Intent::Out(reason), true) => (leaving, reason),
        (_, true) if going => (leaving, Reason::TearingDown),
        (intent, true) => (Phase::Active, intent.reason()),
        (Intent::In(_), false) => (Phase::Pending, plan.blocked.unwrap_or(Reason::Joining)),
        (Intent::Stay(Reason::Paused), false) if facts.due.is_open() => (Phase::Pending, Reason::Paused),
        (Intent::Stay(reason @ (Reason::SpecInvalid | Reason::ReferenceMissing)), false) => (Phase::Error, reason),
        (Intent::Out(Reason::KillSwitch), false) => (Phase::Terminated, Reason::KillSwitch),
        (Intent::Out(reason @ (Reason::Disabled | Reason::Reclaimed)), false) => (Phase::Disabled, reason),
        (_, false) if plan.left_behind => (Phase::Inactive, Reason::NodeLeftBehind),
        (intent, false) => (Phase::Inactive, intent.reason()),
    }
}

/// `failure` is that of a step which keeps failing.
pub fn status(facts: &Facts, memo: &Memo, plan: &Plan, failure: Option<&str>) -> ScheduledMachineStatus {
    let (object, machine) = (&facts.object, facts.machine.as_ref());
    let before = &object.status;
    let (phase, reason) = match summary(facts, plan) {
        (phase, Reason::Joining) if failure.is_some() => (phase, Reason::JoinFailed),
        summary => summary,
    };
    let mut parts = vec![reason.describe().to_owned()];
    parts.extend(details(facts, memo, plan, reason).into_iter().flatten().chain(failure.map(str::to_owned)));
    let message = parts.join("; ");

    let present = machine.is_some() || plan.sweeping;
    let moment = facts.due.timed().map(|timed| timed.moment);
    let next_activation = moment.and_then(|moment| moment.next_open);
    let next_cleanup = memo.close.filter(|_| present || moment.is_some());
    let child = |kind: Option<&GroupKind>, template: Option<&Template>, before: &Option<Reference>| {
        let current = template.filter(|template| kind.is_none_or(|kind| template.group_kind() == *kind));
        let current = current.map(|template| reference(facts, &template.api_version, &template.kind));
        current.or_else(|| before.clone()).filter(|_| present || (facts.loan().is_some() && !plan.reserved))
    };
    let spec = object.spec.as_ref();
    ScheduledMachineStatus {
        phase: Some(phase),
        reason: Some(reason.to_string().into()),
        ready: phase == Phase::Active,
        in_schedule: facts.due.is_open(),
        observed_generation: Some(object.generation),
        conditions: conditions(facts, plan, (phase, reason), &message),
        message: Some(message.into()),
        last_scheduled_time: machine.map(|machine| machine.created).or(before.last_scheduled_time),
        next_activation,
        next_cleanup,
        next_change: next_activation.into_iter().chain(next_cleanup).min(),
        forced_out_at: memo.forced_out_at.filter(|_| present),
        leaving_since: memo.leaving.map(|leaving| whole_seconds(leaving.since)),
        replacement: memo.replacement.clone().filter(|_| memo.replacing),
        machine_ref: machine.map(|machine| reference(facts, &machine.api_version, "Machine")),
        bootstrap_ref: child(
            facts.loan().map(|l| &l.bootstrap),
            spec.map(|s| &s.bootstrap_spec),
            &before.bootstrap_ref,
        ),
        infrastructure_ref: child(
            facts.loan().map(|loan| &loan.infrastructure),
            spec.map(|spec| &spec.infrastructure_spec),
            &before.infrastructure_ref,
        ),
        node_ref: machine.and_then(|machine| machine.node.clone()).map(|name| node_reference(facts, name)),
        provider_id: machine.and_then(|machine| machine.provider_id.clone()),
        applied_node_taints: match &plan.tainting {
            Some(tainting) => tainting.applied.clone(),
            None if machine.is_some_and(|machine| machine.node.is_some()) => before.applied_node_taints.clone(),
            None => Vec::new(),
        },
    }
}

fn details(facts: &Facts, memo: &Memo, plan: &Plan, reason: Reason) -> [Option<String>; 6] {
    let hold = memo.hold.as_ref().or(facts.object.hold.as_ref());
    let holder = facts.host.as_ref().and_then(|host| host.loan.as_ref());
    let cause = match (reason, &facts.due, facts.capi) {
        (Reason::SpecInvalid | Reason::ReferenceMissing, Due::Unusable(_, why), _) => Some(why.clone()),
        (Reason::Reclaimed, ..) => hold.map(|hold| format!("{:.300}", hold.reason)).filter(|why| !why.is_empty()),
        (Reason::HostInUse, ..) => holder.map(|loan| format!("waiting until {} is wholly gone", loan.holder)),
        (Reason::TeardownStalled, _, ClusterState::Missing) => Some(Reason::ClusterMissing.describe().into()),
        (Reason::TeardownStalled | Reason::TearingDown, _, ClusterState::Paused) => {
            Some(Reason::ClusterPaused.describe().into())
        }
        _ => None,
    };
    let going = facts.machine.as_ref().filter(|machine| machine.deleted.is_some());
    let cut_off = facts.machine.is_some() && matches!((plan.intent, &facts.reach), (Intent::Out(_), Reach::Down(_)));
    [
        cause,
        plan.deadline.map(|deadline| format!("draining until {} at the latest", whole_seconds(deadline))),
        plan.refusing.as_ref().map(|pods| format!("blocked by {pods}")),
        memo.abandoned.as_ref().filter(|_| plan.deadline.is_none()).map(|pods| format!("still on the Node: {pods}")),
        cut_off.then(|| "the cluster is unreachable, so its pods cannot be moved".into()),
        going.map(|machine| match &machine.trouble {
            Some(trouble) => format!("Cluster API reports {trouble}"),
            None => "Cluster API is tearing the Machine down".into(),
        }),
    ]
}

fn conditions(facts: &Facts, plan: &Plan, summary: (Phase, Reason), message: &str) -> Vec<condition::Condition> {
    let before = &facts.object.status.conditions;
    let mut set = Conditions::after(before, facts.now);
    let mut put = |kind, (truth, reason, message): Verdict| set.set(kind, truth, reason, message);
    let machine_ready = machine_ready(facts);
    put("Ready", ready(facts, plan, summary, message, &machine_ready));
    put("Scheduled", scheduled(facts));
    put("MachineReady", machine_ready);
    put("NodeTainted", tainted(facts, plan));
    put("ClusterReachable", reachable(facts));
    put("SpecValid", spec_valid(facts));
    agent::condition(facts).into_iter().for_each(|verdict| put(agent::CONDITION, verdict));
    match &facts.machine {
        Some(machine) if machine.template.as_ref().is_some_and(|made| *made != facts.object.template) => {
            let message = "edits to bootstrapSpec, infrastructureSpec or machineTemplate apply at the next opening";
            put("UpToDate", verdict(false, "ChangesPending", message));
        }
        Some(_) => put("UpToDate", verdict(true, "UpToDate", "the Machine was made from the present spec")),
        None if plan.sweeping || !facts.had_node => {}
        None => {
            let confirmed = condition::find(before, "Released").is_some_and(|c| c.status == Truth::True);
            put("Released", released(facts, confirmed));
        }
    }
    set.finish()
}

pub type Verdict = (Truth, String, String);

pub fn verdict(truth: impl Into<Truth>, reason: impl ToString, message: impl Into<String>) -> Verdict {
    (truth.into(), reason.to_string(), message.into())
}

/// The machine is where it should be, so one that is out on schedule is ready.
fn ready(facts: &Facts, plan: &Plan, (phase, reason): (Phase, Reason), message: &str, node: &Verdict) -> Verdict {
    match (phase, &facts.due) {
        (_, Due::Unusable(reason, why)) => verdict(false, reason, why),
        (Phase::Active, _) if node.0 == Truth::False => node.clone(),
        (Phase::Active, _) => verdict(true, reason, message),
        _ if plan.left_behind => verdict(false, Reason::NodeLeftBehind, Reason::NodeLeftBehind.describe()),
        _ => verdict(matches!(phase, Phase::Inactive | Phase::Disabled | Phase::Terminated), reason, message),
    }
}

fn scheduled(facts: &Facts) -> Verdict {
    match super::intent::by_timetable(&facts.due) {
        Ok(intent) => verdict(matches!(intent, Intent::In(_)), intent.reason(), intent.reason().describe()),
        Err(reason) => verdict(Truth::Unknown, reason, reason.describe()),
    }
}

fn machine_ready(facts: &Facts) -> Verdict {
    let Some(machine) = &facts.machine else { return verdict(false, "NoMachine", "there is no Machine") };
    match (&machine.node, &facts.node) {
        _ if machine.deleted.is_some() => verdict(false, "Deleting", "the Machine is being deleted"),
        (None, _) => {
            verdict(false, "Provisioning", machine.trouble.as_deref().unwrap_or("the Machine has no Node yet"))
        }
        _ if facts.reach != Reach::Up => verdict(Truth::Unknown, "ClusterUnreachable", "the Node cannot be read"),
        (Some(name), None) => verdict(false, "NodeMissing", format!("the cluster has no Node {name}")),
        (Some(_), Some(node)) if node.ready == Truth::True => verdict(true, "NodeReady", "the Node is Ready"),
        (Some(name), Some(_)) => verdict(false, "NodeNotReady", format!("Node {name} is not Ready")),
    }
}

fn tainted(facts: &Facts, plan: &Plan) -> Verdict {
    let list =
        |taints: &[Taint]| taints.iter().map(|t| format!("{}:{}", t.key, t.effect)).collect::<Vec<_>>().join(", ");
    match &plan.tainting {
        None if facts.machine.as_ref().is_none_or(|m| m.node.is_none()) => verdict(false, "NoNode", "there is no Node"),
        None => verdict(Truth::Unknown, "NotChecked", "the taints are not being kept up just now"),
        Some(tainting) if !tainting.clashing.is_empty() => {
            verdict(false, "TaintOwnershipConflict", format!("someone else has set {}", list(&tainting.clashing)))
        }
        Some(tainting) if tainting.change.is_some() => verdict(false, "Applying", "the taints are being set"),
        Some(tainting) if !tainting.deferred.is_empty() => verdict(
            false,
            "Deferred",
            format!("{} would evict pods, so waits for the next opening", list(&tainting.deferred)),
        ),
        Some(_) => verdict(true, "Applied", "the Node has the taints of the spec"),
    }
}

fn reachable(facts: &Facts) -> Verdict {
    let asked = facts.object.spec.as_ref().and_then(|spec| spec.kubeconfig_secret_ref.as_ref());
    let ignored = asked.zip(facts.secret.as_ref()).filter(|(asked, used)| {
        asked.name != used.name || asked.key.as_ref().zip(used.key.as_ref()).is_some_and(|(asked, used)| asked != used)
    });
    let note =
        ignored.map(|(_, used)| format!("kubeconfigSecretRef is ignored: the cluster uses Secret {}", used.name));
    match (&facts.reach, note) {
        (Reach::Connecting, _) => verdict(Truth::Unknown, "Connecting", "the first connection is under way"),
        (Reach::Up, None) => verdict(true, "Connected", "the cluster answers"),
        (Reach::Up, Some(note)) => verdict(true, "SecretRefIgnored", note),
        (Reach::Down(outage), None) => verdict(false, outage.reason, &outage.message),
        (Reach::Down(outage), Some(note)) => verdict(false, outage.reason, format!("{}; {note}", outage.message)),
    }
}

fn spec_valid(facts: &Facts) -> Verdict {
    match (&facts.due, facts.due.timed().and_then(|timed| timed.expiry.as_ref())) {
        (Due::Unusable(reason, why), _) => verdict(false, reason, why),
        (_, Some((calendar, expiry))) if *expiry <= facts.now => {
            verdict(true, "CalendarExpired", format!("Calendar {calendar} ran out at {expiry}; add the coming dates"))
        }
        _ => verdict(true, "Valid", "the spec is valid"),
    }
}

fn released(facts: &Facts, confirmed: bool) -> Verdict {
    match &facts.leftover {
        Some(node) => verdict(false, Reason::NodeLeftBehind, format!("Node {} outlived its Machine", node.key.name)),
        None if confirmed || facts.reach == Reach::Up => verdict(true, "Released", "the Node is gone from the cluster"),
        None => verdict(Truth::Unknown, "Unconfirmed", "the cluster is unreachable, so the Node may still be in it"),
    }
}

fn reference(facts: &Facts, api_version: &str, kind: &str) -> Reference {
    let key = &facts.object.key;
    let (name, namespace) = (key.name.to_string(), Some((*key.namespace).into()));
    Reference { api_version: api_version.into(), kind: kind.into(), name, namespace }
}

fn node_reference(facts: &Facts, name: String) -> NodeReference {
    let last = facts.object.status.node_ref.as_ref().filter(|node| node.name == name && facts.reach != Reach::Up);
    let uid = facts.node.as_ref().map(|node| node.uid.to_string()).or_else(|| last?.uid.clone());
    NodeReference { api_version: "v1".into(), kind: "Node".into(), name, uid }
}
