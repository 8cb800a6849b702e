//! ChangeWindows: a freeze at its boundary, a thousand Deployments parked, and the rest while they are.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use rota_e2e::{
    Objects, Value,
    audit::Verb,
    install, json,
    timetable::in_seconds,
    windows::{BINDING, Caller, POLICY, Stage, closed, closing_at, deployment, open, sizes},
};

use crate::figure::{self, Timings};

const BOUNDARIES: usize = 8;
const DEPLOYMENTS: usize = 1000;
const ROUNDS: usize = 3;
/// As many as rota sends.
const AT_ONCE: usize = 16;
const SPAN: Duration = Duration::from_secs(60);

pub(crate) async fn run() {
    let t = Stage::take().await;
    let apps = t.add_parker(&t.client).await;
    let _replica = t.manager().start().await;
    apps.create(deployment("app-0", 2)).await;
    freeze(&t).await;
    let create = async |number| drop(apps.create(deployment(&format!("app-{number}"), 2)).await);
    stream::iter(1..DEPLOYMENTS).for_each_concurrent(AT_ONCE, create).await;
    park(&t, &apps).await;
}

fn rule(when: &str) -> Value {
    json!([{"name": "freeze", "targets": ["deployments"], "operations": ["UPDATE"], "when": when, "message": "frozen"}])
}

async fn freeze(t: &Stage) {
    let method =
        "from the boundary to the first refused dry run, tried every 20 ms; the baseline binds the same policy";
    figure::heading("A freeze", method);
    let mut window = t.parking("freeze", open());
    (window["spec"]["actions"], window["spec"]["admission"]) = (Value::Null, rule("Inactive"));
    t.windows().create(window).await;
    t.settled("freeze", "Open").await;
    let (alice, edit) = (Caller::new(&t.server, "alice", &[]).await, json!({"spec": {"paused": true}}));
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/app-0", t.dev.namespace);
    let refused = async || {
        while alice.patches(&path, &edit).await.denial.is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Timestamp::now()
    };
    let until = async |time: Timestamp| {
        tokio::time::sleep(time.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
    };
    let (bindings, policy) =
        (Objects::all(&t.client, BINDING), Objects::all(&t.client, POLICY).names().await.remove(0));
    let (mut ours, mut bare) = (Timings::default(), Timings::default());
    for _ in 0..BOUNDARIES {
        let start = in_seconds(0);
        until(start).await;
        bindings
            .create(
                json!({"metadata": {"name": "bare"}, "spec": {"policyName": policy, "validationActions": ["Deny"]}}),
            )
            .await;
        bare.add(start, refused().await);
        bindings.delete("bare").await;
        alice.wait_denied(&path, &edit, false).await;

        let boundary = in_seconds(2);
        t.set_schedules("freeze", closing_at(boundary)).await;
        until(boundary).await;
        ours.add(boundary, refused().await);
        t.set_schedules("freeze", open()).await;
        alice.wait_denied(&path, &edit, false).await;
    }
    ours.print("in force after its boundary", Some(Duration::from_secs(2)));
    ours.print_against("a bare client's binding", &bare);
    t.windows().delete("freeze").await;
}

/// Lists the Deployments, reads each scale, and then applies a size to each.
async fn scale_all(apps: &Api<DynamicObject>, replicas: u32) {
    let (mut names, mut params) = (Vec::new(), ListParams::default().limit(500));
    loop {
        let page = apps.list(&params).await.expect("list Deployments");
        names.extend(page.items.into_iter().filter_map(|app| app.metadata.name));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    let read = async |name: &String| drop(apps.get_scale(name).await.expect("read a scale"));
    stream::iter(&names).for_each_concurrent(AT_ONCE, read).await;
    let write = async |name: &String| {
        let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": name}, "spec": {"replicas": replicas}});
        apps.patch_scale(name, &PatchParams::apply("bare").force(), &Patch::Apply(scale)).await.expect("apply a scale");
    };
    stream::iter(&names).for_each_concurrent(AT_ONCE, write).await;
}

async fn park(t: &Stage, apps: &Objects) {
    let method = format!(
        "{DEPLOYMENTS} Deployments, from the edit that opens or closes the window until its status says done; \
        the baseline makes the same reads and writes as the same account, {AT_ONCE} at a time"
    );
    figure::heading("Parking", &method);
    let parker = install::service_account(&t.client, &t.server.admin, &t.dev.namespace, "parker").await.client().await;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", "Deployment"));
    let parker = Api::namespaced_with(parker, &t.dev.namespace, &resource);
    let mut window = t.parking("park", closed());
    window["spec"]["admission"] = rule("Active");
    t.windows().create(window).await;
    t.settled("park", "Closed").await;
    let switch = async |timings: &mut Timings, schedules, reason, size| {
        let start = Timestamp::now();
        t.set_schedules("park", schedules).await;
        t.settled("park", reason).await;
        timings.add(start, Timestamp::now());
        assert_eq!(sizes(apps).await, [size; DEPLOYMENTS]);
    };
    let [mut parked, mut restored, mut bare] = std::array::from_fn(|_| Timings::default());
    for _ in 0..ROUNDS {
        switch(&mut parked, open(), "Open", 0).await;
        switch(&mut restored, closed(), "Closed", 2).await;
        for replicas in [0, 2] {
            let start = Timestamp::now();
            scale_all(&parker, replicas).await;
            bare.add(start, Timestamp::now());
        }
    }
    parked.print("parked", None);
    restored.print("restored", None);
    bare.print("a bare client", None);
    let ratio = parked.median().div_duration_f64(bare.median());
    figure::value("parked, to the bare client", &format!("{ratio:.2}"), Some(("1.5", ratio <= 1.5)));

    switch(&mut parked, open(), "Open", 0).await;
    let start = Timestamp::now();
    tokio::time::sleep(SPAN).await;
    let asked = t.audit().matching(|it| it.received > start && it.verb != Verb::Watch && it.resource != "leases").len();
    figure::value("requests at rest, but Leases and watches", &format!("{asked} a minute"), Some(("none", asked == 0)));
}
