//! Version 2.7 on ppc64: four system calls over plain big-endian structures.

use std::sync::Arc;

use pmukit_core::{Cause, Failure, ThreadId};
use pmukit_power::{MMCR0, MMCR1, MMCRA};

use super::{Description, Driver, Snapshot, Status, advanced};
use crate::control::{Control, Sums};
use crate::diagnosis;
use crate::kernel::{Call, Descriptor, Errno, Kernel, Page};

const SYSFS: &str = "/sys/class/perfctr";
const PAGE_BYTES: usize = 4096;
const MOST_COUNTERS: usize = 8;
const SPR_PMC1: u64 = 787;
const SI_PMC_OVF: i32 = -8;

mod command {
    pub(super) const UNLINK: u32 = 1;
    pub(super) const SUSPEND: u32 = 2;
    pub(super) const RESUME: u32 = 3;
    pub(super) const CLEAR: u32 = 4;
}

mod domain {
    pub(super) const SUMS: u32 = 1;
    pub(super) const THREAD_CONTROL: u32 = 2;
    pub(super) const CPU_CONTROL: u32 = 128;
    pub(super) const MAP: u32 = 129;
    pub(super) const REGISTERS: u32 = 130;
}

/// Byte offsets in the page's state. A start has 64 bits, of which the low 32 matter.
mod offset {
    pub(super) const STATUS: usize = 0;
    pub(super) const SEQUENCE: usize = 4;
    pub(super) const TIME_START: usize = 8;
    pub(super) const FIRST_SLOT_START: usize = 24;
    pub(super) const START_TO_SUM: usize = 8;
    pub(super) const SLOT_STRIDE: usize = 16;
    pub(super) const END: usize = FIRST_SLOT_START + super::MOST_COUNTERS * SLOT_STRIDE;
}

#[derive(Debug)]
pub(super) struct Version27 {
    kernel: Arc<dyn Kernel>,
    description: Description,
    /// The number of `open`, which `control`, `write` and `read` follow.
    first_call: u32,
    state_offset: usize,
}

/// The patch took the first numbers that each kernel left free. There is none for other kernels.
fn first_call(release: &str) -> Option<u32> {
    let patch_level =
        release.strip_prefix("2.6.")?.split(|it: char| !it.is_ascii_digit()).next()?;
    match patch_level.parse::<u32>().ok()? {
        ..=15 => Some(280),
        16 | 17 => Some(301),
        18.. => Some(310),
    }
}

fn big_endian(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_be_bytes).collect()
}

impl Version27 {
    /// Makes no system call: an unpatched kernel has other calls at these numbers.
    pub(super) fn probe(kernel: Arc<dyn Kernel>) -> Result<Self, Failure> {
        let text = |name| kernel.attribute(name).map_err(|errno| diagnosis::of_probe(SYSFS, errno));
        let unusable = |what: String| Failure::new(Cause::NoDriver, what);
        let number = |name| {
            let text = text(name)?;
            let text = text.trim();
            let parsed =
                text.strip_prefix("0x").map_or(text.parse(), |it| u32::from_str_radix(it, 16));
            parsed
                .map_err(|_| unusable(format!("{SYSFS}/{name} holds `{text}`, which is no number")))
        };
        let description = Description {
            version: text("driver_version")?.trim().to_owned(),
            features: number("cpu_features")?,
            cpu_khz: number("cpu_khz")?,
            cycles_per_tick: number("tsc_to_cpu_mult")?,
            ..Description::default()
        };
        let state_offset = number("state_user_offset")? as usize;
        if !state_offset.is_multiple_of(8) || state_offset > PAGE_BYTES - offset::END {
            return Err(unusable(format!("perfctr's state cannot lie at offset {state_offset}")));
        }
        let release = kernel.release();
        let first_call = first_call(&release).ok_or_else(|| {
            unusable(format!("perfctr's system calls on Linux {release} are not known"))
        })?;
        Ok(Self { kernel, description, first_call, state_offset })
    }

    fn call(&self, call: Call<'_>) -> Result<i32, Errno> {
        let position = match call {
            Call::Open(..) => 0,
            Call::Control(..) => 1,
            Call::Write(..) => 2,
            Call::Read(..) => 3,
        };
        self.kernel.call(self.first_call + position, call)
    }

    fn command(&self, handle: Descriptor, command: u32) -> Result<(), Errno> {
        self.call(Call::Control(handle, command)).map(drop)
    }
}

impl Driver for Version27 {
    fn kernel(&self) -> &dyn Kernel {
        &*self.kernel
    }

    fn description(&self) -> &Description {
        &self.description
    }

    fn create(&self, thread: Option<ThreadId>) -> Result<Descriptor, Errno> {
        self.call(Call::Open(thread.map_or(0, |thread| thread.0), true)).map(Descriptor)
    }

    fn disinherit(&self, thread: Option<ThreadId>) -> Result<(), Errno> {
        let thread = thread.map_or(0, |thread| thread.0);
        let handle = Descriptor(self.call(Call::Open(thread, false))?);
        let unlinked = self.unlink(handle);
        self.kernel.close(handle);
        unlinked
    }

    fn start(&self, handle: Descriptor, control: &Control) -> Result<(), Errno> {
        let addresses = [MMCR0, MMCR1, MMCRA].map(|register| u64::from(register.address().0));
        let restarts = control
            .slots
            .iter()
            .filter_map(|slot| Some((SPR_PMC1 + u64::from(slot.map), u64::from(slot.restart?))));
        let registers = addresses.into_iter().zip(control.mmcrs).chain(restarts);
        let registers = registers.flat_map(|(spr, value)| [spr, value]).flat_map(u64::to_be_bytes);
        let counts = [control.time_stamp.into(), control.accumulating(), control.interrupting()];

        self.command(handle, command::CLEAR)?;
        for (domain, contents) in [
            (
                domain::THREAD_CONTROL,
                big_endian([control.signal.cast_unsigned(), control.preserve]),
            ),
            (domain::CPU_CONTROL, big_endian(counts)),
            (domain::MAP, big_endian(control.slots.iter().map(|slot| slot.map))),
            (domain::REGISTERS, registers.collect()),
        ] {
            self.call(Call::Write(handle, domain, &contents))?;
        }
        self.resume(handle)
    }

    fn keeps_ticks(&self) -> bool {
        false
    }

    fn stop(&self, handle: Descriptor) -> Result<(), Errno> {
        self.command(handle, command::SUSPEND)
    }

    fn resume(&self, handle: Descriptor) -> Result<(), Errno> {
        self.command(handle, command::RESUME)
    }

    fn overflow_code(&self) -> i32 {
        SI_PMC_OVF
    }

    fn read(&self, handle: Descriptor) -> Result<Sums, Errno> {
        let mut words = [[0; 8]; 1 + MOST_COUNTERS];
        let bytes = words.as_flattened_mut();
        let wanted = bytes.len();
        if usize::try_from(self.call(Call::Read(handle, domain::SUMS, bytes))?) != Ok(wanted) {
            return Err(Errno::EPROTO);
        }
        let [ticks, slots @ ..] = words.map(u64::from_be_bytes);
        let mut sums = Sums { ticks, ..Sums::default() };
        sums.slots[..MOST_COUNTERS].copy_from_slice(&slots);
        Ok(sums)
    }

    /// Asked for running counters, the driver would first add in those of the reader's own CPU.
    fn read_other(&self, handle: Descriptor) -> Result<Sums, Errno> {
        self.stop(handle)?;
        let sums = self.read(handle);
        self.resume(handle).and(sums)
    }

    fn read_page(&self, page: &dyn Page, control: &Control) -> Snapshot {
        let state = self.state_offset;
        let total = |start: usize, now: Option<u32>| {
            let sum = page.double_word(state + start + offset::START_TO_SUM);
            now.map_or(sum, |now| advanced(sum, page.double_word(state + start) as u32, now))
        };
        loop {
            let sequence = page.word(state + offset::SEQUENCE);
            let status = Status(page.word(state + offset::STATUS));
            let time = status.counts_time().then(|| page.time_stamp() as u32);
            let mut sums = Sums { ticks: total(offset::TIME_START, time), ..Sums::default() };
            let suspended = status.is_suspended(control);
            for (index, (slot, sum)) in control.slots.iter().zip(&mut sums.slots).enumerate() {
                let start = offset::FIRST_SLOT_START + index * offset::SLOT_STRIDE;
                *sum = total(start, (!suspended).then(|| page.counter(slot.map)));
            }
            if sequence.is_multiple_of(2) && page.word(state + offset::SEQUENCE) == sequence {
                return Snapshot { sums, suspended };
            }
        }
    }

    fn unlink(&self, handle: Descriptor) -> Result<(), Errno> {
        self.command(handle, command::UNLINK)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_call_numbers_follow_the_kernel() {
        for (release, expected) in [
            ("2.6.11", Some(280)),
            ("2.6.16.60-0.21-ppc64", Some(301)),
            ("2.6.18-8.el5", Some(310)),
            ("6.12.0", None),
            ("2.6.", None),
        ] {
            assert_eq!(super::first_call(release), expected, "{release}");
        }
    }
}
