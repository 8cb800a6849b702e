//! The week chart: a row for each timetable, a column for each day.

use std::{cmp::Reverse, collections::HashMap};

use anstyle::Style;
use jiff::{SignedDuration, Timestamp, ToSpan, civil::Date, tz::TimeZone};

use crate::{
    api::ObjectKey,
    cli::{
        catalog::Planned,
        output::{BOLD, DIM, GOOD, PLAIN, clock, count, paint},
    },
    schedule::Interval,
};

/// The most timetables drawn unless all are asked for.
const ROWS: usize = 24;
const LONGEST_LABEL: usize = 32;
/// The width of the last two columns: the number of machines and their hours.
const NUMBERS: usize = 14;
/// The choices of characters to a day, each of which shows two slots.
const CELLS: [usize; 4] = [24, 12, 8, 6];
const WIDTH_OFF_TERMINAL: usize = 124;

/// Machines that come and go together, but for their spread; or one ChangeWindow.
pub(super) struct Group<'a> {
    /// Each with its own times.
    pub members: Vec<(&'a ObjectKey, Vec<Interval>)>,
    pub windows: Vec<Interval>,
    pub heading: String,
    pub remark: Option<String>,
}

/// `noun` is what the members are.
pub(super) fn draw(mut groups: Vec<Group>, noun: &str, range: Interval, zone: &TimeZone, wide: bool) -> String {
    let Some(home) = groups.first().map(|group| &group.members[0].0.namespace) else { return String::new() };
    let several_namespaces = groups.iter().flat_map(|group| &group.members).any(|(key, _)| key.namespace != *home);
    let rows = if wide { groups.len() } else { groups.len().min(ROWS) };
    groups[..rows].sort_by(|a, b| a.heading.cmp(&b.heading));
    let shown = &groups[..rows];
    let labels: Vec<_> = shown.iter().map(|group| group.label(several_namespaces)).collect();

    let width =
        terminal_size::terminal_size_of(std::io::stdout()).map_or(WIDTH_OFF_TERMINAL, |(width, _)| width.0.into());
    let wanted = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0).clamp(8, LONGEST_LABEL);
    let room = |cells: usize| width.saturating_sub(7 * (cells + 1) + NUMBERS);
    let cells = CELLS.into_iter().find(|cells| room(*cells) >= wanted.min(18)).unwrap_or(CELLS[3]);
    let label_width = wanted.min(room(cells)).max(8);

    let (first, last) = (zone.to_datetime(range.start).date(), zone.to_datetime(range.end - 1.second()).date());
    let zone_name = zone.iana_name().unwrap_or("local time");
    let title = format!("{} to {}, {zone_name}", first.strftime("%a %-d %b"), last.strftime("%a %-d %b %Y"));
    let mut text = paint(BOLD, title) + "\n";
    let days: Vec<_> = first.series(1.day()).take_while(|day| *day <= last).collect();
    for days in days.chunks(7) {
        let week = Week::new(days, cells, label_width, range, zone);
        text += &week.heading();
        let mut heading = None;
        for (group, label) in shown.iter().zip(&labels) {
            if heading.replace(&group.heading) != Some(&group.heading) {
                text += &(paint(BOLD, &group.heading) + "\n");
            }
            text += &week.row(group, label);
        }
        let hidden = &groups[shown.len()..];
        if !hidden.is_empty() {
            let machines = count(hidden.iter().map(|group| group.members.len()).sum(), noun);
            let more = format!("and {machines} on {} (-o wide)", count(hidden.len(), "other timetable"));
            text += &(paint(DIM, more) + "\n");
        }
        if groups.len() > 1 {
            text += &week.total(&groups);
        }
    }
    if wide || groups.len() == 1 {
        text.extend(shown.iter().map(|group| group.listing(zone, wide)));
    }
    text
}

/// The biggest first.
pub(super) fn groups<'a>(planned: &'a [Planned<'a>], range: Interval) -> Vec<Group<'a>> {
    let mut members = HashMap::<_, Vec<_>>::new();
    for plan in planned {
        let cluster = plan.machine.object.spec.cluster_name.as_str();
        members
            .entry((cluster, plan.unspread_windows(range), plan.remark(range)))
            .or_default()
            .push((&plan.machine.key, plan.windows(range)));
    }
    let group = |((cluster, windows, remark), members)| Group {
        members,
        windows,
        heading: format!("cluster {cluster}"),
        remark,
    };
    let mut groups: Vec<_> = members.into_iter().map(group).collect();
    groups.sort_by_key(|group| (Reverse(group.members.len()), group.members[0].0));
    groups
}

impl Group<'_> {
    fn label(&self, with_namespace: bool) -> String {
        let key = self.members[0].0;
        let name = if with_namespace { key.to_string() } else { key.name.to_string() };
        if self.members.len() == 1 { name } else { format!("{name} +{}", self.members.len() - 1) }
    }

    /// The exact times. A single machine's include its offset.
    fn listing(&self, zone: &TimeZone, every_name: bool) -> String {
        let names = || self.members.iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>().join(", ");
        let mut text = if every_name { format!("\n{}\n", paint(BOLD, names())) } else { "\n".to_owned() };
        let windows = if let [(_, own)] = &self.members[..] { own } else { &self.windows };
        for window in windows {
            let (start, end) = (clock(window.start, zone), clock(window.end, zone));
            text += &format!("  {start:<19} to  {end:<19} {:>7}\n", hours(seconds(&[*window])) + "h");
        }
        if windows.is_empty() {
            text += "  out the whole time\n";
        }
        text
    }
}

struct Week<'a> {
    days: &'a [Date],
    cells: usize,
    label_width: usize,
    /// The two halves of every character, clipped to the range of the plan.
    slots: Vec<Interval>,
    range: Interval,
}

impl<'a> Week<'a> {
    fn new(days: &'a [Date], cells: usize, label_width: usize, plan: Interval, zone: &TimeZone) -> Self {
        let minutes = 24 * 60 / (2 * cells);
        let edge = |day: &Date, slot: usize| {
            let wall = day.at(0, 0, 0, 0).saturating_add(SignedDuration::from_mins((slot * minutes) as i64));
            zone.to_timestamp(wall).unwrap_or(Timestamp::MAX).clamp(plan.start, plan.end)
        };
        let day = |day| (0..2 * cells).map(move |slot| Interval { start: edge(day, slot), end: edge(day, slot + 1) });
        let slots: Vec<_> = days.iter().flat_map(day).collect();
        let range = Interval { start: slots[0].start, end: slots[slots.len() - 1].end };
        Self { days, cells, label_width, slots, range }
    }

    fn heading(&self) -> String {
        let Self { cells, label_width, .. } = *self;
        let days: String =
            self.days.iter().map(|day| format!(" {:<cells$}", day.strftime("%a %-d").to_string())).collect();
        let step = if cells >= 12 { 6 } else { 12 };
        let ticks: String = (0..24).step_by(step).map(|hour| format!("{hour:<0$}", cells * step / 24)).collect();
        let ticks = format!("{:label_width$}{}", "", format!(" {ticks}").repeat(self.days.len()));
        let days = format!("{:label_width$}{days}{:>6}{:>8}", "", "COUNT", "HOURS");
        format!("\n{}\n{}\n", paint(BOLD, days), paint(DIM, ticks.trim_end()))
    }

    fn line(&self, label: &str, cell: impl Fn(&[Interval]) -> (Style, char), machines: usize, total: i64) -> String {
        let mut line = format!("{:<1$}", shorten(label, self.label_width), self.label_width);
        for day in self.slots.chunks(2 * self.cells) {
            let in_range = |pair: &[Interval]| pair[0].start < pair[1].end;
            let drawn: Vec<_> =
                day.chunks(2).map(|pair| if in_range(pair) { cell(pair) } else { (PLAIN, ' ') }).collect();
            line.push(' ');
            for run in drawn.chunk_by(|a, b| a.0 == b.0) {
                line += &paint(run[0].0, run.iter().map(|(_, c)| c).collect::<String>());
            }
        }
        line + &format!("{machines:>6}{:>8}\n", hours(total))
    }

    fn row(&self, group: &Group, label: &str) -> String {
        let mostly = |slot: Interval| 2 * covered(&group.windows, slot) >= seconds(&[slot]).max(1);
        let cell = |pair: &[Interval]| match (mostly(pair[0]), mostly(pair[1])) {
            (true, true) => (GOOD, '█'),
            (true, false) => (GOOD, '▌'),
            (false, true) => (GOOD, '▐'),
            _ if has_window_within(&group.windows, pair) => (GOOD, '╷'),
            _ => (DIM, '·'),
        };
        let remark = group.remark.iter().map(|remark| paint(DIM, format_args!("  {remark}")) + "\n");
        self.line(label, cell, group.members.len(), self.lent(group)) + &remark.collect::<String>()
    }

    /// How many machines are in, on average, against the most at any time of the week.
    fn total(&self, groups: &[Group]) -> String {
        const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let load = |pair: &[Interval]| {
            let both = Interval { start: pair[0].start, end: pair[1].end };
            let lent: i64 = groups.iter().map(|group| covered(&group.windows, both) * group.members.len() as i64).sum();
            lent as f64 / seconds(&[both]).max(1) as f64
        };
        let peak = self.slots.chunks(2).map(load).fold(0.0, f64::max);
        let cell = |pair: &[Interval]| match load(pair) {
            0.0 => (DIM, '·'),
            load => (PLAIN, BARS[((load / peak * 8.0).ceil() as usize).clamp(1, 8) - 1]),
        };
        let machines = groups.iter().map(|group| group.members.len()).sum();
        "\n".to_owned() + &self.line("all", cell, machines, groups.iter().map(|group| self.lent(group)).sum())
    }

    /// The seconds for which the group's machines are in this week, each with its own offset.
    fn lent(&self, group: &Group) -> i64 {
        group.members.iter().map(|(_, own)| covered(own, self.range)).sum()
    }
}

fn seconds(windows: &[Interval]) -> i64 {
    windows.iter().map(|window| (window.end.as_second() - window.start.as_second()).max(0)).sum()
}

fn touching(windows: &[Interval], slot: Interval) -> impl Iterator<Item = &Interval> {
    let first = windows.partition_point(|window| window.end <= slot.start);
    windows[first..].iter().take_while(move |window| window.start < slot.end)
}

fn covered(windows: &[Interval], slot: Interval) -> i64 {
    let clip = |window: &Interval| Interval { start: window.start.max(slot.start), end: window.end.min(slot.end) };
    touching(windows, slot).map(|window| seconds(&[clip(window)])).sum()
}

/// Whether a window that is too short to be drawn as a bar starts in this character.
fn has_window_within(windows: &[Interval], pair: &[Interval]) -> bool {
    let both = Interval { start: pair[0].start, end: pair[1].end };
    touching(windows, both).any(|window| window.start >= both.start && 2 * seconds(&[*window]) < seconds(&[both]))
}

fn hours(seconds: i64) -> String {
    let hours = seconds as f64 / 3600.0;
    let places = if hours < 1.0 { 2 } else { usize::from(hours < 1000.0) };
    let text = format!("{hours:.places$}");
    if places == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// Cuts out the middle, since names tend to differ at their ends.
fn shorten(label: &str, width: usize) -> String {
    let chars: Vec<_> = label.chars().collect();
    if chars.len() <= width {
        return label.to_owned();
    }
    let head = (width - 1) / 3;
    chars[..head].iter().chain(&['…']).chain(&chars[chars.len() - (width - 1 - head)..]).collect()
}
