//! Sets of register bits, and one CPU's registers as they were at one moment.

use pmukit_core::{CpuNumber, Failure, Order, RegisterAddress, SortedMap};

use crate::device::Device;

/// Some bits of some registers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct BitSet(SortedMap<RegisterAddress, u64>);

impl BitSet {
    pub(crate) fn of(&self, address: RegisterAddress) -> u64 {
        self.0.get(&address).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, address: RegisterAddress, bits: u64) {
        self.0.insert(address, bits);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (RegisterAddress, u64)> + '_ {
        self.0.iter().map(|(&address, &bits)| (address, bits))
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = RegisterAddress> + '_ {
        self.0.keys().copied()
    }
}

impl Extend<(RegisterAddress, u64)> for BitSet {
    fn extend<I: IntoIterator<Item = (RegisterAddress, u64)>>(&mut self, more: I) {
        for (address, bits) in more.into_iter().filter(|&(_, bits)| bits != 0) {
            *self.0.or_default(address) |= bits;
        }
    }
}

impl FromIterator<(RegisterAddress, u64)> for BitSet {
    fn from_iter<I: IntoIterator<Item = (RegisterAddress, u64)>>(bits: I) -> Self {
        let mut set = Self::default();
        set.extend(bits);
        set
    }
}

/// Reads each register at most once, and in batches where it is told what is coming.
#[derive(Debug)]
pub(crate) struct Snapshot<'a> {
    device: &'a dyn Device,
    cpu: CpuNumber,
    values: SortedMap<RegisterAddress, u64>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(device: &'a dyn Device, cpu: CpuNumber) -> Self {
        Self { device, cpu, values: SortedMap::default() }
    }

    pub(crate) fn fetch(
        &mut self,
        addresses: impl IntoIterator<Item = RegisterAddress>,
    ) -> Result<(), Failure> {
        let mut missing: Vec<_> =
            addresses.into_iter().filter(|address| !self.values.contains_key(address)).collect();
        missing.order();
        missing.dedup();
        if !missing.is_empty() {
            let values = self.device.read_many(self.cpu, &missing)?;
            for (address, value) in missing.into_iter().zip(values) {
                self.values.insert(address, value);
            }
        }
        Ok(())
    }

    pub(crate) fn get(&mut self, address: RegisterAddress) -> Result<u64, Failure> {
        if let Some(&value) = self.values.get(&address) {
            return Ok(value);
        }
        let value = self.device.read(self.cpu, address)?;
        self.values.insert(address, value);
        Ok(value)
    }
}

/// Gives the bits in `mask` their `value`. The others are read at the last moment, since the kernel
/// takes no lock of ours.
pub(crate) fn write_bits(
    device: &dyn Device,
    cpu: CpuNumber,
    address: RegisterAddress,
    mask: u64,
    value: u64,
) -> Result<(), Failure> {
    match mask {
        0 => Ok(()),
        u64::MAX => device.write(cpu, address, value),
        _ => {
            let current = device.read(cpu, address)?;
            let merged = current & !mask | value & mask;
            if merged == current { Ok(()) } else { device.write(cpu, address, merged) }
        }
    }
}
