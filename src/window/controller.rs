//! Starts a task for each site, wakes them all at each boundary, and writes the windows' statuses.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::core::Expression;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Settings,
    metrics::Metrics,
    object::{View, Window},
    report::{self, Verdict},
    shelf::Spine,
    site::{self, Shared, Site},
};
use crate::{
    api::{
        ClusterKey,
        change_window::{
            ChangeWindow,
            status::{ChangeWindowStatus, ClusterResult, MANAGEMENT},
        },
        names,
    },
    fleet::{
        Alarms, Backoff, Fleet, FleetNotice, Management, Namespaces, Notice, Object, Objects, RequestError, Source,
        with_finalizer,
    },
    shard::{ShardId, Tenure},
};

const RETRY: Backoff = Backoff::millis(100, 15_000);
/// At a boundary every site has news at once, and a status holds them all.
const BETWEEN_REPORTS: Duration = Duration::from_millis(200);
const JOURNALS_AT_ONCE: usize = 8;

enum Message {
    Windows,
    Cluster(ClusterKey),
    Site(String),
}

type Sites = Mutex<HashMap<String, (Arc<Site>, AbortOnDropHandle<Infallible>)>>;

pub struct Controller {
    shared: Arc<Shared>,
    inbox: mpsc::UnboundedReceiver<Message>,
}

impl Controller {
    pub fn new(management: Management, fleet: Fleet, settings: Settings, registry: &mut Registry) -> Self {
        let (sender, inbox) = mpsc::unbounded_channel();
        let news = watch::Sender::new(());

        let (send, tell) = (sender.clone(), news.clone());
        let windows = Source::of::<ChangeWindow>(&management.reader).watch(Window::project, move |notice| {
            let Notice::Changed(change) = notice else { return };
            // A site's result is no news to the other sites.
            let [before, after] = [&change.before, &change.after].map(|window| {
                let window = window.as_ref()?;
                let listed: Vec<_> = window.status.clusters.iter().map(|cluster| &cluster.name).collect();
                Some((&window.uid, window.generation, window.deleted, window.is_guarded(), listed))
            });
            if before != after {
                drop(send.send(Message::Windows));
            }
            tell.send_replace(());
        });
        let send = sender.clone();
        let journals = Source::of::<Secret>(&management.reader).within(&Namespaces([settings.home.clone()].into()));
        let journals = journals.labels(Expression::Exists(names::window::SITE.into())).metadata_only();
        let journals = journals.watch(Spine::project, move |notice| {
            if let Notice::Changed(change) = notice {
                change.after.or(change.before).map(|journal| send.send(Message::Site(journal.site.clone())));
            }
        });
        fleet.listen(move |notice| {
            if let FleetNotice::Cluster(key) = notice {
                drop(sender.send(Message::Cluster(key.clone())));
            }
        });
        registry
            .register_collector(Box::new(Metrics { windows: windows.clone(), holdings: management.holdings.clone() }));
        let turns = Semaphore::new(JOURNALS_AT_ONCE);
        Self { shared: Arc::new(Shared { settings, management, fleet, windows, journals, turns, news }), inbox }
    }

    pub async fn run(mut self) {
        // Until then, a journal would seem to have lost its window.
        self.shared.windows.listed().await;
        self.shared.journals.listed().await;
        self.shared.fleet.listed().await;
        let (shared, sites) = (self.shared.clone(), Sites::default());
        tokio::select! {
            () = self.supervise(&sites) => {}
            never = keep_reporting(&shared, &sites) => match never {},
        }
    }

    async fn supervise(&mut self, sites: &Sites) {
        let (mut holdings, mut alarms) = (self.shared.management.holdings.clone(), Alarms::default());
        holdings.mark_changed();
        loop {
            let mut wake_all = false;
            tokio::select! {
                Ok(()) = holdings.changed() => {
                    self.review(sites, MANAGEMENT, first_shard(&self.shared).map(|tenure| (tenure, None)));
                    wake_all = sites.lock().is_empty();
                }
                message = self.inbox.recv() => match message {
                    Some(Message::Windows) => wake_all = true,
                    Some(Message::Site(name)) => sites.lock().get(&name).iter().for_each(|(site, _)| site.pokes.send_replace(())),
                    Some(Message::Cluster(key)) => {
                        let cluster = self.shared.fleet.cluster(&key);
                        self.review(sites, &key.to_string(), cluster.map(|one| (one.tenure().clone(), Some(one))));
                    }
                    None => return,
                },
                () = alarms.sleep() => {}
            }
            let now = Timestamp::now();
            if wake_all | alarms.went_back(now) | !alarms.take_due(now).is_empty() {
                // The alarm is set first, so that no boundary falls between a site's look at the clock and ours.
                let wake = |window: &Arc<Object<Window>>| window.phase(now)?.wake(window.spec.as_ref().ok()?, now);
                alarms.set(&(), self.shared.windows.all().iter().filter_map(wake).min());
                sites.lock().values().for_each(|(site, _)| site.pokes.send_replace(()));
                self.shared.news.send_replace(());
            }
        }
    }

    /// Starts, pokes or stops the task of one site.
    fn review(&self, sites: &Sites, name: &str, held: Option<(Tenure, Option<Arc<crate::fleet::Cluster>>)>) {
        let mut sites = sites.lock();
        self.shared.news.send_replace(());
        let Some((tenure, cluster)) = held else { return drop(sites.remove(name)) };
        let same = |site: &Site| {
            site.tenure == tenure && site.cluster.as_ref().map(Arc::as_ptr) == cluster.as_ref().map(Arc::as_ptr)
        };
        match sites.get(name) {
            Some((site, _)) if same(site) => site.pokes.send_replace(()),
            _ => {
                let site = Arc::new(Site::new(&self.shared, tenure, cluster));
                sites.insert(name.to_owned(), (site.clone(), AbortOnDropHandle::new(tokio::spawn(site.run()))));
            }
        }
    }
}

fn first_shard(shared: &Shared) -> Option<Tenure> {
    shared.management.holdings.borrow().tenures.get(&ShardId::FIRST).filter(|one| !one.ended().is_cancelled()).cloned()
}

async fn keep_reporting(shared: &Shared, sites: &Sites) -> Infallible {
    let (mut news, mut failures) = (shared.news.subscribe(), 0);
    loop {
        news.mark_unchanged();
        let sites: Vec<_> = sites.lock().values().map(|(site, _)| site.clone()).collect();
        let sites: Vec<_> = sites.into_iter().filter(|site| !site.tenure.ended().is_cancelled()).collect();
        let results = join_all(shared.windows.all().into_iter().map(|window| report(shared, &sites, window))).await;
        let error = results.into_iter().find_map(Result::err);
        if let Some(error) = error.as_ref().filter(|error| !error.is_passing()) {
            tracing::warn!(error = error.explained(), "could not write a ChangeWindow");
        }
        failures = if error.is_some() { failures + 1 } else { 0 };
        sleep(BETWEEN_REPORTS).await;
        tokio::select! {
            _ = news.changed() => {}
            () = sleep(RETRY.jittered(failures)), if failures > 0 => {}
        }
    }
}

/// Writes the results of this replica's sites. Shard 0 adds the sites that are yet to report, and all the rest.
async fn report(shared: &Shared, sites: &[Arc<Site>], mut window: Arc<Object<Window>>) -> Result<(), RequestError> {
    let first = first_shard(shared);
    let Some(tenure) = first.as_ref().or(sites.first().map(|site| &site.tenure)) else { return Ok(()) };
    let api = || Objects::of::<ChangeWindow>(&shared.management.connection.client(tenure.fence()), "");
    let guard = async |window: &Object<Window>, present| {
        let finalizers = with_finalizer(&window.finalizers, names::window::FINALIZER, present);
        shared.windows.written(window, api().patch(window, json!({"metadata": {"finalizers": finalizers}})).await)
    };
    if first.is_some() && window.deleted.is_none() && !window.is_guarded() {
        guard(&window, true).await?;
        window = shared.windows.get(&window.key).unwrap_or(window);
    }

    let now = Timestamp::now();
    let phase = window.phase(now);
    let mut clusters: BTreeMap<_, _> =
        window.status.clusters.iter().map(|one| (one.name.clone(), one.clone())).collect();
    if first.is_some() {
        let mut known = BTreeMap::from([(MANAGEMENT.to_owned(), shared.selects(&window, None))]);
        let records = shared.fleet.records();
        let records = records.iter().filter(|record| record.deleted.is_none() || site::is_guarded(record));
        known.extend(records.map(|record| (record.key.to_string(), shared.selects(&window, Some(record)))));
        clusters.retain(|name, _| known.contains_key(name));
        for (name, _) in known.into_iter().filter(|(_, selected)| *selected) {
            clusters.entry(name.clone()).or_insert(ClusterResult { name, ..ClusterResult::default() });
        }
    }
    for site in sites {
        let view =
            View { wanted: site.is_wanted_by(&window), phase: phase.unwrap_or_default(), window: window.clone(), now };
        match site.findings.lock().verdict(&site.name, &view) {
            Verdict::Behind => {}
            Verdict::Result(result) => drop(clusters.insert(site.name.clone(), result)),
            Verdict::Done => drop(clusters.remove(&site.name)),
        }
    }

    if first.is_some() && window.deleted.is_some() && window.is_guarded() && clusters.is_empty() {
        return guard(&window, false).await;
    }
    let status = match first {
        Some(_) => report::status(&window, phase, clusters, now),
        None => ChangeWindowStatus { clusters: clusters.into_values().collect(), ..window.status.clone() },
    };
    if status != window.status {
        shared.windows.written(&window, api().set_status(&window, &status).await)?;
    }
    Ok(())
}
