//! What `cluster add` refuses before it contacts anything.

use crate::{rota, scratch};

fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n\
         clusters: [{{name: c, cluster: {{server: 'https://batch.invalid', {cluster}}}}}]\n"
    )
}

const ADD: &str = "cluster add batch --from -";

#[test]
fn what_the_manager_would_refuse_is_refused_by_name_and_never_run() {
    let witness = scratch("exec").join("ran");
    let exec = format!("exec: {{command: touch, args: ['{}']}}", witness.display());
    rota(ADD, kubeconfig("", &exec)).fails_with("exec is not allowed");
    assert!(!witness.exists());
    rota(ADD, kubeconfig("insecure-skip-tls-verify: true", "token: t")).fails_with("insecure-skip-tls-verify");
    rota(ADD, kubeconfig("certificate-authority: lost.crt", "token: t")).fails_with("cannot read lost.crt");
    rota(&format!("{ADD} --from-context y"), kubeconfig("", "token: t")).fails_with("no context \"y\", only [\"x\"]");
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let broken = kubeconfig("", "token: [hunter2");
    for output in [rota(ADD, &broken), rota("status --kubeconfig /dev/stdin", &broken)] {
        output.fails_with("kubeconfig");
        assert!(!output.err.contains("hunter2"), "{}", output.err);
    }
}
