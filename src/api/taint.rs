//! Node taints, as a ScheduledMachine asks for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Node taint. Its key and effect together identify it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// A qualified name, such as example.com/batch.
    pub key: String,
    /// What a toleration may match on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate it.
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
