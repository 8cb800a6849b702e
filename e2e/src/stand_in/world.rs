//! The stand-in's engine: its watches, the task of each object, and the means that a step has.

use std::{
    collections::HashMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    Behaviour, NEVER, budget,
    cache::{Cache, Slot, host},
    cluster,
    kubelet::{self, Kubelet},
    machine, provider,
};
use crate::{Capi, Object, Objects, object::merge, objects::Change};

const CONCURRENT_STEPS: usize = 8;
pub(super) const RETRY: Duration = Duration::from_millis(500);

/// Why a step ended early. A step that writes ends there: the watch brings the result, and with it the next step.
pub(super) enum Pause {
    /// Until something changes, or this long at most.
    For(Duration),
    Failed(kube::Error),
}

pub(super) const UNTIL_WOKEN: Pause = Pause::For(NEVER);

impl From<kube::Error> for Pause {
    fn from(error: kube::Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Step<T = ()> = Result<T, Pause>;

/// When each wait of one object began.
#[derive(Default)]
pub(super) struct Timers(HashMap<String, Instant>);

impl Timers {
    /// What is left of `delay`, counted from the first call with this `name` and `uid`.
    pub(super) fn left(&mut self, name: &str, uid: &str, delay: Duration) -> Duration {
        delay.saturating_sub(self.begin(name, uid).elapsed())
    }

    pub(super) fn begin(&mut self, name: &str, uid: &str) -> Instant {
        *self.0.entry(format!("{name}/{uid}")).or_insert_with(Instant::now)
    }

    pub(super) fn has_begun(&self, name: &str, uid: &str) -> bool {
        self.0.contains_key(&format!("{name}/{uid}"))
    }

    pub(super) fn wait(&mut self, name: &str, uid: &str, delay: Duration) -> Step {
        let left = self.left(name, uid, delay);
        if left.is_zero() { Ok(()) } else { Err(Pause::For(left)) }
    }
}

pub(super) struct World {
    pub capi: Capi,
    pub namespace: String,
    pub secrets: Objects,
    pub cache: Mutex<Cache>,
    /// The workload server of each cluster.
    pub sites: Mutex<HashMap<String, usize>>,
    /// By the name of their Node.
    pub kubelets: Mutex<HashMap<String, Kubelet>>,
    pub behaviours: Mutex<HashMap<String, Behaviour>>,
    pub default_behaviour: Mutex<Behaviour>,
    pub harm: Mutex<Vec<String>>,
    pub stopped: CancellationToken,
    apis: Mutex<HashMap<Slot, Objects>>,
    tasks: Mutex<HashMap<(Slot, String), Arc<Notify>>>,
    steps: Semaphore,
}

impl World {
    pub(super) fn new(capi: Capi, namespace: &str, secrets: Objects) -> Arc<Self> {
        Arc::new(Self {
            capi,
            namespace: namespace.to_owned(),
            secrets,
            cache: Mutex::default(),
            sites: Mutex::default(),
            kubelets: Mutex::default(),
            behaviours: Mutex::default(),
            default_behaviour: Mutex::default(),
            harm: Mutex::default(),
            stopped: CancellationToken::new(),
            apis: Mutex::default(),
            tasks: Mutex::default(),
            steps: Semaphore::new(CONCURRENT_STEPS),
        })
    }

    pub(super) fn behaviour(&self, machine: &str) -> Behaviour {
        self.behaviours.lock().get(machine).cloned().unwrap_or_else(|| self.default_behaviour.lock().clone())
    }

    pub(super) fn api(&self, slot: Slot) -> Objects {
        self.apis.lock()[&slot].clone()
    }

    pub(super) fn get(&self, slot: Slot, name: &str) -> Option<Arc<Object>> {
        self.cache.lock().get(slot, name)
    }

    pub(super) fn all(&self, slot: Slot) -> Vec<Arc<Object>> {
        self.cache.lock().all(slot)
    }

    pub(super) fn by(&self, slot: Slot, key: &str) -> Vec<Arc<Object>> {
        self.cache.lock().by(slot, key)
    }

    pub(super) fn site(&self, cluster: &str) -> Option<usize> {
        self.sites.lock().get(cluster).copied()
    }

    /// Goes on if the object already is as `patch` would make it. Otherwise writes, and ends the step.
    pub(super) async fn ensure(&self, slot: Slot, object: &Object, mut patch: Value) -> Step {
        let mut patched = object.0.clone();
        merge(&mut patched, &patch);
        if patched == object.0 {
            return Ok(());
        }
        let subresource = if patch.get("status").is_some() { "/status" } else { "" };
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        self.api(slot).try_patch(&format!("{}{subresource}", object.name()), patch).await?;
        Err(UNTIL_WOKEN)
    }

    pub(super) async fn ensure_finalizer(&self, slot: Slot, object: &Object, finalizer: &str, wanted: bool) -> Step {
        let mut finalizers = object.finalizers();
        if finalizers.contains(&finalizer) == wanted {
            return Ok(());
        }
        finalizers.retain(|&other| other != finalizer);
        finalizers.extend(wanted.then_some(finalizer));
        self.ensure(slot, object, json!({"metadata": {"finalizers": finalizers}})).await
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }

    /// Starts the slot's watch, unless it runs.
    pub(super) fn follow(self: &Arc<Self>, slot: Slot, api: Objects) {
        let changes = api.watch();
        if self.apis.lock().insert(slot, api).is_some() {
            return;
        }
        let world = self.clone();
        self.spawn(async move {
            let mut changes = pin!(changes);
            while let Some(change) = changes.next().await {
                match change {
                    Change::Applied(object) => world.applied(slot, object),
                    Change::Deleted(object) => world.deleted(slot, &object),
                    Change::Listed(objects) => {
                        world.all(slot).iter().for_each(|old| world.deleted(slot, old));
                        objects.into_iter().for_each(|object| world.applied(slot, object));
                    }
                }
            }
        });
    }

    fn applied(self: &Arc<Self>, slot: Slot, object: Object) {
        let object = Arc::new(object);
        if let (Slot::Provider(_), Some(host), None) = (slot, host(&object), self.get(slot, object.name())) {
            let clashes = self.by(slot, &host).into_iter();
            let harm = clashes.map(|other| format!("{} took {host} while {} held it", object.name(), other.name()));
            self.harm.lock().extend(harm);
        }
        self.cache.lock().insert(slot, object.clone());
        self.wake_relatives(slot, &object);
    }

    fn deleted(self: &Arc<Self>, slot: Slot, object: &Object) {
        self.cache.lock().remove(slot, object.name());
        self.wake_relatives(slot, object);
    }

    fn wake_relatives(self: &Arc<Self>, slot: Slot, object: &Object) {
        let wake_each = |slot, objects: Vec<Arc<Object>>| objects.iter().for_each(|it| self.wake(slot, it.name()));
        let wake_providers = |machine: &Object| {
            machine::references(self.capi, machine).flatten().for_each(|(slot, name)| self.wake(slot, name));
        };
        self.wake(slot, object.name());
        match slot {
            Slot::Cluster => {
                let machines = self.by(Slot::Machine, object.name());
                machines.iter().for_each(|machine| wake_providers(machine));
                wake_each(Slot::Machine, machines);
            }
            Slot::Machine => {
                wake_providers(object);
                self.wake(Slot::Cluster, object.text("/spec/clusterName"));
            }
            Slot::Provider(_) => self.wake(Slot::Machine, provider::owner(object).unwrap_or(object.name())),
            Slot::Node(site) => {
                wake_each(Slot::Machine, self.by(Slot::Machine, object.text("/spec/providerID")));
                wake_each(Slot::Pod(site), self.by(Slot::Pod(site), object.name()));
            }
            Slot::Pod(site) => wake_each(Slot::Budget(site), self.all(Slot::Budget(site))),
            Slot::Budget(_) => {}
        }
    }

    pub(super) fn wake_all(&self) {
        self.tasks.lock().values().for_each(|task| task.notify_one());
    }

    pub(super) fn wake(self: &Arc<Self>, slot: Slot, name: &str) {
        let mut tasks = self.tasks.lock();
        if let Some(task) = tasks.get(&(slot, name.to_owned())) {
            return task.notify_one();
        }
        let woken = Arc::new(Notify::new());
        tasks.insert((slot, name.to_owned()), woken.clone());
        self.spawn(self.clone().tend(slot, name.to_owned(), woken));
    }

    fn tend(self: Arc<Self>, slot: Slot, name: String, woken: Arc<Notify>) -> futures::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut timers = Timers::default();
            loop {
                let turn = self.steps.acquire().await;
                let pause = match Box::pin(self.step(slot, &name, &mut timers)).await {
                    Ok(()) => NEVER,
                    Err(Pause::For(pause)) => pause,
                    Err(Pause::Failed(kube::Error::Api(status))) if status.code == 400 || status.code == 422 => {
                        self.harm.lock().push(format!("its write for {name} was refused: {}", status.message));
                        NEVER
                    }
                    Err(Pause::Failed(_)) => RETRY,
                };
                drop(turn);
                let _ = tokio::time::timeout(pause, woken.notified()).await;
            }
        })
    }

    async fn step(self: &Arc<Self>, slot: Slot, name: &str, timers: &mut Timers) -> Step {
        match (slot, self.get(slot, name)) {
            (Slot::Node(site), node) => kubelet::run_node(self, site, name, node.as_deref(), timers).await,
            (_, None) => Ok(()),
            (Slot::Cluster, Some(object)) => cluster::step(self, &object).await,
            (Slot::Machine, Some(object)) => machine::step(self, &object, timers).await,
            (Slot::Provider(kind), Some(object)) => provider::step(self, kind, &object, timers).await,
            (Slot::Pod(site), Some(object)) => kubelet::run_pod(self, site, &object, timers).await,
            (Slot::Budget(site), Some(object)) => budget::step(self, site, &object).await,
        }
    }
}
