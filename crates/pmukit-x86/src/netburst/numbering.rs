//! The numbers by which Linux knows the Pentium 4's events and replay metrics.
//!
//! An event select means nothing without its ESCR, so perf's `config` holds these numbers instead.

use pmukit_core::{RegisterAddress, Route};

/// An event select, and the ESCRs in which it means that event.
pub(super) struct KnownEvent {
    pub(super) select: u8,
    escrs: [u16; 2],
}

impl KnownEvent {
    pub(super) fn escrs(&self) -> impl Iterator<Item = RegisterAddress> {
        self.escrs.into_iter().filter(|&escr| escr != NONE).map(|escr| RegisterAddress(escr.into()))
    }
}

const NONE: u16 = 0;

const fn event(select: u8, first: u16, second: u16) -> KnownEvent {
    KnownEvent { select, escrs: [first, second] }
}

/// The events in Linux's order.
pub(super) static EVENTS: [KnownEvent; 46] = [
    event(0x01, 0x3c4, 0x3c5), // TC_deliver_mode
    event(0x03, 0x3b2, 0x3b3), // BPU_fetch_request
    event(0x18, 0x3b6, 0x3b7), // ITLB_reference
    event(0x02, 0x3a8, 0x3a9), // memory_cancel
    event(0x08, 0x3ae, 0x3af), // memory_complete
    event(0x04, 0x3ae, 0x3af), // load_port_replay
    event(0x05, 0x3ae, 0x3af), // store_port_replay
    event(0x03, 0x3aa, 0x3ab), // MOB_load_replay
    event(0x01, 0x3ac, 0x3ad), // page_walk_type
    event(0x0c, 0x3a0, 0x3a1), // BSQ_cache_reference
    event(0x03, 0x3a2, 0x3a3), // IOQ_allocation
    event(0x1a, 0x3a3, NONE),  // IOQ_active_entries
    event(0x17, 0x3a2, 0x3a3), // FSB_data_activity
    event(0x05, 0x3a0, NONE),  // BSQ_allocation
    event(0x06, 0x3a1, NONE),  // BSQ_active_entries
    event(0x34, 0x3a4, 0x3a5), // SSE_input_assist
    event(0x08, 0x3a4, 0x3a5), // packed_SP_uop
    event(0x0c, 0x3a4, 0x3a5), // packed_DP_uop
    event(0x0a, 0x3a4, 0x3a5), // scalar_SP_uop
    event(0x0e, 0x3a4, 0x3a5), // scalar_DP_uop
    event(0x02, 0x3a4, 0x3a5), // 64bit_MMX_uop
    event(0x1a, 0x3a4, 0x3a5), // 128bit_MMX_uop
    event(0x04, 0x3a4, 0x3a5), // x87_FP_uop
    event(0x06, 0x3c4, 0x3c5), // TC_misc
    event(0x13, 0x3a2, 0x3a3), // global_power_events
    event(0x05, 0x3c0, 0x3c1), // tc_ms_xfer
    event(0x09, 0x3c0, 0x3c1), // uop_queue_writes
    event(0x05, 0x3c2, 0x3c3), // retired_mispred_branch_type
    event(0x04, 0x3c2, 0x3c3), // retired_branch_type
    event(0x01, 0x3ca, 0x3cb), // resource_stall
    event(0x05, 0x3a8, 0x3a9), // WC_Buffer
    event(0x16, 0x3a2, 0x3a3), // b2b_cycles
    event(0x08, 0x3a2, 0x3a3), // bnr
    event(0x06, 0x3a2, 0x3a3), // snoop
    event(0x04, 0x3a2, 0x3a3), // response
    event(0x08, 0x3cc, 0x3cd), // front_end_event
    event(0x0c, 0x3cc, 0x3cd), // execution_event
    event(0x09, 0x3cc, 0x3cd), // replay_event
    event(0x02, 0x3b8, 0x3b9), // instr_retired
    event(0x01, 0x3b8, 0x3b9), // uops_retired
    event(0x02, 0x3bc, 0x3bd), // uops_type
    event(0x06, 0x3cc, 0x3cd), // branch_retired
    event(0x03, 0x3b8, 0x3b9), // mispred_branch_retired
    event(0x03, 0x3cc, 0x3cd), // x87_assist
    event(0x02, 0x3cc, 0x3cd), // machine_clear
    event(0x07, 0x3b8, 0x3b9), // instr_completed
];

pub(crate) const LOAD_PORT_REPLAY: usize = 5;
pub(crate) const STORE_PORT_REPLAY: usize = 6;
pub(crate) const MOB_LOAD_REPLAY: usize = 7;
pub(crate) const BSQ_CACHE_REFERENCE: usize = 9;
pub(crate) const GLOBAL_POWER_EVENTS: usize = 24;
pub(crate) const RETIRED_BRANCH_TYPE: usize = 28;
pub(crate) const FRONT_END_EVENT: usize = 35;
pub(crate) const EXECUTION_EVENT: usize = 36;
pub(crate) const REPLAY_EVENT: usize = 37;
pub(crate) const INSTR_RETIRED: usize = 38;
pub(crate) const UOPS_TYPE: usize = 40;
pub(crate) const MISPRED_BRANCH_RETIRED: usize = 42;

/// The events that cannot tell the hyper-threads apart: those that Linux marks as shared.
pub(crate) const FOR_BOTH_THREADS: [usize; 13] = [0, 8, 12, 15, 16, 17, 18, 19, 20, 21, 22, 30, 45];

/// PEBS_ENABLE and PEBS_MATRIX_VERT for each replay metric, in Linux's order. The first is none.
pub(super) const REPLAY_METRICS: [(u32, u32); 10] = [
    (0, 0),
    (0x0100_0001, 0x01), // L1_LD_MISS
    (0x0100_0002, 0x01), // L2_LD_MISS
    (0x0100_0004, 0x01), // DTLB_LD_MISS
    (0x0100_0004, 0x02), // DTLB_ST_MISS
    (0x0100_0004, 0x03), // DTLB_ALL_MISS
    (0x0101_8000, 0x10), // BR_MSP
    (0x0100_0200, 0x01), // MOB_LD_REPLAY
    (0x0100_0400, 0x01), // SP_LD_RET
    (0x0100_0400, 0x02), // SP_ST_RET
];

/// Linux's number for the event that `route` selects.
pub(crate) fn number_of(route: &Route) -> Option<usize> {
    let escr = route.register?;
    let selects = |event: &KnownEvent| u64::from(event.select) == route.code;
    EVENTS.iter().position(|event| selects(event) && event.escrs().any(|known| known == escr))
}
