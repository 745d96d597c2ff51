//! `pmukit cpus`.
