//! The PMUs with an event select for each counter: P6, Intel's architectural ones and AMD's.

use pmukit_core::{Counter, CounterSet};

use crate::bank::{Bank, Behaviour, Input, bit, low_bits};
use crate::model::{Design, IntelDesign};
use crate::{Burst, Signal};

const USER: u32 = 16;
const KERNEL: u32 = 17;
const EDGE: u32 = 18;
const INTERRUPT: u32 = 20;
const ANY_THREAD: u32 = 21;
const ENABLE: u32 = 22;
const INVERT: u32 = 23;
const GUEST_ONLY: u32 = 40;
const HOST_ONLY: u32 = 41;
const COMMON_BITS: u64 = 0xffff_ffff & !(1 << ANY_THREAD);

const FIXED_COUNT: u32 = 0x309;
const FIXED_CONTROL: u32 = 0x38d;
const OFFCORE_RESPONSE: [u32; 2] = [0x1a6, 0x1a7];
const LOAD_LATENCY: u32 = 0x3f6;
const FRONT_END: u32 = 0x3f7;
const FRONT_END_EVENT: Signal = Signal::event(0xc6, 1);
const FIXED_SIGNALS: [Signal; 4] =
    [Signal::INSTRUCTIONS, Signal::INTEL_CYCLES, Signal::REFERENCE_CYCLES, Signal::SLOTS];
const ZEN_MERGE: u64 = 0xf_0040_00ff;

/// Where one design keeps its general counters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    design: Design,
    general: u32,
    fixed: u32,
    width: u32,
    first_selector: u32,
    first_count: u32,
    stride: u32,
    /// The global status, followed by the global control and the status clear.
    global_status: Option<u32>,
}

impl Layout {
    /// `None` for NetBurst.
    pub(crate) fn of(design: Design) -> Option<Self> {
        let p6 = Self {
            design,
            general: 2,
            fixed: 0,
            width: 40,
            first_selector: 0x186,
            first_count: 0xc1,
            stride: 1,
            global_status: None,
        };
        let amd = |general, first_selector, first_count| Self {
            general,
            width: 48,
            first_selector,
            first_count,
            ..p6
        };
        Some(match design {
            Design::NetBurst => return None,
            Design::P6 => p6,
            Design::Intel(IntelDesign { general, fixed, width, .. }) => {
                Self { general, fixed, width, global_status: Some(0x38e), ..p6 }
            }
            Design::K8 => amd(4, 0xc001_0000, 0xc001_0004),
            Design::Zen { global_control } => Self {
                stride: 2,
                global_status: global_control.then_some(0xc000_0300),
                ..amd(6, 0xc001_0200, 0xc001_0201)
            },
        })
    }

    pub(crate) fn counters(self) -> CounterSet {
        CounterSet::first(self.general as u8, self.fixed as u8)
    }

    fn selector(self, number: u32) -> u32 {
        self.first_selector + self.stride * number
    }

    pub(crate) fn count(self, counter: Counter) -> u32 {
        let number = u32::from(counter.number());
        if counter.is_fixed() {
            FIXED_COUNT + number
        } else {
            self.first_count + self.stride * number
        }
    }

    fn global_control(self) -> Option<u32> {
        self.global_status.map(|status| status + 1)
    }

    pub(crate) fn declare(self, bank: &mut Bank) {
        let width = self.width;
        let whole = Behaviour::Count { width };
        let extended = Behaviour::SignExtendedCount { width };
        for number in 0..self.general {
            let valid = match self.design {
                Design::P6 if number == 1 => COMMON_BITS & !(1 << ENABLE),
                Design::Zen { .. } => COMMON_BITS | 0xf << 32 | 1 << GUEST_ONLY | 1 << HOST_ONLY,
                _ => COMMON_BITS,
            };
            let control = Behaviour::Control { valid, interrupts: 1 << INTERRUPT };
            let count = self.first_count + self.stride * number;
            bank.declare(self.selector(number), control);
            let is_amd = matches!(self.design, Design::K8 | Design::Zen { .. });
            bank.declare(count, if is_amd { whole } else { extended });
            match self.design {
                Design::Intel(intel) if intel.version >= 5 => {
                    bank.alias(0x4c1 + number, whole, count)
                }
                Design::Zen { .. } if number < 4 => {
                    bank.alias(0xc001_0000 + number, control, self.selector(number));
                    bank.alias(0xc001_0004 + number, whole, count);
                }
                _ => {}
            }
        }
        if let Some(status) = self.global_status {
            bank.declare(status, Behaviour::ReadOnly);
            bank.declare_control(status + 1, self.counters().bits(), 0);
            bank.alias(status + 2, Behaviour::Clears, status);
        }
        if let Design::Intel(intel) = self.design {
            (0..self.fixed).for_each(|number| bank.declare(FIXED_COUNT + number, whole));
            let nibbles = low_bits(4 * self.fixed);
            bank.declare_control(FIXED_CONTROL, 0xbbbb & nibbles, 0x8888 & nibbles);
            let full_width_writes = u64::from(intel.version >= 5) << 13;
            bank.declare_constant(0x345, full_width_writes);
            if intel.offcore.is_some() {
                for address in OFFCORE_RESPONSE {
                    bank.declare_control(address, 0x3f_ffff_ffff, 0);
                }
                bank.declare_control(LOAD_LATENCY, 0xffff, 0);
            }
            if intel.front_end {
                bank.declare_control(FRONT_END, 0x7f_ff1f, 0);
            }
        }
    }

    pub(crate) fn emit(self, bank: &mut Bank, burst: &Burst) {
        let globally_on = self.global_control().map_or(u64::MAX, |control| bank.get(control));
        for counter in self.counters().iter() {
            let number = u32::from(counter.number());
            let (input, interrupts) = if counter.is_fixed() {
                let nibble = bank.get(FIXED_CONTROL) >> (4 * number);
                let on = bit(nibble, u32::from(!burst.kernel));
                let rate = burst.rate(|signal| signal == FIXED_SIGNALS[number as usize]);
                (if on { Input::Adds(rate) } else { Input::Off }, bit(nibble, 3))
            } else {
                let interrupts = bit(bank.get(self.selector(number)), INTERRUPT);
                (self.general_input(bank, number, burst), interrupts)
            };
            let input = if bit(globally_on, counter.bit().into()) { input } else { Input::Off };
            if bank.advance(counter, self.count(counter), self.width, input, burst.cycles) {
                if let Some(status) = self.global_status {
                    bank.set_bits(status, 1 << counter.bit());
                }
                if interrupts {
                    bank.interrupts = bank.interrupts.with(counter);
                }
            }
        }
    }

    fn general_input(self, bank: &Bank, number: u32, burst: &Burst) -> Input {
        let selector = bank.get(self.selector(number));
        let enabler = if self.design == Design::P6 { bank.get(self.selector(0)) } else { selector };
        // Nothing here runs in a guest.
        let guest_only = bit(selector, GUEST_ONLY) && !bit(selector, HOST_ONLY);
        let ring = if burst.kernel { KERNEL } else { USER };
        if !bit(enabler, ENABLE) || !bit(selector, ring) || guest_only {
            return Input::Off;
        }
        let code = (selector & 0xff | selector >> 24 & 0xf00) as u16;
        let unit_mask = (selector >> 8 & 0xff) as u16;
        let wired = self.is_wired(bank, number, code);
        let rate = burst.rate(|signal| wired && self.sees(bank, code, unit_mask, signal));
        let edge = bit(selector, EDGE);
        match selector >> 24 & 0xff {
            0 if edge => Input::Compares { holds: rate > 0, edge },
            0 => Input::Adds(rate),
            least => Input::Compares { holds: (rate >= least) != bit(selector, INVERT), edge },
        }
    }

    /// Whether this counter can count `code` at all.
    fn is_wired(self, bank: &Bank, number: u32, code: u16) -> bool {
        match (self.design, code) {
            (Design::P6, 0x10 | 0x14 | 0xc1) => number == 0,
            (Design::P6, 0x11..=0x13) => number == 1,
            (Design::Intel(_), 0) => false,
            (Design::Zen { .. }, 3) => {
                number.is_multiple_of(2) && bank.get(self.selector(number + 1)) == ZEN_MERGE
            }
            _ => true,
        }
    }

    fn sees(self, bank: &Bank, code: u16, unit_mask: u16, signal: Signal) -> bool {
        let selected = Signal::Event { code, unit_mask };
        match (signal, self.design) {
            (Signal::Offcore(bits), Design::Intel(IntelDesign { offcore: Some(codes), .. })) => {
                codes.into_iter().zip(OFFCORE_RESPONSE).any(|(offcore, register)| {
                    offcore == unit_mask << 8 | code && bank.get(register) & bits == bits
                })
            }
            (Signal::FrontEnd(value), _) => {
                selected == FRONT_END_EVENT && bank.read(FRONT_END) == Some(value)
            }
            _ => signal == selected,
        }
    }

    /// Sets `counter` going as a kernel would: on cycles if it can, and with its interrupt on.
    pub(crate) fn seize(self, bank: &mut Bank, counter: Counter) {
        let number = u32::from(counter.number());
        if counter.is_fixed() {
            let others = bank.get(FIXED_CONTROL) & !(0xf << (4 * number));
            bank.set(FIXED_CONTROL, others | 0xb << (4 * number));
        } else {
            let cycles = match self.design {
                Design::P6 => 0x79,
                Design::Intel(_) => 0x3c,
                _ => 0x76,
            };
            bank.set(self.selector(number), cycles | 1 << USER | 1 << KERNEL | 1 << INTERRUPT);
            let enabler = if self.design == Design::P6 { 0 } else { number };
            bank.set_bits(self.selector(enabler), 1 << ENABLE);
        }
        bank.set(self.count(counter), low_bits(self.width) - 0x7fff_0000);
        if let Some(control) = self.global_control() {
            bank.set_bits(control, 1 << counter.bit());
        }
    }
}
