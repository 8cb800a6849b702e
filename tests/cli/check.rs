use serde_json::{Value, json};

use crate::{machine, rota, scratch, yaml};

fn office(name: &str) -> Value {
    machine(name, json!({"daysOfWeek": ["mon-fri"], "hoursOfDay": ["9-17"]}))
}

#[test]
fn the_samples_are_valid() {
    assert_eq!(rota("check -f config/samples --from 2027-01-01", "").ok(), "8 objects checked, no problems\n");
}

#[test]
fn a_placement_is_held_to_the_managers_rules() {
    assert_eq!(rota("check -f config/samples/placement", "").ok(), "1 object checked, no problems\n");
    let placement = |rules: Value, max: i32| {
        let autoscale = json!({"minClustersBelowCapacityCeiling": 2, "maxClusters": max});
        yaml([json!({
            "apiVersion": "orchestra.multicluster.x-k8s.io/v1alpha1",
            "kind": "MultiKubernetesClusterPlacement",
            "metadata": {"name": "web"},
            "spec": {"rules": rules, "scaling": {"autoscaleForCapacity": autoscale}},
        })])
    };
    let all = || json!([{"type": "all-clusters"}]);
    rota("check -f -", placement(json!([{"type": "cluster-name-regex", "arguments": {"regex": "[a"}}]), 0))
        .fails_with("default/web: spec.rules[0].arguments.regex: is not a regular expression");
    rota("check -f -", placement(json!([{"type": "clusters"}]), 0)).fails_with("spec.rules[0].type");
    rota("check -f -", placement(all(), -1)).fails_with("maxClusters: must be at least 0");
    assert!(rota("check -f -", placement(all(), 1)).ok().contains("which can then never be met"));
}

#[test]
fn a_problem_comes_with_its_file_object_and_field() {
    let input = "# desks\n".to_owned() + &yaml([machine("desk", json!({"hoursOfDay": [9, "25"]}))]);
    rota("check -f -", &input)
        .fails_with("standard input:3: ScheduledMachine default/desk: spec.schedule.hoursOfDay[1]: ");
    let found: Value = serde_json::from_str(&rota("check -f - -o json", &input).out).unwrap();
    assert_eq!((&found[0]["line"], &found[0]["field"]), (&json!(3), &json!("spec.schedule.hoursOfDay[1]")));
}

#[test]
fn a_file_gives_the_same_plan_however_it_was_saved() {
    let (a, b) = (office("a"), office("b"));
    let clean = yaml([a.clone(), b.clone()]);
    let others =
        "apiVersion: velero.io/v1\nkind: Schedule\nspec: {schedule: daily}\n---\nreplicas: 3\nreplicas: 4\n---\n";
    let utf_16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        utf_16,
        format!("# desks\n{clean}").replace('\n', "\r").into_bytes(),
        format!("%YAML 1.2\n{}...\n---\n--- # nothing\n", clean.replace("---", "--- # next")).into_bytes(),
        format!("{others}{clean}").into_bytes(),
        format!("{a:#}\n{b}").into_bytes(),
        json!([a, b]).to_string().into_bytes(),
        yaml([json!({"apiVersion": "v1", "kind": "List", "items": [a, b]})]).into_bytes(),
        clean
            .replace("- 9-17", "- 09\n    - 10-17")
            .replace("  clusterName", "  killSwitch: no\n  override:\n  clusterName")
            .into_bytes(),
    ];
    let plan = |input: &[u8]| rota("plan -f - -o json --from 2027-01-04", input).ok();
    let expected = plan(clean.as_bytes());
    for variant in variants {
        assert_eq!(plan(&variant), expected, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn slips_in_a_manifest_are_named_rather_than_passed_over() {
    let clean = yaml([office("a")]);
    for (right, wrong, message) in [
        ("hoursOfDay", "hoursofday", "spec.schedule.hoursofday: unknown field; did you mean hoursOfDay?"),
        ("kind: ScheduledMachine", "kind: SheduledMachine", "has no kind \"SheduledMachine\""),
        ("5spot.finos.org/v1alpha1", "rota.dev/v1alpha1", "apiVersion: must be 5spot.finos.org/v1alpha1"),
        ("5spot.finos.org/v1alpha1", "5spot.finos.org/v1beta1", "apiVersion: must be 5spot.finos.org/v1alpha1"),
        ("clusterName: batch", "clusterName: 7", "spec.clusterName: must be text, but is 7; put it in quotes"),
        ("clusterName: batch", "priority: 300", "spec.clusterName: is required"),
        ("    - mon-fri", "      mon-fri", "spec.schedule.daysOfWeek: must be a list"),
        ("  name: a", "  name: a\n  lables: {}", "metadata.lables: unknown field; did you mean labels?"),
        ("  name: a", "  name: a\n  name: b", "standard input:6: not valid YAML"),
        ("  name: a", "  name: \"\\e[2J\"", "\u{fffd}[2J"),
    ] {
        assert!(clean.contains(right), "{clean}");
        rota("check -f -", clean.replace(right, wrong)).fails_with(message);
    }
    rota("check -f -", clean.repeat(2)).fails_with("metadata.name: is also at standard input:2");
    rota("check -f -", "kind: ConfigMap\napiVersion: v1").fails_with("found no ScheduledMachine");
    rota("check -f nowhere.yaml", "").fails_with("cannot read nowhere.yaml");
}

#[test]
fn a_broken_document_hides_no_other() {
    let output = rota("check -f -", "a: [\n".to_owned() + &yaml([machine("b", json!({"cron": "often"}))]));
    output.fails_with("not valid YAML");
    output.fails_with("default/b: spec.schedule.cron");
}

#[test]
fn aliases_that_multiply_are_refused() {
    let levels: String = (1..12).map(|i| format!("l{i}: &l{i} [{}]\n", format!("*l{}, ", i - 1).repeat(9))).collect();
    rota("check -f -", format!("l0: &l0 x\n{levels}")).fails_with("not valid YAML");
}

#[test]
fn a_folder_is_read_as_kubectl_reads_it() {
    let folder = scratch("folder");
    std::fs::create_dir(folder.join("more")).unwrap();
    for (file, name) in [("a.yaml", "a"), ("b.yml", "b"), ("more/c.json", "c"), ("d.yaml.bak", "d")] {
        std::fs::write(folder.join(file), office(name).to_string()).unwrap();
    }
    assert!(rota(&format!("check -f {}", folder.display()), "").ok().starts_with("2 objects"));
    assert!(rota(&format!("check -R -f {}", folder.display()), "").ok().starts_with("3 objects"));
}

#[test]
fn a_missing_schedule_or_calendar_fails_unless_that_is_allowed() {
    let input = yaml([
        machine("a", json!({"ref": {"name": "desk"}})),
        machine("b", json!({"exceptions": [{"calendar": "holidays", "active": true}]})),
    ]);
    let output = rota("check -f -", &input);
    output.fails_with("spec.schedule.ref.name: Schedule default/desk is not in these files");
    output.fails_with("spec.schedule.exceptions[0].calendar: Calendar default/holidays is not in these files");
    assert_eq!(rota("check -f - --allow-missing", &input).ok().matches("warning").count(), 2);
}

#[test]
fn an_empty_schedule_and_a_calendar_that_runs_out_are_warned_of() {
    assert!(rota("check -f -", yaml([machine("a", json!({}))])).ok().contains("gives no open time"));
    let warned = rota("check -f config/samples/office-hours.yaml --from 2027-12-10", "").ok();
    assert!(warned.contains("spec.validUntil: the calendar runs out in 21d23h"), "{warned}");
}

#[test]
fn two_machines_may_share_a_host_only_at_different_times() {
    let check = |night: Value, namespace: &str| {
        let mut rival = machine("day", night);
        rival["metadata"] = json!({"name": "night", "namespace": namespace});
        rota("check -f - --from 2027-01-04", yaml([machine("day", json!({"hoursOfDay": ["08:00-20:00"]})), rival]))
    };
    check(json!({"hoursOfDay": ["20:00-08:00"]}), "default").ok();
    check(json!({"hoursOfDay": ["19:00-08:00"]}), "other").ok();
    check(json!({"hoursOfDay": ["19:00-08:00"], "enabled": false}), "default").ok();
    check(json!({"hoursOfDay": ["20:00-08:00"], "leadTime": "5m"}), "default")
        .fails_with("wants the host day.example:22 while day has it, first from Mon 4 Jan 19:55 to Mon 4 Jan 20:00");
    // These two part ways only when London's clocks go forward.
    check(json!({"hoursOfDay": ["20:00-08:00"], "timezone": "Europe/London"}), "default")
        .fails_with("Sun 28 Mar 20:00");
    let gate =
        json!({"gateRef": {"apiVersion": "addons.projectcapsule.dev/v1alpha1", "kind": "ChangeWindow", "name": "w"}});
    assert!(check(gate, "default").ok().contains("unless a gate keeps them apart"));
}
