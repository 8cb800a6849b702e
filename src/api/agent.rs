//! What the controller and the node agent tell each other, through the annotations of a Node.

use super::names;

/// The annotations that an agent may write, and only on its own Node.
pub const WRITABLE: [&str; 4] =
    [names::RECLAIM_REQUESTED, names::RECLAIM_REASON, names::RECLAIM_REQUESTED_AT, names::AGENT_SCANNED_AT];

/// The value of [`names::KILL_IF_COMMANDS`]. One that cannot be read holds no pattern.
pub fn patterns(annotation: Option<&str>) -> Vec<String> {
    let patterns: Vec<String> = annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    patterns.into_iter().filter(|pattern| !pattern.trim().is_empty()).collect()
}

/// Whether the value of [`names::RECLAIM_REQUESTED`] asks for the machine back.
pub fn is_requested(annotation: Option<&str>) -> bool {
    annotation.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}
