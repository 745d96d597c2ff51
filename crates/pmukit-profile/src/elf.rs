//! Reads single parts of an ELF file, trusting no size that it states.
//!
//! The file is read rather than mapped: a mapped file that someone truncates kills its reader.

use std::fmt::Write as _;
use std::io::{Read, Seek, SeekFrom};

use addr2line::gimli::RunTimeEndian;
use flate2::bufread::ZlibDecoder;
use goblin::container::Ctx;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use goblin::elf::header::EM_PPC64;
use goblin::elf::note::{NT_GNU_BUILD_ID, NoteDataIterator};
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::section_header::{SHF_COMPRESSED, SHN_XINDEX, SHT_NOBITS, SHT_NOTE};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader};

use crate::pprof::LONGEST_NAME;

/// The most bytes that one file may make us read and inflate, all parts together.
const MOST_BYTES: u64 = 1 << 30;
/// Debug sections shrink some three to twenty times; zlib can reach a thousand.
const MOST_INFLATION: u64 = 200;
const LONGEST_NOTES: u64 = 1 << 16;
const LONGEST_BUILD_ID: usize = 64;

pub(crate) trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

pub(crate) struct ElfFile {
    bytes: Bytes,
    pub header: Header,
    pub ctx: Ctx,
    pub segments: Segments,
    pub sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct Segments(Vec<ProgramHeader>);

impl Segments {
    /// The address that the linker gave to an offset in the file.
    pub(crate) fn address_of(&self, offset: u64) -> Option<u64> {
        self.0.iter().filter(|segment| segment.p_type == PT_LOAD).find_map(|segment| {
            let within =
                offset.checked_sub(segment.p_offset).filter(|&it| it < segment.p_filesz)?;
            segment.p_vaddr.checked_add(within)
        })
    }
}

struct Bytes {
    source: Box<dyn Source>,
    length: u64,
    allowance: u64,
}

impl Bytes {
    fn reserve(&mut self, size: u64) -> Result<Vec<u8>, String> {
        let too_large = || format!("it needs more than {} MiB of memory", MOST_BYTES >> 20);
        self.allowance = self.allowance.checked_sub(size).ok_or_else(too_large)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|error| error.to_string())?;
        Ok(bytes)
    }

    fn read(&mut self, offset: u64, size: u64) -> Result<Vec<u8>, String> {
        if offset.checked_add(size).is_none_or(|end| end > self.length) {
            return Err(format!("{size} bytes at {offset:#x} lie past the end of the file"));
        }
        let mut bytes = self.reserve(size)?;
        (self.source.seek(SeekFrom::Start(offset)))
            .and_then(|_| self.source.by_ref().take(size).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        Ok(bytes)
    }
}

pub(crate) fn damaged(error: impl std::fmt::Display) -> String {
    format!("the ELF file is damaged ({error})")
}

impl ElfFile {
    pub(crate) fn open(mut source: impl Source + 'static) -> Result<Self, String> {
        let length = source.seek(SeekFrom::End(0)).map_err(|error| error.to_string())?;
        let mut bytes = Bytes { source: Box::new(source), length, allowance: MOST_BYTES };
        let start = bytes.read(0, length.min(64))?;
        let header = Elf::parse_header(&start).map_err(|_| "it is not an ELF file")?;
        let ctx =
            Ctx::new(header.container().map_err(damaged)?, header.endianness().map_err(damaged)?);

        let count = usize::from(header.e_phnum);
        let table = bytes.read(header.e_phoff, (count * ProgramHeader::size(ctx)) as u64)?;
        let segments = Segments(ProgramHeader::parse(&table, 0, count, ctx).map_err(damaged)?);

        let mut sections = Vec::new();
        let count = usize::from(header.e_shnum);
        if header.e_shoff != 0 && count != 0 {
            let table = bytes.read(header.e_shoff, (count * SectionHeader::size(ctx)) as u64)?;
            sections = SectionHeader::parse_from(&table, 0, count, ctx).map_err(damaged)?;
        }
        let names = match u32::from(header.e_shstrndx) {
            SHN_XINDEX => sections.first().and_then(|first| sections.get(first.sh_link as usize)),
            index => sections.get(index as usize),
        };
        let section_names = match names {
            Some(names) => bytes.read(names.sh_offset, names.sh_size)?,
            None => Vec::new(),
        };
        Ok(Self { bytes, header, ctx, segments, sections, section_names })
    }

    pub(crate) fn endian(&self) -> RunTimeEndian {
        if self.ctx.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
    }

    /// The file in `.gnu_debugdata`, which holds the symbols that `.dynsym` lacks.
    pub(crate) fn embedded_symbols(&mut self) -> Result<Option<Self>, String> {
        const MOST_DICTIONARY_KIB: u32 = 128 << 10;
        let packed = self.read_section_named(".gnu_debugdata")?;
        if packed.is_empty() {
            return Ok(None);
        }
        let most = (packed.len() as u64 * MOST_INFLATION).clamp(1 << 20, MOST_BYTES);
        let xz = lzma_rust2::XzReader::new_mem_limit(&packed[..], false, MOST_DICTIONARY_KIB);
        let mut file = Vec::new();
        (xz.take(most).read_to_end(&mut file).map_err(damaged))
            .and_then(|_| Self::open(std::io::Cursor::new(file)))
            .map(Some)
            .map_err(|why| format!(".gnu_debugdata: {why}"))
    }

    /// In hexadecimal; empty if there is none.
    pub(crate) fn build_id(&mut self) -> String {
        let sections = self.sections.iter().filter(|section| section.sh_type == SHT_NOTE);
        let segments = self.segments.0.iter().filter(|segment| segment.p_type == PT_NOTE);
        let places = (sections.map(|it| (it.sh_offset, it.sh_size, it.sh_addralign)))
            .chain(segments.map(|it| (it.p_offset, it.p_filesz, it.p_align)));
        let mut hex = String::new();
        for (offset, size, alignment) in places.take(32) {
            let Ok(data) = self.bytes.read(offset, size.min(LONGEST_NOTES)) else { continue };
            let ctx = (if alignment == 8 { 8 } else { 4 }, self.ctx);
            let notes = NoteDataIterator { data: &data, size: data.len(), offset: 0, ctx };
            let mut notes = notes.map_while(Result::ok);
            if let Some(id) = notes.find(|it| it.n_type == NT_GNU_BUILD_ID && it.name == "GNU") {
                id.desc
                    .iter()
                    .take(LONGEST_BUILD_ID)
                    .for_each(|byte| _ = write!(hex, "{byte:02x}"));
                break;
            }
        }
        hex
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section_named(".debug_info").is_some()
    }

    /// On big-endian POWER a function's symbol names its descriptor, which starts with the address
    /// of the code. These are the descriptors' address and words, in such a file.
    pub(crate) fn descriptors(&mut self) -> Result<Option<(u64, Vec<u64>)>, String> {
        let index = self.section_named(".opd").filter(|_| self.header.e_machine == EM_PPC64);
        let Some(index) = index else { return Ok(None) };
        let (start, bytes) = (self.sections[index].sh_addr, self.read_section(index)?);
        let from_bytes =
            if self.ctx.is_little_endian() { u64::from_le_bytes } else { u64::from_be_bytes };
        let words = bytes.as_chunks().0.iter().map(|&word| from_bytes(word));
        Ok(Some((start, words.collect())))
    }

    pub(crate) fn section_named(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|section| {
            section.sh_type != SHT_NOBITS
                && string_at(&self.section_names, section.sh_name) == name.as_bytes()
        })
    }

    /// Empty if there is no such section.
    pub(crate) fn read_section_named(&mut self, name: &str) -> Result<Vec<u8>, String> {
        let Some(index) = self.section_named(name) else { return Ok(Vec::new()) };
        self.read_section(index).map_err(|why| format!("{name}: {why}"))
    }

    pub(crate) fn read_section(&mut self, index: usize) -> Result<Vec<u8>, String> {
        let section = self.sections.get(index).ok_or_else(|| damaged("a section is missing"))?;
        let stored = self.bytes.read(section.sh_offset, section.sh_size)?;
        if section.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            return Ok(stored);
        }
        let header = CompressionHeader::parse(&stored, 0, self.ctx).map_err(damaged)?;
        if header.ch_type != ELFCOMPRESS_ZLIB {
            return Err("it is compressed with something other than zlib".into());
        }
        if header.ch_size > section.sh_size.saturating_mul(MOST_INFLATION).max(1 << 20) {
            return Err(format!("it claims to inflate more than {MOST_INFLATION} times"));
        }
        let mut inflated = self.bytes.reserve(header.ch_size)?;
        let deflated = stored.get(CompressionHeader::size(self.ctx)..).unwrap_or_default();
        let mut zlib = ZlibDecoder::new(deflated).take(header.ch_size);
        zlib.read_to_end(&mut inflated).map_err(damaged)?;
        Ok(inflated)
    }

    /// The checksum by which `.gnu_debuglink` names a file.
    pub(crate) fn crc32(&mut self) -> Option<u32> {
        self.bytes.source.rewind().ok()?;
        let mut reader = flate2::CrcReader::new(self.bytes.source.by_ref().take(4 * MOST_BYTES));
        std::io::copy(&mut reader, &mut std::io::sink()).ok()?;
        Some(reader.crc().sum())
    }
}

/// An entry of a string table, cut to length; empty if there is none.
pub(crate) fn string_at(table: &[u8], offset: usize) -> &[u8] {
    let rest = table.get(offset..).unwrap_or_default();
    let rest = &rest[..rest.len().min(LONGEST_NAME)];
    rest.split(|&byte| byte == 0).next().unwrap_or_default()
}
