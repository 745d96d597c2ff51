//! Valgrind's own messages, which tell what became of each process.

use std::collections::{BTreeMap, BTreeSet};

use pmukit_core::{Cause, Failure, ProcessId};

use crate::dumps::{EXECS, is_before};

const MOST_NOTES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// The command, and every process forked from it.
    pub(crate) processes: u64,
    pub(crate) dumps: u64,
    /// An exec came with no dump just before it.
    pub(crate) lost_at_exec: bool,
    /// Why the command could not run to its end under Valgrind.
    pub(crate) failure: Option<Failure>,
    /// What made it run otherwise than it would alone.
    pub(crate) notes: BTreeSet<String>,
    unfinished: BTreeMap<ProcessId, Process>,
    /// The bytes of an instruction that was not decoded. That message names no process.
    undecoded: Option<String>,
}

#[derive(Debug, Default)]
struct Process {
    is_about_to_exec: bool,
    unknown_instruction: Option<UnknownInstruction>,
}

#[derive(Debug)]
struct UnknownInstruction {
    bytes: String,
    place: Option<String>,
}

impl Log {
    pub(crate) fn line(&mut self, line: &str) {
        if let Some((id, message)) = split(line) {
            self.message(id, message);
        } else if let Some((_, rest)) = line.split_once(": unhandled instruction") {
            self.undecoded =
                Some(rest.trim_start_matches(" bytes").trim_matches([':', ' ']).into());
        } else if line.contains("): Assertion '") || line.ends_with("impossible' happened:") {
            let remedy = if line.contains("post_signal") {
                "it cannot follow this program's signals: for Go, set `GODEBUG=asyncpreemptoff=1`"
            } else {
                "try a newer Valgrind"
            };
            let message = format!("Valgrind crashed: {}", line.trim_end_matches([':', '.']));
            self.failure.get_or_insert(Failure::new(Cause::System, message).with_remedy(remedy));
        }
    }

    /// A process that has begun and not ended.
    pub(crate) fn unfinished(&self) -> Option<ProcessId> {
        self.unfinished.keys().next().copied()
    }

    fn message(&mut self, id: ProcessId, message: &str) {
        // The banner comes at the start, after a fork and after an exec.
        if message.starts_with("Parent PID: ") {
            match self.unfinished.insert(id, Process::default()) {
                Some(before) => self.lost_at_exec |= !before.is_about_to_exec,
                None => self.processes += 1,
            }
            return;
        }
        let Some(process) = self.unfinished.get_mut(&id) else { return };
        if let Some(rest) = message.strip_prefix("Start dumping at BB ") {
            let trigger = rest.split(['(', ')']).nth(1).unwrap_or_default();
            process.is_about_to_exec = is_before(trigger, &EXECS);
            self.dumps += 1;
        } else if message.starts_with("Collected :") {
            // A program may try an instruction to learn whether the CPU has it.
            let survived = process.unknown_instruction.take();
            self.unfinished.remove(&id);
            if let Some(instruction) = survived {
                self.note(format!(
                    "{}, and the program handled the signal",
                    instruction.describe()
                ));
            }
        } else if message.starts_with("valgrind: Unrecognised instruction") {
            // One that is meant to trap, such as `ud2`, is decoded.
            process.unknown_instruction =
                self.undecoded.take().map(|bytes| UnknownInstruction { bytes, place: None });
        } else if let Some(instruction) = &mut process.unknown_instruction
            && let Some(place) = message.strip_prefix("at 0x")
        {
            instruction.place.get_or_insert_with(|| format!("0x{place}"));
        } else if message.starts_with("Process terminating")
            && let Some(instruction) = process.unknown_instruction.take()
        {
            self.failure.get_or_insert(
                Failure::new(Cause::Unsupported, instruction.describe()).with_remedy(
                    "build without `-march=native` and AVX-512, or try a newer Valgrind",
                ),
            );
        } else if let Some(program) =
            message.strip_prefix("Warning: Can't execute setuid/setgid/setcap executable: ")
        {
            let message = format!("Valgrind cannot run {program}, which gains privileges");
            self.failure.get_or_insert(Failure::new(Cause::Permission, message));
        } else if let Some(rest) = message.strip_prefix("WARNING: unhandled ")
            && let Some((_, number)) = rest.split_once(" syscall: ")
        {
            self.note(format!("Valgrind does not know system call {number}, and made it fail"));
        }
    }

    fn note(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES {
            self.notes.insert(note);
        }
    }
}

impl UnknownInstruction {
    fn describe(&self) -> String {
        let place = self.place.as_deref().unwrap_or("an unknown address");
        format!(
            "Valgrind does not know the instruction at {place}, whose bytes begin {}",
            self.bytes
        )
    }
}

/// The process and the text of `==12== text` or `--12-- text`.
fn split(line: &str) -> Option<(ProcessId, &str)> {
    let fence = ["==", "--"].into_iter().find(|fence| line.starts_with(fence))?;
    let (id, message) = line[fence.len()..].split_once(fence)?;
    Some((ProcessId(id.parse().ok()?), message.trim_start()))
}
