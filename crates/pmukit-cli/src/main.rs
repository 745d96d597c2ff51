//! The `pmukit` command.

fn main() {}
