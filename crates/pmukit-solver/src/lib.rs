//! Exact placement of performance events on counters, with explained conflicts and fewest passes.
