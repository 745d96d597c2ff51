//! Requests to and from the event select that Intel's processors from the P6 on share with AMD's.

use pmukit_core::{Field, Privilege, Request, Route, Selection, Virtualization};

use crate::amd::Amd;
use crate::error::{EncodeError, refuse_any};
use crate::intel::Intel;
use crate::registers::{AmdEventSelect, EventSelect, IntelEventSelect, privilege};

/// The whole of a code or mask that a selector holds in two places.
const SPLIT_EVENT: Field = Field::bits("event", 11, 0);
const SPLIT_UNIT_MASK: Field = Field::bits("umask", 15, 0);

/// The fields that one processor's selectors have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SelectorFormat {
    pub(crate) valid_bits: u64,
    pub(crate) amd: bool,
}

impl From<Intel> for SelectorFormat {
    fn from(intel: Intel) -> Self {
        Self { valid_bits: intel.valid_bits, amd: false }
    }
}

impl From<Amd> for SelectorFormat {
    fn from(amd: Amd) -> Self {
        Self { valid_bits: amd.valid_bits(), amd: true }
    }
}

impl SelectorFormat {
    pub(crate) fn has(self, field: Field) -> bool {
        self.valid_bits & field.mask() == field.mask()
    }

    // The vendors give different meanings to the same upper bits.
    fn intel_has(self, field: Field) -> bool {
        !self.amd && self.has(field)
    }

    fn amd_has(self, field: Field) -> bool {
        self.amd && self.has(field)
    }

    /// The selector without privilege, interrupt and enable bits, which is perf's `config`.
    #[inline]
    pub(crate) fn event_bits(
        self,
        selection: &Selection,
        route: &Route,
    ) -> Result<EventSelect, EncodeError> {
        use IntelEventSelect as Upper;
        let filter = selection.filter;
        let transactions = filter.in_transaction || filter.checkpointed;
        refuse_any([
            (filter.any_thread && !self.has(EventSelect::ANY_THREAD), "AnyThread bit"),
            (transactions && !self.intel_has(Upper::IN_TRANSACTION), "transaction filter"),
            (filter.equal && !self.intel_has(Upper::EQUAL), "comparison for equality"),
        ])?;
        let wide_code = self.amd_has(AmdEventSelect::EVENT_HIGH);
        let code = if wide_code { SPLIT_EVENT } else { EventSelect::EVENT }.encode(route.code)?;
        let unit_mask = u64::from(route.unit_mask);
        let wide_mask = self.intel_has(Upper::SECOND_UNIT_MASK);
        if wide_mask { SPLIT_UNIT_MASK } else { EventSelect::UNIT_MASK }.encode(unit_mask)?;
        let upper = AmdEventSelect::EVENT_HIGH.encode(code >> 8)?
            | Upper::SECOND_UNIT_MASK.encode(unit_mask >> 8)?
            | Upper::IN_TRANSACTION.flag(filter.in_transaction)
            | Upper::CHECKPOINTED.flag(filter.checkpointed)
            | Upper::EQUAL.flag(filter.equal);
        Ok(EventSelect(upper)
            .with(EventSelect::EVENT, code & 0xff)?
            .with(EventSelect::UNIT_MASK, unit_mask & 0xff)?
            .with(EventSelect::COUNTER_MASK, filter.threshold.into())?
            .flag(EventSelect::EDGE, filter.edge)
            .flag(EventSelect::PIN_CONTROL, filter.pin_control)
            .flag(EventSelect::ANY_THREAD, filter.any_thread)
            .flag(EventSelect::INVERT, filter.invert))
    }

    /// The selector while it counts.
    pub(crate) fn counting(
        self,
        request: &Request,
        route: &Route,
    ) -> Result<EventSelect, EncodeError> {
        let host_only = request.virtualization == Virtualization::HostOnly;
        let guest_only = request.virtualization == Virtualization::GuestOnly;
        let upper =
            AmdEventSelect::HOST_ONLY.flag(host_only) | AmdEventSelect::GUEST_ONLY.flag(guest_only);
        Ok(EventSelect(self.event_bits(&request.selection, route)?.0 | upper)
            .flag(EventSelect::USER, request.privilege.contains(Privilege::USER))
            .flag(EventSelect::KERNEL, request.privilege.contains(Privilege::KERNEL))
            .flag(EventSelect::INTERRUPT, request.period.is_some())
            .flag(EventSelect::ENABLE, true))
    }

    pub(crate) fn tells_guests_apart(self) -> bool {
        self.amd_has(AmdEventSelect::GUEST_ONLY)
    }

    /// What `selector` counts, leaving out the bits that this processor lacks.
    pub(crate) fn request(self, selector: EventSelect) -> Request {
        let selector = EventSelect(selector.0 & self.valid_bits);
        let (intel, amd) = if self.amd { (0, selector.0) } else { (selector.0, 0) };
        let (intel, amd) = (IntelEventSelect(intel), AmdEventSelect(amd));
        let code = selector.get(EventSelect::EVENT) | amd.get(AmdEventSelect::EVENT_HIGH) << 8;
        let unit_mask = selector.get(EventSelect::UNIT_MASK)
            | intel.get(IntelEventSelect::SECOND_UNIT_MASK) << 8;

        let mut request = Request::from(Selection::from(Route::new(code, unit_mask as u32)));
        let filter = &mut request.selection.filter;
        filter.threshold = selector.get(EventSelect::COUNTER_MASK) as u8;
        filter.invert = selector.has(EventSelect::INVERT);
        filter.edge = selector.has(EventSelect::EDGE);
        filter.any_thread = selector.has(EventSelect::ANY_THREAD);
        filter.pin_control = selector.has(EventSelect::PIN_CONTROL);
        filter.equal = intel.has(IntelEventSelect::EQUAL);
        filter.in_transaction = intel.has(IntelEventSelect::IN_TRANSACTION);
        filter.checkpointed = intel.has(IntelEventSelect::CHECKPOINTED);
        request.privilege =
            privilege(selector.has(EventSelect::USER), selector.has(EventSelect::KERNEL));
        request.virtualization =
            match (amd.has(AmdEventSelect::HOST_ONLY), amd.has(AmdEventSelect::GUEST_ONLY)) {
                (true, false) => Virtualization::HostOnly,
                (false, true) => Virtualization::GuestOnly,
                _ => Virtualization::Both,
            };
        request
    }
}
