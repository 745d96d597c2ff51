//! From samples to symbols, pprof files and reports.
