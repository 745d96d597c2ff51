//! `pmukit report`.
