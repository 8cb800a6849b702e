//! Finds an opening window's objects, reads what it captures and renders its templates. It changes nothing.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, ListParams},
    core::SelectorExt,
};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{
    Phase,
    actor::{AT_ONCE, Actor},
    journal::{Batch, Entry, LARGEST, State, Write},
    object::View,
    served::{self, Served},
    site::Site,
    trouble::{Reason, Trouble},
};
use crate::{
    api::change_window::{Account, Action, Compiled, Step, Target, template::Context},
    fleet::RequestError,
};

const NAMESPACES_AT_ONCE: usize = 8;
/// What JSON adds to an entry's three names.
const ENTRY_OVERHEAD: usize = 22;
/// How many objects of a batch its `onEnd` is tried on, so that a fault of one object holds up no other.
const REHEARSALS: usize = 3;

/// Where a window acts at a site.
pub struct Scope {
    namespaces: Vec<String>,
    /// The UID of kube-system, which tells whether two sites are one API server.
    pub server: String,
}

/// One action on one target.
struct Job<'a> {
    site: &'a Site,
    actor: &'a Actor<'a>,
    account: &'a Account,
    action: &'a Action,
    target: &'a Target,
    resource: &'a ApiResource,
    writes: [Option<Write>; 2],
    window: &'a Value,
    gathered: &'a Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    /// Of the whole journal, roughly and from below.
    size: usize,
    /// Of the action, since its targets may overlap.
    seen: HashSet<String>,
    entries: Vec<Entry>,
    patches: Vec<Value>,
    indexes: HashMap<String, usize>,
}

pub fn too_many() -> Trouble {
    let advice = "narrow the selectors, split the window, or render less for each object";
    Reason::TooManyTargets
        .with(format!("nothing was changed, because the journal would pass {LARGEST} bytes; {advice}"))
}

fn failed(site: &Site, what: &str, error: &RequestError) -> Trouble {
    Reason::CaptureFailed.with(format!("{what}: {}", site.explain_own(error)))
}

pub async fn scope(site: &Site, client: &kube::Client, spec: &Compiled) -> Result<Scope, Trouble> {
    let all = Api::<Namespace>::all(client.clone()).list_metadata(&ListParams::default()).await;
    let all = all.map_err(|error| failed(site, "cannot list namespaces", &error.into()))?.items;
    let server = all.iter().find(|one| one.name_any() == "kube-system").and_then(ResourceExt::uid).unwrap_or_default();
    let selected = all.iter().filter(|one| {
        one.metadata.deletion_timestamp.is_none()
            && spec.namespaces.iter().any(|selector| selector.matches(one.labels()))
    });
    let protected = site.protected();
    let namespaces: Vec<_> = selected.map(ResourceExt::name_any).filter(|name| !protected.contains(name)).collect();
    Ok(Scope { namespaces, server })
}

pub async fn capture(
    site: &Site,
    client: &kube::Client,
    view: &View,
    spec: &Compiled,
    account: &Account,
    Scope { namespaces, .. }: &Scope,
) -> Result<Vec<Batch>, Trouble> {
    // A window that has always been open starts, for its actions, now.
    let mut phase: Phase = view.phase;
    phase.start = phase.start.or(Some(crate::api::condition::whole_seconds(view.now)));
    let (actor, window) = (&Actor::new(client, view.name(), account), &phase.context(view.now));
    let (gathered, mut batches) = (&Mutex::<Gathered>::default(), Vec::new());
    for action in &spec.actions {
        gathered.lock().seen.clear();
        for target @ Target { kinds, .. } in &action.targets {
            let served =
                served::matching(client, kinds).await.map_err(|error| failed(site, "cannot look up kinds", &error))?;
            let missing = |why| Reason::KindNotServed.with(format!("action {}: {why}", action.name));
            let served = served::the_one(&served, kinds).map_err(missing)?;
            let [start, end] = [&action.start, &action.end].map(|step| step.as_ref().map(|step| write(served, step)));
            let writes = [start.transpose().map_err(missing)?, end.transpose().map_err(missing)?];
            let resource = &served.resource;
            let job = Job { site, actor, account, action, target, resource, writes, window, gathered };
            let searches: Vec<_> = namespaces.iter().map(|namespace| job.search(namespace)).collect();
            stream::iter(searches).buffer_unordered(NAMESPACES_AT_ONCE).try_collect::<()>().await?;
            let batch = job.finish();
            job.rehearse(&batch).await?;
            batches.push(batch);
        }
    }
    Ok(batches)
}

fn write(served: &Served, Step { subresource, force, .. }: &Step) -> Result<Write, String> {
    let sent = match &**subresource {
        "" => Some(&served.resource),
        name => served.subresources.iter().find(|sub| sub.plural == name),
    };
    let sent = sent.ok_or_else(|| format!("{} has no subresource {subresource}", served.resource.kind))?;
    Ok(Write {
        subresource: subresource.clone(),
        api_version: sent.api_version.clone(),
        kind: sent.kind.clone(),
        force: *force,
    })
}

impl Job<'_> {
    fn failed(&self, place: &str, why: impl std::fmt::Display) -> Trouble {
        let Self { action, resource, .. } = self;
        Reason::CaptureFailed
            .with(format!("nothing was changed: action {}, {} {place}: {why}", action.name, resource.kind))
    }

    async fn search(&self, namespace: &str) -> Result<(), Trouble> {
        let mut token = None;
        loop {
            let page = self.actor.page(self.resource, namespace, &self.target.selector, token).await;
            let page = page
                .map_err(|error| self.failed(&format!("in {namespace}"), self.site.explain_as(self.account, &error)))?;
            let objects: Vec<_> = page.items.into_iter().map(|object| self.record(namespace, object)).collect();
            stream::iter(objects).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            token = page.metadata.continue_.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(());
            }
        }
    }

    async fn record(&self, namespace: &str, mut object: Value) -> Result<(), Trouble> {
        let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return Ok(()) };
        metadata.remove("managedFields");
        let text = |field| metadata.get(field).and_then(Value::as_str).map(str::to_owned);
        let (Some(name), Some(uid), None) = (text("name"), text("uid"), text("deletionTimestamp")) else {
            return Ok(());
        };
        if !self.gathered.lock().seen.insert(uid.clone()) {
            return Ok(());
        }
        let starts = self.action.start.is_some();
        let (state, untouched) = if starts { (State::Todo, text("resourceVersion")) } else { (State::Held, None) };
        let mut entry =
            Entry { namespace: namespace.into(), name, uid, start: None, end: None, state, untouched, failures: 0 };
        object["apiVersion"] = json!(self.resource.api_version);
        object["kind"] = json!(self.resource.kind);

        let place = format!("{namespace}/{}", entry.name);
        let (mut read, mut captured) = (HashMap::from([("", object)]), Map::new());
        for (name, capture) in &self.action.capture {
            let subresource = capture.subresource.as_deref().unwrap_or_default();
            if !read.contains_key(subresource) {
                let reply = self.actor.read(self.resource, &entry, subresource).await;
                let reply = reply.map_err(|error| self.failed(&place, self.site.explain_as(self.account, &error)))?;
                let Some(reply) = reply else { return Ok(()) };
                read.insert(subresource, reply);
            }
            // A Scale leaves out a size of zero.
            let zero = (subresource == "scale" && capture.path == "/spec/replicas").then(|| json!(0));
            let value = read.get(subresource).and_then(|object| object.pointer(&capture.path)).cloned().or(zero);
            let missing = || self.failed(&place, format_args!("there is no {} to capture", capture.path));
            captured.insert(name.clone(), value.ok_or_else(missing)?);
        }
        let data = [
            ("target", read.remove("").unwrap_or_default()),
            ("captured", captured.into()),
            ("window", self.window.clone()),
        ];
        let context = Context::new(&HashMap::from(data)).map_err(|error| self.failed(&place, error))?;
        let render = |field, step: &Option<Step>, write: &Option<Write>| {
            let patch = step.as_ref().zip(write.as_ref()).map(|(step, write)| patch(step, &context, write, &entry));
            patch.transpose().map_err(|why| self.failed(&place, format_args!("{field}: {why}")))
        };
        let start = render("onStart", &self.action.start, &self.writes[0])?;
        let end = render("onEnd", &self.action.end, &self.writes[1])?;

        let mut gathered = self.gathered.lock();
        [entry.start, entry.end] = [start, end].map(|patch| Some(gathered.index(patch?)));
        gathered.size += place.len() + entry.uid.len() + ENTRY_OVERHEAD - 1;
        gathered.entries.push(entry);
        if gathered.size > LARGEST { Err(too_many()) } else { Ok(()) }
    }

    /// The journal holds `onEnd` as rendered, so no edit could mend one that the server refuses.
    async fn rehearse(&self, batch: &Batch) -> Result<(), Trouble> {
        let tries: Vec<_> =
            batch.entries.iter().take(REHEARSALS).map(|entry| self.actor.rehearse_end(batch, entry)).collect();
        let results = futures::future::join_all(tries).await;
        match (batch.entries.first(), results.first()) {
            (Some(Entry { namespace, name, .. }), Some(Err(error))) if results.iter().all(Result::is_err) => {
                let why = format!("a dry run of onEnd failed: {}", self.site.explain(error));
                Err(self.failed(&format!("{namespace}/{name}"), why))
            }
            _ => Ok(()),
        }
    }

    fn finish(&self) -> Batch {
        let mut gathered = self.gathered.lock();
        gathered.indexes.clear();
        let (ApiResource { group, version, kind, plural, .. }, [start, end]) =
            (self.resource.clone(), self.writes.clone());
        let (patches, entries) = (std::mem::take(&mut gathered.patches), std::mem::take(&mut gathered.entries));
        let (action, account) = (self.action.name.clone(), self.account.clone());
        Batch { order: 0, action, account, group, version, kind, plural, start, end, patches, entries }
    }
}

impl Gathered {
    fn index(&mut self, patch: Value) -> usize {
        *self.indexes.entry(patch.to_string()).or_insert_with_key(|text| {
            self.size += text.len();
            self.patches.push(patch);
            self.patches.len() - 1
        })
    }
}

/// The fields that a step sets. No error quotes the output, which may hold a Secret's data.
fn patch(step: &Step, context: &Context, write: &Write, entry: &Entry) -> Result<Value, String> {
    let text = step.template.render(context).map_err(|error| error.to_string())?;
    let mut fields = match serde_saphyr::from_str(&text) {
        Ok(Value::Object(fields)) if !fields.is_empty() => fields,
        _ => return Err("the output is not a YAML or JSON object".into()),
    };
    let strip = |fields: &mut Map<String, Value>, field: &str, own: Option<&str>| match fields.remove(field) {
        Some(given) if own.is_none_or(|own| given != own) => Err(format!("a template cannot change {field}")),
        _ => Ok(()),
    };
    strip(&mut fields, "apiVersion", Some(&write.api_version))?;
    strip(&mut fields, "kind", Some(&write.kind))?;
    if let Some(metadata) = fields.get_mut("metadata") {
        let metadata = metadata.as_object_mut().ok_or("metadata is not an object")?;
        strip(metadata, "name", Some(&entry.name))?;
        strip(metadata, "namespace", Some(&entry.namespace))?;
        for field in ["uid", "resourceVersion", "generateName", "managedFields", "deletionTimestamp"] {
            strip(metadata, field, None)?;
        }
    }
    Ok(fields.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::change_window::template::Template;

    #[test]
    fn a_template_may_repeat_the_identity_but_not_change_it() {
        let write = Write { subresource: String::new(), api_version: "v1".into(), kind: "Pod".into(), force: false };
        let entry = ("dev".into(), "web".into(), "u1".into(), None, None, State::Todo).into();
        let render = |text| {
            let step = Step { template: Template::parse(text).unwrap(), subresource: String::new(), force: false };
            patch(&step, &Context::new(&json!({"secret": "hunter2"})).unwrap(), &write, &entry)
        };
        assert_eq!(
            render("{kind: Pod, metadata: {name: web}, spec: {a: 1}}"),
            Ok(json!({"metadata": {}, "spec": {"a": 1}}))
        );
        for (text, why) in [
            ("kind: Secret", "change kind"),
            ("metadata: {name: db}", "change name"),
            ("metadata: {namespace: prod}", "change namespace"),
            ("metadata: {uid: u1}", "change uid"),
            ("metadata: 1", "not an object"),
            ("a: [{{ .secret }}", "not a YAML"),
            ("a: 1\na: 2", "not a YAML"),
            ("{{ .secret }}", "not a YAML"),
        ] {
            let error = render(text).unwrap_err();
            assert!(error.contains(why) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
