//! Counting through FreeBSD's hwpmc.
