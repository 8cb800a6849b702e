//! Validates a ChangeWindow, and puts it in the form that is carried out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Account, ActionSpec, Capture, ChangeWindowSpec, DenyWhen, KindPattern, MAX_HOURS, Requests, StepSpec, SubjectKind,
    TargetSpec, WarnWhen, Warning,
    template::{Message, Template},
};
use crate::{
    api::{
        problem::{Problem, Problems},
        schedule::{MAX_TEXT, parse_short},
        syntax::{label_value, no_longer_than, object_name, period_up_to, qualified_name},
    },
    schedule::{self, Margins, Presence, Timetable, zone},
};

/// A valid spec.
pub struct Compiled {
    pub presence: Presence,
    pub clusters: Option<Selector>,
    pub namespaces: Vec<Selector>,
    pub account: Option<Account>,
    pub actions: Vec<Action>,
    pub rules: Vec<Rule>,
    /// Changes with whatever decides what the actions do, and with nothing else.
    pub digest: String,
}

#[derive(Clone)]
pub struct Target {
    pub kinds: KindPattern,
    pub selector: Selector,
}

pub struct Action {
    pub name: String,
    pub targets: Vec<Target>,
    pub capture: BTreeMap<String, Capture>,
    pub start: Option<Step>,
    pub end: Option<Step>,
}

pub struct Step {
    pub template: Template,
    /// Empty for the object itself.
    pub subresource: String,
    pub force: bool,
}

/// A denial or a warning.
pub struct Rule {
    /// Where it is in the spec.
    pub field: String,
    pub verdict: Verdict,
    pub period: Period,
    pub targets: Vec<Target>,
    /// Never empty. "" is the object itself.
    pub subresources: BTreeSet<String>,
    pub message: Message,
    pub spec: Requests,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Verdict {
    Deny,
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Open,
    Closed,
    BeforeStart(SignedDuration),
    BeforeEnd(SignedDuration),
}

#[derive(Default)]
struct Compiler<'a> {
    problems: Problems,
    /// Nothing for a target whose own problem is on record.
    targets: BTreeMap<&'a str, Option<Target>>,
}

impl ChangeWindowSpec {
    pub fn compile(&self) -> Result<Compiled, Vec<Problem>> {
        let mut c = Compiler::default();
        let presence = c.schedules(self);
        let clusters = self.cluster_selector.as_ref().map(|selector| c.selector("spec.clusterSelector", selector));
        let selectors = c.problems.at_most("spec.namespaceSelectors", &self.namespace_selectors, 16).iter().enumerate();
        let namespaces = selectors.map(|(i, one)| c.selector(&format!("spec.namespaceSelectors[{i}]"), one)).collect();
        c.required("spec.targets", self.targets.len());
        for (at, target) in c.named("spec.targets", &self.targets, 32, |target| &target.name) {
            let compiled = c.target(&at, target);
            c.targets.insert(&target.name, compiled);
        }
        if self.namespace_selectors.is_empty() && c.targets.values().flatten().any(|target| !target.kinds.is_node()) {
            c.problems.add("spec.namespaceSelectors", "is required unless every target is a Node; [{}] selects all");
        }

        match &self.service_account {
            Some(Account { namespace, name }) => {
                c.problems.take("spec.serviceAccount.namespace", object_name(namespace));
                c.problems.take("spec.serviceAccount.name", object_name(name));
            }
            None if self.actions.is_empty() => {}
            None => c.problems.add("spec.serviceAccount", "is required when there are actions"),
        }
        let actions = c.named("spec.actions", &self.actions, 16, |action| &action.name);
        let actions = actions.into_iter().map(|(at, action)| c.action(&at, action)).collect();

        let mut rules = Vec::new();
        for (at, denial) in c.named("spec.admission", &self.admission, 32, |denial| &denial.requests.name) {
            let period = if denial.when == DenyWhen::Active { Period::Open } else { Period::Closed };
            rules.extend(c.rule(at, &denial.requests, Verdict::Deny, period));
        }
        let warnings = self.config.as_ref().and_then(|config| config.admission.as_ref());
        let warnings = warnings.map_or(&[][..], |admission| &admission.warnings);
        for (at, warning) in c.named("spec.config.admission.warnings", warnings, 32, |warning| &warning.requests.name) {
            let period = c.notice(&at, warning);
            rules.extend(c.rule(at, &warning.requests, Verdict::Warn, period));
        }

        let used = |target: &&TargetSpec| self.actions.iter().any(|action| action.targets.contains(&target.name));
        let targets: Vec<_> = self.targets.iter().filter(used).collect();
        let decisive = serde_json::json!([self.service_account, self.namespace_selectors, targets, self.actions]);
        let digest = format!("{:016x}", xxh3_64(decisive.to_string().as_bytes()));
        let account = self.service_account.clone();
        c.problems.finish(Compiled { presence, clusters, namespaces, account, actions, rules, digest })
    }
}

impl Compiler<'_> {
    fn required(&mut self, field: &str, entries: usize) {
        if entries == 0 {
            self.problems.add(field, "needs at least one entry");
        }
    }

    /// The entries of a list that is keyed by name, each with its path.
    fn named<'a, T>(
        &mut self,
        field: &str,
        list: &'a [T],
        limit: usize,
        name: fn(&T) -> &String,
    ) -> Vec<(String, &'a T)> {
        let mut seen = HashSet::new();
        let entries = self.problems.at_most(field, list, limit).iter().enumerate();
        let entries: Vec<_> = entries.map(|(i, entry)| (format!("{field}[{i}]"), entry)).collect();
        for (at, entry) in &entries {
            if name(entry).is_empty() || !seen.insert(name(entry)) {
                self.problems.add(format_args!("{at}.name"), "must not be empty, or the same as another's");
            }
        }
        entries
    }

    fn schedules(&mut self, spec: &ChangeWindowSpec) -> Presence {
        self.required("spec.schedules", spec.schedules.len());
        let mut rules = Vec::new();
        for (at, one) in self.named("spec.schedules", &spec.schedules, 16, |schedule| &schedule.name) {
            let problems = &mut self.problems;
            problems.take(format_args!("{at}.name"), no_longer_than(&one.name, 63));
            let zone = if one.time_zone.is_empty() { "UTC" } else { &one.time_zone };
            let zone = problems.take(format_args!("{at}.timeZone"), parse_short(zone, zone::lookup));
            let cron = problems.take(format_args!("{at}.cron"), parse_short(&one.cron, str::parse));
            let length = problems.take(format_args!("{at}.duration"), period_up_to(&one.duration, MAX_HOURS));
            if let (Some(zone), Some(cron), Some(length)) = (zone, cron, length) {
                rules.push(schedule::Rule::windows(zone, cron, length));
            }
        }
        Presence::new(Timetable::new(rules), Margins::default())
    }

    fn selector(&mut self, at: &str, selector: &LabelSelector) -> Selector {
        let problems = &mut self.problems;
        for (key, value) in selector.match_labels.iter().flatten() {
            problems.take(format_args!("{at}.matchLabels"), qualified_name(key).and(label_value(value)));
        }
        for (i, term) in selector.match_expressions.iter().flatten().enumerate() {
            let values = term.values.as_deref().unwrap_or_default();
            let shape = match (term.operator.as_str(), values.is_empty()) {
                ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => Ok(()),
                _ => Err("must be In or NotIn with values, or Exists or DoesNotExist without".to_owned()),
            };
            let valid = qualified_name(&term.key).and(values.iter().try_for_each(|value| label_value(value)));
            problems.take(format_args!("{at}.matchExpressions[{i}]"), shape.and(valid));
        }
        selector.clone().try_into().unwrap_or_default()
    }

    fn target(&mut self, at: &str, target: &TargetSpec) -> Option<Target> {
        let selector = self.selector(&format!("{at}.selector"), &target.selector.clone().unwrap_or_default());
        let served = KindPattern::group_and_version(target.api_version.as_deref().unwrap_or_default());
        let served = self.problems.take(format_args!("{at}.apiVersion"), served);
        let kind = self.problems.take(format_args!("{at}.kind"), KindPattern::kind(&target.kind));
        let (group, version) = served?;
        Some(Target { kinds: KindPattern { group, version, kind: kind? }, selector })
    }

    fn references(&mut self, at: &str, names: &[String]) -> Vec<Target> {
        let field = format!("{at}.targets");
        self.required(&field, names.len());
        let find = |name: &String| {
            let found = self.targets.get(name.as_str()).ok_or_else(|| format!("{name:?} is not in spec.targets"));
            self.problems.take(&field, found)?.clone()
        };
        names.iter().collect::<BTreeSet<_>>().into_iter().filter_map(find).collect()
    }

    fn subresource(&mut self, field: impl std::fmt::Display, name: &str) -> String {
        if name.len() > MAX_TEXT || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            self.problems.add(field, format_args!("{name:?} is not the name of a subresource, such as scale"));
        }
        name.to_owned()
    }

    fn action(&mut self, at: &str, action: &ActionSpec) -> Action {
        let targets = self.references(at, &action.targets);
        for kinds in targets.iter().map(|target| &target.kinds).filter(|kinds| kinds.is_node() || !kinds.is_exact()) {
            let why = format_args!("an action needs one namespaced kind in one version, which {kinds} is not");
            self.problems.add(format_args!("{at}.targets"), why);
        }
        if action.on_start.is_none() && action.on_end.is_none() {
            self.problems.add(at, "needs onStart or onEnd");
        }
        let captures: Vec<_> = action.capture.iter().collect();
        for (name, Capture { path, subresource }) in self.problems.at_most(format_args!("{at}.capture"), &captures, 32)
        {
            self.subresource(
                format_args!("{at}.capture[{name}].subresource"),
                subresource.as_deref().unwrap_or_default(),
            );
            if !path.starts_with('/') {
                self.problems
                    .add(format_args!("{at}.capture[{name}].path"), "must be a pointer such as /spec/replicas");
            }
        }
        let mut step = |field: &str, step: &Option<StepSpec>| {
            let (apply, at) = (&step.as_ref()?.apply, format!("{at}.{field}.apply"));
            let subresource = apply.subresource.as_deref().unwrap_or_default();
            let subresource = self.subresource(format_args!("{at}.subresource"), subresource);
            let template = no_longer_than(&apply.template, 65536)
                .and_then(|text| Template::parse(text).map_err(|error| error.to_string()));
            let template = self.problems.take(format_args!("{at}.template"), template)?;
            Some(Step { template, subresource, force: apply.force.unwrap_or(false) })
        };
        let (start, end) = (step("onStart", &action.on_start), step("onEnd", &action.on_end));
        Action { name: action.name.clone(), targets, capture: action.capture.clone(), start, end }
    }

    fn notice(&mut self, at: &str, warning: &Warning) -> Period {
        let within = match (warning.when, &warning.within) {
            (WarnWhen::Active, None) => return Period::Open,
            (WarnWhen::Active, Some(_)) => Err("is only for BeforeStart and BeforeEnd".to_owned()),
            (_, None) => Err("is required for BeforeStart and BeforeEnd".to_owned()),
            (_, Some(text)) => period_up_to(text, MAX_HOURS),
        };
        let within = self.problems.take(format_args!("{at}.within"), within).unwrap_or_default();
        if warning.when == WarnWhen::BeforeStart { Period::BeforeStart(within) } else { Period::BeforeEnd(within) }
    }

    fn rule(&mut self, at: String, spec: &Requests, verdict: Verdict, period: Period) -> Option<Rule> {
        let targets = self.references(&at, &spec.targets);
        self.required(&format!("{at}.operations"), spec.operations.len());
        let mut subresources: BTreeSet<_> = spec.subresources.iter().cloned().collect();
        for name in subresources.iter().filter(|name| *name != "*") {
            self.subresource(format_args!("{at}.subresources"), name);
        }
        if subresources.is_empty() {
            subresources.insert(String::new());
        }
        for (list, subjects) in spec.audience.iter().flat_map(|a| [("include", &a.include), ("exclude", &a.exclude)]) {
            let field = format!("{at}.audience.{list}");
            for (i, subject) in self.problems.at_most(&field, subjects, 64).iter().enumerate() {
                if subject.name.is_empty() || no_longer_than(&subject.name, MAX_TEXT).is_err() {
                    self.problems.add(format_args!("{field}[{i}].name"), "must have 1 to 256 characters");
                }
                let namespace = match (subject.kind, &subject.namespace) {
                    (SubjectKind::ServiceAccount, Some(namespace)) => object_name(namespace),
                    (SubjectKind::User | SubjectKind::Group, None) => Ok(()),
                    _ => Err("is required for a ServiceAccount, and not allowed for a User or Group".to_owned()),
                };
                self.problems.take(format_args!("{field}[{i}].namespace"), namespace);
            }
        }
        for (at, condition) in self.named(&format!("{at}.matchConditions"), &spec.match_conditions, 64, |c| &c.name) {
            self.problems
                .take(format_args!("{at}.name"), label_value(&condition.name).and(object_name(&condition.name)));
            if condition.expression.trim().is_empty() || no_longer_than(&condition.expression, 4096).is_err() {
                self.problems.add(format_args!("{at}.expression"), "must have 1 to 4096 characters");
            }
        }
        let message = no_longer_than(&spec.message, 4096)
            .and_then(|text| Message::parse(text).map_err(|error| error.to_string()));
        let message = self.problems.take(format_args!("{at}.message"), message)?;
        Some(Rule { field: at, verdict, period, targets, subresources, message, spec: spec.clone() })
    }
}
