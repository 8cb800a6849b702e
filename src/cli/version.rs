//! `rota version`

use super::output;
use crate::{api::crds::REVISION, schedule::zone};

pub(super) fn run() -> anyhow::Result<()> {
    let version = env!("CARGO_PKG_VERSION");
    output::print(format!("rota {version}\nCRD revision {REVISION}\ntime zone database {}\n", zone::database()))
}
