//! Label selectors as `-l` takes them.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

use crate::api::syntax::{label_value, qualified_name};

/// Reads terms such as `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, separated by commas.
pub(super) fn parse(text: &str) -> Result<Selector, String> {
    let mut in_set = false;
    let ends_term = |c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    };
    text.split(ends_term).map(term).collect()
}

fn term(text: &str) -> Result<Expression, String> {
    let key = |key: &str| qualified_name(key.trim()).map(|()| key.trim().to_owned());
    let value = |value: &str| label_value(value.trim()).map(|()| value.trim().to_owned());
    if let Some((head, set)) = text.trim_end().strip_suffix(')').and_then(|text| text.split_once('(')) {
        let values = set.split(',').map(value).collect::<Result<BTreeSet<_>, _>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Ok(Expression::In(key(name)?, values)),
            [name, "notin"] => Ok(Expression::NotIn(key(name)?, values)),
            _ => Err(format!("{text:?} needs a key and then in or notin before its values")),
        };
    }
    if let Some((name, wanted)) = text.split_once("!=") {
        Ok(Expression::NotEqual(key(name)?, value(wanted)?))
    } else if let Some((name, wanted)) = text.split_once("==").or_else(|| text.split_once('=')) {
        Ok(Expression::Equal(key(name)?, value(wanted)?))
    } else if let Some(name) = text.trim_start().strip_prefix('!') {
        key(name).map(Expression::DoesNotExist)
    } else {
        key(text).map(Expression::Exists)
    }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_form_of_term_selects_as_in_kubectl() {
        let labels = [("desk", "fx"), ("floor", "3")].map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        for (text, selected) in [
            ("desk=fx", true),
            ("desk == fx, floor", true),
            ("desk!=fx", false),
            ("gpu!=a100", true),
            ("desk in (rates, fx),floor notin (1,2)", true),
            ("desk in(rates)", false),
            ("!gpu", true),
            ("desk=fx,!floor", false),
        ] {
            let selector = parse(text).unwrap();
            assert_eq!(selector.matches(&labels), selected, "{text}");
            assert_eq!(parse(&selector.to_string()).unwrap(), selector, "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused_rather_than_selecting_everything() {
        for text in ["", "a=b,", "=b", "a in b", "a within (b)", "a=b=c", "a in (b", "a&b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
