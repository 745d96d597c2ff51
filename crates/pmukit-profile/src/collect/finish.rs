//! Resolves the collected addresses, and lays everything out as pprof.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;

use super::modules::{ModuleId, is_file};
use super::{Collector, KERNEL};
use crate::pprof::message::{self, Function, Label, Line, Location, Stack, ValueType};
use crate::profile::module_and_offset;
use crate::symbols::{self, Frame, Resolved};
use crate::{Profile, pprof};

const VDSO: &str = "[vdso]";

/// The strings and functions of a profile, each stored once.
struct Tables {
    strings: IndexSet<String>,
    /// Name, mangled name and file.
    functions: IndexSet<[u64; 3]>,
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0) as u64
    }

    fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn line(&mut self, frame: &Frame, unnamed: impl FnOnce() -> String) -> Line {
        let name = frame.symbol.as_deref().map_or_else(unnamed, symbols::demangle);
        let function = [&name, frame.symbol.as_deref().unwrap_or_default(), &frame.file];
        let function = function.map(|text| self.string(text));
        Line { function_id: self.functions.insert_full(function).0 as u64 + 1, line: frame.line }
    }
}

impl Collector {
    /// Reads the symbols of every module that was sampled. What cannot be read becomes a warning,
    /// and its addresses are shown as module and offset.
    pub fn finish(mut self) -> Profile {
        let nanos = |time: Duration| time.as_nanos() as u64;
        let mut profile = message::Profile {
            time_nanos: self.started.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos),
            duration_nanos: self.started.elapsed().map_or(0, nanos),
            ..message::Profile::default()
        };
        let mut tables =
            Tables { strings: IndexSet::from([String::new()]), functions: IndexSet::new() };
        self.add_columns(&mut profile, &mut tables);
        self.add_locations(&mut profile, &mut tables);
        self.add_stacks(&mut profile, &mut tables);

        let losses = [
            format!("{}{}", pprof::LOST_COMMENT, self.loss.lost),
            format!("{}{}", pprof::THROTTLED_COMMENT, self.loss.throttled),
        ];
        let warnings = self.warnings.iter().map(|it| format!("{}{it}", pprof::WARNING_COMMENT));
        profile.comments =
            losses.into_iter().chain(warnings).map(|it| tables.string(&it)).collect();
        profile.functions = (tables.functions.into_iter().zip(1..))
            .map(|([name, system_name, file], id)| Function { id, name, system_name, file })
            .collect();
        profile.strings = tables.strings.into_iter().collect();
        Profile::new(profile)
    }

    fn add_columns(&self, profile: &mut message::Profile, tables: &mut Tables) {
        for (name, unit) in &self.events {
            let samples = match self.events.len() {
                1 => pprof::SAMPLES_COLUMN.to_owned(),
                _ => format!("{name}{}", pprof::SAMPLES_SUFFIX),
            };
            let columns = [tables.value_type(&samples, "count"), tables.value_type(name, unit)];
            profile.columns.extend(columns);
        }
        profile.period_type = profile.columns.get(1).copied();
        profile.default_column = profile.period_type.map_or(0, |column| column.name);
    }

    fn add_stacks(&mut self, profile: &mut message::Profile, tables: &mut Tables) {
        let key = tables.string(pprof::THREAD_LABEL);
        for (stack, amount) in std::mem::take(&mut self.stacks) {
            let mut values = vec![0; profile.columns.len()];
            values[2 * stack.event] = amount.samples.try_into().unwrap_or(i64::MAX);
            values[2 * stack.event + 1] = amount.weight.try_into().unwrap_or(i64::MAX);
            let label =
                stack.thread.map(|name| Label { key, text: tables.string(&name), number: 0 });
            profile.stacks.push(Stack {
                location_ids: stack.places.iter().map(|&place| u64::from(place) + 1).collect(),
                values,
                labels: label.into_iter().collect(),
            });
        }
    }

    fn add_locations(&mut self, profile: &mut message::Profile, tables: &mut Tables) {
        // pprof takes the first mapping for the program, which is mapped before its libraries.
        let mut by_module = BTreeMap::<_, Vec<(u64, usize)>>::new();
        for (index, place) in self.places.iter().enumerate() {
            let is_ours = [self.kernel, self.unknown].contains(&place.module);
            by_module.entry((is_ours, place.module)).or_default().push((place.offset, index));
        }
        profile.locations.resize(self.places.len(), Location::default());
        for (((_, id), mut places), mapping_id) in by_module.into_iter().zip(1..) {
            places.sort_unstable();
            let offsets: Vec<u64> = places.iter().map(|&(offset, _)| offset).collect();
            let resolved = self.resolve(id, &offsets);
            let module = self.modules.get_mut(id);
            let path = module.path.to_string_lossy();
            for problem in &resolved.problems {
                self.warnings.insert(format!("{path}: {problem}"));
            }
            for (position, &(offset, index)) in places.iter().enumerate() {
                let frames = resolved.frames.get(position).into_iter().flatten();
                profile.locations[index] = Location {
                    id: index as u64 + 1,
                    mapping_id,
                    address: module.bias.wrapping_add(offset),
                    lines: (frames.map(|it| tables.line(it, || module_and_offset(&path, offset))))
                        .collect(),
                };
            }
            // Claiming all there is to know keeps pprof from giving an address to its neighbour.
            profile.mappings.push(message::Mapping {
                id: mapping_id,
                memory_start: module.bias.wrapping_add(module.offsets.start),
                memory_limit: module.bias.wrapping_add(module.offsets.end),
                file_offset: module.offsets.start,
                path: tables.string(&path),
                build_id: tables.string(&resolved.build_id),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            });
        }
    }

    fn resolve(&mut self, id: ModuleId, offsets: &[u64]) -> Resolved {
        let module = self.modules.get_mut(id);
        let resolved = if module.path == Path::new(KERNEL) {
            symbols::in_kernel(offsets)
        } else if module.path == Path::new(VDSO) {
            symbols::in_vdso(module.bias, offsets, &self.debug_folders)
        } else if is_file(&module.path) {
            let file = module.take_file();
            file.and_then(|file| symbols::in_file(file, &module.path, offsets, &self.debug_folders))
        } else {
            Ok(Resolved::default())
        };
        resolved.unwrap_or_else(|why| Resolved {
            problems: vec![format!("no symbols: {why}")],
            ..Resolved::default()
        })
    }
}
