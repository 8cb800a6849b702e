//! `rota run` as a real process, under its own service account.

use std::{ops::Deref, process::ExitStatus};

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    Signal, Test,
    cli::rota_binary,
    eventually,
    install::{self, Reach},
    process::{Process, guarded},
};

pub struct ReplicaBuilder<'a> {
    test: &'a Test,
    name: String,
    shards: u16,
    /// Empty for all.
    namespaces: Vec<String>,
    rights_everywhere: bool,
    first_install: bool,
    url: Option<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl<'a> ReplicaBuilder<'a> {
    pub(crate) fn new(test: &'a Test, name: String) -> Self {
        let namespaces = vec![test.namespace.clone()];
        Self {
            test,
            name,
            shards: 2,
            namespaces,
            rights_everywhere: false,
            first_install: false,
            url: None,
            args: Vec::new(),
            env: Vec::new(),
        }
    }

    /// Its `--replica`, and its user in the audit log. The default is r1, r2 and so on.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// The default is 2, since each shard costs a Lease and watches.
    pub fn shards(self, shards: u16) -> Self {
        Self { shards, ..self }
    }

    /// Watches these namespaces in place of the test's. None means all, which takes a private server.
    pub fn watching(self, namespaces: &[&str]) -> Self {
        assert!(!namespaces.is_empty() || self.test.is_private(), "it would take over the other tests' machines");
        Self { namespaces: namespaces.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Binds its role across the cluster, and not in each namespace that it watches.
    pub fn with_rights_everywhere(self) -> Self {
        Self { rights_everywhere: true, ..self }
    }

    /// Starts with no Leases, and so waits out a Lease period. Otherwise it finds those of a clean stop.
    pub fn first_install(self) -> Self {
        Self { first_install: true, ..self }
    }

    /// Reaches the management server at this address, such as a proxy's.
    pub fn via(self, url: &str) -> Self {
        Self { url: Some(url.to_owned()), ..self }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.env.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Starts the process and waits until it is ready.
    pub async fn start(self) -> Replica {
        let replica = self.spawn().await;
        replica.ready().await;
        replica
    }

    /// Starts the process and returns at once.
    pub async fn spawn(self) -> Replica {
        let Self { test, name, namespaces, .. } = &self;
        let (client, home) = (&test.client, &test.namespace);
        if namespaces.is_empty() || self.rights_everywhere {
            install::bind_manager(client, home, Reach::Cluster).await;
        }
        for namespace in namespaces.iter().filter(|&namespace| namespace != home) {
            install::bind_manager(client, home, Reach::Namespace(namespace)).await;
        }
        let mut kubeconfig = install::service_account(client, &test.server.admin, home, name).await;
        if let Some(url) = &self.url {
            kubeconfig = kubeconfig.with_url(url);
        }
        let first = test.logs.lock().is_empty();
        let log = test.new_log(name);
        if first && !self.first_install {
            test.free_shards(self.shards).await;
        }
        let file = log.with_extension("kubeconfig");
        kubeconfig.write(&file);

        let mut command = guarded(rota_binary());
        command.arg("run").arg("--kubeconfig").arg(file).args(["--namespace", home, "--replica", name]);
        command.args(["--listen", "127.0.0.1:0", "--log-format", "json", "--shards", &self.shards.to_string()]);
        if !namespaces.is_empty() {
            command.args(["--watch-namespaces", &namespaces.join(",")]);
        }
        command.args(&self.args).envs(self.env);
        Replica { process: Process::spawn(&mut command, &log), name: self.name }
    }
}

/// A running manager. Dropping it kills it. [`Process`] gives `signal`, `exit` and `log`.
pub struct Replica {
    pub name: String,
    process: Process,
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Replica {
    /// Its log so far, a JSON object per record.
    pub fn records(&self) -> Vec<Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn assert_running(&self) {
        if let Some(status) = self.status() {
            panic!("replica {} ended with {status}:\n{}", self.name, self.log_tail());
        }
    }

    /// Where it serves its probes and metrics.
    pub async fn address(&self) -> String {
        eventually(&format!("replica {} to listen", self.name), async || {
            self.assert_running();
            let listening = self.records().into_iter().find(|record| record["message"] == "listening")?;
            listening["address"].as_str().map(str::to_owned)
        })
        .await
    }

    /// The status code and body at a path such as `/healthz`.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let address = self.address().await;
        let mut reply = String::new();
        let exchange = async {
            let mut stream = TcpStream::connect(address).await?;
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
            stream.read_to_string(&mut reply).await
        };
        if let Err(error) = exchange.await {
            panic!("cannot get {path} from replica {}: {error}\n{}", self.name, self.log_tail());
        }
        let (head, body) = reply.split_once("\r\n\r\n").expect("an HTTP reply");
        (head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("a status code"), body.to_owned())
    }

    pub async fn ready(&self) {
        let ready = async || (self.get("/readyz").await.0 == 200).then_some(());
        eventually(&format!("replica {} to be ready", self.name), ready).await;
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").await.1)
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> ExitStatus {
        self.signal(Signal::Term);
        self.exit().await
    }

    /// Sends SIGKILL and waits for the end.
    pub async fn kill(&self) {
        self.signal(Signal::Kill);
        self.exit().await;
    }
}

/// One scrape.
#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series with this name and at least these labels, if there are any.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let samples = self.0.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        let wanted = samples.filter(|(series, _)| {
            (series.is_empty() || series.starts_with('{'))
                && labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
        });
        wanted.map(|(_, value)| value.parse::<f64>().expect("a sample is a number")).reduce(|sum, value| sum + value)
    }
}
