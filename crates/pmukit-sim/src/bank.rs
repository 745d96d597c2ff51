//! The registers of one core: which exist, which bits they take, and how counters wrap.

use std::collections::BTreeMap;

use pmukit_core::{Counter, CounterSet};

/// How a register answers a write.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Behaviour {
    /// It holds the `valid` bits and faults on any other.
    Control { valid: u64, interrupts: u64 },
    /// The same, outside the PMU. Once a `lock` bit is set, any change faults.
    Setting { valid: u64, lock: u64 },
    /// A count that faults on a bit above its width.
    Count { width: u32 },
    /// A count that takes 32 bits and extends bit 31.
    SignExtendedCount { width: u32 },
    /// Any write faults.
    ReadOnly,
    /// Writing ones clears those bits of the register that it stands for.
    Clears,
}

/// What a counter's input does in each cycle of a burst.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input {
    /// The counter is off, or the wrong ring is running.
    Off,
    /// It adds this many.
    Adds(u64),
    /// It adds one while a comparison holds or, with `edge`, when it begins to hold.
    Compares { holds: bool, edge: bool },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Bank {
    /// For each address, its behaviour and the address that holds its value.
    ports: BTreeMap<u32, (Behaviour, u32)>,
    values: BTreeMap<u32, u64>,
    /// The counters whose comparison held in the last cycle.
    holding: CounterSet,
    pub(crate) interrupts: CounterSet,
}

pub(crate) const fn low_bits(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

pub(crate) const fn bit(value: u64, position: u32) -> bool {
    value >> position & 1 == 1
}

impl Bank {
    pub(crate) fn declare(&mut self, address: u32, behaviour: Behaviour) {
        self.alias(address, behaviour, address);
    }

    pub(crate) fn declare_control(&mut self, address: u32, valid: u64, interrupts: u64) {
        self.declare(address, Behaviour::Control { valid, interrupts });
    }

    pub(crate) fn declare_constant(&mut self, address: u32, value: u64) {
        self.declare(address, Behaviour::ReadOnly);
        self.set(address, value);
    }

    pub(crate) fn alias(&mut self, address: u32, behaviour: Behaviour, home: u32) {
        self.ports.insert(address, (behaviour, home));
    }

    pub(crate) fn get(&self, home: u32) -> u64 {
        self.values.get(&home).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, home: u32, value: u64) {
        self.values.insert(home, value);
    }

    pub(crate) fn set_bits(&mut self, home: u32, bits: u64) {
        self.set(home, self.get(home) | bits);
    }

    /// `None` if the CPU would fault.
    pub(crate) fn read(&self, address: u32) -> Option<u64> {
        match *self.ports.get(&address)? {
            (Behaviour::Clears, _) => Some(0),
            (_, home) => Some(self.get(home)),
        }
    }

    /// Whether the write turned an interrupt bit on, or `None` if the CPU would fault.
    pub(crate) fn write(&mut self, address: u32, value: u64) -> Option<bool> {
        let (behaviour, home) = *self.ports.get(&address)?;
        let old = self.get(home);
        let (new, interrupts) = match behaviour {
            Behaviour::Control { valid, interrupts } if value & !valid == 0 => (value, interrupts),
            Behaviour::Setting { valid, lock }
                if value & !valid == 0 && (old & lock == 0 || value == old) =>
            {
                (value, 0)
            }
            Behaviour::Count { width } if value <= low_bits(width) => (value, 0),
            Behaviour::SignExtendedCount { width } => (value as i32 as u64 & low_bits(width), 0),
            Behaviour::Clears => (old & !value, 0),
            _ => return None,
        };
        self.set(home, new);
        Some(new & !old & interrupts != 0)
    }

    pub(crate) fn controls(&self) -> impl Iterator<Item = (u32, u64)> + '_ {
        self.ports.iter().filter_map(|(&address, &(behaviour, home))| {
            let is_control = matches!(behaviour, Behaviour::Control { .. }) && address == home;
            is_control.then(|| (address, self.get(home)))
        })
    }

    /// Runs the counter at `home` for `cycles`, and tells whether it wrapped.
    pub(crate) fn advance(
        &mut self,
        counter: Counter,
        home: u32,
        width: u32,
        input: Input,
        cycles: u64,
    ) -> bool {
        if cycles == 0 {
            return false;
        }
        let held = self.holding.contains(counter);
        self.holding = match input {
            Input::Compares { holds: true, .. } => self.holding.with(counter),
            _ => self.holding - counter.into(),
        };
        let added = match input {
            Input::Off | Input::Compares { holds: false, .. } => return false,
            Input::Adds(rate) => u128::from(rate) * u128::from(cycles),
            Input::Compares { edge: true, .. } => u128::from(!held),
            Input::Compares { .. } => u128::from(cycles),
        };
        let sum = u128::from(self.get(home)) + added;
        self.set(home, sum as u64 & low_bits(width));
        sum > u128::from(low_bits(width))
    }
}
