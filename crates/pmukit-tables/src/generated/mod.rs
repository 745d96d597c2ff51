//! Generated.
pub(crate) static FAMILIES: &[crate::record::CpuFamily] = &[];
