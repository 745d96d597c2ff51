//! What happens on a simulated CPU: bursts of signals.

use pmukit_core::{EnergyDomain, RegisterAddress};

/// Something that happens in the processor, whether or not a counter listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// Seen by an event select that holds exactly this code and unit mask. Intel's second unit mask
    /// is bits 15:8 of `unit_mask`.
    Event {
        /// The event code, of 12 bits on AMD.
        code: u16,
        /// The unit mask.
        unit_mask: u16,
    },
    /// A request that leaves the core. Seen by an offcore event whose register has all these bits.
    Offcore(u64),
    /// Seen by the front-end event while its register holds exactly this value.
    FrontEnd(u64),
    /// Seen by a Pentium 4 ESCR with this event select and any of these mask bits.
    NetBurst {
        /// Either ESCR of the pair that the unit feeds.
        escr: RegisterAddress,
        /// The event select.
        select: u8,
        /// The event mask.
        mask: u16,
    },
    /// A replayed Pentium 4 micro-operation retires. `replay_event` sees it if it was tagged.
    Replay {
        /// The bit of PEBS_ENABLE that tags its cause, as a mask.
        cause: u32,
        /// The bit of PEBS_MATRIX_VERT that tags its kind, as a mask.
        kind: u32,
    },
    /// A tick of APERF.
    Aperf,
    /// A tick of MPERF.
    Mperf,
    /// One count of a RAPL register.
    Energy(EnergyDomain),
}

impl Signal {
    /// A retired instruction, which Intel's fixed counter 0 sees too.
    pub const INSTRUCTIONS: Self = Self::event(0xc0, 0);
    /// A core cycle on Intel from Core 2 on, which fixed counter 1 sees too.
    pub const INTEL_CYCLES: Self = Self::event(0x3c, 0);
    /// A reference cycle, which only fixed counter 2 sees.
    pub const REFERENCE_CYCLES: Self = Self::event(0, 3);
    /// An issue slot, which only fixed counter 3 sees.
    pub const SLOTS: Self = Self::event(0, 4);

    /// A [`Signal::Event`].
    pub const fn event(code: u16, unit_mask: u16) -> Self {
        Self::Event { code, unit_mask }
    }
}

/// Cycles in which the same signals fire at the same rates. A cycle lasts one nanosecond.
///
/// Nothing is implied: a cycle counter moves only if the burst holds its signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Burst {
    pub(crate) cycles: u64,
    pub(crate) kernel: bool,
    signals: Vec<(Signal, u8)>,
}

impl Burst {
    /// `count` cycles of user code, with `signal` once in each.
    pub fn of(signal: Signal, count: u64) -> Self {
        Self::lasting(count).with(signal, 1)
    }

    /// Cycles of user code in which nothing fires yet.
    pub fn lasting(cycles: u64) -> Self {
        Self { cycles, kernel: false, signals: Vec::new() }
    }

    /// Adds `signal`, `per_cycle` times in every cycle.
    #[must_use]
    pub fn with(mut self, signal: Signal, per_cycle: u8) -> Self {
        self.signals.push((signal, per_cycle));
        self
    }

    /// Moves the burst to ring 0.
    #[must_use]
    pub fn in_kernel(mut self) -> Self {
        self.kernel = true;
        self
    }

    /// How many of the signals that `sees` accepts fire in each cycle.
    pub(crate) fn rate(&self, sees: impl Fn(Signal) -> bool) -> u64 {
        let seen = self.signals.iter().filter(|&&(signal, _)| sees(signal));
        seen.map(|&(_, per_cycle)| u64::from(per_cycle)).sum()
    }
}
