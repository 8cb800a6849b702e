//! A journal: what one window has changed at one site, and how to put it back. It needs nothing else to be undone.
//!
//! The batches of all a site's journals form one stack. An object is restored only when no later batch still has to
//! restore the same fields of it, since that batch captured them as they were parked. So however windows overlap, the
//! values that were captured first are applied last.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use kube::api::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::change_window::{Account, Compiled};

/// A Secret holds 1 MiB.
pub const LARGEST: usize = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    /// The opening that has been acted on. Absent once it has closed.
    pub round: Option<Round>,
    pub batches: Vec<Batch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub captured: Timestamp,
    /// The spec's [`Compiled::digest`].
    pub digest: String,
}

impl Round {
    /// Whether it is the round of a window that is open now.
    pub fn goes_on(&self, spec: &Compiled, now: Timestamp) -> bool {
        self.digest == spec.digest && !spec.presence.opened_between(self.captured, now)
    }
}

/// One action on the objects of one kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Its place in the site's stack.
    pub order: u64,
    pub action: String,
    pub account: Account,
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub start: Option<Write>,
    pub end: Option<Write>,
    /// The distinct outputs of both templates, without the objects' identity.
    pub patches: Vec<Value>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    pub subresource: String,
    pub api_version: String,
    pub kind: String,
    pub force: bool,
}

/// One object. It is stored as an array, to fit more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct Entry {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Indexes into the batch's patches.
    pub start: Option<usize>,
    pub end: Option<usize>,
    pub state: State,
    /// Its resourceVersion at the capture, for as long as this process knows that it has not changed the object.
    pub untouched: Option<String>,
    /// How often this process has failed at its present step.
    pub failures: u32,
}

type Row = (String, String, String, Option<usize>, Option<usize>, State);

impl From<Row> for Entry {
    fn from((namespace, name, uid, start, end, state): Row) -> Self {
        Self { namespace, name, uid, start, end, state, untouched: None, failures: 0 }
    }
}

impl From<Entry> for Row {
    fn from(entry: Entry) -> Self {
        (entry.namespace, entry.name, entry.uid, entry.start, entry.end, entry.state)
    }
}

/// The names are of one length, so that a journal that fitted always will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// `onStart` may or may not have been applied.
    Todo,
    /// It has, and the window is open.
    Held,
    /// `onEnd` is due.
    Owed,
    /// It is due, but has conflicted: someone else has set a parked field.
    Lost,
}

impl State {
    pub fn is_owed(self) -> bool {
        matches!(self, Self::Owed | Self::Lost)
    }

    /// Whether it is `other`, or a case of it.
    pub fn is(self, other: Self) -> bool {
        self == other || (self.is_owed() && other == Self::Owed)
    }
}

impl Journal {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.batches.iter().flat_map(|batch| &batch.entries)
    }

    pub fn is_finished(&self) -> bool {
        self.round.is_none() && self.batches.is_empty()
    }

    pub fn close(&mut self) {
        self.round = None;
        for batch in &mut self.batches {
            batch.entries.retain(|entry| entry.end.is_some() && entry.untouched.is_none());
            for entry in batch.entries.iter_mut().filter(|entry| !entry.state.is_owed()) {
                (entry.state, entry.failures) = (State::Owed, 0);
            }
        }
        self.tidy();
    }

    pub fn tidy(&mut self) {
        self.batches.retain(|batch| !batch.entries.is_empty());
    }

    /// Begins a round. An object that is still owed from the last keeps its old entry, because what was just captured
    /// from it is its parked state. But if someone has set it since, their value is the one to come back to.
    pub fn begin(&mut self, round: Round, mut fresh: Vec<Batch>, stack: &Stack) {
        for old in &mut self.batches {
            let (covered, action) = (stack.covered(old), old.action.clone());
            for new in fresh.iter_mut().filter(|new| new.action == action) {
                new.supersede(old);
                let selected: HashSet<_> = new.entries.iter().map(|entry| entry.uid.clone()).collect();
                let mut kept = HashSet::new();
                for entry in old.entries.iter_mut().filter(|entry| selected.contains(&entry.uid)) {
                    let again = entry.start.is_some() && !covered.contains_key(&entry.uid);
                    entry.state = if again { State::Todo } else { State::Held };
                    kept.insert(&entry.uid);
                }
                new.entries.retain(|entry| !kept.contains(&entry.uid));
            }
        }
        let ordered = fresh.into_iter().zip(stack.top + 1..).map(|(batch, order)| Batch { order, ..batch });
        self.batches.extend(ordered);
        self.round = Some(round);
        self.tidy();
    }
}

impl Batch {
    pub fn resource(&self) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(&self.group, &self.version, &self.kind), &self.plural)
    }

    pub fn has(&self, state: State) -> bool {
        self.entries.iter().any(|entry| entry.state.is(state))
    }

    pub fn patch(&self, index: Option<usize>) -> Option<&Value> {
        self.patches.get(index?)
    }

    /// The indexes of the entries in `state` that are not `covered`. Those that have failed most come last.
    pub fn due(&self, state: State, covered: &HashMap<String, String>) -> Vec<usize> {
        let due = self.entries.iter().enumerate().filter(|(_, e)| e.state.is(state) && !covered.contains_key(&e.uid));
        let mut due: Vec<_> = due.map(|(i, _)| i).collect();
        due.sort_by_key(|i| self.entries[*i].failures);
        due
    }

    /// Takes over the objects whose restore in `old` has conflicted.
    fn supersede(&mut self, old: &mut Self) {
        let lost = old.entries.iter().filter(|entry| entry.state == State::Lost);
        let lost: HashMap<_, _> = lost.map(|entry| (&entry.uid, entry)).collect();
        let mut taken = HashSet::new();
        for entry in &mut self.entries {
            let Some(stale) = lost.get(&entry.uid) else { continue };
            taken.insert(entry.uid.clone());
            let fresh = entry.end.and_then(|end| self.patches.get(end));
            let (Some(fresh), Some(parked), Some(first)) = (fresh, old.patch(stale.start), old.patch(stale.end)) else {
                continue;
            };
            // If nothing looks changed, someone has chosen the parked value itself.
            let mended = unpark(fresh, parked, first);
            if mended != *first && mended != *fresh {
                entry.end = self.patches.iter().position(|patch| *patch == mended).or(Some(self.patches.len()));
                self.patches.extend((entry.end == Some(self.patches.len())).then_some(mended));
                // The object holds parked fields already, so it is owed a restore whatever becomes of `onStart`.
                entry.untouched = None;
            }
        }
        old.entries.retain(|entry| !taken.contains(&entry.uid));
    }

    /// The fields that it sets, as JSON pointers that end in a slash. A list counts as one field.
    fn fields(&self) -> BTreeSet<String> {
        fn leaves(value: &Value, path: String, found: &mut BTreeSet<String>) {
            match value.as_object() {
                Some(fields) => fields.iter().for_each(|(key, value)| leaves(value, format!("{path}{key}/"), found)),
                None => drop(found.insert(path)),
            }
        }
        let mut found = BTreeSet::new();
        self.patches.iter().for_each(|patch| leaves(patch, "/".into(), &mut found));
        // A custom resource's scale may stand for any field of its spec.
        let scales = [&self.start, &self.end].into_iter().flatten().any(|write| write.subresource == "scale");
        found.extend((scales && self.group.contains('.')).then(|| "/spec/".to_owned()));
        found
    }
}

/// `fresh`, with each field that is still as it was `parked` set as it was at `first`.
fn unpark(fresh: &Value, parked: &Value, first: &Value) -> Value {
    let Some(fields) = fresh.as_object() else { return if fresh == parked { first } else { fresh }.clone() };
    let field = |(key, value): (&String, &Value)| {
        let both = parked.get(key).zip(first.get(key));
        (key.clone(), both.map_or_else(|| value.clone(), |(parked, first)| unpark(value, parked, first)))
    };
    fields.iter().map(field).collect()
}

/// The batches of all a site's journals that have something to restore.
pub struct Stack {
    top: u64,
    layers: Vec<Layer>,
}

struct Layer {
    order: u64,
    window: String,
    fields: BTreeSet<String>,
    objects: HashSet<String>,
}

impl Stack {
    pub fn of<'a>(journals: impl IntoIterator<Item = (&'a str, &'a Journal)>) -> Self {
        let mut stack = Self { top: 0, layers: Vec::new() };
        for (window, journal) in journals {
            for batch in &journal.batches {
                stack.top = stack.top.max(batch.order);
                stack.layers.extend(batch.end.is_some().then(|| Layer {
                    order: batch.order,
                    window: window.to_owned(),
                    fields: batch.fields(),
                    objects: batch.entries.iter().map(|entry| entry.uid.clone()).collect(),
                }));
            }
        }
        stack
    }

    /// The UIDs in `batch` that a later batch must restore first, each with that batch's window.
    pub fn covered(&self, batch: &Batch) -> HashMap<String, String> {
        let within = |inner: &BTreeSet<String>, outer: &BTreeSet<String>| {
            outer.iter().any(|field| inner.range(field.clone()..).next().is_some_and(|next| next.starts_with(field)))
        };
        let fields = batch.fields();
        let above = self.layers.iter().filter(|layer| layer.order > batch.order);
        let clashing = above.filter(|layer| within(&fields, &layer.fields) || within(&layer.fields, &fields));
        let shared = clashing.flat_map(|layer| {
            let entries = batch.entries.iter().filter(|entry| layer.objects.contains(&entry.uid));
            entries.map(|entry| (entry.uid.clone(), layer.window.clone()))
        });
        shared.collect()
    }
}

#[cfg(test)]
mod tests;
