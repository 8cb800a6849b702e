//! A site's admission policies, or their bindings: watched, so that drift is seen and nothing is polled.

use std::collections::{HashMap, HashSet};

use kube::{Resource, api::ApiResource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{site::Site, tag};
use crate::{
    api::{ObjectKey, names},
    fleet::{Cache, Deletion, Objects, RequestError, Source, Uid, Wire},
};

#[derive(PartialEq)]
pub struct Installed {
    pub window: String,
    pub denies: bool,
    generation: Option<i64>,
}

impl Installed {
    fn project(wire: &Wire) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            validation_actions: Vec<String>,
        }
        Self {
            window: wire.annotation(names::window::NAME).unwrap_or_default().to_owned(),
            denies: wire.spec::<Spec>().validation_actions.iter().any(|action| action == "Deny"),
            generation: wire.metadata.generation,
        }
    }
}

/// What came of the last manifest that was sent: the object that it made, or the server's finding that it is invalid.
type Sent = (String, Result<(Uid, Option<i64>), RequestError>);

pub struct Policies {
    pub cache: Cache<Installed>,
    objects: Objects,
    sent: Mutex<HashMap<String, Sent>>,
}

impl Policies {
    pub fn watch<K: Resource<DynamicType = ()>>(site: &Site, client: &kube::Client) -> Self {
        let ours = kube::core::Expression::Equal(names::window::SITE.into(), site.tag.clone());
        let pokes = site.pokes.clone();
        Self {
            cache: Source::of::<K>(client).labels(ours).watch(Installed::project, move |_| pokes.send_replace(())),
            objects: Objects::new(client, &ApiResource::erase::<K>(&()), ""),
            sent: Mutex::default(),
        }
    }

    /// Sends nothing if this manifest was sent before, and the object has not changed since.
    pub async fn ensure(&self, name: &str, manifest: &Value) -> Result<(), RequestError> {
        let digest = tag(&[&manifest.to_string()]);
        let live = self.cache.get(&ObjectKey::new("", name));
        let before = self.sent.lock().get(name).filter(|(sent, _)| *sent == digest).map(|(_, result)| result.clone());
        match (before, &live) {
            (Some(Err(invalid)), _) => return Err(invalid),
            (Some(Ok(made)), Some(live)) if made == (live.uid.clone(), live.generation) => return Ok(()),
            _ => {}
        }
        let reply = match &live {
            Some(live) => self.objects.set_spec(live, &manifest["spec"]).await,
            None => self.objects.create(manifest).await,
        };
        match (&reply, &live) {
            (Ok(wire), _) => self.cache.absorb(wire),
            // Someone has taken our label off, so the watch does not show it.
            (Err(RequestError::Exists), _) => {
                self.cache.absorb(&self.objects.relabel(name, &manifest["metadata"]["labels"]).await?);
            }
            _ => {}
        }
        let result = reply.map(|wire| (wire.keep(()).uid, wire.metadata.generation));
        if result.as_ref().err().is_none_or(is_invalid) {
            self.sent.lock().insert(name.to_owned(), (digest, result.clone()));
        }
        result.map(drop)
    }

    pub async fn remove(&self, name: &str) -> Result<(), RequestError> {
        if let Some(live) = self.cache.get(&ObjectKey::new("", name)) {
            self.cache.deleted(&live, self.objects.delete(&live, Deletion::Plain).await?);
        }
        Ok(())
    }

    /// Removes all the others, and returns the failures by window.
    pub async fn keep_only(&self, wanted: &HashSet<String>) -> Vec<(String, RequestError)> {
        self.sent.lock().retain(|name, _| wanted.contains(name));
        let unwanted = self.cache.all().into_iter().filter(|live| !wanted.contains(&*live.key.name));
        let remove = |live: std::sync::Arc<crate::fleet::Object<Installed>>| async move {
            self.remove(&live.key.name).await.err().map(|error| (live.window.clone(), error))
        };
        futures::future::join_all(unwanted.map(remove)).await.into_iter().flatten().collect()
    }
}

pub fn is_invalid(error: &RequestError) -> bool {
    error.code() == Some(http::StatusCode::UNPROCESSABLE_ENTITY)
}
