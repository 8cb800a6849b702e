//! Objects as they arrive, and as they are kept.
//!
//! Any object decodes as a [`Wire`], so a strange one never breaks a list or a watch. Each cache then keeps only the
//! projection that its user needs, as an [`Object`].

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use kube::core::{ApiResource, DynamicResourceScope};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::api::ObjectKey;

/// An object of any kind, with its spec and status not yet decoded and its managed fields dropped.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wire {
    pub api_version: String,
    #[serde(deserialize_with = "lean")]
    pub metadata: ObjectMeta,
    pub spec: Option<Box<RawValue>>,
    pub status: Option<Box<RawValue>>,
}

impl Wire {
    pub fn key(&self) -> ObjectKey {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        ObjectKey::new(namespace.as_deref().unwrap_or_default(), name.as_deref().unwrap_or_default())
    }

    pub fn version(&self) -> Version {
        Version(self.metadata.resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or_default())
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(name).map(String::as_str)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(name).map(String::as_str)
    }

    pub fn owners(&self) -> &[OwnerReference] {
        self.metadata.owner_references.as_deref().unwrap_or_default()
    }

    pub fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }

    pub fn created(&self) -> Timestamp {
        self.metadata.creation_timestamp.as_ref().map(timestamp).unwrap_or_default()
    }

    pub fn try_spec<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.spec.as_deref().map_or("{}", RawValue::get))
    }

    /// The spec, or the default if it is absent or has another shape.
    pub fn spec<T: DeserializeOwned + Default>(&self) -> T {
        self.try_spec().unwrap_or_default()
    }

    /// The status, or the default if it is absent or has another shape.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        self.status.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// Keeps this object's identity, with `body` in place of the rest.
    pub fn keep<T>(&self, body: T) -> Object<T> {
        Object {
            key: self.key(),
            uid: self.metadata.uid.as_deref().unwrap_or_default().into(),
            version: self.version(),
            deleted: self.metadata.deletion_timestamp.as_ref().map(timestamp),
            body,
        }
    }
}

fn timestamp(time: &Time) -> Timestamp {
    Timestamp::from_second(time.0.as_second()).unwrap_or_default()
}

fn lean<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Lean {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        deletion_grace_period_seconds: Option<i64>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let lean = Lean::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: lean.name,
        namespace: lean.namespace,
        uid: lean.uid,
        resource_version: lean.resource_version,
        generation: lean.generation,
        creation_timestamp: lean.creation_timestamp,
        deletion_timestamp: lean.deletion_timestamp,
        deletion_grace_period_seconds: lean.deletion_grace_period_seconds,
        labels: lean.labels,
        annotations: lean.annotations,
        finalizers: lean.finalizers,
        owner_references: lean.owner_references,
        ..ObjectMeta::default()
    })
}

impl kube::Resource for Wire {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A resourceVersion. Those of one kind on one server are ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u128);

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

pub type Uid = std::sync::Arc<str>;

/// What is kept of an object: enough to write to it safely, and a projection of the rest.
#[derive(Clone, Debug)]
pub struct Object<T> {
    pub key: ObjectKey,
    pub uid: Uid,
    pub version: Version,
    /// Its deletionTimestamp.
    pub deleted: Option<Timestamp>,
    pub body: T,
}

impl<T> std::ops::Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

/// A condition on an object of someone else's kind.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ForeignCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}
