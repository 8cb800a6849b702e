//! A window's reads and writes, made as its service account.

use http::{HeaderValue, StatusCode};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Resource,
    api::{ApiResource, ListParams, Patch, PatchParams},
    core::{Request, Selector, Status},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{
    journal::{Batch, Entry, Write},
    label, tag,
};
use crate::{
    api::{
        change_window::{Account, account_user},
        host::GroupKind,
        names,
    },
    fleet::{Kinds, Objects, RequestError, Wire},
};

/// How many requests one window has under way at a site.
pub const AT_ONCE: usize = 16;
const PAGE: u32 = 500;
/// How often a write is tried at once while others keep changing the object.
const TRIES: usize = 6;
const MANAGER_PREFIX: &str = "rota-window:";

pub struct Actor<'a> {
    client: &'a kube::Client,
    window: &'a str,
    user: String,
    turns: Semaphore,
}

#[derive(Deserialize)]
pub struct Page {
    pub items: Vec<Value>,
    pub metadata: kube::core::ListMeta,
}

impl<'a> Actor<'a> {
    pub fn new(client: &'a kube::Client, window: &'a str, account: &Account) -> Self {
        Self { client, window, user: account_user(&account.namespace, &account.name), turns: Semaphore::new(AT_ONCE) }
    }

    async fn send<T: DeserializeOwned>(&self, mut request: http::Request<Vec<u8>>) -> kube::Result<T> {
        let mark = format!("impersonate-extra-{}", names::window::MARK.replace('/', "%2f"));
        for (name, value) in [("impersonate-user", &*self.user), (&mark, self.window)] {
            let header = || Ok::<_, http::Error>((http::HeaderName::try_from(name)?, HeaderValue::try_from(value)?));
            request.headers_mut().extend([header().map_err(kube::Error::HttpError)?]);
        }
        let _turn = self.turns.acquire().await;
        serde_json::from_str(&self.client.request_text(request).await?).map_err(kube::Error::SerdeError)
    }

    pub async fn page(
        &self,
        resource: &ApiResource,
        namespace: &str,
        selector: &Selector,
        continue_token: Option<String>,
    ) -> Result<Page, RequestError> {
        let params = ListParams { continue_token, ..ListParams::default().labels_from(selector).limit(PAGE) };
        Ok(self.send(requests(resource, namespace).list(&params)?).await?)
    }

    /// Nothing if the object is gone, or is another of the same name.
    pub async fn read(
        &self,
        resource: &ApiResource,
        entry: &Entry,
        subresource: &str,
    ) -> Result<Option<Value>, RequestError> {
        let requests = requests(resource, &entry.namespace);
        let request = match subresource {
            "" => requests.get(&entry.name, &Default::default())?,
            _ => requests.get_subresource(subresource, &entry.name)?,
        };
        match self.send::<Value>(request).await.map_err(RequestError::from) {
            Ok(object) => Ok((object["metadata"]["uid"] == *entry.uid).then_some(object)),
            Err(RequestError::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Applies a patch to the object that was recorded. Returns whether that still exists.
    pub async fn apply(
        &self,
        batch: &Batch,
        entry: &Entry,
        write: &Write,
        patch: &Value,
    ) -> Result<bool, RequestError> {
        let result = self.try_apply(batch, entry, write, patch, false).await;
        let gone = match &result {
            Err(RequestError::KindMissing) => {
                let found = Kinds::new(self.client.clone()).find(&GroupKind::new(&batch.group, &batch.kind), &[]).await;
                found == Err(RequestError::KindMissing)
            }
            // The account's rights go with the namespace.
            Err(error) if error.code() == Some(StatusCode::FORBIDDEN) => {
                let namespace = Objects::of::<Namespace>(self.client, "").get(&entry.namespace).await;
                namespace.is_ok_and(|found| found.is_none_or(|found| found.metadata.deletion_timestamp.is_some()))
            }
            _ => false,
        };
        if gone { Ok(false) } else { result }
    }

    /// Tries an entry's `onEnd` as a forced dry run. A conflict or a lack of rights is no failure: both have remedies.
    pub async fn rehearse_end(&self, batch: &Batch, entry: &Entry) -> Result<(), RequestError> {
        let Some((write, patch)) = batch.end.as_ref().zip(batch.patch(entry.end)) else { return Ok(()) };
        match self.try_apply(batch, entry, write, patch, true).await {
            Err(error) if error.code() == Some(StatusCode::FORBIDDEN) || error == RequestError::Conflict => Ok(()),
            result => result.map(drop),
        }
    }

    async fn try_apply(
        &self,
        batch: &Batch,
        entry: &Entry,
        write: &Write,
        patch: &Value,
        dry_run: bool,
    ) -> Result<bool, RequestError> {
        let resource = batch.resource();
        let manager = format!("{MANAGER_PREFIX}{}:{}", label(self.window), tag(&[self.window, &batch.action]));
        let mut params = PatchParams { force: write.force || dry_run, dry_run, ..PatchParams::apply(&manager) };
        let mut version = entry.untouched.as_deref().map(Value::from);
        for _ in 0..TRIES {
            let version = match version.take() {
                Some(version) => version,
                None => match self.read(&resource, entry, &write.subresource).await? {
                    Some(live) => live["metadata"]["resourceVersion"].clone(),
                    None => return Ok(false),
                },
            };
            let mut body = patch.as_object().cloned().unwrap_or_default();
            let mut metadata = patch["metadata"].as_object().cloned().unwrap_or_default();
            // The UID keeps the apply from creating, and the version keeps a late one from parking what is restored.
            let identity = [("namespace", &entry.namespace), ("name", &entry.name), ("uid", &entry.uid)];
            metadata.extend(identity.map(|(field, value)| (field.to_owned(), json!(value))));
            metadata.insert("resourceVersion".into(), version);
            let head =
                [("apiVersion", json!(write.api_version)), ("kind", json!(write.kind)), ("metadata", metadata.into())];
            body.extend(head.map(|(field, value)| (field.to_owned(), value)));

            let (requests, body) = (requests(&resource, &entry.namespace), Patch::Apply(body));
            let request = match &*write.subresource {
                "" => requests.patch(&entry.name, &params, &body)?,
                subresource => requests.patch_subresource(subresource, &entry.name, &params, &body)?,
            };
            let status = match self.send::<serde::de::IgnoredAny>(request).await {
                Ok(_) => return Ok(true),
                Err(kube::Error::Api(status)) => status,
                Err(error) => return Err(error.into()),
            };
            match (status.code, rivals_are_windows(&status)) {
                // Windows go on owning the fields that they have restored, and the stack settles their order.
                (409, Some(true)) => params.force = true,
                (409, Some(false)) => {
                    return Err(RequestError::Answered { code: StatusCode::CONFLICT, message: status.message });
                }
                (404 | 409, _) => {}
                _ => return Err((*status).into()),
            }
        }
        Err(RequestError::Conflict)
    }
}

/// Whether the field managers that an apply conflicts with are all windows', if it conflicts with any.
fn rivals_are_windows(status: &Status) -> Option<bool> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let rivals = causes.filter(|cause| cause.reason == "FieldManagerConflict");
    rivals.map(|cause| cause.message.contains(&format!("\"{MANAGER_PREFIX}"))).reduce(|a, b| a && b)
}

fn requests(resource: &ApiResource, namespace: &str) -> Request {
    Request::new(Wire::url_path(resource, Some(namespace)))
}
