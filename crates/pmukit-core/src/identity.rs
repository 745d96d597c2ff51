//! What a processor says it is.

use alloc::string::{String, ToString};
use core::fmt;
use core::str::FromStr;

/// The twelve vendor bytes of CPUID leaf 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct X86Vendor(pub [u8; 12]);

impl X86Vendor {
    /// Intel.
    pub const INTEL: Self = Self(*b"GenuineIntel");
    /// AMD.
    pub const AMD: Self = Self(*b"AuthenticAMD");
    /// Hygon, whose parts have AMD's counters.
    pub const HYGON: Self = Self(*b"HygonGenuine");
    /// Centaur: the WinChip and VIA's parts.
    pub const CENTAUR: Self = Self(*b"CentaurHauls");
}

/// Zhaoxin's name has blanks, and an identity must be one word.
fn as_word(vendor: [u8; 12]) -> [u8; 12] {
    vendor.map(|byte| if byte.is_ascii_alphanumeric() { byte } else { b'_' })
}

impl fmt::Display for X86Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        as_word(self.0).escape_ascii().fmt(f)
    }
}

impl fmt::Debug for X86Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An x86 processor, with the extended family and model already folded in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct X86Identity {
    /// Who made it.
    pub vendor: X86Vendor,
    /// The displayed family.
    pub family: u16,
    /// The displayed model.
    pub model: u8,
    /// The stepping, where it is known.
    pub stepping: Option<u8>,
}

/// A processor's identity.
///
/// It prints as Linux's perf spells it: `GenuineIntel-6-55-4` (the family in decimal, the rest in
/// hexadecimal), a MIDR of 16 digits, or a PVR of 8. It parses from the same, and from
/// `midr-410fd0c0` and `pvr-004e1202`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CpuIdentity {
    /// From CPUID.
    X86(X86Identity),
    /// Arm's main ID register.
    Arm {
        /// MIDR_EL1.
        midr: u32,
    },
    /// PowerPC's processor version register.
    Power {
        /// The PVR.
        pvr: u32,
    },
}

impl fmt::Display for CpuIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::X86(X86Identity { vendor, family, model, stepping }) => {
                write!(f, "{vendor}-{family}-{model:X}")?;
                stepping.map_or(Ok(()), |stepping| write!(f, "-{stepping:X}"))
            }
            Self::Arm { midr } => write!(f, "{midr:#018x}"),
            Self::Power { pvr } => write!(f, "{pvr:#010x}"),
        }
    }
}

/// Text that is no [`CpuIdentity`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{text}` is not a CPU identity such as GenuineIntel-6-55-4, midr-410fd0c0 or pvr-004e1202"
)]
pub struct ParseIdentityError {
    text: String,
}

impl FromStr for CpuIdentity {
    type Err = ParseIdentityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text.trim()).ok_or_else(|| ParseIdentityError { text: text.to_string() })
    }
}

fn parse(text: &str) -> Option<CpuIdentity> {
    fn digits(text: &str) -> &str {
        text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text)
    }
    let hex = |text| u32::from_str_radix(digits(text), 16).ok();
    let Some((maker, rest)) = text.split_once('-') else {
        return match digits(text).len() {
            16 => Some(CpuIdentity::Arm { midr: hex(text)? }),
            8 => Some(CpuIdentity::Power { pvr: hex(text)? }),
            _ => None,
        };
    };
    if maker.eq_ignore_ascii_case("midr") {
        return Some(CpuIdentity::Arm { midr: hex(rest)? });
    }
    if maker.eq_ignore_ascii_case("pvr") {
        return Some(CpuIdentity::Power { pvr: hex(rest)? });
    }
    let typed = as_word(maker.as_bytes().try_into().ok()?);
    let vendor = [X86Vendor::INTEL, X86Vendor::AMD, X86Vendor::HYGON, X86Vendor::CENTAUR]
        .into_iter()
        .find(|known| known.0.eq_ignore_ascii_case(&typed))
        .unwrap_or(X86Vendor(typed));
    let mut fields = rest.split('-');
    let family = fields.next()?.parse().ok()?;
    let model = hex(fields.next()?)?.try_into().ok()?;
    let stepping = match fields.next() {
        Some(field) => Some(hex(field).filter(|&stepping| stepping < 16)? as u8),
        None => None,
    };
    let identity = X86Identity { vendor, family, model, stepping };
    fields.next().is_none().then_some(CpuIdentity::X86(identity))
}

/// Which kind of core of a hybrid Intel part, from CPUID leaf 0x1A. Both fields are needed: Arrow
/// Lake has two kinds of Atom core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CoreType {
    /// [`CoreType::ATOM`] or [`CoreType::CORE`].
    pub kind: u8,
    /// The native model ID.
    pub native_model: u32,
}

impl CoreType {
    /// The kind of an efficiency core.
    pub const ATOM: u8 = 0x20;
    /// The kind of a performance core.
    pub const CORE: u8 = 0x40;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identities_parse_in_any_case_and_print_as_perf_does() {
        for (typed, printed) in [
            ("genuineintel-6-55-4", "GenuineIntel-6-55-4"),
            ("AuthenticAMD-25-0x1a", "AuthenticAMD-25-1A"),
            ("MIDR-410FD0C0", "0x00000000410fd0c0"),
            ("0x00000000410fd0c0", "0x00000000410fd0c0"),
            ("pvr-4e1202", "0x004e1202"),
        ] {
            assert_eq!(typed.parse::<CpuIdentity>().unwrap().to_string(), printed);
        }
        let vendor = X86Vendor(*b"  Shanghai  ");
        let zhaoxin =
            CpuIdentity::X86(X86Identity { vendor, family: 7, model: 0x3b, stepping: None });
        assert_eq!(
            zhaoxin.to_string().parse::<CpuIdentity>().unwrap().to_string(),
            "__Shanghai__-7-3B"
        );
        for bad in ["skx", "GenuineIntel-6", "GenuineIntel-6-155", "GenuineIntel-6-55-4-1", ""] {
            assert!(bad.parse::<CpuIdentity>().is_err(), "{bad}");
        }
    }
}
