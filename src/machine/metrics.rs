//! What the machines are doing, and for how long they have been lent, as metrics.

use std::{collections::HashMap, fmt, sync::Arc};

use jiff::SignedDuration;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::{sync::watch, time::Instant};

use super::{Reason, facts::Facts, intent::Intent, memo::Memo, plan::Plan, references::Compiled};
use crate::{
    api::{ClusterKey, calendar::Dates, condition::Truth, status::Phase},
    fleet::Cache,
    shard::{Holdings, ShardId},
};

/// The states whose machine-seconds are counted.
const STATES: [&str; 3] = ["scheduled", "ready", "reclaimed"];

/// What one machine adds to the metrics just now.
#[derive(Clone, PartialEq)]
pub struct Tally {
    group: Group,
    phase: Option<Phase>,
    states: [bool; STATES.len()],
    overdue: bool,
    stalled: bool,
}

/// A cluster, and a value of the group label.
type Group = (ClusterKey, Option<Arc<str>>);

impl Tally {
    pub fn of(facts: &Facts, memo: &Memo, plan: &Plan, phase: Option<Phase>, reason: Reason) -> Self {
        let enabled = facts.object.spec.as_ref().is_some_and(|spec| spec.schedule.enabled);
        let scheduled = enabled && facts.due.is_open();
        let ready = phase == Some(Phase::Active) && facts.node.as_ref().is_some_and(|node| node.ready == Truth::True);
        Self {
            group: (facts.cluster.clone(), facts.object.group.clone()),
            phase,
            states: [scheduled, ready, scheduled && plan.intent == Intent::Out(Reason::Reclaimed)],
            overdue: memo.overdue_at(facts).is_some_and(|at| at <= facts.now),
            stalled: reason == Reason::TeardownStalled,
        }
    }
}

struct Sums {
    phases: HashMap<Phase, i64>,
    overdue: i64,
    stalled: i64,
    /// For each state, the machines in it, and the machine-seconds up to `as_of`.
    states: [(i64, f64); STATES.len()],
    as_of: Instant,
}

impl Sums {
    fn add(&mut self, tally: &Tally, by: i64) {
        self.accrue();
        if let Some(phase) = tally.phase {
            *self.phases.entry(phase).or_default() += by;
        }
        self.overdue += by * i64::from(tally.overdue);
        self.stalled += by * i64::from(tally.stalled);
        self.states.iter_mut().zip(tally.states).for_each(|((machines, _), is)| *machines += by * i64::from(is));
    }

    fn accrue(&mut self) {
        let now = Instant::now();
        let elapsed = now.duration_since(std::mem::replace(&mut self.as_of, now)).as_secs_f64();
        self.states.iter_mut().for_each(|(machines, seconds)| *seconds += *machines as f64 * elapsed);
    }
}

pub struct Metrics {
    sums: Arc<Mutex<HashMap<Group, Sums>>>,
    steps: Family<[(&'static str, &'static str); 2], Counter>,
    passes: Counter,
    lateness: Histogram,
    queued: Gauge,
    shards: Gauge,
}

impl Metrics {
    pub fn register(
        registry: &mut Registry,
        calendars: Cache<Compiled<Dates>>,
        holdings: watch::Receiver<Holdings>,
    ) -> Self {
        let metrics = Self {
            sums: Arc::default(),
            steps: Family::default(),
            passes: Counter::default(),
            lateness: Histogram::new(exponential_buckets(0.0125, 2.0, 16)),
            queued: Gauge::default(),
            shards: Gauge::default(),
        };
        registry.register("steps", "Steps carried out for machines", metrics.steps.clone());
        registry.register("passes", "Times that a machine was looked at", metrics.passes.clone());
        registry.register("steps_queued", "Steps that wait for a worker", metrics.queued.clone());
        registry.register(
            "join_lateness_seconds",
            "From an opening to the Machine's creation",
            metrics.lateness.clone(),
        );
        registry.register("shards_serving", "Held shards whose machines have been listed", metrics.shards.clone());
        registry.register_collector(Box::new(Scrape { sums: metrics.sums.clone(), calendars, holdings }));
        metrics
    }

    pub fn retally(&self, current: &mut Option<Tally>, next: Option<Tally>) {
        if *current == next {
            return;
        }
        let mut sums = self.sums.lock();
        for (tally, by) in [(&*current, -1), (&next, 1)] {
            let Some(tally) = tally else { continue };
            let (phases, states) = Default::default();
            let fresh = Sums { phases, overdue: 0, stalled: 0, states, as_of: Instant::now() };
            sums.entry(tally.group.clone()).or_insert(fresh).add(tally, by);
        }
        *current = next;
    }

    pub fn count_pass(&self) {
        self.passes.inc();
    }

    pub fn count_step(&self, step: &'static str, succeeded: bool) {
        self.steps.get_or_create(&[("step", step), ("result", if succeeded { "ok" } else { "error" })]).inc();
    }

    /// A machine that an override or an edit brings in before the opening is not late for it.
    pub fn observe_lateness(&self, lateness: SignedDuration) {
        if !lateness.is_negative() {
            self.lateness.observe(lateness.as_secs_f64());
        }
    }

    pub fn set_progress(&self, queued: usize, shards: usize) {
        self.queued.set(queued as i64);
        self.shards.set(shards as i64);
    }
}

/// The metrics that are worked out when Prometheus asks.
struct Scrape {
    sums: Arc<Mutex<HashMap<Group, Sums>>>,
    calendars: Cache<Compiled<Dates>>,
    holdings: watch::Receiver<Holdings>,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut sums = self.sums.lock();
        sums.values_mut().for_each(Sums::accrue);
        // A cluster's name may be anything in an invalid spec, and the encoder writes label values as they are.
        let labels = |(cluster, group): &Group, extra: Option<(&'static str, String)>| {
            let name = cluster.name().replace(|c: char| !c.is_ascii_graphic() || c == '"' || c == '\\', "_");
            let group = group.as_deref().unwrap_or_default().to_owned();
            let common = [("cluster_namespace", cluster.namespace().to_owned()), ("cluster", name), ("group", group)];
            common.into_iter().chain(extra).collect::<Vec<_>>()
        };

        let mut family =
            encoder.encode_descriptor("machines", "ScheduledMachines by phase.", None, MetricType::Gauge)?;
        for (group, sums) in sums.iter() {
            for (phase, machines) in &sums.phases {
                family.encode_family(&labels(group, Some(("phase", phase.to_string()))))?.encode_gauge(machines)?;
            }
        }
        type Count = fn(&Sums) -> i64;
        let troubles: [(_, _, Count); 2] = [
            ("machines_overdue", "Machines that should be out by now and are not.", |sums| sums.overdue),
            ("machines_stalled", "Machines whose teardown has stalled.", |sums| sums.stalled),
        ];
        for (name, help, count) in troubles {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (group, sums) in sums.iter() {
                family.encode_family(&labels(group, None))?.encode_gauge(&count(sums))?;
            }
        }
        let help = "Machine-seconds scheduled in, Ready, and scheduled but lost to a reclaim.";
        let mut family = encoder.encode_descriptor("machine_seconds", help, None, MetricType::Counter)?;
        for (group, sums) in sums.iter() {
            for (state, (_, seconds)) in STATES.into_iter().zip(&sums.states) {
                let labels = labels(group, Some(("state", state.to_owned())));
                family.encode_family(&labels)?.encode_counter::<[(&str, &str); 0], _, f64>(seconds, None)?;
            }
        }

        // Every replica knows every Calendar, and one is enough to tell of them.
        let reporting = self.holdings.borrow().tenures.contains_key(&ShardId::FIRST);
        let help = "When a Calendar's validUntil ends.";
        let mut family =
            encoder.encode_descriptor("calendar_expiry_timestamp_seconds", help, None, MetricType::Gauge)?;
        for calendar in self.calendars.all().iter().filter(|_| reporting) {
            if let Some(expiry) = calendar.value.as_ref().ok().and_then(|dates| dates.valid_until()) {
                let labels = [("calendar_namespace", &*calendar.key.namespace), ("calendar", &*calendar.key.name)];
                family.encode_family(&labels)?.encode_gauge(&expiry.as_second())?;
            }
        }
        Ok(())
    }
}
