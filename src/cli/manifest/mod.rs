//! Finding our objects in files, folders and standard input, as `kubectl apply -f` would.
//!
//! Any kind in [`crds::all`] is picked up and held to the shape of its CRD; the rest is passed over. A command then
//! takes the kinds that it cares about with [`Manifests::take`].

mod documents;
mod shape;

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{input, output};
use crate::api::{ObjectKey, Text, crds, host::GroupKind, problem::Problem};

#[derive(clap::Args)]
pub(super) struct Files {
    /// A file or folder of manifests, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_delimiter = ',')]
    pub paths: Vec<PathBuf>,
    /// Read the folders within a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
}

/// Where an object came from, and which it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    /// The file, and the line on which its document starts. Absent for an object from a cluster.
    pub place: Option<(Arc<str>, usize)>,
    /// Absent for a document that could not be read.
    pub object: Option<(Text, ObjectKey)>,
}

/// A problem, and where it is.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub origin: Origin,
    pub problem: Problem,
}

impl Origin {
    pub(super) fn found(&self, problem: Problem) -> Finding {
        Finding { origin: self.clone(), problem }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((file, line)) = &self.origin.place {
            write!(f, "{file}:{line}: ")?;
        }
        if let Some((kind, key)) = &self.origin.object {
            write!(f, "{kind} {key}: ")?;
        }
        if self.problem.field.is_empty() { f.write_str(&self.problem.message) } else { self.problem.fmt(f) }
    }
}

/// An object whose shape is right.
pub(super) struct Sourced<T> {
    pub origin: Origin,
    pub key: ObjectKey,
    pub object: T,
}

#[derive(Default)]
pub(super) struct Manifests {
    objects: Vec<(GroupKind, Sourced<Value>)>,
    /// Every object of ours that was seen, whatever its shape, and where it first was.
    pub seen: HashMap<(Text, ObjectKey), Origin>,
    pub findings: Vec<Finding>,
}

impl Files {
    /// `namespace` is the one that `-n` gave.
    pub(super) fn read(&self, namespace: Option<&str>) -> anyhow::Result<Manifests> {
        let mut files = Vec::new();
        for path in self.list()? {
            files.push((Arc::from(input::name(&path)), input::text(&path)?));
        }
        let crds = crds::all();
        let mut manifests = Manifests::default();
        for (place, read) in documents::read(&files, |value| inspect(value, &crds, namespace)) {
            match read {
                Ok(object) => manifests.add(place, object),
                Err(message) => {
                    let origin = Origin { place: Some(place), object: None };
                    manifests.findings.push(origin.found(Problem::new("", message)));
                }
            }
        }
        ensure!(
            !manifests.seen.is_empty() || !manifests.findings.is_empty(),
            "found no ScheduledMachine, Schedule, Calendar or other object of rota's in {}{}",
            output::count(files.len(), "file"),
            if !self.recursive && self.paths.iter().any(|path| path.is_dir()) { "; -R reads subfolders" } else { "" }
        );
        Ok(manifests)
    }

    fn list(&self) -> anyhow::Result<Vec<PathBuf>> {
        let is_manifest = |path: &Path| {
            path.is_file()
                && path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|ours| end == *ours))
        };
        let mut files = Vec::new();
        for path in &self.paths {
            if !path.is_dir() {
                files.push(path.clone());
                continue;
            }
            let depth = if self.recursive { usize::MAX } else { 1 };
            for entry in walkdir::WalkDir::new(path).max_depth(depth).sort_by_file_name() {
                let entry = entry.with_context(|| format!("cannot read the folder {}", path.display()))?;
                files.extend(Some(entry.into_path()).filter(|path| is_manifest(path)));
            }
        }
        Ok(files)
    }
}

struct Inspected {
    kind: GroupKind,
    key: ObjectKey,
    value: Value,
    problems: Vec<Problem>,
}

/// Holds an object to the shape of its CRD, if it is ours or was plainly meant to be.
fn inspect(mut value: Value, crds: &[CustomResourceDefinition], namespace: Option<&str>) -> Option<Inspected> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let api_version = text(&value["apiVersion"]);
    let kind = GroupKind::of(&api_version, &text(&value["kind"]));
    let our_group = crds.iter().any(|crd| crd.spec.group == *kind.group);
    let crd = crds.iter().find(|crd| crd.spec.names.kind == *kind.kind);
    // Others have a Schedule or a Host too.
    let ours = our_group || (crd.is_some() && (kind.group.is_empty() || kind.kind == "ScheduledMachine"));
    if !ours {
        return None;
    }

    let own = Some(text(&value["metadata"]["namespace"])).filter(|own| !own.is_empty());
    let namespaced = crd.is_none_or(|crd| crd.spec.scope == "Namespaced");
    let home = if namespaced { own.as_deref().or(namespace).unwrap_or("default") } else { "" };
    let key = ObjectKey::new(home, &text(&value["metadata"]["name"]));
    let mut problems = match crd {
        Some(crd) => shape::check(&mut value, &api_version, crd),
        // A group may have kinds that are not ours, as long as they are not a slip of the pen.
        None if kind.group != "rota.dev" && !is_near(&kind.kind, crds) => return None,
        None => vec![Problem::new("kind", format_args!("{} has no kind {:?}", kind.group, kind.kind))],
    };
    if let Some(asked) = namespace.filter(|asked| namespaced && *asked != home) {
        problems.push(Problem::new("metadata.namespace", format_args!("is not {asked}, which -n asked for")));
    }
    Some(Inspected { kind, key, value, problems })
}

fn is_near(kind: &str, crds: &[CustomResourceDefinition]) -> bool {
    kind.is_empty() || shape::nearest(kind, crds.iter().map(|crd| &crd.spec.names.kind)).is_some()
}

impl Manifests {
    fn add(&mut self, place: (Arc<str>, usize), Inspected { kind, key, value, mut problems }: Inspected) {
        let identity = (kind.kind.clone(), key.clone());
        let origin = Origin { place: Some(place), object: Some(identity.clone()) };
        match self.seen.get(&identity).and_then(|first| first.place.as_ref()) {
            Some((file, line)) => {
                problems.push(Problem::new("metadata.name", format_args!("is also at {file}:{line}")))
            }
            None => drop(self.seen.insert(identity, origin.clone())),
        }
        if problems.is_empty() {
            self.objects.push((kind, Sourced { origin, key, object: value }));
        } else {
            self.findings.extend(problems.into_iter().map(|problem| origin.found(problem)));
        }
    }

    /// Removes the objects of one kind.
    pub(super) fn take<K: Resource<DynamicType = ()> + DeserializeOwned>(&mut self) -> Vec<Sourced<K>> {
        let wanted = GroupKind::new(&K::group(&()), &K::kind(&()));
        let typed = |(_, Sourced { origin, key, object }): (_, Sourced<Value>)| match serde_json::from_value(object) {
            Ok(object) => Some(Sourced { origin, key, object }),
            Err(error) => {
                self.findings.push(origin.found(Problem::new("", error)));
                None
            }
        };
        self.objects.extract_if(.., |(kind, _)| *kind == wanted).filter_map(typed).collect()
    }
}
