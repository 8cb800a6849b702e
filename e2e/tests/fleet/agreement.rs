//! `rota check`, the API server and the manager judge the same objects alike.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use rota_e2e::{Cli, Object, Objects, Test, Value, eventually, json, kind};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Good,
    /// All three refuse it, naming this field.
    Bad(&'static str),
    /// A schema cannot tell, so the API server stores it. The other two refuse it.
    Subtle(&'static str),
    /// It has the wrong shape, so it can never be stored for the manager to see.
    Misshapen(&'static str),
}

use Verdict::{Bad, Good, Misshapen, Subtle};

/// Patches to the spec of a valid machine that is out for the next hours.
#[rustfmt::skip]
fn cases() -> Vec<(Verdict, Value)> {
    let schedule = |schedule| json!({"schedule": schedule});
    let window = |cron, duration| schedule(json!({"windows": [{"cron": cron, "duration": duration}]}));
    let taint = |key, value| json!({"nodeTaints": [{"key": key, "value": value, "effect": "NoSchedule"}]});
    let until = |until| json!({"override": {"active": false, "until": until}});
    vec![
        (Good, schedule(json!({"daysOfWeek": ["Monday - FRI", "sat,sun"], "timezone": "asia/kathmandu"}))),
        (Good, schedule(json!({"hoursOfDay": [9, "09-17", "22:30\u{2013}24:00"], "enabled": false}))),
        (Good, schedule(json!({"cron": "0 0 29 2 *", "leadTime": "1.5m", "leaveTime": "1m30s", "spread": "0"}))),
        (Good, window("@yearly", "1s")),
        (Good, taint("example.com/a_b", "")),
        (Good, until("2027-01-09T18:00:00.5-05:00")),
        (Good, json!({"machineTemplate": {"labels": {"node-role.kubernetes.io/worker": ""}}})),
        (Bad("spec.clusterName"), json!({"clusterName": "East_1"})),
        (Bad("spec.schedule.daysOfWeek[1]"), schedule(json!({"daysOfWeek": ["mon", "funday"]}))),
        (Bad("spec.schedule.daysOfWeek"), schedule(json!({"daysOfWeek": vec!["mon"; 65]}))),
        (Bad("spec.schedule.hoursOfDay[0]"), schedule(json!({"hoursOfDay": [24]}))),
        (Bad("spec.schedule.hoursOfDay[0]"), schedule(json!({"hoursOfDay": ["9-25"]}))),
        (Bad("spec.schedule.hoursOfDay[0]"), schedule(json!({"hoursOfDay": ["09:00-09:00"]}))),
        (Bad("spec.schedule.timezone"), schedule(json!({"timezone": "New York"}))),
        (Bad("spec.schedule.cron"), schedule(json!({"cron": "0 0 9 * * 1"}))),
        (Bad("spec.schedule.windows[0].duration"), window("0 9 * * *", "0s")),
        (Bad("spec.schedule.leadTime"), schedule(json!({"leadTime": "169h"}))),
        (Bad("spec.schedule.ref"), schedule(json!({"ref": {"name": "desk"}}))),
        (Bad("spec.schedule.exceptions[0].calendar"), schedule(json!({"exceptions": [{"calendar": "a/b", "active": true}]}))),
        (Bad("spec.gracefulShutdownTimeout"), json!({"gracefulShutdownTimeout": "1d"})),
        (Bad("spec.nodeDrainTimeout"), json!({"nodeDrainTimeout": "-5m"})),
        (Bad("spec.nodeTaints[0].key"), taint("node.kubernetes.io/unschedulable", "")),
        (Bad("spec.nodeTaints[0].key"), taint("a b", "")),
        (Bad("spec.nodeTaints[0].value"), taint("a", "-")),
        (Bad("spec.nodeTaints"), json!({"nodeTaints": vec![rota_e2e::taint("a:NoExecute"); 2]})),
        (Bad("spec.machineTemplate.labels"), json!({"machineTemplate": {"labels": {"cluster.x-k8s.io/control-plane": ""}}})),
        (Bad("spec.bootstrapSpec.metadata.annotations"), json!({"bootstrapSpec": {"metadata": {"annotations": {"rota.dev/loan": ""}}}})),
        (Bad("spec.killIfCommands[0]"), json!({"killIfCommands": [""]})),
        (Bad("spec.override.until"), until("2027-01-09 18:00Z")),
        (Bad("spec.kubeconfigSecretRef.name"), json!({"kubeconfigSecretRef": {"name": "other/secret"}})),
        (Subtle("spec.schedule.timezone"), schedule(json!({"timezone": "America/Torronto"}))),
        (Subtle("spec.schedule.windows[0].cron"), window("0 0 30 2 *", "1h")),
        (Subtle("spec.bootstrapSpec.apiVersion"), json!({"bootstrapSpec": {"apiVersion": "rbac.authorization.k8s.io/v1"}})),
        (Subtle("spec.schedule.gateRef.kind"), schedule(json!({"gateRef": {"apiVersion": "v1", "kind": "Secret", "name": "a"}}))),
        (Subtle("spec.machineTemplate.labels[a]"), json!({"machineTemplate": {"labels": {"a": "not valid"}}})),
        (Misshapen("spec.schedule.hours"), schedule(json!({"hours": ["9"]}))),
        (Misshapen("spec.killSwitch"), json!({"killSwitch": "true"})),
        (Misshapen("spec.reclaimHold"), json!({"reclaimHold": "Forever"})),
        (Misshapen("spec.infrastructureSpec"), json!({"infrastructureSpec": null})),
    ]
}

/// The fields that `rota check` refuses.
async fn check(object: &Value) -> Vec<String> {
    let output = Cli::rota(&["check", "-f", "-", "-o", "json"]).stdin(object.to_string()).run().await;
    let found: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let errors = found.iter().filter(|finding| finding["severity"] == "error");
    let fields: Vec<_> = errors.map(|finding| finding["field"].as_str().unwrap().to_owned()).collect();
    assert_eq!(output.code, Some(i32::from(!fields.is_empty())));
    fields
}

/// Why the API server refuses to create the object, if it does.
async fn refusal(objects: &Objects, object: &Value) -> Option<String> {
    match objects.try_create(object.clone()).await {
        Ok(_) => None,
        Err(kube::Error::Api(status)) => Some(status.message),
        Err(other) => panic!("{other}"),
    }
}

/// Takes out every rule, which leaves a schema as lax as 5-Spot's.
fn relax(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let rules = ["x-kubernetes-validations", "pattern", "format", "maxLength", "minLength", "maxItems", "maximum"];
    fields.retain(|name, _| !rules.contains(&name.as_str()));
    fields.values_mut().for_each(relax);
}

#[tokio::test]
async fn all_three_agree_and_objects_stored_under_a_laxer_crd_stay_writable_needs_servers() {
    let t = Test::private(&[]).await;
    let east = t.cluster("east").await;
    let mut machines = vec![(Bad("metadata.name"), t.machine(&"n".repeat(64), &east).host("long").closed().build())];
    for (i, (verdict, patch)) in cases().into_iter().enumerate() {
        machines.push((verdict, t.machine(&format!("case-{i}"), &east).closed().spec(patch).build()));
    }

    for (verdict, machine) in &machines {
        let (checked, refused) = (check(machine).await, refusal(&t.scheduled(), machine).await);
        let agreed = match verdict {
            Good => checked.is_empty() && refused.is_none(),
            Subtle(field) => checked == [*field] && refused.is_none(),
            Bad(field) | Misshapen(field) => {
                matches!(&checked[..], [only] if only.starts_with(field))
                    && refused.as_ref().is_some_and(|why| why.contains(field))
            }
        };
        assert!(agreed, "{machine}\ncheck refuses {checked:?}; the API server says {refused:?}");
    }

    let crds = Objects::all(&t.client, kind::CRD);
    let strict = crds.get("scheduledmachines.5spot.finos.org").await;
    let mut lax = strict["spec"]["versions"].clone();
    relax(&mut lax[0]["schema"]);
    crds.patch_spec(strict.name(), json!({"versions": lax})).await;
    for (_, machine) in machines.iter().filter(|(verdict, _)| matches!(verdict, Bad(_))) {
        eventually("the lax CRD to apply", async || t.scheduled().try_create(machine.clone()).await.ok()).await;
    }
    crds.patch_spec(strict.name(), json!({"versions": strict["spec"]["versions"]})).await;
    eventually("the strict CRD to apply", async || {
        let probe =
            t.machine(&format!("probe-{}", rand::random::<u32>()), &east).spec(json!({"nodeDrainTimeout": "x"}));
        refusal(&t.scheduled(), &probe.build()).await
    })
    .await;

    let _replica = t.replica().await;
    for (verdict, machine) in machines.into_iter().filter(|(verdict, _)| !matches!(verdict, Misshapen(_))) {
        let name = Object(machine).name().to_owned();
        t.scheduled().patch_spec(&name, json!({"killSwitch": true})).await;
        let judged = t.scheduled().wait(&name, "to be judged", Object::is_observed).await;
        let message = judged.condition("SpecValid")["message"].as_str().unwrap_or_default();
        let agreed = match verdict {
            Good => judged.holds("SpecValid"),
            Bad(field) | Subtle(field) | Misshapen(field) => judged.fails("SpecValid") && message.contains(field),
        };
        assert!(agreed, "{}", judged.summary());
    }
}

#[tokio::test]
async fn the_schema_and_the_parsers_take_the_same_days_hours_and_durations() {
    let t = Test::start().await;
    let mut rng = StdRng::seed_from_u64(6);
    let mut text = |words: &[&str], joints: &[&str]| {
        let pairs = (0..rng.random_range(1..3)).flat_map(|_| [words.choose(&mut rng), joints.choose(&mut rng)]);
        pairs.flatten().copied().collect::<String>()
    };
    let joints = ["", "", "", "-", "-", " - ", "\u{2013}", ",", "\u{a0}"];
    let mut verdicts = [0, 0];
    for round in 0..6 {
        let mut spec = json!({"daysOfWeek": [], "hoursOfDay": [], "windows": []});
        for _ in 0..64 {
            let day = text(&["mon", "Tues", "WEDNESDAY", "thurs", "fr", "sat", "sunday", "sundays"], &joints);
            let hour = text(&["0", "9", "017", "23", "24", "09:30", "23:59", "24:00", "12:60", "1:5"], &joints);
            let length = text(
                &["0", "1", "90", "1.5", ".5", "2.", "+1", "9000", "."],
                &["h", "m", "s", "ms", "\u{b5}s", "d", ""],
            );
            let window = json!({"cron": "@daily", "duration": length});
            for (list, item) in [("daysOfWeek", day.into()), ("hoursOfDay", hour.into()), ("windows", window)] {
                spec[list].as_array_mut().unwrap().push(item);
            }
        }
        let schedule =
            json!({"apiVersion": "rota.dev/v1alpha1", "kind": "Schedule", "metadata": {"name": "s"}, "spec": spec});
        let checked = BTreeSet::from_iter(check(&schedule).await);
        let refused = refusal(&t.objects(kind::SCHEDULE), &schedule).await.unwrap();
        for (list, inner) in [("daysOfWeek", ""), ("hoursOfDay", ""), ("windows", ".duration")] {
            for (i, item) in spec[list].as_array().unwrap().iter().enumerate() {
                let field = format!("spec.{list}[{i}]{inner}");
                // The schema sees equal ends only in their usual spelling.
                if ["09:30", "23:59"].iter().any(|end| item.to_string().matches(end).count() == 2) {
                    continue;
                }
                assert_eq!(refused.contains(&field), checked.contains(&field), "round {round}: {field} is {item}");
                verdicts[usize::from(checked.contains(&field))] += 1;
            }
        }
    }
    assert!(verdicts.iter().all(|count| *count > 200), "{verdicts:?} taken and refused");
}

#[tokio::test]
async fn check_and_the_api_server_agree_on_calendars_and_clusters() {
    let t = Test::start().await;
    let calendar = |entry| (kind::CALENDAR, json!({"timezone": "UTC", "dates": [entry]}));
    let cases = [
        (calendar(json!({"date": "2028-02-29", "endDate": "2028-03-01", "from": "9:30", "to": "24:00"})), None),
        (calendar(json!({"date": "2027-02-29"})), Some("spec.dates[0].date")),
        (calendar(json!({"date": "2027-01-04T09:00"})), Some("spec.dates[0].date")),
        (calendar(json!({"date": "2027-01-04", "endDate": "2027-01-03"})), Some("spec.dates[0].endDate")),
        (calendar(json!({"date": "2027-01-04", "from": "1pm"})), Some("spec.dates[0].from")),
        ((kind::WORKLOAD_CLUSTER, json!({"interval": "5m", "maxMachines": 3})), None),
        ((kind::WORKLOAD_CLUSTER, json!({"interval": "0s"})), Some("spec.interval")),
        ((kind::WORKLOAD_CLUSTER, json!({"maxMachines": -1})), Some("spec.maxMachines")),
    ];
    for (i, ((kind, spec), field)) in cases.into_iter().enumerate() {
        let metadata = json!({"name": format!("case-{i}")});
        let object = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec});
        assert_eq!(check(&object).await, field.as_slice(), "{spec}");
        let refused = refusal(&t.objects(kind), &object).await;
        assert_eq!(
            refused.as_ref().map(|why| field.is_some_and(|field| why.contains(field))),
            field.map(|_| true),
            "{refused:?}"
        );
    }
}
