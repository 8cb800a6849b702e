use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::{
    api::taint::{Effect, Taint},
    machine::taints::{identify, plan},
};

fn taint(key: &str, value: &str, effect: Effect) -> Taint {
    Taint { key: key.into(), value: Some(value.into()), effect }
}

fn tainted(taints: &[Taint], recorded: &[Taint]) -> Arc<Object<Node>> {
    let record = json!(recorded.iter().map(identify).collect::<Vec<_>>()).to_string();
    node(&json!({"metadata": {"annotations": {"5spot.finos.org/applied-taints": record}}, "spec": {"taints": taints}}))
}

#[test]
fn a_clash_is_reported_and_the_other_taints_still_go_on() {
    let wanted = [taint("team", "ours", Effect::NoSchedule), taint("batch", "yes", Effect::NoSchedule)];
    let tainting = plan(&tainted(&[taint("team", "theirs", Effect::NoSchedule)], &[]), &wanted, &[], false);
    assert_eq!(tainting.clashing, wanted[..1]);
    let (taints, record) = tainting.change.unwrap();
    assert_eq!(taints.iter().flat_map(|taint| &taint.value).collect::<Vec<_>>(), ["theirs", "yes"]);
    assert_eq!(record, [identify(&wanted[1])]);
}

#[test]
fn a_forged_record_removes_nobodys_taint() {
    let quarantine = [taint("quarantine", "yes", Effect::NoExecute)];
    let (taints, record) = plan(&tainted(&quarantine, &quarantine), &[], &[], false).change.unwrap();
    assert_eq!((taints.len(), record.len()), (1, 0));
}

#[test]
fn a_taint_that_is_dropped_while_its_write_is_in_flight_is_still_removed() {
    let brief = [taint("brief", "yes", Effect::NoSchedule)];
    let mut scene = Scene::running(json!({"spec": {"nodeTaints": brief}}));
    scene.plan("10:00:00");
    scene.edit(json!({}));
    scene.plan("10:00:00");
    scene.facts.node = Some(tainted(&brief, &brief));
    assert_eq!(scene.plan("10:00:00").tainting.unwrap().change, Some((vec![], vec![])));
}

#[test]
fn an_adopted_node_gets_no_new_taint_that_would_evict() {
    let wanted = [taint("ml", "yes", Effect::NoExecute)];
    assert_eq!(plan(&tainted(&[], &[]), &wanted, &[], true).deferred, wanted);
    assert!(plan(&tainted(&[], &wanted), &wanted, &[], true).change.is_some(), "one that it had is put back");
}

#[test]
fn one_write_settles_the_taints_and_keeps_every_foreign_one() {
    for seed in 0..500 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut some = || -> Vec<Taint> {
            let draw = |key| ["", "x", "y"].get(random.random_range(0..5)).map(|v| taint(key, v, Effect::NoSchedule));
            ["a", "b", "c", "d"].into_iter().filter_map(draw).collect()
        };
        let (present, ours, wanted) = (some(), some(), some());
        let known: Vec<_> = ours.iter().map(identify).collect();
        let mut node = tainted(&present, &ours).body.clone();
        let mut foreign = node.taints.clone();
        foreign.retain(|taint| !ours.iter().any(|own| own.key == taint.key));
        if let Some((taints, record)) = plan(&node, &wanted, &known, false).change {
            (node.taints, node.recorded_taints) = (taints, record);
        }
        assert_eq!(plan(&node, &wanted, &known, false).change, None, "seed {seed}");
        assert!(foreign.iter().all(|taint| node.taints.contains(taint)), "seed {seed}");
        let expected = |key: &String| wanted.iter().any(|t| t.key == *key) || foreign.iter().any(|t| t.key == *key);
        assert!(node.taints.iter().all(|taint| expected(&taint.key)), "seed {seed}");
        assert!(wanted.iter().all(|want| node.taints.iter().any(|taint| taint.key == want.key)), "seed {seed}");
    }
}
