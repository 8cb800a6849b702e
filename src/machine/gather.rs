//! Reads the caches into the [`Facts`] about one machine, and notes what was read.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    agent,
    capi::ClusterState,
    entry::Entry,
    facts::{Facts, Host, Reach},
    ledger::Ledger,
    memo::Lookup,
    message::Subject,
    references::References,
    scheduled::Scheduled,
    shard::Desk,
    strays::Strays,
};
use crate::{
    api::{ClusterKey, host::PastNode},
    fleet::{Cache, Fleet, Link, Node, Object, Session, Topic},
};

/// The caches that all a replica's shards share.
pub struct World {
    pub fleet: Fleet,
    pub references: References,
    pub capi_clusters: Cache<ClusterState>,
    pub join_timeout: SignedDuration,
}

pub struct Gathered {
    pub facts: Facts,
    pub session: Option<Arc<Session>>,
    pub topics: Vec<Topic>,
}

/// What is particular to the shard that is deciding.
pub struct Local<'a> {
    pub desk: &'a Desk,
    pub strays: &'a Strays,
    pub ledgers: &'a std::collections::HashMap<ClusterKey, Ledger>,
}

impl World {
    pub fn gather(
        &mut self,
        local: &Local<'_>,
        object: Arc<Object<Scheduled>>,
        entry: &Entry,
        now: Timestamp,
    ) -> Gathered {
        let (desk, key) = (local.desk, &object.key);
        let mut topics = vec![Topic::of(Subject::Holder(key)), Topic::of(Subject::Host(&object.host))];
        let machine = desk.machines.get(key).filter(|machine| machine.owner.as_ref() == Some(&object.uid));
        let host = desk.hosts.cache.get(&object.host);
        let mut hosts = desk.hosts.naming(key);
        hosts.retain(|other| other.key != object.host);
        hosts.splice(..0, host.clone());
        let held = hosts.iter().find(|host| host.loan.as_ref().is_some_and(|loan| loan.holder == *key.name)).cloned();

        let cluster = match (&machine, &entry.memo.lookup, held.as_ref().and_then(|host| host.loan.as_ref())) {
            (Some(machine), ..) => machine.cluster.clone(),
            (None, Lookup::Elsewhere(cluster), _) => cluster.clone(),
            (None, _, Some(loan)) => ClusterKey(key.sibling(&loan.cluster)),
            (None, _, None) => object.cluster.clone(),
        };
        topics.push(Topic::of(Subject::Cluster(&cluster.0)));
        let (record, supervised) = (self.fleet.record(&cluster), self.fleet.cluster(&cluster));
        let (reach, session) = match supervised.as_ref().map(|cluster| cluster.link()) {
            Some(Link::Up(session)) if session.nodes.is_some() => (Reach::Up, Some(session)),
            Some(Link::Down(outage)) => (Reach::Down(outage), None),
            _ => (Reach::Connecting, None),
        };
        let mut read_node = |name: &str| {
            topics.push(Topic::of(Subject::Node(&cluster, name)));
            session.as_ref()?.nodes.as_ref()?.get(&crate::api::ObjectKey::new("", name))
        };
        let node_name = machine.as_ref().and_then(|machine| machine.node.as_deref());
        let node = node_name.and_then(&mut read_node);
        let past: Vec<_> = hosts.iter().filter_map(|host| Some((host, past_node(host, &object, &cluster)?))).collect();
        let mut leftovers = past.iter().filter(|_| machine.is_none());
        let leftover =
            leftovers.find_map(|(host, past)| read_node(&past.name).filter(|node| is_same(node, past, host)));
        let pods = entry.pods.as_ref().filter(|watch| {
            let current = session.as_ref().is_some_and(|session| Arc::ptr_eq(session, &watch.session));
            current && Some(&*watch.node) == node_name && watch.pods.failure().is_none()
        });

        let guarded = supervised.as_ref().filter(|_| !agent::patterns(&object).is_empty());
        topics.extend(guarded.map(|_| Topic::of(Subject::Installed(&cluster))));
        let agent = guarded.map(|cluster| cluster.agent_on(node_name.unwrap_or_default())).unwrap_or_default();

        let ledger = local.ledgers.get(&cluster);
        let limit = record.as_ref().and_then(|record| record.spec.max_machines);
        let turn = ledger.is_none_or(|ledger| ledger.has_turn(&key.name));
        let is_past = |host: &&Host| {
            host.nodes.iter().any(|node| node.holder == *key.name) || host.loan.is_none() && host.nodes.is_empty()
        };
        let names_secret = object.spec.as_ref().is_some_and(|spec| spec.kubeconfig_secret_ref.is_some());
        let facts = Facts {
            now,
            shard: desk.shard,
            home: desk.count.shard_of(&cluster),
            due: self.references.due(&object, now, &mut topics),
            past_hosts: hosts.iter().filter(is_past).cloned().collect(),
            deleted_host: desk.hosts.deleted_in_use(&object.host).filter(|_| host.is_none()),
            host_unchecked: local.strays.name_host(&object.host, key),
            capi: self.capi_clusters.get(&cluster.0).map_or(ClusterState::Missing, |state| state.body),
            paused: record.is_some_and(|record| record.spec.paused),
            limited: limit.is_some(),
            room: ledger.map_or(limit != Some(0), |ledger| ledger.has_room(&key.name, object.priority(), limit)),
            turn,
            join_timeout: self.join_timeout,
            secret: supervised.filter(|_| names_secret).map(|cluster| cluster.secret()),
            pods: pods.map(|watch| watch.pods.all()),
            had_node: !past.is_empty(),
            object: object.clone(),
            cluster,
            machine,
            host,
            held,
            reach,
            node,
            agent,
            leftover,
        };
        Gathered { facts, session, topics }
    }
}

/// The Node that `host` last was in `cluster`, unless another object is using the host there now.
fn past_node<'a>(host: &'a Host, object: &Object<Scheduled>, cluster: &ClusterKey) -> Option<&'a PastNode> {
    let name = &*object.key.name;
    let in_use = host.loan.as_ref().is_some_and(|loan| loan.holder != name && loan.cluster == cluster.name());
    let past = host.nodes.iter().find(|past| past.cluster == cluster.name());
    past.filter(|past| !in_use && (past.holder == name || host.key == object.host))
}

/// Whether a Node of the remembered name is that Node, or that Node come back, and not someone else's.
fn is_same(node: &Object<Node>, past: &PastNode, host: &Host) -> bool {
    let other_host = node.provider_id.as_ref().zip(past.provider_id.as_ref()).is_some_and(|(now, then)| now != then);
    !other_host
        && match &node.machine {
            Some(machine) => *machine == past.holder,
            // A host that the provider picked may have gone to another Machine, whose Node is not yet annotated.
            None => host.address.is_some() || past.name == past.holder || node.cordoned_by_us,
        }
}
