//! The clusters.
