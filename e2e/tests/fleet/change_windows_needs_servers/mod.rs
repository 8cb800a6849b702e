//! ChangeWindows. These tests take turns, so each covers one theme whole.

mod actions;
mod admission;
mod clusters;
