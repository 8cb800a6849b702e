//! Child processes and temporary files that never outlive us.
//!
//! Every child joins the process group of a guardian: a shell that waits for a pipe from us to close, which it does
//! however we end, and then kills its group. A second shell waits on the guardian and removes our files.

use std::{
    fs::{self, File},
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use parking_lot::Mutex;

use crate::eventually;

struct Guardian {
    leader: Child,
    _sweeper: Child,
    folder: PathBuf,
}

static GUARDIAN: LazyLock<Guardian> = LazyLock::new(|| {
    // etcd syncs every write, which costs nothing in memory.
    let memory = Path::new("/dev/shm");
    let in_memory = std::env::var_os("TMPDIR").is_none() && memory.is_dir();
    let parent = if in_memory { memory.to_owned() } else { std::env::temp_dir() };
    let folder = parent.join(format!("rota-fleet-{:08x}", rand::random::<u32>()));

    let shell = |action: &str, input: Stdio, output: Stdio| {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {action}")).arg("rota-guardian").arg(&folder);
        shell.stdin(input).stdout(output).stderr(Stdio::null()).process_group(0).spawn().expect("start sh")
    };
    let mut leader = shell("kill -s KILL 0", Stdio::piped(), Stdio::piped());
    let lifeline = leader.stdout.take().expect("the guardian's output is a pipe");
    let sweeper = shell(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, lifeline.into(), Stdio::null());
    fs::DirBuilder::new().mode(0o700).create(&folder).expect("create a temporary folder");
    Guardian { leader, _sweeper: sweeper, folder }
});

/// A new, empty folder that is removed when this program ends.
pub fn scratch(name: &str) -> PathBuf {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let folder = GUARDIAN.folder.join(format!("{}-{name}", NEXT.fetch_add(1, Ordering::Relaxed)));
    fs::create_dir(&folder).expect("create a temporary folder");
    folder
}

/// A command whose process is killed when this program ends.
pub fn guarded(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.process_group(GUARDIAN.leader.id().cast_signed()).stdin(Stdio::null());
    command
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Int,
    Term,
    Kill,
    Stop,
    Cont,
}

/// A running program that writes to a log file. Dropping it kills it.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Starts a command made by [`guarded`].
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).expect("open a log file");
        command.stdout(file.try_clone().expect("share a log file")).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child: Mutex::new(child), log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Does nothing once the process has ended, since its ID may be another's by then.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if child.try_wait().expect("poll a child").is_none() {
            let script = format!("kill -s {} {}", format!("{signal:?}").to_uppercase(), child.id());
            Command::new("sh").args(["-c", &script]).status().expect("start sh");
        }
    }

    /// How it ended, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("poll a child")
    }

    pub async fn exit(&self) -> ExitStatus {
        eventually("the process to end", async || self.status()).await
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    pub fn log_tail(&self) -> String {
        tail(&self.log, 30)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

fn read_log(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}

pub(crate) fn tail(log: &Path, count: usize) -> String {
    let text = read_log(log);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
