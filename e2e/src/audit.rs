//! What rota asked of an API server, from that server's audit log.
//!
//! In the management cluster the user is a replica's name. In a workload cluster it is the cluster's name, since all
//! replicas use the one kubeconfig there. A line is written just after its reply is sent, so wait for the last request.

use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{eventually, servers::Server};

/// One test's part of one server's log.
#[derive(Clone)]
pub struct Audit {
    log: PathBuf,
    start: u64,
    user_prefix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The service account's name.
    pub user: String,
    pub verb: Verb,
    pub uri: String,
    /// The plural, with any subresource, as in `pods/eviction`. Empty for discovery and probes.
    pub resource: String,
    pub name: String,
    pub code: u16,
    pub received: Timestamp,
    pub answered: Timestamp,
    /// What a write sent.
    pub body: Value,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn is(&self, verb: Verb, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { received, user, verb, resource, name, code, uri, .. } = self;
        let target = if resource.is_empty() { uri } else { resource };
        write!(f, "{received:.3} {user} {verb:?} {target} {name}: {code}")
    }
}

impl Audit {
    /// Follows the service accounts of `namespace` from now on, if the server has a log.
    pub(crate) fn open(server: &Server, namespace: &str) -> Option<Self> {
        let log = server.audit_log.clone()?;
        let start = log.metadata().map_or(0, |file| file.len());
        Some(Self { log, start, user_prefix: format!("system:serviceaccount:{namespace}:") })
    }

    /// Every request since the test began, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        let mut file = File::open(&self.log).unwrap_or_else(|error| panic!("{}: {error}", self.log.display()));
        file.seek(SeekFrom::Start(self.start)).expect("seek in the audit log");
        let ours = BufReader::new(file).lines().map_while(Result::ok).filter(|line| line.contains(&self.user_prefix));
        // The first and last lines may be cut, as the server is still writing.
        let mut requests: Vec<_> = ours.filter_map(|line| self.parse(&line)).collect();
        requests.sort_by_key(|request| request.received);
        requests
    }

    pub fn matching(&self, test: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.requests().into_iter().filter(test).collect()
    }

    /// Every write attempt, but for those to Leases.
    pub fn writes(&self) -> Vec<Request> {
        self.matching(|request| request.is_write() && request.resource != "leases")
    }

    /// Waits for the first request that passes `test`.
    pub async fn wait(&self, what: &str, test: impl Fn(&Request) -> bool) -> Request {
        eventually(what, async || self.requests().into_iter().find(&test)).await
    }

    fn parse(&self, line: &str) -> Option<Request> {
        let mut event: Value = serde_json::from_str(line).ok()?;
        let body = event["requestObject"].take();
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let verb = Verb::deserialize(&event["verb"]).ok()?;
        // A watch is logged twice.
        if verb == Verb::Watch && event["stage"] != "ResponseStarted" {
            return None;
        }
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        Some(Request {
            user: text("/user/username").strip_prefix(&self.user_prefix)?.to_owned(),
            verb,
            uri: text("/requestURI"),
            resource: resource.trim_end_matches('/').to_owned(),
            name: text("/objectRef/name"),
            code: u16::deserialize(&event["responseStatus"]["code"]).unwrap_or_default(),
            received: text("/requestReceivedTimestamp").parse().ok()?,
            answered: text("/stageTimestamp").parse().ok()?,
            body,
        })
    }
}
