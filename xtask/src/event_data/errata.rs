//! `errata.txt`: faults of x86 processors that limit where an event may go.

use anyhow::{Context, Result, bail, ensure};
use pmukit_core::CounterSet;

use super::catalogue::{Identities, identities};
use super::fields::counter_set;
use super::records::{self, Record, key_and_value, number, range};

pub(crate) struct Erratum {
    pub(crate) identities: Vec<Identities>,
    /// The bits that must be set, and those that must be clear.
    pub(crate) leaf_7_edx: (u32, u32),
    pub(crate) effect: Effect,
}

pub(crate) enum Effect {
    Avoid(CounterSet),
    AvoidInUserMode(CounterSet),
    Leak((u64, u64)),
    Reset(Vec<u64>),
}

pub(crate) fn load() -> Result<Vec<Erratum>> {
    let mut errata = Vec::new();
    records::for_each(&super::folder().join("errata.txt"), |record| {
        errata.push(read(&record)?);
        Ok(())
    })?;
    Ok(errata)
}

fn read(Record { first, rest, .. }: &Record<'_>) -> Result<Erratum> {
    let reason = rest.iter().position(|word| *word == "because").context("`because` is missing")?;
    let (mut set, mut clear, mut effect) = (0, 0, None);
    for word in &rest[..reason] {
        let read = match key_and_value(word) {
            ("leaf-7-edx", bits) => {
                for bit in bits.split(',') {
                    let mask = if bit.starts_with('!') { &mut clear } else { &mut set };
                    let shift = number(bit.trim_start_matches('!'))?;
                    *mask |= 1_u32.checked_shl(shift).context("EDX has 32 bits")?;
                }
                continue;
            }
            ("avoid", counters) => Effect::Avoid(counter_set(counters)?),
            ("avoid-in-user-mode", counters) => Effect::AvoidInUserMode(counter_set(counters)?),
            ("leak", codes) => Effect::Leak(range(codes, number)?),
            ("reset", values) => {
                Effect::Reset(values.split(',').map(number).collect::<Result<_>>()?)
            }
            _ => bail!("`{word}` is no fact about an erratum"),
        };
        ensure!(effect.replace(read).is_none(), "an erratum has one effect");
    }
    let effect = effect.context("the effect is missing")?;
    Ok(Erratum { identities: identities(first)?, leaf_7_edx: (set, clear), effect })
}
