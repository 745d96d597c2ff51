//! `pmukit doctor`.
