//! From offsets in a module to functions and source lines.
//!
//! Each entry point takes all the offsets of one module, sorted, so that a file is read once and
//! only the symbols that were hit are kept. Errors are sentences, since they end up as warnings.

mod debug_file;
mod demangle;
mod dwarf;
mod elf;
mod kernel;
mod table;

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(crate) use self::demangle::demangle;
use self::elf::ElfFile;
pub(crate) use self::kernel::in_kernel;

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

pub(crate) fn in_file(
    file: File,
    path: &Path,
    offsets: &[u64],
    debug_folders: &[PathBuf],
) -> Result<Resolved, String> {
    Ok(in_elf(ElfFile::open(file)?, Some(path), offsets, debug_folders))
}

/// Every process of one word size has the same vDSO, so ours stands in for the sampled one's.
pub(crate) fn in_vdso(
    mapped_at: u64,
    offsets: &[u64],
    debug_folders: &[PathBuf],
) -> Result<Resolved, String> {
    let (start, image) = own_vdso().ok_or("this process cannot read its own vDSO")?;
    if u32::try_from(start).is_ok() != u32::try_from(mapped_at).is_ok() {
        return Err("it is the vDSO for another word size".into());
    }
    Ok(in_elf(ElfFile::open(std::io::Cursor::new(image))?, None, offsets, debug_folders))
}

fn own_vdso() -> Option<(u64, Vec<u8>)> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(start)).ok()?;
    let mut image = Vec::new();
    memory.take(end.checked_sub(start)?).read_to_end(&mut image).ok()?;
    Some((start, image))
}

fn in_elf(mut elf: ElfFile, path: Option<&Path>, offsets: &[u64], folders: &[PathBuf]) -> Resolved {
    let addresses: Vec<Option<u64>> = offsets.iter().map(|&it| elf.address_of(it)).collect();
    let build_id = elf.build_id();
    let mut problems = Vec::new();
    let mut debug = if elf.has_dwarf() {
        None
    } else {
        debug_file::find(&mut elf, &build_id, path, folders, &mut problems)
    };

    let mut table = table::SymbolTable::new(&addresses);
    for file in [Some(&mut elf), debug.as_mut()].into_iter().flatten() {
        problems.extend(table.add(file).err().map(|why| format!("symbols are missing: {why}")));
    }
    let mut frames = vec![Vec::new(); addresses.len()];
    let lines = dwarf::look_up(debug.as_mut().unwrap_or(&mut elf), &addresses, &mut frames);
    problems.extend(lines.err().map(|why| format!("source lines are missing: {why}")));

    // The symbol table has the better name for the outermost function: DWARF's can lack its path.
    for (frames, symbol) in frames.iter_mut().zip(table.names(&addresses)) {
        match (frames.last_mut(), symbol) {
            (_, None) => {}
            (Some(outermost), symbol) => outermost.symbol = symbol,
            (None, symbol) => frames.push(Frame { symbol, ..Frame::default() }),
        }
    }
    Resolved { build_id, frames, problems }
}
