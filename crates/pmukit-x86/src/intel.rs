//! Intel's P6 and architectural counters: their addresses, optional fields and fixed counters.

use pmukit_core::{
    CoreType, Counter, CounterSet, Filter, Register, RegisterAddress, Request, Route, Selection,
    Width, X86Identity,
};

use crate::error::EncodeError;
use crate::extra::{self, ExtraEvent};
use crate::microarchitecture::Microarchitecture;
use crate::registers::{EventSelect, FixedControl, IntelEventSelect, privilege};

const fn named(name: &'static str, address: u32) -> Register {
    Register::new(name, RegisterAddress(address))
}

pub(crate) const FIXED_CONTROL: Register = named("IA32_FIXED_CTR_CTRL", 0x38d);
pub(crate) const GLOBAL_STATUS: Register = named("IA32_PERF_GLOBAL_STATUS", 0x38e);
pub(crate) const GLOBAL_CONTROL: Register = named("IA32_PERF_GLOBAL_CTRL", 0x38f);
pub(crate) const STATUS_CLEAR: Register = named("IA32_PERF_GLOBAL_OVF_CTRL", 0x390);
pub(crate) const STATUS_SET: Register = named("IA32_PERF_GLOBAL_STATUS_SET", 0x391);
pub(crate) const IN_USE: Register = named("IA32_PERF_GLOBAL_INUSE", 0x392);
pub(crate) const CAPABILITIES: Register = named("IA32_PERF_CAPABILITIES", 0x345);
pub(crate) const METRICS: Register = named("IA32_PERF_METRICS", 0x329);

/// The bits that each fixed counter has in the lower half of IA32_FIXED_CTR_CTRL.
pub(crate) const FIXED_CONTROL_STRIDE: u8 = 4;

/// What each fixed counter counts, as perf_event codes it. An event select of 0 is a convention
/// for an event that no general counter has.
const FIXED_CODES: [u16; 7] = [0x00c0, 0x003c, 0x0300, 0x0400, 0x0073, 0x019c, 0x02c2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Intel {
    /// The architectural version, or 0 for the P6.
    pub(crate) version: u8,
    pub(crate) core: Microarchitecture,
    /// The bits of a selector that exist.
    pub(crate) valid_bits: u64,
    pub(crate) full_width_alias: bool,
    /// CPUID leaf 0xA's EBX: a set bit is an architectural event that is missing.
    pub(crate) missing_events: u32,
}

impl Intel {
    #[inline]
    pub(crate) fn new(
        version: u8,
        identity: Option<X86Identity>,
        core_type: Option<CoreType>,
    ) -> Self {
        use IntelEventSelect as Upper;
        use Microarchitecture::P6;
        let core = if version == 0 { P6 } else { Microarchitecture::of(identity, core_type) };
        let any_thread = matches!(version, 3 | 4);
        let transactions = version >= 3 && core.has_transactions();
        let valid_bits = u64::from(u32::MAX) & !EventSelect::ANY_THREAD.flag(!any_thread)
            | Upper::IN_TRANSACTION.flag(transactions)
            | Upper::CHECKPOINTED.flag(transactions)
            | Upper::ADAPTIVE_PEBS.flag(version >= 5)
            | Upper::BRANCH_LOGGING.flag(version >= 5)
            | Upper::EQUAL.flag(version >= 6)
            | Upper::SECOND_UNIT_MASK.flag(version >= 6);
        Self { version, core, valid_bits, full_width_alias: false, missing_events: 0 }
    }

    #[inline]
    pub(crate) fn usual_width(self) -> Width {
        use Microarchitecture::{Bonnell, KnightsLanding, Silvermont};
        let narrow = self.version < 3 || matches!(self.core, Bonnell | Silvermont | KnightsLanding);
        if narrow { Width::BITS_40 } else { Width::BITS_48 }
    }

    /// The counters that have addresses. IA32_FIXED_CTR_CTRL has room for eight.
    pub(crate) fn counters(self) -> CounterSet {
        match self.version {
            0 => CounterSet::first(2, 0),
            1 => CounterSet::first(8, 0),
            2..=5 => CounterSet::first(8, 8),
            _ => CounterSet::first(32, 8),
        }
    }

    pub(crate) fn has_global_control(self) -> bool {
        self.version >= 2
    }

    /// Whether selector 0's enable bit governs counter 1 too.
    pub(crate) fn shares_enable(self) -> bool {
        matches!(self.core, Microarchitecture::P6 | Microarchitecture::CoreDuo)
    }

    pub(crate) fn selector(self, number: u8) -> Register {
        let stem = if self.version == 0 { "PERFEVTSEL" } else { "IA32_PERFEVTSEL" };
        self.in_series(stem, number, 0x186, 0x1901)
    }

    pub(crate) fn counter(self, counter: Counter) -> Register {
        if counter.is_fixed() {
            return self.in_series("IA32_FIXED_CTR", counter.number(), 0x309, 0x1980);
        }
        let stem = if self.version == 0 { "PERFCTR" } else { "IA32_PMC" };
        self.in_series(stem, counter.number(), 0xc1, 0x1900)
    }

    pub(crate) fn full_width_counter(number: u8) -> Register {
        Register::numbered("IA32_A_PMC", number, RegisterAddress(0x4c1 + u32::from(number)))
    }

    /// Where to write `counter`, and whether that takes its whole width.
    pub(crate) fn counter_for_writing(self, counter: Counter) -> (Register, bool) {
        let whole = counter.is_fixed() || self.version >= 6;
        if !whole && self.full_width_alias {
            return (Self::full_width_counter(counter.number()), true);
        }
        (self.counter(counter), whole)
    }

    fn in_series(self, stem: &'static str, number: u8, first: u32, version_6: u32) -> Register {
        let offset = u32::from(number);
        let address = if self.version >= 6 { version_6 + 4 * offset } else { first + offset };
        Register::numbered(stem, number, RegisterAddress(address))
    }

    /// The event with this code, if it reads an extra register.
    pub(crate) fn extra_event(self, route: &Route) -> Option<&'static ExtraEvent> {
        let code = short_code(route)?;
        extra::events(self.core).iter().find(|event| event.code == code)
    }

    /// `route`, or the other response register's if only that has the event's bits. libpfm lists
    /// every mask under both registers.
    #[inline]
    pub(crate) fn rerouted(self, request: &Request, route: &Route) -> Route {
        let Some(value) = request.selection.extra else { return *route };
        let holds = |event: &ExtraEvent| value & !event.valid == 0;
        let misfit = self.extra_event(route).filter(|event| event.is_response() && !holds(event));
        let mut others = extra::events(self.core).iter().filter(|event| event.is_response());
        misfit.and_then(|_| others.find(|event| holds(event))).map_or(*route, |other| Route {
            counters: route.counters,
            register: Some(other.register.address()),
            ..route_of(other.code)
        })
    }

    /// The extra register that `route` reads and the value that `selection` needs there.
    #[inline]
    pub(crate) fn extra(
        self,
        selection: &Selection,
        route: &Route,
    ) -> Result<Option<(Register, u64)>, EncodeError> {
        let value = selection.extra.unwrap_or(0);
        let known = self.extra_event(route);
        let (register, valid) = match (route.register, known) {
            (None, None) if selection.extra.is_none() => return Ok(None),
            (None, None) => return Err(EncodeError::UnusedExtra { value }),
            (None, Some(event)) => (event.register, event.valid),
            (Some(address), Some(event)) if event.register.address() == address => {
                (event.register, event.valid)
            }
            (Some(address), _) => self.extra_register_at(address)?,
        };
        if value & !valid != 0 {
            return Err(EncodeError::InvalidExtra { register, value, valid });
        }
        Ok(Some((register, value)))
    }

    /// A register that a table names for a code of its own, with the bits that any event may set.
    fn extra_register_at(self, address: RegisterAddress) -> Result<(Register, u64), EncodeError> {
        let valid = match self.core {
            Microarchitecture::Unknown => u64::MAX,
            core => extra::events(core)
                .iter()
                .filter(|event| event.register.address() == address)
                .fold(0, |valid, event| valid | event.valid),
        };
        let register = extra::any_register_at(address).filter(|_| valid != 0);
        Ok((register.ok_or(EncodeError::NoSuchRegister { address })?, valid))
    }

    /// The counters that can count `route` under `filter`, given those that its table lists.
    pub(crate) fn counters_for(
        self,
        route: &Route,
        listed: CounterSet,
        filter: Filter,
    ) -> Result<CounterSet, EncodeError> {
        let fits_fixed = fits_a_fixed_counter(filter);
        if self.is_fixed_only(route) {
            let fixed = self.fixed_counter(route).map_or(listed.fixed(), CounterSet::from);
            return match fixed.iter().next() {
                Some(counter) if !fits_fixed => Err(EncodeError::FilteredFixedEvent { counter }),
                _ => Ok(fixed),
            };
        }
        let twin = self.fixed_counter(route).map_or(CounterSet::EMPTY, CounterSet::from);
        let mut general = listed.general();
        if general.is_empty() && !twin.is_empty() && !fits_fixed {
            general = CounterSet::ANY_GENERAL;
        }
        if filter.checkpointed {
            general = general & CounterSet::new(1 << 2, 0);
        }
        let fixed = if fits_fixed { listed.fixed() | twin } else { CounterSet::EMPTY };
        Ok(general & self.wired_counters(route) | fixed)
    }

    /// Whether the code is a convention that must never reach a selector.
    pub(crate) fn is_fixed_only(self, route: &Route) -> bool {
        self.version >= 2 && route.code == 0 && route.unit_mask != 0
    }

    /// The fixed counter that counts what `route` selects.
    fn fixed_counter(self, route: &Route) -> Option<Counter> {
        let code = short_code(route).filter(|_| self.version >= 2)?;
        let number = match code.to_be_bytes() {
            [unit_mask @ 1..=8, 0] => unit_mask - 1,
            _ => FIXED_CODES.iter().position(|&fixed| fixed == code)? as u8,
        };
        Counter::fixed(number)
    }

    /// The limits of the early cores, which hold for raw codes too.
    fn wired_counters(self, route: &Route) -> CounterSet {
        use Microarchitecture::{Core2, CoreDuo, P6};
        let mask = match (self.core, route.code) {
            (P6 | CoreDuo | Core2, 0x10 | 0x14) | (P6 | CoreDuo, 0xc1) => 0b01,
            (P6 | CoreDuo | Core2, 0x11..=0x13) => 0b10,
            _ => u32::MAX,
        };
        CounterSet::new(mask, 0)
    }
}

/// IA32_PERF_METRICS divides up fixed counter 3, and comes with it.
pub(crate) fn has_metrics(counters: CounterSet) -> bool {
    !(counters & CounterSet::new(0, 1 << 3)).is_empty()
}

/// What one fixed counter's share of IA32_FIXED_CTR_CTRL counts.
pub(crate) fn fixed_request(counter: Counter, control: FixedControl) -> Request {
    let mut request = Request::from(Selection::from(fixed_route(counter)));
    request.selection.filter.any_thread = control.has(FixedControl::ANY_THREAD);
    request.privilege =
        privilege(control.has(FixedControl::USER), control.has(FixedControl::KERNEL));
    request
}

/// The event of a fixed counter.
pub(crate) fn fixed_route(counter: Counter) -> Route {
    let pseudo_code = u16::from(counter.number() + 1) << 8;
    let code = FIXED_CODES.get(usize::from(counter.number())).copied().unwrap_or(pseudo_code);
    Route { counters: counter.into(), ..route_of(code) }
}

/// The route with this unit mask above this event select.
pub(crate) fn route_of(code: u16) -> Route {
    let [unit_mask, event] = code.to_be_bytes();
    Route::new(event.into(), unit_mask.into())
}

fn short_code(route: &Route) -> Option<u16> {
    Some(u16::from_be_bytes([route.unit_mask.try_into().ok()?, route.code.try_into().ok()?]))
}

/// AnyThread is the only filter that IA32_FIXED_CTR_CTRL has.
pub(crate) fn fits_a_fixed_counter(mut filter: Filter) -> bool {
    filter.any_thread = false;
    filter == Filter::default()
}
