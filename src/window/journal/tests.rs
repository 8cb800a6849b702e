use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::*;

fn batch(field: &str, parked: i64, captured: i64) -> Batch {
    let write =
        Write { subresource: String::new(), api_version: "apps/v1".into(), kind: "Deployment".into(), force: true };
    Batch {
        order: 0,
        action: "park".into(),
        account: Account { namespace: "ops".into(), name: "parker".into() },
        group: "apps".into(),
        version: "v1".into(),
        kind: "Deployment".into(),
        plural: "deployments".into(),
        start: Some(write.clone()),
        end: Some(write),
        patches: vec![json!({"spec": {field: parked}}), json!({"spec": {field: captured}})],
        entries: vec![("dev".into(), "web".into(), "u1".into(), Some(0), Some(1), State::Todo).into()],
    }
}

fn round() -> Round {
    Round { captured: Timestamp::UNIX_EPOCH, digest: "d".into() }
}

fn stack(journals: &BTreeMap<&str, Journal>) -> Stack {
    Stack::of(journals.iter().map(|(window, journal)| (*window, journal)))
}

#[test]
fn the_stored_form_keeps_opening() {
    let write = json!({"subresource": "", "apiVersion": "apps/v1", "kind": "Deployment", "force": true});
    let stored = json!({
        "round": {"captured": "1970-01-01T00:00:00Z", "digest": "d"},
        "batches": [{
            "order": 0, "action": "park", "account": {"namespace": "ops", "name": "parker"},
            "group": "apps", "version": "v1", "kind": "Deployment", "plural": "deployments",
            "start": write, "end": write,
            "patches": [{"spec": {"replicas": 0}}, {"spec": {"replicas": 3}}],
            "entries": [["dev", "web", "u1", 0, 1, "todo"]],
        }],
    });
    let journal = Journal { round: Some(round()), batches: vec![batch("replicas", 0, 3)] };
    assert_eq!(json!(journal), stored);
    assert_eq!(serde_json::from_value::<Journal>(stored).unwrap(), journal);
    assert_eq!(json!([State::Held, State::Owed, State::Lost]), json!(["held", "owed", "lost"]));
    assert_eq!(crate::window::tag(&["rota-system", "management"]), "0226ebb8ac4c6fb8");
}

#[test]
fn two_thousand_deployments_fit_with_the_longest_names_and_a_size_each() {
    let mut batch = batch("replicas", 0, 3);
    batch.patches = (0..=2000).map(|size| json!({"spec": {"replicas": size}})).collect();
    let entry = |i| ("n".repeat(63), "d".repeat(253), "u".repeat(36), Some(0), Some(i), State::Todo).into();
    batch.entries = (1..=2000).map(entry).collect();
    assert!(json!(Journal { round: Some(round()), batches: vec![batch] }).to_string().len() < LARGEST);
}

#[test]
fn only_a_later_batch_on_the_same_fields_holds_a_restore_back() {
    let first = Batch { order: 1, ..batch("replicas", 0, 3) };
    let later = |batch: Batch| {
        let journal = Journal { round: None, batches: vec![first.clone(), Batch { order: 2, ..batch }] };
        let stack = Stack::of([("w", &journal)]);
        assert!(stack.covered(&journal.batches[1]).is_empty());
        !stack.covered(&first).is_empty()
    };
    assert!(later(batch("replicas", 1, 0)));
    assert!(later(Batch { patches: vec![json!({"spec": null})], ..batch("", 0, 0) }));
    assert!(!later(batch("replicasWanted", 1, 0)));
    assert!(!later(Batch { end: None, ..batch("replicas", 1, 0) }));
}

#[test]
fn however_windows_overlap_and_writes_fail_the_first_value_comes_back() {
    for seed in 0..500 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut journals = BTreeMap::from(["a", "b", "c"].map(|window| (window, Journal::default())));
        let mut replicas = 7;
        for turn in 0..40 {
            let (ending, parked) = (turn >= 30, random.random_range(0..3));
            let (window, stacked) = (["a", "b", "c"][if ending { turn % 3 } else { parked }], stack(&journals));
            let journal = journals.get_mut(window).unwrap();
            if journal.round.is_some() || ending {
                journal.close();
            } else {
                journal.begin(round(), vec![batch("replicas", parked as i64, replicas)], &stacked);
            }
            for window in ["a", "b", "c"] {
                let stacked = stack(&journals);
                let journal = journals.get_mut(window).unwrap();
                assert!(journal.entries().count() <= 1, "seed {seed}: a journal grows");
                for batch in journal.batches.iter_mut().filter(|_| ending || random.random_bool(0.6)) {
                    let value = |patch: usize| batch.patches[patch]["spec"]["replicas"].as_i64().unwrap();
                    if batch.has(State::Todo) {
                        (replicas, batch.entries[0].state) = (value(0), State::Held);
                    } else if batch.has(State::Owed) && stacked.covered(batch).is_empty() {
                        replicas = value(1);
                        batch.entries.clear();
                    }
                }
                journal.tidy();
            }
        }
        assert!(journals.values().all(Journal::is_finished), "seed {seed}");
        assert_eq!(replicas, 7, "seed {seed}");
    }
}

#[test]
fn a_value_that_someone_set_over_a_parked_one_is_what_the_next_close_restores() {
    let spec = |(a, b): (i64, i64)| json!({"spec": {"a": a, "b": b}});
    let captured = |values| Batch { patches: vec![spec((0, 0)), spec(values)], ..batch("", 0, 0) };
    for (state, found, restored) in [
        (State::Owed, (0, 0), (3, 4)),
        (State::Lost, (10, 11), (10, 11)),
        (State::Lost, (10, 0), (10, 4)),
        (State::Lost, (0, 0), (0, 0)),
    ] {
        let mut old = captured((3, 4));
        old.entries[0].state = state;
        let mut journal: Journal = serde_json::from_value(json!(Journal { round: None, batches: vec![old] })).unwrap();
        journal.close();
        let stack = Stack::of([("w", &journal)]);
        journal.begin(round(), vec![captured(found)], &stack);
        let [batch] = &journal.batches[..] else { panic!("{journal:?}") };
        assert_eq!(batch.patch(batch.entries[0].end), Some(&spec(restored)), "{state:?} {found:?}");
    }
}

#[test]
fn what_has_failed_goes_to_the_back() {
    let mut batch = batch("replicas", 0, 3);
    let entry = |(state, failures)| Entry { state, failures, ..batch.entries[0].clone() };
    batch.entries = [(State::Lost, 2), (State::Owed, 1), (State::Held, 0), (State::Owed, 0)].map(entry).into();
    assert_eq!(batch.due(State::Owed, &HashMap::new()), [3, 1, 0]);
}
