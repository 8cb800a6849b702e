//! Status conditions, shared by all our kinds.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Text;

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as Ready.
    #[serde(rename = "type")]
    pub kind: Text,
    /// Whether it holds.
    pub status: Truth,
    /// The cause, as one CamelCase word.
    pub reason: Text,
    /// The cause, for a person.
    pub message: Text,
    /// When the status last changed (RFC 3339).
    #[schemars(with = "String")]
    pub last_transition_time: Timestamp,
}

/// Builds a fresh list of conditions, keeping the transition time of each whose status is as before.
pub struct Conditions<'a> {
    before: &'a [Condition],
    now: Timestamp,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn after(before: &'a [Condition], now: Timestamp) -> Self {
        Self { before, now: whole_seconds(now), list: Vec::new() }
    }

    pub fn set(&mut self, kind: &str, status: impl Into<Truth>, reason: impl ToString, message: impl ToString) {
        let status = status.into();
        let unchanged = find(self.before, kind).filter(|old| old.status == status);
        self.list.push(Condition {
            kind: kind.into(),
            status,
            reason: reason.to_string().into(),
            message: message.to_string().into(),
            last_transition_time: unchanged.map_or(self.now, |old| old.last_transition_time),
        });
    }

    pub fn finish(self) -> Vec<Condition> {
        self.list
    }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

/// Drops the fraction of a second, as Kubernetes does in the times that it stores.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
