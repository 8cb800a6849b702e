//! The rights that rota needs, and a check of which a client lacks.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{Api, api::PostParams};

use super::RequestError;

/// Verbs on one resource, which may be `resource/subresource`.
#[derive(Clone, Copy, Debug)]
pub struct Right {
    pub group: &'static str,
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
}

impl Right {
    pub const fn new(group: &'static str, resource: &'static str, verbs: &'static [&'static str]) -> Self {
        Self { group, resource, verbs }
    }
}

/// What a workload cluster's kubeconfig needs for taints, drains and reclaims.
pub const WORKLOAD: &[Right] = &[
    Right::new("", "nodes", &["list", "watch", "patch", "delete"]),
    Right::new("", "pods", &["list", "watch", "delete"]),
    Right::new("", "pods/eviction", &["create"]),
    Right::new("apps", "daemonsets", &["get"]),
];

/// Those of `rights` that `client` lacks in `namespace` ("" for all), each worded like `patch nodes`.
pub async fn missing(client: &kube::Client, rights: &[Right], namespace: &str) -> Result<Vec<String>, RequestError> {
    let reviews = &Api::<SelfSubjectAccessReview>::all(client.clone());
    let mut asks = Vec::new();
    for right in rights {
        asks.extend(right.verbs.iter().map(|verb| lacks(reviews, *right, verb, namespace)));
    }
    let answers: Vec<_> = futures::stream::iter(asks).buffered(8).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn lacks(
    reviews: &Api<SelfSubjectAccessReview>,
    right: Right,
    verb: &str,
    namespace: &str,
) -> Result<Option<String>, RequestError> {
    let (resource, subresource) = right.resource.split_once('/').unwrap_or((right.resource, ""));
    let attributes = ResourceAttributes {
        group: Some(right.group.into()),
        resource: Some(resource.into()),
        subresource: Some(subresource.into()),
        verb: Some(verb.into()),
        namespace: Some(namespace.into()),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let review =
        reviews.create(&PostParams::default(), &SelfSubjectAccessReview { spec, ..Default::default() }).await?;
    let group = if right.group.is_empty() { String::new() } else { format!(".{}", right.group) };
    Ok((!review.status.is_some_and(|status| status.allowed)).then(|| format!("{verb} {}{group}", right.resource)))
}
