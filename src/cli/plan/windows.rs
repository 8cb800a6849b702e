//! When each ChangeWindow is open.

use jiff::tz::TimeZone;

use super::{Args, Record, chart, range};
use crate::cli::{catalog::Catalog, output};

pub(super) fn print(catalog: &Catalog, args: &Args) -> anyhow::Result<()> {
    let zone = args.timezone.clone().unwrap_or_else(TimeZone::system);
    let range = range(args, &zone)?;
    let mut groups = Vec::new();
    for (key, window) in &catalog.windows {
        let Ok(spec) = &window.object else { continue };
        let windows = spec.presence.windows(range.start, range.end, None);
        let heading = match &spec.clusters {
            None => "the management cluster".to_owned(),
            Some(selector) if selector.selects_all() => "all clusters".to_owned(),
            Some(selector) => format!("clusters with {selector}"),
        };
        groups.push(chart::Group { members: vec![(key, windows.clone())], windows, heading, remark: None });
    }
    groups.sort_by_key(|group| group.members[0].0);
    let records = groups.iter().flat_map(|group| &group.members).map(|(key, windows)| Record {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        windows: windows.clone(),
    });
    let records: Vec<_> = records.collect();
    output::print_as(args.output, || records, |wide| chart::draw(groups, "window", range, &zone, wide))
}
