//! The steps that begin and end a loan.
//!
//! The Host record is written before the first create and cleared after the last object is gone. So it is both the
//! lock on the host and the journal from which a successor finishes or undoes whatever a crash left half done.

use jiff::Timestamp;
use kube::api::ApiResource;
use serde_json::json;

use super::{
    Reason,
    act::Act,
    capi,
    facts::Host,
    manifests,
    step::{Doing, Failure, Orphan, Outcome},
};
use crate::{
    api::{
        host::{self, GroupKind, HostSpec, Loan},
        names,
        scheduled_machine::{ScheduledMachine, Template},
    },
    fleet::{Deletion, RequestError, Wire},
};

impl Act {
    pub(super) async fn join(&self, host: Option<Host>) -> Result<Outcome, Failure> {
        let Some(spec) = &self.object.spec else { return Ok(Outcome::Done) };
        // A kind that is not installed is found out before the host is taken.
        let bootstrap = self.served(&spec.bootstrap_spec).await?;
        let infrastructure = self.served(&spec.infrastructure_spec).await?;
        let loan = match host.as_ref().and_then(|host| host.loan.clone()) {
            Some(loan) => loan,
            None => {
                let loan = manifests::loan(&self.object, spec, Timestamp::now());
                let record = manifests::lent(&self.object, host.as_ref(), loan.clone());
                self.write_host(host.as_ref(), record).await.doing("taking the host")?;
                loan
            }
        };
        // In this order, an infrastructure object of ours proves that the bootstrap object is ours too.
        for (template, resource) in [(&spec.bootstrap_spec, &bootstrap), (&spec.infrastructure_spec, &infrastructure)] {
            if !self.ensure_child(template, resource, &loan).await? {
                return Ok(Outcome::Remnants);
            }
        }
        self.create_machine(&bootstrap, &infrastructure, None).await
    }

    async fn served(&self, template: &Template) -> Result<ApiResource, Failure> {
        let version = template.api_version.rsplit('/').next().unwrap_or_default();
        let found = self.desk.kinds.find(&template.group_kind(), &[version]).await;
        found.doing(format_args!("looking up {} {}", template.api_version, template.kind))
    }

    /// Returns false if an object of an earlier loan is in the way.
    async fn ensure_child(&self, template: &Template, resource: &ApiResource, loan: &Loan) -> Result<bool, Failure> {
        let (api, kind) = (self.objects(resource), &template.kind);
        let host =
            self.desk.hosts.cache.get(&self.object.host).ok_or(RequestError::Conflict).doing("taking the host")?;
        match api.create(&manifests::child(&self.object, template, &host, loan)).await {
            Err(RequestError::Exists) => {}
            created => {
                let created = created.inspect_err(|error| self.desk.kinds.doubt(&template.group_kind(), error));
                return created.map(|_| true).doing(format_args!("creating the {kind}"));
            }
        }
        let existing = api.get(&self.object.key.name).await.and_then(|found| found.ok_or(RequestError::Conflict));
        let existing = existing.doing(format_args!("reading the {kind}"))?;
        if !self.owns(&existing, false) {
            return Err(Failure::Foreign(kind.to_string()));
        }
        let this_loan = existing.annotation(names::LOAN) == Some(&manifests::loan_mark(&self.object, loan));
        Ok(this_loan && existing.metadata.deletion_timestamp.is_none() && !has_machine(&existing))
    }

    async fn create_machine(
        &self,
        bootstrap: &ApiResource,
        infrastructure: &ApiResource,
        doomed: Option<Reason>,
    ) -> Result<Outcome, Failure> {
        let own = self.desk.kinds.find(&capi::machine_kind(), capi::VERSIONS).await.doing("looking up Machine")?;
        let mut machine =
            manifests::machine(&self.object, &self.cluster, self.desk.shard, [&own, bootstrap, infrastructure]);
        for (name, value) in doomed.into_iter().flat_map(manifests::hurry) {
            machine["metadata"]["annotations"][name] = value.into();
        }
        match self.machines(async |api| api.create(&machine).await).await {
            Err(RequestError::Exists) => Ok(Outcome::NameInUse),
            created => {
                self.desk.machines.absorb(&created.doing("creating the Machine")?);
                Ok(if doomed.is_some() { Outcome::Unwound } else { Outcome::Joined })
            }
        }
    }

    /// `foreign` says that a Machine of this name exists and is not ours.
    pub(super) async fn sweep(
        &self,
        held: Option<Host>,
        orphan: Orphan,
        foreign: bool,
        reason: Reason,
    ) -> Result<Outcome, Failure> {
        let from_loan =
            held.as_ref().and_then(|host| host.loan.clone()).map(|loan| [loan.bootstrap, loan.infrastructure]);
        let spec = self.object.spec.as_ref().filter(|_| self.object.checked.0.is_ok());
        let from_spec = || spec.map(|spec| [spec.bootstrap_spec.group_kind(), spec.infrastructure_spec.group_kind()]);
        let Some([bootstrap_kind, infrastructure_kind]) = from_loan.or_else(from_spec) else {
            return Ok(Outcome::Swept);
        };

        let name = &*self.object.key.name;
        let infrastructure = self.read(&infrastructure_kind, name).await.doing("reading the infrastructure object")?;
        match &infrastructure {
            Some(object) if self.owns(object, foreign) => {
                let needs_machine = match orphan {
                    Orphan::GiveMachine if !has_machine(object) => true,
                    Orphan::GiveMachine | Orphan::GiveMachineIfGuarded => !object.finalizers().is_empty(),
                    Orphan::Delete => false,
                };
                if needs_machine && object.metadata.deletion_timestamp.is_none() {
                    let find =
                        async |kind| self.desk.kinds.find(kind, &[]).await.doing(format_args!("looking up {kind}"));
                    let (bootstrap, infrastructure) = (find(&bootstrap_kind).await?, find(&infrastructure_kind).await?);
                    return self.create_machine(&bootstrap, &infrastructure, Some(Reason::UnfinishedJoin)).await;
                }
                // The provider needs the bootstrap data to reset the host, so that object waits its turn.
                if self.delete(&infrastructure_kind, object).await? {
                    return Ok(Outcome::Waiting);
                }
            }
            // An orphan of ours still runs on the host, so the loan stays.
            Some(object) if foreign && object.label(names::SCHEDULED_MACHINE) == Some(name) => {
                return Ok(Outcome::Swept);
            }
            _ => {}
        }
        let bootstrap = self.read(&bootstrap_kind, name).await.doing("reading the bootstrap object")?;
        if let Some(object) = bootstrap.filter(|object| self.owns(object, foreign))
            && self.delete(&bootstrap_kind, &object).await?
        {
            return Ok(Outcome::Waiting);
        }
        if let Some(host) = held {
            self.end_loan(&host, reason).await.doing("freeing the host")?;
        }
        Ok(Outcome::Swept)
    }

    /// A holder that was orphaned, or deleted by force, never ends its own loan.
    pub(super) async fn inquire(&self, host: &Host) -> Result<Outcome, RequestError> {
        let Some(Loan { holder, infrastructure, .. }) = &host.loan else { return Ok(Outcome::Done) };
        if self.ours::<ScheduledMachine>().get(holder).await?.is_some()
            || self.machines(async |api| api.get(holder).await).await?.is_some()
            || self.read(infrastructure, holder).await?.is_some()
        {
            return Ok(Outcome::Waiting);
        }
        self.end_loan(host, Reason::Deleted).await.map(|()| Outcome::Done)
    }

    async fn end_loan(&self, host: &Host, reason: Reason) -> Result<(), RequestError> {
        self.write_host(Some(host), HostSpec { loan: None, ..host.body.clone() }).await?;
        // A reservation that is given up was never a loan.
        if let Some(Loan { holder, cluster, since, .. }) = host.loan.as_ref().filter(|it| it.since <= Timestamp::now())
        {
            let own = *holder == *self.object.key.name;
            tracing::info!(
                machine = %host.key.sibling(holder),
                cluster,
                group = self.object.group.as_deref().filter(|_| own),
                host = host.address,
                %since,
                seconds = Timestamp::now().duration_since(*since).as_secs(),
                %reason,
                "loan ended"
            );
        }
        Ok(())
    }

    /// Fails if anyone has written the record since `seen`, which is what makes it a lock.
    pub(super) async fn write_host(&self, seen: Option<&Host>, record: HostSpec) -> Result<(), RequestError> {
        let (api, cache) = (self.ours::<host::Host>(), &self.desk.hosts.cache);
        match seen {
            Some(seen) => cache
                .written(seen, api.patch(seen, json!({"spec": {"loan": record.loan, "nodes": record.nodes}})).await),
            None => api.create(&host::Host::new(&self.object.host.name, record)).await.map(|wire| cache.absorb(&wire)),
        }
    }

    /// A kind that is not installed has no objects.
    async fn read(&self, kind: &GroupKind, name: &str) -> Result<Option<Wire>, RequestError> {
        match self.desk.kinds.find(kind, &[]).await {
            Err(RequestError::KindMissing) => Ok(None),
            _ => self.with_kind(kind, &[], async |api| api.get(name).await).await,
        }
    }

    /// Returns whether the object lingers.
    async fn delete(&self, kind: &GroupKind, object: &Wire) -> Result<bool, Failure> {
        if object.metadata.deletion_timestamp.is_some() {
            return Ok(true);
        }
        let reply = self.with_kind(kind, &[], async |api| api.delete(&object.keep(()), Deletion::Plain).await).await;
        reply.map(|lingering| lingering.is_some()).doing(format_args!("deleting the {}", kind.kind))
    }

    /// 5-Spot gives these objects no owner, only a label. Beside a `foreign` Machine, that label proves nothing.
    fn owns(&self, child: &Wire, foreign: bool) -> bool {
        let name = &*self.object.key.name;
        match capi::scheduled_owner(child) {
            Some(uid) => *uid == *self.object.uid,
            None => {
                let mut owners = child.owners().iter().filter(|owner| owner.kind != "Host");
                let only_our_machine = owners.all(|owner| owner.kind == "Machine" && owner.name == name);
                !foreign && only_our_machine && child.label(names::SCHEDULED_MACHINE) == Some(name)
            }
        }
    }
}

fn has_machine(child: &Wire) -> bool {
    child.owners().iter().any(|owner| owner.kind == "Machine")
}
