//! What is stored in objects must mean the same in every later release.

use super::*;
use crate::{api::hold::Hold, machine::manifests};

#[test]
fn the_name_of_a_host_record_and_the_template_digest_never_change() {
    let object = scheduled(&json!({}));
    assert_eq!((&*object.host.name, &*object.template), ("host-6d85e961d001f293f081fbfdda89c509", "6252a02e8c250573"));
    assert_eq!(
        &*scheduled(&json!({"spec": {"infrastructureSpec": {"spec": {"address": null}}}})).host.name,
        "machine-desk"
    );
}

#[test]
fn a_hold_keeps_its_format() {
    let stored = r#"{"machineUid":"u","at":"2027-01-04T12:00:00Z","until":"2027-01-04T14:00:00Z","reason":"java"}"#;
    let hold =
        Hold { machine_uid: Some("u".into()), at: at("12:00:00"), until: Some(at("14:00:00")), reason: "java".into() };
    assert_eq!(scheduled(&json!({"metadata": {"annotations": {"rota.dev/reclaim-hold": stored}}})).hold, Some(hold));
}

#[test]
fn every_mark_on_a_machine_keeps_its_meaning() {
    use Reason::*;
    let marks = ["KillSwitch", "Reclaimed", "LeaveTimeUp", "DrainTimedOut", "UnfinishedJoin"];
    for (mark, reason) in marks.into_iter().zip([KillSwitch, Reclaimed, LeaveTimeUp, DrainTimedOut, UnfinishedJoin]) {
        let marked =
            machine(&scheduled(&json!({})), &json!({"metadata": {"annotations": {"rota.dev/removed-for": mark}}}));
        assert_eq!(marked.removed_for, Some(reason));
        assert_eq!(manifests::hurry(reason)["rota.dev/removed-for"], mark);
    }
}
