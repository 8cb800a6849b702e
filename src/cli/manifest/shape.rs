//! Holding an object to the field names and types of its CRD, as the API server does before any rule runs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde_json::{Map, Value};

use crate::api::{
    problem::{Problem, Problems},
    syntax::{label_value, object_name, qualified_name},
};

const METADATA: [&str; 15] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Also drops the status and any null, as applying the object would.
pub(super) fn check(object: &mut Value, api_version: &str, crd: &CustomResourceDefinition) -> Vec<Problem> {
    let served = |name: &str| format!("{}/{name}", crd.spec.group);
    let version = crd.spec.versions.iter().find(|version| served(&version.name) == api_version);
    let schema = version.and_then(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
    let (Some(schema), Some(fields)) = (schema, object.as_object_mut()) else {
        let versions: Vec<_> = crd.spec.versions.iter().map(|version| served(&version.name)).collect();
        return vec![Problem::new("apiVersion", format_args!("must be {}", versions.join(" or ")))];
    };
    let mut walk = Walk::default();
    fields.remove("status");
    let mut envelope = ["apiVersion", "kind", "metadata"].map(|name| (name, fields.remove(name).unwrap_or_default()));
    walk.metadata(&mut envelope[2].1);
    walk.object(fields, schema);
    fields.extend(envelope.map(|(name, value)| (name.to_owned(), value)));
    walk.problems.finish(()).err().unwrap_or_default()
}

/// The known name that `name` is a slip for, if any.
pub(super) fn nearest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let name: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    let scored = known.into_iter().map(|known| (strsim::osa_distance(&name, &known.as_ref().to_lowercase()), known));
    scored
        .min_by_key(|(distance, _)| *distance)
        .filter(|(distance, _)| distance * 3 <= name.len())
        .map(|(_, known)| known)
}

#[derive(Default)]
struct Walk {
    path: String,
    problems: Problems,
}

impl Walk {
    fn refuse(&mut self, message: impl std::fmt::Display) {
        self.problems.add(self.path.trim_start_matches('.'), message);
    }

    fn within(&mut self, step: &[&str], visit: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        self.path.extend(step.iter().copied());
        visit(self);
        self.path.truncate(length);
    }

    fn unknown<S: AsRef<str>>(&mut self, name: &str, known: impl IntoIterator<Item = S>) {
        let hint = nearest(name, known).map(|near| format!("; did you mean {}?", near.as_ref())).unwrap_or_default();
        self.refuse(format_args!("unknown field{hint}"));
    }

    fn metadata(&mut self, metadata: &mut Value) {
        let Some(fields) = metadata.as_object_mut().filter(|fields| fields.get("name").is_some_and(|n| !n.is_null()))
        else {
            return self.problems.add("metadata.name", "is required");
        };
        fields.retain(|_, value| !value.is_null() && *value != "");
        fields.entry("name").or_insert("".into());
        for (name, value) in fields {
            self.within(&["metadata.", name], |walk| match (name.as_str(), value) {
                ("name" | "namespace", value) => walk.text(value, object_name),
                (map @ ("labels" | "annotations"), Value::Object(entries)) => {
                    entries.retain(|_, value| !value.is_null());
                    for (key, value) in entries {
                        walk.within(&["[", key, "]"], |walk| match map {
                            "labels" => walk.text(value, |text| qualified_name(key).and(label_value(text))),
                            _ => walk.text(value, |_| qualified_name(&key.to_ascii_lowercase())),
                        });
                    }
                }
                ("labels" | "annotations", value) => walk.mismatch("a map", value),
                (name, _) if METADATA.contains(&name) => {}
                (name, _) => walk.unknown(name, METADATA),
            });
        }
    }

    fn text(&mut self, value: &Value, valid: impl FnOnce(&str) -> Result<(), String>) {
        match value.as_str().map(valid) {
            None => self.mismatch("text", value),
            Some(Err(message)) => self.refuse(message),
            Some(Ok(())) => {}
        }
    }

    fn mismatch(&mut self, wanted: &str, value: &Value) {
        let found = match value {
            Value::Null => "empty".to_owned(),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            scalar => scalar.to_string(),
        };
        let hint =
            if wanted == "text" && (value.is_boolean() || value.is_number()) { "; put it in quotes" } else { "" };
        self.refuse(format_args!("must be {wanted}, but is {found}{hint}"));
    }

    fn value(&mut self, value: &mut Value, schema: &Schema) {
        // YAML reads 09 as a float, and kubectl sends that as 9.
        if let Some(whole) = value.as_f64().filter(|float| value.is_f64() && float.fract() == 0.0 && float.abs() < 1e15)
        {
            *value = Value::from(whole as i64);
        }
        let integer = value.is_i64() || value.is_u64();
        match (schema.type_.as_deref(), &mut *value) {
            (Some("object"), Value::Object(fields)) => self.object(fields, schema),
            (Some("array"), Value::Array(items)) => {
                let Some(JSONSchemaPropsOrArray::Schema(schema)) = &schema.items else { return };
                for (i, item) in items.iter_mut().enumerate() {
                    self.within(&["[", &i.to_string(), "]"], |walk| walk.value(item, schema));
                }
            }
            (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => self.choice(value, schema),
            (Some("integer"), _) if integer => self.bounds(value, schema),
            (Some("number"), Value::Number(_)) => self.bounds(value, schema),
            (Some("object"), _) => self.mismatch("a map", value),
            (Some("array"), _) => self.mismatch("a list", value),
            (Some("string"), _) => self.mismatch("text", value),
            (Some("boolean"), _) => self.mismatch("true or false", value),
            (Some("integer"), _) => self.mismatch("a whole number", value),
            (Some(_), _) => self.mismatch("a number", value),
            (None, Value::String(_)) => {}
            (None, _) if schema.x_kubernetes_int_or_string == Some(true) && !integer => {
                self.mismatch("text or a whole number", value);
            }
            (None, _) => {}
        }
    }

    fn object(&mut self, fields: &mut Map<String, Value>, schema: &Schema) {
        let open = schema.x_kubernetes_preserve_unknown_fields == Some(true);
        fields.retain(|_, value| open || !value.is_null());
        for name in schema.required.iter().flatten().filter(|name| !fields.contains_key(*name)) {
            self.within(&[".", name], |walk| walk.refuse("is required"));
        }
        for (name, value) in fields {
            match (schema.properties.as_ref().and_then(|known| known.get(name)), &schema.additional_properties) {
                (Some(schema), _) => self.within(&[".", name], |walk| walk.value(value, schema)),
                (None, Some(JSONSchemaPropsOrBool::Schema(schema))) => {
                    self.within(&["[", name, "]"], |walk| walk.value(value, schema));
                }
                (None, _) if open => {}
                (None, _) => {
                    let known = schema.properties.iter().flat_map(|known| known.keys());
                    self.within(&[".", name], |walk| walk.unknown(name, known));
                }
            }
        }
    }

    fn choice(&mut self, value: &Value, schema: &Schema) {
        if let Some(choices) = schema.enum_.as_ref().filter(|choices| !choices.iter().any(|choice| choice.0 == *value))
        {
            let choices: Vec<_> = choices.iter().filter_map(|choice| choice.0.as_str()).collect();
            self.mismatch(&format!("one of {}", choices.join(", ")), value);
        }
    }

    fn bounds(&mut self, value: &Value, schema: &Schema) {
        let number = value.as_f64().unwrap_or_default();
        if let Some(least) = schema.minimum.filter(|least| number < *least) {
            self.mismatch(&format!("at least {least}"), value);
        } else if let Some(most) = schema.maximum.filter(|most| number > *most) {
            self.mismatch(&format!("at most {most}"), value);
        }
    }
}
