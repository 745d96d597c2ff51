//! Stacks as a profile holds them, in a byte or two for each frame.

use std::sync::Arc;

use crate::Amount;

/// The samples of one event that have one stack, in one thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stack {
    pub frames: Frames,
    pub task: Task,
    pub amount: Amount,
}

/// A thread and its process. Names are indices into the profile's strings, and 0 is "unknown".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Task {
    pub thread_name: u32,
    pub thread_id: u32,
    pub process_name: u32,
    pub process_id: u32,
}

/// Location ids, innermost first, packed as protobuf packs them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Frames(Arc<[u8]>);

impl Frames {
    /// `packed` was filled by [`pack`].
    pub(crate) fn new(packed: &[u8]) -> Self {
        Self(packed.into())
    }

    pub(crate) fn packed(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = u64> + Clone {
        unpack(&self.0)
    }

    /// Positions among the profile's locations, once their ids have been checked.
    pub(crate) fn positions(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.ids().map(|id| id as usize - 1)
    }
}

pub(crate) fn pack(id: u64, packed: &mut Vec<u8>) {
    prost::encoding::encode_varint(id, packed);
}

/// Unlike prost's decoder, this runs backwards too.
pub(crate) fn unpack(packed: &[u8]) -> impl DoubleEndedIterator<Item = u64> + Clone {
    (packed.split_inclusive(|&byte| byte < 0x80))
        .map(|bytes| bytes.iter().rev().fold(0, |id, byte| id << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_unpack_from_either_end() {
        let ids = [1, 127, 128, 300, 1 << 21, u64::MAX, 2];
        let mut packed = Vec::new();
        ids.iter().for_each(|&id| pack(id, &mut packed));
        assert!(unpack(&packed).eq(ids) && unpack(&packed).rev().eq(ids.into_iter().rev()));
    }
}
