//! The ordered writes that start and stop a placement.
//!
//! Every family follows one order: disable our counters, write the registers that they depend on,
//! load them, clear their overflow bits, and enable last.

use alloc::vec::Vec;

use pmukit_core::{
    Counter, CounterRead, CounterSet, Placement, Program, RdpmcIndex, Register, RegisterRole,
    RegisterWrite, Request, Route,
};

use crate::amd::{self, Amd};
use crate::encode::{Encoding, replay_values};
use crate::errata::Errata;
use crate::error::EncodeError;
use crate::intel::{self, FIXED_CONTROL_STRIDE, Intel};
use crate::netburst::{Controls, wiring};
use crate::pentium::{HALF_BITS, Pentium};
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{Cccr, Cesr, EventSelect, FixedControl};

const RDPMC_FIXED: u32 = 0x4000_0000;
/// The counter of a merge event holds bits 63:48 of its neighbour's count.
const MERGED_SIGN_BITS: u64 = 0xffff;

/// One request on its counter.
struct Seated<'a> {
    request: &'a Request,
    route: &'a Route,
    counter: Counter,
    preload: u64,
}

/// A program's writes, sorted into the steps that they belong to.
#[derive(Default)]
struct Steps {
    disable: Vec<RegisterWrite>,
    prepare: Vec<RegisterWrite>,
    load: Vec<RegisterWrite>,
    enable: Vec<RegisterWrite>,
    stop: Vec<RegisterWrite>,
    /// The counters that run AMD's merge event, which need their global bits like any other.
    merge_counters: CounterSet,
}

fn control(register: Register, value: u64) -> RegisterWrite {
    RegisterWrite::whole(register, RegisterRole::Control, value)
}

fn count(register: Register, value: u64) -> RegisterWrite {
    RegisterWrite::whole(register, RegisterRole::Count, value)
}

/// Adds `write` to a step, or joins it to the step's write of the same register.
fn join(step: &mut Vec<RegisterWrite>, write: RegisterWrite) {
    match step.iter_mut().find(|earlier| earlier.register == write.register) {
        Some(earlier) => {
            earlier.value |= write.value;
            earlier.owned |= write.owned;
        }
        None => step.push(write),
    }
}

impl X86Pmu {
    /// The accesses that run `placement`, which must be valid for `requests`.
    ///
    /// In a register that serves several counters, a write owns only the bits of these.
    pub fn program(
        &self,
        requests: &[Request],
        placement: &Placement,
    ) -> Result<Program, EncodeError> {
        self.verify(requests, &placement.slots)?;
        let mut program = Program::default();
        let mut steps = Steps::default();
        let ours: CounterSet = placement.slots.iter().map(|slot| slot.counter).collect();
        for (position, (request, slot)) in requests.iter().zip(&placement.slots).enumerate() {
            let route = request.selection.routes.get(usize::from(slot.route));
            let route = route.ok_or(EncodeError::Misplaced { request: position })?;
            let encoding = self.encode(request, route)?;
            let preload = self.preload(slot.counter, request)?;
            let event = Seated { request, route, counter: slot.counter, preload };
            match (self.scheme, encoding) {
                (Scheme::Pentium(pentium), Encoding::Pentium(selector)) => {
                    steps.add_pentium(pentium, &event, selector, self.is_stoppable());
                }
                (Scheme::Intel(intel), Encoding::Selector { selector, extra }) => {
                    steps.add_intel(intel, &event, selector, extra, ours);
                }
                (Scheme::Amd(amd), Encoding::Selector { selector, .. }) => {
                    steps.add_amd(amd, &event, selector);
                }
                (_, Encoding::NetBurst(controls)) => steps.add_netburst(&event, controls),
                _ => return Err(EncodeError::NoEvent),
            }
            program.reads.push(self.counter_read(slot.counter));
        }
        match self.scheme {
            _ if ours.is_empty() => {}
            Scheme::Intel(intel) if intel.has_global_control() => {
                steps.add_reset(intel, self.errata, ours.general());
                steps.add_global_control(intel::GLOBAL_CONTROL, intel::STATUS_CLEAR, ours);
            }
            Scheme::Intel(intel) if intel.shares_enable() => steps.share_enable(intel, ours),
            Scheme::Amd(amd) if amd.global_control => {
                let running = ours | steps.merge_counters;
                steps.add_global_control(amd::GLOBAL_CONTROL, amd::STATUS_CLEAR, running);
            }
            _ => {}
        }
        program.start = [steps.disable, steps.prepare, steps.load, steps.enable].concat();
        program.stop = steps.stop;
        Ok(program)
    }

    /// Where `counter`'s count is read. On a Pentium 4, bit 31 of the `rdpmc` index asks for a
    /// quicker read of the low 32 bits, and is left clear here.
    pub fn counter_read(&self, counter: Counter) -> CounterRead {
        let number = counter.number();
        let register = match self.scheme {
            Scheme::Pentium(pentium) => pentium.counter(number),
            Scheme::NetBurst(_) => wiring::counter_register(counter),
            Scheme::Intel(intel) => intel.counter(counter),
            Scheme::Amd(amd) => amd.counter(number),
        };
        let index = u32::from(number) | if counter.is_fixed() { RDPMC_FIXED } else { 0 };
        let rdpmc = (self.scheme != Scheme::Pentium(Pentium::Classic)).then_some(RdpmcIndex(index));
        CounterRead { register, width: self.width(counter), rdpmc }
    }
}

impl Steps {
    fn add_pentium(
        &mut self,
        pentium: Pentium,
        event: &Seated<'_>,
        selector: Cesr,
        stoppable: bool,
    ) {
        let number = event.counter.number();
        let (register, shift) = pentium.selector(number);
        let half = |value: u64| match pentium {
            Pentium::ViaC3 => control(register, value),
            _ => RegisterWrite::shared(register, ((1 << HALF_BITS) - 1) << shift, value << shift),
        };
        if stoppable {
            join(&mut self.disable, half(0));
            join(
                &mut self.stop,
                half(selector.flag(Cesr::USER, false).flag(Cesr::KERNEL, false).0),
            );
            join(&mut self.enable, half(selector.0));
        } else {
            // It goes on counting its old event until the new one is selected.
            join(&mut self.prepare, half(selector.0));
        }
        self.load.push(count(pentium.counter(number), 0));
    }

    fn add_netburst(&mut self, event: &Seated<'_>, Controls { wiring, escr, cccr }: Controls) {
        let cccr_register = wiring::cccr_register(event.counter);
        self.disable.push(control(cccr_register, 0));
        for (register, value) in replay_values(event.request) {
            if value != 0 {
                join(&mut self.prepare, control(register, value));
            }
        }
        self.prepare.push(control(wiring.register, escr.0));
        // Erratum N15: one write of a counter may not take.
        self.load.extend([count(wiring::counter_register(event.counter), event.preload); 2]);
        // A cascaded counter must be waiting before its partner can overflow.
        let position = if cccr.has(Cccr::CASCADE) { 0 } else { self.enable.len() };
        self.enable.insert(position, control(cccr_register, cccr.0));
        let stopped = cccr.flag(Cccr::ENABLE, false).flag(Cccr::CASCADE, false);
        self.stop.push(control(cccr_register, stopped.0));
    }

    fn add_intel(
        &mut self,
        intel: Intel,
        event: &Seated<'_>,
        selector: EventSelect,
        extra: Option<(Register, u64)>,
        ours: CounterSet,
    ) {
        let number = event.counter.number();
        if let Some((register, value)) = extra {
            join(&mut self.prepare, control(register, value));
        }
        self.load.push(count(intel.counter_for_writing(event.counter).0, event.preload));
        if event.counter.is_fixed() {
            return self.add_fixed(number, selector);
        }
        let register = intel.selector(number);
        if !intel.shares_enable() {
            return self.add_selector(register, selector, !intel.has_global_control());
        }

        // Selector 0's enable bit may be running someone else's counter 1. So it is cleared only if
        // both counters are ours, and otherwise a counter stops by losing its privilege bits.
        let idle = selector.flag(EventSelect::USER, false).flag(EventSelect::KERNEL, false);
        if number == 0 && ours.len() == 1 {
            let all_but_enable = !EventSelect::ENABLE.mask();
            self.disable.push(RegisterWrite::shared(register, all_but_enable, 0));
            self.enable.push(control(register, selector.0));
            self.stop.push(RegisterWrite::shared(
                register,
                all_but_enable,
                idle.0 & all_but_enable,
            ));
        } else if number == 0 {
            self.disable.insert(0, control(register, 0));
            self.enable.push(control(register, selector.0));
            self.stop.insert(0, control(register, idle.flag(EventSelect::ENABLE, false).0));
        } else {
            self.disable.push(control(register, 0));
            let running = selector.flag(EventSelect::ENABLE, intel.version > 0);
            self.enable.insert(0, control(register, running.0));
            self.stop.push(control(register, idle.flag(EventSelect::ENABLE, false).0));
        }
    }

    /// Enables counter 1 through selector 0, when that is not ours.
    fn share_enable(&mut self, intel: Intel, ours: CounterSet) {
        if ours.bits() & 1 == 0 {
            let enable = EventSelect::ENABLE.mask();
            self.enable.push(RegisterWrite::shared(intel.selector(0), enable, enable));
        }
    }

    /// Runs for a moment, on each of `counters`, the events that an erratum asks for.
    fn add_reset(&mut self, intel: Intel, errata: Errata, counters: CounterSet) {
        let run = |bits| RegisterWrite::shared(intel::GLOBAL_CONTROL, counters.bits(), bits);
        for value in errata.reset_selectors().filter(|_| !counters.is_empty()) {
            let select = |counter: Counter| control(intel.selector(counter.number()), value);
            self.disable.extend(counters.iter().map(select).chain([run(counters.bits()), run(0)]));
        }
    }

    fn add_fixed(&mut self, number: u8, selector: EventSelect) {
        let bits = FixedControl(0)
            .flag(FixedControl::KERNEL, selector.has(EventSelect::KERNEL))
            .flag(FixedControl::USER, selector.has(EventSelect::USER))
            .flag(FixedControl::ANY_THREAD, selector.has(EventSelect::ANY_THREAD))
            .flag(FixedControl::INTERRUPT, selector.has(EventSelect::INTERRUPT));
        let shift = FIXED_CONTROL_STRIDE * number;
        let share =
            |value: u64| RegisterWrite::shared(intel::FIXED_CONTROL, 0xf << shift, value << shift);
        join(&mut self.enable, share(bits.0));
        join(&mut self.stop, share(0));
    }

    fn add_amd(&mut self, amd: Amd, event: &Seated<'_>, selector: EventSelect) {
        let number = event.counter.number();
        self.load.push(count(amd.counter(number), event.preload));
        self.add_selector(amd.selector(number), selector, !amd.global_control);
        if amd.needs_merge(event.route) {
            let partner = amd.selector(number + 1);
            let sign = if event.preload == 0 { 0 } else { MERGED_SIGN_BITS };
            self.load.push(count(amd.counter(number + 1), sign));
            self.enable.insert(0, control(partner, amd::MERGE.0));
            self.stop.push(control(partner, 0));
            self.merge_counters = self.merge_counters | CounterSet::new(2 << number, 0);
        }
    }

    /// A selector with its own enable bit. Stopped, it keeps its event, which marks it as taken.
    fn add_selector(&mut self, register: Register, selector: EventSelect, disable_first: bool) {
        if disable_first {
            self.disable.push(control(register, 0));
        }
        self.enable.push(control(register, selector.0));
        self.stop.push(control(register, selector.flag(EventSelect::ENABLE, false).0));
    }

    /// Starts and stops all our counters in the same cycle.
    fn add_global_control(&mut self, register: Register, status_clear: Register, ours: CounterSet) {
        let off = RegisterWrite::shared(register, ours.bits(), 0);
        self.disable.insert(0, off);
        self.load.push(RegisterWrite::whole(status_clear, RegisterRole::Command, ours.bits()));
        self.enable.push(RegisterWrite::shared(register, ours.bits(), ours.bits()));
        self.stop.insert(0, off);
    }
}
