//! Arm's PMUv3, under the names of the Architecture Reference Manual for A-profile.

use core::ops::RangeInclusive;

use pmukit_core::kernel::KernelPmu;
use pmukit_core::table::EventTable;
use pmukit_core::{
    Counter, CounterRead, CounterSet, Family, Field, GenericEvent, Placement, Pmu, Privilege,
    Program, Register, RegisterAddress, RegisterRole, RegisterWrite, Request, Selection,
    Virtualization, Width,
};

pub(crate) const EVENT: Field = Field::bits("event", 15, 0);
/// What Linux takes in `config1`.
pub(crate) const CONFIG1: &[Field] = &[Field::bit("long", 0), Field::bit("rdpmc", 1)];

const NOT_EL1: Field = Field::bit("P", 31);
const NOT_EL0: Field = Field::bit("U", 30);
const EL2: Field = Field::bit("NSH", 27);
const ENABLE: Field = Field::bit("E", 0);
const DIVIDE_CYCLES: Field = Field::bit("D", 3);
const LONG_CYCLES: Field = Field::bit("LC", 6);

const PMCR: Register = Register::new("PMCR_EL0", address(3, 9, 12, 0));
const PMCNTENSET: Register = Register::new("PMCNTENSET_EL0", address(3, 9, 12, 1));
const PMCNTENCLR: Register = Register::new("PMCNTENCLR_EL0", address(3, 9, 12, 2));
const PMOVSCLR: Register = Register::new("PMOVSCLR_EL0", address(3, 9, 12, 3));
const PMCCNTR: Register = Register::new("PMCCNTR_EL0", address(3, 9, 13, 0));
const PMINTENSET: Register = Register::new("PMINTENSET_EL1", address(0, 9, 14, 1));
const PMINTENCLR: Register = Register::new("PMINTENCLR_EL1", address(0, 9, 14, 2));
const PMCCFILTR: Register = Register::new("PMCCFILTR_EL0", address(3, 14, 15, 7));

/// The one event that the cycle counter counts.
const CPU_CYCLES: u64 = 0x11;
/// The cycle counter's place among the bits that enable counters.
const CYCLE_COUNTER: u8 = 31;

/// The common events that Linux lists wherever a core declares them.
const LONG_NAMED: &[RangeInclusive<u64>] = &[0x01..=0x1d, 0x1f..=0x30];
/// Those that every kernel with `caps/slots` names too.
const LATER_NAMED: &[RangeInclusive<u64>] =
    &[0x31..=0x3f, 0x4000..=0x4006, 0x4009..=0x400b, 0x4020..=0x4022, 0x4024..=0x4026];

/// A common event's bit in PMCEID0_EL0 and PMCEID1_EL0, in the order of the codes.
fn common_bit(code: u64) -> u128 {
    match code {
        0..=0x3f => 1 << code,
        0x4000..=0x403f => 1 << (code - 0x4000 + 64),
        _ => 0,
    }
}

const fn address(op1: u32, crn: u32, crm: u32, op2: u32) -> RegisterAddress {
    RegisterAddress(3 << 19 | op1 << 16 | crn << 12 | crm << 8 | op2 << 5)
}

/// The PMU of a 64-bit Arm core. Its cycle counter is fixed counter 0.
///
/// A register's address is bits 20 to 0 of the `msr x0` instruction that writes it. The user, kernel
/// and hypervisor levels are EL0, EL1 and EL2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArmPmu {
    /// The common events that a running kernel has found, and found missing.
    declared: u128,
    absent: u128,
}

impl ArmPmu {
    pub(crate) fn new(pmu: &Pmu) -> Option<Self> {
        (pmu.family == Family::Arm).then_some(Self { declared: 0, absent: 0 })
    }

    /// The PMU with what the kernel's `events` folder says, if it has one.
    pub(crate) fn under(kernel: &KernelPmu) -> Self {
        let code = |terms: &str| u64::from_str_radix(terms.strip_prefix("event=0x")?, 16).ok();
        let bits = |all, code| all | common_bit(code);
        let declared = kernel.aliases().iter().filter_map(|it| code(&it.terms)).fold(0, bits);
        let later = if kernel.read("caps/slots").is_some() { LATER_NAMED } else { &[] };
        let named = LONG_NAMED.iter().chain(later).cloned().flatten().fold(0, bits);
        Self { declared, absent: if declared == 0 { 0 } else { named & !declared } }
    }

    /// Whether the kernel has found that the core lacks this event, which would count 0.
    pub(crate) fn lacks(self, code: u64) -> bool {
        self.absent & common_bit(code) != 0
    }

    /// The common event with the same meaning, as Linux chooses it, if the core has one.
    pub(crate) fn generic(self, event: GenericEvent, table: &EventTable) -> Option<Selection> {
        let codes: &[u64] = match event {
            GenericEvent::Cycles => &[CPU_CYCLES],
            GenericEvent::Instructions => &[0x08],
            GenericEvent::CacheReferences => &[0x04],
            GenericEvent::CacheMisses => &[0x03],
            GenericEvent::Branches => &[0x21, 0x0c],
            GenericEvent::BranchMisses => &[0x10],
            GenericEvent::BusCycles => &[0x1d],
            GenericEvent::StalledCyclesFrontend => &[0x23],
            GenericEvent::StalledCyclesBackend => &[0x24],
            _ => &[],
        };
        let has = |&&code: &&u64| match self.declared {
            0 => code == CPU_CYCLES || table.by_code(code).next().is_some(),
            declared => declared & common_bit(code) != 0,
        };
        codes.iter().find(has).map(|&code| pmukit_core::Route::new(code, 0).into())
    }

    /// The event's number.
    pub(crate) fn code(self, request: &Request) -> Result<u64, &'static str> {
        let code = bare_code(&request.selection).ok_or("Arm's events have no masks or filters")?;
        EVENT.encode(code).map_err(|_| "Arm's event numbers have 16 bits")
    }

    /// The fixed counters that can count `code`.
    pub(crate) fn fixed_counters(self, code: u64) -> CounterSet {
        CounterSet::first(0, (code == CPU_CYCLES).into())
    }

    pub(crate) fn program(
        self,
        requests: &[Request],
        placement: &Placement,
    ) -> Result<Program, &'static str> {
        let (mut program, mut used, mut interrupting) = (Program::default(), 0, 0);
        for (request, slot) in requests.iter().zip(&placement.slots) {
            let (number, selector, read) = registers(slot.counter)?;
            let code = self.code(request)?;
            let selection = filter(request)? | if slot.counter.is_fixed() { 0 } else { code };
            let period = request.period.map_or(0, u64::from);
            if period > read.width.max() {
                return Err("the period does not fit in a counter's 32 bits");
            }
            let count = period.wrapping_neg() & read.width.max();
            program.start.push(RegisterWrite::whole(selector, RegisterRole::Control, selection));
            program.start.push(RegisterWrite::whole(read.register, RegisterRole::Count, count));
            program.reads.push(read);
            used |= 1 << number;
            interrupting |= u64::from(period != 0) << number;
        }
        let command = |register, bits| RegisterWrite::whole(register, RegisterRole::Command, bits);
        let cycles = used >> CYCLE_COUNTER != 0;
        let control = ENABLE.mask() | LONG_CYCLES.flag(cycles);
        program.start.push(command(PMOVSCLR, used));
        program.start.extend((interrupting != 0).then(|| command(PMINTENSET, interrupting)));
        program.start.push(RegisterWrite::shared(
            PMCR,
            control | DIVIDE_CYCLES.flag(cycles),
            control,
        ));
        program.start.push(command(PMCNTENSET, used));
        program.stop.push(command(PMCNTENCLR, used));
        program.stop.extend((interrupting != 0).then(|| command(PMINTENCLR, interrupting)));
        Ok(program)
    }
}

/// The event's code, if nothing else is needed to select it.
pub(crate) fn bare_code(selection: &Selection) -> Option<u64> {
    let code = selection.routes.first().map_or(0, |route| route.code);
    let is_bare = selection.routes.iter().all(|route| route.unit_mask == 0 && route.code == code)
        && (selection.filter, selection.extra) == Default::default();
    is_bare.then_some(code)
}

fn filter(request: &Request) -> Result<u64, &'static str> {
    if request.virtualization != Virtualization::default() {
        return Err("on Arm only a hypervisor can tell guests from the host");
    }
    let counts = |level| request.privilege.contains(level);
    Ok(NOT_EL0.flag(!counts(Privilege::USER))
        | NOT_EL1.flag(!counts(Privilege::KERNEL))
        | EL2.flag(counts(Privilege::HYPERVISOR)))
}

/// A counter's enable bit, selector and count.
fn registers(counter: Counter) -> Result<(u8, Register, CounterRead), &'static str> {
    let read = |register, width| CounterRead { register, width, rdpmc: None };
    let number = counter.number();
    let in_series = |stem, crm: u32| {
        Register::numbered(
            stem,
            number,
            address(3, 14, crm + u32::from(number / 8), u32::from(number % 8)),
        )
    };
    match (counter.is_fixed(), number) {
        (true, 0) => Ok((CYCLE_COUNTER, PMCCFILTR, read(PMCCNTR, Width::BITS_64))),
        (false, ..CYCLE_COUNTER) => {
            Ok((number, in_series("PMEVTYPER", 12), read(in_series("PMEVCNTR", 8), Width::BITS_32)))
        }
        _ => Err("Arm has at most 31 event counters and the cycle counter"),
    }
}
