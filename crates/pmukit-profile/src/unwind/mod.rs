//! From a thread's registers and a copy of its stack to its callers.
//!
//! Each step follows the file's call frame information where there is some, and the frame pointer
//! where there is none, as in generated code.

mod frame;
mod table;

use pmukit_core::sample::{Machine, UserStack};

use self::frame::Frame;
pub(crate) use self::table::{Rule, Table};

/// No copy of a stack holds more, so this only ends a loop.
const MOST_FRAMES: usize = 4096;

/// The DWARF numbers of the registers that have a role.
struct Abi {
    frame_pointer: u16,
    stack_pointer: u16,
    /// Where a call leaves the return address, unless that is on the stack.
    link: Option<u16>,
}

impl Abi {
    fn of(machine: Machine) -> &'static Self {
        match machine {
            Machine::X86_64 => &Self { frame_pointer: 6, stack_pointer: 7, link: None },
            Machine::Arm64 => &Self { frame_pointer: 29, stack_pointer: 31, link: Some(30) },
        }
    }
}

/// How the search for callers ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// At a frame that has no caller.
    Root,
    /// At the end of the copy.
    TooDeep,
    /// At a page of the stack that the kernel could not copy.
    Unreadable,
    /// At code whose caller could not be found.
    Lost,
    /// Where the kernel's chain of frame pointers ended, for whatever reason.
    Chain,
}

/// What is known of an address.
pub(crate) enum Code<'a> {
    Unmapped,
    WithoutRule,
    With(&'a Rule),
}

/// The code of one process.
pub(crate) trait AddressSpace {
    fn code_at(&mut self, address: u64) -> Code<'_>;
}

/// Adds to `instructions` the interrupted one and then each call, innermost first.
///
/// `chain` is the return addresses that the kernel found by frame pointers. They carry on where the
/// copy ends, for as long as the code keeps frame pointers.
pub(crate) fn unwind(
    stack: &UserStack<'_>,
    chain: &[u64],
    space: &mut impl AddressSpace,
    instructions: &mut Vec<u64>,
) -> End {
    let Some(innermost) = Frame::innermost(stack) else { return End::Lost };
    let mut walk = Walk { innermost, chain, space, instructions };
    // A word that points into code with rules, and leads from there to the root, is no accident.
    if matches!(walk.space.code_at(innermost.address), Code::WithoutRule)
        && let Ok(caller) = innermost.step_from_leaf()
        && matches!(walk.space.code_at(caller.instruction()), Code::With(_))
    {
        let start = walk.instructions.len();
        walk.instructions.push(innermost.address);
        if walk.from(caller) == End::Root {
            return End::Root;
        }
        walk.instructions.truncate(start);
    }
    match walk.from(innermost) {
        End::TooDeep if !stack.is_full => End::Unreadable,
        end => end,
    }
}

/// Arm signs return addresses in the bits above the address space, whose size varies.
pub(crate) fn unsigned(address: u64, space: &mut impl AddressSpace) -> u64 {
    if !cfg!(target_arch = "aarch64") {
        return address;
    }
    let mut candidates = [48, 47, 42, 39].into_iter().map(|bits| address & ((1 << bits) - 1));
    candidates.find(|&it| !matches!(space.code_at(it), Code::Unmapped)).unwrap_or(address)
}

struct Walk<'a, S> {
    innermost: Frame<'a>,
    chain: &'a [u64],
    space: &'a mut S,
    instructions: &'a mut Vec<u64>,
}

impl<'a, S: AddressSpace> Walk<'a, S> {
    fn from(&mut self, mut frame: Frame<'a>) -> End {
        let mut is_on_chain = false;
        for _ in 0..MOST_FRAMES {
            let code = self.space.code_at(frame.instruction());
            if !matches!(code, Code::Unmapped) {
                self.instructions.push(frame.instruction());
            }
            let (caller, has_rule, keeps_frame_pointer) = match code {
                Code::Unmapped => return End::Lost,
                Code::With(rule) if rule.is_outermost() => return End::Root,
                Code::With(rule) => (frame.step_by(rule), true, rule.keeps_frame_pointer()),
                // By convention the outermost record of a chain points nowhere.
                Code::WithoutRule if is_on_chain && frame.frame_pointer() == Ok(0) => {
                    return End::Root;
                }
                Code::WithoutRule => (frame.step_by_frame_pointer(), false, true),
            };
            frame = match caller {
                Ok(caller) if caller.address == 0 && has_rule => return End::Root,
                Ok(caller) => caller,
                Err(End::TooDeep) if keeps_frame_pointer => return self.along_chain(&frame),
                Err(end) => return end,
            };
            frame.address = unsigned(frame.address, self.space);
            is_on_chain = !has_rule;
        }
        End::TooDeep
    }

    /// Goes on from `frame`, whose record lies past the copy.
    fn along_chain(&mut self, frame: &Frame<'_>) -> End {
        let next = |&record: &u64| frame.read(record).ok().filter(|&next| next > record);
        let mut records = std::iter::successors(self.innermost.frame_pointer().ok(), next);
        let passed = records.position(|record| Ok(record) == frame.frame_pointer());
        for &address in passed.and_then(|passed| self.chain.get(passed..)).unwrap_or_default() {
            let call = unsigned(address, self.space).wrapping_sub(1);
            let code = self.space.code_at(call);
            if !matches!(code, Code::Unmapped) {
                self.instructions.push(call);
            }
            match code {
                Code::With(rule) if rule.is_outermost() => return End::Root,
                Code::With(rule) if rule.keeps_frame_pointer() => {}
                Code::WithoutRule => {}
                _ => break,
            }
        }
        End::TooDeep
    }
}
