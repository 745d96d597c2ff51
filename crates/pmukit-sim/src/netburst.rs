//! The Pentium 4: a signal passes an ESCR, then the CCCR that selects that ESCR, to reach a counter.

use pmukit_core::{Counter, CounterSet};

use crate::bank::{Bank, Behaviour, Input, bit, low_bits};
use crate::{Burst, Signal};

pub(crate) const COUNTERS: CounterSet = CounterSet::first(18, 0);
const WIDTH: u32 = 40;
const PEBS_ENABLE: u32 = 0x3f1;
const PEBS_MATRIX_VERT: u32 = 0x3f2;

const TAG_ENABLE: u32 = 4;
const REPLAY_TAGGING: u32 = 24;

const ENABLE: u32 = 12;
const COMPARE: u32 = 18;
const COMPLEMENT: u32 = 19;
const EDGE: u32 = 24;
const INTERRUPTS: u64 = 3 << 26;
const CASCADE: u32 = 30;
const OVERFLOWED: u32 = 31;

const RAT_ESCR0: u32 = 0x3bc;
const CRU_ESCR2: u32 = 0x3cc;
const UOP_TYPE: u8 = 2;
const FRONT_END_EVENT: u8 = 8;
const REPLAY_EVENT: u8 = 9;
const EXECUTION_EVENT: u8 = 0xc;

/// The ESCR that each value of a CCCR's select field reaches on a Prescott, or 0.
fn escrs_of(counter: Counter) -> [u32; 8] {
    match counter.number() {
        0 | 1 => [0x3b2, 0x3b4, 0x3aa, 0x3b6, 0x3ac, 0x3c8, 0x3a2, 0x3a0],
        2 | 3 => [0x3b3, 0x3b5, 0x3ab, 0x3b7, 0x3ad, 0x3c9, 0x3a3, 0x3a1],
        4 | 5 => [0x3c0, 0x3c4, 0x3c2, 0, 0, 0, 0, 0],
        6 | 7 => [0x3c1, 0x3c5, 0x3c3, 0, 0, 0, 0, 0],
        8 | 9 => [0x3a6, 0x3a4, 0x3ae, 0x3b0, 0, 0x3a8, 0, 0],
        10 | 11 => [0x3a7, 0x3a5, 0x3af, 0x3b1, 0, 0x3a9, 0, 0],
        12 | 13 | 16 => [0, 0x3ca, 0x3bc, 0x3be, 0x3b8, 0x3cc, 0x3e0, 0],
        _ => [0, 0x3cb, 0x3bd, 0, 0x3b9, 0x3cd, 0x3e1, 0],
    }
}

pub(crate) fn count(counter: Counter) -> u32 {
    0x300 + u32::from(counter.number())
}

fn cccr(counter: Counter) -> u32 {
    0x360 + u32::from(counter.number())
}

/// The counter whose overflow starts a cascaded `counter`.
fn cascade_source(counter: Counter) -> Option<Counter> {
    Counter::general(match counter.number() {
        16 => 14,
        17 => 16,
        number => number ^ 2,
    })
}

pub(crate) fn declare(bank: &mut Bank, hyper_threaded: bool) {
    let escr_bits = if hyper_threaded { 0x7fff_ffff } else { 0x7fff_fffc };
    for counter in COUNTERS.iter() {
        let extended_cascade = u64::from(matches!(counter.number(), 12 | 15..=17)) << 11;
        bank.declare(count(counter), Behaviour::Count { width: WIDTH });
        bank.declare_control(cccr(counter), 0xcfff_f000 | extended_cascade, INTERRUPTS);
        for escr in escrs_of(counter).into_iter().filter(|&escr| escr != 0) {
            bank.declare_control(escr, escr_bits, 0);
        }
    }
    bank.declare_control(PEBS_ENABLE, 0x0701_9fff, 0);
    bank.declare_control(PEBS_MATRIX_VERT, 0x1f, 0);
}

/// A burst on one hyper-thread, as the ESCRs see it.
struct Observer<'a> {
    bank: &'a Bank,
    /// The ESCR bit that admits this thread's ring.
    ring: u32,
}

impl Observer<'_> {
    /// The event select and mask of the ESCR at `address`, if it admits the ring.
    fn selection(&self, address: u32) -> Option<(u8, u16)> {
        let escr = self.bank.get(address);
        let select = (escr >> 25 & 0x3f) as u8;
        // Bus data, the floating-point unit, write combining, page walks and the trace cache's mode
        // do not know which thread they serve.
        let is_blind = matches!(
            (address & !1, select),
            (0x3a2, 0x17) | (0x3a4, _) | (0x3a8, 5) | (0x3ac | 0x3c4, 1)
        );
        (bit(escr, self.ring) || is_blind && bit(escr, self.ring ^ 2))
            .then_some((select, (escr >> 9) as u16))
    }

    fn detects(&self, address: u32, signal: Signal) -> bool {
        let Signal::NetBurst { escr, select, mask } = signal else { return false };
        let selects = |(chosen, bits): (u8, u16)| chosen == select && bits & mask != 0;
        escr.0 | 1 == address | 1 && self.selection(address).is_some_and(selects)
    }

    /// The execution tags that the micro-operation behind `signal` carries to retirement.
    fn tags(&self, signal: Signal) -> u16 {
        let Signal::NetBurst { escr, .. } = signal else { return 0 };
        let detecting =
            [escr.0 & !1, escr.0 | 1].into_iter().filter(|&at| self.detects(at, signal));
        let tagging = detecting.map(|at| self.bank.get(at)).filter(|&value| bit(value, TAG_ENABLE));
        tagging.fold(0, |tags, value| tags | (value >> 5 & 0xf) as u16)
    }

    /// Every simulated micro-operation is non-bogus, so only those mask bits count at retirement.
    fn sees(&self, address: u32, signal: Signal) -> bool {
        let at_retirement = self.selection(address).filter(|_| address & !1 == CRU_ESCR2);
        let tagged = match (at_retirement, signal) {
            (Some((REPLAY_EVENT, mask)), Signal::Replay { cause, kind }) => {
                let enable = self.bank.get(PEBS_ENABLE);
                mask & 1 == 1
                    && bit(enable, REPLAY_TAGGING)
                    && enable & u64::from(cause) != 0
                    && self.bank.get(PEBS_MATRIX_VERT) & u64::from(kind) != 0
            }
            (Some((EXECUTION_EVENT, mask)), _) => mask & self.tags(signal) != 0,
            (Some((FRONT_END_EVENT, mask)), Signal::NetBurst { select: UOP_TYPE, .. }) => {
                mask & 1 == 1
                    && [RAT_ESCR0, RAT_ESCR0 + 1].iter().any(|&at| self.detects(at, signal))
            }
            _ => false,
        };
        tagged || self.detects(address, signal)
    }

    fn input(&self, counter: Counter, burst: &Burst) -> Input {
        let control = self.bank.get(cccr(counter));
        let cascaded = bit(control, CASCADE)
            && cascade_source(counter)
                .is_some_and(|from| bit(self.bank.get(cccr(from)), OVERFLOWED));
        // A burst runs on one thread, which "single" (1) and "any" (3) admit.
        let one_thread_counts = bit(control, 16);
        let escr = escrs_of(counter)[(control >> 13 & 7) as usize];
        if !(bit(control, ENABLE) || cascaded) || !one_thread_counts || escr == 0 {
            return Input::Off;
        }
        let rate = burst.rate(|signal| self.sees(escr, signal));
        if !bit(control, COMPARE) {
            return Input::Adds(rate);
        }
        let above = rate > control >> 20 & 0xf;
        Input::Compares { holds: above != bit(control, COMPLEMENT), edge: bit(control, EDGE) }
    }
}

fn user_bit(thread: u32) -> u32 {
    if thread == 0 { 2 } else { 0 }
}

pub(crate) fn emit(bank: &mut Bank, thread: u32, burst: &Burst) {
    let observer = Observer { bank, ring: user_bit(thread) + u32::from(burst.kernel) };
    let inputs: Vec<_> = COUNTERS.iter().map(|counter| observer.input(counter, burst)).collect();
    for (counter, input) in COUNTERS.iter().zip(inputs) {
        if bank.advance(counter, count(counter), WIDTH, input, burst.cycles) {
            bank.set_bits(cccr(counter), 1 << OVERFLOWED);
            if bank.get(cccr(counter)) & INTERRUPTS != 0 {
                bank.interrupts = bank.interrupts.with(counter);
            }
        }
    }
}

/// Sets `counter` going as a kernel would, through an ESCR that common events use.
pub(crate) fn seize(bank: &mut Bank, thread: u32, counter: Counter) {
    let (escr_select, event, mask): (u64, u64, u64) = match counter.number() {
        0..=3 => (6, 0x13, 1),
        4..=7 => (2, 4, 2),
        8..=11 => (2, 8, 1),
        _ => (4, 2, 3),
    };
    let escr = escrs_of(counter)[escr_select as usize];
    bank.set(escr, event << 25 | mask << 9 | 3 << user_bit(thread));
    bank.set(count(counter), low_bits(WIDTH) - 0x7fff_0000);
    bank.set(cccr(counter), 1 << ENABLE | escr_select << 13 | 3 << 16 | 1 << (26 + thread));
}
