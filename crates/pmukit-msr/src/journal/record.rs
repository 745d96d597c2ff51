//! The contents of a journal. Every later release must go on reading each version written here.

use std::path::Path;

use pmukit_core::{Cause, CounterSet, CpuNumber, Failure, RegisterAddress};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// One run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    boot: String,
    pub(crate) pid: u32,
    pub(crate) cpus: Vec<CpuRecord>,
}

/// What a run takes on one CPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CpuRecord {
    #[serde(with = "CpuNumberField")]
    pub(crate) cpu: CpuNumber,
    /// Equal for CPUs that reach the same registers.
    pub(crate) bank: u32,
    #[serde(with = "hex")]
    pub(crate) counters: CounterSet,
    pub(crate) controls: Vec<SavedControl>,
    pub(crate) counts: Vec<SavedCount>,
}

/// The run's bits of one control register.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedControl {
    #[serde(with = "hex")]
    pub(crate) address: RegisterAddress,
    #[serde(with = "hex")]
    pub(crate) mask: u64,
    #[serde(with = "hex")]
    pub(crate) before: u64,
    /// Every value that the run may give those bits. Any other is someone else's.
    pub(crate) written: Vec<Written>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Written(#[serde(with = "hex")] pub(crate) u64);

/// A counter that the run overwrites.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedCount {
    #[serde(with = "hex")]
    pub(crate) address: RegisterAddress,
    #[serde(with = "hex")]
    pub(crate) before: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CpuNumber")]
struct CpuNumberField(u32);

/// The fields that every version has.
#[derive(Deserialize)]
struct Header {
    version: u32,
    boot: String,
}

impl Record {
    pub(crate) fn new(boot: String, cpus: Vec<CpuRecord>) -> Self {
        Self { version: VERSION, boot, pid: std::process::id(), cpus }
    }

    /// `None` for a journal that was not written since this `boot`, whatever its version.
    pub(super) fn parse(text: &str, boot: &str, path: &Path) -> Result<Option<Self>, Failure> {
        let path = path.display();
        let damaged = |error| {
            Failure::new(Cause::System, format!("the journal {path} is damaged: {error}"))
                .with_remedy("look at `pmukit msr status`, then remove the file")
        };
        let text = text.trim_start_matches('\u{feff}');
        let header: Header = serde_json::from_str(text).map_err(damaged)?;
        match header.version {
            _ if header.boot != boot => Ok(None),
            VERSION => serde_json::from_str(text).map(Some).map_err(damaged),
            version => {
                let message = format!("the journal {path} has version {version}, not {VERSION}");
                Err(Failure::new(Cause::Unsupported, message)
                    .with_remedy("run `pmukit msr recover` from the release that wrote it"))
            }
        }
    }
}

/// Register values and addresses, as strings such as `"0x38f"`.
mod hex {
    use pmukit_core::{CounterSet, RegisterAddress};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) trait Bits: Copy {
        fn bits(self) -> u64;
        fn from_bits(bits: u64) -> Option<Self>;
    }

    impl Bits for u64 {
        fn bits(self) -> u64 {
            self
        }
        fn from_bits(bits: u64) -> Option<Self> {
            Some(bits)
        }
    }

    impl Bits for RegisterAddress {
        fn bits(self) -> u64 {
            self.0.into()
        }
        fn from_bits(bits: u64) -> Option<Self> {
            bits.try_into().ok().map(Self)
        }
    }

    impl Bits for CounterSet {
        fn bits(self) -> u64 {
            CounterSet::bits(self)
        }
        fn from_bits(bits: u64) -> Option<Self> {
            Some(CounterSet::from_bits(bits))
        }
    }

    pub(super) fn serialize<S: Serializer>(value: &impl Bits, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{:#x}", value.bits()))
    }

    pub(super) fn deserialize<'de, T: Bits, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        let text = String::deserialize(from)?;
        let bits = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        bits.and_then(T::from_bits).ok_or_else(|| {
            D::Error::custom(format_args!("{text:?} is no hexadecimal value that fits"))
        })
    }
}
