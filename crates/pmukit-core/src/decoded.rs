//! Register values with their meaning: what `encode` shows, and what `decode` finds.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use crate::{Counter, Field, Register, Request};

/// One of the register values that count an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegisterValue {
    /// The kind of register, as JSON names it: `evtsel`, `extra`, `escr`, `mmcr1` and so on.
    pub key: &'static str,
    /// The register, where the event decides it whatever counter it gets.
    pub register: Option<Register>,
    /// What it holds.
    pub value: u64,
}

impl RegisterValue {
    /// A value with these fields.
    pub const fn new(key: &'static str, register: Option<Register>, value: u64) -> Self {
        Self { key, register, value }
    }
}

/// One field of a [`Decoded`] register.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodedField {
    /// Its name and bits.
    pub field: Field,
    /// What it holds, shifted down to bit 0.
    pub value: u64,
    /// What it does, in a few words.
    pub meaning: Cow<'static, str>,
}

/// An event that a [`Decoded`] register selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodedEvent {
    /// The counter that counts it, where the register tells.
    pub counter: Option<Counter>,
    /// As much of the event as the register holds. Its `event` is set if the decoder knows the row.
    pub request: Request,
}

/// A register's value, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoded {
    /// The register.
    pub register: Register,
    /// Its whole value.
    pub value: u64,
    /// Every field that this CPU has there, zero or not, lowest first.
    pub fields: Vec<DecodedField>,
    /// The events that the value selects.
    pub events: Vec<DecodedEvent>,
}

impl Decoded {
    /// A value with no fields yet.
    pub const fn new(register: Register, value: u64) -> Self {
        Self { register, value, fields: Vec::new(), events: Vec::new() }
    }

    /// Adds a field, in its place by bit.
    pub fn add_field(&mut self, field: Field, meaning: impl Into<Cow<'static, str>>) {
        let position = self.fields.partition_point(|known| known.field.low() <= field.low());
        let (value, meaning) = (field.get(self.value), meaning.into());
        self.fields.insert(position, DecodedField { field, value, meaning });
    }

    /// Adds an event.
    pub fn add_event(&mut self, counter: Option<Counter>, request: Request) {
        self.events.push(DecodedEvent { counter, request });
    }

    /// The set bits that belong to no field.
    pub fn unknown_bits(&self) -> u64 {
        self.fields.iter().fold(self.value, |rest, known| rest & !known.field.mask())
    }
}
