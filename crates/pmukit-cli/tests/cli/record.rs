//! `pmukit record`.
