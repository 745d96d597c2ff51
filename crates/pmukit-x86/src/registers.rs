//! The control registers as types, each with its fields under the manuals' names.
//!
//! A type has every field that any processor has there. [`X86Pmu`](crate::X86Pmu) knows which of
//! them one processor has.
//!
//! ```
//! use pmukit_x86::registers::EventSelect;
//!
//! let select = EventSelect(0).with(EventSelect::EVENT, 0xc0)?.flag(EventSelect::USER, true);
//! assert_eq!(select, EventSelect(0x1_00c0));
//! assert!(select.with(EventSelect::COUNTER_MASK, 256).is_err());
//! # Ok::<(), pmukit_core::FieldOverflow>(())
//! ```

use pmukit_core::{Field, FieldOverflow, Privilege};

macro_rules! register {
    ($(#[$doc:meta])* $name:ident {
        $($constant:ident = $field:literal [$high:literal : $low:literal] $meaning:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u64);

        impl $name {
            $(
                #[doc = concat!("Bits ", $high, ":", $low, ": ", $meaning, ".")]
                pub const $constant: Field = Field::bits($field, $high, $low);
            )*

            pub(crate) const LAYOUT: &[(Field, &str)] = &[$((Self::$constant, $meaning)),*];

            /// The value of `field`.
            pub const fn get(self, field: Field) -> u64 {
                field.get(self.0)
            }

            /// Whether any bit of `field` is set.
            pub const fn has(self, field: Field) -> bool {
                self.0 & field.mask() != 0
            }

            /// This register with `value` in `field`. A value too large is an error.
            #[inline]
            pub fn with(self, field: Field, value: u64) -> Result<Self, FieldOverflow> {
                Ok(Self(self.0 & !field.mask() | field.encode(value)?))
            }

            /// This register with the bits of `field` set or cleared.
            #[must_use]
            pub const fn flag(self, field: Field, on: bool) -> Self {
                Self(self.0 & !field.mask() | field.flag(on))
            }
        }
    };
}

register! {
    /// The event select of Intel's P6 and architectural counters, and of AMD's.
    EventSelect {
        EVENT = "event" [7:0] "which event",
        UNIT_MASK = "umask" [15:8] "which kinds of that event",
        USER = "usr" [16:16] "count in rings 1 to 3",
        KERNEL = "os" [17:17] "count in ring 0",
        EDGE = "edge" [18:18] "count the starts of runs of cycles",
        PIN_CONTROL = "pc" [19:19] "toggle the monitoring pin",
        INTERRUPT = "int" [20:20] "interrupt on overflow",
        ANY_THREAD = "any" [21:21] "count for every thread of the core",
        ENABLE = "en" [22:22] "enable the counter",
        INVERT = "inv" [23:23] "count the cycles below cmask instead",
        COUNTER_MASK = "cmask" [31:24] "count the cycles with at least this many events",
    }
}

register! {
    /// The upper half of an [`EventSelect`] on Intel's processors.
    IntelEventSelect {
        IN_TRANSACTION = "in_tx" [32:32] "count only inside transactions",
        CHECKPOINTED = "in_tx_cp" [33:33] "leave out aborted transactions",
        ADAPTIVE_PEBS = "adaptive" [34:34] "write adaptive PEBS records",
        BRANCH_LOGGING = "lbr_log" [35:35] "log the count in branch records",
        EQUAL = "eq" [36:36] "count the cycles with exactly cmask events",
        SECOND_UNIT_MASK = "umask2" [47:40] "the unit mask's bits 15:8",
    }
}

register! {
    /// The upper half of an [`EventSelect`] on AMD's processors from family 10h on.
    AmdEventSelect {
        EVENT_HIGH = "event_high" [35:32] "the event's bits 11:8",
        GUEST_ONLY = "guest" [40:40] "count only in guests",
        HOST_ONLY = "host" [41:41] "count only outside guests",
    }
}

register! {
    /// One fixed counter's share of IA32_FIXED_CTR_CTRL. Counter n's lies 4n bits higher.
    FixedControl {
        KERNEL = "os" [0:0] "count in ring 0",
        USER = "usr" [1:1] "count in rings 1 to 3",
        ANY_THREAD = "any" [2:2] "count for every thread of the core",
        INTERRUPT = "int" [3:3] "interrupt on overflow",
        ADAPTIVE_PEBS = "adaptive" [32:32] "write adaptive PEBS records",
    }
}

register! {
    /// One counter's half of the Pentium's CESR. Counter 1's lies 16 bits higher.
    Cesr {
        EVENT = "event" [5:0] "which event",
        KERNEL = "os" [6:6] "count in rings 0 to 2",
        USER = "usr" [7:7] "count in ring 3",
        CLOCKS = "clocks" [8:8] "count clocks instead of events",
        PIN_CONTROL = "pc" [9:9] "signal overflows on the monitoring pin",
    }
}

register! {
    /// A Pentium 4 event selection control register.
    Escr {
        THREAD1_USER = "t1_usr" [0:0] "count thread 1 in rings 1 to 3",
        THREAD1_KERNEL = "t1_os" [1:1] "count thread 1 in ring 0",
        THREAD0_USER = "t0_usr" [2:2] "count thread 0 in rings 1 to 3",
        THREAD0_KERNEL = "t0_os" [3:3] "count thread 0 in ring 0",
        TAG_ENABLE = "tag_enable" [4:4] "tag the micro-operations that cause the event",
        TAG_VALUE = "tag_value" [8:5] "which tags they get",
        EVENT_MASK = "event_mask" [24:9] "which kinds of the event",
        EVENT_SELECT = "event_select" [30:25] "which event of this ESCR's unit",
    }
}

register! {
    /// A Pentium 4 counter configuration control register.
    Cccr {
        EXTENDED_CASCADE = "extended_cascade" [11:11] "start when another IQ counter overflows",
        ENABLE = "enable" [12:12] "enable the counter",
        ESCR_SELECT = "escr_select" [15:13] "which ESCR feeds the counter",
        ACTIVE_THREAD = "active_thread" [17:16] "count while 0: no, 1: one, 2: both, 3: any threads run",
        COMPARE = "compare" [18:18] "compare each cycle's events with the threshold",
        COMPLEMENT = "complement" [19:19] "count the cycles at or below the threshold",
        THRESHOLD = "threshold" [23:20] "count the cycles with more events than this",
        EDGE = "edge" [24:24] "count the starts of runs of such cycles",
        FORCE_OVERFLOW = "force_ovf" [25:25] "overflow at every increment",
        INTERRUPT_THREAD0 = "ovf_pmi_t0" [26:26] "interrupt thread 0 on overflow",
        INTERRUPT_THREAD1 = "ovf_pmi_t1" [27:27] "interrupt thread 1 on overflow",
        CASCADE = "cascade" [30:30] "start when the partner counter overflows",
        OVERFLOWED = "ovf" [31:31] "the counter has overflowed",
    }
}

register! {
    /// The Pentium 4's MSR_PEBS_ENABLE, which chooses the replays that are tagged.
    ReplayEnable {
        FIRST_LEVEL_MISS = "l1_miss" [0:0] "tag first-level cache misses",
        SECOND_LEVEL_MISS = "l2_miss" [1:1] "tag second-level cache misses",
        DTLB_MISS = "dtlb_miss" [2:2] "tag data TLB misses",
        ORDER_BUFFER = "mob_replay" [9:9] "tag replays from the memory order buffer",
        SPLIT = "split" [10:10] "tag accesses that span two cache lines",
        MISPREDICTION = "mispredict" [16:15] "tag mispredicted branches",
        TAG_ENABLE = "uop_tag" [24:24] "enable replay tagging",
        PEBS_THIS_THREAD = "pebs_my_thr" [25:25] "sample this thread precisely",
        PEBS_OTHER_THREAD = "pebs_oth_thr" [26:26] "sample the other thread precisely",
    }
}

register! {
    /// The Pentium 4's MSR_PEBS_MATRIX_VERT, which chooses the micro-operations that are tagged.
    ReplayMatrix {
        LOADS = "loads" [0:0] "tag loads",
        STORES = "stores" [1:1] "tag stores",
        BRANCHES = "branches" [4:4] "tag branches",
    }
}

/// The levels that a selector's two ring bits stand for.
pub(crate) fn privilege(user: bool, kernel: bool) -> Privilege {
    let mut levels = Privilege::empty();
    levels.set(Privilege::USER, user);
    levels.set(Privilege::KERNEL, kernel);
    levels
}
