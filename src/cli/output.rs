//! Writing to the terminal, or to whatever stands in for it.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

/// Writes to standard output. Unlike `print!`, it survives a closed pipe.
pub(super) fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_ref())?;
    Ok(out.flush()?)
}

/// Writes a line to standard error.
pub(super) fn note(text: impl Display) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{text}");
}

pub(super) fn json(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub(super) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BUSY: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();
pub(super) const PLAIN: Style = Style::new();

/// What `-o` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Wide,
    Json,
    Yaml,
}

/// Prints `data` if the format is one for programs, and `text` otherwise. That is told whether `wide` was asked for.
pub(super) fn print_as<T: Serialize>(
    format: Option<Format>,
    data: impl FnOnce() -> T,
    text: impl FnOnce(bool) -> String,
) -> anyhow::Result<()> {
    match format {
        Some(Format::Json) => print(json(&data())?),
        // Only the JSON writer knows what to do with raw JSON.
        Some(Format::Yaml) => print(yaml(&serde_json::to_value(data())?)?),
        _ => print_styled(&text(format.is_some())),
    }
}

/// Prints text with its colours on a terminal, and without them anywhere else.
pub(super) fn print_styled(text: &str) -> anyhow::Result<()> {
    match anstream::AutoStream::choice(&io::stdout()) {
        anstream::ColorChoice::Never => print(anstream::adapter::strip_str(text).to_string()),
        _ => print(text),
    }
}

/// Text from a file or a server on one line, with nothing left in it that a terminal would obey.
pub(super) fn inert(text: impl Display) -> String {
    let text = text.to_string();
    let shown = |c: char| if c.is_whitespace() { ' ' } else { char::REPLACEMENT_CHARACTER };
    if !text.contains(char::is_control) {
        return text;
    }
    text.chars().map(|c| if c.is_control() { shown(c) } else { c }).collect()
}

pub(super) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", inert(text))
}

/// A number with its noun, such as `1 machine` or `2 machines`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// An instant as people read it, such as `Mon 4 Jan 19:00`.
pub(super) fn clock(time: Timestamp, zone: &TimeZone) -> String {
    let time = zone.to_datetime(time);
    time.strftime(if time.second() == 0 { "%a %-d %b %H:%M" } else { "%a %-d %b %H:%M:%S" }).to_string()
}

/// How far an instant is from now, in its two largest units: `in 2h5m` or `3d4h ago`.
pub(super) fn distance(time: Timestamp, now: Timestamp) -> String {
    let seconds = time.as_second() - now.as_second();
    let s = seconds.abs();
    let length = match s {
        0..60 => format!("{s}s"),
        60..3600 => format!("{}m{}s", s / 60, s % 60),
        3600..86400 => format!("{}h{}m", s / 3600, s / 60 % 60),
        _ => format!("{}d{}h", s / 86400, s / 3600 % 24),
    };
    if seconds > 0 { format!("in {length}") } else { format!("{length} ago") }
}

/// An instant on this computer's clock, and how far off it is.
pub(super) fn when(time: Timestamp, now: Timestamp) -> String {
    let zone = TimeZone::system();
    format!("{} {} ({})", clock(time, &zone), zone.to_offset_info(time).abbreviation(), distance(time, now))
}

/// A progress bar on standard error. It shows only on a terminal, and clears itself when dropped.
pub(super) fn progress(what: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}");
    let bar = ProgressBar::new(total as u64).with_message(what).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Columns lined up as kubectl does it.
#[derive(Default)]
pub(super) struct Table(Vec<Vec<(Style, String)>>);

impl Table {
    pub(super) fn headed<'a>(titles: impl IntoIterator<Item = &'a str>) -> Self {
        Self(vec![titles.into_iter().map(|title| (BOLD, title.to_owned())).collect()])
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        self.0.push(cells.into_iter().map(|(style, text)| (style, inert(text))).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut widths = vec![0; self.0.iter().map(Vec::len).max().unwrap_or(0)];
        for (i, (_, text)) in self.0.iter().flat_map(|row| row.iter().enumerate()) {
            widths[i] = widths[i].max(text.chars().count());
        }
        for row in &self.0 {
            let mut owed = 0;
            for ((style, text), width) in row.iter().zip(&widths) {
                if !text.is_empty() {
                    write!(f, "{:owed$}{style}{text}{style:#}", "")?;
                    owed = 0;
                }
                owed += width + 3 - text.chars().count();
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
