//! A file's call frame information: for each instruction, where its caller's registers are.

use std::collections::HashMap;
use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, Register, RegisterRule, RunTimeEndian, UnwindContext, UnwindExpression,
    UnwindSection, Vendor,
};
use goblin::elf::header::{EM_AARCH64, EM_X86_64};
use pmukit_core::sample::Machine;

use super::Abi;
use crate::elf::{ElfFile, Segments};

/// The dynamic linker's first instructions have no frame information, and lie this near its entry.
const ENTRY_BYTES: u64 = 128;

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

/// How to find a value of the caller's. The CFA is the stack pointer before the call.
#[derive(Debug)]
pub(super) enum Recipe {
    Unknown,
    SavedAtCfaPlus(i64),
    CfaPlus(i64),
    RegisterPlus(u16, i64),
    SavedAtExpression(Box<[u8]>),
    Expression(Box<[u8]>),
}

/// How to step from an instruction to its caller.
#[derive(Debug)]
pub(crate) struct Rule {
    pub(super) cfa: Recipe,
    /// Registers that are not listed keep their values.
    pub(super) registers: Box<[(u16, Recipe)]>,
    pub(super) return_register: u16,
    /// The "caller" was interrupted by a signal, and made no call.
    pub(super) is_signal_frame: bool,
    /// Where the frame pointer points, from the CFA, if this frame is on the chain of them.
    pub(super) frame_record: Option<i64>,
}

impl Rule {
    fn outermost() -> Self {
        Self {
            cfa: Recipe::Unknown,
            registers: Box::new([(0, Recipe::Unknown)]),
            return_register: 0,
            is_signal_frame: false,
            frame_record: None,
        }
    }

    pub(super) fn recipe(&self, register: u16) -> Option<&Recipe> {
        self.registers.iter().find(|(known, _)| *known == register).map(|(_, recipe)| recipe)
    }

    pub(crate) fn is_outermost(&self) -> bool {
        matches!(self.recipe(self.return_register), Some(Recipe::Unknown))
    }

    pub(crate) fn keeps_frame_pointer(&self) -> bool {
        self.frame_record.is_some()
    }
}

/// A section, and where each function's entry is in it, by the function's address.
#[derive(Default)]
struct Section {
    bytes: Vec<u8>,
    index: Vec<(u64, usize)>,
}

/// The call frame information of one file.
pub(crate) struct Table {
    abi: Option<&'static Abi>,
    endian: RunTimeEndian,
    address_size: u8,
    bases: BaseAddresses,
    segments: Segments,
    entry: Range<u64>,
    eh_frame: Section,
    /// The linker's own index, which spares reading all of `.eh_frame`.
    eh_frame_hdr: Vec<u8>,
    debug_frame: Section,
    /// By offset in the file.
    rules: HashMap<u64, Option<Rule>>,
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}

impl Table {
    /// What cannot be read is left out, so that its code has no rules.
    pub(crate) fn read(elf: &mut ElfFile) -> Self {
        let address = |name| elf.section_named(name).map_or(0, |it| elf.sections[it].sh_addr);
        let bases = BaseAddresses::default()
            .set_eh_frame(address(".eh_frame"))
            .set_eh_frame_hdr(address(".eh_frame_hdr"))
            .set_text(address(".text"))
            .set_got(address(".got"));
        let [eh_frame, eh_frame_hdr, debug_frame] = [".eh_frame", ".eh_frame_hdr", ".debug_frame"]
            .map(|name| elf.read_section_named(name).unwrap_or_default());
        let entry = elf.header.e_entry;
        let mut table = Self {
            abi: match elf.header.e_machine {
                _ if !elf.ctx.is_big() => None,
                EM_X86_64 => Some(Abi::of(Machine::X86_64)),
                EM_AARCH64 => Some(Abi::of(Machine::Arm64)),
                _ => None,
            },
            endian: elf.endian(),
            address_size: if elf.ctx.is_big() { 8 } else { 4 },
            bases,
            segments: elf.segments.clone(),
            entry: entry..entry.saturating_add(ENTRY_BYTES),
            eh_frame: Section { bytes: eh_frame, index: Vec::new() },
            eh_frame_hdr,
            debug_frame: Section { bytes: debug_frame, index: Vec::new() },
            rules: HashMap::new(),
        };
        if table.linkers_index().is_none_or(|header| header.table().is_none()) {
            table.eh_frame.index = table.index(&table.eh_frame());
        }
        table.debug_frame.index = table.index(&table.debug_frame());
        table
    }

    /// The rule for the instruction at an offset in the file.
    pub(crate) fn rule(&mut self, offset: u64) -> Option<&Rule> {
        if !self.rules.contains_key(&offset) {
            let rule = self.find_rule(offset);
            self.rules.insert(offset, rule);
        }
        self.rules[&offset].as_ref()
    }

    /// The addresses of the function that covers `address`, as the linker gave them.
    pub(crate) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let entry = self.eh_frame_entry(address)?;
        Some(entry.initial_address()..entry.end_address())
    }

    fn find_rule(&self, offset: u64) -> Option<Rule> {
        let (abi, address) = (self.abi?, self.segments.address_of(offset)?);
        let debug_frame = self.debug_frame();
        if let Some(entry) = self.eh_frame_entry(address) {
            self.rule_in(&self.eh_frame(), &entry, address, abi)
        } else if let Some(entry) = self.look_up(&debug_frame, &self.debug_frame.index, address) {
            self.rule_in(&debug_frame, &entry, address, abi)
        } else {
            self.entry.contains(&address).then(Rule::outermost)
        }
    }

    fn eh_frame(&self) -> EhFrame<Bytes<'_>> {
        let mut section = EhFrame::new(&self.eh_frame.bytes, self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor());
        section
    }

    fn debug_frame(&self) -> DebugFrame<Bytes<'_>> {
        let mut section = DebugFrame::new(&self.debug_frame.bytes, self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor());
        section
    }

    fn vendor(&self) -> Vendor {
        if self.abi.is_some_and(|it| it.link.is_some()) { Vendor::AArch64 } else { Vendor::Default }
    }

    fn linkers_index(&self) -> Option<gimli::ParsedEhFrameHdr<Bytes<'_>>> {
        EhFrameHdr::new(&self.eh_frame_hdr, self.endian).parse(&self.bases, self.address_size).ok()
    }

    fn eh_frame_entry(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'_>>> {
        let section = self.eh_frame();
        if !self.eh_frame.index.is_empty() {
            return self.look_up(&section, &self.eh_frame.index, address);
        }
        let place = self.linkers_index()?.table()?.lookup(address, &self.bases).ok()?;
        let offset = place.direct().ok()?.checked_sub(self.bases.eh_frame.section?)?;
        self.look_up(&section, &[(address, offset.try_into().ok()?)], address)
    }

    fn index<'a, S: UnwindSection<Bytes<'a>>>(&self, section: &S) -> Vec<(u64, usize)> {
        let (mut entries, mut index) = (section.entries(&self.bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            // A function that the linker discarded is left at address 0.
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(S::cie_from_offset)
                && entry.initial_address() != 0
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        index
    }

    fn look_up<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        index: &[(u64, usize)],
        address: u64,
    ) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let &(_, offset) = index[..index.partition_point(|it| it.0 <= address)].last()?;
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        entry.contains(address).then_some(entry)
    }

    fn rule_in<'a>(
        &self,
        section: &impl UnwindSection<Bytes<'a>>,
        entry: &FrameDescriptionEntry<Bytes<'a>>,
        address: u64,
        abi: &Abi,
    ) -> Option<Rule> {
        let mut context = UnwindContext::new();
        let row =
            entry.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let code = |it: &UnwindExpression<usize>| Some(it.get(section).ok()?.0.slice().into());
        let recipe = |rule: &RegisterRule<usize>| match rule {
            &RegisterRule::Offset(offset) => Some(Recipe::SavedAtCfaPlus(offset)),
            &RegisterRule::ValOffset(offset) => Some(Recipe::CfaPlus(offset)),
            &RegisterRule::Register(Register(other)) => Some(Recipe::RegisterPlus(other, 0)),
            RegisterRule::Expression(it) => code(it).map(Recipe::SavedAtExpression),
            RegisterRule::ValExpression(it) => code(it).map(Recipe::Expression),
            RegisterRule::Undefined => Some(Recipe::Unknown),
            _ => None,
        };
        let mut rule = Rule {
            cfa: match row.cfa() {
                &CfaRule::RegisterAndOffset { register, offset } => {
                    Recipe::RegisterPlus(register.0, offset)
                }
                CfaRule::Expression(it) => Recipe::Expression(code(it)?),
            },
            registers: row.registers().filter_map(|(it, by)| Some((it.0, recipe(by)?))).collect(),
            return_register: entry.cie().return_address_register().0,
            is_signal_frame: entry.is_signal_trampoline(),
            frame_record: None,
        };
        // Saved beside the return address, the register is either a frame pointer or the first that
        // the function pushed. On x86-64 only the former has the CFA counted from it.
        let is_base = matches!(rule.cfa, Recipe::RegisterPlus(it, _) if it == abi.frame_pointer);
        if let (Some(&Recipe::SavedAtCfaPlus(record)), Some(&Recipe::SavedAtCfaPlus(next))) =
            (rule.recipe(abi.frame_pointer), rule.recipe(rule.return_register))
            && next.checked_sub(record) == Some(8)
            && (is_base || abi.link.is_some())
        {
            rule.frame_record = Some(record);
        }
        Some(rule)
    }
}
