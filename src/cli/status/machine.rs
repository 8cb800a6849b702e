//! One machine on one screen: why it is in or out, what it waits for and what comes next.

use anstyle::Style;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::Value;

use super::{Args, phase, staleness};
use crate::{
    api::{
        ObjectKey,
        condition::{self, Truth},
        host::GroupKind,
        names::capi,
        schedule::{Schedule, ScheduleSpec},
        scheduled_machine::ScheduledMachine,
        status::Reference,
        workload_cluster::WorkloadCluster,
    },
    cli::{
        catalog, connect,
        output::{self, BAD, BOLD, BUSY, DIM, GOOD, PLAIN, Table, distance, paint, when},
        server::Server,
    },
};

const EVENTS: usize = 5;
const COMPLAINTS: usize = 3;

#[derive(Serialize)]
struct Report {
    machine: ScheduledMachine,
    cluster: Option<WorkloadCluster>,
    schedule: Option<Schedule>,
    /// The Machine, and the bootstrap and infrastructure objects.
    objects: Vec<Child>,
    events: Vec<Happening>,
}

#[derive(Serialize)]
struct Child {
    kind: String,
    state: String,
    /// What its controller says is wrong, the most telling first.
    complaints: Vec<String>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Happening {
    time: Timestamp,
    warning: bool,
    kind: String,
    reason: String,
    message: String,
}

pub(super) async fn print(server: &Server, args: &Args) -> anyhow::Result<()> {
    let mut reports = Vec::new();
    for machine in server.machines(&args.selection).await? {
        reports.push(Report::gather(server, machine).await);
    }
    let now = Timestamp::now();
    let text = |_| reports.iter().map(|report| report.text(now)).collect::<Vec<_>>().join("\n");
    match &reports[..] {
        [only] => output::print_as(args.output, || only, text),
        all => output::print_as(args.output, || all, text),
    }
}

impl Report {
    /// Whatever of the machine's surroundings the user may read.
    async fn gather(server: &Server, mut machine: ScheduledMachine) -> Self {
        machine.metadata.managed_fields = None;
        let (key, spec, status) = (connect::key(&machine), &machine.spec, machine.status.as_ref());
        // The objects that exist may be of the kinds that the spec named before an edit.
        let made = |made: Option<&Reference>| made.map(|made| GroupKind::of(&made.api_version, &made.kind));
        let kinds = [
            GroupKind::new(capi::GROUP, "Machine"),
            made(status.and_then(|status| status.bootstrap_ref.as_ref())).unwrap_or(spec.bootstrap_spec.group_kind()),
            made(status.and_then(|s| s.infrastructure_ref.as_ref())).unwrap_or(spec.infrastructure_spec.group_kind()),
        ];
        let cluster = key.sibling(&spec.cluster_name);
        let (objects, cluster, schedule, events) = tokio::join!(
            futures::future::join_all(kinds.iter().map(|kind| child(server, kind, &key))),
            server.get(&cluster),
            async { server.get(&key.sibling(&spec.schedule.reference.as_ref()?.name)).await.ok()? },
            events(server, &key, &kinds),
        );
        Self { machine, cluster: cluster.ok().flatten(), schedule, objects, events }
    }

    fn text(&self, now: Timestamp) -> String {
        let status = self.machine.status.clone().unwrap_or_default();
        let (style, phase) = phase(&self.machine);
        let reason = status.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let mut text = format!("{} is {}\n", paint(BOLD, connect::key(&self.machine)), paint(style, phase + &reason));
        text.extend(status.message.iter().map(|message| output::inert(message) + "\n"));
        if let Some(why) = staleness(&self.machine, now) {
            text += &(paint(BUSY, format_args!("This may be out of date: {why}. `rota status` shows the managers."))
                + "\n");
        }

        let mut conditions = Table::default();
        for condition in &status.conditions {
            let holds = condition.status == Truth::True;
            let news = !holds && status.message.as_ref() != Some(&condition.message);
            conditions.row([
                (PLAIN, condition.kind.to_string()),
                (if holds { GOOD } else { BUSY }, format!("{:?}", condition.status)),
                (PLAIN, condition.reason.to_string()),
                (PLAIN, if news { condition.message.to_string() } else { String::new() }),
            ]);
        }
        let mut objects = Table::default();
        for object in self.objects.iter().filter(|_| self.objects.iter().any(|object| object.state != ABSENT)) {
            objects.row([(PLAIN, object.kind.clone()), (PLAIN, object.state.clone())]);
            for complaint in object.complaints.iter().take(COMPLAINTS) {
                objects.row([(PLAIN, String::new()), (BAD, format!("{complaint:.400}"))]);
            }
        }
        let mut events = Table::default();
        for event in &self.events {
            let said = format!("{}: {:.200}", event.reason, event.message);
            let style = if event.warning { BUSY } else { PLAIN };
            events.row([(DIM, distance(event.time.min(now), now)), (DIM, event.kind.clone()), (style, said)]);
        }
        let tables = [self.facts(now), conditions, objects, events].map(|table| table.to_string());
        tables.iter().filter(|table| !table.is_empty()).fold(text, |text, table| text + "\n" + table)
    }

    fn facts(&self, now: Timestamp) -> Table {
        let (spec, status) = (&self.machine.spec, self.machine.status.clone().unwrap_or_default());
        let mut table = Table::default();
        let mut fact = |name: &str, style: Style, value: Option<String>| {
            value.into_iter().for_each(|value| table.row([(BOLD, name.to_owned()), (style, value)]));
        };
        fact("Cluster", PLAIN, Some(self.cluster_summary()));
        fact("Host", PLAIN, spec.host().map(|host| host.to_string()));
        fact("Node", PLAIN, status.node_ref.map(|node| node.name));
        let timetable = match (&spec.schedule.reference, &self.schedule) {
            (None, _) => describe(&spec.schedule.times),
            (Some(shared), Some(schedule)) => format!("{}: {}", shared.name, describe(&schedule.spec)),
            (Some(shared), None) => shared.name.clone(),
        };
        fact("Schedule", PLAIN, Some(timetable));
        fact("Gate", PLAIN, spec.schedule.gate_ref.as_ref().map(|gate| format!("{} {}", gate.kind, gate.name)));
        let manual = spec.override_.as_ref().and_then(|set| set.manual().ok()).filter(|manual| manual.until > now);
        let manual =
            manual.map(|set| format!("{} until {}", if set.active { "in" } else { "out" }, when(set.until, now)));
        fact("Override", BUSY, manual);
        let hold = catalog::hold(&self.machine).map(|hold| {
            let time = match hold.until {
                Some(until) if until == Timestamp::MAX => "for good".to_owned(),
                Some(until) => format!("{}, until {}", distance(hold.at, now), when(until, now)),
                None => distance(hold.at, now),
            };
            format!("{time}: {}. `rota resume` lifts this.", hold.reason)
        });
        fact("Reclaimed", BUSY, hold);
        let mut coming = [(status.next_activation, "Joins"), (status.next_cleanup, "Leaves")];
        coming.sort();
        for (time, name) in coming {
            fact(name, PLAIN, time.map(|time| when(time, now)));
        }
        fact("Forced out", PLAIN, status.forced_out_at.filter(|time| *time > now).map(|time| when(time, now)));
        table
    }

    fn cluster_summary(&self) -> String {
        let mut parts = vec![self.machine.spec.cluster_name.clone()];
        if let Some(WorkloadCluster { spec, status: Some(status), .. }) = &self.cluster {
            parts.extend(condition::find(&status.conditions, "Ready").map(|ready| match ready.status {
                Truth::True => "reachable".to_owned(),
                _ => format!("{} ({})", ready.reason, ready.message),
            }));
            parts.extend(spec.paused.then(|| "paused".to_owned()));
            parts.extend(spec.max_machines.map(|most| format!("{} in of at most {most}", status.machines.active)));
            parts.extend(status.shard.zip(status.replica.as_ref()).map(|(shard, on)| format!("shard {shard} on {on}")));
        }
        parts.join(", ")
    }
}

fn describe(spec: &ScheduleSpec) -> String {
    let grid = [spec.days_of_week.join(","), spec.hours_of_day.join(",")].join(" ");
    let mut parts = Vec::from_iter(Some(grid.trim().to_owned()).filter(|grid| !grid.is_empty()));
    parts.extend(spec.windows.iter().map(|window| format!("{:?} for {}", window.cron, window.duration)));
    parts.extend(spec.cron.iter().map(|cron| format!("during {cron:?}")));
    parts.extend(
        spec.exceptions.iter().map(|on| format!("{} on {}", if on.active { "in" } else { "out" }, on.calendar)),
    );
    if parts.is_empty() { "no times".to_owned() } else { format!("{} ({})", parts.join("; "), spec.timezone) }
}

const ABSENT: &str = "does not exist";

async fn child(server: &Server, kind: &GroupKind, key: &ObjectKey) -> Child {
    let found = async {
        let resource = server.discover(kind).await?.ok_or_else(|| anyhow::anyhow!("no CRD for {kind} is installed"))?;
        server.get_foreign(&resource, key).await
    };
    let (state, complaints) = match found.await {
        Err(error) => (format!("cannot be read: {error}"), Vec::new()),
        Ok(None) => (ABSENT.to_owned(), Vec::new()),
        Ok(Some(object)) if object.metadata.deletion_timestamp.is_some() => {
            (format!("being deleted, held by {}", object.finalizers().join(", ")), complaints(&object.data["status"]))
        }
        Ok(Some(object)) => (state(&object.data["status"]).to_owned(), complaints(&object.data["status"])),
    };
    Child { kind: kind.kind.to_string(), state, complaints }
}

/// Readiness, in the words of either Cluster API contract.
fn state(status: &Value) -> &str {
    let done =
        [&status["ready"], &status["initialization"]["provisioned"], &status["initialization"]["dataSecretCreated"]];
    status["phase"].as_str().unwrap_or(if done.contains(&&Value::Bool(true)) { "ready" } else { "not ready" })
}

fn complaints(status: &Value) -> Vec<String> {
    /// Conditions that are bad news when they are true, unlike the rest.
    const TROUBLE: [&str; 5] = ["Paused", "Deleting", "Updating", "Failed", "Stalled"];
    let places = [status, &status["v1beta2"], &status["deprecated"]["v1beta1"]];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut said: Vec<_> = places.iter().map(|at| (text(&at["failureReason"]), text(&at["failureMessage"]))).collect();
    let mut conditions: Vec<_> = places.iter().filter_map(|at| at["conditions"].as_array()).flatten().collect();
    conditions.retain(|one| (one["status"] == "True") == TROUBLE.iter().any(|kind| one["type"] == *kind));
    // Ready and Available only sum up the others.
    conditions
        .sort_by_key(|one| (text(&one["message"]).is_empty(), one["type"] == "Ready" || one["type"] == "Available"));
    said.extend(conditions.iter().map(|one| (text(&one["type"]) + " " + &text(&one["reason"]), text(&one["message"]))));

    let mut complaints: Vec<String> = Vec::new();
    for (cause, message) in said {
        let repeated = !message.is_empty() && complaints.iter().any(|earlier| earlier.ends_with(&message));
        let parts: Vec<_> = [cause.trim(), &message].into_iter().filter(|part| !part.is_empty()).collect();
        if !repeated && !parts.is_empty() {
            complaints.push(parts.join(": "));
        }
    }
    complaints
}

/// The latest Events of the machine and of its three objects, which all bear its name.
async fn events(server: &Server, key: &ObjectKey, kinds: &[GroupKind]) -> Vec<Happening> {
    let params = ListParams::default().fields(&format!("involvedObject.name={}", key.name));
    let happening = |event: Event| {
        let exact = event.series.and_then(|series| series.last_observed_time).or(event.event_time);
        let whole = event.last_timestamp.or(event.metadata.creation_timestamp);
        let micros = exact.map(|time| time.0.as_microsecond()).or(whole.map(|time| time.0.as_microsecond()))?;
        let ours = |kind: &String| kind == "ScheduledMachine" || kinds.iter().any(|ours| ours.kind == kind.as_str());
        Some(Happening {
            time: Timestamp::from_microsecond(micros).ok()?,
            warning: event.type_.as_deref() == Some("Warning"),
            kind: event.involved_object.kind.filter(ours)?,
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
        })
    };
    let listed = server.list::<Event>(Some(&key.namespace), params).await.unwrap_or_default();
    let mut events: Vec<_> = listed.into_iter().filter_map(happening).collect();
    events.sort();
    events.split_off(events.len().saturating_sub(EVENTS))
}
