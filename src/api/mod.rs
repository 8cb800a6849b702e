//! The custom resource types, their validation, and the names of labels and annotations.

pub mod condition;
pub mod hold;
pub mod host;
mod key;
pub mod names;
pub mod status;
pub mod taint;
pub mod workload_cluster;

pub use key::{ClusterKey, ObjectKey};
