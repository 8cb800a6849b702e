use serde_json::{Value, json};

use crate::{machine, rota, yaml};

fn window(name: &str, cron: &str, message: &str) -> Value {
    json!({
        "apiVersion": "addons.projectcapsule.dev/v1alpha1", "kind": "ChangeWindow", "metadata": {"name": name},
        "spec": {
            "schedules": [{"name": "daily", "cron": cron, "duration": "4h"}],
            "targets": [{"name": "nodes", "kind": "Node"}],
            "admission": [{"name": "freeze", "targets": ["nodes"], "operations": ["DELETE"], "message": message}],
        },
    })
}

fn gated(name: &str, gate: &str, hours: &[&str]) -> Value {
    let gate = json!({"apiVersion": "addons.projectcapsule.dev/v1alpha1", "kind": "ChangeWindow", "name": gate});
    let mut machine = machine("host", json!({"gateRef": gate, "hoursOfDay": hours}));
    machine["metadata"]["name"] = name.into();
    machine
}

#[test]
fn the_samples_are_valid_and_the_weekend_joins_friday_night() {
    assert_eq!(rota("check -f config/samples/change-windows", "").ok(), "3 objects checked, no problems\n");
    let plan = "plan park-overnight -f config/samples/change-windows --from 2027-01-08T12:00 --to 2027-01-11T12:00";
    let weekend = json!([{"start": "2027-01-08T19:00:00Z", "end": "2027-01-11T06:00:00Z"}]);
    let records = rota(&format!("{plan} -o json"), "").json();
    assert_eq!(records, json!([{"namespace": "", "name": "park-overnight", "windows": weekend}]));
    let chart = rota(plan, "").ok();
    assert!(chart.contains("clusters with fleet=staging") && chart.contains("59h"), "{chart}");
}

#[test]
fn check_names_the_field_of_a_windows_problem() {
    let check = |cron, message| rota("check -f -", yaml([window("w", cron, message)]));
    check("0 25 * * *", "no").fails_with("ChangeWindow w: spec.schedules[0].cron: ");
    check("0 2 * * *", "{{ .window.ends }}").fails_with("spec.admission[0].message: map has no entry for key: ends");
    check("0 2 * * *", "{{ if .target.spec }}no{{ end }}").fails_with("cannot compute with it");
}

#[test]
fn a_gated_machine_is_planned_and_checked_by_its_windows_times() {
    let files = |late| {
        let machines = [gated("a", "early", &["03:00-12:00"]), gated("b", "late", &[])];
        yaml([window("early", "0 2 * * *", "no"), window("late", late, "no")].into_iter().chain(machines))
    };
    let plan = rota("plan a -f - -o json --from 2027-01-04 --to 2027-01-05", files("0 6 * * *")).json();
    assert_eq!(plan[0]["windows"], json!([{"start": "2027-01-04T03:00:00Z", "end": "2027-01-04T06:00:00Z"}]));
    assert_eq!(rota("check -f -", files("0 6 * * *")).ok(), "4 objects checked, no problems\n");
    rota("check -f -", files("0 5 * * *")).fails_with("wants the host");
}
