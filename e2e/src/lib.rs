//! A local fleet of real API servers for tests, benchmarks and the demo.
