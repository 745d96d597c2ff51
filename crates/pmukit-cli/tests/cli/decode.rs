//! `pmukit decode`.
