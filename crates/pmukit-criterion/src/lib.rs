//! Performance counters as a criterion measurement.
