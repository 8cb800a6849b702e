//! What is kept of a ChangeWindow.

use std::sync::Arc;

use jiff::Timestamp;

use super::Phase;
use crate::{
    api::{
        change_window::{ChangeWindowSpec, Compiled, status::ChangeWindowStatus},
        names,
        problem::summarise,
    },
    fleet::{Object, Uid, Wire},
};

pub struct Window {
    pub generation: i64,
    pub spec: Result<Compiled, String>,
    pub status: ChangeWindowStatus,
    pub finalizers: Vec<String>,
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        (self.generation, &self.status, &self.finalizers) == (other.generation, &other.status, &other.finalizers)
    }
}

impl Window {
    pub fn project(wire: &Wire) -> Self {
        let spec = wire.try_spec::<ChangeWindowSpec>().map_err(|error| format!("spec: {error:.500}"));
        Self {
            generation: wire.metadata.generation.unwrap_or_default(),
            spec: spec.and_then(|spec| spec.compile().map_err(|problems| summarise(&problems))),
            status: wire.status(),
            finalizers: wire.finalizers().to_vec(),
        }
    }

    pub fn is_guarded(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::window::FINALIZER)
    }

    pub fn phase(&self, now: Timestamp) -> Option<Phase> {
        self.spec.as_ref().ok().map(|spec| Phase::at(&spec.presence, now))
    }
}

/// A window as one site sees it at one moment.
pub struct View {
    pub window: Arc<Object<Window>>,
    /// Whether it is valid, selects the site and is not being deleted.
    pub wanted: bool,
    pub phase: Phase,
    pub now: Timestamp,
}

/// What a site's finding about a window was based on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Basis {
    pub uid: Uid,
    pub generation: i64,
    pub wanted: bool,
    pub open: bool,
}

impl View {
    pub fn name(&self) -> &str {
        &self.window.key.name
    }

    /// The spec, if it applies to the site.
    pub fn spec(&self) -> Option<&Compiled> {
        self.window.spec.as_ref().ok().filter(|_| self.wanted)
    }

    pub fn basis(&self) -> Basis {
        let Self { window, wanted, phase, .. } = self;
        Basis { uid: window.uid.clone(), generation: window.generation, wanted: *wanted, open: phase.open }
    }
}
