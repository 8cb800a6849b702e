//! What sites find, and the status that follows from it.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{
    Phase, label,
    object::{Basis, View, Window},
    trouble::Trouble,
};
use crate::api::{
    change_window::status::{ChangeWindowStatus, ClusterResult, WindowCondition},
    condition::{Conditions, Truth},
    names,
};

/// The result of one pass of a site's admission or actions.
#[derive(PartialEq)]
pub struct Findings<T> {
    pub windows: HashMap<String, Finding<T>>,
    /// Whether nothing of ours is left there, of any window.
    pub clean: bool,
}

#[derive(PartialEq)]
pub struct Finding<T> {
    basis: Basis,
    found: T,
    pub trouble: Option<Trouble>,
}

impl<T> Findings<T> {
    pub fn of(views: &[View], clean: bool, mut find: impl FnMut(&View) -> (T, Option<Trouble>)) -> Self {
        let windows = views.iter().map(|view| {
            let (found, trouble) = find(view);
            (view.name().to_owned(), Finding { basis: view.basis(), found, trouble })
        });
        Self { windows: windows.collect(), clean }
    }
}

/// A window's policies at a site.
#[derive(Clone, Copy, PartialEq)]
pub struct Standing {
    pub present: bool,
    pub frozen: bool,
}

/// A window's journal at a site.
#[derive(PartialEq)]
pub struct Pending {
    pub objects: usize,
    pub waits_for: Option<String>,
}

/// All that is known of a site.
#[derive(Default)]
pub struct SiteFindings {
    /// Nothing for a window whose policies cannot be seen.
    pub admission: Option<Findings<Option<Standing>>>,
    /// Nothing for a window that has no journal.
    pub actions: Option<Findings<Option<Pending>>>,
}

pub enum Verdict {
    /// The site has not caught up with the window.
    Behind,
    Result(ClusterResult),
    /// The window does not want the site, and has left nothing there that matters.
    Done,
}

impl SiteFindings {
    pub fn is_clean(&self) -> bool {
        self.admission.as_ref().is_some_and(|one| one.clean) && self.actions.as_ref().is_some_and(|one| one.clean)
    }

    pub fn verdict(&self, site: &str, view: &View) -> Verdict {
        let basis = view.basis();
        let admission = self.admission.as_ref().and_then(|all| all.windows.get(view.name()));
        let actions = self.actions.as_ref().and_then(|all| all.windows.get(view.name()));
        let Some((admission, actions)) = admission.zip(actions).filter(|(a, b)| a.basis == basis && b.basis == basis)
        else {
            return Verdict::Behind;
        };
        let was_frozen = view.window.status.cluster(site).is_some_and(|last| last.frozen);
        // A policy that is not bound does nothing, and goes when the site can be reached again.
        let Standing { present, frozen } =
            admission.found.unwrap_or(Standing { present: was_frozen, frozen: was_frozen });
        if !view.wanted && !present && actions.found.is_none() {
            return Verdict::Done;
        }
        let trouble = admission.trouble.as_ref().or(actions.trouble.as_ref());
        let waits_for = actions.found.as_ref().and_then(|pending| pending.waits_for.as_ref());
        let message = match trouble {
            Some(trouble) if frozen && admission.found.is_none() => Some(format!(
                "{}. It stays frozen until rota reaches it, or this is run there: \
                kubectl delete validatingadmissionpolicybindings -l {}={}",
                trouble.message,
                names::window::NAME,
                label(view.name()),
            )),
            Some(trouble) => Some(trouble.message.clone()),
            None => waits_for.map(|other| format!("some objects are restored once ChangeWindow {other} lets them go")),
        };
        Verdict::Result(ClusterResult {
            name: site.to_owned(),
            observed_generation: Some(basis.generation),
            active: basis.open,
            frozen,
            pending_resources: actions
                .found
                .as_ref()
                .map_or(0, |pending| pending.objects.try_into().unwrap_or(i32::MAX)),
            reason: trouble.map(|trouble| trouble.reason.to_string()),
            message,
        })
    }
}

/// The whole status, which only shard 0 decides.
pub fn status(
    window: &Window,
    phase: Option<Phase>,
    clusters: BTreeMap<String, ClusterResult>,
    now: Timestamp,
) -> ChangeWindowStatus {
    let clusters: Vec<_> = clusters.into_values().collect();
    let open = phase.is_some_and(|phase| phase.open);
    let current = |one: &&ClusterResult| one.observed_generation == Some(window.generation) && one.active == open;
    let behind = clusters.len() - clusters.iter().filter(current).count();
    let mut failing = clusters.iter().filter(current).filter_map(|one| Some((one, one.reason.as_ref()?)));

    let before: Vec<_> = window.status.ready().cloned().into_iter().collect();
    let mut conditions = Conditions::after(&before, now);
    match (&window.spec, failing.next()) {
        (Err(why), _) => conditions.set("Ready", false, "SpecInvalid", why),
        (_, Some((first, reason))) => {
            let more = Some(failing.count()).filter(|more| *more > 0).map(|more| format!(" (and {more} more)"));
            let (name, message) = (&first.name, first.message.as_deref().unwrap_or_default());
            conditions.set("Ready", false, reason, format!("{name}{}: {message}", more.unwrap_or_default()));
        }
        _ if behind > 0 => {
            conditions.set(
                "Ready",
                Truth::Unknown,
                "Progressing",
                format!("{behind} of {} clusters to go", clusters.len()),
            );
        }
        _ if clusters.is_empty() => {
            conditions.set("Ready", true, "NoClusters", "no WorkloadCluster in --inventory-namespaces is selected");
        }
        _ if open => conditions.set("Ready", true, "Open", "the window is open"),
        _ => conditions.set("Ready", true, "Closed", "the window is closed"),
    }
    let observed_generation = Some(window.generation);
    ChangeWindowStatus {
        active: phase.map(|phase| phase.open),
        window_start: phase.and_then(|phase| phase.start),
        window_end: phase.and_then(|phase| phase.end),
        next_transition: phase.and_then(|phase| phase.next_transition()),
        pending_resources: Some(clusters.iter().fold(0, |sum, one| one.pending_resources.saturating_add(sum))),
        observed_generation,
        conditions: conditions
            .finish()
            .into_iter()
            .map(|condition| WindowCondition { condition, observed_generation })
            .collect(),
        clusters,
    }
}
