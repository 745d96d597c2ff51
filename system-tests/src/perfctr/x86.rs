//! How the driver programs x86 counters, and version 2.6's ioctls.

use std::collections::BTreeMap;

use pmukit_core::{Counter, CpuNumber, RegisterAddress, ThreadId};
use pmukit_perfctr::kernel::{Argument, Descriptor, Errno};
use pmukit_sim::Machine;

use super::processor::{Processor, Rules};
use super::state::{File, World};
use super::validation::{FAST, FIXED, escr_address};
use super::wire::{self, CpuControl};

pub(super) const CPU: CpuNumber = CpuNumber(0);
const ABI_VERSION: u32 = 0x0502_0501;

/// The control registers and their values, by address.
pub(super) fn control_writes(processor: Processor, control: &CpuControl) -> Vec<(u32, u64)> {
    let rules = processor.facts().rules;
    let mut registers = BTreeMap::new();
    let mut add = |address: u32, bits: u64| *registers.entry(address).or_insert(0) |= bits;
    for (slot, _) in control.used() {
        let (number, selector) = (slot.map & !(FAST | FIXED), u64::from(slot.evntsel));
        match rules {
            Rules::P5 | Rules::WinChip => add(0x11, selector << (16 * number)),
            Rules::P4 => {
                add(0x360 + number, selector);
                add(escr_address(slot), slot.aux.into());
            }
            Rules::Amd if processor == Processor::Amd10h => {
                add(0xc001_0000 + number, u64::from(slot.aux) << 32 | selector);
            }
            Rules::Amd => add(0xc001_0000 + number, selector),
            _ if slot.map & FIXED != 0 => {
                let bits =
                    selector >> 17 & 1 | (selector >> 16 & 1) << 1 | (selector >> 20 & 1) << 3;
                add(0x38d, bits << (4 * number));
            }
            _ => add(0x186 + number, selector),
        }
    }
    let shared: &[u32] = match processor {
        Processor::Pentium4 | Processor::Pentium4HyperThreaded => &[0x3f1, 0x3f2],
        Processor::Nehalem => &[0x1a6],
        Processor::Westmere => &[0x1a6, 0x1a7],
        _ => &[],
    };
    for (&address, value) in shared.iter().zip(control.shared).filter(|&(_, value)| value != 0) {
        add(address, value.into());
    }
    registers.into_iter().collect()
}

pub(super) fn counter_of(map: u32) -> Counter {
    let number = map as u8;
    if map & FIXED != 0 { Counter::fixed(number) } else { Counter::general(number) }.unwrap()
}

/// A value that the processor refuses would be an oops in the driver.
pub(super) fn write(machine: &mut Machine, address: u32, value: u64) {
    let written = machine.write(CPU, RegisterAddress(address), value);
    written.unwrap_or_else(|fault| panic!("{fault} writing {value:#x} to {address:#x}"));
}

/// Loads a counter with a negative value.
pub(super) fn load(machine: &mut Machine, rules: Rules, map: u32, value: i32) {
    let number = map & !(FAST | FIXED);
    let (address, width) = match rules {
        Rules::P4 => (0x300 + number, 40),
        Rules::Amd => (0xc001_0004 + number, 48),
        _ if map & FIXED != 0 => (0x309 + number, 40),
        _ => (0xc1 + number, 40),
    };
    write(machine, address, i64::from(value).cast_unsigned() & ((1 << width) - 1));
}

fn cpu_mask(words: &mut [u32], mask: u32) -> Result<i32, Errno> {
    if std::mem::replace(&mut words[0], 1) < 1 {
        return Err(Errno::EOVERFLOW);
    }
    words[1] = mask;
    Ok(0)
}

impl World {
    pub(super) fn ioctl(
        &mut self,
        file: Descriptor,
        request: u32,
        argument: Argument<'_>,
    ) -> Result<i32, Errno> {
        let (processor, facts) = (self.processor, self.processor.facts());
        let file = self.file(file);
        match (request, argument, file) {
            (0x8004_d000, Argument::Words(words), _) => {
                words[0] = ABI_VERSION;
                Ok(0)
            }
            (0x800c_d001, Argument::Words(words), _) => {
                let version = [*b"2.6.", *b"41\0\0"].map(|bytes| u32::from_le_bytes(bytes).into());
                let one_gigahertz = 1_000_000;
                wire::write_answer(
                    words,
                    &[
                        (0, false, &[ABI_VERSION.into()]),
                        (1, false, &version),
                        (2, false, &[facts.cpu_type.into()]),
                        (3, false, &[facts.features.into()]),
                        (4, false, &[one_gigahertz]),
                    ],
                )
            }
            (0xc008_d002, Argument::Words(words), _) => {
                let two =
                    matches!(processor, Processor::Pentium4HyperThreaded | Processor::K8RevisionE);
                cpu_mask(words, if two { 0b11 } else { 0b1 })
            }
            (0xc008_d003, Argument::Words(words), _) => cpu_mask(
                words,
                if processor == Processor::Pentium4HyperThreaded { 0b10 } else { 0 },
            ),
            (0x0000_d006, Argument::Value(thread), File::Device) => self.create(ThreadId(thread)),
            (0x800c_d008, Argument::Words(words), File::Handle(counters)) => {
                let (ticks, sums) = self.read_sums(counters)?;
                wire::write_answer(words, &[(48, true, &[ticks]), (49, true, &sums)])
            }
            (0x0000_d009, Argument::Value(_), File::Handle(counters)) => {
                self.unlink_handle(counters)
            }
            (0x400c_d00a, Argument::Words(words), File::Handle(counters)) => {
                self.live_owner(counters)?;
                let control = wire::read_control(words)?;
                self.control(counters, control)
            }
            (0x0000_d00b, Argument::Value(_), File::Handle(counters)) => {
                self.live_owner(counters)?;
                self.resume_after_overflow(counters)
            }
            _ => Err(Errno::EINVAL),
        }
    }
}
