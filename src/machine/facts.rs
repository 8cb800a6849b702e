//! Everything that a decision about one machine rests on, read from the caches at one instant.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Reason,
    capi::{ClusterState, Machine},
    drain::Pods,
    scheduled::Scheduled,
};
use crate::{
    api::{
        ClusterKey,
        host::{HostSpec, Loan},
        schedule::{Moment, Presence},
    },
    fleet::{Agent, Node, Object, Outage, SecretName},
    shard::ShardId,
};

pub type Host = Arc<Object<HostSpec>>;

#[derive(Clone)]
pub struct Facts {
    pub now: Timestamp,
    pub object: Arc<Object<Scheduled>>,
    /// The shard that is deciding.
    pub shard: ShardId,
    /// The cluster that its Machine or loan is in, or else the one that the spec names; and that cluster's shard.
    pub cluster: ClusterKey,
    pub home: ShardId,
    pub due: Due,

    /// Its own Machine, if that is in the cache. Absence here proves nothing.
    pub machine: Option<Arc<Object<Machine>>>,
    /// The record of the host that the spec names.
    pub host: Option<Host>,
    /// That record as it last was, if someone deleted it during a loan.
    pub deleted_host: Option<Host>,
    /// The record of the host that it holds.
    pub held: Option<Host>,
    /// The records that know a Node of this machine's, and the free ones that know no Node at all.
    pub past_hosts: Vec<Host>,
    /// Another object names the same host, and nobody has looked yet whether it is running.
    pub host_unchecked: bool,

    pub capi: ClusterState,
    pub paused: bool,
    /// Whether the cluster has a `maxMachines`, and whether that leaves it a place.
    pub limited: bool,
    pub room: bool,
    /// Whether no other machine of the cluster is being replaced.
    pub turn: bool,
    pub join_timeout: SignedDuration,

    pub reach: Reach,
    pub secret: Option<SecretName>,
    /// The Node that the Machine names.
    pub node: Option<Arc<Object<Node>>>,
    /// That Node's agent, if the spec calls for one.
    pub agent: Agent,
    /// That Node's pods, during a drain.
    pub pods: Option<Pods>,
    /// Whether the host has been a Node of this cluster before.
    pub had_node: bool,
    /// Such a Node that is there with no Machine.
    pub leftover: Option<Arc<Object<Node>>>,
}

impl Facts {
    pub fn loan(&self) -> Option<&Loan> {
        self.held.as_ref()?.loan.as_ref()
    }
}

/// What the schedule says.
#[derive(Clone)]
pub enum Due {
    Known(Box<Timed>),
    /// The spec is invalid, or something that it refers to is missing.
    Unusable(Reason, String),
    /// Its gate has not been read yet.
    Unsettled,
}

#[derive(Clone)]
pub struct Timed {
    pub presence: Presence,
    pub moment: Moment,
    /// The timetable is open, but the gate is not.
    pub gate_shut: bool,
    /// The Calendar in use that runs out first, and when.
    pub expiry: Option<(String, Timestamp)>,
}

impl Due {
    pub fn timed(&self) -> Option<&Timed> {
        if let Self::Known(timed) = self { Some(timed) } else { None }
    }

    pub fn is_open(&self) -> bool {
        self.timed().is_some_and(|timed| timed.moment.open && !timed.gate_shut)
    }
}

/// Whether the workload cluster answers. Only while it is `Up` does a missing Node mean that there is none.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Connecting,
    Up,
    Down(Outage),
}
