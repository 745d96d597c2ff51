//! Description files.
