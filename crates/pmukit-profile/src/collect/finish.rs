//! Resolves the collected addresses, and lays everything out as pprof.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;

use super::Collector;
use super::modules::{ModuleId, VDSO, is_file};
use crate::pprof::message::{self, Function, Line, Location, ValueType};
use crate::profile::{CUT, KERNEL, module_and_offset};
use crate::stack::{Stack, Task};
use crate::symbols::{self, Frame, Resolved};
use crate::{Profile, pprof};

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
        let stacks = self.take_stacks(&mut profile, &mut tables);

        let losses = [
            format!("{}{}", pprof::LOST_COMMENT, self.loss.lost),
            format!("{}{}", pprof::THROTTLED_COMMENT, self.loss.throttled),
        ];
        let warnings = self.warnings.iter().map(|it| format!("{}{it}", pprof::WARNING_COMMENT));
        let incomplete = self.incomplete.map(|it| format!("{}{it}", pprof::INCOMPLETE_COMMENT));
        let comments = losses.into_iter().chain(incomplete).chain(warnings);
        profile.comments = comments.map(|it| tables.string(&it)).collect();
        profile.functions = (tables.functions.into_iter().zip(1..))
            .map(|([name, system_name, file], id)| Function { id, name, system_name, file })
            .collect();
        profile.strings = tables.strings.into_iter().collect();
        Profile::new(profile, stacks)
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

    fn take_stacks(
        &mut self,
        profile: &mut message::Profile,
        tables: &mut Tables,
    ) -> Vec<Vec<Stack>> {
        let symbols: Vec<&str> = (profile.locations.iter())
            .map(|location| {
                let function = location.lines.last().map(|it| it.function_id as usize - 1);
                function.map_or("", |it| &tables.strings[tables.functions[it][1] as usize])
            })
            .collect();
        let marker = profile.locations.len() as u64 + 1;
        let (frames, is_any_cut) = self.take_frames(&symbols, marker);
        if is_any_cut {
            let mapping_id = profile.mappings.len() as u64 + 1;
            profile.mappings.push(described_mapping(mapping_id, tables.string(CUT)));
            let frame = Frame { symbol: Some(CUT.into()), ..Frame::default() };
            let lines = vec![tables.line(&frame, String::new)];
            profile.locations.push(Location { id: marker, mapping_id, address: 0, lines });
        }

        pprof::LABELS.iter().for_each(|label| _ = tables.string(label));
        let tasks: Vec<Task> = (self.tasks.iter())
            .map(|(names, [thread_id, process_id])| {
                let [thread_name, process_name] =
                    names.each_ref().map(|it| tables.string(it.as_deref().unwrap_or("")) as u32);
                Task { thread_name, thread_id: *thread_id, process_name, process_id: *process_id }
            })
            .collect();
        let mut by_event = vec![Vec::new(); self.events.len()];
        for (key, amount) in std::mem::take(&mut self.stacks) {
            let [event, task, stack] = key.map(|it| it as usize);
            by_event[event].push(Stack {
                frames: frames[stack].clone(),
                task: tasks[task],
                amount,
            });
        }
        by_event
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
            profile.mappings.push(message::Mapping {
                memory_start: module.bias.wrapping_add(module.offsets.start),
                memory_limit: module.bias.wrapping_add(module.offsets.end),
                file_offset: module.offsets.start,
                build_id: tables.string(&resolved.build_id),
                ..described_mapping(mapping_id, tables.string(&path))
            });
        }
    }

    fn resolve(&mut self, id: ModuleId, offsets: &[u64]) -> Resolved {
        let (module, folders) = (self.modules.get_mut(id), &self.debug_folders);
        let resolved = if let Some(list) = &mut module.code_list {
            list.resolve(offsets)
        } else if module.path == Path::new(KERNEL) {
            symbols::in_kernel(offsets)
        } else if module.path == Path::new(VDSO) {
            module.elf().map(|elf| symbols::in_vdso(elf, offsets, folders))
        } else if is_file(&module.path) {
            let path = Some(module.path.as_path());
            module.elf().map(|mut elf| symbols::in_elf(&mut elf, path, offsets, folders))
        } else {
            Ok(Resolved::default())
        };
        resolved.unwrap_or_else(|why| Resolved {
            problems: vec![format!("no symbols: {why}")],
            ..Resolved::default()
        })
    }
}

/// Claiming all there is to know keeps pprof from giving an address to its neighbour.
fn described_mapping(id: u64, path: u64) -> message::Mapping {
    message::Mapping {
        id,
        path,
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
        ..message::Mapping::default()
    }
}
