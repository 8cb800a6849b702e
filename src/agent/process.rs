//! What `/proc` tells anyone about a process. Each read gives nothing once the process is gone.

use std::{
    fs::File,
    io::{self, Read},
};

use super::rules;

pub type Pid = u32;

/// Linux's default limit on the arguments of a program.
const LONGEST_READ: u64 = 2 << 20;
const DEEPEST_ANCESTRY: usize = 64;
const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x20_0000;

pub fn all() -> io::Result<Vec<Pid>> {
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

pub fn open(pid: Pid, file: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/{file}")).ok()
}

fn read(pid: Pid, file: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    open(pid, file)?.take(LONGEST_READ).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn name(pid: Pid) -> Option<Vec<u8>> {
    let mut name = read(pid, "comm")?;
    name.pop();
    Some(name)
}

/// The arguments, joined by spaces. A process that has ended has none.
pub fn command_line(pid: Pid) -> Option<String> {
    let bytes = read(pid, "cmdline").filter(|bytes| !bytes.is_empty())?;
    Some(String::from_utf8_lossy(&bytes).replace('\0', " "))
}

pub fn cgroups(pid: Pid) -> Option<String> {
    Some(String::from_utf8_lossy(&read(pid, "cgroup")?).into_owned())
}

#[derive(Debug, PartialEq)]
pub struct Stat {
    pub parent: Pid,
    pub is_thread: bool,
    pub is_kernel: bool,
    pub is_exiting: bool,
}

impl Stat {
    pub fn of(pid: Pid) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&read(pid, "stat")?))
    }

    fn parse(text: &str) -> Option<Self> {
        // The name, in brackets, can hold anything. proc(5) numbers the field after it 3.
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let flags: u64 = field(9)?.parse().ok()?;
        Some(Self {
            parent: field(4)?.parse().ok()?,
            is_thread: field(38)? == "-1",
            is_kernel: flags & PF_KTHREAD != 0,
            is_exiting: flags & PF_EXITING != 0,
        })
    }
}

/// Whether a process is the kubelet or the runtime, or a helper of theirs, such as a mount that names a pod's volume.
/// A runtime's descendant in another cgroup is a container, and is judged by that cgroup.
pub fn serves_the_cluster(pid: Pid, its_cgroups: &str) -> bool {
    let ancestry = std::iter::successors(Some(pid), |pid| Some(Stat::of(*pid)?.parent).filter(|parent| *parent > 1));
    ancestry.take(DEEPEST_ANCESTRY).any(|pid| {
        let name = name(pid).unwrap_or_default();
        rules::runs_the_node(&name) || (rules::is_runtime(&name) && cgroups(pid).as_deref() == Some(its_cgroups))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let text = format!("7 (a) S 1 (b) S 42 7 7 0 -1 4194564 {}17 0", "0 ".repeat(28));
        assert_eq!(Stat::parse(&text), Some(Stat { parent: 42, is_thread: false, is_kernel: false, is_exiting: true }));
        assert_eq!(Stat::parse("7 (a) S 1"), None);
    }
}
