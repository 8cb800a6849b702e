//! What the API server refuses by itself: the share of validation that a CRD's schema can hold.
//!
//! It must never refuse what validation accepts. Every rule sits on the smallest field that it concerns, because the
//! server lets an invalid field stand while it is unchanged: that keeps objects stored under a laxer CRD writable.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, ValidationRule,
};

use super::{
    calendar::MAX_DATES,
    change_window::MAX_HOURS,
    schedule::{MAX_ENTRIES, MAX_MARGIN_HOURS, MAX_TEXT, MAX_WINDOW_HOURS},
    scheduled_machine::MAX_TIMEOUT_HOURS,
    syntax::MAX_DURATION_TEXT,
    validate::{
        MAX_COMMAND, MAX_COMMANDS, MAX_NAME, MAX_TAINTS, REF_STANDS_ALONE, RESERVED_ANNOTATIONS, RESERVED_LABELS,
        RESERVED_TAINT_PREFIXES,
    },
};

const SPACE: &str = r"[\s\pZ]";
const NAME: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const WORD: &str = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

/// Adds the rules of the kind to its schema.
pub(super) fn constrain(kind: &str, root: &mut Schema) {
    match kind {
        "ScheduledMachine" => {
            let name = Schema { type_: Some("string".into()), ..Schema::default() };
            root.at("metadata").type_ = Some("object".into());
            *root.at("metadata.name") = name;
            root.at("metadata.name").longest(MAX_NAME);
            machine(root.at("spec"));
        }
        "Schedule" => times(root.at("spec")),
        "ChangeWindow" => change_window(root),
        "Calendar" => calendar(root.at("spec")),
        "WorkloadCluster" => duration(root.at("spec.interval"), 1, MAX_TIMEOUT_HOURS),
        _ => {}
    }
}

fn machine(spec: &mut Schema) {
    spec.at("clusterName").longest(MAX_NAME).pattern(NAME).min_length = Some(1);
    times(spec.at("schedule"));
    let none_of =
        |fields: &[&str], test: fn(&str) -> String| fields.iter().map(|field| test(field)).collect::<String>();
    let lists = none_of(&["daysOfWeek", "hoursOfDay", "windows", "exceptions"], |list| {
        format!(" && (!has(self.{list}) || size(self.{list}) == 0)")
    });
    let texts = none_of(&["cron", "leadTime", "leaveTime", "spread"], |text| format!(" && !has(self.{text})"));
    let alone = format!("!has(self.ref) || (self.timezone == 'UTC'{lists}{texts})");
    spec.at("schedule").rule(alone, REF_STANDS_ALONE).field_path = Some(".ref".into());
    for name in ["schedule.ref.name", "schedule.gateRef.name", "kubeconfigSecretRef.name"] {
        object_name(spec.at(name));
    }
    spec.at("kubeconfigSecretRef.key").longest(253).pattern("[-._a-zA-Z0-9]+");
    for metadata in ["machineTemplate", "bootstrapSpec.metadata", "infrastructureSpec.metadata"] {
        for (map, reserved) in [("labels", &RESERVED_LABELS[..]), ("annotations", &RESERVED_ANNOTATIONS[..])] {
            let message = format!("these are reserved for rota and Cluster API: {}", reserved.join(", "));
            spec.at(metadata).at(map).rule(format!("!{reserved:?}.exists(key, key in self)"), &message);
        }
    }
    taints(spec.at("nodeTaints"));
    spec.at("killIfCommands").each_of(MAX_COMMANDS).longest(MAX_COMMAND).min_length = Some(1);
    duration(spec.at("gracefulShutdownTimeout"), 0, MAX_TIMEOUT_HOURS);
    duration(spec.at("nodeDrainTimeout"), 0, MAX_TIMEOUT_HOURS);
    spec.at("override.until").format = Some("date-time".into());
}

fn change_window(root: &mut Schema) {
    root.at("status.conditions").keyed_by("type").each_of(16);
    let spec = root.at("spec");
    spec.rule(
        "!has(self.actions) || size(self.actions) == 0 || has(self.serviceAccount)",
        "actions need a serviceAccount",
    );
    spec.at("namespaceSelectors").each_of(16);
    let schedule = spec.at("schedules").filled().keyed_by("name").each_of(16);
    schedule.at("name").longest(63);
    cron(schedule.at("cron"));
    duration(schedule.at("duration"), 1, MAX_HOURS);
    let target = spec.at("targets").filled().keyed_by("name").each_of(32);
    for field in ["apiVersion", "kind"] {
        target.at(field).longest(MAX_TEXT);
    }
    let action = spec.at("actions").keyed_by("name").each_of(16);
    action.at("targets").filled();
    action.at("capture").max_properties = Some(32);
    for step in ["onStart", "onEnd"] {
        action.at(step).at("apply.template").longest(65536).min_length = Some(1);
    }
    duration(spec.at("config.admission.warnings").each_of(32).at("within"), 1, MAX_HOURS);
    for rules in ["admission", "config.admission.warnings"] {
        let rule = spec.at(rules).keyed_by("name").each_of(32);
        rule.at("targets").filled();
        rule.at("operations").filled();
        rule.at("message").longest(4096).min_length = Some(1);
        let condition = rule.at("matchConditions").keyed_by("name").each_of(64);
        condition.at("name").longest(63).pattern(NAME);
        condition.at("expression").longest(4096).min_length = Some(1);
        for list in ["include", "exclude"] {
            let subject = rule.at("audience").at(list).each_of(64);
            subject.at("name").longest(MAX_TEXT).min_length = Some(1);
            subject.at("namespace").longest(63);
            let paired = "(self.kind == 'ServiceAccount') == has(self.__namespace__)";
            subject.rule(paired, "a ServiceAccount needs a namespace, and a User or Group has none");
        }
    }
}

fn taints(list: &mut Schema) {
    list.rule(
        "self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))",
        "two taints have the same key and effect",
    );
    let taint = list.each_of(MAX_TAINTS);
    taint.at("value").longest(63).pattern(&format!("({WORD})?"));
    let key = taint.at("key").longest(253 + 1 + 63);
    key.rule(matches(&format!("({NAME}/)?{WORD}")), "must be a key such as batch or example.com/batch");
    key.rule(
        format!("!{RESERVED_TAINT_PREFIXES:?}.exists(prefix, self.startsWith(prefix))"),
        &format!("these prefixes are reserved: {}", RESERVED_TAINT_PREFIXES.join(", ")),
    );
}

fn times(times: &mut Schema) {
    let dash = format!(r"{SPACE}*[-\x{{2013}}]{SPACE}*");
    let list = |item: &str| format!("({SPACE}*{item}{SPACE}*(,|$))+");

    let day = "((mon|fri|sun)(d(ay?)?)?|tue(s(d(ay?)?)?)?|wed(n(e(s(d(ay?)?)?)?)?)?|thu(r(s(d(ay?)?)?)?)?\
               |sat(u(r(d(ay?)?)?)?)?)";
    times.at("daysOfWeek").each_of(MAX_ENTRIES).longest(MAX_TEXT).rule(
        matches(&format!("(?i:{})", list(&format!("{day}({dash}{day})?")))),
        "must be a day such as mon, or a range such as mon-fri",
    );

    // An hour may be a bare number, and servers before 1.34 price a CEL regex on such a field beyond any budget. So
    // this is a pattern, whose first branch can never match and is there for the error message.
    let hour = "0*(1?[0-9]|2[0-3])";
    let range = format!("{hour}({dash}{hour}|(:[0-5][0-9])?{dash}({hour}:[0-5][0-9]|0*24:00))?");
    let hours = times.at("hoursOfDay").each_of(MAX_ENTRIES).longest(MAX_TEXT);
    hours.pattern = Some(format!("an hour from 0 to 23, or a range such as 9-17 or 09:30-16:00 ^|^{}$", list(&range)));
    (hours.type_, hours.x_kubernetes_int_or_string) = (None, Some(true));
    (hours.minimum, hours.maximum) = (Some(0.0), Some(23.0));
    // For the same reason this rule compares single characters, and types by `in`.
    hours.rule(
        "type(self) in [int] || size(self) != 11 || self.charAt(2) != ':' || self.charAt(8) != ':' \
         || self.charAt(0) == ' ' || self.charAt(6) == ' ' \
         || [0, 1, 3, 4].exists(i, int(self.charAt(i)) != int(self.charAt(i + 6)))",
        "starts and ends at the same time; write 00:00-24:00 for the whole day",
    );

    timezone(times.at("timezone"));
    cron(times.at("cron"));
    let window = times.at("windows").each_of(MAX_ENTRIES);
    cron(window.at("cron"));
    duration(window.at("duration"), 1, MAX_WINDOW_HOURS);
    object_name(times.at("exceptions").each_of(MAX_ENTRIES).at("calendar"));
    for margin in ["leadTime", "leaveTime", "spread"] {
        duration(times.at(margin), 0, MAX_MARGIN_HOURS);
    }
}

fn calendar(spec: &mut Schema) {
    timezone(spec.at("timezone"));
    spec.at("validUntil").format = Some("date".into());
    let entry = spec.at("dates").each_of(MAX_DATES);
    entry.rule("!has(self.endDate) || self.endDate >= self.date", "is before the date").field_path =
        Some(".endDate".into());
    for (date, time) in [("date", "from"), ("endDate", "to")] {
        entry.at(date).format = Some("date".into());
        entry.at(time).pattern(&format!("{SPACE}*0*((1?[0-9]|2[0-3])(:[0-5][0-9]){{1,2}}|24(:00){{1,2}}){SPACE}*"));
    }
}

fn timezone(field: &mut Schema) {
    field.longest(64).pattern(r"[A-Za-z][A-Za-z0-9_+\-/]*");
}

fn object_name(field: &mut Schema) {
    field.longest(253).pattern(NAME);
}

fn cron(field: &mut Schema) {
    let word = r"[^\s\pZ]+";
    field.longest(MAX_TEXT).rule(
        matches(&format!("{SPACE}*(@{word}|{word}({SPACE}+{word}){{4}}){SPACE}*")),
        "must have five fields: minute, hour, day of month, month and day of week",
    );
}

fn duration(field: &mut Schema, least_seconds: u8, most_hours: i64) {
    let shape = matches(r"\+?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)([nu\x{b5}\x{3bc}m]?s|m|h))+)");
    field.longest(MAX_DURATION_TEXT).rule(
        format!(
            "{shape} && duration(self) >= duration('{least_seconds}s') && duration(self) <= duration('{most_hours}h')"
        ),
        &format!("must be a duration such as 90s, 15m or 1h30m, from {least_seconds}s to {most_hours}h"),
    );
}

fn matches(regex: &str) -> String {
    format!("self.matches(r'^{regex}$')")
}

trait Edit {
    /// The schema of a field, by its dotted path.
    fn at(&mut self, path: &str) -> &mut Self;
    /// Limits a list's length, and gives the schema of its items.
    fn each_of(&mut self, most: usize) -> &mut Self;
    /// Makes a list need an entry.
    fn filled(&mut self) -> &mut Self;
    /// Makes a field of a list's items unique, and what server-side apply merges them by.
    fn keyed_by(&mut self, field: &str) -> &mut Self;
    fn longest(&mut self, characters: usize) -> &mut Self;
    fn pattern(&mut self, whole: &str) -> &mut Self;
    fn rule(&mut self, cel: impl Into<String>, message: &str) -> &mut ValidationRule;
}

impl Edit for Schema {
    fn at(&mut self, path: &str) -> &mut Self {
        path.split('.')
            .fold(self, |schema, name| schema.properties.get_or_insert_default().entry(name.into()).or_default())
    }

    fn each_of(&mut self, most: usize) -> &mut Self {
        self.max_items = most.try_into().ok();
        match &mut self.items {
            Some(JSONSchemaPropsOrArray::Schema(item)) => item,
            _ => unreachable!("the schema of a list is generated with that of its items"),
        }
    }

    fn filled(&mut self) -> &mut Self {
        self.min_items = Some(1);
        self
    }

    fn keyed_by(&mut self, field: &str) -> &mut Self {
        self.x_kubernetes_list_type = Some("map".into());
        self.x_kubernetes_list_map_keys = Some(vec![field.into()]);
        self
    }

    fn longest(&mut self, characters: usize) -> &mut Self {
        self.max_length = characters.try_into().ok();
        self
    }

    fn pattern(&mut self, whole: &str) -> &mut Self {
        self.pattern = Some(format!("^{whole}$"));
        self
    }

    fn rule(&mut self, cel: impl Into<String>, message: &str) -> &mut ValidationRule {
        let rule = ValidationRule { rule: cel.into(), message: Some(message.into()), ..ValidationRule::default() };
        self.x_kubernetes_validations.get_or_insert_default().push_mut(rule)
    }
}
