//! A PowerPC's counters, and version 2.7's system calls.

use pmukit_core::ThreadId;
use pmukit_perfctr::kernel::{Call, Errno};

use super::state::{File, World};
use super::wire::CpuControl;

pub(super) const RELEASE: &str = "2.6.18-8.el5";
pub(super) const STATE_OFFSET: usize = 64;
const FIRST_CALL: u32 = 310;

const FREEZE: u64 = 1 << 31;
const FREEZE_IN_KERNEL: u64 = 1 << 30;
const FREEZE_IN_USER: u64 = 1 << 29;
const PMC1_CONDITION: u64 = 1 << 15;
const OTHER_CONDITIONS: u64 = 1 << 14;

/// The files of `/sys/class/perfctr`. A tick of the time base is eight cycles at 2 GHz.
pub(super) fn attribute(name: &str) -> Option<String> {
    let text = match name {
        "driver_version" => "2.7.21.1",
        "cpu_features" => "0x7",
        "cpu_khz" => "2000000",
        "tsc_to_cpu_mult" => "8",
        "state_user_offset" => &STATE_OFFSET.to_string(),
        _ => return None,
    };
    Some(format!("{text}\n"))
}

/// Counters that obey MMCR0, and see whatever they are told.
#[derive(Debug, Default)]
pub(super) struct Monitor {
    pub(super) mmcr0: Option<u64>,
    pub(super) counts: [u32; 8],
}

impl Monitor {
    pub(super) fn advance(&mut self, events: [u32; 8], in_kernel: bool) {
        let frozen = FREEZE | if in_kernel { FREEZE_IN_KERNEL } else { FREEZE_IN_USER };
        if self.mmcr0.is_some_and(|mmcr0| mmcr0 & frozen == 0) {
            for (count, events) in self.counts.iter_mut().zip(events) {
                *count = count.wrapping_add(events);
            }
        }
    }

    pub(super) fn signals(&self, counter: u32) -> bool {
        let condition = if counter == 0 { PMC1_CONDITION } else { OTHER_CONDITIONS };
        self.counts[counter as usize] >> 31 == 1 && self.mmcr0.is_some_and(|it| it & condition != 0)
    }
}

fn write_domain(control: &mut CpuControl, domain: u32, bytes: &[u8]) -> Result<i32, Errno> {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word)).collect();
    match (domain, &words[..]) {
        (2, &[signal, preserve]) => (control.signal, control.preserve) = (signal, preserve),
        (128, &[tsc_on, nractrs, nrictrs]) => {
            (control.tsc_on, control.nractrs, control.nrictrs) = (tsc_on, nractrs, nrictrs);
        }
        (129, maps) if maps.len() <= 8 => {
            control.slots.iter_mut().zip(maps).for_each(|(slot, &map)| slot.map = map);
        }
        (130, words) if bytes.len().is_multiple_of(16) => {
            for &[number_high, number, high, low] in words.as_chunks().0 {
                let value = u64::from(high) << 32 | u64::from(low);
                match (number_high, number) {
                    (0, 795) => control.mmcrs[0] = value,
                    (0, 798) => control.mmcrs[1] = value,
                    (0, 786) => control.mmcrs[2] = value,
                    (0, 787..=794) => control.restarts[number as usize - 787] = low,
                    _ => return Err(Errno::EINVAL),
                }
            }
        }
        _ => return Err(Errno::EINVAL),
    }
    Ok(0)
}

impl World {
    pub(super) fn call(&mut self, number: u32, call: Call<'_>) -> Result<i32, Errno> {
        let counters_of = |handle| match self.file(handle) {
            File::Handle(counters) => Ok(counters),
            File::Device => Err(Errno::EINVAL),
        };
        match (number.wrapping_sub(FIRST_CALL), call) {
            (0, Call::Open(thread, true)) => self.create(ThreadId(thread)),
            (0, Call::Open(thread, false)) => self.reopen(ThreadId(thread)),
            (1, Call::Control(handle, 1)) => self.unlink_handle(counters_of(handle)?),
            (1, Call::Control(handle, command)) => {
                let counters = counters_of(handle)?;
                self.live_owner(counters)?;
                self.command(counters, command)
            }
            (2, Call::Write(handle, domain, bytes)) => {
                let counters = counters_of(handle)?;
                self.live_owner(counters)?;
                self.counters[counters].halt();
                write_domain(&mut self.counters[counters].control, domain, bytes)
            }
            (3, Call::Read(handle, 1, bytes)) => {
                let (ticks, sums) = self.read_sums(counters_of(handle)?)?;
                let all: Vec<_> = [&[ticks], &sums[..8]]
                    .concat()
                    .into_iter()
                    .flat_map(u64::to_be_bytes)
                    .collect();
                let length = all.len().min(bytes.len());
                bytes[..length].copy_from_slice(&all[..length]);
                Ok(length as i32)
            }
            (0..4, _) => Err(Errno::EINVAL),
            _ => panic!("system call {number} is not perfctr's on Linux {RELEASE}"),
        }
    }

    fn command(&mut self, index: usize, command: u32) -> Result<i32, Errno> {
        let counters = &mut self.counters[index];
        match command {
            2 => counters.pause(),
            3 if counters.is_waiting() => return self.resume_after_overflow(index),
            3 => {
                let control = counters.control.clone();
                return self.control(index, control);
            }
            4 => counters.clear(),
            _ => return Err(Errno::EINVAL),
        }
        Ok(0)
    }
}
