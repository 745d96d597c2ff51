//! Tests against reference data from independent sources.
