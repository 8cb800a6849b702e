//! The one etcd that all our API servers share, each under a prefix.

use tokio::{net::TcpStream, sync::OnceCell};

use super::{START_LIMIT, free_port, required};
use crate::{
    eventually_within,
    process::{Process, guarded, scratch},
};

/// Its address. The first call starts it.
pub(super) async fn url() -> &'static str {
    static ETCD: OnceCell<(String, Process)> = OnceCell::const_new();
    &ETCD.get_or_init(start).await.0
}

async fn start() -> (String, Process) {
    let folder = scratch("etcd");
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("http://{address}");
    let mut command = guarded(required("etcd"));
    command.arg("--data-dir").arg(folder.join("data"));
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    command.args(["--listen-peer-urls=http://127.0.0.1:0", "--quota-backend-bytes=8000000000"]);
    let process = Process::spawn(&mut command, &folder.join("etcd.log"));
    eventually_within(START_LIMIT, "etcd to listen", async || {
        assert!(process.status().is_none(), "etcd ended:\n{}", process.log_tail());
        TcpStream::connect(&address).await.ok()
    })
    .await;
    (url, process)
}
