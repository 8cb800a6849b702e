//! Carries out the steps in the management cluster. Those that make and unmake a loan are in `loan`.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{
    Reason,
    capi::{self, Machine},
    manifests,
    memo::Lookup,
    scheduled::Scheduled,
    shard::Desk,
    step::{Doing, Failure, Outcome, Step},
};
use crate::{
    api::{
        ClusterKey,
        host::{GroupKind, Host},
        names,
        scheduled_machine::ScheduledMachine,
        status::ScheduledMachineStatus,
    },
    fleet::{Deletion, Object, Objects, RequestError, Wire, with_finalizer},
};

/// One step's view of its machine.
pub struct Act {
    pub desk: Arc<Desk>,
    pub object: Arc<Object<Scheduled>>,
    pub cluster: ClusterKey,
}

impl Act {
    pub async fn carry_out(&self, step: Step) -> Result<Outcome, Failure> {
        match step {
            Step::Confirm => return self.confirm().await.doing("reading the ScheduledMachine"),
            Step::Locate { foreign } => return self.locate(foreign).await.doing("reading the Machine"),
            Step::Join { host } => return self.join(host).await,
            Step::Inquire(host) => return self.inquire(&host).await.doing("looking for the host's holder"),
            Step::Sweep { held, orphan, foreign, reason } => return self.sweep(held, orphan, foreign, reason).await,
            Step::Align(machine) => self.align(&machine).await.doing("updating the Machine")?,
            Step::Claim { host, record } => self.write_host(host.as_ref(), record).await.doing("recording the host")?,
            Step::Label(shard) => {
                let mut patch = json!({"metadata": {"labels": {names::SHARD: shard.to_string()}}});
                if self.object.deleted.is_none() {
                    patch["metadata"]["finalizers"] =
                        json!(with_finalizer(&self.object.finalizers, names::FINALIZER, true));
                }
                self.patch_own(patch).await.doing("labelling the ScheduledMachine")?;
            }
            Step::SetHold(hold) => {
                let hold = hold.map(|hold| json!(hold).to_string());
                let patch = json!({"metadata": {"annotations": {names::HOLD: hold}}});
                self.patch_own(patch).await.doing("recording the reclaim")?;
            }
            Step::Remove { machine, hurry, abandoned } => {
                self.remove(&machine, hurry).await.doing("deleting the Machine")?;
                if let Some(pods) = abandoned {
                    tracing::warn!(machine = %self.object.key, pods, "the drain ran out of time");
                    let message = format!("{}; still on the Node: {pods}", Reason::DrainTimedOut.describe());
                    self.announce(&machine.uid, Reason::DrainTimedOut, &message).await;
                }
            }
            Step::Finalize(records) => self.finalize(&records).await.doing("removing the finalizer")?,
            Step::Report(status) => self.report(&status).await.doing("writing the status")?,
        }
        Ok(Outcome::Done)
    }

    pub(super) fn objects(&self, resource: &ApiResource) -> Objects {
        Objects::new(&self.desk.client, resource, &self.object.key.namespace)
    }

    pub(super) fn ours<K: kube::Resource<DynamicType = ()>>(&self) -> Objects {
        Objects::of::<K>(&self.desk.client, &self.object.key.namespace)
    }

    /// Sends `request` for a discovered kind, and has the kind looked up again if it turns out not to be served.
    pub(super) async fn with_kind<T>(
        &self,
        kind: &GroupKind,
        versions: &[&str],
        request: impl AsyncFnOnce(Objects) -> Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        let resource = self.desk.kinds.find(kind, versions).await?;
        request(self.objects(&resource)).await.inspect_err(|error| self.desk.kinds.doubt(kind, error))
    }

    pub(super) async fn machines<T>(
        &self,
        request: impl AsyncFnOnce(Objects) -> Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        self.with_kind(&capi::machine_kind(), capi::VERSIONS, request).await
    }

    async fn confirm(&self) -> Result<Outcome, RequestError> {
        let live = self.ours::<ScheduledMachine>().get(&self.object.key.name).await?.ok_or(RequestError::NotFound);
        self.own_written(live).map(|()| Outcome::Confirmed)
    }

    async fn locate(&self, was_foreign: bool) -> Result<Outcome, RequestError> {
        let (key, cache) = (&self.object.key, &self.desk.machines);
        let cached = cache.get(key);
        let lookup = match self.machines(async |api| api.get(&key.name).await).await? {
            None => {
                cached.inspect(|gone| cache.forget(gone));
                Lookup::Absent
            }
            Some(wire) => {
                cache.absorb(&wire);
                let machine = wire.keep(Machine::project(&wire));
                if machine.owner.as_ref() != Some(&self.object.uid) {
                    Lookup::Foreign
                } else if self.desk.count.shard_of(&machine.cluster) == self.desk.shard {
                    self.align(&machine).await.map(|()| Lookup::Needed)?
                } else {
                    self.align(&machine).await.map(|()| Lookup::Elsewhere(machine.body.cluster))?
                }
            }
        };
        Ok(match lookup {
            Lookup::Foreign if was_foreign => Outcome::Waiting,
            lookup => Outcome::Located { lookup, deleting: self.object.deleted.is_some() },
        })
    }

    async fn align(&self, machine: &Object<Machine>) -> Result<(), RequestError> {
        match manifests::alignment(&self.object, machine, self.desk.count.shard_of(&machine.cluster)) {
            Some(patch) => self.patch_machine(machine, patch).await,
            None => Ok(()),
        }
    }

    async fn patch_machine(&self, machine: &Object<Machine>, patch: Value) -> Result<(), RequestError> {
        self.desk.machines.written(machine, self.machines(async |api| api.patch(machine, patch).await).await)
    }

    async fn remove(&self, machine: &Object<Machine>, hurry: Option<Reason>) -> Result<(), RequestError> {
        if let Some(reason) = hurry.filter(|reason| machine.removed_for != Some(*reason)) {
            self.patch_machine(machine, json!({"metadata": {"annotations": manifests::hurry(reason)}})).await?;
        }
        if machine.deleted.is_none() {
            let reply = self.machines(async |api| api.delete(machine, Deletion::Plain).await).await?;
            self.desk.machines.deleted(machine, reply);
        }
        Ok(())
    }

    async fn patch_own(&self, patch: Value) -> Result<(), RequestError> {
        self.own_written(self.ours::<ScheduledMachine>().patch(&self.object, patch).await)
    }

    fn own_written(&self, reply: Result<Wire, RequestError>) -> Result<(), RequestError> {
        // A new label moves the object from one cache to the other, and it must never be in neither.
        let result = self.desk.objects.written(&self.object, reply.as_ref().map_err(Clone::clone).cloned());
        self.desk.strays.written(&self.object, reply).and(result)
    }

    async fn finalize(&self, records: &[super::facts::Host]) -> Result<(), RequestError> {
        for host in records {
            let mut rest = host.body.clone();
            rest.nodes.retain(|node| node.holder != *self.object.key.name);
            if rest.loan.is_none() && rest.nodes.is_empty() {
                self.desk.hosts.cache.deleted(host, self.ours::<Host>().delete(host, Deletion::IfUnchanged).await?);
            } else {
                self.write_host(Some(host), rest).await?;
            }
        }
        let finalizers = with_finalizer(&self.object.finalizers, names::FINALIZER, false);
        self.patch_own(json!({"metadata": {"finalizers": finalizers}})).await?;
        if finalizers.is_empty() {
            self.own_written(Err(RequestError::NotFound)).ok();
        }
        Ok(())
    }

    async fn report(&self, status: &ScheduledMachineStatus) -> Result<(), RequestError> {
        self.own_written(self.ours::<ScheduledMachine>().set_status(&self.object, status).await)?;
        let before = &self.object.status;
        if let (Some(phase), Some(reason), Some(message)) = (status.phase, &status.reason, &status.message)
            && (before.phase, &before.reason) != (status.phase, &status.reason)
            && let Ok(reason) = reason.parse()
        {
            tracing::info!(machine = %self.object.key, cluster = self.cluster.name(), %phase, %reason, "machine changed");
            self.announce(&self.object.version.to_string(), reason, &format!("{phase}: {message}")).await;
        }
        Ok(())
    }

    /// The status says as much, so an Event that cannot be written is not worth another try.
    async fn announce(&self, id: &str, reason: Reason, message: &str) {
        let event = manifests::event(&self.object, id, reason, message, Timestamp::now());
        if let Err(error) = self.ours::<Event>().create(&event).await {
            tracing::debug!(machine = %self.object.key, error = error.explained(), "could not write an Event");
        }
    }
}
