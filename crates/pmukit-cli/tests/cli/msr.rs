//! `pmukit msr`.
