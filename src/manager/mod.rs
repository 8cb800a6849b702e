//! The manager: wires the election, the fleet and the reconcilers together, and serves probes and metrics.

mod http;
pub mod logging;
mod metrics;
mod preflight;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, bail};
use prometheus_client::registry::Registry;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    api::names,
    fleet::{self, Connection, Kinds, Management, Namespaces, RequestCounts, Server, Supervisor},
    machine, placement,
    shard::{self, Elector},
    window,
};

pub struct Settings {
    pub config: kube::Config,
    pub listen: SocketAddr,
    pub namespaces: Namespaces,
    pub inventory: Arc<[String]>,
    pub election: shard::Settings,
    pub fleet: fleet::Settings,
    pub machines: machine::Settings,
    /// Absent when placements are off.
    pub placements: Option<placement::Timers>,
    /// Absent when change windows are off.
    pub windows: Option<window::Settings>,
}

/// Runs until SIGTERM or SIGINT, then hands its shards over.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut elector = None;
    let result = tokio::select! {
        result = serve(settings, &mut elector) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(elector) = elector {
        tracing::info!("handing over");
        elector.shutdown().await;
    }
    result
}

async fn serve(settings: Settings, elector: &mut Option<Elector>) -> anyhow::Result<()> {
    let Settings { config, listen, namespaces, inventory, election, fleet, machines, placements, windows } = settings;
    let probes = Arc::new(http::Probes::default());
    let listener = tokio::net::TcpListener::bind(listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {listen}; choose another address with --listen"))?;
    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let mut tasks = JoinSet::new();
    tasks.spawn(named("the HTTP server", http::serve(listener, probes.clone())));

    let requests = RequestCounts::default();
    let connect = |config: &kube::Config, requests| Connection::new(config, Server::Management, requests);
    let connection = connect(&config, requests.clone()).context("the kubeconfig's credentials cannot be used")?;
    let reader = connection.reader();
    let kinds = Kinds::new(reader.clone());
    let features = [
        preflight::Feature {
            on: placements.is_some(),
            group: placement::GROUP,
            rights: placement::RIGHTS,
            wide_rights: &[],
            home_rights: &[],
            role: "rota-placements",
        },
        preflight::Feature {
            on: windows.is_some(),
            group: names::window::GROUP,
            rights: &[],
            wide_rights: window::RIGHTS,
            home_rights: window::HOME_RIGHTS,
            role: "rota-change-windows",
        },
    ];
    preflight::check(&reader, &kinds, &election.namespace, &namespaces, &features).await?;

    let counts = requests.clone();
    let elector = elector.insert(Elector::start(election, move || Ok(connect(&config, counts)?.bare())));
    let management = Management { connection, reader, kinds, namespaces, inventory, holdings: elector.holdings() };
    let mut registry = Registry::with_prefix("rota");
    let supervisor = Supervisor::new(management.clone(), fleet, requests.clone());
    metrics::register(&mut registry, requests, elector.holdings(), supervisor.fleet());
    let placements = placements
        .map(|timers| placement::Controller::new(management.clone(), supervisor.fleet(), timers, &mut registry));
    let windows = windows
        .map(|settings| window::Controller::new(management.clone(), supervisor.fleet(), settings, &mut registry));
    let controller = machine::Controller::new(management, supervisor.fleet(), machines, &mut registry);

    let ready = async {
        controller.listed().await;
        tasks.spawn(named("the fleet", supervisor.run()));
        tasks.spawn(named("the machine reconciler", controller.run()));
        if let Some(placements) = placements {
            tasks.spawn(named("the placement reconciler", placements.run()));
        }
        if let Some(windows) = windows {
            tasks.spawn(named("the change window reconciler", windows.run()));
        }
        elector.join();
        probes.set_ready(registry);
        tracing::info!("ready");
        tasks.join_next().await.transpose()
    };
    tokio::select! {
        task = ready => bail!("{} stopped", task?.unwrap_or("everything")),
        () = elector.failed() => bail!("the election stopped"),
    }
}

async fn named(name: &'static str, task: impl Future) -> &'static str {
    task.await;
    name
}
