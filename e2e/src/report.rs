//! The end of a test: what a reader needs in order to see why it failed, and its Nodes' removal.

use std::{fmt::Write, time::Duration};

use crate::{Kubeconfig, Objects, Test, audit::Audit, kind, process::tail, stand_in::OWNER};

/// The most objects of a kind, log lines or requests that are shown.
const OBJECTS: usize = 8;
const LINES: usize = 40;

pub(crate) fn close(test: &mut Test, failed: bool) {
    let sites = std::mem::take(test.sites.get_mut());
    let (namespace, capi, management) = (test.namespace.as_str(), test.capi, &test.server.admin);
    let mut report = String::new();
    if failed {
        for log in test.logs.lock().iter() {
            let name = log.file_name().unwrap_or_default().display();
            let _ = writeln!(report, "--- {name}\n{}", tail(log, LINES));
        }
        for audit in test.audit.iter().chain(sites.iter().filter_map(|site| site.audit.as_ref())) {
            requests(&mut report, audit);
        }
    }
    let work = async {
        if failed {
            let client = management.client().await;
            let ours = [kind::SCHEDULED_MACHINE, kind::WORKLOAD_CLUSTER, kind::HOST, kind::PLACEMENT, capi.machine()];
            for kind in ours.into_iter().chain(capi.providers()) {
                objects(&mut report, kind.plural, &Objects::within(&client, kind, namespace)).await;
            }
        }
        for site in &sites {
            close_site(&mut report, &site.server.admin, namespace, failed).await;
        }
    };
    // The test's own runtime is busy dropping it, and its clients with it.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("start a runtime");
            let _ = runtime.block_on(async { tokio::time::timeout(Duration::from_secs(20), work).await });
        });
    });
    eprint!("{report}");
}

async fn close_site(report: &mut String, admin: &Kubeconfig, namespace: &str, failed: bool) {
    let client = admin.client().await;
    let nodes = Objects::all(&client, kind::NODE).labelled(OWNER, namespace);
    if failed {
        objects(report, "nodes", &nodes).await;
        let pods = Objects::within(&client, kind::POD, namespace).try_list().await.unwrap_or_default();
        for pod in pods.iter().take(LINES) {
            let (name, node, deleting) = (pod.name(), pod.text("/spec/nodeName"), pod.is_deleting());
            let _ = writeln!(report, "pod {name} on {node}: {}, deleting: {deleting}", pod.phase());
        }
    }
    // Later tests' replicas would have to list and watch them.
    let _ = nodes.try_delete_all().await;
}

async fn objects(report: &mut String, title: &str, objects: &Objects) {
    let list = objects.try_list().await.unwrap_or_default();
    let _ = writeln!(report, "--- {title}: {}", list.len());
    for object in list.iter().take(OBJECTS) {
        let _ = writeln!(report, "{}", object.summary());
    }
}

fn requests(report: &mut String, audit: &Audit) {
    let notable = audit.matching(|request| request.code == 403 || (request.is_write() && request.resource != "leases"));
    let _ = writeln!(report, "--- writes and refusals: {}", notable.len());
    for request in &notable[notable.len().saturating_sub(LINES)..] {
        let _ = writeln!(report, "{request}");
    }
}
