//! The Rust examples of the README files and the manual, as doctests. `build.rs` collects them.

include!(concat!(env!("OUT_DIR"), "/pages.rs"));
