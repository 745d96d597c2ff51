//! `pmukit info`.
