//! From a resolved event to what the driver is asked for. What it would count wrongly is refused.

use std::ffi::CString;

use pmukit_core::{
    Cause, CounterSet, Failure, Family, PerfOptions, Pmu, Privilege, Request, ResolvedEvent,
    SourceKind, Virtualization,
};
use pmukit_x86::X86Pmu;

use crate::abi::{Allocation, CAP_READ, CAP_SYSTEM, CAP_USER, Class};
use crate::driver::Driver;
use crate::names::has_prefix;
use crate::sys::SystemCall;

const EDGE: u64 = 1 << 18;
const INTERRUPT: u64 = 1 << 20;
const ANY_THREAD: u64 = 1 << 21;
const ENABLE: u64 = 1 << 22;

/// How to allocate one event.
#[derive(Debug)]
pub(crate) enum Recipe {
    /// By the system call, in the first of these ways that finds a counter.
    Direct(SystemCall, Vec<Way>),
    /// By one of libpmc's older names, with its qualifiers.
    Named(CString),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Way {
    pub(crate) allocation: Allocation,
    /// The counters that count it rightly, if we know. The driver does only up to Broadwell.
    pub(crate) counters: Option<CounterSet>,
}

impl Recipe {
    /// The recipe, and the levels that it counts. `pmus` are the machine's core types.
    pub(crate) fn new(
        driver: &Driver,
        pmus: &[Pmu],
        event: &ResolvedEvent,
    ) -> Result<(Self, Privilege), Failure> {
        if let Some(failure) = &event.unavailable {
            return Err(failure.clone());
        }
        if event.options != PerfOptions::default() || event.virtualization != Virtualization::Both {
            return Err(unsupported("of the modifiers, hwpmc has only user and kernel"));
        }
        let privilege = event.privilege.unwrap_or_default() - Privilege::HYPERVISOR;
        if privilege.is_empty() {
            return Err(unsupported("hwpmc cannot count a hypervisor"));
        }
        let name = event.sources.iter().find_map(|source| source.libpmc_name.as_deref());
        let name = name.or_else(|| driver.generic_name(event));
        if privilege != Privilege::default() && driver.has_class(Class::POWER8) {
            return Err(unsupported(
                "pmukit does not know that hwpmc keeps to a privilege on POWER",
            ));
        }
        match (encoded(driver, pmus, event, privilege)?, driver.system_call(), name) {
            (Some(ways), Ok(call), _) => Ok((Self::Direct(call, ways), privilege)),
            (_, _, Some(name)) => named(driver, name, event.privilege.map(|_| privilege)),
            (Some(_), Err(failure), None) => Err(failure),
            (None, _, None) => Err(unsupported("hwpmc has no such event on this CPU")
                .with_remedy("name one of libpmc's events, with `--syntax pmcstat`")),
        }
    }

    /// Whether it also moves the other hyper-thread's counter, which the driver does not prevent.
    pub(crate) fn leaks(&self, driver: &Driver, pmus: &[Pmu]) -> bool {
        let Self::Direct(_, ways) = self else { return false };
        // These cores have eight general counters when they run one thread.
        let smt = driver.counters(Class::IAP).len() < 8;
        let leaks_on = |encoder: X86Pmu| {
            let general = ways.iter().filter(|way| way.allocation.class == Class::IAP);
            let mut requests =
                general.filter_map(|way| encoder.request_from_perf(way.allocation.config, 0).ok());
            requests.any(|request| encoder.leaks(&request))
        };
        smt && pmus.iter().filter_map(X86Pmu::new).any(leaks_on)
    }

    /// How many counters could take it. Those with the fewest must choose first.
    pub(crate) fn freedom(&self) -> usize {
        match self {
            Self::Direct(_, ways) => {
                ways.iter().map(|way| way.counters.unwrap_or(CounterSet::ANY_GENERAL).len()).sum()
            }
            Self::Named(_) => usize::MAX,
        }
    }
}

fn unsupported(message: impl Into<String>) -> Failure {
    Failure::new(Cause::Unsupported, message)
}

fn drops_second_register() -> Failure {
    unsupported("hwpmc does not program the second register that this event needs")
}

fn capabilities(privilege: Privilege) -> u32 {
    let level = |level, capability| if privilege.contains(level) { capability } else { 0 };
    CAP_READ | level(Privilege::USER, CAP_USER) | level(Privilege::KERNEL, CAP_SYSTEM)
}

/// The class of a PMU's general counters, if we encode for it.
pub(crate) fn general_class(pmu: &Pmu) -> Option<Class> {
    match pmu.family {
        Family::Intel { .. } => Some(Class::IAP),
        Family::Amd => Some(Class::K8),
        _ => None,
    }
}

/// The ways that suit every core type, since the driver programs them all alike.
/// `None` if the event has no request that we can encode.
fn encoded(
    driver: &Driver,
    pmus: &[Pmu],
    event: &ResolvedEvent,
    privilege: Privilege,
) -> Result<Option<Vec<Way>>, Failure> {
    let mut each_type = Vec::new();
    for source in &event.sources {
        if let (SourceKind::Core(core), Some(mut request)) = (source.kind, source.request)
            && let Some(pmu) = pmus.get(core)
            && let (Some(class), Some(encoder)) = (general_class(pmu), X86Pmu::new(pmu))
        {
            (request.privilege, request.period) = (privilege, None);
            let counters = (driver.counters(class) | driver.counters(Class::IAF)) & pmu.counters;
            each_type.push(ways(&encoder, class, counters, &request)?);
        }
    }
    let Some(mut common) = each_type.pop() else { return Ok(None) };
    for way in &mut common {
        for other in &each_type {
            let same = other.iter().find(|other| other.allocation == way.allocation);
            let theirs = same.and_then(|same| same.counters).unwrap_or_default();
            way.counters = way.counters.map(|ours| ours & theirs);
        }
    }
    common.retain(|way| way.counters != Some(CounterSet::EMPTY));
    if common.is_empty() || each_type.len() + 1 != pmus.len() {
        return Err(unsupported(
            "hwpmc programs every type of core alike, and this event is not the same on all",
        ));
    }
    Ok(Some(common))
}

/// The ways to count `request` on one core type. Fixed counters come first, to spare the others.
fn ways(
    encoder: &X86Pmu,
    class: Class,
    counters: CounterSet,
    request: &Request,
) -> Result<Vec<Way>, Failure> {
    let selection = &request.selection;
    if selection.extra.is_some() || selection.routes.iter().any(|route| route.register.is_some()) {
        return Err(drops_second_register());
    }
    if selection.alone {
        return Err(unsupported("hwpmc cannot keep other events off the PMU, as this one needs"));
    }
    let mut ways: Vec<Way> = Vec::new();
    let everything = CounterSet::from_bits(u64::MAX);
    // A request that cannot be encoded fails here with its reason, not below for want of a counter.
    event_select(encoder, request)?;
    for counter in counters.fixed().iter().chain(counters.general().iter()) {
        let Ok(placement) = encoder.place(&[*request], everything - counter.into()) else {
            continue;
        };
        let mut routed = *request;
        routed.selection.routes = selection.routes[usize::from(placement.slots[0].route)].into();
        let select = event_select(encoder, &routed)?;
        let (class, config) = if counter.is_fixed() {
            // The driver takes event 0 with unit mask n + 1 for fixed counter n.
            (Class::IAF, u64::from(counter.number() + 1) << 8 | select & ANY_THREAD)
        } else {
            (class, select)
        };
        if class == Class::IAP && config > u32::MAX.into() {
            return Err(unsupported("hwpmc keeps only the low 32 bits of Intel's event select"));
        }
        let allocation = Allocation::new(class, capabilities(request.privilege), config);
        match ways.iter_mut().find(|way| way.allocation == allocation) {
            Some(way) => way.counters = way.counters.map(|known| known.with(counter)),
            None => ways.push(Way { allocation, counters: Some(counter.into()) }),
        }
    }
    if ways.is_empty() {
        return Err(unsupported("no single counter that hwpmc offers can count this event"));
    }
    Ok(ways)
}

fn event_select(encoder: &X86Pmu, request: &Request) -> Result<u64, Failure> {
    let registers = encoder
        .registers(request)
        .map_err(|error| Failure::new(Cause::Invalid, error.to_string()))?;
    match registers[..] {
        [select] => Ok(select.value & !(ENABLE | INTERRUPT)),
        _ => Err(drops_second_register()),
    }
}

/// An event in pmcstat's form: libpmc's name, then qualifiers after commas.
fn named(
    driver: &Driver,
    typed: &str,
    privilege: Option<Privilege>,
) -> Result<(Recipe, Privilege), Failure> {
    let mut words = typed.split(',').map(str::trim);
    let name = words.next().unwrap_or_default();
    let (mut typed_levels, mut qualifiers) = (Privilege::empty(), Vec::new());
    for word in words {
        match word.to_ascii_lowercase().as_str() {
            "usr" => typed_levels |= Privilege::USER,
            "os" => typed_levels |= Privilege::KERNEL,
            _ => qualifiers.push(word),
        }
    }
    let typed_levels = Some(typed_levels).filter(|levels| !levels.is_empty());
    let privilege = privilege.or(typed_levels).unwrap_or_default();
    let c_string = |text: String| CString::new(text).map_err(|_| unknown_name());

    let bare = c_string(name.into())?;
    if driver.library.has_table() {
        // This also keeps us from early FreeBSD 13, whose libpmc exits on a name not in the table.
        let call = driver.system_call()?;
        if driver.library.table_has(&bare) {
            if let Some(qualifier) = qualifiers.first() {
                return Err(unsupported(format!(
                    "libpmc would ignore `{qualifier}` on this event"
                )));
            }
            let mut allocation = Allocation::new(Class::default(), capabilities(privilege), 0);
            driver.library.look_up(&bare, &mut allocation).map_err(|_| unknown_name())?;
            check_table_entry(&allocation)?;
            // The library does not say which counters suit, and many events need the first four.
            let counters = (allocation.class == Class::IAP).then_some(CounterSet::first(4, 0));
            return Ok((Recipe::Direct(call, vec![Way { allocation, counters }]), privilege));
        }
    }
    driver.check_older_name(name)?;
    if privilege != Privilege::default() {
        if has_prefix(name, "soft") {
            return Err(unsupported("libpmc would ignore the privilege of a software event"));
        }
        qualifiers.push(if privilege == Privilege::USER { "usr" } else { "os" });
    }
    qualifiers.insert(0, name);
    Ok((Recipe::Named(c_string(qualifiers.join(","))?), privilege))
}

fn unknown_name() -> Failure {
    Failure::new(Cause::NoSuchEvent, "libpmc has no event of this name")
}

/// Refuses the entries that libpmc is known to translate wrongly.
fn check_table_entry(allocation: &Allocation) -> Result<(), Failure> {
    let Allocation { class, config, .. } = *allocation;
    let (front_end, load_latency) = (0x01c6, 0x01cd);
    let has_hidden_value =
        class == Class::IAP && [front_end, load_latency].contains(&(config & 0xffff));
    if has_hidden_value || allocation.has_offcore_value() {
        return Err(drops_second_register());
    }
    if [Class::IAP, Class::K8].contains(&class) && config & EDGE != 0 {
        return Err(unsupported(
            "some releases of libpmc confuse this event's edge and invert bits",
        )
        .with_remedy("give its raw code instead"));
    }
    Ok(())
}
