//! The election's requests to the API server.

use std::{error::Error, pin::pin, sync::Arc, time::Duration};

use futures::TryStreamExt;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, PostParams, Preconditions, WatchEvent, WatchParams},
    core::Status,
};
use parking_lot::Mutex;
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::warn;

use super::{clock::Moment, election::Event, lease, record::Write};
use crate::api::names;

/// Each replica's own renewals show in its watch every second, so a watch that is quiet for this long is dead.
const WATCH_SILENCE: Duration = Duration::from_secs(10);
/// Generous, because giving up on a slow server and asking again only makes it slower.
const DEADLINE: Duration = Duration::from_secs(10);
const READ_RETRY: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_secs(30);

/// The Leases of one namespace. What becomes of each request goes to the election as an [`Event`].
#[derive(Clone)]
pub(super) struct Store {
    api: Api<Lease>,
    namespace: Arc<str>,
    events: UnboundedSender<Event>,
    warned_at: Arc<Mutex<Option<Instant>>>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the API server did not answer in time")]
    TimedOut(#[from] tokio::time::error::Elapsed),
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Box<Status>),
    #[error(transparent)]
    Request(kube::Error),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Request(other),
        }
    }
}

impl Failure {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }
}

impl Store {
    pub(super) fn new(client: Client, namespace: &str, events: UnboundedSender<Event>) -> Self {
        Self { api: Api::namespaced(client, namespace), namespace: namespace.into(), events, warned_at: Arc::default() }
    }

    pub(super) async fn write(self, write: Write) {
        let sent = Moment::now();

        let outcome = async { Ok(timeout(DEADLINE, self.request(&write)).await??) };
        match (outcome.await, write) {
            (Ok(stored), Write::Create(record) | Write::Update(record, _)) => {
                if let Some(version) = stored.as_ref().and_then(lease::version) {
                    self.emit(Event::Stored { record, sent, version });
                }
            }
            (Ok(_), Write::Delete(..)) => {}
            (Err(failure), write) => {
                let code = Failure::code(&failure);
                let lost_a_race = code == Some(409) || code == Some(404) && !matches!(write, Write::Create(_));
                if !lost_a_race {
                    self.report("write", &failure);
                }
                self.emit(Event::Failed(write));
            }
        }
    }

    async fn request(&self, write: &Write) -> kube::Result<Option<Lease>> {
        let name = lease::encode_name(&write.name());
        let params = PostParams { field_manager: Some(names::MANAGER.to_owned()), ..PostParams::default() };
        let now = Timestamp::now();
        match write {
            Write::Create(record) => self.api.create(&params, &lease::encode(record, None, now)).await.map(Some),
            Write::Update(record, version) => {
                self.api.replace(&name, &params, &lease::encode(record, Some(version), now)).await.map(Some)
            }
            Write::Delete(_, version) => {
                let unchanged = Preconditions {
                    uid: Some(version.uid.to_string()),
                    resource_version: Some(version.revision.to_string()),
                };
                self.api.delete(&name, &DeleteParams::default().preconditions(unchanged)).await.map(|_| None)
            }
        }
    }

    /// Lists and watches, for ever. There is no selector, so that a Lease cannot hide by losing a label.
    pub(super) async fn follow(self) {
        loop {
            match self.list().await {
                Ok(revision) => self.watch_from(revision).await,
                Err(failure) => self.report("list", &failure),
            }
            sleep(READ_RETRY).await;
        }
    }

    async fn list(&self) -> Result<String, Failure> {
        let list = timeout(DEADLINE, self.api.list(&ListParams::default())).await??;
        self.emit(Event::Listed(list.iter().filter_map(lease::decode).collect()));
        Ok(list.metadata.resource_version.unwrap_or_default())
    }

    /// Returns when only a new list will do.
    async fn watch_from(&self, mut revision: String) {
        let mut deadline = Instant::now() + WATCH_SILENCE;
        while Instant::now() < deadline {
            match self.watch(&mut revision, &mut deadline).await {
                Ok(()) => continue,
                Err(failure) if failure.code() == Some(410) => return,
                Err(failure) => self.report("watch", &failure),
            }
            sleep(READ_RETRY).await;
        }
    }

    async fn watch(&self, revision: &mut String, deadline: &mut Instant) -> Result<(), Failure> {
        let opened = Instant::now();
        let mut changes = pin!(timeout_at(*deadline, self.api.watch(&WatchParams::default(), revision)).await??);
        while let Some(change) = timeout_at(*deadline, changes.try_next()).await?? {
            let (lease, stored) = match change {
                WatchEvent::Added(lease) | WatchEvent::Modified(lease) => {
                    let stored = lease::decode(&lease);
                    (lease, stored)
                }
                WatchEvent::Deleted(lease) => (lease, None),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) => return Err(Failure::Refused(status)),
            };
            *deadline = Instant::now() + WATCH_SILENCE;
            *revision = lease.resource_version().unwrap_or_default();
            // A Lease that can no longer be read is as good as deleted.
            match (stored, lease::decode_name(&lease)) {
                (Some((record, version)), _) => self.emit(Event::Changed(record, version)),
                (None, Some(name)) => self.emit(Event::Deleted(name)),
                (None, None) => {}
            }
        }
        // A server that is shutting down ends each watch as it begins.
        tokio::time::sleep_until(opened + READ_RETRY).await;
        Ok(())
    }

    pub(super) fn emit(&self, event: Event) {
        // The receiver goes only as the election ends.
        let _ = self.events.send(event);
    }

    fn report(&self, verb: &str, failure: &Failure) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_some_and(|at| at.elapsed() < WARN_EVERY) {
            return;
        }
        *warned_at = Some(Instant::now());
        let advice = match failure.code() {
            Some(403) => "grant this account get, list, watch, create, update and delete on Leases there",
            Some(404) => "create the namespace, or name another with --namespace",
            _ => "retrying",
        };
        warn!(error = failure as &dyn Error, "cannot {verb} Leases in namespace {}: {advice}", self.namespace);
    }
}
