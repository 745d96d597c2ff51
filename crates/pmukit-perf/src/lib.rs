//! Counting and sampling through Linux perf_event.
