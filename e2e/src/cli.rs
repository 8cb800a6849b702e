//! Runs `rota` or kubectl to its end, as a user at a shell would.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{patience, process::guarded};

/// The binary under test: `ROTA_BIN`, or the `rota` that was built with the running program.
pub fn rota_binary() -> PathBuf {
    let beside = || {
        let program = std::env::current_exe().expect("find the running program");
        program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).expect("a folder").join("rota")
    };
    let path = std::env::var_os("ROTA_BIN").map_or_else(beside, PathBuf::from);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace`, or set ROTA_BIN", path.display());
    path
}

pub struct Cli {
    command: Command,
    input: Vec<u8>,
}

#[derive(Debug)]
pub struct Output {
    /// Absent if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Cli {
    /// `rota` with no cluster. [`Test::rota`](crate::Test::rota) gives it one.
    pub fn rota(args: &[&str]) -> Self {
        Self::new(&rota_binary(), args)
    }

    /// A program that finds none of the user's own clusters.
    pub fn new(program: &Path, args: &[&str]) -> Self {
        let mut command = Command::from(guarded(program));
        command.args(args).env("KUBECONFIG", "/nonexistent/kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Self { command, input: Vec::new() }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(key, value);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub async fn run(self) -> Output {
        let Self { mut command, input } = self;
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut stdin = child.stdin.take().expect("its input is a pipe");
        // It may end without reading.
        let feeding = async move { drop(stdin.write_all(&input).await) };
        let ending = tokio::time::timeout(patience(), async { tokio::join!(child.wait_with_output(), feeding).0 });
        let output = ending.await.unwrap_or_else(|_| panic!("{command:?} did not end")).expect("wait for a child");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs it, requires success, and gives what it printed.
    pub async fn ok(self) -> String {
        let output = self.run().await;
        assert_eq!(output.code, Some(0), "the command failed:\n{}{}", output.stdout, output.stderr);
        output.stdout
    }

    pub async fn json(self) -> Value {
        let text = self.ok().await;
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("not JSON ({error}):\n{text}"))
    }
}
