//! The kinds that match a pattern in one cluster, with their subresources.

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::{ApiResource, GroupVersionKind};

use crate::{api::change_window::KindPattern, fleet::RequestError};

pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// Each has its own name as `plural`.
    pub subresources: Vec<ApiResource>,
}

/// One entry for each kind, whichever versions it is served in.
pub async fn matching(client: &kube::Client, pattern: &KindPattern) -> Result<Vec<Served>, RequestError> {
    if let (Some(group), Some(version)) = (pattern.group.exact(), pattern.version.exact()) {
        return match read(client, pattern, group, version).await {
            Err(RequestError::KindMissing) => Ok(Vec::new()),
            found => found,
        };
    }
    let groups = client.list_api_groups().await?.groups;
    let versions = groups.iter().flat_map(|group| group.versions.iter().map(|one| (&*group.name, &*one.version)));
    let versions = versions.chain([("", "v1")]).filter(|(g, v)| pattern.group.matches(g) && pattern.version.matches(v));
    let reads: Vec<_> = versions.map(|(group, version)| read(client, pattern, group, version)).collect();
    let mut found = Vec::<Served>::new();
    for served in stream::iter(reads).buffered(8).collect::<Vec<_>>().await {
        match served {
            Ok(served) => found.extend(served),
            // An extension server that is down takes no writes either.
            Err(RequestError::KindMissing | RequestError::Answered { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    let mut seen = std::collections::HashSet::new();
    found.retain(|Served { resource, .. }| seen.insert((resource.group.clone(), resource.plural.clone())));
    Ok(found)
}

async fn read(
    client: &kube::Client,
    pattern: &KindPattern,
    group: &str,
    version: &str,
) -> Result<Vec<Served>, RequestError> {
    let APIResourceList { resources, .. } = match group {
        "" => client.list_core_api_resources(version).await?,
        _ => client.list_api_group_resources(&format!("{group}/{version}")).await?,
    };
    let erase = |group: &str, version: &str, kind: &str, plural: &str| {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    };
    let parents = resources.iter().filter(|one| !one.name.contains('/') && pattern.kind.matches(&one.kind));
    let served = parents.map(|parent| {
        let subresources = resources.iter().filter_map(|sub| {
            let name = sub.name.strip_prefix(&parent.name)?.strip_prefix('/')?;
            Some(erase(
                sub.group.as_deref().unwrap_or(group),
                sub.version.as_deref().unwrap_or(version),
                &sub.kind,
                name,
            ))
        });
        let resource = erase(group, version, &parent.kind, &parent.name);
        Served { resource, namespaced: parent.namespaced, subresources: subresources.collect() }
    });
    Ok(served.collect())
}

/// The one kind that an exact pattern names, or why a window cannot have it.
pub fn the_one<'a>(served: &'a [Served], pattern: &KindPattern) -> Result<&'a Served, String> {
    match served.first() {
        Some(one) if one.namespaced || pattern.is_node() => Ok(one),
        Some(_) => Err(format!("{pattern} is not namespaced")),
        None => Err(format!("{pattern} is not served")),
    }
}
