//! Turns a tenant's kubeconfig into client settings, through an allowlist.
//!
//! Building a client from a whole kubeconfig would run its commands and read the files that it names. So the settings
//! are built from nothing, and a field that is not allowed is refused by name. No error quotes the file's contents.

use kube::config::{AuthInfo, Cluster, ExecConfig, ExecInteractiveMode, Kubeconfig};

/// Real kubeconfigs are a few kilobytes.
const LARGEST: usize = 256 << 10;

/// The Secret keys that are tried, in order, when a WorkloadCluster names none.
pub const USUAL_KEYS: [&str; 5] = ["value", "value.yaml", "kubeconfig", "admin.conf", "config"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KubeconfigError {
    #[error("the kubeconfig is larger than {} KiB", LARGEST >> 10)]
    TooLarge,
    #[error("the kubeconfig is not valid YAML in UTF-8, or not shaped like a kubeconfig")]
    Unreadable,
    #[error("the kubeconfig has no {0}")]
    Missing(&'static str),
    #[error("the kubeconfig's {0} is not valid")]
    Invalid(&'static str),
    #[error("the kubeconfig's {field} is not allowed: {advice}")]
    Forbidden { field: &'static str, advice: &'static str },
}

/// The keys to try, given the one that a WorkloadCluster names.
pub fn keys(named: Option<&str>) -> Vec<&str> {
    named.map_or_else(|| USUAL_KEYS.to_vec(), |key| vec![key])
}

pub fn parse(bytes: &[u8]) -> Result<Kubeconfig, KubeconfigError> {
    if bytes.len() > LARGEST {
        return Err(KubeconfigError::TooLarge);
    }
    // kube's own reader would look at the file system to make paths absolute.
    serde_saphyr::from_slice(bytes).map_err(|_| KubeconfigError::Unreadable)
}

/// The cluster and user of the current context, or of the only one.
pub fn current(kubeconfig: &Kubeconfig) -> Result<(&Cluster, &AuthInfo), KubeconfigError> {
    let context = match (kubeconfig.current_context.as_deref(), kubeconfig.contexts.as_slice()) {
        (None | Some(""), [only]) => Some(only),
        (name, contexts) => contexts.iter().find(|context| Some(context.name.as_str()) == name),
    };
    let context = context.and_then(|named| named.context.as_ref());
    let context = context.ok_or(KubeconfigError::Missing("current-context that names one of its contexts"))?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster);
    let user = kubeconfig.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
    Ok((
        cluster.and_then(|named| named.cluster.as_ref()).ok_or(KubeconfigError::Missing("cluster for its context"))?,
        user.and_then(|named| named.auth_info.as_ref()).ok_or(KubeconfigError::Missing("user for its context"))?,
    ))
}

/// Client settings for the current context. `allowed_exec` lists the credential plugins that the operator trusts.
pub fn settings(kubeconfig: &Kubeconfig, allowed_exec: &[String]) -> Result<kube::Config, KubeconfigError> {
    let (cluster, user) = current(kubeconfig)?;
    refuse_forbidden(cluster, user, allowed_exec)?;

    let server = cluster.server.as_deref().ok_or(KubeconfigError::Missing("server"))?;
    let server: http::Uri = server.trim().parse().map_err(|_| KubeconfigError::Invalid("server"))?;
    if server.scheme_str() != Some("https") || server.authority().is_none_or(|host| host.as_str().contains('@')) {
        return Err(KubeconfigError::Forbidden { field: "server", advice: "use an https address, with no user in it" });
    }
    if user.token.is_none() && user.exec.is_none() {
        user.client_certificate_data.as_ref().ok_or(KubeconfigError::Missing("token or client-certificate-data"))?;
        user.client_key_data.as_ref().ok_or(KubeconfigError::Missing("client-key-data"))?;
    }

    let mut config = kube::Config::new(server);
    config.root_cert = cluster.certificate_authority_data.as_deref().map(certificates).transpose()?;
    config.tls_server_name = cluster.tls_server_name.clone().filter(|name| !name.is_empty());
    config.auth_info = AuthInfo {
        token: user.token.as_ref().map(token).transpose()?,
        client_certificate_data: user.client_certificate_data.clone(),
        client_key_data: user.client_key_data.clone(),
        exec: user.exec.clone().map(|exec| ExecConfig {
            interactive_mode: Some(ExecInteractiveMode::Never),
            provide_cluster_info: false,
            ..exec
        }),
        ..AuthInfo::default()
    };
    Ok(config)
}

fn refuse_forbidden(cluster: &Cluster, user: &AuthInfo, allowed_exec: &[String]) -> Result<(), KubeconfigError> {
    const INLINE: &str = "rota reads no files; `rota cluster add` puts their contents inline";
    const CREDENTIAL: &str = "use a token or a client certificate";
    let set = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let exec = user.exec.as_ref();
    let trusted = |exec: &ExecConfig| exec.command.as_ref().is_some_and(|command| allowed_exec.contains(command));
    let rules = [
        (exec.is_some_and(|exec| !trusted(exec)), "exec", "use a token, or have the operator pass --allow-exec"),
        (exec.is_some_and(|exec| exec.env.iter().flatten().count() > 0), "exec.env", "set these on the manager"),
        (user.auth_provider.is_some(), "auth-provider", CREDENTIAL),
        (set(&user.username) || user.password.is_some(), "username and password", CREDENTIAL),
        (set(&user.token_file), "tokenFile", INLINE),
        (set(&user.client_certificate), "client-certificate", INLINE),
        (set(&user.client_key), "client-key", INLINE),
        (set(&cluster.certificate_authority), "certificate-authority", INLINE),
        (set(&user.impersonate), "as", "use that user's own credential"),
        (set(&user.impersonate_uid), "as-uid", "use that user's own credential"),
        (user.impersonate_groups.iter().flatten().count() > 0, "as-groups", "use that user's own credential"),
        (user.impersonate_user_extra.iter().flatten().count() > 0, "as-user-extra", "use that user's own credential"),
        (set(&cluster.proxy_url), "proxy-url", "rota connects to clusters directly"),
        (cluster.insecure_skip_tls_verify == Some(true), "insecure-skip-tls-verify", "give certificate-authority-data"),
    ];
    match rules.into_iter().find(|(broken, ..)| *broken) {
        Some((_, field, advice)) => Err(KubeconfigError::Forbidden { field, advice }),
        None => Ok(()),
    }
}

/// The HTTP library panics on a token that cannot be a header, such as one pasted with its line break.
fn token(token: &secrecy::SecretString) -> Result<secrecy::SecretString, KubeconfigError> {
    let token = secrecy::ExposeSecret::expose_secret(token).trim();
    http::HeaderValue::from_str(token).map(|_| token.into()).map_err(|_| KubeconfigError::Invalid("token"))
}

fn certificates(data: &str) -> Result<Vec<Vec<u8>>, KubeconfigError> {
    use base64::Engine;
    let pem = base64::prelude::BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok();
    let blocks = pem.and_then(|pem| pem::parse_many(pem).ok()).filter(|blocks| !blocks.is_empty());
    let blocks = blocks.ok_or(KubeconfigError::Invalid("certificate-authority-data"))?;
    Ok(blocks.into_iter().map(pem::Pem::into_contents).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(cluster: &str, user: &str, allowed: &[String]) -> Result<kube::Config, KubeconfigError> {
        let text = format!(
            "clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n"
        );
        settings(&parse(text.as_bytes())?, allowed)
    }

    const SERVER: &str = "server: 'https://127.0.0.1:6443'";

    #[test]
    fn each_forbidden_field_is_refused_by_name() {
        let cases = [
            ("", "exec: {command: sh}", "exec"),
            ("", "auth-provider: {name: gcp, config: {cmd-path: sh}}", "auth-provider"),
            ("", "username: a, password: b", "username and password"),
            ("", "tokenFile: /etc/passwd", "tokenFile"),
            ("", "client-certificate: /a", "client-certificate"),
            ("", "client-key: /a", "client-key"),
            ("", "token: t, as: admin", "as"),
            ("", "token: t, as-groups: [admins]", "as-groups"),
            (", certificate-authority: /a", "token: t", "certificate-authority"),
            (", proxy-url: 'http://127.0.0.1:1'", "token: t", "proxy-url"),
            (", insecure-skip-tls-verify: true", "token: t", "insecure-skip-tls-verify"),
        ];
        for (cluster, user, name) in cases {
            let error = load(&format!("{SERVER}{cluster}"), user, &[]).unwrap_err();
            assert!(matches!(error, KubeconfigError::Forbidden { field, .. } if field == name), "{name}: {error}");
        }
        let plain = load("server: 'http://127.0.0.1'", "token: t", &[]).unwrap_err();
        assert!(matches!(plain, KubeconfigError::Forbidden { field: "server", .. }));
    }

    #[test]
    fn only_the_named_command_is_allowed_and_never_with_an_environment() {
        let allowed = ["aws".to_owned()];
        assert!(load(SERVER, "exec: {command: aws, args: [eks]}", &allowed).is_ok());
        assert!(load(SERVER, "exec: {command: /tmp/aws}", &allowed).is_err());
        assert!(load(SERVER, "exec: {command: aws, env: [{name: LD_PRELOAD, value: x}]}", &allowed).is_err());
    }

    #[test]
    fn a_token_may_end_in_a_line_break_but_not_contain_one() {
        assert!(load(SERVER, r#"token: "abc\n""#, &[]).is_ok());
        assert_eq!(load(SERVER, r#"token: "a\nb""#, &[]).unwrap_err(), KubeconfigError::Invalid("token"));
    }

    #[test]
    fn a_broken_file_is_not_quoted() {
        assert_eq!(parse(b"users: [token: hunter2").unwrap_err(), KubeconfigError::Unreadable);
        assert_eq!(parse(&vec![b' '; LARGEST + 1]).unwrap_err(), KubeconfigError::TooLarge);
    }
}
