//! ELF symbol tables. A symbol covers its own bytes, and never the gap after them. One without a
//! size, as in much assembly, reaches as far as nothing shows that other code has begun.

use std::cmp::Reverse;
use std::collections::HashMap;

use goblin::container::Ctx;
use goblin::elf::header::EM_ARM;
use goblin::elf::section_header::{SHN_UNDEF, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{
    STB_GLOBAL, STB_LOCAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, Sym, Symtab,
};

use crate::elf::{ElfFile, string_at};
use crate::range_map::RangeMap;
use crate::unwind::Table;

/// One of a file's tables, with its strings.
#[derive(Default)]
pub(super) struct Symbols {
    entries: Vec<u8>,
    strings: Vec<u8>,
    ctx: Ctx,
}

impl Symbols {
    /// The dynamic table and the full one. One that is absent is empty.
    pub(super) fn of(elf: &mut ElfFile) -> [Result<Self, String>; 2] {
        [SHT_DYNSYM, SHT_SYMTAB].map(|kind| {
            let Some(index) = elf.sections.iter().position(|it| it.sh_type == kind) else {
                return Ok(Self::default());
            };
            let strings = elf.read_section(elf.sections[index].sh_link as usize)?;
            Ok(Self { entries: elf.read_section(index)?, strings, ctx: elf.ctx })
        })
    }

    fn parsed(&self) -> Symtab<'_> {
        let count = self.entries.len() / Sym::size(self.ctx.container);
        Symtab::parse(&self.entries, 0, count, self.ctx).unwrap_or_default()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Sym> {
        self.parsed().iter()
    }

    pub(super) fn get(&self, index: usize) -> Option<Sym> {
        self.parsed().get(index)
    }

    pub(super) fn name(&self, symbol: &Sym) -> &[u8] {
        self.name_at(symbol.st_name)
    }

    /// Without the version that follows an `@`.
    fn name_at(&self, offset: usize) -> &[u8] {
        let name = string_at(&self.strings, offset);
        name.split(|&byte| byte == b'@').next().unwrap_or(name)
    }
}

/// Where a name is: which table, and the offset in its strings.
type NameAt = (usize, usize);

type Name = (Obscurity, NameAt);

/// Of several names for the same code, the least of these is the one that people know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Obscurity {
    leading_underscores: usize,
    binding: u8,
    length: usize,
}

/// The symbols that cover any of the sampled addresses.
pub(super) struct SymbolTable {
    /// Sorted.
    sampled: Vec<u64>,
    tables: Vec<Symbols>,
    /// The module's own serve its debug file too, which has none.
    descriptors: Option<(u64, Vec<u64>)>,
    /// By size, largest first, and start.
    symbols: HashMap<(Reverse<u64>, u64), Name>,
    /// For each sampled address, the last symbol since the address before it: its start, and its
    /// name if it has no size.
    nearest: Vec<Option<(u64, Option<Name>)>>,
}

impl SymbolTable {
    pub(super) fn new(addresses: &[Option<u64>]) -> Self {
        let mut sampled: Vec<u64> = addresses.iter().flatten().copied().collect();
        sampled.sort_unstable();
        let (nearest, symbols) = (vec![None; sampled.len()], HashMap::new());
        Self { sampled, tables: Vec::new(), descriptors: None, symbols, nearest }
    }

    pub(super) fn add(&mut self, elf: &mut ElfFile) -> Result<(), String> {
        self.descriptors = self.descriptors.take().or(elf.descriptors()?);
        for table in Symbols::of(elf) {
            let table = table?;
            // On 32-bit Arm the lowest bit marks Thumb code.
            let address_bits = if elf.header.e_machine == EM_ARM { !1 } else { !0 };
            for symbol in table.iter() {
                let value = symbol.st_value & address_bits;
                self.consider(&table, &symbol, self.described_at(value).unwrap_or(value));
            }
            self.tables.push(table);
        }
        Ok(())
    }

    /// The code of the function descriptor at `address`, if there is one.
    fn described_at(&self, address: u64) -> Option<u64> {
        let (start, words) = self.descriptors.as_ref()?;
        words.get(usize::try_from(address.checked_sub(*start)? / 8).ok()?).copied()
    }

    fn consider(&mut self, table: &Symbols, symbol: &Sym, start: u64) {
        let size = symbol.st_size;
        let is_code = match symbol.st_type() {
            STT_FUNC | STT_GNU_IFUNC => true,
            // The others are labels within a function.
            STT_NOTYPE => size != 0 || symbol.st_bind() != STB_LOCAL,
            _ => false,
        };
        let next = self.sampled.partition_point(|&address| address < start);
        if !is_code || symbol.st_shndx == SHN_UNDEF as usize || next == self.sampled.len() {
            return;
        }
        let named = || {
            let name = Some(table.name(symbol)).filter(|name| !name.is_empty())?;
            let obscurity = Obscurity {
                leading_underscores: name.iter().take_while(|&&byte| byte == b'_').count(),
                binding: match symbol.st_bind() {
                    STB_GLOBAL => 0,
                    STB_WEAK => 1,
                    _ => 2,
                },
                length: name.len(),
            };
            Some((obscurity, (self.tables.len(), symbol.st_name)))
        };
        // Of symbols at one address, any with a size wins, since `None` is least.
        let candidate = (start, if size == 0 { named() } else { None });
        let rank = |(start, name)| (start, Reverse(name));
        if self.nearest[next].is_none_or(|known| rank(candidate) > rank(known)) {
            self.nearest[next] = Some(candidate);
        }
        if self.sampled[next] - start < size
            && let Some(named) = named()
        {
            let known = self.symbols.entry((Reverse(size), start)).or_insert(named);
            *known = named.min(*known);
        }
    }

    /// For each address, the smallest symbol that covers it.
    pub(super) fn names(
        &self,
        elf: &mut ElfFile,
        addresses: &[Option<u64>],
    ) -> Vec<Option<String>> {
        let mut covered = RangeMap::default();
        let (mut nearest, mut functions) = (None, None);
        for (&address, &since_last) in self.sampled.iter().zip(&self.nearest) {
            nearest = since_last.or(nearest);
            let Some((start, Some((_, name)))) = nearest else { continue };
            let holds_both = |section: &goblin::elf::SectionHeader| {
                section.sh_addr <= start && address - section.sh_addr < section.sh_size
            };
            // A stripped function that follows has lost its symbol, but not its unwind entry.
            if elf.sections.iter().any(|it| it.is_executable() && holds_both(it))
                && let functions = functions.get_or_insert_with(|| Table::read(elf))
                && functions.function_at(address).is_none_or(|function| function.start <= start)
            {
                covered.insert(address..address.saturating_add(1), name);
            }
        }
        let mut largest_first: Vec<_> = self.symbols.iter().collect();
        largest_first.sort_unstable_by_key(|&(key, _)| key);
        for (&(Reverse(size), start), &(_, at)) in largest_first {
            covered.insert(start..start.saturating_add(size), at);
        }
        let name = |(table, offset): NameAt| {
            String::from_utf8_lossy(self.tables[table].name_at(offset)).into_owned()
        };
        addresses.iter().map(|&address| covered.get(address?).map(name)).collect()
    }
}
