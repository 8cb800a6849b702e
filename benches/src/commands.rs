//! `check` and `plan` on many objects, and `status` beside kubectl.

use std::{fmt::Write, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use rota_e2e::{Cli, Test, json, process::scratch};

use crate::figure::{self, Timings};

const ROUNDS: usize = 3;
const OBJECTS: usize = 10_000;
const LISTED: usize = 5000;

async fn time(command: impl Fn() -> Cli) -> Timings {
    let mut timings = Timings::default();
    for _ in 0..ROUNDS {
        let start = Timestamp::now();
        command().ok().await;
        timings.add(start, Timestamp::now());
    }
    timings
}

/// Machines in pairs that share a host by day and by night, with a hundred timetables among them.
fn manifests(objects: usize) -> String {
    let mut text = String::new();
    for number in 0..objects {
        let (host, minute) = (number / 2, number / 2 % 50);
        let times = match number % 2 {
            0 => format!("daysOfWeek: [mon-fri]\n    hoursOfDay: [\"08:{minute:02}-18:00\"]"),
            _ => format!("windows:\n      - cron: \"{minute} 19 * * *\"\n        duration: 10h"),
        };
        let _ = write!(
            text,
            "---
apiVersion: 5spot.finos.org/v1alpha1
kind: ScheduledMachine
metadata:
  name: m{number}
  labels:
    rota.dev/group: desks
spec:
  clusterName: batch
  schedule:
    timezone: America/Toronto
    {times}
    leaveTime: 20m
    spread: 5m
  nodeTaints:
    - key: example.com/borrowed
      effect: NoSchedule
  bootstrapSpec:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: K0sWorkerConfig
    spec:
      version: v1.34.1+k0s.0
  infrastructureSpec:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: RemoteMachine
    spec:
      address: host-{host}.invalid
      user: root
"
        );
    }
    text
}

pub(crate) async fn offline() {
    figure::heading("Offline commands", "one YAML file of machines in pairs that share a host; the whole process");
    let folder = scratch("offline");
    let [whole, quarter] = [OBJECTS, OBJECTS / 4].map(|objects| {
        let file = folder.join(format!("{objects}.yaml"));
        std::fs::write(&file, manifests(objects)).expect("write the manifests");
        file
    });
    for command in [&["check"][..], &["plan"], &["plan", "-o", "json"]] {
        let on = |file| Cli::rota(command).arg("-f").arg(file);
        let timings = time(|| on(&whole)).await;
        timings.print(&format!("{} of {OBJECTS}", command.join(" ")), Some(Duration::from_secs(1)));
        timings.print_against("of a quarter as many", &time(|| on(&quarter)).await);
    }
}

pub(crate) async fn status() {
    figure::heading(
        "Status",
        &format!("{LISTED} machines and no manager; the whole process; the target is a ratio of 1.5"),
    );
    let t = Test::start().await;
    t.stand_in.stop();
    let east = t.cluster("east").await;
    let create = async |number| {
        let machine = t.machine(&format!("m{number}"), &east).closed().create().await;
        let condition = |kind| json!({"type": kind, "status": "True", "reason": "AsPlanned", "message": "", "lastTransitionTime": Timestamp::now()});
        let conditions = ["Ready", "Scheduled", "MachineReady", "NodeTainted", "ClusterReachable", "SpecValid"];
        let status = json!({"phase": "Inactive", "observedGeneration": 1, "conditions": conditions.map(condition)});
        t.scheduled().patch_status(machine.name(), status).await;
    };
    futures::stream::iter(0..LISTED).for_each_concurrent(16, create).await;
    let timings = time(|| t.rota(&["status"])).await;
    timings.print("rota status", None);
    timings.print_against("kubectl get scheduledmachines", &time(|| t.kubectl(&["get", "scheduledmachines"])).await);
}
