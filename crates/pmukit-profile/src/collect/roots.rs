//! Tells whole stacks from cut ones, marks the cut, and says why they were cut.

use std::path::Path;

use super::Collector;
use crate::Amount;
use crate::stack::{Frames, pack, unpack};
use crate::unwind::End;

/// No more than the C library's start-up code lies above these.
const ROOTS: [&str; 12] = [
    "main",
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "__clone",
    "__clone3",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.mcall",
    "runtime.rt0_go",
];
const C_LIBRARIES: [&str; 4] = ["libc.so", "libc-", "libpthread", "ld-musl"];
const ENDS: [End; 5] = [End::Root, End::TooDeep, End::Unreadable, End::Lost, End::Chain];

#[derive(Clone, Copy)]
struct Role {
    is_root: bool,
    is_named: bool,
    is_in_c_library: bool,
    omits_frame_pointer: bool,
}

/// The samples whose stacks are not to be trusted.
#[derive(Default)]
struct Faults {
    /// By their [`End`].
    cut: [u64; ENDS.len()],
    skipping: u64,
    all: u64,
}

impl Collector {
    /// The distinct stacks, each cut one ending in `marker`, and whether there is such a one.
    /// `symbols` has each place's function, or nothing.
    pub(super) fn take_frames(&mut self, symbols: &[&str], marker: u64) -> (Vec<Frames>, bool) {
        let has_chains = self.frames.iter().any(|it| it[0] == End::Chain as u8);
        let roles: Vec<Role> = (self.places.iter().zip(symbols))
            .map(|(&place, name)| {
                let is_in_c_library = is_c_library(&self.modules.get_mut(place.module).path);
                let rule = if has_chains { self.modules.rule(place) } else { None };
                Role {
                    is_root: ROOTS.contains(&name.trim_end_matches(".abi0"))
                        || rule.is_some_and(|it| it.is_outermost()),
                    is_named: !name.is_empty(),
                    is_in_c_library,
                    omits_frame_pointer: rule.is_some_and(|it| !it.keeps_frame_pointer()),
                }
            })
            .collect();
        let mut amounts = vec![Amount::default(); self.frames.len()];
        self.stacks.iter().for_each(|(&[.., frames], &it)| amounts[frames as usize] += it);

        let mut faults = Faults::default();
        let frames = (std::mem::take(&mut self.frames).into_iter().zip(amounts))
            .map(|(stack, Amount { samples, .. })| {
                let (end, packed) = (ENDS[usize::from(stack[0])], &stack[1..]);
                let outermost_first = unpack(packed).rev().map(|id| roles[id as usize - 1]);
                faults.all += samples;
                if end == End::Chain && skips_callers(outermost_first.clone()) {
                    faults.skipping += samples;
                }
                if is_whole(end, outermost_first) {
                    return Frames::new(packed);
                }
                faults.cut[end as usize] += samples;
                let mut marked = packed.to_vec();
                pack(marker, &mut marked);
                Frames::new(&marked)
            })
            .collect();
        self.warnings.extend(faults.warnings());
        (frames, faults.cut.iter().any(|&samples| samples > 0))
    }
}

fn is_c_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    C_LIBRARIES.iter().any(|start| name.starts_with(start))
}

fn is_whole(end: End, mut outermost_first: impl Iterator<Item = Role> + Clone) -> bool {
    if end == End::Root || outermost_first.clone().any(|frame| frame.is_root) {
        return true;
    }
    // A stripped C library has no names for the code that calls `main` and starts threads, and a
    // chain of frame pointers ends there.
    let outermost = outermost_first.next().zip(outermost_first.next());
    end == End::Chain
        && outermost.is_some_and(|(caller, called)| {
            caller.is_in_c_library && !caller.is_named && !called.is_in_c_library
        })
}

fn skips_callers(outermost_first: impl Iterator<Item = Role> + Clone) -> bool {
    let has_caller = outermost_first.clone().nth(1).is_some();
    let mut own = outermost_first.skip_while(|it| has_caller && it.is_in_c_library);
    own.any(|frame| frame.omits_frame_pointer && !frame.is_root)
}

impl Faults {
    fn warnings(&self) -> impl Iterator<Item = String> {
        let percent = |samples| 100.0 * samples as f64 / self.all as f64;
        // The odd stack is taken as a thread starts or switches stacks, and then nothing helps.
        let causes = ENDS.into_iter().zip(self.cut).filter(|&(_, samples)| percent(samples) >= 1.0);
        let causes: String =
            causes.map(|(end, it)| format!("; {:.0}% {}", percent(it), cause(end))).collect();
        let skipped = "; a function that keeps no frame pointer hides its caller, which `-g` finds";
        [
            (self.cut.iter().sum(), "were cut before their root", &*causes),
            (self.skipping, "lack a caller", skipped),
        ]
        .map(|(samples, fault, why)| {
            (samples > 0)
                .then(|| format!("the stacks of {samples} of {} samples {fault}{why}", self.all))
        })
        .into_iter()
        .flatten()
    }
}

fn cause(end: End) -> &'static str {
    match end {
        End::TooDeep => {
            "go deeper than the copy of the stack: copy more with `--call-graph dwarf,65528`, or \
             past that build with frame pointers"
        }
        End::Unreadable => {
            "meet a page of stack that was not touched yet, where the kernel stops copying: build \
             with frame pointers, or with -fstack-clash-protection"
        }
        End::Chain => {
            "were followed by frame pointers, which lead only through code that keeps them and to a \
             fixed depth: on x86-64 and arm64, `-g` needs none"
        }
        End::Root | End::Lost => {
            "meet code with neither unwind tables nor frame pointers: build it with \
             -fasynchronous-unwind-tables"
        }
    }
}
