//! What the driver is told to count, whichever version it speaks.

/// The most slots that any processor has: the Pentium 4's.
pub(crate) const MOST_SLOTS: usize = 18;

/// One counter's part of a [`Control`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slot {
    /// The counter: on x86 as `rdpmc` takes it, on PowerPC its number from 0.
    pub(crate) map: u32,
    /// The event select, the CESR's half or the CCCR.
    pub(crate) selector: u32,
    /// The ESCR, or bits 63:32 of AMD's event select.
    pub(crate) auxiliary: u32,
    /// For an interrupting slot, the value from which the counter starts.
    pub(crate) restart: Option<u32>,
}

/// A thread's whole configuration. The default one stops the counters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Control {
    pub(crate) signal: i32,
    /// The slots whose sums a start keeps. Sessions keep none, since their slots change places.
    pub(crate) preserve: u32,
    pub(crate) unlink_at_exec: bool,
    pub(crate) time_stamp: bool,
    /// The accumulating slots, then the interrupting ones.
    pub(crate) slots: Vec<Slot>,
    /// x86: PEBS_ENABLE and PEBS_MATRIX_VERT, or the two offcore response registers.
    pub(crate) shared: [u32; 2],
    /// PowerPC: MMCR0, MMCR1 and MMCRA.
    pub(crate) mmcrs: [u64; 3],
}

impl Control {
    pub(crate) fn interrupting(&self) -> u32 {
        self.slots.iter().filter(|slot| slot.restart.is_some()).count() as u32
    }

    pub(crate) fn accumulating(&self) -> u32 {
        self.slots.len() as u32 - self.interrupting()
    }
}

/// A thread's totals, by slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sums {
    pub(crate) ticks: u64,
    pub(crate) slots: [u64; MOST_SLOTS],
}
