//! Three clusters, two of them with a real Node, in the network that `e2e/nodes/isolate.sh` lays out.

use std::path::Path;

use rota_e2e::{
    Capi, Objects,
    fleet::Member,
    kind,
    process::{Process, guarded},
    repository,
    servers::{Server, binary},
};
use tokio::net::{TcpListener, TcpStream};

/// Runs `command` with the variables that `config/kind/run.sh` sets for its clusters, and gives its exit code.
pub async fn run(folder: &Path, command: &[String]) -> i32 {
    let (management, first, second) =
        tokio::join!(server("management", 96), server("workload-1", 97), server("workload-2", 98));
    let _running = tokio::join!(node(&management, "manager", 1, folder), node(&first, "lent", 2, folder));

    let mut child = tokio::process::Command::from(guarded(&command[0]));
    child.args(&command[1..]).env(Member::Management(Capi::V1beta2).variable(), management.kubeconfig_file());
    for (member, server, name) in
        [(Member::Workload1, &first, "workload-1"), (Member::Workload2, &second, "workload-2")]
    {
        child.env(member.variable(), server.kubeconfig_file());
        child.env(format!("{}_INSIDE", member.variable()), format!("https://{name}.test"));
    }
    child.env("ROTA_TEST_NODE_EXEC", "env").status().await.expect("start the command").code().unwrap_or(1)
}

/// An API server whose `kubernetes` Service, 10.`network`.0.1, leads to it.
async fn server(name: &str, network: u8) -> Server {
    let range = format!("--service-cluster-ip-range=10.{network}.0.0/24");
    let all_apis = "--runtime-config=certificates.k8s.io/v1=true,node.k8s.io/v1=true";
    let server = Server::start(name, &[&range, all_apis, "--kubelet-preferred-address-types=InternalIP"]).await;
    let service = TcpListener::bind(format!("10.{network}.0.1:443")).await.expect("run this through `make e2e-pod`");
    let address = server.admin.url().trim_start_matches("https://").to_owned();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = service.accept().await {
            let Ok(mut server) = TcpStream::connect(&address).await else { continue };
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    server
}

/// Starts the controllers, the scheduler and one Node, and waits until it is Ready.
async fn node(server: &Server, name: &str, number: u8, folder: &Path) -> [Process; 3] {
    let kubeconfig = server.kubeconfig_file();
    let log = |part: &str| folder.join(format!("{name}-{part}.log"));
    let control = |program: &str| {
        let mut command = guarded(binary(program));
        command.arg("--kubeconfig").arg(&kubeconfig).args(["--leader-elect=false", "--secure-port=0"]);
        command
    };
    let mut controllers = control("kube-controller-manager");
    controllers.arg("--root-ca-file").arg(kubeconfig.with_file_name("apiserver.crt"));
    // As in config/kind: the stand-in's Nodes send no heartbeats.
    controllers.args(["--node-monitor-grace-period=1h", "--node-startup-grace-period=1h"]);
    controllers.arg("--flex-volume-plugin-dir=/run/volume-plugins");
    let mut kubelet = guarded("unshare");
    kubelet.arg("--mount").arg(repository().join("e2e/nodes/node.sh"));
    kubelet.args([name, &number.to_string()]).arg(&kubeconfig).arg(folder);
    let processes = [
        Process::spawn(&mut controllers, &log("controllers")),
        Process::spawn(&mut control("kube-scheduler"), &log("scheduler")),
        Process::spawn(&mut kubelet, &log("kubelet")),
    ];

    let nodes = Objects::all(&server.admin.client().await, kind::NODE);
    tokio::select! {
        _ = nodes.wait(name, "to be Ready", |node| node.holds("Ready")) => {}
        status = processes[2].exit() => panic!("the kubelet ended with {status}:\n{}", processes[2].log_tail()),
    }
    processes
}
