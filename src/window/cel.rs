//! Pieces of CEL. Whatever a user wrote gets in through [`literal`] alone.

use kube::core::{Expression, Selector};
use serde::Serialize;

use crate::api::change_window::Glob;

/// A string, or a list of them. JSON's escapes are all CEL's too.
pub fn literal(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::json!(value).to_string()
}

pub fn all(terms: impl IntoIterator<Item = String>) -> String {
    join(terms, " && ", "true")
}

pub fn any(terms: impl IntoIterator<Item = String>) -> String {
    join(terms, " || ", "false")
}

fn join(terms: impl IntoIterator<Item = String>, operator: &str, neutral: &str) -> String {
    let terms: Vec<_> = terms.into_iter().filter(|term| term != neutral).collect();
    match &terms[..] {
        [] => neutral.to_owned(),
        [only] => only.clone(),
        _ => format!("({})", terms.join(operator)),
    }
}

pub fn glob(subject: &str, glob: &Glob) -> String {
    match glob.exact() {
        Some(name) => format!("{subject} == {}", literal(name)),
        None if glob.is_any() => "true".into(),
        None => format!("{subject}.matches({})", literal(&glob.regex())),
    }
}

/// Whether any of the label maps in the list `maps` is selected.
pub fn selects(maps: &str, selector: &Selector) -> String {
    let has = |key: &str| format!("{} in l", literal(key));
    let among = |key: &str, values: String| format!("({} && l[{}] in {values})", has(key), literal(key));
    let terms = selector.clone().into_iter().map(|term| match term {
        Expression::Equal(key, value) => among(&key, literal(&[value])),
        Expression::In(key, values) => among(&key, literal(&values)),
        Expression::NotEqual(key, value) => format!("!{}", among(&key, literal(&[value]))),
        Expression::NotIn(key, values) => format!("!{}", among(&key, literal(&values))),
        Expression::Exists(key) => has(&key),
        Expression::DoesNotExist(key) => format!("!({})", has(&key)),
    });
    if selector.selects_all() { "true".into() } else { format!("{maps}.exists(l, {})", all(terms)) }
}

/// The value at `path` within `root`, or "" if there is none.
pub fn field(root: &str, path: &[impl AsRef<str>]) -> String {
    let steps: String = path.iter().map(|step| format!("[?{}]", literal(step.as_ref()))).collect();
    format!("{root}{steps}.orValue('')")
}
