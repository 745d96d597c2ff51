//! The dialects of event strings.

use alloc::string::{String, ToString};
use core::fmt;
use core::str::FromStr;

/// Whose grammar an event string follows. It is never guessed, because the grammars collide: `:e`
/// means exclusive to perf and edge to libpfm, and `X:1:0` differs between operf and ocount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Syntax {
    /// Linux perf: `uops_issued.stall_cycles:u`, `cpu/event=0xe,umask=1/`, `{cycles,faults}`.
    #[default]
    Perf,
    /// libpfm4 and PAPI: `skl::UOPS_ISSUED:ANY:c=1:i:u`.
    Pfm,
    /// OProfile's operf: `uops_issued:2000003:stall_cycles:0:1`.
    Operf,
    /// OProfile's ocount: `uops_issued:stall_cycles:0:1`.
    Ocount,
    /// FreeBSD's pmcstat: `uops_issued.stall_cycles,usr`.
    Pmcstat,
    /// LIKWID: `UOPS_ISSUED_STALL_CYCLES:PMC0`.
    Likwid,
}

impl Syntax {
    /// Every dialect.
    pub const ALL: &[Self] =
        &[Self::Perf, Self::Pfm, Self::Operf, Self::Ocount, Self::Pmcstat, Self::Likwid];

    /// The name that it prints as and parses from.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Pfm => "pfm",
            Self::Operf => "operf",
            Self::Ocount => "ocount",
            Self::Pmcstat => "pmcstat",
            Self::Likwid => "likwid",
        }
    }
}

impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Text that names no [`Syntax`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not one of perf, pfm, operf, ocount, pmcstat and likwid")]
pub struct ParseSyntaxError(String);

impl FromStr for Syntax {
    type Err = ParseSyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let other_names = [("libpfm", Self::Pfm), ("libpfm4", Self::Pfm), ("papi", Self::Pfm)];
        let mut names =
            Self::ALL.iter().map(|&syntax| (syntax.as_str(), syntax)).chain(other_names);
        let found = names.find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(_, syntax)| syntax).ok_or_else(|| ParseSyntaxError(text.to_string()))
    }
}
