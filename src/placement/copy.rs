//! A copy of the list in an annotation, for when a placement is made anew without its status.
//!
//! `clusterctl move` and most restores do that. Starting again from one cluster would have consumers delete the
//! workload from all the others.

use jiff::Timestamp;

use crate::api::{
    ClusterKey,
    condition::whole_seconds,
    placement::{PlacedCluster, PlacementStatus, State},
    syntax::object_name,
};

/// `namespace/name` entries, between commas.
pub(super) const ANNOTATION: &str = "rota.dev/listed";

pub(super) fn of(status: &PlacementStatus, home: &str) -> String {
    status.clusters.iter().map(|entry| entry.key(home).to_string()).collect::<Vec<_>>().join(",")
}

/// The status to start from, if nothing has been decided yet. A copy opens no cluster that is not `open` already.
pub(super) fn restore(
    copy: &str,
    status: &PlacementStatus,
    open: impl Fn(&ClusterKey) -> bool,
    now: Timestamp,
) -> Option<PlacementStatus> {
    if !status.clusters.is_empty() || !status.conditions.is_empty() {
        return None;
    }
    let mut seen = std::collections::HashSet::new();
    let names = copy.split(',').filter_map(|entry| entry.split_once('/')).filter(|entry| seen.insert(*entry));
    let usable = names.filter(|(namespace, name)| object_name(name).is_ok() && open(&ClusterKey::new(namespace, name)));
    let entry = |(namespace, name): (&str, &str)| PlacedCluster {
        name: name.to_owned(),
        namespace: Some(namespace.to_owned()),
        state: State::Active,
        reason: Some("Restored".to_owned()),
        last_transition_time: whole_seconds(now),
    };
    let clusters: Vec<_> = usable.map(entry).collect();
    (!clusters.is_empty()).then(|| PlacementStatus { clusters, ..status.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_restores_only_open_clusters_and_only_an_undecided_list() {
        let (now, open) = (Timestamp::UNIX_EPOCH, |cluster: &ClusterKey| cluster.namespace() == "a");
        let restored = restore("a/east,b/north,a/west,a/east,junk", &PlacementStatus::default(), open, now).unwrap();
        assert_eq!(of(&restored, "a"), "a/east,a/west");
        assert_eq!(restore("a/south", &restored, open, now), None);
    }
}
