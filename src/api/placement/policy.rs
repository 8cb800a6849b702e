//! A placement's spec, validated: the rule pipeline, and the bounds on how many clusters to use.

use std::collections::HashSet;

use regex::bytes::{Regex, RegexBuilder};

use super::{AutoscaleForCapacity, PlacementSpec, Rule, RuleKind, WorkloadDetails};
use crate::api::{
    ClusterKey,
    problem::{Problem, Problems},
    syntax::{no_longer_than, object_name},
};

const MAX_RULES: usize = 64;
const MAX_REGEX: usize = 4096;
const MAX_COMPILED_REGEX: usize = 1 << 20;
const MAX_NAMED: usize = 5000;

#[derive(Clone, Debug)]
pub struct Policy {
    steps: Vec<Step>,
    /// Absent when every eligible cluster is to be used.
    pub capacity: Option<Capacity>,
    pub workload: Option<Workload>,
}

#[derive(Clone, Debug)]
enum Step {
    All,
    Named(Vec<ClusterKey>),
    Matching(Regex),
}

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub min_with_room: usize,
    pub max_clusters: usize,
    pub use_draining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    pub namespace: String,
    pub deployment: String,
    pub hpa: String,
}

/// What the rules make of an inventory.
#[derive(Debug, Default)]
pub struct Selection {
    /// The most preferred first.
    pub eligible: Vec<ClusterKey>,
    /// Named by a rule, and not in the inventory.
    pub unknown: Vec<ClusterKey>,
}

impl Selection {
    /// Whether a cluster's absence from it may be taken as meant, and not as a slip in a rule.
    pub fn is_trusted(&self) -> bool {
        self.unknown.is_empty() && !self.eligible.is_empty()
    }
}

impl PlacementSpec {
    /// `home` is the placement's namespace.
    pub fn validate(&self, home: &str) -> Result<Policy, Vec<Problem>> {
        let mut problems = Problems::default();
        if self.rules.is_empty() {
            problems.add("spec.rules", "is empty, so no cluster is eligible; all-clusters selects every one");
        }
        let rules = problems.at_most("spec.rules", &self.rules, MAX_RULES);
        let steps = rules.iter().enumerate().filter_map(|(i, rule)| rule.compile(i, home, &mut problems)).collect();
        let autoscale = self.scaling.as_ref().and_then(|scaling| scaling.autoscale_for_capacity.as_ref());
        let capacity = autoscale.map(|autoscale| autoscale.bounds(&mut problems));
        let details = autoscale.and_then(|autoscale| autoscale.workload_details.as_ref());
        let workload = details.map(|details| details.names(home, &mut problems));
        problems.finish(Policy { steps, capacity, workload })
    }

    /// What is valid, and unlikely to be meant.
    pub fn doubts(&self) -> Vec<Problem> {
        let mut doubts = Vec::new();
        for (i, rule) in self.rules.iter().enumerate() {
            if rule.kind == RuleKind::AllClusters && i > 0 {
                doubts.push(Problem::new(format_args!("spec.rules[{i}]"), "all-clusters undoes the rules before it"));
            }
            let unused = rule.arguments.keys().filter(|name| Some(name.as_str()) != rule.kind.argument());
            doubts.extend(unused.map(|name| {
                Problem::new(format_args!("spec.rules[{i}].arguments.{name}"), "means nothing to this type of rule")
            }));
        }
        if let Some(autoscale) = self.scaling.as_ref().and_then(|scaling| scaling.autoscale_for_capacity.as_ref()) {
            if autoscale
                .max_clusters
                .is_some_and(|max| (1..autoscale.min_clusters_below_capacity_ceiling).contains(&max))
            {
                let message = "is below minClustersBelowCapacityCeiling, which can then never be met";
                doubts.push(Problem::new(format_args!("{AUTOSCALE}.maxClusters"), message));
            }
            if autoscale.workload_details.is_none() {
                let message = "is absent, so no cluster will be seen to be full or idle";
                doubts.push(Problem::new(format_args!("{AUTOSCALE}.workloadDetails"), message));
            }
        }
        doubts
    }
}

impl RuleKind {
    fn argument(self) -> Option<&'static str> {
        match self {
            Self::AllClusters => None,
            Self::ClusterList => Some("clusters"),
            Self::ClusterNameRegex => Some("regex"),
        }
    }
}

impl Rule {
    fn compile(&self, index: usize, home: &str, problems: &mut Problems) -> Option<Step> {
        let Some(argument) = self.kind.argument() else { return Some(Step::All) };
        let step = match self.arguments.get(argument).map_or("", |text| text.trim()) {
            "" => Err("is required".to_owned()),
            text if self.kind == RuleKind::ClusterList => named(text, home).map(Step::Named),
            text => regex(text).map(Step::Matching),
        };
        problems.take(format_args!("spec.rules[{index}].arguments.{argument}"), step)
    }
}

fn named(text: &str, home: &str) -> Result<Vec<ClusterKey>, String> {
    let (mut clusters, mut seen) = (Vec::new(), HashSet::new());
    for entry in text.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
        let (namespace, name) = entry.split_once('/').unwrap_or((home, entry));
        object_name(namespace).and(object_name(name))?;
        if seen.insert((namespace, name)) {
            clusters.push(ClusterKey::new(namespace, name));
        }
        if clusters.len() > MAX_NAMED {
            return Err(format!("names more than the limit of {MAX_NAMED} clusters"));
        }
    }
    if clusters.is_empty() { Err("names no cluster".to_owned()) } else { Ok(clusters) }
}

fn regex(text: &str) -> Result<Regex, String> {
    // Names are ASCII, and so are the classes of the Go dialect that these rules are written in.
    let built =
        RegexBuilder::new(no_longer_than(text, MAX_REGEX)?).unicode(false).size_limit(MAX_COMPILED_REGEX).build();
    built.map_err(|error| {
        let error = error.to_string();
        format!(
            "is not a regular expression: {}",
            error.lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    })
}

const AUTOSCALE: &str = "spec.scaling.autoscaleForCapacity";

impl AutoscaleForCapacity {
    fn bounds(&self, problems: &mut Problems) -> Capacity {
        let mut at_least = |field: &str, value: i64, least: usize| {
            let value = usize::try_from(value).ok().filter(|value| *value >= least);
            let value = value.ok_or_else(|| format!("must be at least {least}"));
            problems.take(format_args!("{AUTOSCALE}.{field}"), value).unwrap_or(least)
        };
        Capacity {
            min_with_room: at_least("minClustersBelowCapacityCeiling", self.min_clusters_below_capacity_ceiling, 1),
            max_clusters: match at_least("maxClusters", self.max_clusters.unwrap_or(0), 0) {
                0 => usize::MAX,
                max => max,
            },
            use_draining: self.use_draining.unwrap_or(false),
        }
    }
}

impl WorkloadDetails {
    fn names(&self, home: &str, problems: &mut Problems) -> Workload {
        let mut name = |field: &str, text: &str| {
            problems.take(format_args!("{AUTOSCALE}.workloadDetails.{field}"), object_name(text));
            text.to_owned()
        };
        Workload {
            namespace: name("namespace", self.namespace.as_deref().filter(|text| !text.is_empty()).unwrap_or(home)),
            deployment: name("deploymentName", &self.deployment_name),
            hpa: name("hpaName", &self.hpa_name),
        }
    }
}

impl Policy {
    /// Runs the rules over `inventory`, which is sorted and is also the first rule's input.
    pub fn select(&self, inventory: &[&ClusterKey]) -> Selection {
        let (mut list, mut unknown) = (inventory.to_vec(), Vec::new());
        for step in &self.steps {
            match step {
                Step::All => list = inventory.to_vec(),
                Step::Matching(regex) => list.retain(|cluster| regex.is_match(cluster.to_string().as_bytes())),
                Step::Named(named) => {
                    unknown.extend(named.iter().filter(|cluster| inventory.binary_search(cluster).is_err()).cloned());
                    list.sort();
                    list = named.iter().filter(|cluster| list.binary_search(cluster).is_ok()).collect();
                }
            }
        }
        Selection { eligible: list.into_iter().cloned().collect(), unknown }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(rules: &[&str]) -> PlacementSpec {
        let rule = |text: &&str| match text.split_once(' ') {
            Some(("list", clusters)) => json!({"type": "cluster-list", "arguments": {"clusters": clusters}}),
            Some((_, regex)) => json!({"type": "cluster-name-regex", "arguments": {"regex": regex}}),
            None => json!({"type": "all-clusters"}),
        };
        serde_json::from_value(json!({"rules": rules.iter().map(rule).collect::<Value>()})).unwrap()
    }

    #[test]
    fn each_rule_works_on_the_list_before_it() {
        let inventory = [("fleet", "a1"), ("fleet", "a2"), ("fleet", "b"), ("team", "own")];
        let inventory = inventory.map(|(namespace, name)| ClusterKey::new(namespace, name));
        let cases: [(&[&str], &str, &str); 10] = [
            (&["all"], "a1 a2 b own", ""),
            (&["all", r"regex fleet/a\d+"], "a1 a2", ""),
            (&["regex ^team/"], "own", ""),
            (&["regex (?i)/B$\n"], "b", ""),
            (&["list fleet/b,fleet/a2,fleet/a1", "regex /a"], "a2 a1", ""),
            (&["regex /a", "list fleet/b,fleet/a2,fleet/a1"], "a2 a1", ""),
            (&["list  fleet/b ,\r\n own\nfleet/b,"], "b own", ""),
            (&["list fleet/c,fleet/b,other/a1"], "b", "c a1"),
            (&["list fleet/b", "all"], "a1 a2 b own", ""),
            (&["regex nothing"], "", ""),
        ];
        for (rules, eligible, unknown) in cases {
            let selection = spec(rules).validate("team").unwrap().select(&inventory.each_ref());
            let names = |list: &[ClusterKey]| list.iter().map(ClusterKey::name).collect::<Vec<_>>().join(" ");
            assert_eq!([names(&selection.eligible), names(&selection.unknown)], [eligible, unknown], "{rules:?}");
        }
    }

    #[test]
    fn a_bad_rule_is_refused_with_its_field_and_cause() {
        let cases: [(&[&str], &str); 7] = [
            (&[], "spec.rules: is empty"),
            (&["all", "regex fleet/(a"], "spec.rules[1].arguments.regex: is not a regular expression: unclosed group"),
            (&["regex  "], "spec.rules[0].arguments.regex: is required"),
            (&["regex ((a{999}){999}){999}"], "exceeds size limit"),
            (&["list ,"], "names no cluster"),
            (&["list fleet/a fleet/b"], "\"a fleet/b\" is not a name"),
            (&["all"; 65], "the limit is 64"),
        ];
        for (rules, expected) in cases {
            let problem = spec(rules).validate("team").unwrap_err()[0].to_string();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
