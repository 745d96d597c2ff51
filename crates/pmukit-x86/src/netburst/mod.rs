//! The Pentium 4, where an event passes through an ESCR and then a CCCR to reach its counter.

pub(crate) mod numbering;
pub(crate) mod tags;
pub(crate) mod wiring;

use pmukit_core::{
    ActiveThreads, Counter, CounterSet, Field, Privilege, Register, RegisterAddress, Request,
    Route, Selection, X86Identity,
};

use crate::error::{EncodeError, refuse_any};
use crate::registers::privilege;
use crate::registers::{Cccr, Escr};
use wiring::EscrWiring;

pub(crate) const PEBS_ENABLE: Register = Register::new("PEBS_ENABLE", RegisterAddress(0x3f1));
pub(crate) const PEBS_MATRIX_VERT: Register =
    Register::new("PEBS_MATRIX_VERT", RegisterAddress(0x3f2));

/// Where perf's `config` has the replay metric: in bits that a CCCR leaves unused.
const PERF_METRIC: Field = Field::bits("replay metric", 7, 0);
const ALL_PRIVILEGE_BITS: u64 = 0xf;
const ACTIVE_THREADS: [ActiveThreads; 4] =
    [ActiveThreads::None, ActiveThreads::Single, ActiveThreads::Both, ActiveThreads::Any];

/// One of the two logical processors of a Pentium 4, which share all its counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HyperThread {
    /// Thread 0, whose half has counters 0, 1, 4, 5, 8, 9, 12, 13 and 16.
    First,
    /// Thread 1, whose half has the other nine.
    Second,
}

/// One thread's bits in the ESCR and the CCCR.
struct ThreadFields {
    user: Field,
    kernel: Field,
    interrupt: Field,
}

const THREAD_FIELDS: [ThreadFields; 2] = [
    ThreadFields {
        user: Escr::THREAD0_USER,
        kernel: Escr::THREAD0_KERNEL,
        interrupt: Cccr::INTERRUPT_THREAD0,
    },
    ThreadFields {
        user: Escr::THREAD1_USER,
        kernel: Escr::THREAD1_KERNEL,
        interrupt: Cccr::INTERRUPT_THREAD1,
    },
];

impl ThreadFields {
    fn set(&self, escr: Escr, levels: Privilege) -> Escr {
        escr.flag(self.user, levels.contains(Privilege::USER))
            .flag(self.kernel, levels.contains(Privilege::KERNEL))
    }

    fn get(&self, escr: Escr) -> Privilege {
        privilege(escr.has(self.user), escr.has(self.kernel))
    }
}

/// The two registers that select one event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Controls {
    pub(crate) wiring: &'static EscrWiring,
    pub(crate) escr: Escr,
    pub(crate) cccr: Cccr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NetBurst {
    pub(crate) model: Option<u8>,
    pub(crate) half: Option<HyperThread>,
}

impl NetBurst {
    pub(crate) const EVERY_COUNTER: CounterSet = CounterSet::first(18, 0);

    pub(crate) fn new(identity: Option<X86Identity>) -> Self {
        Self { model: identity.map(|identity| identity.model), half: None }
    }

    pub(crate) fn counters(self) -> CounterSet {
        self.half.map_or(Self::EVERY_COUNTER, |half| wiring::HALVES[half as usize])
    }

    /// The fields of the thread that is counted, then those of its sibling.
    fn threads(self) -> (&'static ThreadFields, &'static ThreadFields) {
        let own = self.half.unwrap_or(HyperThread::First) as usize;
        (&THREAD_FIELDS[own], &THREAD_FIELDS[1 - own])
    }

    pub(crate) fn escrs(self) -> impl Iterator<Item = &'static EscrWiring> {
        let early = self.model.is_none_or(|model| model <= 2);
        let escrs = wiring::ESCRS.iter();
        escrs.filter(move |escr| early || !wiring::EARLY_ONLY.contains(&escr.register.address()))
    }

    pub(crate) fn escr_at(self, address: RegisterAddress) -> Option<&'static EscrWiring> {
        self.escrs().find(|escr| escr.register.address() == address)
    }

    /// The ESCR that `cccr` selects for `counter`.
    pub(crate) fn escr_feeding(self, counter: Counter, cccr: Cccr) -> Option<&'static EscrWiring> {
        let select = cccr.get(Cccr::ESCR_SELECT);
        self.escrs()
            .find(|escr| escr.counters.contains(counter) && u64::from(escr.select) == select)
    }

    /// The registers without their privilege, interrupt, enable and cascade bits.
    pub(crate) fn event_bits(
        self,
        request: &Request,
        route: &Route,
    ) -> Result<Controls, EncodeError> {
        let Selection { filter, tagging, extra, .. } = request.selection;
        refuse_any([
            (filter.equal, "comparison for equality"),
            (filter.any_thread, "AnyThread bit"),
            (filter.in_transaction || filter.checkpointed, "transaction filter"),
            (filter.pin_control, "pin control"),
        ])?;
        if let Some(value) = extra {
            return Err(EncodeError::UnusedExtra { value });
        }
        let address = route.register.ok_or(EncodeError::NoEvent)?;
        let wiring = self.escr_at(address).ok_or(EncodeError::NoSuchRegister { address })?;
        let escr = Escr(0)
            .with(Escr::EVENT_SELECT, route.code)?
            .with(Escr::EVENT_MASK, route.unit_mask.into())?
            .with(Escr::TAG_VALUE, tagging.tags.into())?
            .flag(Escr::TAG_ENABLE, tagging.tags != 0);
        // Threshold, complement and edge do nothing unless the comparison is on.
        let compare =
            request.netburst.compare || filter.threshold != 0 || filter.invert || filter.edge;
        let cccr = Cccr(0)
            .with(Cccr::ESCR_SELECT, wiring.select.into())?
            .with(Cccr::ACTIVE_THREAD, request.netburst.active_threads as u64)?
            .with(Cccr::THRESHOLD, filter.threshold.into())?
            .flag(Cccr::COMPARE, compare)
            .flag(Cccr::COMPLEMENT, filter.invert)
            .flag(Cccr::EDGE, filter.edge);
        Ok(Controls { wiring, escr, cccr })
    }

    /// The registers while they count.
    pub(crate) fn counting(
        self,
        request: &Request,
        route: &Route,
    ) -> Result<Controls, EncodeError> {
        let Controls { wiring, escr, cccr } = self.event_bits(request, route)?;
        let options = request.netburst;
        let (own, sibling) = self.threads();
        let escr = own.set(escr, request.privilege);
        let escr = sibling.set(escr, options.sibling_privilege.unwrap_or(Privilege::empty()));
        // A cascaded counter must be left disabled, or it would count from the start.
        let cccr = cccr
            .flag(Cccr::ENABLE, !options.cascade)
            .flag(Cccr::CASCADE, options.cascade)
            .flag(Cccr::FORCE_OVERFLOW, options.force_overflow)
            .flag(own.interrupt, request.period.is_some());
        Ok(Controls { wiring, escr, cccr })
    }

    /// What these values count. `address` is the ESCR's.
    pub(crate) fn request(self, address: RegisterAddress, escr: Escr, cccr: Cccr) -> Request {
        let route = Route {
            code: escr.get(Escr::EVENT_SELECT),
            unit_mask: escr.get(Escr::EVENT_MASK) as u32,
            register: Some(address),
            counters: self.escr_at(address).map_or(CounterSet::EMPTY, |wiring| wiring.counters),
        };
        let mut request = Request::from(Selection::from(route));
        let (own, sibling) = self.threads();
        request.privilege = own.get(escr);
        if escr.has(Escr::TAG_ENABLE) {
            request.selection.tagging.tags = escr.get(Escr::TAG_VALUE) as u8;
        }
        let options = &mut request.netburst;
        options.sibling_privilege = Some(sibling.get(escr)).filter(|levels| !levels.is_empty());
        options.active_threads = ACTIVE_THREADS[cccr.get(Cccr::ACTIVE_THREAD) as usize];
        options.cascade = cccr.has(Cccr::CASCADE);
        options.force_overflow = cccr.has(Cccr::FORCE_OVERFLOW);
        if cccr.has(Cccr::COMPARE) {
            let filter = &mut request.selection.filter;
            filter.threshold = cccr.get(Cccr::THRESHOLD) as u8;
            filter.invert = cccr.has(Cccr::COMPLEMENT);
            filter.edge = cccr.has(Cccr::EDGE);
            options.compare = *filter == Default::default();
        }
        request
    }

    /// Linux's event `number` with this event mask, over each of its ESCRs.
    pub(crate) fn selection(self, number: usize, unit_mask: u32) -> Option<Selection> {
        let event = numbering::EVENTS.get(number)?;
        let mut selection = Selection::default();
        for wiring in event.escrs().filter_map(|address| self.escr_at(address)) {
            let (register, counters) = (Some(wiring.register.address()), wiring.counters);
            let route = Route { code: event.select.into(), unit_mask, register, counters };
            selection.routes.push(route).ok()?;
        }
        Some(selection)
    }

    /// perf's `config`: the ESCR above the CCCR, with Linux's numbers for the event and the metric.
    /// The kernel supplies the privilege and enable bits. They are all set here, as libpfm sets them.
    pub(crate) fn perf_config(self, request: &Request, route: &Route) -> Result<u64, EncodeError> {
        let Controls { escr, cccr, .. } = self.event_bits(request, route)?;
        let (options, tagging) = (request.netburst, request.selection.tagging);
        let missing = |what| EncodeError::NoPerfEncoding { what };
        let threads =
            options.sibling_privilege.is_some() || options.active_threads != ActiveThreads::Any;
        if threads || options.cascade || options.force_overflow {
            return Err(missing("event with cascade, forced overflow or thread options"));
        }
        let number = numbering::number_of(route).ok_or(missing("event"))?;
        let replay = (tagging.pebs_enable, tagging.pebs_matrix_vert);
        let metric = numbering::REPLAY_METRICS.iter().position(|&metric| metric == replay);
        let metric = metric.ok_or(missing("combination of replay metrics"))?;
        let escr = escr.with(Escr::EVENT_SELECT, number as u64)?.0 | ALL_PRIVILEGE_BITS;
        Ok(escr << 32 | cccr.flag(Cccr::ENABLE, true).with(PERF_METRIC, metric as u64)?.0)
    }

    pub(crate) fn request_from_perf(self, config: u64) -> Result<Request, EncodeError> {
        let (escr, cccr) = (Escr(config >> 32), Cccr(config & u64::from(u32::MAX)));
        let interrupts = Cccr::INTERRUPT_THREAD0.mask() | Cccr::INTERRUPT_THREAD1.mask();
        let meaningful = 0x7fff_ffff_01ff_f000 | interrupts | PERF_METRIC.mask();
        if config & !meaningful != 0 {
            return Err(EncodeError::ReservedBits { bits: config & !meaningful });
        }
        let (number, unit_mask) = (escr.get(Escr::EVENT_SELECT), escr.get(Escr::EVENT_MASK));
        let routes = self.selection(number as usize, unit_mask as u32).map(|found| found.routes);
        let metric = numbering::REPLAY_METRICS.get(cccr.get(PERF_METRIC) as usize);
        let (routes, metric) = routes.zip(metric).ok_or(EncodeError::NoEvent)?;
        let address =
            routes.first().and_then(|route| route.register).ok_or(EncodeError::NoEvent)?;

        let mut request = self.request(address, escr, cccr);
        request.selection.routes = routes;
        let tagging = &mut request.selection.tagging;
        (tagging.pebs_enable, tagging.pebs_matrix_vert) = *metric;
        request.netburst.sibling_privilege = None;
        // Linux sets both bits, whatever `config` holds.
        request.netburst.active_threads = ActiveThreads::Any;
        Ok(request)
    }
}
