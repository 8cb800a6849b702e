//! The ScheduledMachine reconciler.
