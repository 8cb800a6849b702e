//! `rota migrate`

use std::collections::{HashMap, HashSet};

use anyhow::ensure;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::Secret, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, CustomResourceExt,
    api::{ApiResource, ListParams, PartialObjectMeta},
};
use serde::Serialize;

use super::{
    catalog::{self, Catalog, Extensions, Planned},
    connect::{self, Everywhere},
    output::{self, BAD, BUSY, DIM, Format, PLAIN, Table, count, paint},
    predecessor,
    server::Server,
};
use crate::{
    api::{
        ObjectKey, crds,
        scheduled_machine::ScheduledMachine,
        taint::Effect,
        workload_cluster::{WorkloadCluster, WorkloadClusterSpec},
    },
    fleet::Wire,
    machine::{ClusterState, cluster_kind, machine_kind, scheduled_owner},
};

/// Show what would change if rota took over from 5-Spot now
#[derive(clap::Args)]
#[command(
    after_help = "Nothing is written. The exit code is 1 while 5-Spot or its admission policy is in the way.\n\n\
    Examples:\n  rota migrate\n  rota migrate -n desks -o json"
)]
pub(super) struct Args {
    #[command(flatten)]
    extensions: Extensions,
    /// Print the report as json or yaml
    #[arg(short, long, value_name = "FORMAT", hide_possible_values = true)]
    output: Option<Format>,
    #[command(flatten)]
    reach: Everywhere,
}

#[derive(Serialize)]
struct Report {
    blockers: Vec<String>,
    notes: Vec<String>,
    machines: Vec<Forecast>,
}

#[derive(Serialize)]
struct Forecast {
    namespace: String,
    name: String,
    action: Action,
    notes: Vec<String>,
}

/// What rota would do at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
enum Action {
    StayIn,
    StayOut,
    Join,
    Leave,
    FollowGate,
}

/// What the machines stand among.
struct World {
    /// The UID of the ScheduledMachine that each Machine belongs to, and whether the Machine is being deleted.
    machines: HashMap<ObjectKey, (Option<String>, bool)>,
    clusters: HashMap<ObjectKey, ClusterState>,
    registered: HashMap<ObjectKey, WorkloadClusterSpec>,
    secrets: HashSet<ObjectKey>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let report = args.reach.connect.run(async |server| report(server, args).await)?;
    output::print_as(args.output, || &report, |_| report.text())?;
    ensure!(
        report.blockers.is_empty(),
        "rota cannot take over yet: {} in the way",
        count(report.blockers.len(), "thing")
    );
    Ok(())
}

async fn report(server: &Server, args: &Args) -> anyhow::Result<Report> {
    let scope = args.reach.scope();
    let blockers = [predecessor::controllers(server).await?, predecessor::policies(server).await?].concat();
    let crds = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(server.client.clone());
    let notes = match crds.get_opt(ScheduledMachine::crd_name()).await.map_err(|error| server.explain(error))? {
        None => vec!["this cluster has no ScheduledMachine CRD, so there is nothing to take over".into()],
        Some(crd) if crds::revision(&crd) < crds::REVISION => {
            vec!["the ScheduledMachine CRD must be upgraded in place; deleting it would delete every machine".into()]
        }
        Some(_) => Vec::new(),
    };

    let (mut readable, mut machines) = (Vec::new(), Vec::new());
    let world = World::read(server, scope).await?;
    for wire in server.list_wires(&ApiResource::erase::<ScheduledMachine>(&()), scope).await? {
        match wire.try_spec() {
            Ok(spec) => readable.push(ScheduledMachine { metadata: wire.metadata, spec, status: None }),
            Err(error) => machines.push(world.unusable(&wire.key(), vec![format!("spec: {error}")])),
        }
    }
    let catalog = Catalog::around(server, scope, readable).await?;
    let allowed = args.extensions.allowed();
    machines.extend(catalog.machines.iter().map(|machine| match catalog.plan(machine, &allowed) {
        Ok(planned) => world.forecast(&planned, Timestamp::now()),
        Err(unusable) => world.unusable(&machine.key, unusable.problems().iter().map(ToString::to_string).collect()),
    }));
    machines.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(Report { blockers, notes, machines })
}

impl World {
    async fn read(server: &Server, scope: Option<&str>) -> anyhow::Result<Self> {
        let machines = server.list_foreign(&machine_kind(), scope).await?;
        let clusters = server.list_foreign(&cluster_kind(), scope).await?;
        let registered = server.list_wires(&ApiResource::erase::<WorkloadCluster>(&()), scope).await?;
        let secrets = server.list::<PartialObjectMeta<Secret>>(scope, ListParams::default()).await?;
        let machine = |it: &Wire| (scheduled_owner(it).map(str::to_owned), it.metadata.deletion_timestamp.is_some());
        Ok(Self {
            machines: machines.iter().map(|wire| (wire.key(), machine(wire))).collect(),
            clusters: clusters.iter().map(|wire| (wire.key(), ClusterState::project(wire))).collect(),
            registered: registered.iter().map(|wire| (wire.key(), wire.spec())).collect(),
            secrets: secrets.iter().map(connect::key).collect(),
        })
    }

    fn unusable(&self, key: &ObjectKey, mut notes: Vec<String>) -> Forecast {
        let is_in = self.machines.contains_key(key);
        notes.push(format!("until that is fixed, it will not {} on schedule", if is_in { "leave" } else { "join" }));
        Forecast::of(key, if is_in { Action::StayIn } else { Action::StayOut }, notes)
    }

    fn forecast(&self, planned: &Planned<'_>, now: Timestamp) -> Forecast {
        let (key, object) = (&planned.machine.key, &planned.machine.object);
        let (spec, cluster) = (&object.spec, key.sibling(&object.spec.cluster_name));
        let machine = self.machines.get(key);
        let foreign = machine.is_some_and(|(owner, _)| *owner != object.metadata.uid);
        let is_in = !foreign && machine.is_some_and(|(_, deleting)| !deleting);
        let state = self.clusters.get(&cluster).copied().unwrap_or(ClusterState::Missing);
        let registered = self.registered.get(&cluster);
        let paused = registered.is_some_and(|registered| registered.paused);
        let due = planned.is_due(now) && state != ClusterState::Deleting;
        let forced = spec.kill_switch || object.metadata.deletion_timestamp.is_some();
        let action = match (is_in, due) {
            (true, _) if paused && !forced => Action::StayIn,
            (false, _) if paused || foreign || state != ClusterState::Running => Action::StayOut,
            (_, true) if spec.schedule.gate_ref.is_some() => Action::FollowGate,
            (true, true) => Action::StayIn,
            (true, false) => Action::Leave,
            (false, true) => Action::Join,
            (false, false) => Action::StayOut,
        };

        let secret = registered.and_then(|registered| registered.kube_config_secret.clone());
        let secret = secret.or_else(|| Some(spec.kubeconfig_secret_ref.as_ref()?.name.clone()));
        let secret = secret.unwrap_or_else(|| format!("{}-kubeconfig", cluster.name));
        let no_secret = format!("there is no Secret {secret}, so its Node cannot be drained, tainted or reclaimed");
        let times = &spec.schedule.times;
        let notes = [
            (foreign, "a Machine of this name is not its own, and is left alone"),
            (state == ClusterState::Missing, "its Cluster API Cluster does not exist"),
            (state == ClusterState::Paused || paused, "its cluster is paused"),
            (!self.secrets.contains(&key.sibling(&secret)), &no_secret),
            (
                times.days_of_week.is_empty() != times.hours_of_day.is_empty(),
                "one of daysOfWeek and hoursOfDay is empty: 5-Spot reads that as none, and rota as all",
            ),
            (
                catalog::kept_out_by(object) == Some("disabled") && !spec.kill_if_commands.is_empty(),
                "if a reclaim set schedule.enabled to false, set it back by hand; rota never writes it",
            ),
            (
                is_in && spec.node_taints.iter().any(|taint| taint.effect == Effect::NoExecute),
                "NoExecute taints that its Node lacks wait for the next opening",
            ),
            (!spec.kill_if_commands.is_empty(), "rota installs its agent, and taints the Node until a clean scan"),
        ];
        Forecast::of(key, action, notes.into_iter().filter(|(applies, _)| *applies).map(|(_, it)| it.into()).collect())
    }
}

impl Forecast {
    fn of(key: &ObjectKey, action: Action, notes: Vec<String>) -> Self {
        Self { namespace: key.namespace.to_string(), name: key.name.to_string(), action, notes }
    }
}

impl Report {
    fn text(&self) -> String {
        let mut table = Table::headed(["NAMESPACE", "NAME", "WOULD", "NOTES"]);
        for Forecast { namespace, name, action, notes } in &self.machines {
            let style = if matches!(action, Action::StayIn | Action::StayOut) { PLAIN } else { BUSY };
            let mut lead = [(PLAIN, namespace.clone()), (PLAIN, name.clone()), (style, action.to_string())];
            for note in notes.iter().cloned().chain(notes.is_empty().then(String::new)) {
                table.row(std::mem::take(&mut lead).into_iter().chain([(DIM, note)]));
            }
        }
        let doing = |action| self.machines.iter().filter(|machine| machine.action == action).count();
        let (all, join, leave) = (count(self.machines.len(), "machine"), doing(Action::Join), doing(Action::Leave));
        let mut text = if self.machines.is_empty() { String::new() } else { format!("{table}\n") };
        text += &format!("{all}: {join} would join and {leave} would leave now. None would be replaced.\n");
        text.extend(self.notes.iter().map(|note| paint(PLAIN, format_args!("note: {note}")) + "\n"));
        text.extend(self.blockers.iter().map(|blocker| paint(BAD, format_args!("in the way: {blocker}")) + "\n"));
        text
    }
}
