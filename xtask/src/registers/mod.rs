//! The register catalogue: from upstream's C headers to `event_data/registers/`, and from there to
//! `pmukit-registers`. `docs/registers.md` describes the files.

mod edk2;
mod generate;
mod linux;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::event_data::upstreams::Project;
use crate::event_data::{self, Files};

pub(crate) use generate::generate;

/// One register of one header.
#[derive(Default)]
struct Register {
    address: u32,
    name: String,
    attributes: String,
    fields: Vec<Field>,
}

struct Field {
    low: u32,
    width: u32,
    name: String,
    attributes: String,
}

fn folder() -> PathBuf {
    event_data::folder().join("registers")
}

/// The upstreams that have registers, and not events.
pub(crate) const PROJECTS: [&str; 2] = ["edk2", "linux-msr"];

/// The facts of a project's headers, if it is one of [`PROJECTS`].
pub(crate) fn import(project: &Project, checkout: &Path) -> Result<Files> {
    let (keyword, sources) = match &*project.name {
        "edk2" => ("register", edk2::import(&checkout.join("MdePkg/Include/Register"))?),
        // Linux names only the bits that it uses, so its registers never replace another's.
        "linux-msr" => {
            ("also", vec![("linux".into(), linux::import(&checkout.join("arch/x86/include/asm"))?)])
        }
        _ => return Ok(Files::new()),
    };
    let mut files = Files::new();
    for (source, registers) in sources {
        let mut text = format!("# Facts from {}.\n", project.credit);
        text += "# Written by `cargo xtask update`; upstreams.txt has the revision.\n";
        for Register { address, name, attributes, fields } in registers {
            writeln!(text, "{keyword} {address:#x} {name}{attributes}")?;
            for Field { low, width, name, attributes } in fields {
                let high = if width > 1 { format!("{}:", low + width - 1) } else { String::new() };
                writeln!(text, "field {high}{low} {name}{attributes}")?;
            }
        }
        files.insert(folder().join(format!("{source}.txt")), text.into_bytes());
    }
    Ok(files)
}

/// The name and the rest of a `#define` line, without a comment.
fn definition(line: &str) -> Option<(&str, &str)> {
    let rest = line.trim().strip_prefix('#')?.trim_start().strip_prefix("define")?;
    let (name, value) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((name, value.split("/*").next()?.trim()))
}

fn hexadecimal(text: &str) -> Option<u32> {
    u32::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
