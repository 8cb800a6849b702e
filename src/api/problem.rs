//! What validation finds, and the tests of names that several kinds share.

use std::fmt::{self, Display};

use jiff::SignedDuration;

use crate::schedule::parse_duration;

pub(super) const MAX_DURATION_TEXT: usize = 32;

/// One thing wrong with an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The path to the field, such as `spec.schedule.hoursOfDay[1]`.
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self { field: field.to_string(), message: message.to_string() }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Gathers every problem of an object, so that one run reports them all.
#[derive(Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, field: impl Display, message: impl Display) {
        self.0.push(Problem::new(field, message));
    }

    /// The value, or else nothing and a problem on record.
    pub fn take<T>(&mut self, field: impl Display, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.add(field, error)).ok()
    }

    /// The list, or else none of it and a problem on record.
    pub fn at_most<'a, T>(&mut self, field: impl Display, list: &'a [T], limit: usize) -> &'a [T] {
        if list.len() <= limit {
            return list;
        }
        self.add(field, format_args!("has {} entries, and the limit is {limit}", list.len()));
        &[]
    }

    pub fn finish<T>(self, value: T) -> Result<T, Vec<Problem>> {
        if self.0.is_empty() { Ok(value) } else { Err(self.0) }
    }
}

pub fn summarise(problems: &[impl ToString]) -> String {
    let shown: Vec<_> = problems.iter().take(5).map(|problem| format!("{:.500}", problem.to_string())).collect();
    match problems.len() - shown.len() {
        0 => shown.join("; "),
        more => format!("{}; and {more} more", shown.join("; ")),
    }
}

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
