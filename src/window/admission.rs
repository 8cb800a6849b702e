//! Keeps a site's admission policies in step with the windows.
//!
//! A rule's policy is there all the time, so that a bad expression shows before it matters. Its binding is there only
//! while the rule is in force.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    authentication::v1::SelfSubjectReview,
};
use kube::{Api, api::PostParams};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    exemptions::Exemptions,
    object::View,
    policies::{Policies, is_invalid},
    policy::{DETACHED_KINDS, Parents, Policy},
    report::{Findings, Standing},
    served::{self, Served},
    site::Site,
    trouble::{Reason, Trouble},
};
use crate::{
    api::change_window::{KindPattern, Rule, Target},
    fleet::{Backoff, Cache, RequestError, Source},
};

const RETRY: Backoff = Backoff::millis(100, 15_000);
/// The API server takes up changed policies once a second, so rewriting one much more often is of no use.
const BETWEEN_PASSES: Duration = Duration::from_millis(100);
const PARENTS_DEADLINE: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 8;

/// Values that are kept for as long as each pass asks for them.
struct Kept<K, V> {
    last: HashMap<K, V>,
    this: HashMap<K, V>,
}

impl<K, V> Default for Kept<K, V> {
    fn default() -> Self {
        Self { last: HashMap::new(), this: HashMap::new() }
    }
}

impl<K: std::hash::Hash + Eq, V: Clone> Kept<K, V> {
    fn get(&mut self, key: &K) -> Option<V> {
        self.this.extend(self.last.remove_entry(key));
        self.this.get(key).cloned()
    }

    fn turn(&mut self) {
        self.last = std::mem::take(&mut self.this);
    }
}

struct Enforcer<'a> {
    site: &'a Site,
    client: &'a kube::Client,
    policies: Policies,
    bindings: Policies,
    user: Option<String>,
    /// Read anew after an edit, and whenever a rule comes into force.
    kinds: Kept<(KindPattern, i64, bool), Arc<[Served]>>,
    /// By resource and selector.
    parents: Kept<(String, String), Cache<()>>,
    troubles: HashMap<String, Trouble>,
    /// Whether something failed that may succeed with no change to a window.
    retry: bool,
}

pub async fn enforce(site: &Site, client: &kube::Client) -> Infallible {
    let mut pokes = site.pokes.subscribe();
    let mut enforcer = Enforcer {
        site,
        client,
        policies: Policies::watch::<ValidatingAdmissionPolicy>(site, client),
        bindings: Policies::watch::<ValidatingAdmissionPolicyBinding>(site, client),
        user: None,
        kinds: Kept::default(),
        parents: Kept::default(),
        troubles: HashMap::new(),
        retry: false,
    };
    let mut failures = 0;
    loop {
        pokes.mark_unchanged();
        if let Some(findings) = enforcer.pass(&site.views()).await {
            site.found(|all| all.admission = Some(findings));
        }
        failures = if std::mem::take(&mut enforcer.retry) { failures + 1 } else { 0 };
        sleep(BETWEEN_PASSES).await;
        tokio::select! {
            _ = pokes.changed() => {}
            () = sleep(RETRY.jittered(failures)), if failures > 0 => {}
        }
    }
}

/// The findings for a site whose policies cannot be seen.
pub fn unseen(views: &[View], trouble: impl Fn(&View) -> Option<Trouble>, clean: bool) -> Findings<Option<Standing>> {
    Findings::of(views, clean, |view| (None, trouble(view)))
}

impl Enforcer<'_> {
    async fn pass(&mut self, views: &[View]) -> Option<Findings<Option<Standing>>> {
        let site = self.site;
        if let Some(error) = self.policies.cache.failure().or(self.bindings.cache.failure()) {
            // A cluster may allow actions and nothing else.
            let refused = !error.is_passing();
            let reason = if refused { Reason::AdmissionFailed } else { Reason::Unreachable };
            let trouble = reason.with(format!("cannot watch admission policies: {}", site.explain_own(&error)));
            let was_frozen = |view: &View| view.window.status.cluster(&site.name).is_some_and(|last| last.frozen);
            let matters =
                |view: &View| !refused || was_frozen(view) || view.spec().is_some_and(|spec| !spec.rules.is_empty());
            return Some(unseen(views, |view| matters(view).then(|| trouble.clone()), refused));
        }
        if !self.policies.cache.is_listed() || !self.bindings.cache.is_listed() {
            return None;
        }
        let mut rules = Vec::new();
        for (view, spec) in views.iter().filter_map(|view| Some((view, view.spec()?))) {
            rules.extend(spec.rules.iter().map(|rule| {
                let policy = Policy { site: &site.tag, window: view.name(), spec, rule };
                (view, policy, view.phase.is_within(rule.period, view.now))
            }));
        }

        // Lifting comes first, and waits for nothing.
        let bound = rules.iter().filter(|(.., on)| *on).map(|(_, policy, _)| policy.name()).collect();
        let mut failures = self.bindings.keep_only(&bound).await;
        let wanted: HashSet<_> = rules.iter().map(|(_, policy, _)| policy.name()).collect();
        failures.extend(self.policies.keep_only(&wanted).await);
        for (window, error) in failures {
            self.failed(&window, "cannot lift a rule", &error);
        }
        self.install(&rules).await;
        self.kinds.turn();
        self.parents.turn();

        let (policies, bindings) = (self.policies.cache.all(), self.bindings.cache.all());
        let mut troubles = std::mem::take(&mut self.troubles);
        Some(Findings::of(views, policies.is_empty() && bindings.is_empty(), |view| {
            let standing = Standing {
                present: policies.iter().chain(&bindings).any(|one| one.window == view.name()),
                frozen: bindings.iter().any(|one| one.window == view.name() && one.denies),
            };
            (Some(standing), troubles.remove(view.name()))
        }))
    }

    fn failed(&mut self, window: &str, what: &str, error: &RequestError) {
        self.retry = true;
        self.note(window, Reason::AdmissionFailed.with(format!("{what}: {}", self.site.explain_own(error))));
    }

    fn note(&mut self, window: &str, trouble: Trouble) {
        self.troubles.entry(window.to_owned()).or_insert(trouble);
    }

    async fn install(&mut self, rules: &[(&View, Policy<'_>, bool)]) {
        let (site, protected) = (self.site, self.site.protected());
        if self.user.is_none() && !rules.is_empty() {
            match own_name(self.client).await {
                Ok(user) => self.user = Some(user),
                Err(error) => {
                    rules.iter().for_each(|(view, ..)| self.failed(view.name(), "cannot ask who rota is", &error))
                }
            }
        }
        let Some(user) = self.user.clone() else { return };
        let exempt =
            Exemptions { user: &user, provider_groups: &site.shared.settings.provider_groups, namespaces: &protected };
        let mut manifests = Vec::new();
        for (view, policy @ Policy { rule, .. }, on) in rules {
            let mut parents = Vec::new();
            for target in &rule.targets {
                parents.push(self.parents(view, rule, target, *on).await);
            }
            let message = rule.message.render(&view.phase.context(view.now));
            if let Err(error) = &message {
                let why = format!("{}.message: {error}; the rule applies with a plain message", rule.field);
                self.note(view.name(), Reason::MessageInvalid.with(why));
            }
            manifests.push(policy.manifest(&exempt, &parents, message.ok().as_deref()));
        }
        let writes: Vec<_> =
            rules.iter().zip(&manifests).map(|((_, p, on), manifest)| self.write(p, manifest, *on)).collect();
        let results: Vec<_> = stream::iter(writes).buffered(AT_ONCE).collect().await;
        for ((view, Policy { rule, .. }, _), result) in rules.iter().zip(results) {
            match result {
                Ok(()) => {}
                Err(error) if is_invalid(&error) => {
                    let why = format!(
                        "{} ({:.63}) is not in force: {}",
                        rule.field,
                        rule.spec.name,
                        refusal(site, rule, &error)
                    );
                    self.troubles.insert(view.name().to_owned(), Reason::RuleRefused.with(why));
                }
                Err(error) => self.failed(view.name(), &rule.field, &error),
            }
        }
    }

    async fn write(&self, policy: &Policy<'_>, manifest: &Value, on: bool) -> Result<(), RequestError> {
        let name = policy.name();
        match self.policies.ensure(&name, manifest).await {
            Ok(()) if on => self.bindings.ensure(&name, &policy.binding()).await,
            // What an earlier spec said must not stay in force.
            Err(error) if is_invalid(&error) => self.bindings.remove(&name).await.and(Err(error)),
            result => result,
        }
    }

    /// Also checks that a kind which is named exactly exists.
    async fn parents(&mut self, view: &View, rule: &Rule, Target { kinds, selector }: &Target, on: bool) -> Parents {
        let mut parents = Parents::default();
        let beyond_parent = rule.subresources.iter().any(|name| !name.is_empty());
        if !kinds.is_exact() && (!beyond_parent || (kinds.kind.is_any() && selector.selects_all())) {
            return parents;
        }
        let detached = |served: &&Served| {
            let named = |name: &String| rule.subresources.contains(name) || rule.subresources.contains("*");
            served.subresources.iter().any(|sub| named(&sub.plural) && DETACHED_KINDS.contains(&&*sub.kind))
        };
        let served = self.served(view, rule, kinds, on).await;
        for resource in served.iter().filter(detached).map(|served| &served.resource) {
            let name = format!("{}/{}", resource.group, resource.plural);
            if !selector.selects_all() {
                let (key, pokes) = ((name.clone(), selector.to_string()), self.site.pokes.clone());
                let cache = self.parents.get(&key).unwrap_or_else(|| {
                    let source = Source::resource(self.client, resource.clone()).labels(selector.clone());
                    source.metadata_only().watch(|_| (), move |_| pokes.send_replace(()))
                });
                self.parents.this.insert(key, cache.clone());
                let settled = async {
                    tokio::select! { () = cache.listed() => {}, _ = cache.failed() => {} }
                };
                drop(timeout(PARENTS_DEADLINE, settled).await);
                if let Some(error) = cache.failure() {
                    let (field, error) = (&rule.field, self.site.explain(&error));
                    let why = format!("{field} misses subresources of {name}, which rota must list and watch: {error}");
                    self.note(view.name(), Reason::AdmissionFailed.with(why));
                }
                // A policy that is not in force need not follow every change of labels.
                parents
                    .objects
                    .extend(cache.all().iter().filter(|_| on).map(|object| format!("{name}/{}", object.key)));
            }
            parents.resources.insert(name);
        }
        parents
    }

    async fn served(&mut self, view: &View, rule: &Rule, kinds: &KindPattern, on: bool) -> Arc<[Served]> {
        let key = (kinds.clone(), view.window.generation, on);
        if let Some(served) = self.kinds.get(&key) {
            return served;
        }
        match served::matching(self.client, kinds).await.map(Arc::<[Served]>::from) {
            Ok(served) => match served::the_one(&served, kinds).err().filter(|_| kinds.is_exact()) {
                None => return self.kinds.this.entry(key).or_insert(served).clone(),
                Some(why) => self.note(view.name(), Reason::KindNotServed.with(format!("{}: {why}", rule.field))),
            },
            Err(error) => self.failed(view.name(), &format!("cannot look up {kinds}"), &error),
        }
        self.retry = true;
        Arc::default()
    }
}

async fn own_name(client: &kube::Client) -> Result<String, RequestError> {
    let review = Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
}

/// A workload cluster's words are not repeated, but they can show which of the user's conditions is at fault.
fn refusal(site: &Site, rule: &Rule, error: &RequestError) -> String {
    let RequestError::Answered { message, .. } = error else { return site.explain(error) };
    let quoted = |expression: &str| message.contains(&super::cel::literal(expression));
    let culprit = rule.spec.match_conditions.iter().find(|condition| quoted(&condition.expression));
    let detail = message.split_once("compilation failed: ").filter(|_| site.is_management());
    let detail = detail.map(|(_, detail)| format!(": {:.300}", detail.lines().next().unwrap_or_default()));
    match (culprit, detail) {
        (Some(culprit), detail) => {
            format!("the condition {} does not compile{}", culprit.name, detail.unwrap_or_default())
        }
        (None, detail) => format!(
            "each condition must be CEL that gives a boolean{}",
            detail.unwrap_or_else(|| format!("; {}", site.explain(error)))
        ),
    }
}
