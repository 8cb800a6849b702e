//! The things that can be done for a machine, and what can come of them.
//!
//! A machine has two tracks, which run side by side: [`Step`]s in the management cluster and [`NodeStep`]s in its own.
//! So a workload cluster that hangs never holds up a Machine's deletion. Every step is safe to cancel and to repeat.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Reason,
    capi::Machine,
    drain::{Answer, Pods},
    facts::Host,
    memo::Lookup,
    scheduled::Scheduled,
    taints,
};
use crate::{
    api::{hold::Hold, host::HostSpec, status::ScheduledMachineStatus},
    fleet::{AgentOrders, Node, Object, RequestError, Uid},
    shard::ShardId,
};

#[derive(Debug, strum::IntoStaticStr)]
pub enum Step {
    /// Read the object live, since so far it is known only from a list that may have lagged.
    Confirm,
    /// Read the Machine live, and if it is ours, label it for its shard.
    Locate {
        foreign: bool,
    },
    /// Give the Machine our label and the present timeouts.
    Align(Arc<Object<Machine>>),
    /// Give the object this shard's label, and our finalizer.
    Label(ShardId),
    /// Take the host unless it is held already, then create whichever of the three objects are missing.
    Join {
        host: Option<Host>,
    },
    /// Write down that it holds the host, for a running Machine or a coming opening, and which Node it is.
    Claim {
        host: Option<Host>,
        record: HostSpec,
    },
    /// Free the host if its holder and all that it made are gone.
    Inquire(Host),
    SetHold(Option<Hold>),
    /// Delete the Machine. With a reason, Cluster API is first told to skip its own waits.
    Remove {
        machine: Arc<Object<Machine>>,
        hurry: Option<Reason>,
        abandoned: Option<String>,
    },
    /// Remove whatever is left without a Machine, then free the host.
    Sweep {
        held: Option<Host>,
        orphan: Orphan,
        foreign: bool,
        reason: Reason,
    },
    /// Take its Nodes out of these records, delete those that are left empty, and drop our finalizer.
    Finalize(Vec<Host>),
    Report(Box<ScheduledMachineStatus>),
}

impl Step {
    /// Whether it does no harm if the cached object is stale: it only reads, or the server would refuse it.
    pub fn is_safe_when_stale(&self) -> bool {
        matches!(self, Self::Locate { .. } | Self::Label(_) | Self::SetHold(_) | Self::Inquire(_))
    }
}

/// What a sweep does with an infrastructure object that has no Machine. Providers cannot tear one down without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orphan {
    /// It never had one: give it one, to be removed in the usual way.
    GiveMachine,
    /// It had one, or cannot be given one: do so only if its provider still has work to do.
    GiveMachineIfGuarded,
    Delete,
}

#[derive(Debug, strum::IntoStaticStr)]
pub enum NodeStep {
    /// Set or undo our cordon, and set the taints, in one write.
    Shape {
        node: Arc<Object<Node>>,
        cordon: Option<bool>,
        taints: taints::Change,
    },
    /// Tell the node agent what to look for, or dismiss it.
    Instruct(Arc<Object<Node>>, AgentOrders),
    WatchPods(String),
    Evict(Pods),
    Kill(Pods),
    /// See whether a Node really outlived its Machine, or the watch only lags.
    ConfirmLeftover(Arc<Object<Node>>),
    DeleteLeftover(Arc<Object<Node>>),
}

/// What goes first when there is more to do than there are workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Emergency,
    /// A cordon or a taint, which decides where pods may land.
    Guard,
    Removal,
    Join(Reverse<u8>),
    Upkeep,
    Report,
}

impl Rank {
    pub fn join(object: &Scheduled) -> Self {
        Self::Join(Reverse(object.priority()))
    }
}

#[derive(Debug)]
pub enum Outcome {
    Done,
    /// Nothing failed, but something is not gone yet that no watch of ours would show going.
    Waiting,
    Located {
        lookup: Lookup,
        deleting: bool,
    },
    Confirmed,
    Joined,
    /// A Machine of this name exists, though none is in the cache.
    NameInUse,
    /// Objects of an earlier loan are in the way.
    Remnants,
    Unwound,
    Swept,
    LeftoverConfirmed(Uid),
    LeftoverDeleted,
    Answers(Vec<(Uid, Answer)>),
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{doing}: {}", error.explained())]
    Management { doing: String, error: RequestError },
    #[error("{doing}: {error}")]
    Workload { doing: &'static str, error: RequestError },
    #[error("a {0} of this name exists and is not ours")]
    Foreign(String),
}

impl Failure {
    pub fn request(&self) -> Option<&RequestError> {
        match self {
            Self::Management { error, .. } | Self::Workload { error, .. } => Some(error),
            Self::Foreign(_) => None,
        }
    }
}

/// Names the operation that a request to the management cluster was part of.
pub trait Doing<T> {
    fn doing(self, what: impl std::fmt::Display) -> Result<T, Failure>;
}

impl<T> Doing<T> for Result<T, RequestError> {
    fn doing(self, what: impl std::fmt::Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::Management { doing: what.to_string(), error })
    }
}
