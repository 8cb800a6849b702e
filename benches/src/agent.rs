//! The node agent among many processes: how soon it asks for the machine, and what it costs meanwhile.

use std::{
    fs,
    io::Write,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rota_e2e::{
    Kubeconfig, Objects, Test, agent, eventually, json,
    process::{Process, guarded},
};
use tokio::time::sleep;

use crate::figure::{self, Timings};

const PROCESSES: usize = 1000;
const STARTS: u64 = 100;
const EXECS: u64 = 10;
/// Long enough for the agent's slowest round.
const REST: Duration = Duration::from_secs(32);
/// By this age, the agent no longer looks at a process at every tick.
const OLD: Duration = Duration::from_millis(1500);
const REQUESTED: &str = "5spot.finos.org/reclaim-requested";

pub(crate) async fn run() {
    let method = format!("among {PROCESSES} more idle processes, without root; until a watch shows the annotation");
    figure::heading("Node agent", &method);
    let (t, east, replica) = Test::serving().await;
    let (word, nodes) = (format!("owner-{}", t.namespace), east.nodes());
    t.machine("a", &east).closed().spec(json!({"killIfCommands": [word]})).create().await;
    let node = east.add_node("desk").await.name().to_owned();
    nodes.annotate(&node, "rota.dev/kill-if-commands", json!([word]).to_string()).await;
    let credential = agent::pod(&east, &agent::installed(&t, &east).await, &node).await;
    replica.stop().await;
    let idle = |_| Process::spawn(guarded("sleep").arg("3600"), Path::new("/dev/null"));
    let _crowd: Vec<_> = (0..PROCESSES).map(idle).collect();
    let agent = start_unprivileged(&t, &credential, &node);
    let mut rounds = 0;
    let mut watching = async || {
        nodes.annotate(&node, REQUESTED, json!(null)).await;
        rounds += 1;
        eventually("a clean scan", async || (agent.log().matches("is clean").count() >= rounds).then_some(())).await;
    };

    watching().await;
    sleep(OLD).await;
    let before = processor_time(agent.id());
    sleep(REST).await;
    let share = (processor_time(agent.id()) - before).div_duration_f64(REST) * 100.0;
    figure::value("processor at rest", &format!("{share:.2}% of a core"), Some(("1%", share < 1.0)));
    let naive = full_scan().div_duration_f64(Duration::from_millis(250)) * 100.0;
    figure::value("reading every process each 250 ms", &format!("{naive:.2}% of a core"), None);

    let [mut starts, mut execs, mut bare] = <[Timings; 3]>::default();
    for round in 0..STARTS {
        let pause = Duration::from_millis(100 + round % 40);
        drop(time(&nodes, &node, pause, &mut starts, async || agent::program(&word)).await);
        watching().await;
    }
    for round in 0..EXECS {
        let mut launcher = guarded("sh");
        launcher.args(["-c", r#"read -r _; exec sh -c 'read -r _' "$WORD""#]).env("WORD", &word);
        let mut launcher = launcher.stdin(Stdio::piped()).spawn().expect("start sh");
        let exec = async || writeln!(launcher.stdin.as_ref().expect("a pipe")).expect("write to sh");
        time(&nodes, &node, OLD + Duration::from_millis(160 * round), &mut execs, exec).await;
        launcher.wait().expect("wait for sh");
        watching().await;
    }
    let status = fs::read_to_string(format!("/proc/{}/status", agent.id())).expect("read the agent's status");
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    assert!(field("Uid:") != Some("0") && field("CapEff:") == Some("0000000000000000"), "{status}");
    let [memory, own] = ["VmHWM:", "RssAnon:"]
        .map(|name| field(name).and_then(|kib| kib.parse::<f64>().ok()).expect("a size") / 1024.0);
    drop(agent);
    for _ in 0..EXECS {
        time(&nodes, &node, Duration::from_millis(100), &mut bare, async || east.reclaim(&node).await).await;
        nodes.annotate(&node, REQUESTED, json!(null)).await;
    }

    starts.print("process start to annotation", None);
    let p95 = starts.percentile(95);
    figure::value("the same, at p95", &format!("{p95:.1?}"), Some(("100ms", p95 <= Duration::from_millis(100))));
    starts.print_against("a bare client's annotation", &bare);
    execs.print("an old process's exec to annotation", None);
    figure::value("peak resident memory", &format!("{memory:.1} MiB"), Some(("15 MiB", memory < 15.0)));
    figure::value("of which not pages of the binary", &format!("{own:.1} MiB"), None);
}

/// Times from `cause`, which runs after `pause`, until the Node is asked back.
async fn time<T>(
    nodes: &Objects,
    node: &str,
    pause: Duration,
    timings: &mut Timings,
    cause: impl AsyncFnOnce() -> T,
) -> T {
    let effect = async {
        nodes.wait(node, "to be asked back", |node| node.annotation(REQUESTED).is_some()).await;
        Timestamp::now()
    };
    let cause = async {
        sleep(pause).await;
        (Timestamp::now(), cause().await)
    };
    let ((from, result), to) = tokio::join!(cause, effect);
    timings.add(from, to);
    result
}

/// Under root it runs as another user, who must be able to run the binary.
fn start_unprivileged(t: &Test, credential: &Kubeconfig, node: &str) -> Process {
    let (mut command, path) = (agent::command(node), t.folder.join("agent.kubeconfig"));
    credential.write(&path);
    let file = fs::File::open(path).expect("open a kubeconfig");
    if file.metadata().expect("read a file's owner").uid() == 0 {
        command.uid(64219).gid(64219);
    }
    // That user may not enter our folder, so the file is handed over open.
    Process::spawn(command.stdin(file).env("KUBECONFIG", "/dev/stdin"), &t.folder.join("agent.log"))
}

fn processor_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("list the agent's threads").flatten();
    let nanos = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(threads.filter_map(nanos).sum())
}

/// The least that it takes to read the name and command line of every process.
fn full_scan() -> Duration {
    let scan = |_| {
        let start = Instant::now();
        for process in fs::read_dir("/proc").expect("list the processes").flatten() {
            drop(["comm", "cmdline"].map(|file| fs::read(process.path().join(file))));
        }
        start.elapsed()
    };
    (0..10).map(scan).min().unwrap_or_default()
}
