//! Which pods to evict now, and whether a drain is over. Pure.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::pod::{Pod, Role};
use crate::fleet::{Backoff, Object, Uid};

const EVICT_AGAIN: Backoff = Backoff::millis(500, 4_000);
/// How many blocking pods a message names.
const NAMED: usize = 10;

pub type Pods = Vec<Arc<Object<Pod>>>;

/// What came of asking for one pod to go.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Its DaemonSet exists.
    Stays,
    Evicted,
    Killed,
    Refused(String),
}

/// What this process has tried during one drain. A successor simply tries again.
#[derive(Debug, Default)]
pub struct Attempts {
    /// The pods that were there once the Node was cordoned.
    original: Option<HashSet<Uid>>,
    answers: HashMap<Uid, Attempt>,
}

#[derive(Debug)]
struct Attempt {
    answer: Answer,
    tries: u32,
    again_at: Timestamp,
}

/// The state of a drain at one instant.
#[derive(Debug, Default)]
pub struct Progress {
    pub evict: Pods,
    pub empty: bool,
    /// Whether every pod that may be evicted has been asked at least once.
    pub all_asked: bool,
    /// The pods that refuse to go, and why.
    pub refusing: Option<String>,
    /// All the pods that are left, each with what keeps it.
    pub remaining: Option<String>,
    pub again_at: Option<Timestamp>,
}

impl Attempts {
    pub fn record(&mut self, pod: Uid, answer: Answer, now: Timestamp) {
        let tries = self.answers.get(&pod).map_or(0, |attempt| attempt.tries) + 1;
        let again_at = now.checked_add(EVICT_AGAIN.after(tries)).unwrap_or(now);
        self.answers.insert(pod, Attempt { answer, tries, again_at });
    }

    /// `patient` spares the pods that run to completion. On a `dead` Node no pod ever finishes, so none is waited for.
    pub fn drain(&mut self, pods: &Pods, patient: bool, dead: bool, now: Timestamp) -> Progress {
        let mut progress = Progress { all_asked: true, ..Progress::default() };
        let mut left = Vec::new();
        for pod in self.concerned(pods) {
            let attempt = self.answers.get(&pod.uid);
            let going = pod.deleted.is_some() || attempt.is_some_and(|a| !matches!(a.answer, Answer::Refused(_)));
            let kept_by = match (&pod.role, attempt) {
                (Role::Awaited, _) if dead => continue,
                _ if going && dead => continue,
                _ if going => (false, "terminating"),
                (Role::Awaited, _) => (false, "labelled wait-completed"),
                (Role::RunsToCompletion, _) if patient && !dead => {
                    progress.all_asked = false;
                    (false, "still running")
                }
                (_, Some(attempt @ Attempt { answer: Answer::Refused(why), .. })) => {
                    progress.ask_again(pod, attempt, now);
                    (true, why.as_str())
                }
                _ => {
                    progress.all_asked = false;
                    progress.evict.push(pod.clone());
                    (false, "not yet evicted")
                }
            };
            left.push((&pod.key, kept_by));
        }
        left.sort();
        progress.empty = left.is_empty();
        let named = |(key, (_, why)): &(_, (bool, &str))| format!("{key} ({why})");
        progress.refusing = list(left.iter().filter(|(_, (refuses, _))| *refuses).map(named));
        progress.remaining = list(left.iter().map(named));
        progress
    }

    /// The pods to delete outright in an emergency.
    pub fn kill(&mut self, pods: &Pods, now: Timestamp) -> Progress {
        let mut progress = Progress::default();
        for pod in self.concerned(pods).into_iter().filter(|pod| pod.grace.is_none_or(|seconds| seconds > 1)) {
            match self.answers.get(&pod.uid) {
                Some(Attempt { answer: Answer::Killed, .. }) => {}
                Some(attempt @ Attempt { answer: Answer::Refused(_), .. }) => progress.ask_again(pod, attempt, now),
                _ => progress.evict.push(pod.clone()),
            }
        }
        progress
    }

    /// A pod that came after the cordon and tolerates it is a replacement, and evicting it would only bring another.
    fn concerned<'a>(&mut self, pods: &'a Pods) -> Vec<&'a Arc<Object<Pod>>> {
        let original = self.original.get_or_insert_with(|| pods.iter().map(|pod| pod.uid.clone()).collect());
        let stays = |pod: &Object<Pod>| self.answers.get(&pod.uid).is_some_and(|a| a.answer == Answer::Stays);
        let replacement = |pod: &Object<Pod>| pod.tolerates_cordon && !original.contains(&pod.uid);
        pods.iter().filter(|pod| pod.role != Role::Ignored && !stays(pod) && !replacement(pod)).collect()
    }
}

impl Progress {
    fn ask_again(&mut self, pod: &Arc<Object<Pod>>, attempt: &Attempt, now: Timestamp) {
        if attempt.again_at <= now {
            self.evict.push(pod.clone());
        } else {
            self.again_at = self.again_at.into_iter().chain([attempt.again_at]).min();
        }
    }
}

fn list(mut names: impl Iterator<Item = String>) -> Option<String> {
    let shown = names.by_ref().take(NAMED).collect::<Vec<_>>().join(", ");
    match names.count() {
        _ if shown.is_empty() => None,
        0 => Some(shown),
        more => Some(format!("{shown} and {more} more")),
    }
}
