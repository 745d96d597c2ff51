//! Counting through raw x86 model-specific registers.
