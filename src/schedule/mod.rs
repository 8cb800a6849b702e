//! Sets of time intervals. No Kubernetes and no clock.
