use std::{
    convert::Infallible,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures::FutureExt;
use http::{Method, Request};
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::{
    assign::{Candidate, assign},
    clock::Moment,
    record::{Claim, Member, Record, Slot, Version},
    *,
};
use crate::api::ClusterKey;

const FOR_EVER: Moment = Moment(u64::MAX);

fn count(count: u16) -> ShardCount {
    ShardCount::new(count).unwrap()
}

fn clusters() -> impl Iterator<Item = ClusterKey> {
    (0..3200).map(|n| ClusterKey::new("fleet", &format!("cluster-{n}")))
}

/// The figures come from the C library's xxh3 and the code in Lamping and Veach's paper.
#[test]
fn a_clusters_shard_is_the_same_in_every_release() {
    for (namespace, name, shards) in [
        ("default", "batch", [0, 2, 12, 76]),
        ("desk", "gpu-day", [0, 3, 22, 52]),
        ("desk", "gpu-night", [0, 2, 5, 32]),
        ("trading-floor-london", "a-cluster-with-quite-a-long-name", [0, 2, 26, 88]),
    ] {
        let cluster = ClusterKey::new(namespace, name);
        assert_eq!([1, 5, 32, 128].map(|n| count(n).shard_of(&cluster).get()), shards, "{cluster}");
    }
}

#[test]
fn clusters_spread_evenly_and_a_new_shard_takes_only_its_own() {
    let mut sizes = [0; 32];
    for cluster in clusters() {
        let (before, after) = (count(32).shard_of(&cluster), count(33).shard_of(&cluster));
        assert!(after == before || after.get() == 32);
        sizes[usize::from(before.get())] += 1;
    }
    assert!(sizes.iter().all(|size| (65..135).contains(size)), "{sizes:?}");
}

#[test]
fn numbers_out_of_range_are_refused() {
    for text in ["0", "129", "-1", "", "many", "1.5", "70000"] {
        assert_eq!(text.parse::<ShardCount>(), Err(InvalidShard::Count), "{text}");
    }
    assert_eq!("128".parse::<ShardId>(), Err(InvalidShard::Id));
    assert_eq!("1,,2".parse::<ShardSet>(), Err(InvalidShard::Id));
    assert_eq!(ShardCount::MAX.all().iter().collect::<Vec<_>>(), ShardCount::MAX.iter().collect::<Vec<_>>());
}

#[test]
fn any_host_name_makes_an_identity_that_can_name_a_lease() {
    assert_eq!(Identity::new("Build_Box.example.com", 0xbeef).as_str(), "build-box-example-com-0000beef");
    assert_eq!(Identity::new("", 1).as_str(), "00000001");
    assert_eq!(Identity::new(&"x".repeat(300), 1).as_str().len(), 63 + 9);
}

#[test]
fn shares_are_even_whatever_is_held_and_carrying_some_out_changes_none() {
    let mut rng = StdRng::seed_from_u64(0);
    for _ in 0..300 {
        let count = count(rng.random_range(1..=40));
        let identities: Vec<_> = (0..rng.random_range(1..=7)).map(|_| Identity::new("r", rng.random())).collect();
        let mut some = |of: ShardSet| of.iter().filter(|_| rng.random_bool(0.4)).collect::<ShardSet>();
        let candidates = identities.iter().map(|identity| {
            let listed = some(count.all());
            Candidate { identity, listed, held: some(listed) }
        });
        let mut candidates: Vec<_> = candidates.collect();

        let shares = assign(count, &candidates);
        let quota = usize::from(count.get()) / identities.len();
        assert!(shares.iter().all(|share| (quota..=quota + 1).contains(&share.len())));
        assert_eq!(shares.iter().map(|share| share.len()).sum::<usize>(), usize::from(count.get()));
        assert_eq!(shares.iter().fold(ShardSet::EMPTY, |all, &share| all | share), count.all());

        for (candidate, &share) in candidates.iter_mut().zip(&shares) {
            candidate.listed = (candidate.listed | some(share)) - some(candidate.listed - share);
            candidate.held = (candidate.held | some(share)) & candidate.listed;
        }
        assert_eq!(assign(count, &candidates), shares);
    }
}

fn stored(name: &str, kind: &str, annotations: Value, spec: Value) -> Lease {
    let metadata = json!({
        "name": name, "uid": "u", "resourceVersion": "9", "labels": {"rota.dev/lease": kind}, "annotations": annotations,
    });
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

const TIME: &str = "2027-01-04T09:00:00.000000Z";

fn stored_member(identity: &str, shards: &str) -> Lease {
    let annotations = json!({
        "rota.dev/beat": "7", "rota.dev/shards": shards, "rota.dev/shard-count": "4", "rota.dev/wanted-shard-count": "8",
    });
    let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": 6, "renewTime": TIME});
    stored(&format!("rota-member-{identity}"), "member", annotations, spec)
}

fn stored_shard(shard: u16, holder: &str) -> Lease {
    let spec = json!({"holderIdentity": holder, "acquireTime": TIME});
    stored(&format!("rota-shard-{shard}-of-4"), "shard", json!({"rota.dev/beat": "2"}), spec)
}

#[test]
fn the_stored_form_of_leases_is_pinned() {
    let shards = "0,3".parse().unwrap();
    let member =
        Member { identity: "a-1".into(), beat: 7, count: Some(count(4)), wanted: count(8), shards, void: false };
    let slot = Slot { count: count(4), shard: "3".parse().unwrap() };
    let void = Lease { spec: Some(Default::default()), ..stored_member("a-1", "") };
    let version = Version { uid: "u".into(), revision: "9".into() };
    for (record, form) in [
        (Record::Member(member.voided()), void),
        (Record::Member(member), stored_member("a-1", "0,3")),
        (Record::Shard(slot, Some(Claim { holder: "a-1".into(), since: 2 })), stored_shard(3, "a-1")),
        (Record::Shard(slot, None), stored("rota-shard-3-of-4", "shard", json!({}), json!({}))),
    ] {
        assert_eq!(lease::encode(&record, Some(&version), TIME.parse::<Timestamp>().unwrap()), form);
        assert_eq!(lease::decode(&form), Some((record, version.clone())));
    }
}

#[test]
fn foreign_and_mangled_leases_are_not_read() {
    let renamed = |name| stored(name, "shard", json!({}), json!({}));
    for lease in [
        renamed("kube-scheduler"),
        renamed("rota-shard-4-of-4"),
        renamed("rota-shard-01-of-4"),
        renamed("rota-member-a-1"),
        stored_member("a-1", "0,x"),
        Lease { spec: None, ..stored_member("a-1", "0,3") },
    ] {
        assert_eq!(lease::decode(&lease), None, "{lease:?}");
    }
}

#[test]
fn the_roster_counts_a_shard_as_held_when_both_leases_agree() {
    let roster = Roster::from_leases(&[
        stored_member("b-1", "1,2"),
        stored_member("a-1", "0"),
        stored_shard(0, "a-1"),
        stored_shard(1, "b-1"),
        stored_shard(2, "a-1"),
        stored_shard(3, "gone-1"),
    ]);
    let replicas: Vec<_> =
        roster.replicas.iter().map(|r| format!("{} {} {}", r.identity, r.shards, r.wanted)).collect();
    assert_eq!(replicas, ["a-1 0 8", "b-1 1 8"]);
    assert_eq!((roster.count, roster.vacant().to_string()), (Some(count(4)), "2,3".to_owned()));
    assert_eq!(roster.holder(ShardId::FIRST).unwrap().renewed, TIME.parse().ok());
}

fn request(method: Method) -> Request<()> {
    Request::builder().method(method).body(()).unwrap()
}

#[tokio::test]
async fn a_lapse_refuses_writes_until_the_next_renewal_and_never_reads() {
    let fence = Fence::new(Moment::now());
    let calls = Arc::new(AtomicUsize::new(0));
    let service = fence.layer(service_fn(|_| std::future::ready(Ok::<_, Infallible>(calls.fetch_add(1, SeqCst)))));
    for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
        assert!(service.clone().oneshot(request(method)).await.unwrap_err().is::<Fenced>());
    }
    assert_eq!(service.clone().oneshot(request(Method::GET)).await.unwrap(), 0);
    fence.extend(FOR_EVER);
    assert_eq!(service.clone().oneshot(request(Method::PUT)).await.unwrap(), 1);
    fence.close();
    assert!(service.oneshot(request(Method::PUT)).await.unwrap_err().is::<Fenced>());
}

#[tokio::test]
async fn a_write_that_waits_for_its_connection_past_a_lapse_is_never_sent() {
    let fence = Fence::new(FOR_EVER);
    let connected = Arc::new(Notify::new());
    let mut service = fence.layer(service_fn(|_| connected.clone().notified_owned().map(Ok::<_, Infallible>)));
    let mut write = service.call(request(Method::DELETE));
    assert!(futures::poll!(&mut write).is_pending());
    fence.extend(Moment::now());
    connected.notify_one();
    assert!(write.await.unwrap_err().is::<Fenced>());
}

#[tokio::test]
async fn a_handover_waits_for_a_write_in_flight_but_not_for_ever() {
    let fence = Fence::new(FOR_EVER);
    let mut service = fence.layer(service_fn(|_| pending::<Result<(), Infallible>>()));
    let write = service.call(request(Method::POST));
    fence.close();
    let began = std::time::Instant::now();
    fence.drain().await;
    assert!(began.elapsed().as_millis() >= 500);
    assert!(write.await.unwrap_err().is::<Fenced>());
}
