//! The files that were mapped, and whether what is on disk is still what ran.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pmukit_core::ProcessId;

use super::{Mapping, Place};
use crate::elf::ElfFile;
use crate::profile::GENERATED;
use crate::symbols::{CodeList, open_vdso};
use crate::unwind::{Rule, Table};

pub(super) const VDSO: &str = "[vdso]";

/// A sampled file is held open, in case it is deleted before the end, up to this many.
const MOST_HELD_OPEN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ModuleId(pub usize);

/// What tells one build at a path from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Version {
    inode: Option<u32>,
    length: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = Some(short_inode(std::os::unix::fs::MetadataExt::ino(metadata)));
        #[cfg(not(unix))]
        let inode = None;
        Self { inode, length: metadata.len(), modified: metadata.modified().ok() }
    }

    fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(Metadata::is_file).as_ref().map(Self::of)
    }

    fn is_mapped_by(&self, mapping: &Mapping) -> bool {
        let other_file = self.inode.zip(mapping.inode).is_some_and(|(a, b)| a != short_inode(b));
        // A time still to come is another machine's clock, not a later write.
        let written_since = (self.modified.zip(mapping.mapped_at))
            .is_some_and(|(written, mapped)| mapped < written && written <= SystemTime::now());
        !other_file && !written_since
    }
}

/// overlayfs shows its layer in the high bits to `stat`, but not always in a mapping.
fn short_inode(inode: u64) -> u32 {
    inode as u32
}

#[derive(Debug)]
pub(super) struct Module {
    pub path: PathBuf,
    /// Where it was first mapped: an address less its offset in the file.
    pub bias: u64,
    /// The part of the file that any process mapped.
    pub offsets: Range<u64>,
    /// The paths that led to it when it was last mapped, and what was there.
    found: Option<(Vec<PathBuf>, Version)>,
    sampled: bool,
    held: Option<File>,
    /// Read when it is first needed; `Some(None)` if there is none to read.
    table: Option<Option<Box<Table>>>,
    /// Where the names are, if it is a process's generated code.
    pub code_list: Option<Box<CodeList>>,
}

impl Module {
    fn new(path: PathBuf, bias: u64, offsets: Range<u64>) -> Self {
        let (found, held, table, code_list) = (None, None, None, None);
        Self { path, bias, offsets, found, sampled: false, held, table, code_list }
    }

    fn open(&self) -> Result<File, String> {
        let Some((paths, version)) = &self.found else {
            return Err("it was deleted or replaced before it could be read".into());
        };
        let path = paths.iter().find(|path| Version::at(path) == Some(*version));
        let path = path.ok_or("it was deleted or replaced during the recording")?;
        File::open(path).map_err(|error| error.to_string())
    }

    /// The file as it was when it ran, or why that is not to be had.
    pub(super) fn elf(&self) -> Result<ElfFile, String> {
        if self.path == Path::new(VDSO) {
            return open_vdso(self.bias);
        }
        let held = self.held.as_ref().and_then(|file| file.try_clone().ok());
        let file = held.map_or_else(|| self.open(), Ok)?;
        let now = file.metadata().ok().as_ref().map(Version::of);
        if now == self.found.as_ref().map(|(_, version)| *version) {
            ElfFile::open(file)
        } else {
            Err("it was overwritten during the recording".into())
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Modules {
    all: Vec<Module>,
    newest: HashMap<(PathBuf, Option<u64>), ModuleId>,
    held_open: usize,
}

impl Modules {
    pub(super) fn add(&mut self, process: Option<ProcessId>, mapping: &Mapping) -> ModuleId {
        let paths = paths_to(process, mapping);
        let version =
            paths.iter().filter_map(|path| Version::at(path)).find(|it| it.is_mapped_by(mapping));
        let key = (mapping.path.clone(), mapping.inode);
        let is_same = |id: &ModuleId| {
            let known = self.all[id.0].found.as_ref().map(|(_, version)| *version);
            // A deleted file that is still held open keeps its inode number from being reused.
            version == known || (version.is_none() && self.all[id.0].held.is_some())
        };
        let length = mapping.addresses.end.saturating_sub(mapping.addresses.start);
        let offsets = mapping.file_offset..mapping.file_offset.saturating_add(length);
        let id = self.newest.get(&key).copied().filter(is_same).unwrap_or_else(|| {
            self.all.push(Module::new(mapping.path.clone(), mapping.bias(), offsets.clone()));
            ModuleId(self.all.len() - 1)
        });
        self.newest.insert(key, id);
        let module = &mut self.all[id.0];
        module.offsets =
            module.offsets.start.min(offsets.start)..module.offsets.end.max(offsets.end);
        if let Some(version) = version {
            module.found = Some((paths, version));
        }
        id
    }

    /// A module for all the code that one process generates. Its offsets are addresses.
    pub(super) fn add_generated(&mut self, list: CodeList) -> ModuleId {
        let module = Module::new(GENERATED.into(), 0, 0..u64::MAX);
        self.all.push(Module { code_list: Some(list.into()), ..module });
        ModuleId(self.all.len() - 1)
    }

    pub(super) fn note_sampled(&mut self, id: ModuleId) {
        let module = &mut self.all[id.0];
        if !std::mem::replace(&mut module.sampled, true) && self.held_open < MOST_HELD_OPEN {
            module.held = module.open().ok();
            let holds_list = module.code_list.as_mut().is_some_and(|list| list.hold());
            self.held_open += usize::from(module.held.is_some() || holds_list);
        }
    }

    /// How to find the caller of the instruction at `place`.
    pub(super) fn rule(&mut self, place: Place) -> Option<&Rule> {
        self.note_sampled(place.module);
        let module = &mut self.all[place.module.0];
        if module.table.is_none() {
            module.table = Some(module.elf().ok().map(|mut elf| Table::read(&mut elf).into()));
        }
        module.table.as_mut()?.as_mut()?.rule(place.offset)
    }

    pub(super) fn get_mut(&mut self, id: ModuleId) -> &mut Module {
        &mut self.all[id.0]
    }
}

/// The path itself; the same in the process's container; and links that outlive a deletion.
fn paths_to(process: Option<ProcessId>, mapping: &Mapping) -> Vec<PathBuf> {
    if !is_file(&mapping.path) {
        return Vec::new();
    }
    let mut paths = vec![mapping.path.clone()];
    if let (Some(ProcessId(id)), Some(_)) = (process, mapping.inode) {
        let Range { start, end } = mapping.addresses;
        let proc = PathBuf::from(format!("/proc/{id}"));
        paths.extend(mapping.path.strip_prefix("/").map(|path| proc.join("root").join(path)));
        paths.extend([proc.join("exe"), proc.join(format!("map_files/{start:x}-{end:x}"))]);
    }
    paths
}

/// The kernel names memory without a file in brackets, as in `[vdso]`.
pub(super) fn is_file(path: &Path) -> bool {
    !path.as_os_str().as_encoded_bytes().starts_with(b"[")
}

/// Whether this is the name of memory in which a process may generate code.
pub(super) fn is_generated(path: &Path) -> bool {
    let starts = ["[anon", "[heap]", "[stack", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"];
    starts.iter().any(|start| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()))
}
