//! The registers of one frame, and the ways to step from it to its caller.

use addr2line::gimli::{
    Encoding, EndianSlice, EvaluationResult, Expression, Format, Location, NativeEndian, Value,
};
use pmukit_core::sample::UserStack;

use super::table::{Recipe, Rule};
use super::{Abi, End};

const REGISTERS: usize = 33;
const MOST_OPERATIONS: u32 = 256;

/// Why a step cannot be made, which is how the stack ends.
type Step<T> = Result<T, End>;

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    abi: &'static Abi,
    /// The copy of the stack, and the address of its first byte.
    copy: (&'a [u8], u64),
    /// By DWARF number.
    registers: [u64; REGISTERS],
    /// A bit for each register whose value is known.
    known: u64,
    pub address: u64,
    /// The address is that of an interrupted instruction, not one to return to.
    pub is_interrupted: bool,
}

impl<'a> Frame<'a> {
    pub(super) fn innermost(stack: &UserStack<'a>) -> Option<Self> {
        let mut frame = Self {
            abi: Abi::of(stack.machine),
            copy: (stack.bytes, 0),
            registers: [0; REGISTERS],
            known: 0,
            address: *stack.registers.last()?,
            is_interrupted: true,
        };
        (0..).zip(stack.registers).for_each(|(register, &value)| frame.set(register, Some(value)));
        frame.copy.1 = frame.get(frame.abi.stack_pointer).ok()?;
        Some(frame)
    }

    /// A return address can belong to the next line, or the next function: this lies in the call.
    pub(super) fn instruction(&self) -> u64 {
        self.address.wrapping_sub((!self.is_interrupted).into())
    }

    pub(super) fn frame_pointer(&self) -> Step<u64> {
        self.get(self.abi.frame_pointer)
    }

    fn get(&self, register: u16) -> Step<u64> {
        let value = self.registers.get(usize::from(register));
        value.copied().filter(|_| self.known >> register & 1 == 1).ok_or(End::Lost)
    }

    fn set(&mut self, register: u16, value: Option<u64>) {
        if let Some(slot) = self.registers.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    pub(super) fn read(&self, address: u64) -> Step<u64> {
        /// Further off than this is not the same stack.
        const LARGEST_STACK: u64 = 1 << 30;
        let offset = address.wrapping_sub(self.copy.1);
        if offset >= LARGEST_STACK {
            return Err(End::Lost);
        }
        let word = self.copy.0.get(offset as usize..).and_then(<[u8]>::first_chunk);
        word.map(|&word| u64::from_ne_bytes(word)).ok_or(End::TooDeep)
    }

    pub(super) fn step_by(&self, rule: &Rule) -> Step<Self> {
        let stack_pointer = self.get(self.abi.stack_pointer);
        let cfa = match (stack_pointer, rule.frame_record) {
            (Err(_), Some(record)) => self.frame_pointer()?.wrapping_sub(record as u64),
            _ => self.follow(&rule.cfa, 0)?,
        };
        let is_backwards = |old| cfa < old || (cfa == old && !self.is_interrupted);
        if !rule.is_signal_frame && stack_pointer.is_ok_and(is_backwards) {
            return Err(End::Lost);
        }
        let mut caller = Self { is_interrupted: rule.is_signal_frame, ..*self };
        caller.set(self.abi.stack_pointer, Some(cfa));
        for (register, recipe) in &rule.registers {
            // Compilers do not note that an epilogue has popped a register.
            let is_popped = matches!(recipe, &Recipe::SavedAtCfaPlus(offset)
                if stack_pointer.is_ok_and(|it| cfa.wrapping_add_signed(offset) < it));
            if !is_popped {
                caller.set(*register, self.follow(recipe, cfa).ok());
            }
        }
        caller.address = match (caller.get(rule.return_register), rule.recipe(rule.return_register))
        {
            (Err(_), Some(recipe)) => self.follow(recipe, cfa)?,
            (_, None) if self.abi.link != Some(rule.return_register) => return Err(End::Lost),
            (address, _) => address?,
        };
        if let Some(link) = self.abi.link.filter(|_| !rule.is_signal_frame) {
            caller.set(link, None);
        }
        Ok(caller)
    }

    /// For code without a rule: the frame pointer points at the caller's, and the return address.
    pub(super) fn step_by_frame_pointer(&self) -> Step<Self> {
        let record = self.frame_pointer()?;
        let lowest = self.get(self.abi.stack_pointer).unwrap_or(0);
        if record < lowest || !record.is_multiple_of(8) {
            return Err(End::Lost);
        }
        let (next, address) = (self.read(record)?, self.read(record.wrapping_add(8))?);
        let mut caller = Self { known: 0, address, is_interrupted: false, ..*self };
        // Arm's record can lie anywhere in its frame, so nothing else keeps a chain from looping.
        let is_sound = self.abi.link.is_none() || next == 0 || next > record;
        caller.set(self.abi.frame_pointer, is_sound.then_some(next));
        caller
            .set(self.abi.stack_pointer, self.abi.link.is_none().then(|| record.wrapping_add(16)));
        Ok(caller)
    }

    /// For code without a rule that has not touched the stack, such as a PLT stub.
    pub(super) fn step_from_leaf(&self) -> Step<Self> {
        let mut caller = Self { is_interrupted: false, ..*self };
        if let Some(link) = self.abi.link {
            caller.address = self.get(link)?;
            caller.set(link, None);
            // It has made a record after all, which holds the same address.
            if self.step_by_frame_pointer().is_ok_and(|it| it.address == caller.address) {
                return Err(End::Lost);
            }
        } else {
            let stack_pointer = self.get(self.abi.stack_pointer)?;
            caller.address = self.read(stack_pointer)?;
            caller.set(self.abi.stack_pointer, Some(stack_pointer.wrapping_add(8)));
        }
        Ok(caller)
    }

    fn follow(&self, recipe: &Recipe, cfa: u64) -> Step<u64> {
        match recipe {
            Recipe::Unknown => Err(End::Lost),
            &Recipe::SavedAtCfaPlus(offset) => self.read(cfa.wrapping_add_signed(offset)),
            &Recipe::CfaPlus(offset) => Ok(cfa.wrapping_add_signed(offset)),
            &Recipe::RegisterPlus(register, by) => Ok(self.get(register)?.wrapping_add_signed(by)),
            Recipe::SavedAtExpression(code) => self.read(self.evaluate(code, cfa)?),
            Recipe::Expression(code) => self.evaluate(code, cfa),
        }
    }

    fn evaluate(&self, code: &[u8], cfa: u64) -> Step<u64> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
        let mut evaluation = Expression(EndianSlice::new(code, NativeEndian)).evaluation(encoding);
        evaluation.set_initial_value(cfa);
        evaluation.set_max_iterations(MOST_OPERATIONS);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| End::Lost)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.get(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.read(address)?))
                }
                _ => return Err(End::Lost),
            };
        }
        match evaluation.as_result().last().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(End::Lost),
        }
    }
}
