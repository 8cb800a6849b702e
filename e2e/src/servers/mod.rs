//! etcd, kube-apiserver and kube-controller-manager as local processes on loopback.

mod etcd;

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    Kubeconfig, eventually_within,
    process::{Process, guarded, scratch},
    repository,
};

/// A busy machine starts a server many times slower than an idle one.
const START_LIMIT: Duration = Duration::from_secs(120);

/// Records what service accounts do, and so all that rota does and nothing that tests or the stand-in do.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
- {level: Request, userGroups: ['system:serviceaccounts'], verbs: [create, update, patch, delete]}
- {level: Metadata, userGroups: ['system:serviceaccounts']}
- {level: None}
";

/// Each API group costs time at start-up. These are the ones that neither rota nor its chart has a use for.
const UNUSED_APIS: &str = "certificates.k8s.io/v1=false,node.k8s.io/v1=false";
const UNUSED_ADMISSION: &str = "RuntimeClass,CertificateApproval,CertificateSigning,CertificateSubjectRestriction";

/// Where a server binary or kubectl is: in `KUBEBUILDER_ASSETS`, or where `make tools` puts it.
pub fn binary(name: &str) -> PathBuf {
    let given = std::env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty());
    given.map_or_else(|| repository().join(".tools/kubernetes/bin"), PathBuf::from).join(name)
}

fn required(name: &str) -> PathBuf {
    let path = binary(name);
    assert!(path.exists(), "{} is missing: run `make tools`, or set KUBEBUILDER_ASSETS", path.display());
    path
}

/// A loopback port below the range that outgoing connections use, so that it stays free while its server is down.
pub fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| rand::random_range(10_000..32_000)).take(1000);
    candidates.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).expect("a free port")
}

/// An API server: one that we started, or one that we were given a kubeconfig for.
pub struct Server {
    /// Its administrator.
    pub admin: Kubeconfig,
    pub audit_log: Option<PathBuf>,
    local: Option<Local>,
}

struct Local {
    folder: PathBuf,
    flags: Vec<String>,
    process: Mutex<Option<Process>>,
    controllers: Mutex<Vec<Process>>,
}

impl Server {
    pub(crate) fn given(kubeconfig: &Path, audit_log: Option<PathBuf>) -> Self {
        Self { admin: Kubeconfig::read(kubeconfig), audit_log, local: None }
    }

    /// Starts an empty API server. `extra` flags override ours.
    pub async fn start(name: &str, extra: &[&str]) -> Self {
        let folder = scratch(name);
        let (dir, port, token) = (folder.display(), free_port(), format!("{:032x}", rand::random::<u128>()));
        fs::write(folder.join("tokens"), format!("{token},admin,admin,system:masters\n")).expect("write the tokens");
        fs::write(folder.join("audit.yaml"), AUDIT_POLICY).expect("write the audit policy");
        let flags = [
            format!("--etcd-servers={}", etcd::url().await),
            format!("--etcd-prefix=/{name}-{:08x}", rand::random::<u32>()),
            "--etcd-count-metric-poll-period=0".into(),
            "--etcd-db-metric-poll-interval=0".into(),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            "--service-cluster-ip-range=10.96.0.0/24".into(),
            format!("--secure-port={port}"),
            // The server makes its own certificate there, and that key signs the tokens too.
            format!("--cert-dir={dir}"),
            format!("--service-account-key-file={dir}/apiserver.key"),
            format!("--service-account-signing-key-file={dir}/apiserver.key"),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            format!("--token-auth-file={dir}/tokens"),
            "--authorization-mode=Node,RBAC".into(),
            "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement".into(),
            format!("--disable-admission-plugins={UNUSED_ADMISSION}"),
            format!("--runtime-config={UNUSED_APIS}"),
            format!("--audit-policy-file={dir}/audit.yaml"),
            format!("--audit-log-path={dir}/audit.log"),
            "--audit-log-maxsize=100000".into(),
            "--profiling=false".into(),
        ];
        let flags = flags.into_iter().chain(extra.iter().map(ToString::to_string)).collect();
        let local = Local { folder, flags, process: Mutex::default(), controllers: Mutex::default() };
        local.spawn();
        // The key is written after the certificate.
        local.until("its certificate", async || local.folder.join("apiserver.key").exists()).await;
        let authority = fs::read(local.folder.join("apiserver.crt")).expect("read the server's certificate");
        let admin = Kubeconfig::new(&format!("https://127.0.0.1:{port}"), authority, &token);
        admin.write(&local.folder.join("kubeconfig"));
        local.until_ready(&admin).await;
        Self { admin, audit_log: Some(local.folder.join("audit.log")), local: Some(local) }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.local.is_some()
    }

    fn local(&self) -> &Local {
        self.local.as_ref().expect("this takes a server that was started here")
    }

    /// The file that holds the administrator's kubeconfig.
    pub fn kubeconfig_file(&self) -> PathBuf {
        self.local().folder.join("kubeconfig")
    }

    /// Kills the server. Its data stays.
    pub fn stop(&self) {
        self.local().process.lock().take();
    }

    /// Starts the server again, at the same address.
    pub async fn restart(&self) {
        self.stop();
        self.local().spawn();
        self.local().until_ready(&self.admin).await;
    }

    /// Runs some of kube-controller-manager's controllers. The garbage collector is slow to see CRDs installed later.
    pub fn run_controllers(&self, controllers: &[&str]) {
        let mut command = guarded(required("kube-controller-manager"));
        command.arg("--kubeconfig").arg(self.kubeconfig_file());
        command.arg(format!("--controllers={}", controllers.join(",")));
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"]);
        let process = Process::spawn(&mut command, &self.local().folder.join("controllers.log"));
        self.local().controllers.lock().push(process);
    }
}

impl Local {
    fn spawn(&self) {
        let mut command = guarded(required("kube-apiserver"));
        // Spends memory to save the processor, up to a limit that only the largest benchmark reaches.
        command.args(&self.flags).env("GOGC", "300").env("GOMEMLIMIT", "14GiB");
        *self.process.lock() = Some(Process::spawn(&mut command, &self.folder.join("server.log")));
    }

    async fn until(&self, what: &str, done: impl AsyncFn() -> bool) {
        let start = Instant::now();
        eventually_within(2 * START_LIMIT, &format!("kube-apiserver: {what}"), async || {
            let has_failed = |process: &&Process| process.status().is_some() || start.elapsed() > START_LIMIT;
            if let Some(process) = self.process.lock().as_ref().filter(has_failed) {
                panic!("kube-apiserver did not start:\n{}", process.log_tail());
            }
            done().await.then_some(())
        })
        .await;
    }

    async fn until_ready(&self, admin: &Kubeconfig) {
        let client = admin.client().await;
        let probe = || http::Request::get("/readyz").body(Vec::new()).expect("a fixed request");
        self.until("readiness", async || client.request_text(probe()).await.is_ok()).await;
    }
}
