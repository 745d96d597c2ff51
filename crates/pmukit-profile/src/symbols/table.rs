//! ELF symbol tables. A symbol covers its own bytes, and never the gap after them.

use std::cmp::Reverse;
use std::collections::HashMap;

use goblin::elf::header::EM_ARM;
use goblin::elf::section_header::{SHN_UNDEF, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{STB_GLOBAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, Sym, Symtab};

use super::elf::{ElfFile, damaged, string_at};
use crate::range_map::RangeMap;

/// Where a name is: which string table, and the offset in it.
type NameAt = (usize, usize);

/// Of several names for the same code, the least of these is the one that people know.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Obscurity {
    leading_underscores: usize,
    binding: u8,
    length: usize,
}

/// The symbols that cover any of the sampled addresses.
pub(super) struct SymbolTable {
    /// Sorted.
    sampled: Vec<u64>,
    string_tables: Vec<Vec<u8>>,
    /// The module's own serve its debug file too, which has none.
    descriptors: Option<(u64, Vec<u64>)>,
    /// By size, largest first, and start.
    symbols: HashMap<(Reverse<u64>, u64), (Obscurity, NameAt)>,
}

impl SymbolTable {
    pub(super) fn new(addresses: &[Option<u64>]) -> Self {
        let mut sampled: Vec<u64> = addresses.iter().flatten().copied().collect();
        sampled.sort_unstable();
        Self { sampled, string_tables: Vec::new(), descriptors: None, symbols: HashMap::new() }
    }

    pub(super) fn add(&mut self, elf: &mut ElfFile) -> Result<(), String> {
        self.descriptors = self.descriptors.take().or(elf.descriptors()?);
        for kind in [SHT_DYNSYM, SHT_SYMTAB] {
            let Some(index) = elf.sections.iter().position(|it| it.sh_type == kind) else {
                continue;
            };
            let entries = elf.read_section(index)?;
            let count = entries.len() / Sym::size(elf.ctx.container);
            let symbols = Symtab::parse(&entries, 0, count, elf.ctx).map_err(damaged)?;
            self.string_tables.push(elf.read_section(elf.sections[index].sh_link as usize)?);
            // On 32-bit Arm the lowest bit marks Thumb code.
            let address_bits = if elf.header.e_machine == EM_ARM { !1 } else { !0 };
            for symbol in symbols.iter() {
                let value = symbol.st_value & address_bits;
                self.consider(&symbol, self.described_at(value).unwrap_or(value));
            }
        }
        Ok(())
    }

    /// The code of the function descriptor at `address`, if there is one.
    fn described_at(&self, address: u64) -> Option<u64> {
        let (start, words) = self.descriptors.as_ref()?;
        words.get(usize::try_from(address.checked_sub(*start)? / 8).ok()?).copied()
    }

    fn consider(&mut self, symbol: &Sym, start: u64) {
        let is_code = match symbol.st_type() {
            STT_FUNC | STT_GNU_IFUNC => true,
            STT_NOTYPE => symbol.st_size != 0,
            _ => false,
        };
        let size = symbol.st_size.max(1);
        let is_hit = || {
            let next = self.sampled.get(self.sampled.partition_point(|&address| address < start));
            next.is_some_and(|address| address - start < size)
        };
        if !is_code || symbol.st_shndx == SHN_UNDEF as usize || !is_hit() {
            return;
        }
        let at = (self.string_tables.len() - 1, symbol.st_name);
        let name = self.name_at(at);
        let obscurity = Obscurity {
            leading_underscores: name.iter().take_while(|&&byte| byte == b'_').count(),
            binding: match symbol.st_bind() {
                STB_GLOBAL => 0,
                STB_WEAK => 1,
                _ => 2,
            },
            length: name.len(),
        };
        // A function without a size yields to any that has one.
        let key = (Reverse(if symbol.st_size == 0 { u64::MAX } else { size }), start);
        if !name.is_empty() && self.symbols.get(&key).is_none_or(|(known, _)| obscurity < *known) {
            self.symbols.insert(key, (obscurity, at));
        }
    }

    /// Without the version that follows an `@`.
    fn name_at(&self, (table, offset): NameAt) -> &[u8] {
        let name = string_at(&self.string_tables[table], offset);
        name.split(|&byte| byte == b'@').next().unwrap_or(name)
    }

    /// For each address, the smallest symbol that covers it.
    pub(super) fn names(&self, addresses: &[Option<u64>]) -> Vec<Option<String>> {
        let mut largest_first: Vec<_> = self.symbols.iter().collect();
        largest_first.sort_unstable_by_key(|&(key, _)| key);
        let mut covered = RangeMap::default();
        for (&(Reverse(size), start), &(_, at)) in largest_first {
            let size = if size == u64::MAX { 1 } else { size };
            covered.insert(start..start.saturating_add(size), at);
        }
        let name = |at| String::from_utf8_lossy(self.name_at(at)).into_owned();
        addresses.iter().map(|&address| covered.get(address?).map(name)).collect()
    }
}
