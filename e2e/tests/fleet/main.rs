//! rota's end-to-end tests: one program, so that all share one fleet. docs/development.md says how to add one.

mod agreement;
mod commands;
mod placement;
mod samples;
mod schedules;
mod stand_in;
