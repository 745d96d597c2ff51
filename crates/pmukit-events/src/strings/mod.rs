//! Event strings.
