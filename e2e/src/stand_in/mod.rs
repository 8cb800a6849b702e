//! Plays Cluster API, its providers, the kubelet and the disruption controller for one namespace.
//!
//! Watches fill a cache. Each object has a task that is woken when it or a relative changes, takes one step and
//! sleeps again. No host is ever contacted: a host is only a name.

mod budget;
mod cache;
mod cluster;
mod crds;
mod kubelet;
mod machine;
mod machine_status;
mod provider;
mod teardown;
mod workload;
mod world;

use std::{sync::Arc, time::Duration};

pub(crate) use crds::crds;
pub use crds::provider_crd;
use kube::Client;
pub use workload::{Demand, Workload};

use self::{cache::Slot, world::World};
use crate::{Capi, Objects, kind};

/// The label on the Nodes of a test: its namespace.
pub const OWNER: &str = "e2e.rota.dev/test";
/// The annotation on a pod: the seconds that it takes to end.
pub(crate) const STOPS_AFTER: &str = "e2e.rota.dev/stops-after";
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const CLUSTER_FINALIZER: &str = "cluster.cluster.x-k8s.io";
pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";

/// A delay that lasts until the test sets another.
pub const NEVER: Duration = Duration::MAX;

/// How a machine behaves. A change applies at once, also to a wait that has begun.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// From bootstrap data to a provisioned host.
    pub provision: Duration,
    /// What the provider reports in place of provisioning.
    pub error: Option<String>,
    /// From there to the Node's registration.
    pub join: Duration,
    /// From there to the Node being Ready.
    pub ready: Duration,
    /// How long the host's reset takes.
    pub teardown: Duration,
    /// The Node stays until all its pods are being deleted. Otherwise it may go first, and nothing here collects them.
    pub awaits_pods: bool,
    pub node: NodeFate,
}

/// What becomes of the Node when its Machine is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeFate {
    Removed,
    /// The host is reset, but Cluster API does not delete the Node.
    LeftBehind,
    /// The reset fails, and the kubelet registers again after the Node is deleted.
    ComesBack,
}

impl Default for Behaviour {
    fn default() -> Self {
        let brief = Duration::from_millis(100);
        Self {
            provision: brief,
            error: None,
            join: brief,
            ready: brief,
            teardown: brief,
            awaits_pods: false,
            node: NodeFate::Removed,
        }
    }
}

pub struct StandIn(Arc<World>);

impl StandIn {
    pub(crate) fn start(client: &Client, capi: Capi, namespace: &str) -> Self {
        let world = World::new(capi, namespace, Objects::within(client, kind::SECRET, namespace));
        world.follow(Slot::Cluster, Objects::within(client, capi.cluster(), namespace));
        world.follow(Slot::Machine, Objects::within(client, capi.machine(), namespace));
        for kind in capi.providers() {
            world.follow(Slot::Provider(kind), Objects::within(client, kind, namespace));
        }
        Self(world)
    }

    /// Runs the Nodes and pods of `cluster` on the test's workload server number `site`.
    pub(crate) fn serve(&self, cluster: &str, site: usize, client: &Client) {
        let world = &self.0;
        world.sites.lock().insert(cluster.to_owned(), site);
        world.follow(Slot::Node(site), Objects::all(client, kind::NODE).labelled(OWNER, &world.namespace));
        world.follow(Slot::Pod(site), Objects::within(client, kind::POD, &world.namespace));
        world.follow(Slot::Budget(site), Objects::within(client, kind::BUDGET, &world.namespace));
    }

    /// Changes how the machine with this name behaves.
    pub fn set(&self, machine: &str, change: impl FnOnce(&mut Behaviour)) {
        let mut behaviour = self.0.behaviour(machine);
        change(&mut behaviour);
        self.0.behaviours.lock().insert(machine.to_owned(), behaviour);
        self.0.wake_all();
    }

    /// Changes how all other machines behave.
    pub fn set_default(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.0.default_behaviour.lock());
        self.0.wake_all();
    }

    /// Stops for good, so that a benchmark has the servers to itself.
    pub fn stop(&self) {
        self.0.stopped.cancel();
    }

    /// What would have hurt a real host, such as two machines on it at once. Any left at the end fails the test.
    pub fn take_harm(&self) -> Vec<String> {
        std::mem::take(&mut self.0.harm.lock())
    }
}

pub(crate) fn node_name(namespace: &str, cluster: &str, host: &str) -> String {
    let host = host.trim_end_matches(":22").replace(".invalid", "");
    format!("{namespace}-{cluster}-{host}").to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
