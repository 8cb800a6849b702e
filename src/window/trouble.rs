//! Why a site is not as a window wants it.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Reason {
    Unreachable,
    KindNotServed,
    RuleRefused,
    AdmissionFailed,
    MessageInvalid,
    CaptureFailed,
    TooManyTargets,
    StartFailed,
    RestoreFailed,
    JournalFailed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    /// The message is cut short, since a window's status holds one for each cluster.
    pub fn with(self, message: impl ToString) -> Trouble {
        let message = message.to_string().chars().take(700).map(|c| if c.is_control() { ' ' } else { c }).collect();
        Trouble { reason: self, message }
    }
}
