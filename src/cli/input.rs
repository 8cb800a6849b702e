//! Reading the files and times that commands are given.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, ensure};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// Ten thousand ScheduledMachines take under 10 MiB.
const LARGEST_FILE: u64 = 128 << 20;

/// How a path is named in messages.
pub(super) fn name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// The text of a file, or of standard input for `-`. It is read as UTF-8 unless a byte order mark says otherwise,
/// and its lines come to end in `\n`.
pub(super) fn text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
    let size = if path == "-" { read(&mut io::stdin()) } else { File::open(path).and_then(|mut file| read(&mut file)) };
    let size = size.with_context(|| format!("cannot read {}", name(path)))?;
    ensure!(size as u64 <= LARGEST_FILE, "{} is larger than the limit of {} MiB", name(path), LARGEST_FILE >> 20);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A time from the command line: an instant, or a date or wall-clock time whose zone is settled later.
#[derive(Clone, Copy, Debug)]
pub(super) enum Time {
    Instant(Timestamp),
    Local(DateTime),
}

impl std::str::FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let instant = if text == "now" { Ok(Timestamp::now()) } else { text.parse() };
        let time = instant.map(Self::Instant).or_else(|_| text.parse().map(Self::Local));
        time.map_err(|_| "write now, 2027-01-04, \"2027-01-04 09:30\" or 2027-01-04T09:30:00Z")
    }
}

impl Time {
    pub(super) fn in_zone(self, zone: &TimeZone) -> anyhow::Result<Timestamp> {
        match self {
            Self::Instant(instant) => Ok(instant),
            Self::Local(local) => Ok(zone.to_timestamp(local)?),
        }
    }
}
