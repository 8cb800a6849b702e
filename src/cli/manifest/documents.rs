//! Cutting files into YAML or JSON documents, and those into objects.

use std::{num::NonZero, sync::Arc, thread};

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::cli::output;

/// A file's name, and a line in it.
type Place = (Arc<str>, usize);

/// Every object that `keep` makes something of, and every document that cannot be read, in order.
pub(super) fn read<T: Send>(
    files: &[(Arc<str>, String)],
    keep: impl Fn(Value) -> Option<T> + Sync,
) -> Vec<(Place, Result<T, String>)> {
    let documents: Vec<_> = files
        .iter()
        .flat_map(|(name, text)| split(text).into_iter().map(move |(line, text)| (name, line, text)))
        .collect();
    let progress = output::progress("Reading", documents.len());
    let work = |share: &[(&Arc<str>, usize, &str)]| {
        let mut results = Vec::new();
        for &(name, line, text) in share {
            let kept = |twice| parse(text, twice).map(|values| values.into_iter().flat_map(items).filter_map(&keep));
            match kept(DuplicateKeyPolicy::Error) {
                Ok(kept) => results.extend(kept.map(|kept| ((name.clone(), line), Ok(kept)))),
                // kubectl lets a key be given twice, and what others' objects mean by that is not our concern.
                Err(_) if kept(DuplicateKeyPolicy::LastWins).is_ok_and(|mut kept| kept.next().is_none()) => {}
                Err((within, message)) => results.push(((name.clone(), line + within - 1), Err(message))),
            }
            progress.inc(1);
        }
        results
    };
    let share = documents.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get)).max(64);
    thread::scope(|scope| {
        let workers: Vec<_> = documents.chunks(share).map(|share| scope.spawn(|| work(share))).collect();
        let finish =
            |worker: thread::ScopedJoinHandle<'_, _>| worker.join().unwrap_or_else(|p| std::panic::resume_unwind(p));
        workers.into_iter().flat_map(finish).collect()
    })
}

/// Cuts at each `---` line as kubectl does, so that one broken document hides no other. Each piece comes with the
/// number of its first line, and leading comments are left out.
fn split(text: &str) -> Vec<(usize, &str)> {
    let is_blank = |line: &str| line.trim_start().chars().next().is_none_or(|first| first == '#');
    let mut documents = Vec::new();
    let (mut start, mut offset) = (None, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.strip_prefix("---").is_some_and(is_blank) {
            documents.extend(start.take().map(|(number, from)| (number, &text[from..offset])));
        } else if start.is_none() && !is_blank(line) && !line.starts_with('%') {
            start = Some((index + 1, offset));
        }
        offset += line.len();
    }
    documents.extend(start.map(|(number, from)| (number, &text[from..])));
    documents
}

/// The values in a document, or the line of its first error and what that is.
fn parse(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>, (usize, String)> {
    if text.trim_start().starts_with('{')
        && let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect()
    {
        return Ok(values);
    }
    // The size of the file bounds these. What aliases can multiply keeps its own limits.
    let budget = serde_saphyr::budget! { max_events: usize::MAX, max_nodes: usize::MAX, max_depth: 200 };
    let options = serde_saphyr::options! {
        budget: budget,
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(1).max(1);
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        (line, format!("not valid YAML: {cause}"))
    })
}

/// The items of a List, or else the value itself.
fn items(mut value: Value) -> Vec<Value> {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match value.get_mut("items") {
        Some(Value::Array(list)) if is_list => std::mem::take(list).into_iter().flat_map(items).collect(),
        _ => match value {
            Value::Array(list) => list.into_iter().flat_map(items).collect(),
            other => vec![other],
        },
    }
}
