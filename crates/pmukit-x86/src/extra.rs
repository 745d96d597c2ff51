//! Intel's extra registers, which hold the part of an event that its selector has no room for.
//!
//! The valid bits are those that Linux 6.12 allows, and those that Intel's own event files set.

use pmukit_core::{Register, RegisterAddress};

use crate::microarchitecture::Microarchitecture;

const OFFCORE_0: Register = Register::numbered("MSR_OFFCORE_RSP_", 0, RegisterAddress(0x1a6));
const OFFCORE_1: Register = Register::numbered("MSR_OFFCORE_RSP_", 1, RegisterAddress(0x1a7));
pub(crate) const LATENCY: Register = Register::new("MSR_PEBS_LD_LAT", RegisterAddress(0x3f6));
pub(crate) const FRONT_END: Register = Register::new("MSR_PEBS_FRONTEND", RegisterAddress(0x3f7));
pub(crate) const USUAL_REGISTERS: [Register; 4] = [OFFCORE_0, OFFCORE_1, LATENCY, FRONT_END];

/// Intel's files set these bits of a Gracemont's response registers, and Linux 6.12 refuses them.
pub(crate) const GRACEMONT_STREAMING: u64 = 0xc000_0000_0000;

/// An event that reads an extra register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExtraEvent {
    /// The unit mask above the event select.
    pub(crate) code: u16,
    pub(crate) register: Register,
    pub(crate) valid: u64,
}

impl ExtraEvent {
    /// Whether it can move to another response register by taking that register's code.
    pub(crate) fn is_response(&self) -> bool {
        self.register != LATENCY && self.register != FRONT_END
    }
}

const fn event(code: u16, register: Register, valid: u64) -> ExtraEvent {
    ExtraEvent { code, register, valid }
}

const fn latency(code: u16) -> ExtraEvent {
    event(code, LATENCY, 0xffff)
}

const fn off_module(number: u8) -> ExtraEvent {
    let register = Register::numbered("MSR_OMR_", number, RegisterAddress(0x3e0 + number as u32));
    event(0x100 << number | 0xd6, register, u64::MAX)
}

/// Two offcore events with their valid bits, then any others.
macro_rules! events {
    ($first:literal: $valid0:expr, $second:literal: $valid1:expr $(, $other:expr)* $(,)?) => {
        const { &[event($first, OFFCORE_0, $valid0), event($second, OFFCORE_1, $valid1) $(, $other)*] }
    };
}

pub(crate) fn events(core: Microarchitecture) -> &'static [ExtraEvent] {
    use Microarchitecture::*;
    match core {
        P6 | CoreDuo | Core2 | Bonnell => &[],
        Nehalem => const { &[event(0x01b7, OFFCORE_0, 0xffff), latency(0x100b)] },
        Westmere => events![0x01b7: 0xffff, 0x01bb: 0xffff, latency(0x100b)],
        SandyBridge => events![0x01b7: 0x3f_807f_8fff, 0x01bb: 0x3f_807f_8fff, latency(0x01cd)],
        SandyBridgeServer | Haswell => {
            events![0x01b7: 0x3f_ffff_8fff, 0x01bb: 0x3f_ffff_8fff, latency(0x01cd)]
        }
        Skylake => events![
            0x01b7: 0x3f_ffff_8fff, 0x01bb: 0x3f_ffff_8fff, latency(0x01cd),
            event(0x01c6, FRONT_END, 0x7f_ff17),
        ],
        IceLake => events![
            0x01b7: 0x3f_ffff_bfff, 0x01bb: 0x3f_ffff_bfff, latency(0x01cd),
            event(0x01c6, FRONT_END, 0x7f_ff17),
        ],
        GoldenCove => events![
            0x012a: 0x3f_ffff_ffff, 0x012b: 0x3f_ffff_ffff, latency(0x01cd),
            event(0x01c6, FRONT_END, 0x7f_ff1f), event(0x40ad, FRONT_END, 0x7),
            event(0x04c2, FRONT_END, 0x8),
        ],
        RedwoodCove => events![
            0x012a: 0x3f_ffff_ffff, 0x012b: 0x3f_ffff_ffff, latency(0x01cd),
            event(0x03c6, FRONT_END, 0x7f_ff1f), event(0x40ad, FRONT_END, 0x7),
            event(0x04c2, FRONT_END, 0x8), event(0x02c6, FRONT_END, 0x9),
        ],
        LionCove => events![
            0x012a: 0xfff_ffff_ffff, 0x012b: 0xfff_ffff_ffff, latency(0x01cd),
            event(0x03c6, FRONT_END, 0x7f_ff1f), event(0x40ad, FRONT_END, 0xf),
            event(0x04c2, FRONT_END, 0x8), event(0x02c6, FRONT_END, 0x9),
        ],
        CoyoteCove => {
            const {
                &[
                    off_module(0),
                    off_module(1),
                    off_module(2),
                    off_module(3),
                    latency(0x01cd),
                    event(0x03c6, FRONT_END, 0x7f_ff1f),
                    event(0x40ad, FRONT_END, 0xf),
                    event(0x04c2, FRONT_END, 0x8),
                    event(0x02c6, FRONT_END, 0x9),
                ]
            }
        }
        Silvermont => events![0x01b7: 0x76_8005_ffff, 0x02b7: 0x36_8005_ffff],
        KnightsLanding => events![0x01b7: 0x79_9ffb_b6e7, 0x02b7: 0x39_9ffb_ffe7],
        Goldmont => events![0x01b7: 0x76_0005_ffbf, 0x02b7: 0x36_0005_ffbf],
        Tremont => events![0x01b7: 0x800f_f0ff_ffff_9fff, 0x02b7: 0xf_f0ff_ffff_9fff],
        Gracemont => events![0x01b7: 0xc03f_ffff_ffff, 0x02b7: 0xc03f_ffff_ffff, latency(0x05d0)],
        Crestmont => {
            events![0x01b7: 0x800f_f3ff_ffff_ffff, 0x02b7: 0xf_f3ff_ffff_ffff, latency(0x05d0)]
        }
        Unknown => &[],
    }
}

/// The extra register at `address` on any processor, for cores that are not known.
pub(crate) fn any_register_at(address: RegisterAddress) -> Option<Register> {
    let off_module = (0..4).map(|number| off_module(number).register);
    let mut registers = USUAL_REGISTERS.into_iter().chain(off_module);
    registers.find(|register| register.address() == address)
}
