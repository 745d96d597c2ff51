//! Builds small 64-bit ELF files, whose one segment puts offset 0 at [`LINKED_AT`].

use std::path::Path;

use pmukit_core::ProcessId;
use pmukit_profile::{Collector, Mapping};

pub(crate) const LINKED_AT: u64 = 0x40_0000;
pub(crate) const LOADED_AT: u64 = 0x7000_0000;
const SEGMENT_SIZE: u64 = 0x1000;

struct Section {
    name: &'static str,
    kind: u32,
    flags: u64,
    link: u32,
    data: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Elf(Vec<Section>);

/// Little-endian fields, each a width in bytes and a value.
pub(crate) fn fields(fields: &[(usize, u64)]) -> Vec<u8> {
    fields.iter().flat_map(|&(width, value)| value.to_le_bytes().into_iter().take(width)).collect()
}

impl Elf {
    pub(crate) fn section(
        mut self,
        name: &'static str,
        kind: u32,
        flags: u64,
        data: Vec<u8>,
    ) -> Self {
        self.0.push(Section { name, kind, flags, link: self.0.len() as u32, data });
        self
    }

    /// Global functions, each a name, an offset and a size.
    pub(crate) fn functions(self, functions: &[(&str, u64, u64)]) -> Self {
        let (mut names, mut table) = (vec![0], vec![0; 24]);
        for &(name, offset, size) in functions {
            let at = names.len() as u64;
            table.extend(fields(&[
                (4, at),
                (2, 0x12),
                (2, 1),
                (8, LINKED_AT.wrapping_add(offset)),
                (8, size),
            ]));
            names.extend(name.bytes().chain([0]));
        }
        self.section(".strtab", 3, 0, names).section(".symtab", 2, 0, table)
    }

    pub(crate) fn build_id(self, id: [u8; 4]) -> Self {
        let note = [&fields(&[(4, 4), (4, 4), (4, 3)])[..], b"GNU\0", &id].concat();
        self.section(".note.gnu.build-id", 7, 0, note)
    }

    pub(crate) fn bytes(self) -> Vec<u8> {
        let names = self.0.iter().map(|section| section.name).chain([".shstrtab"]);
        let names = format!("\0{}\0", names.collect::<Vec<_>>().join("\0"));
        let Self(sections) = self.section(".shstrtab", 3, 0, names.into_bytes());
        let (mut body, mut headers, mut name_at) = (Vec::new(), vec![0; 64], 1);
        for Section { name, kind, flags, link, data } in &sections {
            let (offset, size) = (120 + body.len() as u64, data.len() as u64);
            headers.extend(fields(&[(4, name_at), (4, (*kind).into()), (8, *flags), (8, 0)]));
            headers.extend(fields(&[(8, offset), (8, size), (8, (*link).into()), (8, 4), (8, 0)]));
            name_at += name.len() as u64 + 1;
            body.extend(data);
        }
        let count = sections.len() as u64;
        [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            fields(&[
                (2, 3),
                (2, 62),
                (4, 1),
                (8, 0),
                (8, 64),
                (8, 120 + body.len() as u64),
                (4, 0),
            ]),
            fields(&[(2, 64), (2, 56), (2, 1), (2, 64), (2, count + 1), (2, count)]),
            fields(&[(4, 1), (4, 5), (8, 0), (8, LINKED_AT), (8, LINKED_AT)]),
            fields(&[(8, SEGMENT_SIZE), (8, SEGMENT_SIZE), (8, 0x1000)]),
            body,
            headers,
        ]
        .concat()
    }
}

pub(crate) fn mapping(path: &Path) -> Mapping {
    Mapping::new(LOADED_AT..LOADED_AT + SEGMENT_SIZE, 0, path)
}

/// Saves `bytes` as `folder/app`, and maps that into process 1 at [`LOADED_AT`].
pub(crate) fn load(collector: &mut Collector, folder: &Path, bytes: &[u8]) {
    let path = folder.join("app");
    std::fs::write(&path, bytes).unwrap();
    collector.map(ProcessId(1), &mapping(&path));
}
