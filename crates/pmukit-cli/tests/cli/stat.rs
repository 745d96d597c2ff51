//! `pmukit stat`.
