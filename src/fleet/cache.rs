//! A watched, projected copy of the objects of one kind.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    api::{ApiResource, PartialObjectMeta},
    core::{Selector, SelectorExt},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Backoff, Kinds, Object, RequestError, Wire,
    store::{Change, Store},
};
use crate::api::{ObjectKey, host::GroupKind};

const RELIST: Backoff = Backoff::millis(100, 3_000);
/// For a missing CRD or right, which takes a person to fix.
const RELIST_REFUSED: Backoff = Backoff::millis(500, 15_000);

/// The namespaces that the manager serves. Empty means all.
#[derive(Clone, Debug, Default)]
pub struct Namespaces(pub Arc<[String]>);

impl Namespaces {
    /// One scope for each watch that it takes, where "" is the whole cluster.
    pub fn scopes(&self) -> Vec<Arc<str>> {
        if self.0.is_empty() { vec!["".into()] } else { self.0.iter().map(|name| name.as_str().into()).collect() }
    }
}

#[derive(Clone)]
enum Kind {
    Known(ApiResource),
    Discovered { kinds: Kinds, kind: GroupKind, versions: &'static [&'static str] },
}

/// What a cache watches.
#[derive(Clone)]
pub struct Source {
    client: kube::Client,
    kind: Kind,
    namespaces: Namespaces,
    labels: Selector,
    config: watcher::Config,
    metadata_only: bool,
    quick_start: bool,
}

impl Source {
    pub fn of<K: Resource<DynamicType = ()>>(client: &kube::Client) -> Self {
        Self::resource(client, ApiResource::erase::<K>(&()))
    }

    pub fn resource(client: &kube::Client, resource: ApiResource) -> Self {
        Self::new(client, Kind::Known(resource))
    }

    /// A kind that is looked up anew at each list. While its CRD is missing, the cache is empty.
    pub fn discovered(
        client: &kube::Client,
        kinds: &Kinds,
        kind: GroupKind,
        versions: &'static [&'static str],
    ) -> Self {
        Self::new(client, Kind::Discovered { kinds: kinds.clone(), kind, versions })
    }

    fn new(client: &kube::Client, kind: Kind) -> Self {
        let (namespaces, labels, config) = Default::default();
        Self { client: client.clone(), kind, namespaces, labels, config, metadata_only: false, quick_start: false }
    }

    pub fn within(self, namespaces: &Namespaces) -> Self {
        Self { namespaces: namespaces.clone(), ..self }
    }

    pub fn labels(self, labels: impl Into<Selector>) -> Self {
        let labels = labels.into();
        Self { config: self.config.labels_from(&labels), labels, ..self }
    }

    /// Narrows by a field selector. [`Cache::absorb`] does not check it.
    pub fn fields(self, selector: &str) -> Self {
        Self { config: self.config.fields(selector), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Takes the first list from the server's own cache. That may lag, though the watch then catches up.
    ///
    /// It is for the many lists that each select a few objects out of thousands. With an etcd older than 3.5.13, an
    /// exact list decodes them all, every time.
    pub fn quick_start(self) -> Self {
        Self { quick_start: true, ..self }
    }

    /// Starts watching. `notify` runs under the cache's lock, so it must not read this cache.
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        self,
        project: impl Fn(&Wire) -> T + Send + Sync + 'static,
        notify: impl Fn(Notice<T>) + Send + Sync + 'static,
    ) -> Cache<T> {
        let scopes = self.namespaces.scopes();
        let shared = Arc::new(Shared {
            source: self,
            project: Box::new(project),
            notify: Box::new(notify),
            store: Mutex::default(),
            health: watch::Sender::new(Health { unlisted: scopes.len(), failure: None }),
        });
        let follow = |scope| AbortOnDropHandle::new(tokio::spawn(shared.clone().follow(scope)));
        Cache { _watches: scopes.into_iter().map(follow).collect(), shared }
    }

    async fn events(
        &self,
        scope: &str,
        first: bool,
    ) -> Result<BoxStream<'static, watcher::Result<Event<Wire>>>, RequestError> {
        let resource = match &self.kind {
            Kind::Known(resource) => resource.clone(),
            Kind::Discovered { kinds, kind, versions } => kinds.find(kind, versions).await?,
        };
        let mut config = self.config.clone();
        if self.quick_start && first {
            config = watcher::Config { page_size: None, ..config.any_semantic() };
        }
        if !self.metadata_only {
            return Ok(watcher::watcher(self.api::<Wire>(&resource, scope), config).boxed());
        }
        let wire = |object: PartialObjectMeta<Wire>| Wire { metadata: object.metadata, ..Wire::default() };
        let events = watcher::watcher(self.api::<PartialObjectMeta<Wire>>(&resource, scope), config);
        let events = events.map_ok(move |event| match event {
            Event::Init => Event::Init,
            Event::InitApply(object) => Event::InitApply(wire(object)),
            Event::InitDone => Event::InitDone,
            Event::Apply(object) => Event::Apply(wire(object)),
            Event::Delete(object) => Event::Delete(wire(object)),
        });
        Ok(events.boxed())
    }

    fn api<K>(&self, resource: &ApiResource, scope: &str) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    {
        match scope {
            "" => Api::all_with(self.client.clone(), resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }
}

/// What a cache tells its user.
pub enum Notice<T> {
    Changed(Change<T>),
    /// The first list has come in, or the watch has failed or recovered.
    Health,
}

#[derive(Clone, Debug, PartialEq)]
struct Health {
    /// How many scopes have never been listed.
    unlisted: usize,
    failure: Option<RequestError>,
}

/// The watches stop when the last clone is dropped. After a failure it lists again, and meanwhile keeps what it has.
pub struct Cache<T> {
    shared: Arc<Shared<T>>,
    _watches: Arc<[AbortOnDropHandle<()>]>,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), _watches: self._watches.clone() }
    }
}

struct Shared<T> {
    source: Source,
    project: Box<dyn Fn(&Wire) -> T + Send + Sync>,
    notify: Box<dyn Fn(Notice<T>) + Send + Sync>,
    store: Mutex<Store<T>>,
    health: watch::Sender<Health>,
}

impl<T: PartialEq> Cache<T> {
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<Object<T>>> {
        self.shared.store.lock().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Object<T>>> {
        self.shared.store.lock().objects.values().cloned().collect()
    }

    /// Whether everything has been listed once. Until then, absence means nothing.
    pub fn is_listed(&self) -> bool {
        self.shared.health.borrow().unlisted == 0
    }

    /// Why the watch is down, if it is.
    pub fn failure(&self) -> Option<RequestError> {
        self.shared.health.borrow().failure.clone()
    }

    pub async fn listed(&self) {
        drop(self.shared.health.subscribe().wait_for(|health| health.unlisted == 0).await);
    }

    /// Waits until the watch is down.
    pub async fn failed(&self) -> RequestError {
        let mut health = self.shared.health.subscribe();
        loop {
            if let Some(failure) = health.borrow_and_update().failure.clone() {
                return failure;
            }
            drop(health.changed().await);
        }
    }

    /// Takes in the reply to one of our own requests, so that the next decision already sees its effect.
    pub fn absorb(&self, wire: &Wire) {
        let (key, version) = (wire.key(), wire.version());
        let selected = self.shared.source.labels.matches(wire.metadata.labels.as_ref().unwrap_or(&Default::default()));
        let mut store = self.shared.store.lock();
        if store.is_ahead(&key, version) && store.is_news(&key, version) {
            let change = if selected { store.put(self.shared.project(wire)) } else { store.remove(&key, version) };
            self.shared.tell(change);
        }
    }

    /// Drops an object that a request has shown to be gone.
    pub fn forget<U>(&self, object: &Object<U>) {
        let mut store = self.shared.store.lock();
        self.shared.tell(store.remove(&object.key, object.version));
    }

    /// Takes in the result of deleting `seen`.
    pub fn deleted(&self, seen: &Object<T>, lingering: Option<Wire>) {
        match lingering {
            Some(wire) => self.absorb(&wire),
            None => self.forget(seen),
        }
    }

    /// Takes in the result of a write to `seen`.
    pub fn written(&self, seen: &Object<T>, reply: Result<Wire, RequestError>) -> Result<(), RequestError> {
        match &reply {
            Ok(wire) => self.absorb(wire),
            Err(RequestError::NotFound) => self.forget(seen),
            Err(_) => {}
        }
        reply.map(drop)
    }
}

impl<T: PartialEq> Shared<T> {
    async fn follow(self: Arc<Self>, scope: Arc<str>) {
        let (mut failures, mut listed) = (0, false);
        loop {
            let began = Instant::now();
            let error = self.list_and_watch(&scope, failures == 0, &mut listed).await;
            failures = if began.elapsed() > RELIST.after(u32::MAX) { 1 } else { failures + 1 };
            if let (Kind::Discovered { kinds, kind, .. }, RequestError::KindMissing) = (&self.source.kind, &error) {
                kinds.doubt(kind, &error);
                // A kind that was there may only be changing versions, so what it had is kept.
                self.set_health(&mut listed, true, Some(error.clone()));
            } else if error.code() != Some(http::StatusCode::GONE) {
                self.set_health(&mut listed, false, Some(error.clone()));
            }
            let slow = !error.is_passing() && failures > 1;
            tokio::time::sleep(if slow { RELIST_REFUSED } else { RELIST }.jittered(failures)).await;
        }
    }

    async fn list_and_watch(&self, scope: &Arc<str>, first: bool, listed: &mut bool) -> RequestError {
        let mut events = match self.source.events(scope, first).await {
            Ok(events) => events,
            Err(error) => return error,
        };
        let mut seen = HashSet::new();
        loop {
            let event = match events.next().await {
                Some(Ok(event)) => event,
                Some(Err(error)) => return error.into(),
                None => return RequestError::Transport("the watch ended".into()),
            };
            let mut store = self.store.lock();
            match event {
                Event::Init => store.relist(scope),
                Event::InitApply(wire) => {
                    let object = self.project(&wire);
                    seen.insert(object.key.clone());
                    store.hear(scope, object.version);
                    self.tell(store.put(object));
                }
                Event::InitDone => {
                    self.tell(store.keep_listed(scope, &std::mem::take(&mut seen)));
                    self.set_health(listed, true, None);
                }
                Event::Apply(wire) => {
                    store.hear(scope, wire.version());
                    if store.is_news(&wire.key(), wire.version()) {
                        self.tell(store.put(self.project(&wire)));
                    }
                }
                Event::Delete(wire) => {
                    store.hear(scope, wire.version());
                    self.tell(store.remove(&wire.key(), wire.version()));
                }
            }
        }
    }

    fn project(&self, wire: &Wire) -> Object<T> {
        wire.keep((self.project)(wire))
    }

    fn tell(&self, changes: impl IntoIterator<Item = Change<T>>) {
        changes.into_iter().for_each(|change| (self.notify)(Notice::Changed(change)));
    }

    fn set_health(&self, listed: &mut bool, complete: bool, failure: Option<RequestError>) {
        let first = complete && !std::mem::replace(listed, true);
        let changed = self.health.send_if_modified(|health| {
            let next = Health { unlisted: health.unlisted - usize::from(first), failure };
            let changed = *health != next;
            if let Some(error) = next.failure.as_ref().filter(|_| health.failure.is_none()) {
                tracing::warn!(kind = self.kind_name(), %error, "a watch failed and will be retried");
            }
            *health = next;
            changed
        });
        if changed {
            (self.notify)(Notice::Health);
        }
    }

    fn kind_name(&self) -> &str {
        match &self.source.kind {
            Kind::Known(resource) => &resource.kind,
            Kind::Discovered { kind, .. } => &kind.kind,
        }
    }
}
