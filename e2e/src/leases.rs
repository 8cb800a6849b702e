//! The Leases through which a test's replicas share the shards out. docs/sharding.md gives their format.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::json;

use crate::{Cluster, Object, Objects, Replica, Test, kind};

const SHARDS: &str = "rota.dev/shards";

/// The shards that each replica holds, by its name.
pub type Shares = BTreeMap<String, Vec<u16>>;

/// The name of the replica that a Lease is held by.
pub fn holder(lease: &Object) -> Option<&str> {
    Some(lease.text("/spec/holderIdentity").rsplit_once('-')?.0)
}

fn is_member(lease: &Object) -> bool {
    lease.label("rota.dev/lease") == Some("member")
}

/// `None` unless the Leases are one for each of `replicas` and one for each shard, and agree on even shares.
fn settled(leases: &[&Object], count: u16, replicas: &[&Replica]) -> Option<Shares> {
    let mut shares = Shares::new();
    for member in leases.iter().filter(|lease| is_member(lease)) {
        let shards: Vec<u16> = member.annotation(SHARDS)?.split_terminator(',').flat_map(str::parse).collect();
        for shard in &shards {
            let lease = leases.iter().find(|lease| lease.name() == format!("rota-shard-{shard}-of-{count}"))?;
            (lease["spec"]["holderIdentity"] == member["spec"]["holderIdentity"]).then_some(())?;
        }
        shares.insert(holder(member)?.to_owned(), shards);
    }
    let (count, sizes) = (usize::from(count), || shares.values().map(Vec::len));
    let complete = leases.len() == count + replicas.len() && replicas.iter().all(|it| shares.contains_key(&it.name));
    (complete && sizes().sum::<usize>() == count && sizes().max()? - sizes().min()? <= 1).then_some(shares)
}

impl Test {
    pub fn leases(&self) -> Objects {
        self.objects(kind::LEASE)
    }

    /// Waits until just these replicas hold all of `count` shards, evenly, and no other Lease is left.
    pub async fn wait_shares(&self, count: u16, replicas: &[&Replica]) -> Shares {
        let leases = self.leases();
        let leases = leases.wait_all("to be shared out", |leases| settled(leases, count, replicas).is_some()).await;
        settled(&leases.iter().collect::<Vec<_>>(), count, replicas).expect("the wait ended on it")
    }

    /// The shard that a cluster's WorkloadCluster shows.
    pub async fn shard_of(&self, cluster: &Cluster) -> u16 {
        let shard = |record: &Object| record["status"]["shard"].as_u64().and_then(|shard| shard.try_into().ok());
        let record = self.workload_clusters().wait(&cluster.name, "to show its shard", |it| shard(it).is_some()).await;
        shard(&record).expect("the wait ended on it")
    }

    /// Adds clusters until each of `count` shards has one, and gives those in order of shard. A replica must be running.
    pub async fn cluster_per_shard(&self, count: u16) -> Vec<Cluster> {
        let mut found = BTreeMap::new();
        for number in 0.. {
            let cluster = self.cluster(&format!("c{number}")).await;
            found.entry(self.shard_of(&cluster).await).or_insert(cluster);
            if found.len() == usize::from(count) {
                break;
            }
        }
        found.into_values().collect()
    }

    /// Kills a replica and voids its Lease, as its successor would after waiting for it.
    pub async fn kill_and_void(&self, replica: &Replica) {
        replica.kill().await;
        let void = json!({"metadata": {"annotations": {SHARDS: ""}}, "spec": {"holderIdentity": null}});
        for lease in self.leases().list().await {
            if is_member(&lease) && holder(&lease) == Some(&replica.name) {
                self.leases().patch(lease.name(), void.clone()).await;
            }
        }
    }

    /// Writes the Leases that a clean stop leaves, which spares the first replica its wait of one Lease period.
    pub(crate) async fn free_shards(&self, count: u16) {
        let (leases, wanted) = (self.leases(), count.to_string());
        let annotations = json!({
            "rota.dev/beat": "1", SHARDS: "", "rota.dev/shard-count": wanted, "rota.dev/wanted-shard-count": wanted,
        });
        let shard = |shard| {
            let metadata =
                json!({"name": format!("rota-shard-{shard}-of-{count}"), "annotations": {"rota.dev/beat": "1"}});
            leases.create(json!({"metadata": metadata, "spec": {"holderIdentity": "stopped-0"}}))
        };
        join_all((0..count).map(shard)).await;
        leases.create(json!({"metadata": {"name": "rota-member-stopped-0", "annotations": annotations}})).await;
    }
}
