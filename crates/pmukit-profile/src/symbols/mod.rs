//! From offsets in a module to functions and source lines.
//!
//! Each entry point takes all the offsets of one module, sorted, so that a file is read once and
//! only the symbols that were hit are kept. Errors are sentences, since they end up as warnings.

mod debug_file;
mod demangle;
mod dwarf;
mod generated;
mod kernel;
mod stubs;
mod table;
mod vdso;

use std::path::{Path, PathBuf};

pub(crate) use self::demangle::demangle;
pub(crate) use self::generated::CodeList;
pub(crate) use self::kernel::in_kernel;
pub(crate) use self::vdso::{in_vdso, open_vdso};
use crate::elf::ElfFile;

/// A function at an address, and where in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Frame {
    /// Still mangled.
    pub symbol: Option<String>,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u64,
}

/// What is known about the offsets of one module.
#[derive(Debug, Default)]
pub(crate) struct Resolved {
    pub build_id: String,
    /// For each offset, inlined functions first.
    pub frames: Vec<Vec<Frame>>,
    pub problems: Vec<String>,
}

pub(crate) fn in_elf(
    elf: &mut ElfFile,
    path: Option<&Path>,
    offsets: &[u64],
    folders: &[PathBuf],
) -> Resolved {
    let addresses: Vec<_> = offsets.iter().map(|&it| elf.segments.address_of(it)).collect();
    let build_id = elf.build_id();
    let mut problems = Vec::new();
    let mut debug = if elf.has_dwarf() {
        None
    } else {
        debug_file::find(elf, &build_id, path, folders, &mut problems)
    };

    let mut table = table::SymbolTable::new(&addresses);
    let own = table.add(elf);
    let separate = match &mut debug {
        Some(debug) => table.add(debug),
        None => {
            elf.embedded_symbols().and_then(|it| it.map_or(Ok(()), |mut it| table.add(&mut it)))
        }
    };
    problems.extend(own.and(separate).err().map(|why| format!("symbols are missing: {why}")));
    let stubs = stubs::names(elf, &addresses);
    let names = stubs.into_iter().zip(table.names(elf, &addresses)).map(|(stub, it)| stub.or(it));
    let mut frames = vec![Vec::new(); addresses.len()];
    let lines = dwarf::look_up(debug.as_mut().unwrap_or(elf), &addresses, &mut frames);
    problems.extend(lines.err().map(|why| format!("source lines are missing: {why}")));

    // The symbol table has the better name for the outermost function: DWARF's can lack its path.
    for (frames, symbol) in frames.iter_mut().zip(names) {
        match (frames.last_mut(), symbol) {
            (_, None) => {}
            (Some(outermost), symbol) => outermost.symbol = symbol,
            (None, symbol) => frames.push(Frame { symbol, ..Frame::default() }),
        }
    }
    Resolved { build_id, frames, problems }
}
