//! perf's `mem:ADDRESS[/LENGTH][:ACCESS][:LETTERS]`.

use pmukit_core::{PerfEncoding, PerfType};

use super::word::{Radix, Word};
use super::{EventError, EventErrorKind as Kind, Modifiers, Spec};

// Linux's `HW_BREAKPOINT_R`, `_W` and `_X`.
const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;

impl Spec<'_> {
    /// Reads it as a breakpoint, if it starts with `mem:`.
    pub fn as_breakpoint(&self) -> Option<Result<(PerfEncoding, Modifiers), EventError>> {
        let (place, rest) = self.as_tracepoint().filter(|_| self.name.as_str() == "mem")?;
        Some(read(place, rest))
    }
}

fn read(place: Word<'_>, mut rest: Spec<'_>) -> Result<(PerfEncoding, Modifiers), EventError> {
    let (address, length) = place.cut(b'/');
    if !address.is_numeric() {
        let message = "a breakpoint needs an address, as in `mem:0x404020:w`";
        return Err(address.error(Kind::Malformed, message));
    }
    let mut encoding = PerfEncoding::new(PerfType::BREAKPOINT, 0);
    encoding.config1 = address.number(Radix::Perf)?;
    encoding.bp_type = READ | WRITE;
    // No modifier has one of these letters.
    if let Some((word, tail)) = rest.tail.map(|tail| tail.cut(b':'))
        && matches!(word.bytes(), [b'r' | b'w' | b'x', ..])
    {
        encoding.bp_type = match word.as_str() {
            "r" => READ,
            "w" => WRITE,
            "rw" | "wr" => READ | WRITE,
            "x" => EXECUTE,
            _ => return Err(word.error(Kind::Malformed, "the access is `r`, `w`, `rw` or `x`")),
        };
        rest.tail = tail;
    }
    // x86 wants an instruction's length to be a word's.
    let is_word_wide = encoding.bp_type == EXECUTE && !cfg!(target_arch = "aarch64");
    encoding.config2 = match length.map(|word| (word, word.number(Radix::Perf))) {
        None if is_word_wide => size_of::<usize>() as u64,
        None => 4,
        Some((_, Ok(bytes @ 1..))) => bytes,
        Some((word, _)) => {
            return Err(word.error(Kind::Malformed, "a length in bytes belongs here, such as 8"));
        }
    };
    Ok((encoding, rest.modifiers()?))
}
