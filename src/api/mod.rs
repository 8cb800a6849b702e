//! The custom resource types, their validation, and the names of labels and annotations.

mod address;
pub mod agent;
pub mod calendar;
pub mod change_window;
pub mod condition;
pub mod crds;
pub mod hold;
pub mod host;
mod key;
pub mod names;
pub mod placement;
pub mod problem;
mod rules;
pub mod schedule;
pub mod scheduled_machine;
pub mod status;
pub mod syntax;
pub mod taint;
mod text;
mod validate;
pub mod workload_cluster;

pub use key::{ClusterKey, ObjectKey};
pub use text::Text;

#[cfg(test)]
mod tests;
