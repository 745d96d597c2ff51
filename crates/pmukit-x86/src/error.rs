//! Why a request cannot be put into this processor's registers.

use pmukit_core::{Counter, CounterSet, FieldOverflow, Register, RegisterAddress};

/// A request that this processor cannot carry out as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// A value is too large for its field.
    #[error(transparent)]
    Overflow(#[from] FieldOverflow),
    /// The request needs a field that this processor lacks.
    #[error("this CPU's counters have no {feature}")]
    Unsupported {
        /// What is missing, such as `edge detection`.
        feature: &'static str,
    },
    /// A raw code sets bits that mean nothing on this processor.
    #[error("bits {bits:#x} of the raw code are reserved on this CPU")]
    ReservedBits {
        /// Those bits.
        bits: u64,
    },
    /// The value for an offcore, latency or front-end register sets bits that it lacks.
    #[error("{register} takes only bits {valid:#x} for this event, and {value:#x} sets others")]
    InvalidExtra {
        /// The register.
        register: Register,
        /// What it was given.
        value: u64,
        /// The bits that it has.
        valid: u64,
    },
    /// A value was given for an offcore, latency or front-end register, and the event reads none.
    #[error("this event has no offcore, latency or front-end register to hold {value:#x}")]
    UnusedExtra {
        /// The value.
        value: u64,
    },
    /// The event names a register that this processor lacks.
    #[error("this CPU has no event register at {address}")]
    NoSuchRegister {
        /// Its address.
        address: RegisterAddress,
    },
    /// The request does not say which event, or on the Pentium 4 which ESCR.
    #[error("the code selects no event of this CPU")]
    NoEvent,
    /// Neither user nor kernel code would count.
    #[error("the event counts in neither user nor kernel mode, so it would stay at 0")]
    NoPrivilege,
    /// The registers can count it, and Linux's perf_event has no way to ask for it.
    #[error("Linux has no number for this Pentium 4 {what}")]
    NoPerfEncoding {
        /// The part that has no number.
        what: &'static str,
    },
    /// None of the counters that could count the event exists here.
    #[error("no counter of this CPU ({available}) can count this event")]
    NoCounter {
        /// The counters that exist.
        available: CounterSet,
    },
    /// Only a fixed counter counts the event, and it has no filter.
    #[error("only {counter} counts this event, and it has no counter mask, edge or other filter")]
    FilteredFixedEvent {
        /// That counter.
        counter: Counter,
    },
    /// The counter cannot be loaded to overflow after that many events.
    #[error("a period of {period} is out of this counter's range, {least} to {most}")]
    Period {
        /// The period asked for.
        period: u64,
        /// The shortest possible.
        least: u64,
        /// The longest possible.
        most: u64,
    },
    /// A placement does not belong to the requests that came with it.
    #[error("the placement is not valid for event {request}")]
    Misplaced {
        /// The position of the first request that it fails.
        request: usize,
    },
}

/// Refuses the first of `features` that is asked for.
#[inline]
pub(crate) fn refuse_any<const N: usize>(
    features: [(bool, &'static str); N],
) -> Result<(), EncodeError> {
    match features.into_iter().find(|&(asked, _)| asked) {
        Some((_, feature)) => Err(EncodeError::Unsupported { feature }),
        None => Ok(()),
    }
}

/// Why requests have no placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlaceError {
    /// One request cannot be counted even alone.
    #[error("{error}")]
    Request {
        /// Its position.
        request: usize,
        /// Why.
        error: EncodeError,
    },
    /// The requests do not fit together. [`pmukit_solver::conflict`] tells why, from their
    /// [demands](crate::X86Pmu::demand).
    #[error("the events do not fit on the free counters together")]
    DoesNotFit,
}
