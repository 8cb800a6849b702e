//! What a request to an API server can end in.

use std::error::Error as _;

use http::StatusCode;

use crate::shard::Fenced;

/// A failed request. Its `Display` quotes nothing that the server sent, because a workload cluster is a tenant's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RequestError {
    #[error("this replica may not write for the shard just now")]
    Fenced,
    #[error("the object changed in the meantime")]
    Conflict,
    #[error("the object already exists")]
    Exists,
    #[error("the object does not exist")]
    NotFound,
    #[error("the API server does not serve that kind; is its CRD installed?")]
    KindMissing,
    #[error("a disruption budget forbids it")]
    Budget,
    #[error("the API server answered {code}")]
    Answered { code: StatusCode, message: String },
    #[error("{0}")]
    Transport(String),
}

impl RequestError {
    pub fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Answered { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same request may well succeed in a moment, with nobody stepping in.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Answered { code, .. } => code.is_server_error() || *code == StatusCode::TOO_MANY_REQUESTS,
            Self::KindMissing | Self::Budget => false,
            Self::Fenced | Self::Conflict | Self::Exists | Self::NotFound | Self::Transport(_) => true,
        }
    }

    /// The error with the server's own words. For the management cluster only.
    pub fn explained(&self) -> String {
        match self {
            Self::Answered { message, .. } if !message.is_empty() => format!("{self}: {message:.1000}"),
            _ => self.to_string(),
        }
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            kube::Error::Service(source) if source.is::<Fenced>() => Self::Fenced,
            kube::Error::Auth(_) => Self::Transport("no credential could be obtained".into()),
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => Self::Transport("the reply was unreadable".into()),
            other => {
                let root = std::iter::successors(other.source(), |&cause| cause.source()).last();
                Self::Transport(root.map_or_else(|| other.to_string(), ToString::to_string))
            }
        }
    }
}

impl From<kube::core::Status> for RequestError {
    fn from(status: kube::core::Status) -> Self {
        let details = status.details.as_ref();
        match StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR) {
            StatusCode::CONFLICT if status.is_already_exists() => Self::Exists,
            StatusCode::CONFLICT => Self::Conflict,
            // Only a 404 that names an object says that the object is absent. Any other is about the path.
            StatusCode::NOT_FOUND if details.is_some_and(|details| !details.name.is_empty()) => Self::NotFound,
            StatusCode::NOT_FOUND => Self::KindMissing,
            _ if details.is_some_and(|d| d.causes.iter().any(|cause| cause.reason == "DisruptionBudget")) => {
                Self::Budget
            }
            code => Self::Answered { code, message: status.message },
        }
    }
}

impl From<kube::core::request::Error> for RequestError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Transport(error.to_string())
    }
}

impl From<serde_json::Error> for RequestError {
    fn from(error: serde_json::Error) -> Self {
        kube::Error::SerdeError(error).into()
    }
}

impl From<kube::runtime::watcher::Error> for RequestError {
    fn from(error: kube::runtime::watcher::Error) -> Self {
        use kube::runtime::watcher::Error::*;
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => (*status).into(),
            NoResourceVersion => Self::Transport(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(status: serde_json::Value) -> RequestError {
        serde_json::from_value::<kube::core::Status>(status).unwrap().into()
    }

    #[test]
    fn a_version_that_is_no_longer_served_does_not_read_as_an_absent_object() {
        assert_eq!(error(json!({"code": 404, "details": {"name": "desk-1"}})), RequestError::NotFound);
        assert_eq!(error(json!({"code": 404, "details": {}})), RequestError::KindMissing);
    }

    #[test]
    fn the_servers_words_appear_only_on_request() {
        let error = error(json!({"code": 403, "message": "hunter2"}));
        assert_eq!(error.to_string(), "the API server answered 403 Forbidden");
        assert!(error.explained().ends_with("hunter2"));
    }
}
