//! One way to ask any core's encoder, or to do without one.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt::Display;

use pmukit_core::{
    Cause, Failure, GenericEvent, PerfEncoding, Privilege, RegisterValue, Request, Route,
    Selection, Source, SourceKind,
};
use pmukit_events::strings::Word;

use super::{EventError, EventErrorKind as Kind};
use crate::arm::bare_code;
use crate::{Core, Encoder, Target};

/// An encoder's reason not to encode.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    X86(pmukit_x86::EncodeError),
    /// The registers would take it, and count something else than its name says.
    Misnamed(pmukit_x86::WarningKind),
    Power(pmukit_power::EncodeError),
    Plain(Kind, &'static str),
}

impl Refusal {
    fn kind(self) -> Kind {
        use pmukit_x86::EncodeError as X86;
        match self {
            Self::X86(
                X86::Overflow(_)
                | X86::ReservedBits { .. }
                | X86::InvalidExtra { .. }
                | X86::NoEvent,
            ) => Kind::OutOfRange,
            Self::X86(X86::NoSuchRegister { .. } | X86::NoCounter { .. }) => Kind::Unavailable,
            Self::X86(_) => Kind::UnsupportedModifier,
            Self::Misnamed(_) => Kind::MaskRequired,
            Self::Power(_) => Kind::OutOfRange,
            Self::Plain(kind, _) => kind,
        }
    }

    fn reason(&self) -> &dyn Display {
        match self {
            Self::X86(error) => error,
            Self::Misnamed(warning) => warning,
            Self::Power(error) => error,
            Self::Plain(_, reason) => reason,
        }
    }

    #[cold]
    pub(super) fn about(self, event: Word<'_>) -> EventError {
        event.error(self.kind(), format_args!("{event}: {}", self.reason()))
    }
}

impl Target {
    /// The register values that count `source`, as `pmukit encode` shows them: none for an event
    /// that takes no counter, or that only the kernel can encode. Where the layout is unknown,
    /// `evtsel` is the event's code, and its other fields follow by name.
    pub fn register_values(&self, source: &Source) -> Result<Vec<RegisterValue>, Failure> {
        let (SourceKind::Core(index), Some(request)) = (source.kind, &source.request) else {
            return Ok(Vec::new());
        };
        let Some(core) = self.cores().get(index) else { return Ok(Vec::new()) };
        let stand_in = super::file::stand_in(self, core, request);
        let core = stand_in.as_ref().unwrap_or(core);
        core.registers(request)
            .map_err(|refusal| Failure::new(Cause::Invalid, refusal.reason().to_string()))
    }
}

impl Core {
    pub(super) fn registers(&self, request: &Request) -> Result<Vec<RegisterValue>, Refusal> {
        match &self.encoder {
            Encoder::X86(x86) => x86.registers(request).map_err(Refusal::X86),
            Encoder::Power(power) => power.registers(request, &self.table).map_err(Refusal::Power),
            Encoder::Arm(_) | Encoder::Plain => {
                let selection = &request.selection;
                let (route, filter) =
                    (selection.routes.first().copied().unwrap_or_default(), selection.filter);
                let others = [
                    ("unit_mask", route.unit_mask.into()),
                    ("cmask", filter.threshold.into()),
                    ("inv", filter.invert.into()),
                    ("edge", filter.edge.into()),
                    ("any", filter.any_thread.into()),
                    ("eq", filter.equal.into()),
                    ("in_tx", filter.in_transaction.into()),
                    ("in_tx_cp", filter.checkpointed.into()),
                    ("pc", filter.pin_control.into()),
                    ("extra", selection.extra.unwrap_or(0)),
                ];
                let values = [("evtsel", route.code)]
                    .into_iter()
                    .chain(others.into_iter().filter(|&(_, value)| value != 0));
                Ok(values.map(|(key, value)| RegisterValue::new(key, None, value)).collect())
            }
        }
    }

    /// `None` for an event that is valid and that Linux has no number for.
    #[inline(always)]
    pub(super) fn perf_for(&self, request: &Request) -> Result<Option<PerfEncoding>, Refusal> {
        let mut encoding = match &self.encoder {
            Encoder::X86(_) if request.privilege == Privilege::HYPERVISOR => {
                return Err(Refusal::X86(pmukit_x86::EncodeError::NoPrivilege));
            }
            Encoder::X86(x86) => match x86.perf_encoding(request) {
                Err(pmukit_x86::EncodeError::NoPerfEncoding { .. }) => return Ok(None),
                result => match request.event.and_then(|_| x86.overridden_masks(request)) {
                    Some(warning) => return Err(Refusal::Misnamed(warning)),
                    None => result.map_err(Refusal::X86)?,
                },
            },
            Encoder::Power(power) => match power.perf_encoding(&without_period(request)) {
                Err(pmukit_power::EncodeError::NoPerfEncoding) => return Ok(None),
                result => result.map_err(Refusal::Power)?,
            },
            Encoder::Arm(arm) => {
                let code =
                    arm.code(request).map_err(|why| Refusal::Plain(Kind::OutOfRange, why))?;
                if request.event.is_some() && arm.lacks(code) {
                    let why = "the kernel says that this core does not implement it";
                    return Err(Refusal::Plain(Kind::Unavailable, why));
                }
                PerfEncoding::new(self.perf_type, code)
            }
            // With the layout unknown, only a code that stands alone can be passed on.
            Encoder::Plain => match bare_code(&request.selection) {
                Some(code) => PerfEncoding::new(self.perf_type, code),
                None => return Ok(None),
            },
        };
        encoding.kind = self.perf_type;
        Ok(Some(encoding))
    }

    pub(super) fn request_for(&self, raw: PerfEncoding) -> Result<Request, Refusal> {
        match &self.encoder {
            Encoder::X86(x86) => {
                x86.request_from_perf(raw.config, raw.config1).map_err(Refusal::X86)
            }
            Encoder::Power(power) => {
                power.request_from_perf(raw.config, raw.config1).map_err(Refusal::Power)
            }
            Encoder::Arm(_) | Encoder::Plain => {
                Ok(Selection::from(Route::new(raw.config, 0)).into())
            }
        }
    }

    pub(super) fn generic(&self, event: GenericEvent) -> Option<Selection> {
        match &self.encoder {
            Encoder::X86(x86) => x86.generic(event),
            Encoder::Power(power) => power.generic(event),
            Encoder::Arm(arm) => arm.generic(event, &self.table),
            Encoder::Plain => None,
        }
    }
}

/// The kernel loads the counter for a period, so the encoder need not know how.
fn without_period(request: &Request) -> Request {
    let mut request = *request;
    request.period = None;
    request
}
