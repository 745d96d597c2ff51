// The hooks by which Bochs drives the PMU model. They expand inside its CPU class, around every
// instruction, so they only keep tallies. A change to this file rebuilds all of Bochs.
#pragma once

// Every hook that is not defined below stays empty.
#pragma push_macro("BX_INSTRUMENTATION")
#undef BX_INSTRUMENTATION
#define BX_INSTRUMENTATION 0
#include "../stubs/instrument.h"
#pragma pop_macro("BX_INSTRUMENTATION")

class bxInstruction_c;

namespace pmu {

struct Work {
  Bit64u instructions, branches;
};

// What a CPU has done since its counters were last brought up to date.
struct Tally {
  Work in_mode[2];  // the kernel's, then the user's
  bool is_user;
  Bit64u instruction_address;
  unsigned retired;
};

// An overflow is noticed at most this many instructions late.
constexpr unsigned SETTLE_EVERY = 128;

extern Tally tallies[];
void settle(unsigned cpu);
void take_over(bxInstruction_c *instruction);

inline void begin(unsigned cpu, bool is_user, Bit64u address) {
  tallies[cpu].is_user = is_user;
  tallies[cpu].instruction_address = address;
}

// An instruction that faults does not get here, and a string instruction that was interrupted has
// not moved on. Both run again, and count then.
inline void retire(unsigned cpu, Bit64u next_address) {
  Tally &tally = tallies[cpu];
  tally.in_mode[tally.is_user].instructions += next_address != tally.instruction_address;
  if (++tally.retired % SETTLE_EVERY == 0) settle(cpu);
}

inline void branch(unsigned cpu) { tallies[cpu].in_mode[tallies[cpu].is_user].branches++; }

}  // namespace pmu

#undef BX_INSTR_OPCODE
#undef BX_INSTR_BEFORE_EXECUTION
#undef BX_INSTR_AFTER_EXECUTION
#undef BX_INSTR_CNEAR_BRANCH_TAKEN
#undef BX_INSTR_CNEAR_BRANCH_NOT_TAKEN
#undef BX_INSTR_UCNEAR_BRANCH
#define BX_INSTR_OPCODE(cpu, instruction, ...) pmu::take_over(instruction)
#define BX_INSTR_BEFORE_EXECUTION(cpu, instruction) pmu::begin(cpu, CPL != 0, RIP)
#define BX_INSTR_AFTER_EXECUTION(cpu, instruction) pmu::retire(cpu, RIP)
#define BX_INSTR_CNEAR_BRANCH_TAKEN(cpu, ...) pmu::branch(cpu)
#define BX_INSTR_CNEAR_BRANCH_NOT_TAKEN(cpu, ...) pmu::branch(cpu)
#define BX_INSTR_UCNEAR_BRANCH(cpu, ...) pmu::branch(cpu)
