//! Sets of time intervals. No Kubernetes and no clock.
//!
//! A [`Timetable`] is a union of recurring [`Rule`]s and of [`Dates`] forced on, less the dates forced off. A
//! [`Presence`] is one machine's view of a timetable, with its [`Margins`] applied. Every question is answered by
//! listing the open time in a range, in whole seconds.

mod cron;
mod dates;
mod duration;
mod grid;
mod presence;
mod rule;
mod span;
mod timetable;
pub mod zone;

pub use cron::{Cron, CronError};
pub use dates::Dates;
pub use duration::{DurationError, parse_duration};
pub use grid::{Days, GridError, Hours, parse_clock};
pub use presence::{Manual, Margins, Moment, Presence};
pub use rule::Rule;
pub use span::Interval;
pub use timetable::Timetable;

#[cfg(test)]
mod tests;
