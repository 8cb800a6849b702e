//! Reading, writing and waiting for the objects of one kind.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::{Stream, StreamExt};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};

use crate::{Kind, Object, patience};

const JSON: &str = "application/json";
const RETRY: Duration = Duration::from_millis(200);

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub struct Objects {
    api: Api<DynamicObject>,
    kind: Kind,
    selector: String,
}

/// What a watch reports.
pub enum Change {
    /// Every object, at the start and after a break.
    Listed(Vec<Object>),
    Applied(Object),
    Deleted(Object),
}

impl Objects {
    pub fn all(client: &Client, kind: Kind) -> Self {
        Self { api: Api::all_with(client.clone(), &resource(kind)), kind, selector: String::new() }
    }

    pub fn within(client: &Client, kind: Kind, namespace: &str) -> Self {
        Self { api: Api::namespaced_with(client.clone(), namespace, &resource(kind)), kind, selector: String::new() }
    }

    /// Narrows lists and watches to the objects with this label.
    pub fn labelled(self, key: &str, value: &str) -> Self {
        Self { selector: format!("{key}={value}"), ..self }
    }

    async fn send(&self, method: Method, path: &str, media: &str, body: Vec<u8>) -> kube::Result<Object> {
        let request = Request::builder().method(&method).uri(format!("{}{path}", self.api.resource_url()));
        let request = request.header(CONTENT_TYPE, media).body(body).map_err(kube::Error::HttpError)?;
        loop {
            match self.api.clone().into_client().request(request.clone()).await {
                // The server refuses reads until its cache of a new kind is filled.
                Err(kube::Error::Api(status)) if status.code == 429 && method == Method::GET => {
                    tokio::time::sleep(RETRY).await;
                }
                result => return result.map(Object),
            }
        }
    }

    fn typed(&self, mut object: Value) -> Vec<u8> {
        object["apiVersion"] = self.kind.api_version().into();
        object["kind"] = self.kind.kind.into();
        bytes(&object)
    }

    fn or_fail<T>(&self, verb: &str, name: &str, result: kube::Result<T>) -> T {
        result.unwrap_or_else(|error| panic!("cannot {verb} {} {name}: {error}", self.kind.kind))
    }

    pub async fn try_find(&self, name: &str) -> kube::Result<Option<Object>> {
        absent_if_not_found(self.send(Method::GET, &format!("/{name}"), JSON, Vec::new()).await)
    }

    pub async fn find(&self, name: &str) -> Option<Object> {
        self.or_fail("read", name, self.try_find(name).await)
    }

    pub async fn get(&self, name: &str) -> Object {
        self.find(name).await.unwrap_or_else(|| panic!("there is no {} {name}", self.kind.kind))
    }

    pub async fn try_list(&self) -> kube::Result<Vec<Object>> {
        let list = self.send(Method::GET, &format!("?labelSelector={}", self.selector), JSON, Vec::new()).await?;
        Ok(list.items("/items").iter().cloned().map(Object).collect())
    }

    pub async fn list(&self) -> Vec<Object> {
        self.or_fail("list", "objects", self.try_list().await)
    }

    /// How many there are, labelled or not. It fetches only one.
    pub async fn count(&self) -> usize {
        let page = self.or_fail("count", "objects", self.send(Method::GET, "?limit=1", JSON, Vec::new()).await);
        page.items("/items").len() + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize
    }

    pub async fn names(&self) -> Vec<String> {
        self.list().await.iter().map(|object| object.name().to_owned()).collect()
    }

    /// Fills in `apiVersion` and `kind`. A field that the server does not know is an error, as with kubectl.
    pub async fn try_create(&self, object: Value) -> kube::Result<Object> {
        self.send(Method::POST, "?fieldValidation=Strict", JSON, self.typed(object)).await
    }

    pub async fn create(&self, object: Value) -> Object {
        let name = object["metadata"]["name"].to_string();
        self.or_fail("create", &name, self.try_create(object).await)
    }

    /// Creates an object from a file's bytes.
    pub async fn try_create_yaml(&self, yaml: Vec<u8>) -> kube::Result<()> {
        self.send(Method::POST, "", "application/yaml", yaml).await.map(drop)
    }

    /// Creates or updates, by a forced server-side apply.
    pub async fn apply(&self, object: Value) -> Object {
        let name = object["metadata"]["name"].as_str().expect("an object has a name").to_owned();
        let path = format!("/{name}?fieldManager=e2e&force=true");
        let result = self.send(Method::PATCH, &path, "application/apply-patch+yaml", self.typed(object)).await;
        self.or_fail("apply", &name, result)
    }

    /// Sends a JSON merge patch. `name` may end in a subresource, as in `a/status`.
    pub async fn try_patch(&self, name: &str, patch: Value) -> kube::Result<Object> {
        self.send(Method::PATCH, &format!("/{name}"), "application/merge-patch+json", bytes(&patch)).await
    }

    pub async fn patch(&self, name: &str, patch: Value) -> Object {
        self.or_fail("patch", name, self.try_patch(name, patch).await)
    }

    pub async fn patch_spec(&self, name: &str, spec: Value) -> Object {
        self.patch(name, json!({"spec": spec})).await
    }

    pub async fn patch_status(&self, name: &str, status: Value) -> Object {
        self.patch(&format!("{name}/status"), json!({"status": status})).await
    }

    /// Sets an annotation, or with null removes it.
    pub async fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) -> Object {
        self.patch(name, json!({"metadata": {"annotations": {key: value.into()}}})).await
    }

    /// Patches with what `edit` makes of the object, again if another writer comes between.
    pub async fn update(&self, name: &str, edit: impl Fn(&Object) -> Value) -> Object {
        loop {
            let object = self.get(name.split('/').next().unwrap_or(name)).await;
            let mut patch = edit(&object);
            patch["metadata"]["resourceVersion"] = object.resource_version().into();
            match self.try_patch(name, patch).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return self.or_fail("update", name, result),
            }
        }
    }

    /// Posts to a subresource, such as a pod's `eviction`.
    pub async fn try_post(&self, name: &str, subresource: &str, body: Value) -> kube::Result<Object> {
        self.send(Method::POST, &format!("/{name}/{subresource}"), JSON, bytes(&body)).await
    }

    /// Deletes with these DeleteOptions. An object that is already gone is no error.
    pub async fn try_delete(&self, name: &str, options: Value) -> kube::Result<()> {
        absent_if_not_found(self.send(Method::DELETE, &format!("/{name}"), JSON, bytes(&options)).await).map(drop)
    }

    pub async fn delete_with(&self, name: &str, options: Value) {
        self.or_fail("delete", name, self.try_delete(name, options).await);
    }

    pub async fn delete(&self, name: &str) {
        self.delete_with(name, json!({})).await;
    }

    pub async fn try_delete_all(&self) -> kube::Result<()> {
        self.send(Method::DELETE, &format!("?labelSelector={}", self.selector), JSON, Vec::new()).await.map(drop)
    }

    /// Follows the objects for ever, through any outage.
    pub fn watch(&self) -> impl Stream<Item = Change> + Send + use<> {
        self.watch_with(watcher::Config::default())
    }

    fn watch_with(&self, config: watcher::Config) -> impl Stream<Item = Change> + Send + use<> {
        let plain = |mut object: DynamicObject| {
            object.metadata.managed_fields = None;
            Object(serde_json::to_value(object).expect("an object is JSON"))
        };
        let mut listed = Vec::new();
        let changes = watcher::watcher(self.api.clone(), config.labels(&self.selector)).map(move |event| {
            event.map(|event| match event {
                Event::Init => {
                    listed.clear();
                    None
                }
                Event::InitApply(object) => {
                    listed.push(plain(object));
                    None
                }
                Event::InitDone => Some(Change::Listed(std::mem::take(&mut listed))),
                Event::Apply(object) => Some(Change::Applied(plain(object))),
                Event::Delete(object) => Some(Change::Deleted(plain(object))),
            })
        });
        changes.filter_map(async |change| {
            if change.is_err() {
                tokio::time::sleep(RETRY).await;
            }
            change.ok().flatten()
        })
    }

    /// Calls `done` with the objects at every change until it answers, or gives up after `limit` with the last seen.
    async fn follow<T>(
        &self,
        config: watcher::Config,
        limit: Duration,
        mut done: impl FnMut(&BTreeMap<String, Object>) -> Option<T>,
    ) -> Result<T, String> {
        let mut seen = BTreeMap::new();
        let named = |object: Object| (object.name().to_owned(), object);
        let watching = async {
            let mut changes = pin!(self.watch_with(config));
            loop {
                match changes.next().await.expect("a watch never ends") {
                    Change::Listed(objects) => seen = objects.into_iter().map(named).collect(),
                    Change::Applied(object) => seen.extend([named(object)]),
                    Change::Deleted(object) => drop(seen.remove(object.name())),
                }
                if let Some(answer) = done(&seen) {
                    return answer;
                }
            }
        };
        let answer = tokio::time::timeout(limit, watching).await;
        answer.map_err(|_| seen.values().take(5).map(Object::summary).collect::<Vec<_>>().join("\n"))
    }

    fn or_give_up<T>(&self, name: &str, what: &str, result: Result<T, String>) -> T {
        result.unwrap_or_else(|seen| panic!("gave up waiting for {} {name} {what}; last seen:\n{seen}", self.kind.kind))
    }

    /// Waits until the object exists and passes `test`. `what` goes on from "waiting for Machine a".
    pub async fn wait(&self, name: &str, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        let found = self.follow(only(name), patience(), |seen| seen.get(name).filter(|it| test(it)).cloned()).await;
        self.or_give_up(name, what, found)
    }

    pub async fn wait_exists(&self, name: &str) -> Object {
        self.wait(name, "to exist", |_| true).await
    }

    pub async fn wait_gone(&self, name: &str) {
        let gone = self.follow(only(name), patience(), |seen| seen.is_empty().then_some(())).await;
        self.or_give_up(name, "to go", gone);
    }

    /// Waits until the objects, taken together and in order of name, pass `test`.
    pub async fn wait_all(&self, what: &str, test: impl Fn(&[&Object]) -> bool) -> Vec<Object> {
        let done = |seen: &BTreeMap<String, Object>| {
            test(&seen.values().collect::<Vec<_>>()).then(|| seen.values().cloned().collect())
        };
        self.or_give_up("objects", what, self.follow(watcher::Config::default(), patience(), done).await)
    }

    /// Fails if the object, or its absence, stops passing `test` at any moment within `span`.
    pub async fn stays(&self, name: &str, what: &str, span: Duration, test: impl Fn(Option<&Object>) -> bool) {
        let breach = |seen: Option<&Object>| (!test(seen)).then(|| seen.map_or("it is absent".into(), Object::summary));
        let during = self.follow(only(name), span, |seen| breach(seen.get(name))).await.ok();
        if let Some(seen) = during.or(breach(self.find(name).await.as_ref())) {
            panic!("{} {name} did not stay {what}: {seen}", self.kind.kind);
        }
    }
}

fn resource(kind: Kind) -> ApiResource {
    ApiResource {
        group: kind.group.into(),
        version: kind.version.into(),
        api_version: kind.api_version(),
        kind: kind.kind.into(),
        plural: kind.plural.into(),
    }
}

fn only(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

fn absent_if_not_found(result: kube::Result<Object>) -> kube::Result<Option<Object>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}
