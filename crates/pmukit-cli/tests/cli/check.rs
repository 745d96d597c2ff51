//! `pmukit check`.
