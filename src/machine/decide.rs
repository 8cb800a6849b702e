//! The whole lifecycle of a machine, as one function of the facts. It reads no clock and sends nothing.
//!
//! ```text
//!            Join                      cordon, evict        Remove             Sweep
//!   out ─────────────▶ in ──────────▶ draining ──────────▶ tearing down ──────────────▶ out
//!   (take the host,    │  ◀────────── (window reopened)     ▲             (free the host)
//!    create three)     └────────────────────────────────────┘
//!                        emergency: cordon, kill pods and Remove, side by side
//! ```
//!
//! There is no stored state machine. Each decision starts from what exists, so any state leads on to the right one.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Reason, agent,
    capi::{ClusterState, Machine},
    facts::{Due, Facts, Reach},
    intent::{Intent, intent, is_in_force},
    ledger::Seat,
    manifests,
    memo::{Leaving, Lookup, Memo},
    plan::Plan,
    replace, reserve,
    step::{NodeStep, Orphan, Rank, Step},
    taints,
};
use crate::{
    api::{
        condition::{Truth, whole_seconds},
        hold::Hold,
        names,
    },
    fleet::{Node, Object},
};

type Live = Arc<Object<Machine>>;

pub fn decide(facts: &Facts, memo: &mut Memo) -> Plan {
    observe(facts, memo);
    replace::consider(facts, memo, intent(facts, memo));
    let mut plan = Plan::new(intent(facts, memo), facts, memo);
    let object = &facts.object;
    let deleting = object.deleted.is_some();
    let unverified = match &facts.machine {
        Some(_) => facts.home != facts.shard,
        None => memo.lookup == Lookup::Needed,
    };

    if object.moving || (deleting && object.has_finalizer("orphan")) {
        let_go(facts, &mut plan);
    } else if unverified || (deleting && !memo.checked_since_deletion) {
        plan.look_first(Step::Locate { foreign: false }, facts, memo);
    } else if facts.home != facts.shard {
        plan.look_first(Step::Label(facts.home), facts, memo);
    } else if let Some(machine) = &facts.machine {
        with_machine(facts, memo, machine, &mut plan);
    } else {
        without_machine(facts, memo, &mut plan);
    }
    if memo.unconfirmed == Some(object.version) {
        plan.confirm_first();
    }
    plan
}

/// Notes what may no longer be visible at the next decision.
fn observe(facts: &Facts, memo: &mut Memo) {
    if let Some(timed) = facts.due.timed() {
        memo.close = timed.moment.next_close;
        memo.forced_out_at = match (timed.moment.forced_out_at, memo.forced_out_at) {
            // A deadline that is past and was never on record comes from an edit, which must not cost the pods their drain.
            (Some(past), known) if past <= facts.now && facts.machine.is_some() => {
                let fresh = whole_seconds(facts.now).checked_add(timed.presence.drain_time()).ok();
                known.into_iter().chain(fresh).min().max(Some(past))
            }
            // Sending a machine out early must not let it stay longer.
            (None, known) if timed.moment.overridden && !timed.moment.open && facts.machine.is_some() => known,
            (deadline, _) => deadline,
        };
        if !timed.moment.open {
            memo.opening = timed.moment.next_open;
        }
    }
    if let Some(machine) = &facts.machine {
        (memo.lookup, memo.had_machine, memo.swept) = (Lookup::Needed, true, false);
        // The status that these came from is written last, and may still have been about the Machine before this one.
        memo.leaving.take_if(|leaving| leaving.since < machine.created);
        memo.close.take_if(|close| *close <= machine.created);
        let recorded = facts.object.hold.as_ref().is_some_and(|hold| hold.machine_uid.as_deref() == Some(&machine.uid));
        if let Some(reason) = facts.node.as_ref().and_then(|node| node.reclaim.clone())
            && !recorded
            && memo.hold.is_none()
            && machine.removed_for != Some(Reason::Reclaimed)
        {
            let at = whole_seconds(facts.now);
            memo.hold = Some(Hold { machine_uid: Some(machine.uid.to_string()), at, until: None, reason });
        }
    }
    memo.hold.take_if(|hold| facts.object.hold.as_ref().is_some_and(|on| on.machine_uid == hold.machine_uid));
}

/// The object goes and the Machine stays: it is being moved, or orphaned.
fn let_go(facts: &Facts, plan: &mut Plan) {
    plan.provisional = true;
    if let Some(node) = facts.node.as_ref().filter(|node| node.cordoned_by_us && !facts.object.moving) {
        plan.on_node(Rank::Guard, NodeStep::Shape { node: node.clone(), cordon: Some(false), taints: None });
    }
    if facts.object.deleted.is_some() && facts.object.has_finalizer(names::FINALIZER) {
        plan.then(Rank::Removal, Step::Finalize(Vec::new()));
    }
}

fn with_machine(facts: &Facts, memo: &mut Memo, machine: &Live, plan: &mut Plan) {
    plan.seat = Seat::Held;
    let going = machine.deleted.is_some();
    let urgency = if plan.is_emergency() { Rank::Emergency } else { Rank::Guard };
    if let Some(hold) = &memo.hold {
        plan.then(Rank::Emergency, Step::SetHold(Some(hold.clone())));
    }
    let cordon = match plan.intent {
        Intent::Out(_) => Some(true),
        _ if going => Some(true),
        Intent::In(_) => Some(false),
        Intent::Stay(_) => None,
    };
    if let Some(node) = &facts.node {
        let taints = if going || plan.is_emergency() { None } else { taint(facts, memo, machine, node, plan) };
        shape(node, cordon, taints, urgency, plan);
        if let Some(orders) = agent::new_orders(facts, node).filter(|_| plan.tainting.is_some()) {
            plan.on_node(Rank::Guard, NodeStep::Instruct(node.clone(), orders));
        }
    }
    // The record is what keeps another object off the host during the teardown, so only an emergency goes before it.
    let claim = manifests::claim(facts, machine);
    match plan.intent {
        Intent::Out(reason) => {
            let leaving = begin_leaving(facts, memo, reason);
            if reason.is_emergency() {
                emergency(facts, memo, machine, reason, plan);
            }
            plan.then_any(Rank::Removal, claim);
            if !going && !reason.is_emergency() {
                drain(facts, memo, machine, leaving, plan);
            }
        }
        _ => {
            if !going {
                memo.stop_leaving();
            }
            plan.then_any(Rank::Upkeep, claim);
        }
    }
    if !going && manifests::alignment(&facts.object, machine, facts.home).is_some() {
        plan.then(Rank::Upkeep, Step::Align(machine.clone()));
    }
    plan.then_any(Rank::Upkeep, label(facts));
}

fn taint(facts: &Facts, memo: &mut Memo, machine: &Machine, node: &Object<Node>, plan: &mut Plan) -> taints::Change {
    let wanted = &facts.object.spec.as_ref().filter(|_| facts.object.checked.0.is_ok())?.node_taints;
    let startup = agent::startup_taint();
    let all: Vec<_> = wanted.iter().chain(agent::awaits_scan(facts, node).then_some(&startup)).cloned().collect();
    let known = [&memo.known_taints[..], &[taints::identify(&startup)]].concat();
    let mut tainting = taints::plan(node, &all, &known, machine.adopted);
    tainting.applied.retain(|taint| *taint != startup);
    // Until the Node changes, a write that adds a taint may still be on its way, though the spec has dropped it since.
    if std::mem::replace(&mut memo.tainted_version, node.version) != node.version {
        memo.known_taints.retain(|id| node.recorded_taints.contains(id));
    }
    let new: Vec<_> = wanted.iter().map(taints::identify).filter(|id| !memo.known_taints.contains(id)).collect();
    memo.known_taints.extend(new);
    let change = tainting.change.clone();
    plan.tainting = Some(tainting);
    change
}

/// A cordon that was there before ours is someone else's, and is neither marked nor undone.
fn shape(node: &Arc<Object<Node>>, cordon: Option<bool>, taints: taints::Change, rank: Rank, plan: &mut Plan) {
    let cordon = cordon.filter(|cordon| if *cordon { !node.unschedulable } else { node.cordoned_by_us });
    if cordon.is_some() || taints.is_some() {
        plan.on_node(rank, NodeStep::Shape { node: node.clone(), cordon, taints });
    }
}

fn begin_leaving(facts: &Facts, memo: &mut Memo, reason: Reason) -> Leaving {
    let patient =
        matches!(reason, Reason::OutOfSchedule | Reason::Asleep | Reason::GateClosed | Reason::ClusterChanged);
    let since = match memo.leaving {
        // Pods that were promised time get a whole nodeDrainTimeout from when that promise is withdrawn.
        Some(before) if before.patient && !patient => {
            facts.now.min(later(before.since, facts.object.timeouts.graceful))
        }
        Some(before) => before.since,
        None => facts.now,
    };
    if reason.is_emergency() && memo.leaving.is_some_and(|before| !before.reason.is_emergency()) {
        memo.attempts = Default::default();
    }
    *memo.leaving.insert(Leaving { since, reason, patient })
}

fn emergency(facts: &Facts, memo: &mut Memo, machine: &Live, reason: Reason, plan: &mut Plan) {
    if machine.deleted.is_none() || !machine.removed_for.is_some_and(Reason::is_emergency) {
        plan.then(Rank::Emergency, Step::Remove { machine: machine.clone(), hurry: Some(reason), abandoned: None });
    }
    if let Some(pods) = plan.watch_pods(facts, machine, Rank::Emergency) {
        let progress = memo.attempts.kill(pods, facts.now);
        plan.wake_by(progress.again_at);
        plan.on_node_unless(progress.evict.is_empty(), Rank::Emergency, NodeStep::Kill(progress.evict));
    }
}

fn drain(facts: &Facts, memo: &mut Memo, machine: &Live, leaving: Leaving, plan: &mut Plan) {
    let remove = |hurry, abandoned| Step::Remove { machine: machine.clone(), hurry, abandoned };
    if machine.node.is_none() || machine.removed_for.is_some() {
        return plan.then(Rank::Removal, remove(None, None));
    }
    let timeouts = facts.object.timeouts;
    let patience = later(leaving.since, if leaving.patient { timeouts.graceful } else { SignedDuration::ZERO });
    let deadline = later(patience, timeouts.drain);
    plan.wake_by([patience, deadline]);
    plan.deadline = Some(deadline);

    let dead = facts.node.as_ref().is_none_or(|node| node.ready == Truth::Unknown);
    let pods = plan.watch_pods(facts, machine, Rank::Removal);
    let progress =
        pods.map(|pods| memo.attempts.drain(pods, facts.now < patience, dead, facts.now)).unwrap_or_default();
    if progress.empty && facts.node.as_ref().is_none_or(|node| node.unschedulable) {
        return plan.then(Rank::Removal, remove(None, None));
    }
    if facts.now >= deadline {
        // Cluster API drains again unless told not to. That is only of use for pods that we never got to ask.
        let futile = progress.all_asked || matches!(facts.reach, Reach::Down(_));
        memo.abandoned.clone_from(&progress.remaining);
        plan.then(Rank::Removal, remove(futile.then_some(Reason::DrainTimedOut), progress.remaining));
    }
    plan.wake_by(progress.again_at);
    plan.refusing = progress.refusing;
    plan.on_node_unless(progress.evict.is_empty(), Rank::Removal, NodeStep::Evict(progress.evict));
}

fn without_machine(facts: &Facts, memo: &mut Memo, plan: &mut Plan) {
    let object = &facts.object;
    let (foreign, deleting) = (memo.lookup == Lookup::Foreign, object.deleted.is_some());
    if let Some(hold) = &memo.hold {
        plan.then(Rank::Emergency, Step::SetHold(Some(hold.clone())));
    }
    // A spent hold goes before the next Machine comes, so that it is never taken to be about that one.
    if object.hold.as_ref().is_some_and(|hold| !is_in_force(hold, facts)) && !deleting {
        plan.then(Rank::Removal, Step::SetHold(None));
    }
    // Under a paused or missing Cluster the Machine may only have moved to another management cluster.
    let leftover = facts.leftover.as_ref().filter(|_| facts.capi == ClusterState::Running && !foreign);
    let joining = matches!(plan.intent, Intent::In(_));
    let doubtful = leftover.filter(|node| !joining && memo.leftover_confirmed.as_ref() != Some(&node.uid));
    if let Some(node) = doubtful {
        plan.on_node(Rank::Guard, NodeStep::ConfirmLeftover(node.clone()));
    }
    plan.left_behind = leftover.is_some() && doubtful.is_none();

    let half_made = facts.loan().is_some() && !memo.had_machine && !foreign;
    let resumable = match plan.intent {
        Intent::In(_) => manifests::is_loan_for_spec(facts),
        _ if facts.loan().is_some_and(|loan| loan.since > facts.now) => false,
        Intent::Stay(reason) => reason == Reason::Paused || matches!(facts.due, Due::Unsettled),
        Intent::Out(_) => false,
    };
    // With a foreign Machine, the loan may be that of an orphan of ours, which holds the host for as long as it lives.
    let lingering = if facts.loan().is_some() { !(foreign && memo.swept) } else { memo.had_machine };
    plan.reserved = reserve::stands(facts, memo, plan.intent);
    let lingering = lingering && !plan.reserved;
    if lingering {
        plan.seat = Seat::Held;
    }
    if (lingering && !(half_made && resumable)) || (deleting && !memo.swept) {
        plan.sweeping = lingering;
        sweep(facts, memo, foreign, plan);
    } else if deleting && doubtful.is_none() {
        let unconfirmed = facts.leftover.is_some() || (facts.reach != Reach::Up && facts.capi == ClusterState::Running);
        let records = if unconfirmed && facts.had_node { Vec::new() } else { facts.past_hosts.clone() };
        plan.then_any(Rank::Removal, object.has_finalizer(names::FINALIZER).then_some(Step::Finalize(records)));
    } else if joining {
        plan.blocked = join(facts, memo, leftover, plan).err();
    } else if label(facts).is_none() {
        reserve::consider(facts, memo, plan);
    }
    if let Some(node) = leftover {
        shape(node, Some(true), None, Rank::Guard, plan);
    }
    plan.then_any(Rank::Upkeep, label(facts));
}

fn sweep(facts: &Facts, memo: &mut Memo, foreign: bool, plan: &mut Plan) {
    if plan.sweeping && !memo.had_machine {
        memo.leaving.get_or_insert(Leaving { since: facts.now, reason: Reason::UnfinishedJoin, patient: false });
    }
    // Whatever refused a join's Machine may go on refusing one, and must not keep the host for good.
    let given_up = memo.leaving.map(|leaving| later(leaving.since, facts.object.timeouts.drain));
    plan.wake_by(given_up);
    let half_made = !memo.had_machine && given_up.is_none_or(|at| facts.now <= at);
    let orphan = match facts.capi {
        ClusterState::Paused if plan.sweeping => return,
        ClusterState::Running if foreign || memo.unwound => Orphan::Delete,
        ClusterState::Running if half_made => Orphan::GiveMachine,
        ClusterState::Running => Orphan::GiveMachineIfGuarded,
        _ => Orphan::Delete,
    };
    let reason = memo.leaving.map_or(plan.intent.reason(), |leaving| leaving.reason);
    plan.then(Rank::Removal, Step::Sweep { held: facts.held.clone(), orphan, foreign, reason });
}

/// Joins, or says what stands in the way.
fn join(facts: &Facts, memo: &mut Memo, leftover: Option<&Arc<Object<Node>>>, plan: &mut Plan) -> Result<(), Reason> {
    let unless = |blocked: bool, reason| if blocked { Err(reason) } else { Ok(()) };
    let rank = Rank::join(&facts.object);
    if memo.lookup == Lookup::Foreign {
        plan.then(Rank::Upkeep, Step::Locate { foreign: true });
        return Err(Reason::NameTaken);
    }
    unless(facts.capi == ClusterState::Missing, Reason::ClusterMissing)?;
    unless(facts.capi == ClusterState::Paused, Reason::ClusterPaused)?;
    if facts.loan().is_none() {
        if let Some(host) = facts.host.as_ref().filter(|host| host.loan.is_some()) {
            plan.then(Rank::Upkeep, Step::Inquire(host.clone()));
            return Err(Reason::HostInUse);
        }
        // Deleting the record does not empty the host. Put back, its loan ends as any other does.
        if let Some(deleted) = &facts.deleted_host {
            plan.then(rank, Step::Claim { host: None, record: deleted.body.clone() });
            return Err(Reason::HostInUse);
        }
        unless(!replace::may_rejoin(facts, memo), Reason::AwaitingReplacement)?;
        plan.seat = Seat::Waiting(facts.object.priority());
        unless(!facts.room, Reason::AtCapacity)?;
    }
    if let Some(label) = label(facts) {
        plan.then(rank, label);
        return Ok(());
    }
    unless(facts.host_unchecked && facts.loan().is_none(), Reason::HostInUse)?;
    if let Some(node) = leftover.filter(|_| !memo.leftover_deleted) {
        plan.on_node(rank, NodeStep::DeleteLeftover(node.clone()));
        return Err(Reason::NodeLeftBehind);
    }
    // A first connection takes moments, and shows whether a leftover is there. A cluster that is down is not waited for.
    if !(facts.had_node && facts.reach == Reach::Connecting) {
        plan.then(rank, Step::Join { host: facts.host.clone() });
    }
    Ok(())
}

fn label(facts: &Facts) -> Option<Step> {
    let object = &facts.object;
    let guarded = object.deleted.is_some() || object.has_finalizer(names::FINALIZER);
    (object.shard != Some(facts.home) || !guarded).then_some(Step::Label(facts.home))
}

pub fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
