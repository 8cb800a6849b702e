//! The forms of names and durations that several kinds share.

use jiff::SignedDuration;

use crate::schedule::parse_duration;

pub(super) const MAX_DURATION_TEXT: usize = 32;

/// Reads a duration of no more than `hours`.
pub fn duration_up_to(text: &str, hours: i64) -> Result<SignedDuration, String> {
    let duration = parse_duration(no_longer_than(text, MAX_DURATION_TEXT)?).map_err(|error| error.to_string())?;
    let fits = duration <= SignedDuration::from_hours(hours);
    if fits { Ok(duration) } else { Err(format!("{text:?} is longer than the limit of {hours}h")) }
}

/// Reads a duration from one second to `hours`.
pub fn period_up_to(text: &str, hours: i64) -> Result<SignedDuration, String> {
    let period = duration_up_to(text, hours)?;
    if period.as_secs() > 0 { Ok(period) } else { Err(format!("{text:?} is shorter than 1s")) }
}

pub fn no_longer_than(text: &str, limit: usize) -> Result<&str, String> {
    match text.chars().count() {
        length if length > limit => Err(format!("is {length} characters long, and the limit is {limit}")),
        _ => Ok(text),
    }
}

/// Whether the text starts and ends with a letter or digit, and has only those and `between` in between.
fn is_word(text: &str, between: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || between.contains(byte))
}

/// Accepts what Kubernetes takes as the name of an object.
pub fn object_name(text: &str) -> Result<(), String> {
    let words = no_longer_than(text, 253)?.split('.').all(|word| is_word(word, b"-"));
    let valid = words && !text.bytes().any(|byte| byte.is_ascii_uppercase());
    valid.then_some(()).ok_or_else(|| format!("{text:?} is not a name: use lower-case letters, digits, '-' and '.'"))
}

/// Accepts the value of a label or taint.
pub fn label_value(text: &str) -> Result<(), String> {
    let valid = no_longer_than(text, 63)?.is_empty() || is_word(text, b"-_.");
    valid.then_some(()).ok_or_else(|| format!("{text:?} must be letters and digits, with '-', '_' or '.' between them"))
}

/// Accepts the key of a label, annotation or taint.
pub fn qualified_name(text: &str) -> Result<(), String> {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    let valid =
        prefix.is_none_or(|prefix| object_name(prefix).is_ok()) && !name.is_empty() && label_value(name).is_ok();
    valid.then_some(()).ok_or_else(|| {
        format!("{text:?} is not a key such as batch or example.com/batch, with at most 63 characters after the slash")
    })
}
