//! `pmukit list`.
