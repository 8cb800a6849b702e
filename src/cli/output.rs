//! Writing to the terminal, or to whatever stands in for it.

use std::{
    fmt::Display,
    io::{self, Write},
};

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

pub(super) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}
