//! The metrics, and the docs, alerts and dashboard that rest on them.

use std::{collections::BTreeSet, fs, path::Path};

use rota_e2e::{
    Cli, Cluster, Object, Test, Value, chart, eventually, install, json, kind,
    process::{Process, guarded},
    repository,
    servers::free_port,
    timetable,
    windows::{self, Stage},
};

/// Gives every metric a series: machines that are in, late, reclaimed and in error, and a Calendar that has run out.
async fn keep_busy(t: &Test) -> Cluster {
    let east = t.cluster("east").await;
    let spec = json!({"timezone": "UTC", "validUntil": "2020-12-31", "dates": [{"date": "2020-12-25"}]});
    t.objects(kind::CALENDAR).create(json!({"metadata": {"name": "holidays"}, "spec": spec})).await;
    t.machine("lost", &east).schedule(json!({"ref": {"name": "missing"}})).create().await;
    t.machine("in", &east).label("rota.dev/group", "desk").join().await;
    east.reclaim(&t.machine("taken", &east).join().await).await;
    t.wait_phase("taken", "Disabled").await;
    east
}

fn alerts() -> Vec<Value> {
    install::manifests(&chart::folder().join("files/alerts.yaml"))[0].items("/groups/0/rules").to_vec()
}

/// The first cell of each table row that begins with `prefix` in backticks, and the rest of the row.
fn documented(prefix: &str) -> Vec<(String, String)> {
    let page = fs::read_to_string(repository().join("docs/monitoring.md")).expect("read the page");
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    rows.filter(|(name, _)| name.starts_with(prefix)).map(|(name, rest)| (name.into(), rest.into())).collect()
}

#[tokio::test]
async fn the_docs_list_just_the_metrics_that_are_served_with_their_types_and_labels_needs_servers() {
    let t = Stage::take().await;
    install::grant(&t.client, "placements.yaml", &t.namespace, &t.namespace).await;
    let replica = t.replica_with().args(&["--placements", "--change-windows"]).start().await;
    t.windows().create(t.parking("parked", windows::closed())).await;
    let (placements, rules) = (t.objects(kind::PLACEMENT), json!([{"type": "all-clusters"}]));
    placements.create(json!({"metadata": {"name": "web"}, "spec": {"rules": rules}})).await;
    keep_busy(&t).await;
    placements.wait("web", "to be Ready", |it| it.holds("Ready")).await;
    t.windows().wait("parked", "to be seen", Object::is_observed).await;

    let text = replica.metrics().await.0;
    let mut served = BTreeSet::new();
    for (name, kind) in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')) {
        let name = format!(
            "{name}{}",
            [("counter", "_total"), ("info", "_info")].iter().find(|it| it.0 == kind).map_or("", |it| it.1)
        );
        let series = text.lines().find_map(|line| line.strip_prefix(&name)?.strip_prefix('{')?.split_once('}'));
        let labels = series.into_iter().flat_map(|(labels, _)| labels.split(',')).filter_map(|it| it.split_once('='));
        let labels: Vec<_> = labels.map(|(label, _)| format!("`{label}`")).collect();
        // The Prometheus Operator gives every target these, and renames a metric's own.
        let taken = ["`namespace`", "`pod`", "`service`", "`container`", "`endpoint`", "`job`", "`instance`"];
        assert!(!labels.iter().any(|label| taken.contains(&label.as_str())), "{name} has the labels {labels:?}");
        served.insert((name, kind.to_owned(), labels.join(", ")));
    }
    let listed = documented("rota_").into_iter().map(|(name, rest)| {
        let cell = |index| rest.split('|').nth(index).expect("a cell").trim().to_owned();
        (name, cell(0), cell(1))
    });
    let listed: BTreeSet<_> = listed.collect();
    let differences: Vec<_> = served.symmetric_difference(&listed).collect();
    assert!(differences.is_empty(), "docs/monitoring.md and /metrics differ in {differences:#?}");
}

#[test]
fn the_docs_list_every_alert() {
    let listed: Vec<_> = documented("Rota").into_iter().map(|(name, _)| Value::from(name)).collect();
    assert_eq!(listed, alerts().iter().map(|rule| rule["alert"].clone()).collect::<Vec<_>>());
}

#[tokio::test]
async fn alerts_fire_on_trouble_and_not_on_a_failover_needs_prometheus() {
    let cases = repository().join("e2e/tests/fleet/alerts.yaml");
    Cli::new(Path::new("promtool"), &["test", "rules"]).arg(cases).ok().await;
}

/// Every query of the dashboard, with all of each variable's values chosen, and each side of each alert's comparisons.
fn queries() -> Vec<String> {
    let dashboard = fs::read_to_string(chart::folder().join("files/dashboard.json")).expect("read the dashboard");
    let variables = ["$namespace", "$cluster", "$group"].into_iter().fold(dashboard, |text, it| text.replace(it, ".*"));
    let ranges = ["$__range", "$__rate_interval"].into_iter().fold(variables, |text, it| text.replace(it, "5m"));
    let dashboard: Value = serde_json::from_str(&ranges).expect("the dashboard is JSON");
    let list = |value: &Value| value.as_array().cloned().expect("a list");
    let text = |value: &Value| value.as_str().expect("a query").to_owned();

    let panels = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).into_iter().filter_map(|variable| {
        let query = text(&variable["query"]);
        let (metric, label) = query.strip_prefix("label_values(")?.strip_suffix(')')?.split_once(", ")?;
        Some(format!("{metric}{{{label}!=''}}"))
    });
    // With `bool`, a comparison keeps the series that it would drop, so an alert that is silent for a typo shows.
    let alerts = alerts().into_iter().flat_map(|rule| {
        let query = text(&rule["expr"]).replace("absent(", "(");
        let query =
            [" > ", " < ", " == "].into_iter().fold(query, |query, it| query.replace(it, &format!("{it}bool ")));
        query.split(" or ").map(str::to_owned).collect::<Vec<_>>()
    });
    panels.map(|target| text(&target["expr"]).replace(" or vector(0)", "")).chain(variables).chain(alerts).collect()
}

#[tokio::test]
async fn every_query_finds_data_in_a_prometheus_that_scrapes_a_replica_needs_prometheus() {
    let t = Test::start().await;
    let replica = t.replica().await;
    let east = keep_busy(&t).await;
    let (address, config) = (format!("127.0.0.1:{}", free_port()), t.folder.join("prometheus.yaml"));
    let target = json!({"targets": [replica.address().await], "labels": {"namespace": t.namespace}});
    let job = json!({"job_name": "rota", "scrape_interval": "1s", "static_configs": [target]});
    fs::write(&config, json!({"scrape_configs": [job]}).to_string()).expect("write the configuration");
    let mut command = guarded("prometheus");
    command.arg("--config.file").arg(config).arg("--storage.tsdb.path").arg(t.folder.join("data"));
    let _prometheus = Process::spawn(command.args(["--web.listen-address", &address]), &t.new_log("prometheus"));

    let url = format!("http://{address}").parse().expect("an address");
    let client = kube::Client::try_from(kube::Config::new(url)).expect("a client");
    let numbers = async |query: &str| {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let request = http::Request::get(format!("/api/v1/query?query={escaped}")).body(Vec::new()).ok()?;
        let reply: Value = client.request(request).await.ok()?;
        let numbers = reply["data"]["result"].as_array()?.iter().filter_map(|it| it["value"][1].as_str()?.parse().ok());
        Some(numbers.collect::<Vec<f64>>()).filter(|numbers| numbers.iter().any(|number| number.is_finite()))
    };
    // Lateness is a rate, so the join has to come after a scrape.
    eventually("the first scrape", async || numbers("up == 1").await).await;
    t.machine("timed", &east).schedule(timetable::opening_at(timetable::in_seconds(2))).join().await;

    for query in queries() {
        let found = eventually(&format!("data for {query}"), async || numbers(&query).await).await;
        assert!(found.iter().all(|number| number.is_finite()), "{query} gives {found:?}");
    }
}
