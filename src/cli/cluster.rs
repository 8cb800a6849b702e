//! `rota cluster add`

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    ResourceExt,
    api::{ObjectMeta, PostParams},
    config::Kubeconfig,
};
use serde_json::json;

use super::{
    connect::{self, Connect},
    input, output,
    server::{FIELD_MANAGER, Server},
};
use crate::{
    api::{ObjectKey, names, syntax::no_longer_than},
    fleet::{self, Connection, RequestCounts, kubeconfig, rights},
};

/// Work with workload clusters
#[derive(clap::Subcommand)]
pub(super) enum Command {
    Add(Args),
}

/// Check a workload cluster's kubeconfig and store it for rota
#[derive(clap::Args)]
#[command(
    after_help = "Only the one context is stored, with the contents of any files that it names.\n\nExamples:\n  \
    rota cluster add batch --from batch.kubeconfig\n  \
    rota cluster add batch --from ~/.kube/config --from-context rota@batch --replace"
)]
pub(super) struct Args {
    /// The cluster's name, as ScheduledMachines give it in clusterName
    #[arg(value_parser = |text: &str| no_longer_than(text, 63).and_then(connect::name))]
    name: String,
    /// The workload cluster's kubeconfig, or - for standard input
    #[arg(long, value_name = "FILE")]
    from: PathBuf,
    /// The context in that file [default: its current one]
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
    /// Credential plugins that the manager allows. The check runs the plugin here
    #[arg(long, value_name = "COMMAND", value_delimiter = ',')]
    allow_exec: Vec<String>,
    /// Replace the kubeconfig of a cluster that was added before
    #[arg(long)]
    replace: bool,
    /// Do not contact the workload cluster, for when only the manager can reach it
    #[arg(long)]
    skip_check: bool,
    /// Check everything, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connect: Connect,
}

pub(super) fn run(Command::Add(args): &Command) -> anyhow::Result<()> {
    let (config, stored) = read(args).with_context(|| input::name(&args.from))?;
    args.connect.run(async |server| {
        let address = config.cluster_url.to_string();
        let seen =
            if args.skip_check { "not checked".to_owned() } else { check(&config).await.context(address.clone())? };
        let key = ObjectKey::new(&server.namespace, &format!("{}-kubeconfig", args.name));
        let done = store(server, &key, stored, args).await?;
        let dry = if args.dry_run { " (dry run)" } else { "" };
        output::print(
            output::inert(format_args!("cluster {} at {address}, {seen}: Secret {key} {done}{dry}", args.name)) + "\n",
        )
    })
}

/// The settings that the manager will have, and a kubeconfig that holds those and nothing else.
fn read(args: &Args) -> anyhow::Result<(kube::Config, Vec<u8>)> {
    let text = input::text(&args.from)?;
    let mut file = Kubeconfig::from_yaml(&text).map_err(|_| kubeconfig::KubeconfigError::Unreadable)?;
    if let Some(wanted) = &args.from_context {
        let known: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
        ensure!(known.contains(&wanted.as_str()), "it has no context {wanted:?}, only {known:?}");
        file.current_context = Some(wanted.clone());
    }
    let (cluster, user) = kubeconfig::current(&file)?;
    let (mut cluster, mut user) = (cluster.clone(), user.clone());

    let folder = args.from.parent().unwrap_or(Path::new(""));
    let contents = |path: &mut Option<String>| {
        let path = path.take().filter(|path| !path.is_empty()).map(|path| folder.join(path));
        path.map(|path| fs::read(&path).with_context(|| format!("cannot read {}", path.display()))).transpose()
    };
    if let Some(pem) = contents(&mut cluster.certificate_authority)? {
        cluster.certificate_authority_data.get_or_insert(BASE64_STANDARD.encode(pem));
    }
    if let Some(pem) = contents(&mut user.client_certificate)? {
        user.client_certificate_data.get_or_insert(BASE64_STANDARD.encode(pem));
    }
    if let Some(pem) = contents(&mut user.client_key)? {
        user.client_key_data.get_or_insert(BASE64_STANDARD.encode(pem).into());
    }
    if let Some(token) = contents(&mut user.token_file)? {
        user.token = Some(String::from_utf8_lossy(&token).trim().into());
    }
    (cluster.extensions, user.extensions) = (None, None);

    let name = &args.name;
    let stored = output::yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }))?;
    Ok((kubeconfig::settings(&kubeconfig::parse(stored.as_bytes())?, &args.allow_exec)?, stored.into_bytes()))
}

/// Connects as the manager would, and says what answered.
async fn check(config: &kube::Config) -> anyhow::Result<String> {
    let client = Connection::new(config, fleet::Server::Workload, RequestCounts::default())?.reader();
    let unanswered = |error: fleet::RequestError| anyhow!("{error}; --skip-check stores the kubeconfig untried");
    let missing = rights::missing(&client, rights::WORKLOAD, "").await.map_err(unanswered)?;
    ensure!(missing.is_empty(), "the kubeconfig's user may not {}", missing.join(", "));
    let version = client.apiserver_version().await.map_err(|error| unanswered(error.into()))?;
    Ok(format!("Kubernetes {}", version.git_version))
}

async fn store(server: &Server, key: &ObjectKey, kubeconfig: Vec<u8>, args: &Args) -> anyhow::Result<&'static str> {
    let api = server.api::<Secret>(Some(&key.namespace));
    let params = PostParams { dry_run: args.dry_run, field_manager: Some(FIELD_MANAGER.into()) };
    let before = server.get::<Secret>(key).await?;
    let mut secret = before.clone().unwrap_or_else(|| Secret {
        metadata: ObjectMeta { name: Some(key.name.to_string()), ..ObjectMeta::default() },
        ..Secret::default()
    });
    secret.labels_mut().insert(names::MULTICLUSTER_KUBECONFIG.into(), "true".into());
    secret.data.get_or_insert_default().insert(kubeconfig::USUAL_KEYS[0].into(), ByteString(kubeconfig));
    let written = match before {
        None => api.create(&params, &secret).await.map(|_| "created"),
        Some(before) if before == secret => Ok("unchanged"),
        Some(before) => {
            // Cluster API itself connects through that Secret, and needs far more rights than rota does.
            let foreign =
                before.type_.as_deref() == Some("cluster.x-k8s.io/secret") || !before.owner_references().is_empty();
            ensure!(!foreign, "the Secret {key} belongs to another controller, and rota can use it as it is");
            ensure!(args.replace, "the Secret {key} exists already; --replace overwrites its kubeconfig");
            api.replace(&key.name, &params, &secret).await.map(|_| "replaced")
        }
    };
    written.map_err(|error| server.explain(error))
}
