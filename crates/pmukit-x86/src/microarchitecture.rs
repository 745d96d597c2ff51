//! Which Intel core a model number stands for, as far as its counters differ.

use pmukit_core::{CoreType, X86Identity, X86Vendor};

/// Each name covers its successors up to the next name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Microarchitecture {
    P6,
    CoreDuo,
    Core2,
    Nehalem,
    Westmere,
    SandyBridge,
    SandyBridgeServer,
    Haswell,
    Skylake,
    IceLake,
    GoldenCove,
    RedwoodCove,
    LionCove,
    CoyoteCove,
    Bonnell,
    Silvermont,
    KnightsLanding,
    Goldmont,
    Tremont,
    Gracemont,
    Crestmont,
    /// Newer than this crate, or not named: nothing that its version allows is refused.
    Unknown,
}

impl Microarchitecture {
    #[inline]
    pub(crate) fn of(identity: Option<X86Identity>, core_type: Option<CoreType>) -> Self {
        let Some(X86Identity { vendor: X86Vendor::INTEL, family, model, .. }) = identity else {
            return Self::Unknown;
        };
        let atom = core_type.is_some_and(|core| core.kind == CoreType::ATOM);
        let hybrid = |big, small| if atom { small } else { big };
        match (family, model) {
            (6, 0x01..=0x0d | 0x15) => Self::P6,
            (6, 0x0e) => Self::CoreDuo,
            (6, 0x0f | 0x16 | 0x17 | 0x1d) => Self::Core2,
            (6, 0x1a | 0x1e | 0x1f | 0x2e) => Self::Nehalem,
            (6, 0x25 | 0x2c | 0x2f) => Self::Westmere,
            (6, 0x2a | 0x3a) => Self::SandyBridge,
            (6, 0x2d | 0x3e) => Self::SandyBridgeServer,
            (6, 0x3c | 0x3f | 0x45 | 0x46 | 0x3d | 0x47 | 0x4f | 0x56) => Self::Haswell,
            (6, 0x4e | 0x5e | 0x55 | 0x8e | 0x9e | 0xa5 | 0xa6) => Self::Skylake,
            (6, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => Self::IceLake,
            (6, 0x8f | 0xcf) => Self::GoldenCove,
            (6, 0x97 | 0x9a | 0xb7 | 0xba | 0xbf) => hybrid(Self::GoldenCove, Self::Gracemont),
            (6, 0xad | 0xae) => Self::RedwoodCove,
            (6, 0xaa | 0xac | 0xb5) => hybrid(Self::RedwoodCove, Self::Crestmont),
            (6, 0xbd | 0xc5 | 0xc6 | 0xcc | 0xd5 | 0xe5) => hybrid(Self::LionCove, Self::Crestmont),
            (18, 0x01 | 0x03) => hybrid(Self::CoyoteCove, Self::Unknown),
            (6, 0x1c | 0x26 | 0x27 | 0x35 | 0x36) => Self::Bonnell,
            (6, 0x37 | 0x4a | 0x4c | 0x4d | 0x5a) => Self::Silvermont,
            (6, 0x57 | 0x85) => Self::KnightsLanding,
            (6, 0x5c | 0x5f | 0x7a) => Self::Goldmont,
            (6, 0x86 | 0x96 | 0x9c) => Self::Tremont,
            (6, 0xbe) => Self::Gracemont,
            (6, 0xaf | 0xb6 | 0xdd) => Self::Crestmont,
            _ => Self::Unknown,
        }
    }

    /// Whether the design has transactional memory, even if some parts turn it off.
    #[inline]
    pub(crate) fn has_transactions(self) -> bool {
        use Microarchitecture::*;
        matches!(self, Haswell | Skylake | IceLake | GoldenCove | RedwoodCove | Unknown)
    }
}
