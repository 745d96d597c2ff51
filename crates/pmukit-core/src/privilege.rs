//! Which code an event counts.

use core::fmt;

bitflags::bitflags! {
    /// The privilege levels that count. It prints as perf's modifiers: `u`, `k`, `h`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Privilege: u8 {
        /// Application code.
        const USER = 1;
        /// The operating system.
        const KERNEL = 2;
        /// The hypervisor, on CPUs that tell it from the kernel.
        const HYPERVISOR = 4;
    }
}

/// User and kernel.
impl Default for Privilege {
    fn default() -> Self {
        Self::USER | Self::KERNEL
    }
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [(Self::USER, "u"), (Self::KERNEL, "k"), (Self::HYPERVISOR, "h")]
            .into_iter()
            .filter(|&(level, _)| self.contains(level))
            .try_for_each(|(_, letter)| f.write_str(letter))
    }
}

/// Whether an event counts while a virtual machine runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Virtualization {
    /// Host and guests alike.
    #[default]
    Both,
    /// Only outside guests.
    HostOnly,
    /// Only inside guests.
    GuestOnly,
}
