//! A register-level model of x86 performance monitoring units, for tests.
