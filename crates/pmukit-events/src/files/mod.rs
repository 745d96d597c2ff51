//! Description files: Intel's and Linux's JSON, and OProfile's, PAPI's and LIKWID's text.
//!
//! [`load`] tells the format from the contents and gives a [`Document`], which lists every fault
//! that it found and can make an event table.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("cache.json");
//! std::fs::write(&path, r#"[{"EventName": "l2.miss", "EventCode": "0x64", "UMask": "0x09"}]"#)?;
//!
//! let table = pmukit_events::files::load(&path)?.without_errors()?.table();
//! let miss = table.find("L2.MISS").and_then(|id| table.get(id)).unwrap();
//! assert_eq!(miss.selection.routes[0].code, 0x64);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod detect;
mod document;
mod error;
mod intel;
mod json;
mod json_entry;
mod json_event;
mod likwid_events;
mod likwid_group;
mod likwid_power;
mod linux;
mod mapfile;
mod metric;
mod oprofile;
mod papi_power;
mod papi_presets;
mod reader;
mod records;
mod rows;
mod separated;
mod source;

use std::path::Path;

pub use document::{Architecture, Counts, Document, Format};
pub use error::{LoadError, MAX_BYTES, MAX_DIAGNOSTICS, MAX_FILES};
pub use mapfile::{MapFile, MapRow};
pub use metric::{Formula, FormulaKind, Metric, Operand, RetireLatency, Threshold};
pub use oprofile::{Setting, SettingFault};
pub use records::{EventRecord, GroupRecord, MaskEntry, MaskKind, UncoreEvent, UnitMask};
pub use rows::Description;
pub use source::{Diagnostic, Location, Severity};

/// Reads a description file, or a processor's folder, in any of the formats. One of OProfile's or
/// PAPI's POWER files brings the others of its folder with it.
///
/// A fault inside a file is not an `Err`: it is among the [`Document::diagnostics`].
pub fn load(path: impl AsRef<Path>) -> Result<Document, LoadError> {
    let mut reader = reader::Reader::new(path.as_ref());
    let format = detect::read(&mut reader, path.as_ref())?;
    Ok(reader.finish(format))
}
