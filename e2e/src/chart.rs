//! The chart, by way of the helm that `make tools` installs.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Cli, Object, Test, install::parse, object::merge, process::scratch, repository};

pub fn folder() -> PathBuf {
    repository().join("charts/rota")
}

/// A helm command that reads none of the user's settings.
pub fn helm(args: &[&str]) -> Cli {
    let program = std::env::var_os("ROTA_TEST_HELM");
    let program = program.map_or_else(|| repository().join(".tools/helm/bin/helm"), PathBuf::from);
    assert!(program.exists(), "{} is missing: run `make tools`", program.display());
    let home = scratch("helm");
    let folders = ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"];
    folders.into_iter().fold(Cli::new(&program, args), |cli, variable| cli.env(variable, &home))
}

/// Adds a chart and its values to a command. The image is `rota` unless the values say otherwise.
pub fn with_values(cli: Cli, chart: &Path, values: &Value) -> Cli {
    let mut all = json!({"image": {"repository": "rota"}});
    merge(&mut all, values);
    cli.arg(chart).arg("--values=-").stdin(all.to_string())
}

pub fn template(release: &str, values: &Value) -> Cli {
    with_values(helm(&["template", release, "--namespace=rota-system", "--kube-version=1.34.0"]), &folder(), values)
}

/// The objects of the release `rota` in `rota-system`.
pub async fn render(values: &Value) -> Vec<Object> {
    parse(&template("rota", values).ok().await).expect("the chart renders YAML")
}

impl Test {
    /// A helm command, as the management cluster's administrator, about a release in `rota-system`.
    pub fn helm(&self, args: &[&str]) -> Cli {
        helm(args).arg("--namespace=rota-system").env("KUBECONFIG", self.kubeconfig_file())
    }

    /// Applies `config/default`'s namespace, which admits only pods of the restricted profile.
    pub async fn restricted_namespace(&self) {
        self.kubectl(&["apply", "--filename"]).arg(repository().join("config/default/namespace.yaml")).ok().await;
    }
}
