use super::*;
use crate::machine::drain::{Answer, Attempts, Progress};

fn names(progress: &Progress) -> Vec<&str> {
    progress.evict.iter().map(|pod| &*pod.key.name).collect()
}

#[test]
fn each_sort_of_pod_is_evicted_awaited_or_left() {
    let label = |value| json!({"metadata": {"labels": {"cluster.x-k8s.io/drain": value}}});
    let cases = [
        (json!({}), true, false),
        (json!({"spec": {"restartPolicy": "OnFailure"}}), false, false),
        (json!({"metadata": {"deletionTimestamp": at("17:00:00")}}), false, false),
        (label("wait-completed"), false, false),
        (label("skip"), false, true),
        (json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}), false, true),
        (json!({"status": {"phase": "Succeeded"}}), false, true),
    ];
    for (patch, evicted, empty) in cases {
        let progress = Attempts::default().drain(&vec![pod("p", &patch)], true, false, at("17:00:00"));
        assert_eq!((!progress.evict.is_empty(), progress.empty), (evicted, empty), "{patch}");
    }
}

#[test]
fn a_replacement_that_tolerates_the_cordon_is_not_chased_but_a_straggler_is_evicted() {
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    let (mut attempts, now) = (Attempts::default(), at("17:00:00"));
    assert_eq!(names(&attempts.drain(&vec![pod("first", &tolerant)], true, false, now)), ["first"]);
    let later = vec![pod("replacement", &tolerant), pod("straggler", &json!({}))];
    assert_eq!(names(&attempts.drain(&later, true, false, now)), ["straggler"]);
}

#[test]
fn on_a_dead_node_each_pod_is_evicted_once_and_none_is_waited_for() {
    let (mut attempts, now) = (Attempts::default(), at("17:00:00"));
    let pods = vec![pod("job", &json!({"spec": {"restartPolicy": "Never"}}))];
    assert_eq!(names(&attempts.drain(&pods, true, true, now)), ["job"]);
    attempts.record("job".into(), Answer::Evicted, now);
    assert!(attempts.drain(&pods, true, true, now).empty);
}

#[test]
fn a_refused_eviction_is_tried_again_after_a_pause() {
    let (mut attempts, now, pods) = (Attempts::default(), at("17:00:00"), vec![pod("db", &json!({}))]);
    attempts.record("db".into(), Answer::Refused("disruption budget".into()), now);
    let waiting = attempts.drain(&pods, true, false, now);
    assert!(waiting.evict.is_empty());
    assert_eq!(names(&attempts.drain(&pods, true, false, waiting.again_at.unwrap())), ["db"]);
}

#[test]
fn an_emergency_shortens_a_long_grace_period_and_repeats_nothing() {
    let terminating = |seconds| json!({"metadata": {"deletionGracePeriodSeconds": seconds}});
    let pods = vec![pod("slow", &terminating(600)), pod("killed", &terminating(1))];
    assert_eq!(names(&Attempts::default().kill(&pods, at("12:00:00"))), ["slow"]);
}
