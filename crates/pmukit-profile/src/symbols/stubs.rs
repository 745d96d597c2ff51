//! Names for PLT stubs, through which code calls functions in other files.
//!
//! Linkers lay stubs out in many ways, but each jumps through a slot that a relocation fills. So
//! the instructions are read to find the slot, and its relocation gives the name.

use std::collections::HashMap;
use std::ops::Range;

use goblin::elf::header::{EM_AARCH64, EM_X86_64};
use goblin::elf::reloc::{R_AARCH64_IRELATIVE, R_X86_64_IRELATIVE, RelocSection};
use goblin::elf::section_header::{SHF_ALLOC, SHT_RELA};
use goblin::elf::sym::STT_GNU_IFUNC;

use super::demangle;
use super::table::Symbols;
use crate::elf::ElfFile;

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];

/// The slot of the stub that starts at this address, with this code.
type SlotOf = fn(u64, &[u8]) -> Option<u64>;

/// For each address that lies in a stub, `function@plt`.
pub(super) fn names(elf: &mut ElfFile, addresses: &[Option<u64>]) -> Vec<Option<String>> {
    let mut slots = vec![None; addresses.len()];
    for index in SECTIONS.map(|name| elf.section_named(name)).into_iter().flatten() {
        let (start, size) = (elf.sections[index].sh_addr, elf.sections[index].sh_size);
        if !addresses.iter().flatten().any(|address| address.wrapping_sub(start) < size) {
            continue;
        }
        let code = elf.read_section(index).unwrap_or_default();
        let stubs = stubs(elf.header.e_machine, start, &code);
        for (slot, address) in slots.iter_mut().zip(addresses) {
            let Some(offset) = address.map(|it| it.wrapping_sub(start)) else { continue };
            let stub = stubs[..stubs.partition_point(|it| it.0.start <= offset)].last();
            *slot = slot.or(stub.filter(|it| it.0.contains(&offset)).map(|it| it.1));
        }
    }
    let mut targets: HashMap<_, _> = slots.iter().flatten().map(|&slot| (slot, None)).collect();
    if !targets.is_empty() {
        find_targets(elf, &mut targets);
    }
    let name = |slot: Option<u64>| Some(format!("{}@plt", demangle(targets[&slot?].as_ref()?)));
    slots.into_iter().map(name).collect()
}

/// The offsets of each stub in `code`, in order, and the address of its slot.
fn stubs(machine: u16, start: u64, code: &[u8]) -> Vec<(Range<u64>, u64)> {
    let (slot_of, alignment, longest): (SlotOf, _, _) = match machine {
        EM_X86_64 => (x86_slot, 8, 16),
        EM_AARCH64 => (arm_slot, 4, 24),
        _ => return Vec::new(),
    };
    let mut stubs = Vec::<(Range<u64>, u64)>::new();
    for offset in (0..code.len() as u64).step_by(alignment) {
        let slot = slot_of(start.wrapping_add(offset), &code[offset as usize..]);
        // Past its landing pad, a stub looks like another that has none.
        if let Some(slot) = slot.filter(|&it| stubs.last().is_none_or(|last| last.1 != it)) {
            stubs.push((offset..(offset + longest).min(code.len() as u64), slot));
        }
    }
    stubs
}

/// `[endbr64] [mov r11d, INDEX] [bnd] jmp [rip + SLOT]`
fn x86_slot(address: u64, code: &[u8]) -> Option<u64> {
    let mut rest = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
    rest = rest.strip_prefix(b"\x41\xbb").and_then(|it| it.get(4..)).unwrap_or(rest);
    rest = rest.strip_prefix(b"\xf2").unwrap_or(rest);
    let (distance, rest) = rest.strip_prefix(b"\xff\x25")?.split_first_chunk()?;
    let next = address.wrapping_add((code.len() - rest.len()) as u64);
    Some(next.wrapping_add_signed(i32::from_le_bytes(*distance).into()))
}

/// `[bti c] adrp x16, PAGE; ldr x17, [x16, OFFSET]`
fn arm_slot(address: u64, code: &[u8]) -> Option<u64> {
    const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();
    let rest = code.strip_prefix(&BTI_C).unwrap_or(code);
    let [adrp, ldr] = rest.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = ((adrp >> 5 & 0x7_ffff) << 13 | (adrp >> 29 & 3) << 11).cast_signed() >> 11;
    let page = address.wrapping_add((code.len() - rest.len()) as u64) & !0xfff;
    Some(page.wrapping_add_signed(i64::from(pages) << 12) | (u64::from(ldr >> 10 & 0xfff) * 8))
}

/// Finds the function that each slot is filled with.
fn find_targets(elf: &mut ElfFile, targets: &mut HashMap<u64, Option<String>>) {
    let [dynamic, all] = Symbols::of(elf).map(Result::unwrap_or_default);
    let chosen_at_load = |resolver: u64| {
        let found = [&dynamic, &all].into_iter().flat_map(|table| {
            let symbols = table.iter().filter(|it| it.st_type() == STT_GNU_IFUNC);
            symbols.filter(move |it| it.st_value == resolver).map(|it| table.name(&it))
        });
        found.min_by_key(|name| (name.starts_with(b"_"), name.len()))
    };
    for index in 0..elf.sections.len() {
        let section = &elf.sections[index];
        if section.sh_type != SHT_RELA || section.sh_flags & u64::from(SHF_ALLOC) == 0 {
            continue;
        }
        let bytes = elf.read_section(index).unwrap_or_default();
        let Ok(entries) = RelocSection::parse(&bytes, 0, bytes.len(), true, elf.ctx) else {
            continue;
        };
        for entry in entries.iter() {
            let Some(target @ None) = targets.get_mut(&entry.r_offset) else { continue };
            let name = if [R_X86_64_IRELATIVE, R_AARCH64_IRELATIVE].contains(&entry.r_type) {
                chosen_at_load(entry.r_addend.unwrap_or(0).cast_unsigned())
            } else {
                dynamic.get(entry.r_sym).map(|symbol| dynamic.name(&symbol))
            };
            *target = name.filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).into());
        }
    }
}
