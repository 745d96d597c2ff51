//! The driver's side of version 2.6's marshalled buffers.

use pmukit_perfctr::kernel::Errno;

pub(super) const SLOTS: usize = 18;

/// One slot of a [`CpuControl`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotControl {
    /// Tag 35, or the counter's number on PowerPC.
    pub map: u32,
    /// Tag 36.
    pub evntsel: u32,
    /// Tag 37.
    pub ireset: i32,
    /// Tag 38.
    pub aux: u32,
}

/// A thread's control as the driver holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuControl {
    /// Tag 9.
    pub signal: u32,
    /// Tag 10.
    pub preserve: u32,
    /// Tag 11.
    pub flags: u32,
    /// Tag 32.
    pub tsc_on: u32,
    /// Tag 33.
    pub nractrs: u32,
    /// Tag 34.
    pub nrictrs: u32,
    /// Used or not.
    pub slots: [SlotControl; SLOTS],
    /// Tags 39 and 40.
    pub shared: [u32; 2],
    /// Version 2.7: MMCR0, MMCR1 and MMCRA.
    pub mmcrs: [u64; 3],
    /// Version 2.7: each counter's restart value.
    pub restarts: [u32; 8],
}

impl CpuControl {
    /// The slots in use, each with whether it interrupts.
    pub fn used(&self) -> impl Iterator<Item = (SlotControl, bool)> + '_ {
        let used = self.slots.iter().zip(0..self.nractrs.saturating_add(self.nrictrs));
        used.map(|(&slot, index)| (slot, index >= self.nractrs))
    }

    pub(super) fn is_stop(&self) -> bool {
        self.tsc_on == 0 && self.nractrs == 0 && self.nrictrs == 0
    }
}

pub(super) fn read_control(buffer: &[u32]) -> Result<CpuControl, Errno> {
    let payload = &buffer[2..2 + buffer[0] as usize];
    let mut control = CpuControl::default();
    for item in payload.chunks(2) {
        // Every field of a control has 32 bits.
        let &[header, value] = item else { return Err(Errno::EPROTO) };
        let (tag, index, wide) = (header >> 16, (header & 0xffff) as usize / 2, header % 2 == 1);
        if wide || index >= if (35..=38).contains(&tag) { SLOTS } else { 1 } {
            return Err(Errno::EPROTO);
        }
        match tag {
            9 => control.signal = value,
            10 => control.preserve = value,
            11 => control.flags = value,
            32 => control.tsc_on = value,
            33 => control.nractrs = value,
            34 => control.nrictrs = value,
            35 => control.slots[index].map = value,
            36 => control.slots[index].evntsel = value,
            37 => control.slots[index].ireset = value.cast_signed(),
            38 => control.slots[index].aux = value,
            39 | 40 => control.shared[tag as usize - 39] = value,
            12..=14 | 41..=44 => {}
            _ => return Err(Errno::EPROTO),
        }
    }
    Ok(control)
}

/// A field of an answer: its tag, whether it has 64 bits, and its elements.
pub(super) type Answer<'a> = (u32, bool, &'a [u64]);

pub(super) fn write_answer(buffer: &mut [u32], fields: &[Answer<'_>]) -> Result<i32, Errno> {
    let mut words = Vec::new();
    for &(tag, wide, elements) in fields {
        for (&element, index) in elements.iter().zip(0..).filter(|&(&element, _)| element != 0) {
            words.extend([tag << 16 | index << 1 | u32::from(wide), element as u32]);
            words.extend(wide.then_some((element >> 32) as u32));
        }
    }
    assert!(buffer[1] as usize <= buffer.len() - 2, "the buffer claims more room than it has");
    if words.len() > buffer[1] as usize {
        return Err(Errno::EOVERFLOW);
    }
    buffer[0] = words.len() as u32;
    buffer[2..2 + words.len()].copy_from_slice(&words);
    Ok(0)
}
