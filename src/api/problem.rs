//! What validation finds.

use std::fmt::{self, Display};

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
