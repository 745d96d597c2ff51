//! Version 2.6's wire format: two lengths, then a tagged item for each field that is not zero.

use crate::control::{Control, MOST_SLOTS, Sums};
use crate::kernel::Errno;

/// The words sent, and the room for the words received.
const HEADER_WORDS: usize = 2;
const WIDE: u32 = 1;

mod tag {
    pub(super) const DRIVER_VERSION: u16 = 1;
    pub(super) const CPU_TYPE: u16 = 2;
    pub(super) const CPU_FEATURES: u16 = 3;
    pub(super) const CPU_KHZ: u16 = 4;
    pub(super) const TSC_TO_CPU_MULT: u16 = 5;
    pub(super) const LAST_OF_INFO: u16 = 8;
    pub(super) const SI_SIGNO: u16 = 9;
    pub(super) const PRESERVE: u16 = 10;
    pub(super) const FLAGS: u16 = 11;
    pub(super) const TSC_ON: u16 = 32;
    pub(super) const NRACTRS: u16 = 33;
    pub(super) const NRICTRS: u16 = 34;
    pub(super) const PMC_MAP: u16 = 35;
    pub(super) const EVNTSEL: u16 = 36;
    pub(super) const IRESET: u16 = 37;
    pub(super) const EVNTSEL_AUX: u16 = 38;
    pub(super) const SHARED: [u16; 2] = [39, 40];
    pub(super) const TSC_SUM: u16 = 48;
    pub(super) const PMC_SUM: u16 = 49;
}

/// Buffers with the room that always suffices.
pub(super) const INFO_REQUEST: [u32; HEADER_WORDS + 32] = request();
pub(super) const SUMS_REQUEST: [u32; HEADER_WORDS + 57] = request();

const fn request<const WORDS: usize>() -> [u32; WORDS] {
    let mut buffer = [0; WORDS];
    buffer[1] = (WORDS - HEADER_WORDS) as u32;
    buffer
}

/// The whole buffer of a CONTROL request.
pub(super) fn control(control: &Control) -> Vec<u32> {
    let mut buffer = vec![0; HEADER_WORDS];
    let mut put = |tag: u16, values: &mut dyn Iterator<Item = u32>| {
        for (value, index) in values.zip(0..).filter(|&(value, _)| value != 0) {
            buffer.extend([u32::from(tag) << 16 | index << 1, value]);
        }
    };
    let scalars = [
        (tag::SI_SIGNO, control.signal.cast_unsigned()),
        (tag::PRESERVE, control.preserve),
        (tag::FLAGS, control.unlink_at_exec.into()),
        (tag::TSC_ON, control.time_stamp.into()),
        (tag::NRACTRS, control.accumulating()),
        (tag::NRICTRS, control.interrupting()),
    ];
    scalars.into_iter().for_each(|(tag, value)| put(tag, &mut [value].into_iter()));
    let slots = || control.slots.iter();
    put(tag::PMC_MAP, &mut slots().map(|slot| slot.map));
    put(tag::EVNTSEL, &mut slots().map(|slot| slot.selector));
    put(tag::IRESET, &mut slots().map(|slot| slot.restart.unwrap_or(0)));
    put(tag::EVNTSEL_AUX, &mut slots().map(|slot| slot.auxiliary));
    for (tag, value) in tag::SHARED.into_iter().zip(control.shared) {
        put(tag, &mut [value].into_iter());
    }
    buffer[0] = (buffer.len() - HEADER_WORDS) as u32;
    buffer
}

enum Value {
    Word(u32),
    Wide(u64),
}

/// Gives `take` each item that the driver wrote. It returns whether the item belongs there.
fn each_item(buffer: &[u32], mut take: impl FnMut(u16, usize, Value) -> bool) -> Result<(), Errno> {
    let [written, _, payload @ ..] = buffer else { return Err(Errno::EPROTO) };
    let mut rest = payload.get(..*written as usize).ok_or(Errno::EPROTO)?;
    while let [header, after @ ..] = rest {
        let value;
        (value, rest) = match (header & WIDE, after) {
            (0, [word, after @ ..]) => (Value::Word(*word), after),
            (WIDE, [low, high, after @ ..]) => {
                (Value::Wide(u64::from(*high) << 32 | u64::from(*low)), after)
            }
            _ => return Err(Errno::EPROTO),
        };
        if !take((header >> 16) as u16, usize::from(*header as u16 >> 1), value) {
            return Err(Errno::EPROTO);
        }
    }
    Ok(())
}

pub(super) fn sums(buffer: &[u32]) -> Result<Sums, Errno> {
    let mut sums = Sums::default();
    each_item(buffer, |tag, index, value| {
        match (tag, index, value) {
            (tag::TSC_SUM, 0, Value::Wide(sum)) => sums.ticks = sum,
            (tag::PMC_SUM, ..MOST_SLOTS, Value::Wide(sum)) => sums.slots[index] = sum,
            _ => return false,
        }
        true
    })?;
    Ok(sums)
}

/// The answer to an INFO request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Info {
    pub(super) version: String,
    pub(super) cpu_type: u32,
    pub(super) features: u32,
    pub(super) cpu_khz: u32,
    pub(super) cycles_per_tick: u32,
}

pub(super) fn info(buffer: &[u32]) -> Result<Info, Errno> {
    let (mut info, mut version) = (Info::default(), [[0; 4]; 8]);
    each_item(buffer, |tag, index, value| {
        let Value::Word(word) = value else { return false };
        match (tag, index) {
            (tag::DRIVER_VERSION, ..8) => version[index] = word.to_le_bytes(),
            (tag::CPU_TYPE, 0) => info.cpu_type = word,
            (tag::CPU_FEATURES, 0) => info.features = word,
            (tag::CPU_KHZ, 0) => info.cpu_khz = word,
            (tag::TSC_TO_CPU_MULT, 0) => info.cycles_per_tick = word,
            (..=tag::LAST_OF_INFO, 0) => {}
            _ => return false,
        }
        true
    })?;
    info.version =
        String::from_utf8_lossy(version.as_flattened()).trim_end_matches('\0').to_owned();
    Ok(info)
}

/// The expected words are the output of the marshaller in perfctr 2.6.42.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Slot;

    fn buffer(payload: &str) -> Vec<u32> {
        let words = payload.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap());
        [words.clone().count() as u32, 0].into_iter().chain(words).collect()
    }

    fn counting(slots: &[(u32, u32, u32, i32)]) -> Control {
        let slot = |&(map, selector, auxiliary, restart): &(u32, u32, u32, i32)| Slot {
            map,
            selector,
            auxiliary,
            restart: (restart != 0).then_some(restart as u32),
        };
        Control { time_stamp: true, slots: slots.iter().map(slot).collect(), ..Control::default() }
    }

    #[test]
    fn controls_are_marshalled_as_upstream_does() {
        let p6 = counting(&[(0, 0x4100c0, 0, 0), (1, 0x10079, 0, 0)]);
        let core2 = counting(&[(0x4000_0001, 0x410000, 0, 0), (0, 0x5100c0, 0, -100_000)]);
        let p4 = counting(&[(0x8000_000c, 0x3b000, 0x1200_0204, 0)]);
        for (given, expected) in [
            (Control::default(), ""),
            (counting(&[(0, 0x4100c0, 0, 0)]), "200000 1 210000 1 240000 4100C0"),
            (
                Control { unlink_at_exec: true, ..p6 },
                "B0000 1 200000 1 210000 2 230002 1 240000 4100C0 240002 10079",
            ),
            (
                Control { signal: 29, ..core2 },
                "90000 1D 200000 1 210000 1 220000 1 230000 40000001 240000 410000 240002 5100C0 \
                 250002 FFFE7960",
            ),
            (
                Control { shared: [0x0100_0001, 1], ..p4 },
                "200000 1 210000 1 230000 8000000C 240000 3B000 260000 12000204 270000 1000001 280000 1",
            ),
            (
                Control { preserve: 1, ..counting(&[(2, 0x43f7e0, 4, 0)]) },
                "A0000 1 200000 1 210000 1 230000 2 240000 43F7E0 260000 4",
            ),
        ] {
            assert_eq!(control(&given), buffer(expected));
        }
    }

    #[test]
    fn answers_are_unmarshalled() {
        assert_eq!(SUMS_REQUEST[..2], [0, 0x39]);
        let found = sums(&buffer("300001 23456789 1 310001 3E8 0 310005 0 5")).unwrap();
        assert_eq!((found.ticks, &found.slots[..4]), (0x1_2345_6789, &[1000, 0, 5 << 32, 0][..]));

        let found = info(&buffer(
            "0 5020501 10000 2E362E32 10002 3134 20000 12 30000 7 40000 249F00 50000 1",
        ));
        let version = "2.6.41".to_owned();
        let expected =
            Info { version, cpu_type: 18, features: 7, cpu_khz: 2_400_000, cycles_per_tick: 1 };
        assert_eq!(found, Ok(expected));
    }

    #[test]
    fn a_malformed_answer_is_a_protocol_error() {
        let (foreign_tag, past_the_array, narrow, cut) =
            ("20001 1 1", "310025 1 1", "300000 1", "300001 1");
        for payload in [foreign_tag, past_the_array, narrow, cut] {
            assert_eq!(sums(&buffer(payload)), Err(Errno::EPROTO), "{payload}");
        }
        assert_eq!(sums(&[9, 0, 0]), Err(Errno::EPROTO));
    }
}
