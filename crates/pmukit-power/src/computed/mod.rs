//! POWER8 to POWER10, where an event's code holds every field that it needs.

pub(crate) mod code;
mod constraints;
mod equivalents;
mod mmcrs;

pub(crate) use code::{Code, Generation};
pub(crate) use constraints::place;
pub(crate) use mmcrs::mmcrs;
