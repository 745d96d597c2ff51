//! The counters that have no enable bit: the Pentium's, and those of Cyrix, the WinChip and the C3.

use pmukit_core::{
    CounterSet, Field, Privilege, Register, RegisterAddress, Request, Route, Selection,
    X86Identity, X86Vendor,
};

use crate::error::{EncodeError, refuse_any};
use crate::registers::Cesr;

pub(crate) const CESR: Register = Register::new("CESR", RegisterAddress(0x11));
pub(crate) const CYRIX: X86Vendor = X86Vendor(*b"CyrixInstead");
pub(crate) const CYRIX_EVENT_HIGH: Field = Field::bit("event_high", 10);
pub(crate) const WINCHIP_EVENT: Field = Field::bits("event", 7, 0);
pub(crate) const C3_EVENT: Field = Field::bits("event", 8, 0);
pub(crate) const HALF_BITS: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pentium {
    Classic,
    Mmx,
    Cyrix,
    WinChip,
    ViaC3,
}

impl Pentium {
    pub(crate) fn of(identity: Option<X86Identity>) -> Self {
        match identity {
            Some(X86Identity { vendor: CYRIX, .. }) => Self::Cyrix,
            Some(X86Identity { model: 4 | 8, .. }) => Self::Mmx,
            _ => Self::Classic,
        }
    }

    /// The C3's counter 0 is wired to the time-stamp counter.
    pub(crate) fn counters(self) -> CounterSet {
        CounterSet::new(if self == Self::ViaC3 { 0b10 } else { 0b11 }, 0)
    }

    pub(crate) fn has_privilege_bits(self) -> bool {
        !matches!(self, Self::WinChip | Self::ViaC3)
    }

    /// The bits of a selector that make up a route's code, which are kept in place.
    fn code_bits(self) -> u64 {
        match self {
            Self::Classic | Self::Mmx => Cesr::EVENT.mask() | Cesr::CLOCKS.mask(),
            Self::Cyrix => Self::Mmx.code_bits() | CYRIX_EVENT_HIGH.mask(),
            Self::WinChip => WINCHIP_EVENT.mask(),
            Self::ViaC3 => C3_EVENT.mask(),
        }
    }

    /// Every bit of one counter's selector.
    pub(crate) fn valid_bits(self) -> u64 {
        let controls = Cesr::KERNEL.mask() | Cesr::USER.mask() | Cesr::PIN_CONTROL.mask();
        self.code_bits() | if self.has_privilege_bits() { controls } else { 0 }
    }

    /// The register that holds counter `number`'s selector, and how far up it lies.
    pub(crate) fn selector(self, number: u8) -> (Register, u8) {
        match self {
            Self::ViaC3 => (Register::numbered("EVNTSEL", 1, RegisterAddress(0x187)), 0),
            _ => (CESR, HALF_BITS * number),
        }
    }

    pub(crate) fn counter(self, number: u8) -> Register {
        let (stem, first) = if self == Self::ViaC3 { ("PERFCTR", 0xc1) } else { ("CTR", 0x12) };
        Register::numbered(stem, number, RegisterAddress(first + u32::from(number)))
    }

    /// One counter's selector without its privilege bits.
    pub(crate) fn event_bits(
        self,
        selection: &Selection,
        route: &Route,
    ) -> Result<Cesr, EncodeError> {
        let filter = selection.filter;
        refuse_any([
            (route.unit_mask != 0, "unit mask"),
            (filter.threshold != 0 || filter.invert || filter.equal, "counter mask"),
            (filter.edge, "edge detection"),
            (filter.any_thread, "AnyThread bit"),
            (filter.in_transaction || filter.checkpointed, "transaction filter"),
            (filter.pin_control && !self.has_privilege_bits(), "pin control"),
        ])?;
        if let Some(value) = selection.extra {
            return Err(EncodeError::UnusedExtra { value });
        }
        match route.code & !self.code_bits() {
            0 => Ok(Cesr(route.code).flag(Cesr::PIN_CONTROL, filter.pin_control)),
            bits => Err(EncodeError::ReservedBits { bits }),
        }
    }

    /// One counter's selector while it counts.
    pub(crate) fn counting(self, request: &Request, route: &Route) -> Result<Cesr, EncodeError> {
        let event = self.event_bits(&request.selection, route)?;
        let everywhere = request.privilege.contains(Privilege::default());
        refuse_any([
            (request.period.is_some(), "overflow interrupt"),
            (!everywhere && !self.has_privilege_bits(), "privilege filter"),
        ])?;
        if !self.has_privilege_bits() {
            return Ok(event);
        }
        Ok(event
            .flag(Cesr::USER, request.privilege.contains(Privilege::USER))
            .flag(Cesr::KERNEL, request.privilege.contains(Privilege::KERNEL)))
    }

    /// What one counter's selector counts.
    pub(crate) fn request(self, selector: Cesr) -> Request {
        let mut request =
            Request::from(Selection::from(Route::new(selector.0 & self.code_bits(), 0)));
        if self.has_privilege_bits() {
            request.selection.filter.pin_control = selector.has(Cesr::PIN_CONTROL);
            request.privilege =
                crate::registers::privilege(selector.has(Cesr::USER), selector.has(Cesr::KERNEL));
        }
        request
    }
}
