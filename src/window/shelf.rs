//! A site's journals, each in a Secret in the manager's namespace.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    journal::{Journal, Stack},
    label,
    site::Site,
    tag,
};
use crate::{
    api::names,
    fleet::{Deletion, Object, Objects, RequestError, Wire},
};

/// A later format will have another key, so that this release leaves it alone.
const KEY: &str = "journal.v1";

/// In place of a window's name, on the empty journal that says only that rules may still be bound at the site.
const NO_WINDOW: &str = "";

/// What is watched of every journal.
#[derive(PartialEq)]
pub struct Spine {
    pub site: String,
    version: crate::fleet::Version,
}

impl Spine {
    pub fn project(wire: &Wire) -> Self {
        Self { site: wire.annotation(names::window::CLUSTER).unwrap_or_default().to_owned(), version: wire.version() }
    }
}

pub struct Shelf<'a> {
    site: &'a Site,
    /// By window.
    pub journals: BTreeMap<String, Journal>,
    /// One that has no journal could not be read.
    pub secrets: BTreeMap<String, Object<()>>,
    doubted: bool,
}

impl<'a> Shelf<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, journals: BTreeMap::new(), secrets: BTreeMap::new(), doubted: true }
    }

    pub fn stack(&self) -> Stack {
        Stack::of(self.journals.iter().map(|(window, journal)| (&**window, journal)))
    }

    /// Reads the journals live, unless what is held is known to be what is stored.
    pub async fn refresh(&mut self) -> Result<(), RequestError> {
        let watched: BTreeMap<_, _> = self.site.journals().iter().map(|one| (one.key.clone(), one.version)).collect();
        if !self.doubted && watched == self.secrets.values().map(|one| (one.key.clone(), one.version)).collect() {
            return Ok(());
        }
        let listed = self.list(&format!("{}={}", names::window::SITE, self.site.tag)).await?;
        let (mut journals, secrets) = (std::mem::take(&mut self.journals), std::mem::take(&mut self.secrets));
        for secret in listed {
            let window = secret.annotations().get(names::window::NAME).cloned().unwrap_or_default();
            let object = Wire { metadata: secret.metadata.clone(), ..Wire::default() }.keep(());
            let known = !self.doubted && secrets.get(&window).is_some_and(|held| held.version == object.version);
            let journal = if known { journals.remove(&window) } else { decode(&secret) };
            self.journals.extend(journal.map(|journal| (window.clone(), journal)));
            self.secrets.insert(window, object);
        }
        self.doubted = false;
        Ok(())
    }

    /// The UIDs that other sites on the same API server have yet to restore.
    pub async fn held_elsewhere(&self, server: &str) -> Result<HashSet<String>, RequestError> {
        let others = format!("{}={server},{}!={}", names::window::SERVER, names::window::SITE, self.site.tag);
        let journals: Vec<_> = self.list(&others).await?.iter().filter_map(decode).collect();
        let entries = journals.iter().flat_map(Journal::entries).filter(|entry| entry.end.is_some());
        Ok(entries.map(|entry| entry.uid.clone()).collect())
    }

    /// Makes whoever next serves the site visit it, even if no window does.
    pub async fn leave_reminder(mut self) -> Result<(), RequestError> {
        match self.store(NO_WINDOW, Some(serde_json::to_vec(&Journal::default())?), None).await {
            Err(RequestError::Exists) => Ok(()),
            result => result,
        }
    }

    /// For a site that has been reached, whose finalizer now stays until its rules are lifted.
    pub async fn drop_reminder(&mut self) -> Result<(), RequestError> {
        if self.journals.contains_key(NO_WINDOW) { self.save(NO_WINDOW, None).await } else { Ok(()) }
    }

    async fn list(&self, selector: &str) -> Result<Vec<Secret>, RequestError> {
        let _turn = self.site.shared.turns.acquire().await;
        let api = Api::<Secret>::namespaced(self.site.management.clone(), &self.site.shared.settings.home);
        Ok(api.list(&ListParams::default().labels(selector)).await?.items)
    }

    /// Stores a window's journal as it is held, or removes it if it is finished. `server` is for a new one. After a
    /// failure nothing more may be done until the next [`refresh`](Self::refresh).
    pub async fn save(&mut self, window: &str, server: Option<&str>) -> Result<(), RequestError> {
        self.doubted = true;
        self.journals.retain(|name, journal| name != window || !journal.is_finished());
        let bytes = self.journals.get(window).map(serde_json::to_vec).transpose()?;
        self.store(window, bytes, server).await
    }

    async fn store(&mut self, window: &str, bytes: Option<Vec<u8>>, server: Option<&str>) -> Result<(), RequestError> {
        let Site { shared, management, name: cluster, tag: site, .. } = self.site;
        let _turn = shared.turns.acquire().await;
        let api = Objects::of::<Secret>(management, &shared.settings.home);
        let data = bytes.map(|bytes| json!({KEY: ByteString(bytes)}));
        let written = match (self.secrets.get(window), data) {
            (None, None) => None,
            (Some(secret), Some(data)) => Some(api.patch(secret, json!({"data": data})).await?),
            (Some(secret), None) => {
                api.delete(secret, Deletion::IfUnchanged).await?;
                shared.journals.forget(secret);
                None
            }
            (None, Some(data)) => {
                use names::window::{CLUSTER, NAME, SERVER, SITE};
                let about = if window == NO_WINDOW { "rules".to_owned() } else { label(window).to_string() };
                let metadata = json!({
                    "name": format!("rota-journal.{about}.{}", tag(&[site, window])),
                    "labels": {NAME: label(window), SITE: site, SERVER: server},
                    "annotations": {NAME: window, CLUSTER: cluster},
                });
                let kind = names::window::JOURNAL;
                let secret =
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data});
                Some(api.create(&secret).await?)
            }
        };
        self.secrets.remove(window);
        if let Some(wire) = written {
            shared.journals.absorb(&wire);
            self.secrets.insert(window.to_owned(), wire.keep(()));
        }
        self.doubted = false;
        Ok(())
    }
}

fn decode(secret: &Secret) -> Option<Journal> {
    serde_json::from_slice(&secret.data.as_ref()?.get(KEY)?.0).ok()
}
