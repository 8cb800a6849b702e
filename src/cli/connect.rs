//! Reaching the management cluster, with kubectl's flags.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow};
use kube::{
    Resource, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
    core::{Selector, SelectorExt},
};

use super::{selector, server::Server};
use crate::api::{ObjectKey, syntax::object_name};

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
