//! Built-in performance event tables.
