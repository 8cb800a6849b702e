//! Carries out the steps in a workload cluster.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1 as core};
use serde_json::{Value, json};

use super::{
    drain::{Answer, Pods},
    message::{Job, Mailbox, Message, PodWatch},
    pod::{Pod, Role},
    step::{Failure, NodeStep, Outcome},
};
use crate::{
    api::names,
    fleet::{AgentOrders, Deletion, Node, Object, Objects, RequestError, Session, Source},
};

/// How many of one Node's pods are asked to go at a time.
const EVICTIONS_AT_ONCE: usize = 4;
const KILLS_AT_ONCE: usize = 16;

pub struct NodeAct {
    pub session: Arc<Session>,
    pub job: Job,
    pub mailbox: Mailbox,
}

impl NodeAct {
    pub async fn carry_out(&self, step: NodeStep) -> (Result<Outcome, Failure>, Option<PodWatch>) {
        let (nodes, cache) = (Objects::of::<core::Node>(&self.session.client, ""), self.session.nodes.as_ref());
        let update = async |node: Arc<Object<Node>>, patch| {
            let reply = nodes.patch(&node, patch).await;
            cache.map_or(Ok(()), |cache| cache.written(&node, reply)).map(|()| Outcome::Done)
        };
        let mut watch = None;
        let (doing, result) = match step {
            NodeStep::Shape { node, cordon, taints } => {
                ("updating the Node", update(node, shape(cordon, taints)).await)
            }
            NodeStep::Instruct(node, orders) => ("instructing the agent", update(node, instruct(&orders)).await),
            NodeStep::ConfirmLeftover(node) => {
                let listed = nodes.is_listed(&node).await;
                if let (Ok(false), Some(cache)) = (&listed, cache) {
                    cache.forget(&node);
                }
                ("reading the Node", listed.map(|_| Outcome::LeftoverConfirmed(node.uid.clone())))
            }
            NodeStep::DeleteLeftover(node) => {
                let reply = nodes.delete(&node, Deletion::Plain).await;
                let result = reply.map(|lingering| cache.map(|cache| cache.deleted(&node, lingering)));
                ("deleting the Node that was left behind", result.map(|_| Outcome::LeftoverDeleted))
            }
            NodeStep::WatchPods(node) => {
                let result = self.watch_pods(node).await.map(|pods| watch = Some(pods));
                ("listing the Node's pods", result.map(|()| Outcome::Done))
            }
            NodeStep::Evict(pods) => ("evicting", self.ask_all(pods, Answer::Evicted, EVICTIONS_AT_ONCE).await),
            NodeStep::Kill(pods) => ("deleting pods", self.ask_all(pods, Answer::Killed, KILLS_AT_ONCE).await),
        };
        (result.map_err(|error| Failure::Workload { doing, error }), watch)
    }

    async fn watch_pods(&self, node: String) -> Result<PodWatch, RequestError> {
        let (mailbox, job) = (self.mailbox.clone(), self.job.clone());
        // A pod that a lagging list misses is still drained by Cluster API, which checks for itself.
        let source =
            Source::of::<core::Pod>(&self.session.client).fields(&format!("spec.nodeName={node}")).quick_start();
        let pods = source.watch(Pod::project, move |_| mailbox.send(Message::Wake(job.clone())));
        tokio::select! {
            () = pods.listed() => {}
            error = pods.failed() => return Err(error),
        }
        Ok(PodWatch { node, session: self.session.clone(), pods })
    }

    async fn ask_all(&self, pods: Pods, wanted: Answer, at_once: usize) -> Result<Outcome, RequestError> {
        let wanted = &wanted;
        let asks = pods.into_iter().map(|pod| async move { (pod.uid.clone(), self.ask(&pod, wanted).await) });
        let mut replies = futures::stream::iter(asks.collect::<Vec<_>>()).buffer_unordered(at_once);
        let mut answers = Vec::new();
        while let Some((pod, reply)) = replies.next().await {
            answers.push(match reply {
                Ok(answer) => (pod, answer),
                // The pod is gone, or its name is now a successor's.
                Err(RequestError::NotFound | RequestError::Conflict) => (pod, wanted.clone()),
                Err(error @ (RequestError::Fenced | RequestError::Transport(_))) => return Err(error),
                Err(RequestError::Budget) => (pod, Answer::Refused("disruption budget".into())),
                Err(error) if error.code() == Some(http::StatusCode::INTERNAL_SERVER_ERROR) => {
                    (pod, Answer::Refused(format!("{error}; do two disruption budgets match it?")))
                }
                Err(error) => (pod, Answer::Refused(error.to_string())),
            });
        }
        Ok(Outcome::Answers(answers))
    }

    async fn ask(&self, pod: &Object<Pod>, wanted: &Answer) -> Result<Answer, RequestError> {
        let (client, namespace) = (&self.session.client, &pod.key.namespace);
        if let Role::Daemon(name) = &pod.role
            && Objects::of::<DaemonSet>(client, namespace).get(name).await?.is_some()
        {
            return Ok(Answer::Stays);
        }
        let pods = Objects::of::<core::Pod>(client, namespace);
        match wanted {
            Answer::Killed => drop(pods.delete(pod, Deletion::Grace(1)).await?),
            _ => pods.evict(pod).await?,
        }
        Ok(wanted.clone())
    }
}

/// A dismissed agent's scan is forgotten, so that the next one has to make its own.
fn instruct(orders: &AgentOrders) -> Value {
    let annotations = match &orders.patterns[..] {
        [] => json!({names::KILL_IF_COMMANDS: null, names::AGENT_SCANNED_AT: null}),
        patterns => json!({names::KILL_IF_COMMANDS: json!(patterns).to_string()}),
    };
    json!({"metadata": {"labels": {names::AGENT: orders.agent}, "annotations": annotations}})
}

/// Any patch replaces the taints whole, so the list and our record of it go together, with the resourceVersion.
fn shape(cordon: Option<bool>, taints: super::taints::Change) -> Value {
    let mut patch = json!({});
    if let Some(cordon) = cordon {
        patch["spec"]["unschedulable"] = cordon.into();
        patch["metadata"]["annotations"][names::CORDONED] = json!(cordon.then_some("true"));
    }
    if let Some((taints, record)) = taints {
        patch["spec"]["taints"] = json!(taints);
        patch["metadata"]["annotations"][names::APPLIED_TAINTS] =
            json!((!record.is_empty()).then(|| json!(record).to_string()));
    }
    patch
}
