//! Which replica serves which cluster.
