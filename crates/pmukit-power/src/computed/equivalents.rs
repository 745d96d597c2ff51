//! Codes that count the same thing on another counter.

use super::code::{Code, Generation, RUN_CYCLES, RUN_INSTRUCTIONS};

/// Equal on POWER10. Before it, equal only while a task runs, since the second pauses in idle.
const WHILE_RUNNING: &[[u64; 2]] = &[[0x1e, RUN_CYCLES], [0x2, RUN_INSTRUCTIONS]];

const POWER8_AND_9: &[[u64; 2]] = &[
    [0x2_0036, 0x4_0036],
    [0x2_00f2, 0x3_00f2],
    [0x2_00f4, RUN_CYCLES],
    [0x3_e054, 0x4_00f0],
    [0x4_00fa, RUN_INSTRUCTIONS],
];

const POWER8_ONLY: &[[u64; 2]] = &[
    [0x1_0134, 0x3_01e2],
    [0x1_0138, 0x4_0138],
    [0x1_8082, 0x3_e05e],
    [0x1_d14e, 0x4_01e8],
    [0x1_e054, 0x4_000a],
    [0x2_013c, 0x3_012e],
];

fn partner(pairs: &[[u64; 2]], bits: u64) -> Option<u64> {
    pairs.iter().find_map(|&[a, b]| (a == bits).then_some(b).or((b == bits).then_some(a)))
}

impl Code {
    /// This code and then its equivalents, in the order in which Linux tries them.
    pub(crate) fn equivalents(self, per_task: bool) -> impl Iterator<Item = Self> + Clone {
        let always = match self.generation {
            Generation::Power8 => {
                partner(POWER8_AND_9, self.bits).or(partner(POWER8_ONLY, self.bits))
            }
            Generation::Power9 => partner(POWER8_AND_9, self.bits),
            Generation::Power10 => partner(WHILE_RUNNING, self.bits),
        };
        let while_running = partner(WHILE_RUNNING, self.bits)
            .or_else(|| partner(WHILE_RUNNING, always?))
            .filter(|_| per_task && self.generation != Generation::Power10);
        [Some(self.bits), always, while_running]
            .into_iter()
            .flatten()
            .map(move |bits| Self { bits, ..self })
    }

    /// Every code that Linux can end up counting for this one, since it may start again from an
    /// equivalent. A slot's `route` is a position in this list.
    pub(crate) fn stand_ins(self, per_task: bool) -> impl Iterator<Item = Self> {
        self.equivalents(per_task).flat_map(move |code| code.equivalents(per_task))
    }
}
