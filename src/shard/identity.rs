//! The name under which a process takes part in the election.

use std::{fmt, sync::Arc};

/// A replica's name and a random suffix, such as `rota-7d9c5-x2x4q-3fa91c07`. It is never used twice: a process whose
/// member Lease is voided or deleted takes a new one. The default, which is empty, stands for none yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(Arc<str>);

impl Identity {
    /// Reduces `replica`, which may be any host name, to what the name of a Lease can hold.
    pub(super) fn new(replica: &str, suffix: u32) -> Self {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let name: String = replica.chars().take(63).map(plain).collect();
        Self(format!("{name}-{suffix:08x}").trim_start_matches('-').into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Identity {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
