//! The requests that commands send to the management cluster.

use std::fmt::Debug;

use anyhow::{Context, anyhow};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ListParams},
    core::{NamespaceResourceScope, Selector},
};
use serde::de::DeserializeOwned;

use super::{connect::Selection, output};
use crate::{
    api::{ObjectKey, change_window::ChangeWindow, host::GroupKind, scheduled_machine::ScheduledMachine},
    fleet::Wire,
};

/// The field manager of what people do through the command line, as distinct from what the manager does.
pub(super) const FIELD_MANAGER: &str = "rota-cli";
const PAGE: u32 = 2000;

/// A namespaced kind that we have a type for.
pub(super) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned> Kind for K {}

/// A connection to the management cluster.
pub(super) struct Server {
    pub client: kube::Client,
    pub namespace: String,
    pub address: String,
}

impl Server {
    /// The namespace to look in, or none for all of them.
    pub(super) fn scope(&self, selection: &Selection) -> Option<&str> {
        (!selection.all_namespaces).then_some(&self.namespace)
    }

    pub(super) fn api<K: Kind>(&self, namespace: Option<&str>) -> Api<K> {
        match namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    /// A failed request, in the server's own words if it answered.
    pub(super) fn explain(&self, error: kube::Error) -> anyhow::Error {
        match error {
            kube::Error::Api(status) => anyhow!("{}", status.message.trim()),
            other => anyhow!("no answer from {}: {}", self.address, anyhow::Error::from(other).root_cause()),
        }
    }

    pub(super) async fn list<K: Kind>(&self, namespace: Option<&str>, params: ListParams) -> anyhow::Result<Vec<K>> {
        let missing =
            || format!("this cluster has no {} CRD; is it the management cluster? `rota crds` prints it", K::kind(&()));
        self.pages(self.api::<K>(namespace), params).await?.with_context(missing)
    }

    /// Objects that need not decode, of a kind that need not be installed.
    pub(super) async fn list_wires(&self, kind: &ApiResource, namespace: Option<&str>) -> anyhow::Result<Vec<Wire>> {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        };
        Ok(self.pages(api, ListParams::default()).await?.unwrap_or_default())
    }

    pub(super) async fn list_foreign(&self, kind: &GroupKind, namespace: Option<&str>) -> anyhow::Result<Vec<Wire>> {
        match self.discover(kind).await? {
            Some(kind) => self.list_wires(&kind, namespace).await,
            None => Ok(Vec::new()),
        }
    }

    /// The ChangeWindows that `selector` selects. None where the CRD, which is optional, is not installed.
    pub(super) async fn change_windows(&self, selector: Option<&Selector>) -> anyhow::Result<Vec<ChangeWindow>> {
        let params = ListParams { label_selector: selector.map(Selector::to_string), ..ListParams::default() };
        let mut windows: Vec<ChangeWindow> =
            self.pages(Api::all(self.client.clone()), params).await?.unwrap_or_default();
        windows.iter_mut().for_each(|window| window.metadata.managed_fields = None);
        Ok(windows)
    }

    /// Absent if the kind is not served.
    async fn pages<K>(&self, api: Api<K>, mut params: ListParams) -> anyhow::Result<Option<Vec<K>>>
    where
        K: Resource + Clone + Debug + DeserializeOwned,
    {
        let (mut all, mut progress) = (Vec::new(), None);
        params.limit = Some(PAGE);
        loop {
            let page = match api.list(&params).await {
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
                page => page.map_err(|error| self.explain(error))?,
            };
            all.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Some(all));
            }
            let left = page.metadata.remaining_item_count.and_then(|left| usize::try_from(left).ok()).unwrap_or(0);
            let bar = progress.get_or_insert_with(|| output::progress("Listing", 0));
            bar.set_length((all.len() + left) as u64);
            bar.set_position(all.len() as u64);
        }
    }

    pub(super) async fn get<K: Kind>(&self, key: &ObjectKey) -> anyhow::Result<Option<K>> {
        self.api(Some(&key.namespace)).get_opt(&key.name).await.map_err(|error| self.explain(error))
    }

    /// The selected machines. A name that does not exist is an error.
    pub(super) async fn machines(&self, selection: &Selection) -> anyhow::Result<Vec<ScheduledMachine>> {
        if selection.names.is_empty() {
            let label_selector = selection.selector.as_ref().map(Selector::to_string);
            return self.list(self.scope(selection), ListParams { label_selector, ..ListParams::default() }).await;
        }
        let mut machines = Vec::new();
        for name in &selection.names {
            let machine = self.get(&ObjectKey::new(&self.namespace, name)).await?;
            machines
                .push(machine.with_context(|| format!("no ScheduledMachine {name} in namespace {}", self.namespace))?);
        }
        Ok(machines)
    }

    /// Someone else's kind, in the version that the server prefers. Absent if it is not installed.
    pub(super) async fn discover(&self, kind: &GroupKind) -> anyhow::Result<Option<ApiResource>> {
        let group = match kube::discovery::group(&self.client, &kind.group).await {
            Err(kube::Error::Discovery(_)) => return Ok(None),
            group => group.map_err(|error| self.explain(error))?,
        };
        let any_version = || group.resources_by_stability().into_iter().find(|(found, _)| found.kind == *kind.kind);
        Ok(group.recommended_kind(&kind.kind).or_else(any_version).map(|(resource, _)| resource))
    }

    pub(super) async fn get_foreign(
        &self,
        kind: &ApiResource,
        key: &ObjectKey,
    ) -> anyhow::Result<Option<DynamicObject>> {
        let api = Api::namespaced_with(self.client.clone(), &key.namespace, kind);
        api.get_opt(&key.name).await.map_err(|error| self.explain(error))
    }
}
