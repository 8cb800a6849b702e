//! The scanner, on real processes. Each test has a word of its own, which no other process holds.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::{fs::symlink, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use super::scanner::Scanner;

/// Says that it is up, and idles until it is given a line.
const IDLE: &str = "echo; read -r _";

struct Host {
    word: String,
    folder: PathBuf,
    children: Vec<Child>,
}

impl Host {
    fn new() -> Self {
        let folder = std::env::temp_dir().join(format!("rota-agent-{:08x}", rand::random::<u32>()));
        std::fs::create_dir(&folder).unwrap();
        Self { word: format!("w{:08x}", rand::random::<u32>()), folder, children: Vec::new() }
    }

    /// A scanner that has seen everything that runs now grow old.
    fn settled_scanner(&self) -> Scanner {
        let mut scanner = Scanner::new(vec![self.word.clone()]).unwrap();
        assert_eq!(look(&mut scanner, 30), None);
        scanner
    }

    /// Runs a script in a shell that the kernel knows as `name`, though its command line says `sh`.
    fn start(&mut self, name: &str, script: &str, argument: &str) -> u32 {
        symlink("/bin/sh", self.folder.join(name)).unwrap();
        let mut command = Command::new(self.folder.join(name));
        command.arg0("sh").args(["-c", script, argument]).env("WORD", &self.word).env("IDLE", IDLE);
        let child = self.children.push_mut(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        hear(child);
        child.id()
    }

    fn continue_last(&mut self) {
        let child = self.children.last_mut().unwrap();
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        hear(child);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Waiting closes a child's input, which ends it and whatever it started.
        self.children.iter_mut().for_each(|child| drop(child.wait()));
        drop(std::fs::remove_dir_all(&self.folder));
    }
}

fn hear(child: &mut Child) {
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
}

fn look(scanner: &mut Scanner, ticks: usize) -> Option<u32> {
    (0..ticks).find_map(|_| Some(scanner.look().unwrap()?.pid))
}

#[test]
fn a_process_that_was_there_first_is_found_at_the_first_look() {
    let mut host = Host::new();
    let pid = host.start("shell", IDLE, &format!("--project={}.blend", host.word));
    assert_eq!(look(&mut Scanner::new(vec!["no such\u{1}".into(), host.word.clone()]).unwrap(), 1), Some(pid));
}

#[test]
fn a_new_process_is_found_by_its_name_at_the_next_look() {
    let mut host = Host::new();
    let mut scanner = host.settled_scanner();
    host.start(&format!("{}x", host.word), IDLE, "");
    assert_eq!(look(&mut scanner, 1), None, "a name must match whole");
    let pid = host.start(&host.word.clone(), IDLE, "");
    assert_eq!(look(&mut scanner, 1), Some(pid));
}

#[test]
fn a_name_that_the_kernel_cuts_short_is_found() {
    let mut host = Host::new();
    host.word += "-trading-terminal";
    let mut scanner = host.settled_scanner();
    let pid = host.start(&host.word.clone(), IDLE, "");
    assert_eq!(look(&mut scanner, 1), Some(pid));
}

#[test]
fn the_end_of_a_long_command_line_counts() {
    let mut host = Host::new();
    let mut scanner = host.settled_scanner();
    let pid = host.start("java", IDLE, &format!("{} {}", "/opt/lib/a.jar:".repeat(8000), host.word));
    assert_eq!(look(&mut scanner, 1), Some(pid));
}

#[test]
fn an_exec_long_after_the_fork_is_found_within_two_seconds_of_ticks() {
    let mut host = Host::new();
    let pid = host.start("launcher", r#"echo; read -r _; exec sh -c "$IDLE" "$WORD""#, "");
    let mut scanner = host.settled_scanner();
    host.continue_last();
    assert_eq!(look(&mut scanner, 50), Some(pid));
}

#[test]
fn a_process_that_renames_itself_is_found_in_the_end() {
    let mut host = Host::new();
    let pid = host.start("launcher", r#"echo; read -r _; printf %s "$WORD" >/proc/$$/comm; echo; read -r _"#, "");
    let mut scanner = host.settled_scanner();
    host.continue_last();
    assert_eq!(look(&mut scanner, 800), Some(pid));
}

#[test]
fn the_kubelet_the_runtime_and_their_helpers_do_not_count() {
    let mut host = Host::new();
    let mut scanner = host.settled_scanner();
    let (word, helper) = (host.word.clone(), r#"sh -c "$IDLE" "/var/lib/kubelet/$WORD"; true"#);
    host.start("kubelet", helper, &word);
    host.start("containerd-shim-runc-v2", helper, &word);
    assert_eq!(look(&mut scanner, 30), None);
    host.start("terminal", helper, "");
    assert!(look(&mut scanner, 1).is_some());
}

#[test]
fn neither_a_thread_nor_a_process_that_has_ended_counts() {
    let mut host = Host::new();
    let mut scanner = host.settled_scanner();
    let pid = host.start(&host.word.clone(), "echo", "");
    let start = Instant::now();
    while !std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") Z") {
        assert!(start.elapsed() < Duration::from_secs(30), "the shell did not end");
        std::thread::yield_now();
    }
    let named = std::thread::Builder::new().name(host.word.clone());
    assert_eq!(named.spawn(move || look(&mut scanner, 30)).unwrap().join().unwrap(), None);
}
