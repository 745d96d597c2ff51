//! The vDSO: the kernel's code in every process, which no file holds.

use std::fs::{self, File};
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::PathBuf;

use goblin::elf::header::{EM_AARCH64, EM_X86_64};
use goblin::elf::sym::STT_FUNC;

use super::table::Symbols;
use super::{Frame, Resolved, in_elf};
use crate::elf::ElfFile;
use crate::unwind::Table;

/// Every process of one word size has the same vDSO, so ours stands in for the sampled one's.
pub(crate) fn open_vdso(mapped_at: u64) -> Result<ElfFile, String> {
    let (start, image) = own_vdso().ok_or("this process cannot read its own vDSO")?;
    if u32::try_from(start).is_ok() != u32::try_from(mapped_at).is_ok() {
        return Err("it is the vDSO for another word size".into());
    }
    ElfFile::open(Cursor::new(image))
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

/// In many kernels an exported function is only a jump to one without a symbol, which does its work
/// and so takes its name here.
pub(crate) fn in_vdso(mut elf: ElfFile, offsets: &[u64], folders: &[PathBuf]) -> Resolved {
    let mut resolved = in_elf(&mut elf, None, offsets, folders);
    let (functions, [exported, _]) = (Table::read(&mut elf), Symbols::of(&mut elf));
    let (exported, text) = (exported.unwrap_or_default(), elf.section_named(".text"));
    let start = text.map_or(0, |index| elf.sections[index].sh_addr);
    let code = elf.read_section_named(".text").unwrap_or_default();
    let jumps: Vec<_> = (exported.iter().filter(|symbol| symbol.st_type() == STT_FUNC))
        .filter_map(|symbol| {
            let body = code.get(symbol.st_value.checked_sub(start)? as usize..)?;
            let distance = jump(elf.header.e_machine, body.get(..symbol.st_size as usize)?)?;
            Some((symbol.st_value.wrapping_add_signed(distance), exported.name(&symbol)))
        })
        .collect();
    for (frames, &offset) in resolved.frames.iter_mut().zip(offsets).filter(|it| it.0.is_empty()) {
        let function = elf.segments.address_of(offset).and_then(|it| functions.function_at(it));
        let names = jumps.iter().filter(|it| function.as_ref().is_some_and(|f| f.start == it.0));
        let name = names.map(|&(_, name)| name).min_by_key(|name| name.len());
        let symbol = name.map(|name| String::from_utf8_lossy(name).into_owned());
        frames.extend(symbol.is_some().then(|| Frame { symbol, ..Frame::default() }));
    }
    resolved
}

/// How far from its start a function jumps, if it does nothing else.
fn jump(machine: u16, body: &[u8]) -> Option<i64> {
    let landing_pads: [&[u8]; 2] = [b"\xf3\x0f\x1e\xfa", b"\x5f\x24\x03\xd5"];
    let jump = landing_pads.iter().find_map(|pad| body.strip_prefix(*pad)).unwrap_or(body);
    let from_end = match (machine, jump) {
        (EM_X86_64, &[0xe9, a, b, c, d]) => i32::from_le_bytes([a, b, c, d]),
        (EM_X86_64, &[0xeb, near]) => near.cast_signed().into(),
        (EM_AARCH64, &[a, b, c, d @ 0x14..=0x17]) => {
            (i32::from_le_bytes([a, b, c, d]) << 6 >> 4) - 4
        }
        _ => return None,
    };
    Some(body.len() as i64 + i64::from(from_end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_jump_is_followed() {
        // As GNU as assembles `jmp .-0x200`, `endbr64; jmp .+0x10`, `b .-8` and `nop; ret`.
        assert_eq!(jump(EM_X86_64, b"\xe9\xfb\xfd\xff\xff"), Some(-0x200));
        assert_eq!(jump(EM_X86_64, b"\xf3\x0f\x1e\xfa\xeb\x0e"), Some(0x14));
        assert_eq!(jump(EM_AARCH64, b"\xfe\xff\xff\x17"), Some(-8));
        assert_eq!(jump(EM_X86_64, b"\x90\xc3"), None);
    }
}
