use serde_json::Value;

use crate::{outside, rota};

fn schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

fn crds() -> Vec<Value> {
    serde_saphyr::from_multiple(&rota("crds", "").ok()).unwrap()
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

#[test]
fn every_field_has_a_type_and_a_description() {
    fn visit(path: &str, schema: &Value) {
        for (name, field) in fields(schema).chain(fields(&schema["items"])) {
            let path = format!("{path}.{name}");
            assert!(field["type"].is_string() || field["x-kubernetes-int-or-string"] == true, "{path} has no type");
            assert!(field["description"].is_string(), "{path} has no description");
            visit(&path, field);
        }
    }
    for crd in crds() {
        visit(crd["spec"]["names"]["kind"].as_str().unwrap(), &schema(&crd)["properties"]["spec"]);
    }
}

/// Asserts that `ours` takes all that `theirs` does.
fn covers(path: &str, ours: &Value, theirs: &Value) {
    let widened = ours["x-kubernetes-int-or-string"] == true && theirs["type"] == "string";
    assert!(ours["type"] == theirs["type"] || widened, "{path} differs in type");
    for key in
        ["default", "enum", "maxLength", "maxItems", "minimum", "maximum", "x-kubernetes-preserve-unknown-fields"]
    {
        let same_number = theirs[key].is_number() && ours[key].as_f64() == theirs[key].as_f64();
        assert!(theirs[key].is_null() || ours[key] == theirs[key] || same_number, "{path} differs in {key}");
    }
    // An object without a spec means nothing under either.
    for name in ours["required"].as_array().into_iter().flatten().filter(|_| !path.is_empty()) {
        assert!(theirs["required"].as_array().is_some_and(|all| all.contains(name)), "{path} also requires {name}");
    }
    let is_envelope = |name: &str| path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name);
    fields(theirs)
        .filter(|(name, _)| !is_envelope(name))
        .for_each(|(name, field)| covers(&format!("{path}.{name}"), &ours["properties"][name], field));
    for inner in ["items", "additionalProperties"].into_iter().filter(|inner| theirs[inner].is_object()) {
        covers(&format!("{path}[]"), &ours[inner], &theirs[inner]);
    }
}

/// Our CRD and the one in an outside file, once the first is known to cover the second.
fn covering(file: &str) -> Option<(Value, Value)> {
    let text = outside("ROTA_TEST_SCHEMAS", file)?;
    let theirs: Value = serde_saphyr::from_str(&text[text.find("apiVersion:").unwrap()..]).unwrap();
    let ours = crds().into_iter().find(|crd| crd["metadata"]["name"] == theirs["metadata"]["name"]).unwrap();
    covers("", schema(&ours), schema(&theirs));
    for same in ["/spec/names/kind", "/spec/scope", "/spec/versions/0/name", "/spec/versions/0/subresources"] {
        assert_eq!(ours.pointer(same), theirs.pointer(same));
    }
    Some((ours, theirs))
}

#[test]
fn the_placement_is_a_superset_of_the_orchestrators() {
    covering("placement.txt");
}

#[test]
fn the_change_window_has_every_field_of_capsules() {
    fn names(schema: &Value, found: &mut Vec<String>) {
        for (name, field) in [schema, &schema["items"], &schema["additionalProperties"]].into_iter().flat_map(fields) {
            found.push(format!("{name}:"));
            names(field, found);
        }
    }
    let Some(text) = outside("ROTA_TEST_SCHEMAS", "changewindow.txt") else { return };
    let mut ours = Vec::new();
    names(schema(&crds().into_iter().find(|crd| crd["spec"]["names"]["kind"] == "ChangeWindow").unwrap()), &mut ours);
    // The file has lost its indentation, so a field is known only as a key that a schema follows.
    let words: Vec<_> = text[text.find("spec: description:").unwrap()..].split_whitespace().collect();
    let opens =
        ["description:", "type:", "items:", "properties:", "enum:", "default:", "format:", "minLength:", "maxLength:"];
    let is_field = |pair: &&[&str]| pair[0].ends_with(':') && opens.contains(&pair[1]);
    let theirs = words.windows(2).filter(is_field).map(|pair| pair[0]);
    let theirs: Vec<_> =
        theirs.filter(|key| !["items:", "properties:", "additionalProperties:"].contains(key)).collect();
    let missing: Vec<_> = theirs.iter().filter(|key| !ours.iter().any(|own| own == *key)).collect();
    assert!(theirs.len() > 80 && missing.is_empty(), "of {}, these are missing: {missing:?}", theirs.len());
}

#[test]
fn the_scheduled_machine_is_a_superset_of_5_spots() {
    let Some((ours, theirs)) = covering("scheduledmachine.txt") else { return };
    assert_eq!(ours["spec"]["names"]["shortNames"], theirs["spec"]["names"]["shortNames"]);
    let columns = |crd: &Value| crd["spec"]["versions"][0]["additionalPrinterColumns"].as_array().unwrap().clone();
    for column in columns(&theirs) {
        assert!(
            columns(&ours).iter().any(|own| own["name"] == column["name"] && own["jsonPath"] == column["jsonPath"])
        );
    }
}

#[test]
fn naming_groups_leaves_out_the_crds_that_another_controller_may_own() {
    let printed = rota("crds 5spot.finos.org rota.dev", "").ok();
    assert!(printed.contains("kind: ScheduledMachine") && !printed.contains("kind: ChangeWindow"));
}
