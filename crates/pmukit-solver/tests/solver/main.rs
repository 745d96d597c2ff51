//! The solver against exhaustive search, and the promises that search cannot check.

mod allocations;
mod brute_force;
mod cases;
mod properties;
