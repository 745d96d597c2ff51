//! Source lines and inlined functions, from DWARF.

use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, RunTimeEndian, SectionId};

use super::Frame;
use super::elf::ElfFile;
use crate::pprof::LONGEST_NAME;

const MOST_INLINED: usize = 256;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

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
        | SectionId::DebugStrOffsets => elf.read_section_named(id.name()),
        _ => Ok(Vec::new()),
    })?;
    let endian =
        if elf.ctx.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let damaged = |error| format!("the DWARF is damaged ({error})");
    let context = Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, endian)))
        .map_err(damaged)?;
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
        let symbol = frame.function.map(|function| text(function.name.slice()));
        // Past the limit each frame replaces the last, so that the outermost is kept.
        frames.truncate(MOST_INLINED);
        frames.push(Frame { symbol, file, line: line.unwrap_or(0).into() });
    }
    Ok(frames)
}
