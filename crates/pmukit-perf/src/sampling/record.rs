//! The records of a ring buffer, as perf_event_open(2) lays them out.
//!
//! Our events ask for `IDENTIFIER`, `IP`, `TID` and `TIME`, perhaps `PERIOD`, `CALLCHAIN`,
//! `REGS_USER` and `STACK_USER`, and `sample_id_all`, which ends every other record with thread,
//! time and identifier.

use std::ops::Range;

use pmukit_core::sample::{Machine, Sample, UserStack};
use pmukit_core::{ProcessId, ThreadId};

const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;

const MISC_MODE: u16 = 7;
const MODE_KERNEL: u16 = 1;
const MODE_USER: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;

/// Entries of a call chain from here up say whose the following addresses are.
const FIRST_CONTEXT: u64 = -4095_i64 as u64;
const CONTEXT_KERNEL: u64 = -128_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;

const TRAILER_BYTES: usize = 24;

const REGISTERS_OF_NO_USER_CODE: u64 = 0;
const REGISTERS_OF_64_BITS: u64 = 2;

/// The general registers and the instruction pointer, by the kernel's numbers.
pub(super) const fn register_mask(machine: Machine) -> u64 {
    match machine {
        Machine::X86_64 => 0xff_01ff,
        Machine::Arm64 => (1 << 33) - 1,
    }
}

/// What the samples of one event hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The event's position in the list that was opened.
    pub event: usize,
    /// Its period, unless each sample holds its own.
    pub period: Option<u64>,
    /// Whether samples hold a call chain.
    pub call_chain: bool,
    /// Whose registers and stack they hold, if any.
    pub user_stack: Option<Machine>,
}

/// Something that happened to the code that is sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// An event overflowed. In a guest or hypervisor the address is 0, since it is not the host's.
    Sample {
        /// Where and when.
        sample: Sample<'a>,
        /// The events that it stands for.
        period: u64,
        /// Of the address and the call chain, this many come first and are the kernel's.
        kernel_frames: usize,
        /// If it was asked for, and the thread has user code of 64 bits.
        user_stack: Option<UserStack<'a>>,
    },
    /// A process mapped code.
    Mapping {
        /// The process.
        process: ProcessId,
        /// Where.
        addresses: Range<u64>,
        /// Where in the file it starts.
        file_offset: u64,
        /// The file's inode, where known.
        inode: Option<u64>,
        /// The file, or a name in brackets such as `[vdso]` or `[anon]`.
        path: &'a [u8],
        /// The time on the monotonic clock.
        time_ns: u64,
    },
    /// A thread took a name.
    Name {
        /// The thread.
        thread: (ProcessId, ThreadId),
        /// The name.
        name: &'a [u8],
        /// Whether that was by starting a new program.
        exec: bool,
    },
    /// A thread made a thread or a process.
    Fork {
        /// The maker.
        parent: (ProcessId, ThreadId),
        /// The new thread.
        child: (ProcessId, ThreadId),
    },
    /// A thread ended.
    Exit((ProcessId, ThreadId)),
    /// So many records did not fit in the buffer.
    Lost(u64),
    /// The PMU took so many samples that it could not give to their events.
    Dropped(u64),
    /// The kernel paused sampling because it interrupted too often.
    Throttled,
    /// A kind that we have no use for.
    Other,
}

impl<'a> Record<'a> {
    /// Decodes one record, header included. `None` if it is malformed.
    ///
    /// `layout_of` knows events by their kernel identifier. `call_chain` is room for a sample's
    /// callers and registers; nothing else is allocated, so a signal handler may parse samples
    /// without them.
    pub fn parse(
        bytes: &'a [u8],
        layout_of: impl FnOnce(u64) -> Option<Layout>,
        call_chain: &'a mut Vec<u64>,
    ) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        if usize::from(size) != bytes.len() {
            return None;
        }
        Some(match kind {
            SAMPLE => sample(layout_of(fields.u64()?)?, fields, misc & MISC_MODE, call_chain)?,
            MMAP2 => {
                let (process, _) = fields.thread()?;
                let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
                let (_device, inode) = (fields.u64()?, fields.u64()?);
                let _generation_and_flags = fields.take::<16>()?;
                Self::Mapping {
                    process,
                    addresses: start..start.checked_add(length)?,
                    file_offset,
                    inode: (misc & MISC_MMAP_BUILD_ID == 0).then_some(inode),
                    path: mapped_path(fields.text()?),
                    time_ns: time_of(bytes)?,
                }
            }
            COMM => {
                let exec = misc & MISC_COMM_EXEC != 0;
                Self::Name { thread: fields.thread()?, name: fields.text()?, exec }
            }
            FORK | EXIT => {
                let processes = (ProcessId(fields.u32()?), ProcessId(fields.u32()?));
                let threads = (ThreadId(fields.u32()?), ThreadId(fields.u32()?));
                let (child, parent) = ((processes.0, threads.0), (processes.1, threads.1));
                if kind == FORK { Self::Fork { parent, child } } else { Self::Exit(child) }
            }
            LOST => Self::Lost(fields.u64().and_then(|_identifier| fields.u64())?),
            LOST_SAMPLES => Self::Dropped(fields.u64()?),
            THROTTLE => Self::Throttled,
            _ => Self::Other,
        })
    }
}

fn sample<'a>(
    layout: Layout,
    mut fields: Fields<'a>,
    mode: u16,
    callers: &'a mut Vec<u64>,
) -> Option<Record<'a>> {
    let (address, (process, thread), time_ns) = (fields.u64()?, fields.thread()?, fields.u64()?);
    let period = layout.period.or_else(|| fields.u64())?;
    let own_context = match mode {
        MODE_KERNEL => Some(CONTEXT_KERNEL),
        MODE_USER => Some(CONTEXT_USER),
        _ => None,
    };
    let mut kernel_frames = usize::from(mode == MODE_KERNEL);
    let (mut context, mut is_first) = (0, true);
    callers.clear();
    for _ in 0..if layout.call_chain { fields.u64()? } else { 0 } {
        match fields.u64()? {
            marker @ FIRST_CONTEXT.. => context = marker,
            // The chain starts with the sampled address itself, unless that level is excluded.
            _ if std::mem::take(&mut is_first) && Some(context) == own_context => {}
            caller if context == CONTEXT_KERNEL && mode == MODE_KERNEL => {
                callers.push(caller);
                kernel_frames += 1;
            }
            caller if context == CONTEXT_USER && own_context.is_some() => callers.push(caller),
            _ => {}
        }
    }
    let address = if own_context.is_some() { address } else { 0 };
    let depth = callers.len();
    let stack = match layout.user_stack {
        Some(machine) => user_stack(machine, &mut fields, callers)?,
        None => None,
    };
    let (callers, registers) = callers.split_at(depth);
    let user_stack = stack.map(|stack| UserStack { registers, ..stack });
    let sample =
        Sample::new(layout.event, address, (process, thread), time_ns).with_call_chain(callers);
    Some(Record::Sample { sample, period, kernel_frames, user_stack })
}

/// Adds the registers to `words` in DWARF's order, and gives as much of the stack as was copied.
fn user_stack<'a>(
    machine: Machine,
    fields: &mut Fields<'a>,
    words: &mut Vec<u64>,
) -> Option<Option<UserStack<'a>>> {
    /// The kernel's order is AX, BX, CX, DX, SI, DI, BP, SP, IP, R8 to R15.
    const X86_POSITIONS: [usize; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8];
    let kind = fields.u64()?;
    if kind == REGISTERS_OF_NO_USER_CODE {
        return Some(None);
    }
    let registers = fields.bytes(8 * u64::from(register_mask(machine).count_ones()))?.as_chunks().0;
    match machine {
        Machine::X86_64 => words.extend(X86_POSITIONS.map(|at| u64::from_ne_bytes(registers[at]))),
        Machine::Arm64 => words.extend(registers.iter().copied().map(u64::from_ne_bytes)),
    }
    let room = fields.u64().and_then(|size| fields.bytes(size))?;
    let copied = if room.is_empty() { room } else { room.get(..fields.u64()?.try_into().ok()?)? };
    let is_full = !room.is_empty() && copied.len() == room.len();
    let stack = UserStack { machine, registers: &[], bytes: copied, is_full };
    Some((kind == REGISTERS_OF_64_BITS).then_some(stack))
}

/// When a record was made.
pub(crate) fn time_of(bytes: &[u8]) -> Option<u64> {
    let is_sample = Fields(bytes).u32()? == SAMPLE;
    let offset = if is_sample { 32 } else { bytes.len().checked_sub(16)? };
    Fields(bytes.get(offset..)?).u64()
}

pub(super) fn mapped_path(shown: &[u8]) -> &[u8] {
    match shown {
        b"" | b"//anon" => b"[anon]",
        _ => shown.strip_suffix(b" (deleted)").unwrap_or(shown),
    }
}

/// The unread rest of a record.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length.try_into().ok()?)
    }

    fn u16(&mut self) -> Option<u16> {
        self.take().map(u16::from_ne_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn thread(&mut self) -> Option<(ProcessId, ThreadId)> {
        Some((ProcessId(self.u32()?), ThreadId(self.u32()?)))
    }

    /// The padded string before the trailer.
    fn text(&self) -> Option<&'a [u8]> {
        let padded = &self.0[..self.0.len().checked_sub(TRAILER_BYTES)?];
        Some(&padded[..padded.iter().position(|&byte| byte == 0)?])
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FULL: Layout = Layout { event: 3, period: None, call_chain: true, user_stack: None };
    /// Process 7 and thread 7, in either byte order.
    const THREAD: u64 = 7 << 32 | 7;

    pub(in crate::sampling) fn record(kind: u32, misc: u16, words: &[u64]) -> Vec<u8> {
        let size = 8 + 8 * words.len() as u16;
        let header = [&kind.to_ne_bytes()[..], &misc.to_ne_bytes(), &size.to_ne_bytes()].concat();
        header.into_iter().chain(words.iter().flat_map(|word| word.to_ne_bytes())).collect()
    }

    #[test]
    fn a_call_chain_loses_its_markers_and_its_copy_of_the_address() {
        const GUEST_USER: u16 = 5;
        let (k, u) = (CONTEXT_KERNEL, CONTEXT_USER);
        let table: [(_, &[u64], _, &[u64], _); 5] = [
            (MODE_USER, &[u, 10, 11, 12], 10, &[11, 12], 0),
            (MODE_KERNEL, &[k, 10, 11, u, 20, 21], 10, &[11, 20, 21], 2),
            (MODE_KERNEL, &[u, 20, 21], 10, &[20, 21], 1),
            (MODE_USER, &[], 10, &[], 0),
            (GUEST_USER, &[u, 20], 0, &[], 0),
        ];
        for (mode, chain, address, call_chain, kernel_frames) in table {
            let words = [&[1, 10, THREAD, 99, 500, chain.len() as u64], chain].concat();
            let (process, thread) = (ProcessId(7), ThreadId(7));
            let sample = Sample::new(3, address, (process, thread), 99).with_call_chain(call_chain);
            assert_eq!(
                Record::parse(&record(SAMPLE, mode, &words), |_| Some(FULL), &mut Vec::new()),
                Some(Record::Sample { sample, period: 500, kernel_frames, user_stack: None })
            );
        }
    }

    #[test]
    fn registers_come_in_dwarfs_order_and_the_stack_without_its_padding() {
        let layout = Layout { user_stack: Some(Machine::X86_64), ..FULL };
        // Each register holds its number in the psABI, in the order of Linux's `perf_regs.h`.
        let registers = [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];
        let stack_of = |kind: u64, copied: u64| {
            let start = [1, 10, THREAD, 99, 500, 0, kind];
            let bytes =
                record(SAMPLE, MODE_USER, &[&start[..], &registers, &[16, 77, 0, copied]].concat());
            match Record::parse(&bytes, |_| Some(layout), &mut Vec::new())? {
                Record::Sample { user_stack, .. } => {
                    Some(user_stack.map(|it| (it.registers.to_vec(), it.bytes.to_vec())))
                }
                _ => None,
            }
        };
        assert_eq!(stack_of(2, 8), Some(Some(((0..17).collect(), 77_u64.to_ne_bytes().into()))));
        assert_eq!(stack_of(1, 8), Some(None), "a process of 32 bits");
        assert_eq!(stack_of(2, 24), None, "more was copied than there is room for");
    }

    #[test]
    fn a_torn_record_is_never_half_read() {
        let name = u64::from_ne_bytes(*b"/a.so\0\0\0");
        let whole: [(_, &[u64]); 3] = [
            (SAMPLE, &[1, 10, THREAD, 99, 500, 2, CONTEXT_USER, 10]),
            (MMAP2, &[THREAD, 0x1000, 0x1000, 0, 1, 2, 0, 0, name, THREAD, 99, 1]),
            (COMM, &[THREAD, name, THREAD, 99, 1]),
        ];
        let parses = |bytes: &[u8]| Record::parse(bytes, |_| Some(FULL), &mut Vec::new()).is_some();
        for (kind, words) in whole {
            let bytes = record(kind, MODE_USER, words);
            assert!(parses(&bytes) && time_of(&bytes) == Some(99));
            assert!((0..bytes.len()).all(|length| !parses(&bytes[..length])));
            assert!((0..words.len()).all(|count| !parses(&record(
                kind,
                MODE_USER,
                &words[..count]
            ))));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn no_record_yields_more_callers_than_it_has_words(
            kind in 8..11_u32,
            misc in 0..4_u16,
            words in prop::collection::vec(prop_oneof![0..4_u64, any::<u64>(), Just(CONTEXT_USER)], 0..16),
        ) {
            let mut callers = Vec::new();
            Record::parse(&record(kind, misc, &words), |_| Some(FULL), &mut callers);
            prop_assert!(callers.len() <= words.len());
        }
    }
}
