//! The driver's rows, and how each is programmed on the simulated machine.

use pmukit_core::{CpuNumber, RegisterAddress};
use pmukit_sim::{Machine, Model};

use super::{Found, Setup};

pub(super) const TSC: u32 = 0;
pub(super) const K8: u32 = 2;
pub(super) const IAF: u32 = 6;
pub(super) const IAP: u32 = 7;
pub(super) const SOFT: u32 = 0xf;
pub(super) const ARMV8: u32 = 0x11;

const ENABLE: u64 = 1 << 22;
const FIXED_CONTROL: u32 = 0x38d;

/// One counter of every CPU.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub(super) class: u32,
    pub(super) number: u32,
}

#[derive(Debug)]
pub(super) struct Hardware {
    model: Model,
    found: Found,
    pub(super) machine: Machine,
}

impl Hardware {
    pub(super) fn new(Setup { model, found, .. }: Setup, cpus: u16) -> Self {
        let mut hardware = Self { model, found, machine: Machine::new(model, cpus) };
        for cpu in hardware.machine.cpus().iter() {
            let all = hardware.machine.counters(cpu).bits();
            match model {
                Model::Zen4 => hardware.write(cpu, 0xc000_0301, all),
                Model::Zen2 | Model::K8 => {}
                _ => hardware.write(cpu, 0x38f, all),
            }
        }
        hardware
    }

    pub(super) fn cpu_type(&self) -> u32 {
        match self.model {
            _ if self.found == Found::Arm => 0x600,
            Model::K8 | Model::Zen2 | Model::Zen4 => 0x01,
            Model::Core2 => 0x88,
            Model::SapphireRapids | Model::AlderLake => 0x9d,
            other => panic!("hwpmc does not support {other:?}"),
        }
    }

    pub(super) fn width(&self) -> u32 {
        if self.model == Model::Core2 { 40 } else { 48 }
    }

    /// How many general counters the core has.
    pub(super) fn core_counters(&self) -> u32 {
        self.machine.counters(CpuNumber(0)).general().len() as u32
    }

    /// Each class with its number of rows, in the order of the rows.
    pub(super) fn classes(&self) -> Vec<(u32, u32)> {
        let fixed = self.machine.counters(CpuNumber(0)).fixed().len() as u32;
        let (level_3, data_fabric) = (6, 4);
        let mut classes = vec![(SOFT, 16), (TSC, 1)];
        match self.model {
            _ if self.found == Found::Nothing => {}
            _ if self.found == Found::Arm => classes = vec![(SOFT, 16), (ARMV8, 6)],
            Model::K8 => classes.push((K8, self.core_counters())),
            Model::Zen2 | Model::Zen4 => {
                classes.push((K8, self.core_counters() + level_3 + data_fabric));
            }
            _ => classes.extend([(IAP, self.core_counters()), (IAF, fixed)]),
        }
        classes
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        let rows = |(class, rows)| (0..rows).map(move |number| Row { class, number });
        self.classes().into_iter().flat_map(rows).collect()
    }

    /// Presets the counter and starts it. For a fixed counter, `control` is its four bits.
    pub(super) fn start(&mut self, cpu: CpuNumber, row: Row, control: u64, value: u64) {
        let has_full_width = row.class == IAP && self.model != Model::Core2;
        let address = if has_full_width { 0x4c1 + row.number } else { self.registers(row).1 };
        self.write(cpu, address, value & ((1 << self.width()) - 1));
        self.set_control(cpu, row, if row.class == IAF { control } else { control | ENABLE });
    }

    /// Stops the counter, and returns its value.
    pub(super) fn stop(&mut self, cpu: CpuNumber, row: Row) -> u64 {
        self.set_control(cpu, row, 0);
        self.count(cpu, row)
    }

    pub(super) fn count(&self, cpu: CpuNumber, row: Row) -> u64 {
        self.read(cpu, self.registers(row).1)
    }

    fn set_control(&mut self, cpu: CpuNumber, row: Row, mut control: u64) {
        if row.class == IAF {
            let shift = 4 * row.number;
            control = self.read(cpu, FIXED_CONTROL) & !(0xf << shift) | control << shift;
        }
        self.write(cpu, self.registers(row).0, control);
    }

    /// The control register and the counter.
    fn registers(&self, Row { class, number }: Row) -> (u32, u32) {
        match (class, self.model) {
            (IAF, _) => (FIXED_CONTROL, 0x309 + number),
            (IAP, _) => (0x186 + number, 0xc1 + number),
            (_, Model::K8) => (0xc001_0000 + number, 0xc001_0004 + number),
            _ => (0xc001_0200 + 2 * number, 0xc001_0201 + 2 * number),
        }
    }

    fn read(&self, cpu: CpuNumber, address: u32) -> u64 {
        self.machine.peek(cpu, RegisterAddress(address)).expect("the kernel would have crashed")
    }

    fn write(&mut self, cpu: CpuNumber, address: u32, value: u64) {
        let written = self.machine.poke(cpu, RegisterAddress(address), value);
        written.expect("the kernel would have crashed");
    }
}
