//! The performance counter registers of x86 processors.

#![no_std]
#![allow(dead_code)]

extern crate alloc;

mod amd;
pub mod cpuid;
mod encode;
mod error;
mod extra;
mod generic;
mod intel;
mod microarchitecture;
mod netburst;
mod pentium;
mod pmu;
pub mod registers;
mod selector;

pub use error::*;
pub use netburst::HyperThread;
pub use pmu::X86Pmu;
