//! Event tables: sorted rows over one string pool.
