//! The record of a reclaim, kept as JSON in the [`HOLD`](super::names::HOLD) annotation.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Keeps a reclaimed machine out. Removing the annotation lifts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The Machine that was reclaimed. It goes by the emergency path even if the hold ends first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine_uid: Option<String>,
    pub at: Timestamp,
    /// When the hold ends. Absent, `spec.reclaimHold` decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(default)]
    pub reason: String,
}

impl Hold {
    /// Whoever wrote an annotation that we cannot read meant the machine to stay out.
    pub fn read(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|_| Self {
            machine_uid: None,
            at: Timestamp::UNIX_EPOCH,
            until: Some(Timestamp::MAX),
            reason: format!("the annotation {} is set", super::names::HOLD),
        })
    }
}
