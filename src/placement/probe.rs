//! The watches on one workload in one cluster: its Deployment, its HPA, and its pods that have no Node.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use k8s_openapi::{
    api::{apps::v1 as apps, autoscaling::v2 as autoscaling, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::Selector;

use super::{
    controller::{Mailbox, Message},
    observe::{Deployment, Hpa, Reading, is_unschedulable},
};
use crate::{
    api::{
        ClusterKey, ObjectKey,
        placement::{Health, Workload},
    },
    fleet::{Cache, Link, Namespaces, Session, Source, Subscriptions, Topic, Wire},
};

/// The probes of this replica. Placements that name one workload in one cluster share a probe.
pub(super) struct Probes {
    mailbox: Mailbox,
    open: HashMap<(ClusterKey, Workload), Probe>,
}

impl Probes {
    pub(super) fn new(mailbox: Mailbox) -> Self {
        Self { mailbox, open: HashMap::new() }
    }

    /// What a placement subscribes to, to keep the probe open and to hear of its changes.
    pub(super) fn topic(cluster: &ClusterKey, workload: &Workload) -> Topic {
        Topic::of((cluster, workload))
    }

    /// Nothing while the first answers are on their way.
    pub(super) fn read(&mut self, cluster: &ClusterKey, link: &Link, workload: &Workload) -> Option<Reading> {
        let key = (cluster.clone(), workload.clone());
        let Link::Up(session) = link else {
            self.open.remove(&key);
            return matches!(link, Link::Down(_)).then(|| Reading::failed(Health::Unreachable));
        };
        let open = || Probe::open(session, workload, Self::topic(cluster, workload), self.mailbox.clone());
        let probe = self.open.entry(key).or_insert_with(open);
        if !probe.site.session.ptr_eq(&Arc::downgrade(session)) {
            *probe = open();
        }
        probe.read(workload)
    }

    pub(super) fn close_unread(&mut self, subscriptions: &Subscriptions<ObjectKey>) {
        self.open.retain(|_, probe| subscriptions.readers(probe.site.topic).next().is_some());
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }
}

struct Probe {
    site: Site,
    deployment: Cache<Deployment>,
    hpa: Cache<Hpa>,
    /// Whether each waiting pod is unschedulable, and the Deployment's selector that they were found by.
    waiting: Option<(LabelSelector, Cache<bool>)>,
}

/// Where a probe watches, and whom it tells.
struct Site {
    session: Weak<Session>,
    client: kube::Client,
    namespace: Namespaces,
    topic: Topic,
    mailbox: Mailbox,
}

impl Site {
    fn watch<T: PartialEq + Send + Sync + 'static>(&self, source: Source, project: fn(&Wire) -> T) -> Cache<T> {
        let (mailbox, topic) = (self.mailbox.clone(), self.topic);
        source.within(&self.namespace).watch(project, move |_| mailbox.send(Message::Changed(topic)))
    }
}

impl Probe {
    fn open(session: &Arc<Session>, workload: &Workload, topic: Topic, mailbox: Mailbox) -> Self {
        let (client, namespace) = (&session.client, Namespaces([workload.namespace.clone()].into()));
        let site = Site { session: Arc::downgrade(session), client: client.clone(), namespace, topic, mailbox };
        let named = |source: Source, name: &str| source.fields(&format!("metadata.name={name}"));
        Self {
            deployment: site
                .watch(named(Source::of::<apps::Deployment>(client), &workload.deployment), Deployment::project),
            hpa: site
                .watch(named(Source::of::<autoscaling::HorizontalPodAutoscaler>(client), &workload.hpa), Hpa::project),
            waiting: None,
            site,
        }
    }

    fn read(&mut self, workload: &Workload) -> Option<Reading> {
        // Asked first, so that a list that comes in meanwhile cannot make what was read before it count as absent.
        let listed = self.deployment.is_listed() && self.hpa.is_listed();
        let deployment = self.deployment.get(&ObjectKey::new(&workload.namespace, &workload.deployment));
        let hpa = self.hpa.get(&ObjectKey::new(&workload.namespace, &workload.hpa));
        self.follow_pods(deployment.as_ref().map(|deployment| &deployment.selector));
        let waiting = self.waiting.as_ref().map(|(_, pods)| pods);
        let failure = self.deployment.failure().or_else(|| self.hpa.failure()).or_else(|| waiting?.failure());
        if let Some(error) = failure {
            return Some(Reading::failed(if error.is_passing() { Health::Unreachable } else { Health::Forbidden }));
        }
        (listed && waiting.is_none_or(Cache::is_listed)).then(|| {
            let unschedulable = waiting.is_some_and(|pods| pods.all().iter().any(|pod| pod.body));
            Reading::of(deployment.as_ref().map(|it| &it.body), hpa.as_ref().map(|it| &it.body), unschedulable)
        })
    }

    fn follow_pods(&mut self, selector: Option<&LabelSelector>) {
        if self.waiting.as_ref().map(|(selector, _)| selector) != selector {
            self.waiting = selector.and_then(|selector| {
                let pods =
                    Source::of::<core::Pod>(&self.site.client).labels(Selector::try_from(selector.clone()).ok()?);
                Some((selector.clone(), self.site.watch(pods.fields("spec.nodeName="), is_unschedulable)))
            });
        }
    }
}
