//! Finds the versions and plurals of kinds that are not ours, and remembers them.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use kube::api::ApiResource;
use tokio::{sync::Mutex, time::Instant};

use super::RequestError;
use crate::api::{Text, host::GroupKind};

/// A group is asked about again no sooner than this, however many objects wait for one of its kinds.
const FRESH: Duration = Duration::from_secs(1);

/// Discovery for one API server.
#[derive(Clone)]
pub struct Kinds {
    client: kube::Client,
    groups: Arc<DashMap<Text, Arc<Mutex<Option<Group>>>>>,
}

struct Group {
    read: Instant,
    /// Its resources, the most stable and recent version first.
    resources: Vec<ApiResource>,
}

impl Kinds {
    pub fn new(client: kube::Client) -> Self {
        Self { client, groups: Arc::default() }
    }

    /// A kind in the first of `versions` that is served, or in its best version if `versions` is empty.
    pub async fn find(&self, kind: &GroupKind, versions: &[&str]) -> Result<ApiResource, RequestError> {
        let pick = |group: &Group| {
            let mut served = group.resources.iter().filter(|resource| resource.kind == *kind.kind);
            match versions {
                [] => served.next().cloned(),
                _ => versions.iter().find_map(|version| served.clone().find(|r| r.version == *version)).cloned(),
            }
        };
        let slot = self.groups.entry(kind.group.clone()).or_default().clone();
        let mut known = slot.lock().await;
        if !known.as_ref().is_some_and(|group| pick(group).is_some() || group.read.elapsed() < FRESH) {
            *known = Some(Group { resources: self.read(&kind.group).await?, read: Instant::now() });
        }
        known.as_ref().and_then(pick).ok_or(RequestError::KindMissing)
    }

    /// Forgets the group of `kind` if `error` says that what was found is no longer served.
    pub fn doubt(&self, kind: &GroupKind, error: &RequestError) {
        if *error == RequestError::KindMissing {
            self.groups.remove_if(&kind.group, |_, slot| {
                slot.try_lock().is_ok_and(|known| known.as_ref().is_some_and(|group| group.read.elapsed() >= FRESH))
            });
        }
    }

    async fn read(&self, group: &str) -> Result<Vec<ApiResource>, RequestError> {
        let group = match kube::discovery::group(&self.client, group).await {
            Err(kube::Error::Discovery(_)) => return Ok(Vec::new()),
            found => found?,
        };
        let resources = group.versions().flat_map(|version| group.versioned_resources(version));
        Ok(resources.map(|(resource, _)| resource).collect())
    }
}
