//! One cluster that windows act on, and the task that serves it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use kube::core::SelectorExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};

use super::{
    Settings, actions, admission,
    object::{View, Window},
    report::SiteFindings,
    shelf::{Shelf, Spine},
    tag,
    trouble::Reason,
};
use crate::{
    api::{
        ClusterKey,
        change_window::{Account, status::MANAGEMENT},
        names,
    },
    fleet::{Backoff, Cache, Cluster, Fleet, Link, Management, Object, Registered, RequestError},
    shard::Tenure,
};

const PROTECTED: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];
const RETRY: Backoff = Backoff::millis(100, 15_000);
/// How long a deleted WorkloadCluster waits for what windows did there to be undone.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// What all the sites of a replica share.
pub struct Shared {
    pub settings: Settings,
    pub management: Management,
    pub fleet: Fleet,
    pub windows: Cache<Window>,
    pub journals: Cache<Spine>,
    /// Bounds the requests for journals.
    pub turns: Semaphore,
    /// Says that a status may be out of date.
    pub news: watch::Sender<()>,
}

impl Shared {
    /// Whether a window is to act on a WorkloadCluster, or with none on the management cluster.
    pub fn selects(&self, window: &Object<Window>, record: Option<&Object<Registered>>) -> bool {
        match (window.spec.as_ref().map(|spec| &spec.clusters), record) {
            _ if window.deleted.is_some() => false,
            (Ok(None), None) => true,
            (Ok(Some(selector)), Some(record)) => {
                let offered = self.management.is_open_to("", &ClusterKey(record.key.clone()));
                offered && record.deleted.is_none() && selector.matches(&record.selectable())
            }
            _ => false,
        }
    }
}

pub struct Site {
    /// As in a window's status.
    pub name: String,
    /// Marks its policies and journals, apart from those of another site or manager on the same API server.
    pub tag: String,
    /// Nothing for the management cluster.
    pub cluster: Option<Arc<Cluster>>,
    pub tenure: Tenure,
    /// The management cluster, fenced by the site's shard.
    pub management: kube::Client,
    pub shared: Arc<Shared>,
    /// Says that an input may have changed.
    pub pokes: watch::Sender<()>,
    pub findings: Mutex<SiteFindings>,
    /// Says that the findings have.
    progress: watch::Sender<()>,
}

/// The way to a site.
pub enum Way {
    Direct(kube::Client),
    Linked(Link),
}

impl Way {
    pub fn client(&self) -> Option<&kube::Client> {
        match self {
            Self::Direct(client) => Some(client),
            Self::Linked(link) => link.session().map(|session| &session.client),
        }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Linked(Link::Up(a)), Self::Linked(Link::Up(b))) => Arc::ptr_eq(a, b),
            (Self::Linked(Link::Down(a)), Self::Linked(Link::Down(b))) => a == b,
            (Self::Linked(Link::Connecting), Self::Linked(Link::Connecting)) | (Self::Direct(_), _) => true,
            _ => false,
        }
    }
}

pub fn is_guarded(record: &Registered) -> bool {
    record.finalizers.iter().any(|finalizer| finalizer == names::window::FINALIZER)
}

impl Site {
    pub fn new(shared: &Arc<Shared>, tenure: Tenure, cluster: Option<Arc<Cluster>>) -> Self {
        let name = cluster.as_ref().map_or(MANAGEMENT.to_owned(), |cluster| cluster.key().to_string());
        Self {
            tag: tag(&[&shared.settings.home, &name]),
            name,
            cluster,
            management: shared.management.connection.client(tenure.fence()),
            tenure,
            shared: shared.clone(),
            pokes: watch::Sender::new(()),
            findings: Mutex::default(),
            progress: watch::Sender::new(()),
        }
    }

    pub fn is_management(&self) -> bool {
        self.cluster.is_none()
    }

    fn record(&self) -> Option<Arc<Object<Registered>>> {
        self.shared.fleet.record(self.cluster.as_ref()?.key())
    }

    pub fn link(&self) -> Way {
        self.cluster
            .as_ref()
            .map_or_else(|| Way::Direct(self.management.clone()), |cluster| Way::Linked(cluster.link()))
    }

    pub fn is_wanted_by(&self, window: &Object<Window>) -> bool {
        let record = self.record();
        (self.is_management() || record.is_some()) && self.shared.selects(window, record.as_deref())
    }

    /// A window's deletion waits for the sites in its status, so nothing is parked at any other.
    pub fn is_listed_by(&self, window: &Window) -> bool {
        window.status.cluster(&self.name).is_some()
    }

    /// Every window, by name.
    pub fn views(&self) -> Vec<View> {
        let (mut windows, now) = (self.shared.windows.all(), Timestamp::now());
        windows.sort_by(|a, b| a.key.cmp(&b.key));
        let view = |window: Arc<Object<Window>>| View {
            wanted: self.is_wanted_by(&window),
            phase: window.phase(now).unwrap_or_default(),
            window,
            now,
        };
        windows.into_iter().map(view).collect()
    }

    pub fn journals(&self) -> Vec<Arc<Object<Spine>>> {
        self.shared.journals.all().into_iter().filter(|journal| journal.site == self.name).collect()
    }

    /// The namespaces that no window touches.
    pub fn protected(&self) -> Vec<String> {
        let agent = self.record().map(|record| record.spec.agent_namespace().to_owned());
        PROTECTED.into_iter().chain([&*self.shared.settings.home]).map(str::to_owned).chain(agent).collect()
    }

    pub fn found(&self, record: impl FnOnce(&mut SiteFindings)) {
        record(&mut self.findings.lock());
        self.progress.send_replace(());
        self.shared.news.send_replace(());
    }

    pub fn explain(&self, error: &RequestError) -> String {
        if self.is_management() { error.explained() } else { error.to_string() }
    }

    /// For a request made as rota itself.
    pub fn explain_own(&self, error: &RequestError) -> String {
        let role = if self.is_management() { "rota-change-windows" } else { "rota-workload-change-windows" };
        self.explain_with(error, format_args!("bind rota's user to {role}"))
    }

    pub fn explain_as(&self, Account { namespace, name }: &Account, error: &RequestError) -> String {
        let advice =
            format_args!("rota must be allowed to impersonate {namespace}/{name}, and that account to do this");
        self.explain_with(error, advice)
    }

    fn explain_with(&self, error: &RequestError, advice: std::fmt::Arguments) -> String {
        let text = self.explain(error);
        if error.code() == Some(StatusCode::FORBIDDEN) { format!("{text:.400}; {advice}") } else { text }
    }

    /// A WorkloadCluster bears our finalizer for as long as something of ours may be in its cluster. One that does not,
    /// and that no window selects, costs no request.
    pub async fn run(self: Arc<Self>) -> Infallible {
        let Some(cluster) = &self.cluster else { return self.serve().await };
        loop {
            drop(self.pokes.subscribe().wait_for(|()| self.is_called_for()).await);
            self.guard(cluster, true).await;
            tokio::select! {
                never = self.serve() => match never {},
                () = self.finished() => {}
            }
            if self.may_have_rules() {
                self.leave_reminder().await;
            }
            self.found(|all| *all = SiteFindings::default());
            self.guard(cluster, false).await;
        }
    }

    fn concerns_a_window(&self) -> bool {
        self.shared.windows.all().iter().any(|window| self.is_wanted_by(window) || self.is_listed_by(window))
    }

    fn is_called_for(&self) -> bool {
        self.record().is_some_and(|record| {
            is_guarded(&record)
                || (record.deleted.is_none() && (self.concerns_a_window() || !self.journals().is_empty()))
        })
    }

    async fn finished(&self) {
        let (mut pokes, mut progress) = (self.pokes.subscribe(), self.progress.subscribe());
        loop {
            let Some(record) = self.record() else { return };
            if self.findings.lock().is_clean() && !self.concerns_a_window() && self.journals().is_empty() {
                return;
            }
            let left = record.deleted.map(|deleted| PATIENCE - Timestamp::now().duration_since(deleted));
            // With its Secret gone too, as when Cluster API deletes a cluster, there is nothing to wait for.
            let lost = matches!(self.link(), Way::Linked(Link::Down(outage)) if outage.reason == crate::fleet::OutageReason::SecretMissing);
            if left.is_some_and(|left| lost || !left.is_positive()) {
                let journals = self.journals().len();
                return tracing::warn!(
                    cluster = self.name,
                    journals,
                    "a deleted cluster keeps what windows did there, until it is registered again"
                );
            }
            let changed = async {
                tokio::select! { _ = pokes.changed() => {}, _ = progress.changed() => {} }
            };
            drop(timeout(left.map_or(Duration::MAX, |left| left.unsigned_abs()), changed).await);
        }
    }

    fn may_have_rules(&self) -> bool {
        let lifted = self.findings.lock().admission.as_ref().is_some_and(|found| found.clean);
        let has_rules = |window: &Arc<Object<Window>>| {
            window.status.cluster(&self.name).is_some_and(|last| last.frozen)
                || window.spec.as_ref().map_or(true, |spec| !spec.rules.is_empty())
        };
        !lifted && self.shared.windows.all().iter().any(has_rules)
    }

    async fn leave_reminder(&self) {
        let mut failures = 0;
        while let Err(error) = Shelf::new(self).leave_reminder().await {
            tracing::warn!(cluster = self.name, error = error.explained(), "could not record that rules may be left");
            if !error.is_passing() {
                return;
            }
            failures += 1;
            sleep(RETRY.jittered(failures)).await;
        }
    }

    async fn guard(&self, cluster: &Cluster, present: bool) {
        let mut failures = 0;
        while let Err(error) = cluster.set_finalizer(names::window::FINALIZER, present).await {
            // No finalizer can be added to what is being deleted.
            if present && !self.is_called_for() {
                return;
            }
            failures += 1;
            if !error.is_passing() {
                tracing::warn!(cluster = self.name, error = error.explained(), "could not set the finalizer");
            }
            sleep(RETRY.jittered(failures)).await;
        }
    }

    async fn serve(&self) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        loop {
            let way = self.link();
            let admission = async {
                match (&way, way.client()) {
                    (_, Some(client)) => admission::enforce(self, client).await,
                    (Way::Linked(Link::Down(outage)), _) => self.report_outage(&outage.message).await,
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                never = admission => match never {},
                never = actions::act(self, way.client()) => match never {},
                _ = pokes.wait_for(|()| !self.link().is(&way)) => {}
            }
            self.found(|all| *all = SiteFindings::default());
        }
    }

    async fn report_outage(&self, why: &str) -> Infallible {
        let mut pokes = self.pokes.subscribe();
        loop {
            let findings = admission::unseen(&self.views(), |_| Some(Reason::Unreachable.with(why)), false);
            self.found(|all| all.admission = Some(findings));
            drop(pokes.changed().await);
        }
    }
}
