//! The Schedules, Calendars and gates that specs refer to, and what they say together.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Reason,
    facts::{Due, Timed},
    message::{Mailbox, Subject},
    scheduled::Scheduled,
};
use crate::{
    api::{
        ObjectKey,
        calendar::{Calendar, CalendarSpec, Dates},
        host::GroupKind,
        problem::{Problem, summarise},
        schedule::{GateRef, Schedule, ScheduleSpec, Timing},
    },
    fleet::{Cache, ForeignCondition, Management, Notice, Object, Source, Topic, Wire},
};

/// ChangeWindows are cluster-scoped, and their Ready condition is about their actions, not their clock.
const CHANGE_WINDOWS: &str = "addons.projectcapsule.dev";

/// A Schedule or Calendar, compiled once for all the machines that use it.
pub struct Compiled<T> {
    generation: Option<i64>,
    pub value: Result<Arc<T>, String>,
}

impl<T> PartialEq for Compiled<T> {
    fn eq(&self, other: &Self) -> bool {
        self.generation == other.generation
    }
}

fn compile<S: serde::de::DeserializeOwned, T>(wire: &Wire, compile: fn(&S) -> Result<T, Vec<Problem>>) -> Compiled<T> {
    let spec = wire.try_spec::<S>().map_err(|error| format!("spec: {error:.500}"));
    let value = spec.and_then(|spec| compile(&spec).map(Arc::new).map_err(|problems| summarise(&problems)));
    Compiled { generation: wire.metadata.generation, value }
}

pub struct References {
    management: Management,
    mailbox: Mailbox,
    schedules: Cache<Compiled<Timing>>,
    pub calendars: Cache<Compiled<Dates>>,
    /// Whether each gate is active, or nothing if it cannot say. A kind is watched from when a spec first names it.
    gates: HashMap<GroupKind, Cache<Option<bool>>>,
}

impl References {
    pub fn watch(management: &Management, mailbox: &Mailbox) -> Self {
        let (reader, namespaces) = (&management.reader, &management.namespaces);
        Self {
            schedules: Source::of::<Schedule>(reader)
                .within(namespaces)
                .watch(|wire| compile(wire, ScheduleSpec::compile), mailbox.relay(|key| Subject::Schedule(key))),
            calendars: Source::of::<Calendar>(reader)
                .within(namespaces)
                .watch(|wire| compile(wire, CalendarSpec::compile), mailbox.relay(|key| Subject::Calendar(key))),
            management: management.clone(),
            mailbox: mailbox.clone(),
            gates: HashMap::new(),
        }
    }

    pub async fn listed(&self) {
        self.schedules.listed().await;
        self.calendars.listed().await;
    }

    /// Adds to `topics` whatever it reads.
    pub fn due(&mut self, object: &Object<Scheduled>, now: Timestamp, topics: &mut Vec<Topic>) -> Due {
        self.timed(object, now, topics).map_or_else(|due| due, |timed| Due::Known(Box::new(timed)))
    }

    fn timed(&mut self, object: &Object<Scheduled>, now: Timestamp, topics: &mut Vec<Topic>) -> Result<Timed, Due> {
        let valid = object.checked.0.as_ref().map_err(|why| Due::Unusable(Reason::SpecInvalid, why.clone()))?;
        let schedule = &object.spec.as_ref().ok_or(Due::Unsettled)?.schedule;
        let timing = match (&valid.timing, &schedule.reference) {
            (Some(timing), _) => timing.clone(),
            (None, shared) => {
                let key = object.key.sibling(shared.as_ref().map_or("", |shared| &shared.name));
                topics.push(Topic::of(Subject::Schedule(&key)));
                usable("Schedule", &self.schedules, &key)?
            }
        };
        let keys: Vec<_> = timing.calendars().map(|name| object.key.sibling(name)).collect();
        topics.extend(keys.iter().map(|key| Topic::of(Subject::Calendar(key))));
        let calendars = keys.iter().map(|key| Ok((&*key.name, usable("Calendar", &self.calendars, key)?)));
        let calendars = calendars.collect::<Result<HashMap<_, _>, Due>>()?;
        let presence = timing.resolve(&object.key, schedule.gate_ref.is_some(), |name| calendars.get(name).cloned());
        let presence = presence.map_err(|error| missing(error.to_string()))?;
        let moment = presence.at(now, valid.override_);
        let gate = schedule.gate_ref.as_ref().map(|gate| self.gate(gate, &object.key, topics)).transpose();
        let expiries = calendars.iter().filter_map(|(name, dates)| Some((dates.valid_until()?, *name)));
        Ok(Timed {
            // An override outranks the gate, so it also stands in for one that cannot be read.
            gate_shut: !moment.overridden && gate? == Some(false),
            expiry: expiries.min().map(|(at, name)| (name.to_owned(), at)),
            presence,
            moment,
        })
    }

    fn gate(&mut self, gate: &GateRef, user: &ObjectKey, topics: &mut Vec<Topic>) -> Result<bool, Due> {
        let kind = GroupKind::of(&gate.api_version, &gate.kind);
        let keys = [user.sibling(&gate.name), ObjectKey::new("", &gate.name)];
        topics.push(Topic::of(Subject::GateKind(&kind)));
        topics.extend(keys.iter().map(|key| Topic::of(Subject::Gate(&kind, key))));
        let cache =
            self.gates.entry(kind.clone()).or_insert_with(|| watch_gates(&self.management, &self.mailbox, kind));
        let named = || format!("the gate {} {}", gate.kind, gate.name);
        match (keys.iter().find_map(|key| cache.get(key)), cache.failure()) {
            (Some(found), _) => found.body.ok_or_else(|| missing(format!("{} is not Ready", named()))),
            (None, Some(error)) => Err(missing(format!("{} cannot be read: {error}", named()))),
            (None, None) if cache.is_listed() => Err(missing(format!("{} does not exist", named()))),
            (None, None) => Err(Due::Unsettled),
        }
    }
}

fn missing(why: String) -> Due {
    Due::Unusable(Reason::ReferenceMissing, why)
}

fn usable<T>(kind: &str, cache: &Cache<Compiled<T>>, key: &ObjectKey) -> Result<Arc<T>, Due> {
    let found = cache.get(key).ok_or_else(|| missing(format!("{kind} {} does not exist", key.name)))?;
    found.value.clone().map_err(|why| Due::Unusable(Reason::SpecInvalid, format!("{kind} {}: {why}", key.name)))
}

fn watch_gates(management: &Management, mailbox: &Mailbox, kind: GroupKind) -> Cache<Option<bool>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        active: Option<bool>,
        conditions: Vec<ForeignCondition>,
    }
    let is_window = kind.group == CHANGE_WINDOWS;
    let active = move |wire: &Wire| {
        let Status { active, conditions } = wire.status();
        match conditions.iter().find(|condition| condition.kind == "Ready") {
            Some(ready) if ready.status == "True" => Some(active.unwrap_or(false)),
            Some(_) if !is_window => None,
            _ => active,
        }
    };
    let source = Source::discovered(&management.reader, &management.kinds, kind.clone(), &[]);
    let source = if is_window { source } else { source.within(&management.namespaces) };
    let mailbox = mailbox.clone();
    source.watch(active, move |notice| match notice {
        Notice::Changed(change) => mailbox.changed(Subject::Gate(&kind, &change.key)),
        Notice::Health => mailbox.changed(Subject::GateKind(&kind)),
    })
}
