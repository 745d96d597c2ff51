//! What a live counter is doing, from its registers.

use alloc::vec;
use alloc::vec::Vec;

use pmukit_core::{Counter, Order, Register, RegisterAddress, Request};

use crate::catalogue::Contents;
use crate::decode::selects_an_event;
use crate::intel::{self, FIXED_CONTROL_STRIDE, Intel};
use crate::netburst::{self, NetBurst, numbering, wiring};
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{Cccr, Cesr, Escr, EventSelect, FixedControl};
use crate::selector::SelectorFormat;

/// One counter as its control registers describe it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterState {
    /// Its own control bits let it count, whatever a global control says. Where it has no enable bit
    /// of its own, its privilege bits decide. A counter that cannot stop is never called enabled.
    pub enabled: bool,
    /// It is enabled, or holds an event select, which by Intel's convention marks it as taken.
    /// Linux leaves such selects behind.
    pub claimed: bool,
    /// It interrupts on overflow.
    pub interrupts: bool,
    /// What it is set to count, if it is claimed.
    pub request: Option<Request>,
    /// The ESCR, replay and extra registers that an enabled counter depends on, with their values.
    pub held: Vec<(RegisterAddress, u64)>,
}

impl CounterState {
    fn new(enabled: bool, interrupts: bool, request: Request) -> Self {
        let claimed = enabled || request.selection.routes.iter().any(|route| route.code != 0);
        Self { enabled, claimed, interrupts, request: claimed.then_some(request), held: Vec::new() }
    }
}

impl X86Pmu {
    /// The registers with bits that control `counter` whatever it counts, its own first.
    pub fn controls(&self, counter: Counter) -> Vec<Register> {
        let number = counter.number();
        let (own, shared) = match self.scheme {
            Scheme::Pentium(pentium) => (pentium.selector(number).0, None),
            Scheme::NetBurst(_) => (wiring::cccr_register(counter), None),
            Scheme::Intel(_) if counter.is_fixed() => {
                (intel::FIXED_CONTROL, Some(intel::GLOBAL_CONTROL))
            }
            Scheme::Intel(intel) if intel.shares_enable() && number == 1 => {
                (intel.selector(number), Some(intel.selector(0)))
            }
            Scheme::Intel(intel) => (
                intel.selector(number),
                intel.has_global_control().then_some(intel::GLOBAL_CONTROL),
            ),
            Scheme::Amd(amd) => {
                (amd.selector(number), amd.global_control.then_some(crate::amd::GLOBAL_CONTROL))
            }
        };
        let mut registers = vec![own];
        registers.extend(shared);
        registers
    }

    /// Every register that selects or enables an event, and so all that [`X86Pmu::inspect`] reads.
    #[doc(hidden)]
    pub fn inspected_registers(&self) -> Vec<Register> {
        use Contents::{Escr, Extra, ReplayEnable, ReplayMatrix};
        let mut registers: Vec<_> =
            self.every_counter().iter().flat_map(|counter| self.controls(counter)).collect();
        for (register, contents) in self.catalogue() {
            if matches!(contents, Escr | Extra | ReplayEnable | ReplayMatrix) {
                registers.push(register);
            }
        }
        registers.order_by_key(|register| register.address());
        registers.dedup();
        registers
    }

    /// Finds out what `counter` is doing, reading through `read` only the registers that matter.
    /// A counter that this PMU lacks is idle.
    pub fn inspect<E>(
        &self,
        counter: Counter,
        mut read: impl FnMut(RegisterAddress) -> Result<u64, E>,
    ) -> Result<CounterState, E> {
        if !self.every_counter().contains(counter) {
            return Ok(CounterState::default());
        }
        let number = counter.number();
        let own = read(self.controls(counter)[0].address())?;
        match self.scheme {
            Scheme::Pentium(pentium) => {
                let request = pentium.request(Cesr(own >> pentium.selector(number).1));
                let enabled = self.is_stoppable() && !request.privilege.is_empty();
                Ok(CounterState::new(enabled, false, request))
            }
            Scheme::NetBurst(netburst) => inspect_netburst(netburst, counter, Cccr(own), read),
            Scheme::Intel(_) if counter.is_fixed() => {
                let control = FixedControl(own >> (FIXED_CONTROL_STRIDE * number));
                let request = intel::fixed_request(counter, control);
                Ok(match request.privilege.is_empty() {
                    true => CounterState::default(),
                    false => CounterState::new(true, control.has(FixedControl::INTERRUPT), request),
                })
            }
            Scheme::Intel(intel) => inspect_intel(intel, counter, EventSelect(own), read),
            Scheme::Amd(amd) => {
                let selector = EventSelect(own);
                let request = SelectorFormat::from(amd).request(selector);
                let enabled = selector.has(EventSelect::ENABLE);
                Ok(CounterState::new(enabled, selector.has(EventSelect::INTERRUPT), request))
            }
        }
    }
}

fn inspect_intel<E>(
    intel: Intel,
    counter: Counter,
    selector: EventSelect,
    mut read: impl FnMut(RegisterAddress) -> Result<u64, E>,
) -> Result<CounterState, E> {
    let mut request = SelectorFormat::from(intel).request(selector);
    let enabled = if intel.shares_enable() {
        let first = match counter.number() {
            0 => selector,
            _ => EventSelect(read(intel.selector(0).address())?),
        };
        first.has(EventSelect::ENABLE) && !request.privilege.is_empty()
    } else {
        selector.has(EventSelect::ENABLE)
    };
    let mut held = Vec::new();
    if let Some(event) = intel.extra_event(&request.selection.routes[0]).filter(|_| enabled) {
        let address = event.register.address();
        let value = read(address)?;
        request.selection.routes[0].register = Some(address);
        request.selection.extra = Some(value);
        held.push((address, value));
    }
    let interrupts = selector.has(EventSelect::INTERRUPT);
    Ok(CounterState { held, ..CounterState::new(enabled, interrupts, request) })
}

fn inspect_netburst<E>(
    netburst: NetBurst,
    counter: Counter,
    cccr: Cccr,
    mut read: impl FnMut(RegisterAddress) -> Result<u64, E>,
) -> Result<CounterState, E> {
    if ![Cccr::ENABLE, Cccr::CASCADE, Cccr::EXTENDED_CASCADE].iter().any(|&bit| cccr.has(bit)) {
        return Ok(CounterState::default());
    }
    let interrupts = cccr.has(Cccr::INTERRUPT_THREAD0) || cccr.has(Cccr::INTERRUPT_THREAD1);
    let mut state = CounterState { enabled: true, claimed: true, interrupts, ..Default::default() };
    let Some(escr) = netburst.escr_feeding(counter, cccr) else { return Ok(state) };
    let mut hold = |register: Register| {
        let value = read(register.address())?;
        state.held.push((register.address(), value));
        Ok(value)
    };
    let mut request = netburst.request(escr.register.address(), Escr(hold(escr.register)?), cccr);
    if numbering::number_of(&request.selection.routes[0]) == Some(numbering::REPLAY_EVENT) {
        request.selection.tagging.pebs_enable = hold(netburst::PEBS_ENABLE)? as u32;
        request.selection.tagging.pebs_matrix_vert = hold(netburst::PEBS_MATRIX_VERT)? as u32;
    }
    state.request = selects_an_event(&request).then_some(request);
    Ok(state)
}
