//! Performance counter registers and constraints of x86 CPUs.
