use serde_json::{Value, json};

use super::{
    template::{Context, Error, Message, Piece, Template},
    *,
};

fn spec() -> Value {
    json!({
        "schedules": [{"name": "nights", "cron": "0 19 * * *", "duration": "12h"}],
        "namespaceSelectors": [{}],
        "serviceAccount": {"namespace": "ops", "name": "parker"},
        "targets": [{"name": "apps", "apiVersion": "apps/v1", "kind": "Deployment", "selector": {}}],
        "actions": [{"name": "park", "targets": ["apps"], "capture": {"n": {"path": "/spec/replicas"}},
            "onStart": {"apply": {"subresource": "scale", "template": "spec: {replicas: 0}"}}}],
        "admission": [{"name": "freeze", "targets": ["apps"], "operations": ["UPDATE"], "subresources": [],
            "audience": {}, "message": "no"}],
        "config": {"admission": {"warnings": [{"name": "soon", "targets": ["apps"], "operations": ["UPDATE"],
            "when": "BeforeStart", "within": "20m", "message": "soon"}]}},
    })
}

fn compile(pointer: &str, value: Value) -> Result<Compiled, String> {
    let mut spec = spec();
    *spec.pointer_mut(pointer).unwrap() = value;
    let spec: ChangeWindowSpec = serde_json::from_value(spec).unwrap();
    spec.compile().map_err(|problems| crate::api::problem::summarise(&problems))
}

#[test]
fn each_fault_is_named_by_its_field() {
    let (action, warning) = ("/actions/0", "/config/admission/warnings/0");
    let like = json!({"matchExpressions": [{"key": "a", "operator": "Like", "values": ["b"]}]});
    for (pointer, value, says) in [
        ("/schedules", json!([]), "spec.schedules: needs"),
        ("/schedules/0/cron", json!("CRON_TZ=UTC 0 19 * * *"), "spec.schedules[0].cron:"),
        ("/schedules/0/duration", json!("169h"), "spec.schedules[0].duration:"),
        ("/namespaceSelectors", json!([]), "spec.namespaceSelectors: is required"),
        ("/namespaceSelectors/0", like, "spec.namespaceSelectors[0].matchExpressions[0]:"),
        ("/targets/0/selector", json!({"matchLabels": {"a": "b,c=d"}}), "spec.targets[0].selector.matchLabels:"),
        ("/targets/0/kind", json!("De'ploy"), "spec.targets[0].kind:"),
        ("/targets/0/kind", json!("*Set"), "spec.actions[0].targets: an action needs one"),
        ("/targets/0/apiVersion", json!("apps"), "spec.actions[0].targets: an action needs one"),
        ("/serviceAccount", json!(null), "spec.serviceAccount: is required"),
        ("/serviceAccount/name", json!("a:b"), "spec.serviceAccount.name:"),
        (&format!("{action}/targets"), json!(["aps"]), "\"aps\" is not in spec.targets"),
        (&format!("{action}/onStart"), json!(null), "needs onStart or onEnd"),
        (&format!("{action}/capture/n/path"), json!("spec.replicas"), "capture[n].path:"),
        (&format!("{action}/onStart/apply/subresource"), json!("../exec"), "apply.subresource:"),
        (&format!("{action}/onStart/apply/template"), json!("{{ .a | upper }}"), "no function upper"),
        ("/admission/0/subresources", json!(["sta*"]), "spec.admission[0].subresources:"),
        (
            "/admission/0/audience",
            json!({"exclude": [{"kind": "ServiceAccount", "name": "a"}]}),
            "exclude[0].namespace:",
        ),
        ("/admission/0/message", json!("{{ if .a }}"), "spec.admission[0].message:"),
        (&format!("{warning}/within"), json!(null), "within: is required"),
        (&format!("{warning}/when"), json!("Active"), "within: is only for"),
    ] {
        let problems = compile(pointer, value).err().unwrap_or_default();
        assert!(problems.contains(says), "{pointer}: {problems}");
    }
}

#[test]
fn only_an_edit_to_what_actions_do_begins_a_new_round() {
    let digest = |pointer, value| compile(pointer, value).unwrap().digest;
    // Journals hold it, and an upgrade must not restore and park again.
    let usual = "cff61475377b7221";
    assert_eq!(digest("/admission/0/message", json!("not now")), usual);
    assert_eq!(digest("/schedules/0/duration", json!("13h")), usual);
    assert_ne!(digest("/targets/0/kind", json!("StatefulSet")), usual);
    assert_ne!(digest("/namespaceSelectors/0", json!({"matchLabels": {"a": "b"}})), usual);
}

#[test]
fn patterns_match_groups_versions_and_kinds() {
    for (api_version, kind, served, matches) in [
        ("", "Pod", ["", "v1", "Pod"], true),
        ("v1", "*", ["apps", "v1", "Deployment"], false),
        ("apps", "*Set", ["apps", "v1beta2", "StatefulSet"], true),
        ("apps/*", "Deploy*", ["apps", "v1", "Deployment"], true),
        ("*", "*", ["", "v1", "Pod"], true),
        ("*.example.com/v1", "*a*a", ["x.example.com", "v1", "Banana"], true),
        ("*.example.com/v1", "*", ["example.com", "v1", "Banana"], false),
        ("apps/v1", "Set*Set", ["apps", "v1", "Set"], false),
        ("apps/v1", "deployment", ["apps", "v1", "Deployment"], false),
    ] {
        let ((group, version), kind) =
            (KindPattern::group_and_version(api_version).unwrap(), KindPattern::kind(kind).unwrap());
        assert_eq!(
            group.matches(served[0]) && version.matches(served[1]) && kind.matches(served[2]),
            matches,
            "{served:?}"
        );
    }
}

#[test]
fn templates_are_gos_and_strict() {
    let context = Context::new(&json!({"n": 3, "big": 12_000_000, "s": "a\"b\n", "m": {"a/b": [1, "x"]}})).unwrap();
    let render = |text| Template::parse(text).and_then(|template| template.render(&context));
    for (text, output) in [
        ("{{ .n }} {{ .big }}", "3 12000000"),
        ("{{ .s | quote }}", r#""a\"b\n""#),
        ("{{ if eq .n 1 }}a{{ else if eq .n 3 }}b{{ end }} {", "b {"),
        (r#"{{ printf "%03d-%s" .n (slice "abc" 1) | print "<" | html }}"#, "&lt;003-bc"),
        (r#"{{ range slice (index .m "a/b") 1 }}{{ println . }}{{ end }}"#, "x\n"),
        ("{{ toJson .m }}", r#"{"a/b":[1,"x"]}"#),
        (r#"{{ if gt .n 2 }}{{ len (index .m "a/b") }}{{ else }}no{{ end }}"#, "2"),
        (r#"{{ range index .m "a/b" -}} [{{ . }}] {{- end }}"#, "[1][x]"),
    ] {
        assert_eq!(render(text).as_deref(), Ok(output), "{text}");
    }
    for (text, says) in [
        ("{{ .absent }}", "absent"),
        ("a{{ if .n }}b", "needs one end"),
        ("a{{ end }}b", "needs one end"),
        ("a{{ else }}b", "needs one end"),
        ("{{ .n", "template"),
        ("{{ quote .n }}", "quote takes one string"),
        ("{{ if false }}{{ default 1 .n }}{{ end }}", "no function default"),
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}x"#, "not supported"),
        (r#"{{ template "template" }}"#, "not supported"),
        ("{{ range 99999 }}xx{{ end }}", "longer than"),
        ("{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}", "budget"),
    ] {
        let error = render(text).unwrap_err().to_string();
        assert!(error.contains(says), "{text}: {error}");
    }
}

#[test]
fn a_message_leaves_gaps_for_the_targets_fields() {
    let render = |text| Message::parse(text).unwrap().render(&json!({"end": "noon"}));
    let text = |text: &str| Piece::Text(text.into());
    let field = |path: &[&str]| Piece::Field(path.iter().map(|step| (*step).into()).collect());
    assert_eq!(
        render(
            r#"{{ if .window.end }}{{ .target.kind | quote }} till {{ .window.end }}{{ end }}{{ index .target.metadata.labels "a/b" }}"#
        ),
        Ok(vec![text("\""), field(&["kind"]), text("\" till noon"), field(&["metadata", "labels", "a/b"]), text("")])
    );
    assert_eq!(render("{{ if .target.spec.paused }}x{{ end }}"), Err(Error::Target));
}

#[test]
fn no_template_builds_text_without_bound() {
    let context = Context::new(&json!({})).unwrap();
    let render = |text: &str| Template::parse(text).unwrap().render(&context);
    let grow = ["print $x $x", "println $x $x", r#"printf "%[1]s%[1]s" $x"#, "quote $x", "toJson $x", "js $x"];
    let copy = ["html $x", "urlquery $x", "slice $x 1"];
    let grow = grow.map(|call| format!(r#"{{{{$x := "\""}}}}{{{{range 40}}}}{{{{$x = {call}}}}}{{{{end}}}}"#));
    let copy =
        copy.map(|call| format!(r#"{{{{$x := printf "%60000d" 1}}}}{{{{range 999}}}}{{{{$y := {call}}}}}{{{{end}}}}"#));
    let wide = format!(r#"{{{{len (printf "{}" 1)}}}}"#, "%65000[1]d".repeat(9999));
    for text in grow.into_iter().chain(copy).chain([wide]) {
        let error = render(&text).unwrap_err().to_string();
        assert!(error.contains("would handle more than"), "{text:.80}: {error}");
    }
    assert_eq!(render("{{ print 1 }}").as_deref(), Ok("1"));
}
