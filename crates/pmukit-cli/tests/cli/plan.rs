//! `pmukit plan`.
