//! Tells what the API servers show, as it happens. Machines that do the same thing together share a line.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use parking_lot::Mutex;
use rota_e2e::{Change, Object, Objects};

/// How long news is gathered before it is printed.
const GATHER: Duration = Duration::from_secs(1);

/// Each sentence, with those whom it is about.
type News = Vec<(String, BTreeSet<String>)>;

#[derive(Clone)]
pub(crate) struct Narrator {
    began: Instant,
    news: Arc<Mutex<News>>,
}

impl Narrator {
    pub(crate) fn start() -> Self {
        let narrator = Self { began: Instant::now(), news: Arc::default() };
        let printer = narrator.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(GATHER).await;
                printer.flush();
            }
        });
        narrator
    }

    fn clock(&self) -> String {
        let seconds = self.began.elapsed().as_secs();
        format!("{}:{:02}", seconds / 60, seconds % 60)
    }

    fn flush(&self) {
        for (sentence, subjects) in self.news.lock().drain(..) {
            println!("  {}  {}: {sentence}", self.clock(), Vec::from_iter(subjects).join(" "));
        }
    }

    /// Says what the demo itself does next.
    pub(crate) fn announce(&self, text: &str) {
        self.flush();
        println!("\n{text}");
    }

    /// Tells of an object whenever `describe` gives a new subject and sentence for it.
    pub(crate) fn follow(&self, objects: &Objects, describe: fn(&Object) -> Option<(&str, String)>) {
        let (news, changes) = (self.news.clone(), objects.watch());
        tokio::spawn(async move {
            let (mut changes, mut told) = (pin!(changes), HashMap::new());
            while let Some(change) = changes.next().await {
                let objects = match change {
                    Change::Listed(objects) => objects,
                    Change::Applied(object) => vec![object],
                    Change::Deleted(object) => {
                        told.remove(object.uid());
                        continue;
                    }
                };
                for object in &objects {
                    let Some((subject, sentence)) = describe(object) else { continue };
                    if told.insert(object.uid().to_owned(), sentence.clone()).as_ref() != Some(&sentence) {
                        let mut news = news.lock();
                        match news.iter_mut().find(|(other, _)| *other == sentence) {
                            Some((_, subjects)) => drop(subjects.insert(subject.to_owned())),
                            None => news.push((sentence, [subject.to_owned()].into())),
                        }
                    }
                }
            }
        });
    }
}

pub(crate) fn machine(object: &Object) -> Option<(&str, String)> {
    let (phase, message) = (object.phase(), object.text("/status/message"));
    let mut clauses = message.split("; ");
    let cause = clauses.next()?;
    let detail = clauses.find(|clause| clause.starts_with("blocked by") || clause.starts_with("waiting until"));
    let sentence = match (phase, detail) {
        ("Active", _) if object.holds("MachineReady") => "in, with a Ready Node".to_owned(),
        ("Active", _) => format!("Machine created, as {cause}"),
        ("Pending", Some(detail)) => format!("due, but {cause}; {detail}"),
        ("ShuttingDown", Some(detail)) => format!("the drain is {detail}"),
        ("ShuttingDown", None) if object["status"]["reason"] == "DrainTimedOut" => {
            format!("{cause}, so it goes anyway")
        }
        ("ShuttingDown", None) => format!("leaving, as {cause}"),
        ("EmergencyRemove", _) => format!("leaving at once, as {cause}"),
        ("" | "Pending", _) => return None,
        _ => format!("out, as {cause}"),
    };
    Some((object.name(), sentence))
}

pub(crate) fn node(node: &Object) -> Option<(&str, String)> {
    let ours: Vec<_> = node.taints().into_iter().filter(|taint| !taint.starts_with("node.kubernetes.io/")).collect();
    let sentence = match (node.is_cordoned(), ours.is_empty()) {
        (true, _) => "Node cordoned".to_owned(),
        (false, false) => format!("Node tainted {}", ours.join(", ")),
        (false, true) => return None,
    };
    Some((node.annotation("cluster.x-k8s.io/machine")?, sentence))
}

pub(crate) fn pod(pod: &Object) -> Option<(&str, String)> {
    let sentence = match pod["metadata"]["deletionGracePeriodSeconds"].as_u64()? {
        0 => return None,
        1 => "pod deleted, with one second's grace",
        _ => "pod evicted",
    };
    Some((pod.label("app")?, sentence.to_owned()))
}

pub(crate) fn cluster(record: &Object) -> Option<(&str, String)> {
    let (replica, _) = record.text("/status/replica").rsplit_once('-')?;
    Some((record.name(), format!("cluster served by replica {replica}, in shard {}", record["status"]["shard"])))
}
