//! Works out a Node's taints from ours and everyone else's. Pure.

use k8s_openapi::api::core::v1 as core;

use crate::{
    api::taint::{Effect, Taint},
    fleet::{Node, TaintId},
};

/// A Node's whole list and our record of it, if either must change.
pub type Change = Option<(Vec<core::Taint>, Vec<TaintId>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tainting {
    pub change: Change,
    /// Ours that are on the Node now.
    pub applied: Vec<Taint>,
    /// Wanted, but someone else has a taint of that key and effect with another value.
    pub clashing: Vec<Taint>,
    /// Wanted, but put off until the next opening.
    pub deferred: Vec<Taint>,
}

/// `known` are the taints that we have ever wanted on this Node. A Node can forge our record but may not edit its
/// own taints, so the record alone never makes us remove one. An `adopted` Node gets no new `NoExecute` taint,
/// which would evict what runs there.
pub fn plan(node: &Node, wanted: &[Taint], known: &[TaintId], adopted: bool) -> Tainting {
    let is_wanted = |id: &TaintId| wanted.iter().any(|taint| identify(taint) == *id);
    let ours: Vec<_> = node.recorded_taints.iter().filter(|id| is_wanted(id) || known.contains(id)).collect();
    let mut taints = node.taints.clone();
    taints.retain(|taint| !ours.iter().any(|id| is(taint, id) && !is_wanted(id)));

    let (mut tainting, mut record) = (Tainting::default(), Vec::new());
    for taint in wanted {
        let id = identify(taint);
        let value = taint.value.clone().filter(|value| !value.is_empty());
        match (taints.iter_mut().find(|present| is(present, &id)), ours.contains(&&id)) {
            (Some(present), false) if present.value != value => tainting.clashing.push(taint.clone()),
            (Some(_), false) => {}
            (Some(present), true) => {
                tainting.applied.extend((present.value == value).then(|| taint.clone()));
                present.value = value;
                record.push(id);
            }
            (None, false) if adopted && taint.effect == Effect::NoExecute => tainting.deferred.push(taint.clone()),
            (None, _) => {
                taints.push(core::Taint {
                    key: id.key.clone(),
                    effect: id.effect.to_string(),
                    value,
                    time_added: None,
                });
                record.push(id);
            }
        }
    }
    let same_record = record.len() == node.recorded_taints.len() && record.iter().all(|id| ours.contains(&id));
    tainting.change = (taints != node.taints || !same_record).then_some((taints, record));
    tainting
}

pub fn identify(taint: &Taint) -> TaintId {
    TaintId { key: taint.key.clone(), effect: taint.effect }
}

fn is(taint: &core::Taint, id: &TaintId) -> bool {
    taint.key == id.key && taint.effect == id.effect.to_string()
}
