//! Sampling on overflow.
