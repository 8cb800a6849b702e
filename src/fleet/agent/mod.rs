//! Has the node agent installed in a cluster while a machine there calls for it, and follows its pods.

mod manifests;

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
};

use k8s_openapi::api::core::v1 as core;
use kube::core::Expression;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Cache, Cluster, FleetNotice, Installed, Manifest, Namespaces, Notice, Session, Source, Uid, Wire, installed_name,
};
use crate::api::{
    ClusterKey, names,
    workload_cluster::{AgentStatus, WorkloadClusterSpec},
};

/// The name of the agent's objects in a cluster, and the value of the [`names::AGENT`] label that draws it to a Node.
pub fn agent_name(cluster: &ClusterKey) -> String {
    installed_name("rota-agent", cluster)
}

/// The agent on one Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Agent {
    #[default]
    Unknown,
    NotInstalled(String),
    NoPod,
    /// With the kubelet's one word for why, if it gives one.
    NotReady(Option<String>),
    Ready,
}

#[derive(Clone, PartialEq)]
struct Pod {
    node: String,
    state: Agent,
}

impl Pod {
    fn project(wire: &Wire) -> Self {
        let (spec, status): (Value, Value) = (wire.spec(), wire.status());
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let ready = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
        let waiting = status["containerStatuses"][0]["state"]["waiting"]["reason"].as_str();
        let waiting = waiting.filter(|word| word.len() <= 64 && word.bytes().all(|byte| byte.is_ascii_alphabetic()));
        Self {
            node: spec["nodeName"].as_str().unwrap_or_default().into(),
            state: if ready { Agent::Ready } else { Agent::NotReady(waiting.map(str::to_owned)) },
        }
    }
}

/// The agent's pods, watched over one session.
pub(super) struct Pods {
    session: Arc<Session>,
    namespace: String,
    cache: Cache<Pod>,
    by_node: Arc<Mutex<HashMap<String, BTreeMap<Uid, Agent>>>>,
}

impl Cluster {
    pub fn agent_on(&self, node: &str) -> Agent {
        let pods = self.agent_pods.lock().clone().filter(|pods| pods.cache.is_listed());
        let seen = pods.map(|pods| {
            let by_node = pods.by_node.lock();
            let states = by_node.get(node).into_iter().flat_map(BTreeMap::values);
            states.max_by_key(|state| **state == Agent::Ready).cloned().unwrap_or(Agent::NoPod)
        });
        match (seen, self.installed()) {
            (None | Some(Agent::NoPod), Installed::Failed(why)) => Agent::NotInstalled(why),
            (seen, _) => seen.unwrap_or_default(),
        }
    }

    pub(super) fn agent_status(&self, spec: &WorkloadClusterSpec, last: Option<&AgentStatus>) -> Option<AgentStatus> {
        let pods = self.agent_pods.lock().clone().filter(|pods| pods.cache.is_listed());
        let mut status = match self.installed() {
            _ if !self.needs().agent => return None,
            Installed::Applied => AgentStatus {
                namespace: spec.agent_namespace().into(),
                name: agent_name(&self.key),
                image: manifests::image(&self.shared.settings.agent_image, spec),
                deployed_generation: spec.redeploy_agent_generation.unwrap_or_default(),
                ..last.cloned().unwrap_or_default()
            },
            _ => last?.clone(),
        };
        if let Some(pods) = pods.map(|pods| pods.cache.all()) {
            (status.pods, status.ready) = (pods.len(), pods.iter().filter(|pod| pod.state == Agent::Ready).count());
        }
        Some(status)
    }

    pub(super) async fn keep_agent(&self) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        let mut stated = None;
        loop {
            if let (Some(needs), Some(record)) = (self.settled_needs(), self.record()) {
                let spec = needs.agent.then_some(&record.spec);
                if stated.as_ref().map(Option::as_ref) != Some(spec) {
                    stated = Some(spec.cloned());
                    self.want(spec.map(|spec| self.agent_manifests(spec)).unwrap_or_default());
                }
                self.follow_pods(spec.map(WorkloadClusterSpec::agent_namespace));
            }
            drop(pokes.changed().await);
        }
    }

    fn agent_manifests(&self, spec: &WorkloadClusterSpec) -> Vec<Manifest> {
        let image = manifests::image(&self.shared.settings.agent_image, spec);
        manifests::all(&agent_name(&self.key), spec, &image)
    }

    fn follow_pods(&self, namespace: Option<&str>) {
        let link = self.link();
        let wanted = link.session().zip(namespace);
        let current = self.agent_pods.lock().clone().filter(|pods| {
            wanted
                .is_some_and(|(session, namespace)| Arc::ptr_eq(session, &pods.session) && namespace == pods.namespace)
        });
        let next = current.or_else(|| wanted.map(|(session, namespace)| Arc::new(self.watch_pods(session, namespace))));
        *self.agent_pods.lock() = next;
    }

    fn watch_pods(&self, session: &Arc<Session>, namespace: &str) -> Pods {
        let by_node = Arc::<Mutex<HashMap<String, BTreeMap<Uid, Agent>>>>::default();
        let (index, shared, cluster) = (by_node.clone(), self.shared.clone(), self.key.clone());
        let source = Source::of::<core::Pod>(&session.client).within(&Namespaces([namespace.into()].into()));
        let source = source.labels(Expression::Equal(names::AGENT.into(), agent_name(&self.key)));
        let cache = source.watch(Pod::project, move |notice| {
            shared.review(&cluster);
            let Notice::Changed(change) = notice else {
                return shared.listeners.tell(&FleetNotice::Installed(cluster.clone()));
            };
            let mut index = index.lock();
            if let Some(pod) = &change.before
                && index.get_mut(&pod.node).is_some_and(|pods| pods.remove(&pod.uid).is_some() && pods.is_empty())
            {
                index.remove(&pod.node);
            }
            if let Some(pod) = &change.after {
                index.entry(pod.node.clone()).or_default().insert(pod.uid.clone(), pod.state.clone());
            }
            drop(index);
            for pod in change.before.iter().chain(&change.after) {
                shared.listeners.tell(&FleetNotice::Node(cluster.clone(), pod.node.as_str().into()));
            }
        });
        Pods { session: session.clone(), namespace: namespace.into(), cache, by_node }
    }
}
