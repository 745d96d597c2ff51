//! From a resolved event to a `perf_event_attr`.

use perf_event_open_sys::bindings as abi;
use pmukit_core::{
    PerfEncoding, PerfType, Precision, Privilege, ResolvedEvent, Scope, Virtualization,
};

pub(crate) type Attributes = abi::perf_event_attr;

pub(crate) const READ_TIMES: u64 =
    (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING) as u64;
pub(crate) const READ_GROUP: u64 = abi::PERF_FORMAT_GROUP as u64;

const HIGHEST_PRECISION: u64 = 3;

/// A disabled event that counts at every level and reports its times.
pub(crate) fn plain(encoding: PerfEncoding) -> Attributes {
    let mut attributes = Attributes {
        size: size_of::<Attributes>() as u32,
        type_: encoding.kind.0,
        config: encoding.config,
        read_format: READ_TIMES,
        ..Attributes::default()
    };
    attributes.config1 = encoding.config1;
    attributes.config2 = encoding.config2;
    attributes.bp_type = encoding.bp_type;
    attributes.set_disabled(1);
    attributes
}

/// A user-only event, which needs the least permission.
pub(crate) fn user_only(kind: PerfType, config: u32) -> Attributes {
    let mut attributes = plain(PerfEncoding::new(kind, config.into()));
    set_privilege(&mut attributes, Privilege::USER);
    attributes
}

/// The software event that counts nothing.
pub(crate) fn dummy() -> Attributes {
    user_only(PerfType::SOFTWARE, abi::PERF_COUNT_SW_DUMMY)
}

/// `encoding` with `event`'s modifiers, disabled.
pub(crate) fn for_event(event: &ResolvedEvent, encoding: PerfEncoding) -> Attributes {
    let mut attributes = plain(encoding);
    // A PMU that cannot filter refuses every exclusion, so none is set unasked.
    if let Some(privilege) = event.privilege {
        set_privilege(&mut attributes, privilege);
    }
    attributes.set_exclude_guest((event.virtualization == Virtualization::HostOnly).into());
    attributes.set_exclude_host((event.virtualization == Virtualization::GuestOnly).into());
    attributes.set_exclude_idle(event.options.exclude_idle.into());
    attributes.set_pinned(event.options.pinned.into());
    attributes.set_exclusive(event.options.exclusive.into());
    attributes.set_precise_ip(match event.options.precision {
        Precision::Any => 0,
        Precision::Level(level) => u64::from(level).min(HIGHEST_PRECISION),
        Precision::Highest => HIGHEST_PRECISION,
    });
    attributes
}

pub(crate) fn set_privilege(attributes: &mut Attributes, privilege: Privilege) {
    attributes.set_exclude_user((!privilege.contains(Privilege::USER)).into());
    attributes.set_exclude_kernel((!privilege.contains(Privilege::KERNEL)).into());
    attributes.set_exclude_hv((!privilege.contains(Privilege::HYPERVISOR)).into());
}

fn is_software(attributes: &Attributes, configs: &[u32]) -> bool {
    attributes.type_ == PerfType::SOFTWARE.0
        && configs.iter().any(|&config| attributes.config == u64::from(config))
}

/// Whether the event counts time, which the kernel does at every level whatever is excluded.
pub(crate) fn is_clock(attributes: &Attributes) -> bool {
    is_software(attributes, &[abi::PERF_COUNT_SW_CPU_CLOCK, abi::PERF_COUNT_SW_TASK_CLOCK])
}

/// Whether the event happens only in the kernel, so that counting the user's side gives 0.
pub(crate) fn needs_kernel(attributes: &Attributes) -> bool {
    attributes.type_ == PerfType::TRACEPOINT.0 || is_schedulers(attributes)
}

pub(crate) fn is_schedulers(attributes: &Attributes) -> bool {
    let scheduler = [
        abi::PERF_COUNT_SW_CONTEXT_SWITCHES,
        abi::PERF_COUNT_SW_CPU_MIGRATIONS,
        abi::PERF_COUNT_SW_CGROUP_SWITCHES,
    ];
    is_software(attributes, &scheduler)
}

/// Linux takes `exclude_idle` for most events, but acts on it only when it samples on the timer.
pub(crate) fn idle_note(event: &ResolvedEvent, scope: &Scope) -> Option<String> {
    (event.options.exclude_idle && matches!(scope, Scope::Cpus(_))).then(|| {
        format!("{} includes idle time: `:I` works only when sampling on the timer", event.name)
    })
}
