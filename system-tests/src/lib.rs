//! Tests that need a real kernel: the host's, or an emulated guest's.
