//! rota lends machines to Kubernetes clusters on a timetable and takes them back.
//!
//! Modules are listed from the bottom up: each uses only those above it in this list.
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod schedule;

pub mod api;

pub mod shard;

pub mod fleet;

pub mod machine;

pub mod placement;

pub mod window;

pub mod agent;

pub mod manager;

pub mod cli;
