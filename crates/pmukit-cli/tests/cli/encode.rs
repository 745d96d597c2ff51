//! `pmukit encode`.
