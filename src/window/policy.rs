//! A rule as a ValidatingAdmissionPolicy, and the binding that puts it in force.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    cel::{self, all, any, literal},
    exemptions::Exemptions,
    label, tag,
};
use crate::api::{
    change_window::{Compiled, Glob, Rule, Subject, SubjectKind, Target, Verdict, account_user, template::Piece},
    names,
};

/// The subresources that are sent as one of these, and so without their parent's kind or labels.
pub const DETACHED_KINDS: [&str; 4] = ["Scale", "Eviction", "Binding", "TokenRequest"];
/// An expression may have 100,000 characters, and a parent's key has fewer than 600.
const KEYS_PER_VARIABLE: usize = 150;
const SUBRESOURCE: &str = "(has(request.subResource) ? request.subResource : '')";

/// The parents that one target selects, for requests that do not show them.
#[derive(Default)]
pub struct Parents {
    /// As `group/plural`.
    pub resources: BTreeSet<String>,
    /// As `group/plural/namespace/name`. Of no use unless the target has a selector.
    pub objects: BTreeSet<String>,
}

/// One rule at one site.
pub struct Policy<'a> {
    pub site: &'a str,
    pub window: &'a str,
    pub spec: &'a Compiled,
    pub rule: &'a Rule,
}

impl Policy<'_> {
    /// Of both the policy and its binding.
    pub fn name(&self) -> String {
        let Self { site, window, rule, .. } = self;
        format!("rota.{}.{}", label(window), tag(&[site, window, &rule.verdict.to_string(), &rule.spec.name]))
    }

    fn object(&self, kind: &str, spec: Value) -> Value {
        let metadata = json!({
            "name": self.name(),
            "labels": {names::window::NAME: label(self.window), names::window::SITE: self.site},
            "annotations": {names::window::NAME: self.window},
        });
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    pub fn binding(&self) -> Value {
        let spec = json!({"policyName": self.name(), "validationActions": [self.rule.verdict.to_string()]});
        self.object("ValidatingAdmissionPolicyBinding", spec)
    }

    /// `parents` has an entry for each of the rule's targets. Without `message`, the rule is only named.
    pub fn manifest(&self, exempt: &Exemptions, parents: &[Parents], message: Option<&[Piece]>) -> Value {
        let Self { window, rule, .. } = self;
        let named = |name: &str, expression: &str| json!({"name": name, "expression": expression});
        let own = "[object, oldObject].filter(o, o != null)";
        let mut variables = vec![
            named("subject", "object != null ? object : oldObject"),
            named("labels", &format!("{own}.map(o, has(o.metadata.labels) ? o.metadata.labels : {{}})")),
            named("resource", "request.resource.group + '/' + request.resource.resource"),
            named("parent", "variables.resource + '/' + request.namespace + '/' + request.name"),
        ];
        let mut define = |expression: &str| {
            let name = format!("v{}", variables.len());
            variables.push(named(&name, expression));
            format!("variables.{name}")
        };
        let targets: Vec<_> = rule.targets.iter().zip(parents).map(|(t, p)| self.target(t, p, &mut define)).collect();
        // Each condition is a variable of its own, which gives it namespaceObject and keeps it out of our expressions.
        let conditions = rule.spec.match_conditions.iter().map(|condition| define(&condition.expression));
        let matched = all([any(targets)].into_iter().chain(conditions));

        let verb = if rule.verdict == Verdict::Deny { "refuses" } else { "warns of" };
        let plain = one_line(&format!("ChangeWindow {window} {verb} this under its rule {:.200}", rule.spec.name));
        let validation = json!({
            "expression": format!("!({matched})"),
            "reason": "Forbidden",
            "message": plain.trim(),
            "messageExpression": message.map_or_else(|| literal(&plain), |pieces| self.message(pieces)),
        });
        let subresources = match rule.subresources.contains("") {
            true => "true".to_owned(),
            false => format!("{SUBRESOURCE} != ''"),
        };
        let protected = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt.namespaces});
        let spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {
                "namespaceSelector": {"matchExpressions": [protected]},
                "resourceRules": rule.targets.iter().map(|target| self.resource_rule(target)).collect::<Vec<_>>(),
            },
            "matchConditions": [
                named("concerned", &all([subresources, self.audience()])),
                named("not-exempt", &format!("!{}", exempt.cel(window))),
            ],
            "variables": variables,
            "validations": [validation],
        });
        self.object("ValidatingAdmissionPolicy", spec)
    }

    /// It goes by group alone, so that a kind installed later is covered with no new policy.
    fn resource_rule(&self, Target { kinds, .. }: &Target) -> Value {
        let (resource, scope) = if kinds.is_node() { ("nodes", "Cluster") } else { ("*", "Namespaced") };
        let subresources = &self.rule.subresources;
        let path = |sub: &String| if sub.is_empty() { resource.to_owned() } else { format!("{resource}/{sub}") };
        let resources: Vec<_> =
            subresources.iter().filter(|s| *s == "*" || !subresources.contains("*")).map(path).collect();
        json!({
            "apiGroups": [kinds.group.exact().unwrap_or("*")],
            "apiVersions": [kinds.version.exact().unwrap_or("*")],
            "operations": self.rule.spec.operations.iter().collect::<BTreeSet<_>>(),
            "resources": resources,
            "scope": scope,
        })
    }

    fn target(&self, target: &Target, parents: &Parents, define: &mut impl FnMut(&str) -> String) -> String {
        let Target { kinds, selector } = target;
        // The server matches an exact version itself, together with the others in which the same objects are served.
        let version = Some(&kinds.version).filter(|version| version.exact().is_none());
        let version = version.map(|version: &Glob| cel::glob("request.resource.version", version));
        let shown = all([cel::glob("request.kind.kind", &kinds.kind), cel::selects("variables.labels", selector)]);
        let listed = if !selector.selects_all() {
            let keys: Vec<_> = parents.objects.iter().collect();
            any(keys.chunks(KEYS_PER_VARIABLE).map(|keys| define(&format!("variables.parent in {}", literal(keys)))))
        } else if kinds.kind.is_any() {
            "true".to_owned()
        } else {
            any(parents.resources.iter().map(|resource| format!("variables.resource == {}", literal(resource))))
        };
        let object =
            format!("({SUBRESOURCE} != '' && request.kind.kind in {} ? {listed} : {shown})", literal(&DETACHED_KINDS));
        let place = if kinds.is_node() {
            "variables.resource == '/nodes'".to_owned()
        } else {
            let selected =
                self.spec.namespaces.iter().map(|one| cel::selects("[namespaceObject.metadata.labels]", one));
            all(["variables.resource != '/nodes'".to_owned(), any(selected)])
        };
        define(&all([cel::glob("request.resource.group", &kinds.group), place, object].into_iter().chain(version)))
    }

    fn audience(&self) -> String {
        let among = |subjects: &[Subject]| {
            any(subjects.iter().map(|Subject { kind, name, namespace }| {
                let is = |user: &str| format!("request.userInfo.username == {}", literal(user));
                match kind {
                    SubjectKind::User => is(name),
                    SubjectKind::ServiceAccount => is(&account_user(namespace.as_deref().unwrap_or_default(), name)),
                    SubjectKind::Group => {
                        format!("(has(request.userInfo.groups) && {} in request.userInfo.groups)", literal(name))
                    }
                }
            }))
        };
        let Some(audience) = &self.rule.spec.audience else { return "true".into() };
        let included = (!audience.include.is_empty()).then(|| among(&audience.include));
        all(included.into_iter().chain([format!("!({})", among(&audience.exclude))]))
    }

    fn message(&self, pieces: &[Piece]) -> String {
        let kinds: BTreeSet<_> = self.rule.targets.iter().map(|target| target.kinds.kind.exact()).collect();
        let only_kind = kinds.first().copied().flatten().filter(|_| kinds.len() == 1);
        let parts = pieces.iter().map(|piece| match (piece, only_kind) {
            (Piece::Text(text), _) => literal(&one_line(text)),
            (Piece::Field(path), Some(kind)) if path == &["kind"] => literal(kind),
            (Piece::Field(path), _) => format!("string(dyn({}))", cel::field("variables.subject", path)),
        });
        format!("[{}].join('').trim()", parts.collect::<Vec<_>>().join(", "))
    }
}

/// The API server drops a message that has a line break.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
