//! `pmukit compare`.
