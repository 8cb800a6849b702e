//! Finds a matching process quickly, without reading every process at every look.
//!
//! The kernel's process events need privileges before Linux 6.6, so this polls, at three prices:
//!
//! | what | how it shows | how often |
//! |---|---|---|
//! | a new process | the last ID given out, in `/proc/loadavg`, has moved | every tick |
//! | an exec | a command line, kept open, reads differently | every tick while young, then every [`GLANCE_EVERY`] |
//! | anything else, such as a new name | all of the process is read | every [`INSPECT_EVERY`] |

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    time::Duration,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    process::{self, Pid, Stat},
    rules,
};

pub const TICK: Duration = Duration::from_millis(40);
// These are in ticks.
const YOUNG_FOR: u64 = 25;
const GLANCE_EVERY: u64 = 40;
const LIST_EVERY: u64 = 250;
const INSPECT_EVERY: u64 = 20 * GLANCE_EVERY;
/// Past this many new IDs, listing `/proc` is cheaper than trying each.
const MOST_TRIED: usize = 512;
/// File descriptors that are left for everything else.
const SPARE_FILES: u64 = 64;

#[derive(Debug)]
pub struct Found {
    pub pid: Pid,
    pub pattern: String,
}

struct Watched {
    /// Absent when descriptors are short.
    command_line: Option<File>,
    digest: Option<u64>,
    young_until: u64,
}

pub struct Scanner {
    patterns: Vec<String>,
    loadavg: File,
    most_files: u64,
    tick: u64,
    /// The IDs given out in the last tick that saw any, until they have been tried twice.
    recent: Range<Pid>,
    watched: HashMap<Pid, Watched>,
    /// The processes of pods and of the kernel, which never become the owner's.
    ignored: HashSet<Pid>,
}

impl Scanner {
    pub fn new(patterns: Vec<String>) -> io::Result<Self> {
        Ok(Self {
            patterns,
            loadavg: File::open("/proc/loadavg")?,
            most_files: rlimit::increase_nofile_limit(1 << 16)?.saturating_sub(SPARE_FILES),
            tick: 0,
            recent: 0..0,
            watched: HashMap::new(),
            ignored: HashSet::new(),
        })
    }

    /// One tick's work. The first covers every process.
    pub fn look(&mut self) -> io::Result<Option<Found>> {
        self.discover()?;
        let (tick, patterns, mut found) = (self.tick, &self.patterns, None);
        let mut buffer = [0; 4096];
        self.watched.retain(|pid, watched| {
            let turn = tick + u64::from(*pid);
            if watched.digest.is_some() && tick >= watched.young_until && !turn.is_multiple_of(GLANCE_EVERY) {
                return true;
            }
            let Some(digest) = watched.glance(*pid, &mut buffer) else { return false };
            let changed = watched.digest.replace(digest) != Some(digest);
            if found.is_none() && (changed || tick == watched.young_until || turn.is_multiple_of(INSPECT_EVERY)) {
                found = inspect(*pid, patterns);
            }
            true
        });
        self.tick += 1;
        Ok(found)
    }

    fn discover(&mut self) -> io::Result<()> {
        let fresh = self.recent.end..self.last_pid()? + 1;
        let wrapped = fresh.end < fresh.start;
        let before = std::mem::replace(&mut self.recent, fresh.clone());
        // An ID that has been given out again is no longer the process that we knew.
        let is_fresh = |pid: &Pid| if wrapped { *pid >= fresh.start || *pid < fresh.end } else { fresh.contains(pid) };
        if wrapped || fresh.len() > MOST_TRIED || self.tick.is_multiple_of(LIST_EVERY) {
            let listed: HashSet<_> = process::all()?.into_iter().collect();
            self.ignored.retain(|pid| listed.contains(pid) && !is_fresh(pid));
            self.watched.retain(|pid, _| !is_fresh(pid));
            listed.into_iter().for_each(|pid| self.admit(pid));
        } else {
            for pid in fresh.clone() {
                self.ignored.remove(&pid);
                self.watched.remove(&pid);
            }
            // An ID is given out a moment before its process can be seen.
            before.rev().take(MOST_TRIED).chain(fresh).for_each(|pid| self.admit(pid));
        }
        Ok(())
    }

    fn last_pid(&self) -> io::Result<Pid> {
        let mut buffer = [0; 128];
        let length = self.loadavg.read_at(&mut buffer, 0)?;
        let last = str::from_utf8(&buffer[..length]).ok().and_then(|text| text.split_whitespace().nth(4)?.parse().ok());
        last.ok_or_else(|| io::Error::other("loadavg does not name the last process"))
    }

    fn admit(&mut self, pid: Pid) {
        if pid == std::process::id() || self.watched.contains_key(&pid) || self.ignored.contains(&pid) {
            return;
        }
        let Some(stat) = Stat::of(pid).filter(|stat| !stat.is_thread) else { return };
        if stat.is_kernel || process::cgroups(pid).is_some_and(|cgroups| rules::is_in_pod(&cgroups)) {
            self.ignored.insert(pid);
        } else {
            let has_room = (self.watched.len() as u64) < self.most_files;
            let command_line = has_room.then(|| process::open(pid, "cmdline")).flatten();
            self.watched.insert(pid, Watched { command_line, digest: None, young_until: self.tick + YOUNG_FOR });
        }
    }
}

impl Watched {
    /// A digest of how the command line begins, unless the process is gone.
    fn glance(&self, pid: Pid, buffer: &mut [u8]) -> Option<u64> {
        let length = match &self.command_line {
            Some(file) => file.read_at(buffer, 0),
            None => process::open(pid, "cmdline")?.read_at(buffer, 0),
        };
        Some(xxh3_64(&buffer[..length.ok()?]))
    }
}

fn inspect(pid: Pid, patterns: &[String]) -> Option<Found> {
    let pattern = rules::first_match(patterns, &process::name(pid)?, &process::command_line(pid)?)?;
    // A container's first process joins its pod's cgroup only after it has started.
    let cgroups = process::cgroups(pid).filter(|cgroups| !rules::is_in_pod(cgroups))?;
    // Under cgroup v1 a process that is exiting shows in the root cgroup, so that is ruled out last.
    let counts = !process::serves_the_cluster(pid, &cgroups) && !Stat::of(pid)?.is_exiting;
    counts.then(|| Found { pid, pattern: pattern.clone() })
}
