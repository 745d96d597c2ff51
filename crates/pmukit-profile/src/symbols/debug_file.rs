//! Finds the separate debug file of a stripped module, by build id or by `.gnu_debuglink`.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::elf::{ElfFile, string_at};

/// A file of another build is never taken: its names would be plausible and wrong.
pub(super) fn find(
    module: &mut ElfFile,
    build_id: &str,
    path: Option<&Path>,
    folders: &[PathBuf],
    problems: &mut Vec<String>,
) -> Option<ElfFile> {
    let mut candidates = Vec::new();
    if let Some((first, rest)) = build_id.split_at_checked(2) {
        let relative = format!(".build-id/{first}/{rest}.debug");
        candidates.extend(folders.iter().map(|folder| folder.join(&relative)));
    }
    let (name, checksum) = debug_link(module).unzip();
    if let (Some(name), Some(beside)) = (name, path.and_then(Path::parent)) {
        candidates.extend([beside.join(&name), beside.join(".debug").join(&name)]);
        let mirrored = beside.strip_prefix("/").unwrap_or(beside).join(&name);
        candidates.extend(folders.iter().map(|folder| folder.join(&mirrored)));
    }

    let open = |candidate: &Path| {
        let mut debug = ElfFile::open(File::open(candidate).map_err(|error| error.to_string())?)?;
        let matches = match build_id {
            "" => debug.crc32() == checksum,
            _ => debug.build_id() == build_id,
        };
        if matches { Ok(debug) } else { Err("it belongs to another build".to_owned()) }
    };
    candidates.iter().filter(|it| it.is_file() && Some(it.as_path()) != path).find_map(
        |candidate| {
            let ignore = |why| problems.push(format!("{} is not used: {why}", candidate.display()));
            open(candidate).map_err(ignore).ok()
        },
    )
}

/// A file name, then padding, then that file's checksum.
fn debug_link(module: &mut ElfFile) -> Option<(PathBuf, u32)> {
    let link = module.read_section_named(".gnu_debuglink").ok()?;
    let name = Path::new(str::from_utf8(string_at(&link, 0)).ok()?).file_name()?;
    let checksum = *link.last_chunk()?;
    let from_bytes =
        if module.ctx.is_little_endian() { u32::from_le_bytes } else { u32::from_be_bytes };
    Some((name.into(), from_bytes(checksum)))
}
