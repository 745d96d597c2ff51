//! Source lines and inlined functions, from DWARF.

use std::cell::Cell;

use addr2line::Context;
use addr2line::gimli::{
    self, DwarfSections, EndianSlice, Relocate, RelocateReader, RunTimeEndian, SectionId,
};

use super::Frame;
use crate::elf::ElfFile;
use crate::pprof::LONGEST_NAME;

const MOST_INLINED: usize = 256;

type Reader<'a> = RelocateReader<EndianSlice<'a, RunTimeEndian>, Discarded<'a>>;

/// A linker that discards a function keeps its DWARF, at address 0. In a PIE or a library a large
/// one then lies over real code, so while this is on, 0 reads as DWARF's mark for "discarded".
#[derive(Clone, Debug)]
struct Discarded<'a>(Option<&'a Cell<bool>>);

impl Relocate for Discarded<'_> {
    fn relocate_address(&self, _: usize, address: u64) -> gimli::Result<u64> {
        Ok(if address == 0 && self.0.is_some_and(Cell::get) { u64::MAX } else { address })
    }

    fn relocate_offset(&self, _: usize, offset: usize) -> gimli::Result<usize> {
        Ok(offset)
    }
}

/// Fills in `frames` for each address that it can, and reports the first fault.
pub(super) fn look_up(
    elf: &mut ElfFile,
    addresses: &[Option<u64>],
    frames: &mut [Vec<Frame>],
) -> Result<(), String> {
    if !elf.has_dwarf() {
        return Ok(());
    }
    let sections = DwarfSections::load(|id| match id {
        SectionId::DebugAbbrev
        | SectionId::DebugAddr
        | SectionId::DebugAranges
        | SectionId::DebugInfo
        | SectionId::DebugLine
        | SectionId::DebugLineStr
        | SectionId::DebugRanges
        | SectionId::DebugRngLists
        | SectionId::DebugStr
        | SectionId::DebugStrOffsets => elf.read_section_named(id.name()).map(|bytes| (id, bytes)),
        _ => Ok((id, Vec::new())),
    })?;
    let endian = elf.endian();
    let damaged = |error| format!("the DWARF is damaged ({error})");
    let zero_is_discarded = Cell::new(false);
    let dwarf = sections.borrow(|(id, bytes)| {
        // There a 0 ends a list, or is an offset.
        let switch = (*id != SectionId::DebugRanges).then_some(&zero_is_discarded);
        RelocateReader::new(EndianSlice::new(bytes, endian), Discarded(switch))
    });
    // This reads the units, whose base address may well be 0. Functions and lines are read on demand.
    let context = Context::from_dwarf(dwarf).map_err(damaged)?;
    zero_is_discarded.set(true);
    let mut outcome = Ok(());
    for (address, frames) in addresses.iter().zip(frames) {
        match address.map(|address| frames_at(&context, address)) {
            Some(Ok(found)) => *frames = found,
            Some(Err(error)) => outcome = outcome.and(Err(error)),
            None => {}
        }
    }
    outcome.map_err(damaged)
}

fn frames_at(context: &Context<Reader<'_>>, address: u64) -> gimli::Result<Vec<Frame>> {
    let mut found = context.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        let (file, line) = frame.location.map(|it| (it.file, it.line)).unwrap_or_default();
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]).into_owned()
        };
        let file = text(file.unwrap_or_default().as_bytes());
        let symbol = frame.function.map(|function| text(function.name.inner().slice()));
        // Past the limit each frame replaces the last, so that the outermost is kept.
        frames.truncate(MOST_INLINED);
        frames.push(Frame { symbol, file, line: line.unwrap_or(0).into() });
    }
    Ok(frames)
}
