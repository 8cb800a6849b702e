//! The way into one API server, as one user.

use std::path::Path;

use k8s_openapi::ByteString;
use kube::{Client, Config, config::KubeConfigOptions};
use serde_json::{Value, json};

/// A kubeconfig with one cluster and one user, and all its files inline.
#[derive(Clone, Debug)]
pub struct Kubeconfig(pub Value);

impl Kubeconfig {
    pub(crate) fn new(url: &str, authority: Vec<u8>, token: &str) -> Self {
        Self(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "clusters": [
                {"name": "local", "cluster": {"server": url, "certificate-authority-data": ByteString(authority)}}
            ],
            "users": [{"name": "local", "user": {"token": token}}],
        }))
    }

    pub(crate) fn read(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let config = Self(serde_saphyr::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display())));
        let single = |list: &str| config.0[list].as_array().is_some_and(|list| list.len() == 1);
        assert!(
            single("clusters") && single("users"),
            "{} must hold one cluster and one user; `kubectl config view --minify --flatten` prints such a file",
            path.display()
        );
        config
    }

    pub fn url(&self) -> &str {
        self.0["clusters"][0]["cluster"]["server"].as_str().expect("a kubeconfig names a server")
    }

    /// The same user, by way of another address, such as a proxy's.
    pub fn with_url(mut self, url: &str) -> Self {
        self.0["clusters"][0]["cluster"]["server"] = url.into();
        self
    }

    pub fn with_token(mut self, token: &str) -> Self {
        self.0["users"][0]["user"] = json!({"token": token});
        self
    }

    pub fn with_namespace(mut self, namespace: &str) -> Self {
        self.0["contexts"][0]["context"]["namespace"] = namespace.into();
        self
    }

    pub fn yaml(&self) -> String {
        serde_saphyr::to_string(&self.0).expect("write a kubeconfig")
    }

    pub fn write(&self, path: &Path) {
        std::fs::write(path, self.yaml()).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }

    /// A client that never retries by itself. It belongs to the runtime that it is made on.
    pub async fn client(&self) -> Client {
        let file = serde_json::from_value(self.0.clone()).expect("read a kubeconfig");
        let options = KubeConfigOptions::default();
        let mut config = Config::from_custom_kubeconfig(file, &options).await.expect("load a kubeconfig");
        config.proxy_url = None;
        config.default_retry = false;
        config.disable_compression = true;
        config.try_into().expect("build a client")
    }
}
