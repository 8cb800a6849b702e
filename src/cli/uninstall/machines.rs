//! Deletes the ScheduledMachines, with their Machines or without.

use std::collections::HashSet;

use anyhow::ensure;
use kube::api::ApiResource;
use serde_json::Value;

use super::{Uninstall, each, has_finalizer};
use crate::{
    api::{
        ObjectKey,
        host::{Host, HostSpec},
        names,
        scheduled_machine::ScheduledMachine,
    },
    cli::output::{self, count},
    fleet::{Deletion, Wire},
    machine::{machine_kind, scheduled_owner},
};

pub(super) struct Machines {
    objects: Vec<Wire>,
    /// Those that have a Machine, or hold a host for one that is half made or half gone.
    lent: HashSet<ObjectKey>,
}

fn kind() -> ApiResource {
    ApiResource::erase::<ScheduledMachine>(&())
}

impl Machines {
    pub(super) async fn survey(job: &Uninstall<'_>) -> anyhow::Result<Self> {
        let objects = job.list(&kind()).await?;
        let machines = job.server.list_foreign(&machine_kind(), job.args.reach.scope()).await?;
        let owners: HashSet<_> = machines.iter().filter_map(scheduled_owner).collect();
        let hosts = job.list(&ApiResource::erase::<Host>(&())).await?;
        let holder = |host: &Wire| Some(host.key().sibling(&host.spec::<HostSpec>().loan?.holder));
        let holders: HashSet<_> = hosts.iter().filter_map(holder).collect();
        let is_lent = |object: &&Wire| owners.contains(&*object.keep(()).uid) || holders.contains(&object.key());
        Ok(Self { lent: objects.iter().filter(is_lent).map(Wire::key).collect(), objects })
    }

    pub(super) fn describe(&self, job: &Uninstall<'_>) -> Vec<String> {
        let line = |key: ObjectKey| match (self.lent.contains(&key), job.args.keep_machines) {
            (false, _) => format!("delete ScheduledMachine {key}, which is out"),
            (true, false) => format!("delete ScheduledMachine {key}, draining and removing its Machine"),
            (true, true) => format!("delete ScheduledMachine {key}, leaving its Machine running with no schedule"),
        };
        self.objects.iter().map(Wire::key).map(line).collect()
    }

    pub(super) fn check(&self, job: &Uninstall<'_>) -> anyhow::Result<()> {
        ensure!(
            job.managed || job.args.keep_machines || self.lent.is_empty(),
            "no manager is running to drain {}; start one, or pass --keep-machines",
            count(self.lent.len(), "machine"),
        );
        Ok(())
    }

    pub(super) async fn remove(&self, job: &Uninstall<'_>) -> anyhow::Result<()> {
        let (kind, keep) = (kind(), job.args.keep_machines);
        let how = if keep { Deletion::Orphan } else { Deletion::Plain };
        each(&self.objects, async |object| job.objects(&kind, object).delete(&object.keep(()), how).await.map(drop))
            .await?;
        if !job.managed {
            // The question may have stood for long, so what is in is read again before its guard goes.
            Self::survey(job).await?.check(job)?;
            job.unguard(&kind, &self.objects, names::FINALIZER).await?;
        }

        // An orphaned object stays until the garbage collector has disowned its Machine. That takes no manager.
        let busy =
            |object: &Wire| object.metadata.deletion_timestamp.is_none() || has_finalizer(object, names::FINALIZER);
        let left = job.wait(("Leaving", job.args.timeout), &kind, busy).await?;
        for object in &left {
            let status: Value = object.status();
            let why = match object.metadata.deletion_timestamp {
                None => "it was created in the meantime; is something applying it?",
                Some(_) => status["message"].as_str().unwrap_or("no manager has reported on it"),
            };
            output::note(output::inert(format_args!("{}: {why}", object.key())));
        }
        ensure!(left.is_empty(), "{} still there; run this again to go on waiting", count(left.len(), "machine"));
        Ok(())
    }
}
