//! Runs the election on a thread of its own, so that no amount of reconciling delays a renewal.

use std::{collections::BTreeMap, future::pending, io, thread, time::Duration};

use futures::FutureExt;
use kube::Client;
use tokio::{
    runtime,
    sync::{mpsc, watch},
    task::{JoinError, JoinSet},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{error, info, warn};

use super::{
    Holdings, ShardCount, ShardId, ShardSet, Tenure,
    clock::{Millis, Moment},
    election::{Action, Election, Event},
    store::Store,
};

const PULSE_EVERY: Duration = Duration::from_millis(500);
/// How long the main runtime may go without a pulse before it counts as hung.
const HUNG_AFTER: Millis = Millis(3000);
/// If the API server cannot be told within this time, the other replicas wait the Lease out instead.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the Leases are.
    pub namespace: String,
    /// The shard count to serve, once every replica wants it.
    pub wanted: ShardCount,
    /// The name to build identities from, usually the host name.
    pub replica: String,
}

/// Why the election stopped.
#[derive(Debug, thiserror::Error)]
pub enum ElectorError {
    #[error("cannot start the election's thread")]
    Start(#[source] io::Error),
    #[error("cannot build the election's client")]
    Connect(#[source] kube::Error),
    #[error("a task of the election died")]
    Task(#[from] JoinError),
}

/// This process's part in the election. Dropping it ends every tenure, without a handover.
#[derive(Debug)]
pub struct Elector {
    holdings: watch::Receiver<Holdings>,
    events: mpsc::UnboundedSender<Event>,
    joined: CancellationToken,
    _pulse: AbortOnDropHandle<()>,
}

impl Elector {
    /// Call this on the runtime that does the work: renewals stop while that runtime hangs.
    ///
    /// `connect` is called on the election's own runtime. Its client must not retry. Nothing is sent until [`Self::join`].
    pub fn start(settings: Settings, connect: impl FnOnce() -> Result<Client, kube::Error> + Send + 'static) -> Self {
        let (publish, holdings) = watch::channel(Holdings::default());
        let (events, inbox) = mpsc::unbounded_channel();
        let (beat, pulse) = watch::channel(Moment::now());
        let beating = tokio::spawn(async move {
            while beat.send(Moment::now()).is_ok() {
                sleep(PULSE_EVERY).await;
            }
        });

        let joined = CancellationToken::new();
        let (outbox, join) = (events.clone(), joined.clone().cancelled_owned());
        let run = move || {
            runtime::Builder::new_current_thread().enable_all().build().map_err(ElectorError::Start)?.block_on(async {
                let store = Store::new(connect().map_err(ElectorError::Connect)?, &settings.namespace, outbox);
                let election = Election::new(&settings.replica, rand::random(), settings.wanted);
                let (mut tasks, follow) = (JoinSet::new(), store.clone().follow());
                tasks.spawn(join.then(|()| follow));
                let tenures = BTreeMap::new();
                Driver { election, store, tenures, tasks, publish, pulse }.run(inbox).await
            })
        };
        let report = |error: ElectorError| error!(error = &error as &dyn std::error::Error, "the election stopped");
        if let Err(error) = thread::Builder::new().name("election".into()).spawn(move || run().map_err(report)) {
            report(ElectorError::Start(error));
        }
        Self { holdings, events, joined, _pulse: AbortOnDropHandle::new(beating) }
    }

    /// Begins to take shards. Call it once this replica could serve them: others give theirs up at once.
    pub fn join(&self) {
        self.joined.cancel();
    }

    pub fn holdings(&self) -> watch::Receiver<Holdings> {
        self.holdings.clone()
    }

    /// Resolves if the election's thread has died. It has logged why, and every tenure has ended.
    pub async fn failed(&self) {
        let mut holdings = self.holdings();
        while holdings.changed().await.is_ok() {}
    }

    /// Ends every tenure and hands the shards over.
    pub async fn shutdown(self) {
        if self.events.send(Event::Leave).is_ok() && timeout(SHUTDOWN_LIMIT, self.failed()).await.is_err() {
            warn!("could not hand the shards over: the other replicas will take them when the Lease runs out");
        }
    }
}

struct Driver {
    election: Election,
    store: Store,
    tenures: BTreeMap<ShardId, Tenure>,
    tasks: JoinSet<()>,
    publish: watch::Sender<Holdings>,
    /// When the main runtime was last seen to run.
    pulse: watch::Receiver<Moment>,
}

impl Driver {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Event>) -> Result<(), ElectorError> {
        // The pulse's channel closes with the `Elector`.
        while !self.election.has_left() && self.pulse.has_changed().is_ok() {
            let wake = self.step();
            let alarm = async {
                match wake {
                    Some(wake) => sleep(Moment::now().until(wake)).await,
                    None => pending().await,
                }
            };
            let mut events = Vec::new();
            tokio::select! {
                _ = inbox.recv_many(&mut events, 1024) => {}
                Some(task) = self.tasks.join_next() => task?,
                () = alarm => {}
                () = self.publish.closed() => break,
            }
            for event in events {
                self.election.observe(Moment::now(), event);
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Option<Moment> {
        let now = Moment::now();
        let hung = now >= *self.pulse.borrow() + HUNG_AFTER;
        let (actions, wake) = self.election.step(now);
        let open_until = self.election.open_until();
        for action in actions {
            match action {
                Action::Write(write) if hung => self.store.emit(Event::Failed(write)),
                Action::Write(write) => drop(self.tasks.spawn(self.store.clone().write(write))),
                Action::Begin(slot) => {
                    self.tenures.insert(slot.shard, Tenure::begin(slot.shard, slot.count, open_until));
                }
                Action::End(shard) => self.hand_over(shard),
            }
        }
        for tenure in self.tenures.values() {
            tenure.fence().extend(open_until);
        }
        self.publish();
        wake
    }

    fn hand_over(&mut self, shard: ShardId) {
        let Some(tenure) = self.tenures.remove(&shard) else { return };
        tenure.end();
        let store = self.store.clone();
        self.tasks.spawn(async move {
            tenure.fence().drain().await;
            store.emit(Event::Drained(shard));
        });
    }

    fn publish(&self) {
        let new = Holdings {
            identity: self.election.identity().clone(),
            count: self.election.count(),
            tenures: self.tenures.clone(),
            members: self.election.members(),
            vacant: self.election.vacant(),
        };
        self.publish.send_if_modified(|old| {
            if old.identity != new.identity && old.count.is_some() {
                warn!(old = %old.identity, new = %new.identity, "this replica's Lease was voided or deleted: rejoining");
            }
            // Shards arrive one by one; a line for each would say nothing more.
            if new.vacant == 0 && (old.vacant > 0 || old.tenures != new.tenures) {
                let shards: ShardSet = new.tenures.keys().copied().collect();
                let of = new.count.map(ShardCount::get);
                info!(identity = %new.identity, %shards, of, replicas = new.members, "serving shards");
            }
            std::mem::replace(old, new) != *old
        });
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.tenures.values().for_each(Tenure::end);
    }
}
