//! Requests for the objects of one kind.
//!
//! A write can land after its sender has lost the shard, so each carries what makes that harmless: an update the
//! resourceVersion, a delete the UID, a create a fixed name.

use kube::{
    Resource,
    api::{ApiResource, DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy},
    core::Request,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Object, RequestError, Wire};
use crate::api::names;

/// The objects of one kind in one namespace.
pub struct Objects {
    client: kube::Client,
    requests: Request,
}

impl Objects {
    /// An empty `namespace` is for a cluster-scoped kind.
    pub fn new(client: &kube::Client, resource: &ApiResource, namespace: &str) -> Self {
        let path = Wire::url_path(resource, Some(namespace).filter(|namespace| !namespace.is_empty()));
        Self { client: client.clone(), requests: Request::new(path) }
    }

    pub fn of<K: Resource<DynamicType = ()>>(client: &kube::Client, namespace: &str) -> Self {
        Self::new(client, &ApiResource::erase::<K>(&()), namespace)
    }

    /// A live read.
    pub async fn get(&self, name: &str) -> Result<Option<Wire>, RequestError> {
        absent_is_none(self.send(self.requests.get(name, &GetParams::default())?).await)
    }

    /// A live read that keeps every field.
    pub async fn get_whole(&self, name: &str) -> Result<Option<Value>, RequestError> {
        let reply = absent_is_none(self.send(self.requests.get(name, &GetParams::default())?).await)?;
        reply.map(whole).transpose()
    }

    /// Replaces the object at the resourceVersion that `object` bears, or creates it if it bears none.
    pub async fn write_whole(&self, name: &str, object: &Value) -> Result<Value, RequestError> {
        let body = serde_json::to_vec(object)?;
        let request = match object["metadata"]["resourceVersion"] {
            Value::Null => self.requests.create(&post(), body)?,
            _ => self.requests.replace(name, &post(), body)?,
        };
        whole(self.send(request).await?)
    }

    /// A live read, for those who may only list.
    pub async fn is_listed<T>(&self, seen: &Object<T>) -> Result<bool, RequestError> {
        let params = kube::api::ListParams::default().fields(&format!("metadata.name={}", seen.key.name));
        let list: kube::core::ObjectList<Wire> = self.client.request(self.requests.list(&params)?).await?;
        Ok(list.items.iter().any(|item| item.metadata.uid.as_deref() == Some(&seen.uid)))
    }

    pub async fn create(&self, object: &impl Serialize) -> Result<Wire, RequestError> {
        self.send(self.requests.create(&post(), serde_json::to_vec(object)?)?).await
    }

    /// Applies a JSON merge patch, if the object is still as `seen`.
    pub async fn patch<T>(&self, seen: &Object<T>, mut patch: Value) -> Result<Wire, RequestError> {
        patch["metadata"]["resourceVersion"] = seen.version.to_string().into();
        self.send(self.requests.patch(&seen.key.name, &patching(), &Patch::Merge(patch))?).await
    }

    /// Replaces the whole status, if the object is still as `seen`.
    pub async fn set_status<T>(&self, seen: &Object<T>, status: &impl Serialize) -> Result<Wire, RequestError> {
        let patch = replacing(seen, "/status", status);
        self.send_json_patch(self.requests.patch_subresource("status", &seen.key.name, &patching(), &patch)?).await
    }

    /// Replaces the whole spec, if the object is still as `seen`.
    pub async fn set_spec<T>(&self, seen: &Object<T>, spec: &impl Serialize) -> Result<Wire, RequestError> {
        self.send_json_patch(self.requests.patch(&seen.key.name, &patching(), &replacing(seen, "/spec", spec))?).await
    }

    /// Adds labels that the object of this name should always have, which is why doing so late is harmless.
    pub async fn relabel(&self, name: &str, labels: &Value) -> Result<Wire, RequestError> {
        self.send(self.requests.patch(name, &patching(), &Patch::Merge(json!({"metadata": {"labels": labels}})))?).await
    }

    async fn send_json_patch(&self, mut request: http::Request<Vec<u8>>) -> Result<Wire, RequestError> {
        let json_patch = http::HeaderValue::from_static("application/json-patch+json");
        request.headers_mut().insert(http::header::CONTENT_TYPE, json_patch);
        self.send(request).await
    }

    /// Deletes the object that was `seen`, and no successor of the same name. Returns it if it lingers.
    pub async fn delete<T>(&self, seen: &Object<T>, how: Deletion) -> Result<Option<Wire>, RequestError> {
        let params = DeleteParams {
            grace_period_seconds: if let Deletion::Grace(seconds) = how { Some(seconds) } else { None },
            propagation_policy: (how == Deletion::Orphan).then_some(PropagationPolicy::Orphan),
            preconditions: Some(Preconditions {
                uid: Some(seen.uid.to_string()),
                resource_version: (how == Deletion::IfUnchanged).then(|| seen.version.to_string()),
            }),
            ..DeleteParams::default()
        };
        let reply = absent_is_none(self.send::<Wire>(self.requests.delete(&seen.key.name, &params)?).await)?;
        Ok(reply.filter(|object| object.metadata.deletion_timestamp.is_some()))
    }

    /// Evicts the pod that was `seen`, and no successor of the same name.
    pub async fn evict<T>(&self, seen: &Object<T>) -> Result<(), RequestError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": seen.key.name, "namespace": seen.key.namespace},
            "deleteOptions": {"preconditions": {"uid": seen.uid}},
        });
        let body = serde_json::to_vec(&eviction)?;
        self.send::<Wire>(self.requests.create_subresource("eviction", &seen.key.name, &post(), body)?).await.map(drop)
    }

    async fn send<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T, RequestError> {
        Ok(serde_json::from_str(&self.client.request_text(request).await?)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Plain,
    /// Only if nobody has written to the object since it was seen.
    IfUnchanged,
    /// Leaving what it owns.
    Orphan,
    /// With this many seconds to stop.
    Grace(u32),
}

/// Refuses a reply that is no object, so that its fields can be assigned to.
fn whole(reply: Value) -> Result<Value, RequestError> {
    let unreadable = || RequestError::Transport("the reply was unreadable".into());
    reply["metadata"].is_object().then_some(reply).ok_or_else(unreadable)
}

fn absent_is_none<T>(reply: Result<T, RequestError>) -> Result<Option<T>, RequestError> {
    match reply {
        Err(RequestError::NotFound) => Ok(None),
        reply => reply.map(Some),
    }
}

fn replacing<T>(seen: &Object<T>, path: &str, value: &impl Serialize) -> Patch<Value> {
    Patch::Merge(json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": seen.version.to_string()},
        {"op": "add", "path": path, "value": value},
    ]))
}

fn post() -> PostParams {
    PostParams { field_manager: Some(names::MANAGER.into()), ..PostParams::default() }
}

fn patching() -> PatchParams {
    PatchParams { field_manager: Some(names::MANAGER.into()), ..PatchParams::default() }
}

/// The list `finalizers` with `name` present or absent, and all others as they are.
pub fn with_finalizer<'a>(finalizers: &'a [String], name: &'a str, present: bool) -> Vec<&'a str> {
    let others = finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != name);
    others.chain(present.then_some(name)).collect()
}
