//! ScheduledMachines with the Schedules and Calendars that they use, from files or from a cluster.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};

use super::{
    connect::{self, Selection},
    manifest::{Finding, Manifests, Origin, Sourced},
    server::{Kind, Server},
};
use crate::{
    api::{
        ObjectKey,
        calendar::{Calendar, Dates},
        change_window::ChangeWindow,
        hold::Hold,
        host::GroupKind,
        names,
        problem::Problem,
        schedule::{GateRef, Manual, MissingCalendar, Presence, Schedule, Timing},
        scheduled_machine::{Allowed, ReclaimHold, ScheduledMachine, ScheduledMachineSpec},
    },
    schedule::Interval,
};

type Compiled<T> = HashMap<ObjectKey, Sourced<Result<Arc<T>, Vec<Problem>>>>;

pub(super) struct Catalog {
    pub machines: Vec<Sourced<ScheduledMachine>>,
    pub schedules: Compiled<Timing>,
    pub calendars: Compiled<Dates>,
    pub windows: Compiled<ChangeWindowTimes>,
}

/// A valid ChangeWindow.
pub(super) type ChangeWindowTimes = crate::api::change_window::Compiled;

/// Why a machine has no timetable.
pub(super) enum Unusable {
    Invalid(Vec<Problem>),
    /// A Schedule or Calendar is missing or invalid.
    Needs {
        kind: &'static str,
        key: ObjectKey,
    },
}

impl Unusable {
    pub(super) fn problems(self) -> Vec<Problem> {
        match self {
            Self::Invalid(problems) => problems,
            Self::Needs { kind, key } => {
                vec![Problem::new("spec.schedule", format_args!("{kind} {key} is missing or invalid"))]
            }
        }
    }
}

/// A machine whose timetable is known.
pub(super) struct Planned<'a> {
    pub machine: &'a Sourced<ScheduledMachine>,
    pub timing: Arc<Timing>,
    pub presence: Presence,
    /// Its gate, if that is a ChangeWindow at hand.
    gate: Option<Arc<ChangeWindowTimes>>,
    manual: Option<Manual>,
}

impl Catalog {
    pub(super) fn from_files(manifests: &mut Manifests) -> Self {
        Self::new(manifests.take(), manifests.take(), manifests.take(), manifests.take())
    }

    pub(super) async fn from_server(server: &Server, selection: &Selection) -> anyhow::Result<Self> {
        Self::around(server, server.scope(selection), server.machines(selection).await?).await
    }

    /// These machines, with the Schedules and Calendars in `scope` if any of them uses one.
    pub(super) async fn around(
        server: &Server,
        scope: Option<&str>,
        machines: Vec<ScheduledMachine>,
    ) -> anyhow::Result<Self> {
        async fn list<K: Kind>(server: &Server, scope: Option<&str>, needed: bool) -> anyhow::Result<Vec<Sourced<K>>> {
            Ok(if needed { live(server.list(scope, ListParams::default()).await?) } else { Vec::new() })
        }
        let machines = live(machines);
        let shared = machines.iter().any(|machine| machine.object.spec.schedule.reference.is_some());
        let dated = shared || machines.iter().any(|machine| !machine.object.spec.schedule.times.exceptions.is_empty());
        let (schedules, calendars) = tokio::try_join!(list(server, scope, shared), list(server, scope, dated))?;
        // Whoever may not read ChangeWindows gets a plan that supposes the gate is open, and says so.
        let gated = machines.iter().any(|machine| machine.object.spec.schedule.gate_ref.is_some());
        let windows = if gated { server.change_windows(None).await.unwrap_or_default() } else { Vec::new() };
        Ok(Self::new(machines, schedules, calendars, live(windows)))
    }

    pub(super) fn of_windows(windows: Vec<Sourced<ChangeWindow>>) -> Self {
        Self::new(Vec::new(), Vec::new(), Vec::new(), windows)
    }

    fn new(
        machines: Vec<Sourced<ScheduledMachine>>,
        schedules: Vec<Sourced<Schedule>>,
        calendars: Vec<Sourced<Calendar>>,
        windows: Vec<Sourced<ChangeWindow>>,
    ) -> Self {
        fn compile<K, T>(objects: Vec<Sourced<K>>, step: impl Fn(&K) -> Result<T, Vec<Problem>>) -> Compiled<T> {
            let compiled = objects.into_iter().map(|Sourced { origin, key, object }| {
                (key.clone(), Sourced { origin, key, object: step(&object).map(Arc::new) })
            });
            compiled.collect()
        }
        Self {
            machines,
            schedules: compile(schedules, |schedule| schedule.spec.compile()),
            calendars: compile(calendars, |calendar| calendar.spec.compile()),
            windows: compile(windows, |window| window.spec.compile()),
        }
    }

    /// What is wrong with the Schedules, Calendars and ChangeWindows themselves.
    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        fn of<T>(compiled: &Compiled<T>) -> impl Iterator<Item = Finding> {
            compiled.values().flat_map(|one| {
                one.object.as_ref().err().into_iter().flatten().map(|problem| one.origin.found(problem.clone()))
            })
        }
        of(&self.schedules).chain(of(&self.calendars)).chain(of(&self.windows))
    }

    pub(super) fn plan<'a>(
        &self,
        machine: &'a Sourced<ScheduledMachine>,
        allowed: &Allowed,
    ) -> Result<Planned<'a>, Unusable> {
        fn find<T>(compiled: &Compiled<T>, key: &ObjectKey) -> Option<Arc<T>> {
            compiled.get(key)?.object.as_ref().ok().cloned()
        }
        let (key, spec) = (&machine.key, &machine.object.spec);
        let valid = spec.validate(&key.name, allowed).map_err(Unusable::Invalid)?;
        let timing = valid.timing.map(Ok).unwrap_or_else(|| {
            let key = key.sibling(spec.schedule.reference.as_ref().map_or("", |shared| &shared.name));
            find(&self.schedules, &key).ok_or(Unusable::Needs { kind: "Schedule", key })
        })?;
        let presence = timing
            .resolve(key, spec.schedule.gate_ref.is_some(), |name| find(&self.calendars, &key.sibling(name)))
            .map_err(|MissingCalendar(name)| Unusable::Needs { kind: "Calendar", key: key.sibling(&name) })?;
        let is_window = |gate: &&GateRef| GroupKind::of(&gate.api_version, &gate.kind).group == names::window::GROUP;
        let gate = spec.schedule.gate_ref.as_ref().filter(is_window);
        let gate = gate.and_then(|gate| find(&self.windows, &ObjectKey::new("", &gate.name)));
        Ok(Planned { machine, timing, presence, gate, manual: valid.override_ })
    }
}

pub(super) fn live<K: kube::Resource<DynamicType = ()>>(objects: Vec<K>) -> Vec<Sourced<K>> {
    let sourced = objects.into_iter().map(|object| {
        let key = connect::key(&object);
        Sourced { origin: Origin { place: None, object: Some((K::kind(&()).into(), key.clone())) }, key, object }
    });
    sourced.collect()
}

/// The manager's flags that widen what a spec may name.
#[derive(clap::Args)]
pub(super) struct Extensions {
    /// More API groups for bootstrap and infrastructure objects, as given to the manager
    #[arg(long, env = "ROTA_PROVIDER_GROUPS", value_name = "GROUP", value_delimiter = ',')]
    provider_groups: Vec<String>,
    /// More kinds of gate, as given to the manager
    #[arg(long, env = "ROTA_GATE_KINDS", value_name = "KIND.GROUP", value_delimiter = ',')]
    gate_kinds: Vec<GroupKind>,
}

impl Extensions {
    pub(super) fn allowed(&self) -> Allowed {
        Allowed::extended(&self.provider_groups, &self.gate_kinds)
    }
}

/// Allows whatever the spec names, for a command that cannot know the manager's flags and need not.
pub(super) fn allowing(spec: &ScheduledMachineSpec) -> Allowed {
    let gate = spec.schedule.gate_ref.iter().map(|gate| GroupKind::of(&gate.api_version, &gate.kind));
    Allowed {
        provider_groups: [&spec.bootstrap_spec, &spec.infrastructure_spec]
            .map(|of| of.group_kind().group.to_string())
            .into(),
        gate_groups: Vec::new(),
        gate_kinds: gate.collect(),
    }
}

/// The record of a reclaim, if the machine has one.
pub(super) fn hold(machine: &ScheduledMachine) -> Option<Hold> {
    machine.annotations().get(names::HOLD).map(|json| Hold::read(json))
}

/// What keeps a machine out until someone acts, whatever its timetable or override say.
pub(super) fn kept_out_by(machine: &ScheduledMachine) -> Option<&'static str> {
    let until_resumed = machine.spec.reclaim_hold == ReclaimHold::UntilResumed;
    let causes = [
        (machine.spec.kill_switch, "kill switch"),
        (
            hold(machine).is_some_and(|hold| hold.until.map_or(until_resumed, |until| until == Timestamp::MAX)),
            "reclaimed until resumed",
        ),
        (machine.metadata.deletion_timestamp.is_some(), "being deleted"),
        (!machine.spec.schedule.enabled, "disabled"),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}

impl Planned<'_> {
    /// When the machine will be in, supposing that a gate whose times are unknown is open.
    pub(super) fn windows(&self, range: Interval) -> Vec<Interval> {
        self.windows_of(&self.presence, range)
    }

    /// Whether the machine is wanted in at `now`, on the same supposition.
    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        let end = now.saturating_add(jiff::SignedDuration::from_secs(1)).unwrap_or(now);
        !self.windows(Interval { start: now, end }).is_empty()
    }

    /// The windows without the machine's own offset.
    pub(super) fn unspread_windows(&self, range: Interval) -> Vec<Interval> {
        self.windows_of(&self.presence.unspread(), range)
    }

    fn windows_of(&self, presence: &Presence, range: Interval) -> Vec<Interval> {
        if kept_out_by(&self.machine.object).is_some() {
            return Vec::new();
        }
        let released = hold(&self.machine.object).map_or(Timestamp::MIN, |hold| {
            hold.until.or_else(|| presence.at(hold.at, None).next_open).unwrap_or(Timestamp::MAX)
        });
        if released >= range.end {
            return Vec::new();
        }
        let stays = |presence: &Presence| presence.windows(range.start.max(released), range.end, self.manual);
        match &self.gate {
            Some(gate) => Interval::common(&stays(presence), &stays(&gate.presence)),
            None => stays(presence),
        }
    }

    pub(super) fn has_unknown_gate(&self) -> bool {
        self.machine.object.spec.schedule.gate_ref.is_some() && self.gate.is_none()
    }

    /// What has a say besides the timetable.
    pub(super) fn remark(&self, range: Interval) -> Option<String> {
        let machine = &self.machine.object;
        let manual = self.manual.filter(|manual| manual.until > range.start);
        let by_hand = kept_out_by(machine)
            .or(hold(machine).map(|_| "reclaimed"))
            .or(manual.map(|manual| if manual.active { "woken by hand" } else { "put to sleep by hand" }));
        let gate = || {
            machine.spec.schedule.gate_ref.as_ref().map(|gate| format!("while {} {} is active", gate.kind, gate.name))
        };
        by_hand.map(str::to_owned).or_else(gate)
    }
}
