//! Why an event cannot be counted, alone or with others.

use pmukit_core::FieldOverflow;

/// An event that this CPU cannot count as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// A value is too large for its field.
    #[error(transparent)]
    Overflow(#[from] FieldOverflow),
    /// The code breaks one of the CPU's rules.
    #[error("{code:#x} is not an event code of this CPU: {reason}")]
    InvalidCode {
        /// The code.
        code: u64,
        /// The rule that it breaks.
        reason: &'static str,
    },
    /// The request uses something that this CPU lacks.
    #[error("this CPU's counters have no {0}")]
    Unsupported(&'static str),
    /// The period is above 2^31, or on the PA6T 2^39.
    #[error(
        "a period of {0} is too long: these counters signal after at most 2147483648 events (2^39 on the PA6T)"
    )]
    PeriodTooLong(u64),
    /// No group of the table holds the event.
    #[error("it is in none of this CPU's event groups, so no register setting is known for it")]
    InNoGroup,
    /// Only PMC5 and PMC6 count the event, and on this CPU they never stop.
    #[error(
        "only PMC5 or PMC6 counts it, and on this CPU they count all code and cannot interrupt; \
         drop the privilege or period"
    )]
    OnlyOnUnstoppable,
    /// The table has more groups than the planner can hold.
    #[error("the table has more than {} event groups", pmukit_solver::GroupSet::CAPACITY)]
    TooManyGroups,
    /// The event is valid, but its code for perf_event is not known.
    #[error("this CPU's table holds register values, not perf_event codes; give a raw code")]
    NoPerfEncoding,
    /// The placement was not made for these requests.
    #[error("the placement does not belong to these events")]
    WrongPlacement,
}

/// What keeps valid events apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Clash {
    /// They need more counters than are free.
    #[error("the events need more counters than are free")]
    Counters,
    /// No group holds them all on free counters.
    #[error("no event group holds all the events")]
    NoCommonGroup,
    /// They count different privilege levels, on a CPU with one setting for all counters.
    #[error("the events count different privilege levels, and this CPU has one setting for all")]
    Privilege,
    /// They need different values in the named field, of which there is one.
    #[error("the events need different values of the {0}")]
    Field(&'static str),
    /// POWER9 counts L2 and L3 events only while one with the same select is on PMC4.
    #[error("an L2 or L3 event needs one with the same select on PMC4, such as r{partner:x}")]
    NeedsPmc4 {
        /// The code of such an event.
        partner: u64,
    },
}

/// Why events cannot be placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlaceError {
    /// One of them cannot be counted at all.
    #[error("event {request}: {error}")]
    Invalid {
        /// Its position.
        request: usize,
        /// What is wrong with it.
        error: EncodeError,
    },
    /// They do not fit together.
    #[error(transparent)]
    Clash(#[from] Clash),
}
