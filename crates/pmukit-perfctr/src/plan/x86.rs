//! Controls for x86, within the rules that the driver has for each type of processor.

use pmukit_core::{
    ActiveThreads, Counter, CounterSet, CpuIdentity, Failure, Family, Pmu, RegisterValue, Request,
    Routes,
};
use pmukit_x86::registers::{Cesr, EventSelect};
use pmukit_x86::{PlaceError, X86Pmu};

use super::{Layout, conflict, refusal, unsupported};
use crate::control::{Control, Slot};
use crate::driver::Description;
use crate::kernel::Errno;

/// Asks a Pentium 4's `rdpmc` for only the low 32 bits, which is all that the driver keeps.
const FAST_RDPMC: u32 = 1 << 31;
/// A P6's counter 1 runs only while counter 0 is enabled, so that one counts instructions unread.
const P6_FILLER: Slot = Slot { map: 0, selector: 0x0041_00c0, auxiliary: 0, restart: None };
const LONGEST_PERIOD: u64 = 1 << 31;
const OFFCORE_REGISTERS: [u32; 2] = [0x1a6, 0x1a7];
const OFFCORE_BITS: u64 = 0xf7ff;
const PEBS_ENABLE_BITS: u64 = 0x0100_0607;
const PEBS_MATRIX_BITS: u64 = 0b11;

/// The driver's code for a group of its CPU types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    P5,
    /// The WinChip and the C3, whose selectors hold an event and nothing else.
    Centaur,
    P6,
    P4 {
        hyper_threads: bool,
    },
    /// From Core 2 to Westmere, with this many offcore response registers.
    Core2 {
        offcore: usize,
    },
    Amd {
        wide_selector: bool,
        per_thread_northbridge: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) pmu: X86Pmu,
    kind: Kind,
    /// The processor's counters that the driver does not know.
    unknown: CounterSet,
}

impl Rules {
    /// `None` if the driver does not know this processor, or takes it for one of another family.
    pub(super) fn new(pmu: &Pmu, driver: &Description) -> Option<Self> {
        let model = match pmu.identity {
            Some(CpuIdentity::X86(identity)) => identity.model,
            _ => 0,
        };
        let first = CounterSet::first;
        let (kind, known) = match (driver.cpu_type, pmu.family) {
            (1 | 2 | 6, Family::P5) => (Kind::P5, first(2, 0)),
            (7 | 8, Family::WinChipC6 | Family::WinChip2) | (10, Family::ViaC3) => {
                (Kind::Centaur, first(2, 0))
            }
            (3..=5 | 14 | 17, Family::P6 | Family::Intel { version: 1 }) => (Kind::P6, first(2, 0)),
            // It takes any later core for a Pentium Pro, and would never enable counter 1.
            (3, Family::Intel { .. }) => (Kind::P6, first(1, 0)),
            (11 | 12 | 16, Family::NetBurst) => {
                (Kind::P4 { hyper_threads: driver.has_hyper_threads }, first(18, 0))
            }
            (18, Family::Intel { .. }) => (Kind::Core2 { offcore: 0 }, first(2, 3)),
            (20, Family::Intel { .. }) => {
                let fixed = if driver.fixed_counters > 3 { 0 } else { driver.fixed_counters };
                (Kind::Core2 { offcore: 0 }, first(2, fixed))
            }
            (21, Family::Intel { .. }) => (Kind::Core2 { offcore: 1 }, first(4, 3)),
            (22, Family::Intel { .. }) => (Kind::Core2 { offcore: 2 }, first(4, 3)),
            (cpu_type @ (9 | 13 | 15 | 19), Family::Amd) => {
                // On a dual-core K8 of revision E, either core's selectors reset the northbridge's.
                let erratum =
                    cpu_type == 15 && (0x20..0x40).contains(&model) && driver.has_several_cpus;
                (
                    Kind::Amd { wide_selector: cpu_type == 19, per_thread_northbridge: !erratum },
                    first(4, 0),
                )
            }
            _ => return None,
        };
        let pmu = X86Pmu::new(pmu)?;
        Some(Self { unknown: pmu.counters() - known, pmu, kind })
    }

    pub(super) fn counters(&self) -> CounterSet {
        self.pmu.counters() - self.unknown
    }

    pub(super) fn plan(&self, requests: &[Request]) -> Result<Layout, Failure> {
        let placement = self.pmu.place(requests, self.unknown).map_err(|error| match error {
            PlaceError::Request { error, .. } => unsupported(error),
            _ if requests.len() == 1 => {
                refusal(Errno::EINVAL, "knows no counter that has this event")
            }
            clash => conflict(clash),
        })?;
        let mut control = Control::default();
        let mut slots = Vec::new();
        for (request, placed) in requests.iter().zip(&placement.slots) {
            let mut request = *request;
            request.selection.routes =
                Routes::from(request.selection.routes[usize::from(placed.route)]);
            slots.push(self.slot(&request, placed.counter, &mut control.shared)?);
        }
        if self.kind == Kind::P6 && slots.iter().all(|slot| slot.map != 0) {
            slots.push(P6_FILLER);
        }
        Ok(Layout::new(control, &slots, requests.len()))
    }

    /// The slot for a request with one route. What it needs in a shared register goes to `shared`.
    fn slot(
        &self,
        request: &Request,
        counter: Counter,
        shared: &mut [u32; 2],
    ) -> Result<Slot, Failure> {
        let values = self.pmu.registers(request).map_err(unsupported)?;
        let value = |key| values.iter().find(|value| value.key == key).map_or(0, |it| it.value);
        if request.period.is_some_and(|period| period.get() > LONGEST_PERIOD) {
            return Err(refusal(Errno::EINVAL, "takes no period above 2147483648"));
        }
        let preload = self.pmu.preload(counter, request).map_err(unsupported)?;
        let index = self.pmu.counter_read(counter).rdpmc.map_or(counter.number().into(), |it| it.0);
        let mut slot =
            Slot { map: index, restart: request.period.map(|_| preload as u32), ..Slot::default() };

        let selector = match self.kind {
            Kind::P5 if Cesr(value("evtsel")).has(Cesr::PIN_CONTROL) => {
                return Err(refusal(Errno::EPERM, "does not allow pin control"));
            }
            Kind::P5 | Kind::Centaur => value("evtsel"),
            Kind::P4 { hyper_threads } => {
                let replay = [value("pebs_enable"), value("pebs_matrix_vert")];
                check_pentium_4(request, replay, hyper_threads)?;
                // The placement has made sure that every request wants the same values, or none.
                *shared = [0, 1].map(|register| shared[register] | replay[register] as u32);
                slot.map |= FAST_RDPMC;
                value("escr") << 32 | value("cccr")
            }
            Kind::P6 | Kind::Core2 { .. } | Kind::Amd { .. } => {
                if let Some(extra) = values.iter().find(|value| value.key == "extra") {
                    shared[self.offcore_register(extra)?] = extra.value as u32;
                }
                self.event_select(EventSelect(value("evtsel")), counter)?.0
            }
        };
        (slot.selector, slot.auxiliary) = (selector as u32, (selector >> 32) as u32);
        Ok(slot)
    }

    fn event_select(
        &self,
        selector: EventSelect,
        counter: Counter,
    ) -> Result<EventSelect, Failure> {
        if selector.has(EventSelect::PIN_CONTROL) || selector.has(EventSelect::ANY_THREAD) {
            return Err(refusal(Errno::EPERM, "allows neither pin control nor AnyThread"));
        }
        if selector.0 >> 32 != 0 && !matches!(self.kind, Kind::Amd { wide_selector: true, .. }) {
            return Err(unsupported("the perfctr driver would drop this selector's bits above 31"));
        }
        let northbridge = selector.get(EventSelect::EVENT) & 0xe0 == 0xe0;
        if northbridge && matches!(self.kind, Kind::Amd { per_thread_northbridge: false, .. }) {
            let reason =
                "allows no northbridge event for a thread on a multi-core K8 of revision E";
            return Err(refusal(Errno::EPERM, reason));
        }
        Ok(match self.kind {
            Kind::P6 => selector.flag(EventSelect::ENABLE, counter.number() == 0),
            _ if counter.is_fixed() => {
                selector.flag(EventSelect::EVENT, false).flag(EventSelect::UNIT_MASK, false)
            }
            _ => selector,
        })
    }

    /// Which of the control's two shared words takes `extra`.
    fn offcore_register(&self, extra: &RegisterValue) -> Result<usize, Failure> {
        let offered = if let Kind::Core2 { offcore } = self.kind { offcore } else { 0 };
        let address = extra.register.map(|register| register.address().0);
        let position = OFFCORE_REGISTERS[..offered].iter().position(|&it| Some(it) == address);
        let position = position.ok_or_else(|| {
            unsupported("the perfctr driver cannot write this event's extra register")
        })?;
        if extra.value & !OFFCORE_BITS != 0 {
            return Err(refusal(Errno::EINVAL, "allows only bits 0xf7ff in an offcore response"));
        }
        Ok(position)
    }
}

fn check_pentium_4(
    request: &Request,
    [enable, matrix]: [u64; 2],
    hyper_threads: bool,
) -> Result<(), Failure> {
    let options = request.netburst;
    if options.active_threads != ActiveThreads::Any && !hyper_threads {
        return Err(refusal(
            Errno::EINVAL,
            "allows no choice of active threads without Hyper-Threading",
        ));
    }
    if options.sibling_privilege.is_some_and(|levels| !levels.is_empty()) {
        return Err(refusal(Errno::EINVAL, "does not let a thread count the other hyper-thread"));
    }
    if enable & !PEBS_ENABLE_BITS != 0 || matrix & !PEBS_MATRIX_BITS != 0 {
        return Err(refusal(Errno::EPERM, "does not allow the PEBS bits of this replay metric"));
    }
    Ok(())
}
