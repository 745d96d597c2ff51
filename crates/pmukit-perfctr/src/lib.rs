//! Counting through the perfctr driver.
