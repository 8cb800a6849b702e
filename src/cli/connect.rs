//! Reaching the management cluster, with kubectl's flags.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::{NamespaceResourceScope, Selector, SelectorExt},
};
use serde::de::DeserializeOwned;

use super::{output, selector};
use crate::api::{
    ObjectKey, change_window::ChangeWindow, host::GroupKind, problem::object_name, scheduled_machine::ScheduledMachine,
};
use crate::fleet::Wire;

/// The field manager of what people do through the command line, as distinct from what the manager does.
pub(super) const FIELD_MANAGER: &str = "rota-cli";
const PAGE: u32 = 2000;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connect {
    /// The management cluster's kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = name)]
    pub namespace: Option<String>,
}

/// For a command about a whole installation, which covers every namespace unless it is given one.
#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("Only this namespace [default: all]")))]
pub(super) struct Everywhere {
    /// Every namespace, as is the default
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    pub connect: Connect,
}

impl Everywhere {
    pub(super) fn scope(&self) -> Option<&str> {
        self.connect.namespace.as_deref().filter(|_| !self.all_namespaces)
    }
}

/// Which ScheduledMachines a command is about.
#[derive(clap::Args)]
pub(super) struct Selection {
    /// ScheduledMachines, by name
    #[arg(value_name = "NAME", value_parser = machine_name, conflicts_with_all = ["selector", "all_namespaces"])]
    pub names: Vec<String>,
    /// Those with these labels, such as desk=fx
    #[arg(short = 'l', long, value_parser = selector::parse)]
    pub selector: Option<Selector>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

pub(super) fn name(text: &str) -> Result<String, String> {
    object_name(text).map(|()| text.to_owned())
}

/// Takes `sm/NAME` too, and what `kubectl get -o name` prints.
fn machine_name(text: &str) -> Result<String, String> {
    let is_ours = |kind: &str| kind == "sm" || kind.to_lowercase().starts_with("scheduledmachine");
    name(text.split_once('/').filter(|(kind, _)| is_ours(kind)).map_or(text, |(_, name)| name))
}

impl Selection {
    pub(super) fn takes(&self, object: &impl ResourceExt) -> bool {
        (self.names.is_empty() || self.names.contains(&object.name_any()))
            && self.selector.as_ref().is_none_or(|selector| selector.matches(object.labels()))
    }
}

pub(super) fn key(object: &impl Resource) -> ObjectKey {
    let meta = object.meta();
    ObjectKey::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
}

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

impl Connect {
    /// Connects, and runs `work` to its end.
    pub(super) fn run<T>(&self, work: impl AsyncFnOnce(&Server) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { work(&self.server().await?).await })
    }

    async fn server(&self) -> anyhow::Result<Server> {
        let mut config = load(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_secs(60));
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let address = config.cluster_url.to_string();
        Ok(Server { client: config.try_into().context("cannot use the kubeconfig")?, namespace, address })
    }
}

/// The settings that kubectl would use, or else those of the pod that we run in.
pub(super) async fn load(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = match kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        Ok(file) => kube::Config::from_custom_kubeconfig(file, &options).await,
        Err(error) if kubeconfig.is_some() || context.is_some() => Err(error),
        Err(error) if std::env::var_os("KUBECONFIG").is_some() => Err(error),
        Err(error) => kube::Config::incluster().map_err(|_| error),
    };
    // A parser's error quotes the lines around it, which may hold a credential.
    let first_line =
        |error: kube::config::KubeconfigError| anyhow!("{}", error.to_string().lines().next().unwrap_or(""));
    config.map_err(first_line).context("cannot use the kubeconfig; set KUBECONFIG or --kubeconfig")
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
        let any_version = || group.resources_by_stability().into_iter().find(|(found, _)| found.kind == kind.kind);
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
