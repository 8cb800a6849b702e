//! The stored form of the election's records. Replicas of different releases read each other's, so it only ever grows.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ObjectMeta};

use super::{
    election::LEASE,
    record::{Claim, Member, Name, Record, Slot, Version},
};
use crate::api::names::lease::{BEAT, COUNT, KIND, SHARDS, WANTED};

const MEMBER_PREFIX: &str = "rota-member-";
const SHARD_PREFIX: &str = "rota-shard-";

pub(super) fn encode_name(name: &Name) -> String {
    match name {
        Name::Member(identity) => format!("{MEMBER_PREFIX}{identity}"),
        Name::Shard(Slot { count, shard }) => format!("{SHARD_PREFIX}{shard}-of-{count}"),
    }
}

/// `None` for a Lease that is not the election's.
pub(super) fn decode_name(lease: &Lease) -> Option<Name> {
    let text = lease.metadata.name.as_deref()?;
    if let Some(identity) = text.strip_prefix(MEMBER_PREFIX) {
        return Some(Name::Member(identity.into()));
    }
    let (shard, count) = text.strip_prefix(SHARD_PREFIX)?.split_once("-of-")?;
    let slot = Slot { count: count.parse().ok()?, shard: shard.parse().ok()? };
    Some(Name::Shard(slot)).filter(|name| slot.count.contains(slot.shard) && encode_name(name) == text)
}

/// The times are for people to read. The election never does.
pub(super) fn encode(record: &Record, replacing: Option<&Version>, now: Timestamp) -> Lease {
    let mut annotations = BTreeMap::new();
    let mut note = |key: &str, value: &dyn ToString| annotations.insert(key.to_owned(), value.to_string());
    let mut spec = LeaseSpec::default();
    let kind = match record {
        Record::Member(member) => {
            note(BEAT, &member.beat);
            note(SHARDS, &member.shards);
            note(WANTED, &member.wanted);
            if let Some(count) = member.count {
                note(COUNT, &count);
            }
            if !member.void {
                spec.holder_identity = Some(member.identity.to_string());
                spec.lease_duration_seconds = Some((LEASE.0 / 1000) as i32);
                spec.renew_time = Some(MicroTime(now));
            }
            "member"
        }
        Record::Shard(_, claim) => {
            if let Some(claim) = claim {
                note(BEAT, &claim.since);
                spec.holder_identity = Some(claim.holder.to_string());
                spec.acquire_time = Some(MicroTime(now));
            }
            "shard"
        }
    };
    let metadata = ObjectMeta {
        name: Some(encode_name(&record.name())),
        uid: replacing.map(|version| version.uid.to_string()),
        resource_version: replacing.map(|version| version.revision.to_string()),
        labels: Some([(KIND.to_owned(), kind.to_owned())].into()),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    Lease { metadata, spec: Some(spec) }
}

/// `None` for a Lease that is not the election's, and for a member's that someone has edited out of shape.
pub(super) fn decode(lease: &Lease) -> Option<(Record, Version)> {
    let note = |key| lease.annotations().get(key);
    let beat = note(BEAT).and_then(|beat| beat.parse().ok());
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).filter(|name| !name.is_empty());
    let record = match decode_name(lease)? {
        Name::Shard(slot) => {
            Record::Shard(slot, holder.zip(beat).map(|(holder, since)| Claim { holder: holder.into(), since }))
        }
        Name::Member(identity) => {
            let member = Member {
                beat: beat?,
                count: note(COUNT).map(|count| count.parse()).transpose().ok()?,
                wanted: note(WANTED)?.parse().ok()?,
                shards: note(SHARDS)?.parse().ok()?,
                void: holder.is_none(),
                identity,
            };
            // Clearing the holder by hand must not pass for voiding, which tells others not to wait.
            let sound = holder.map_or(member.shards.is_empty(), |holder| holder == member.identity.as_str());
            sound.then_some(Record::Member(member))?
        }
    };
    Some((record, version(lease)?))
}

pub(super) fn version(lease: &Lease) -> Option<Version> {
    let metadata = &lease.metadata;
    Some(Version { uid: metadata.uid.as_deref()?.into(), revision: metadata.resource_version.as_deref()?.into() })
}
