// What the three vendors' PMUs have in common. A register that is not declared is left to Bochs,
// which faults on those that it does not know.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "description.h"

// The clocks, for each instruction. They differ, so that one cannot pass for another.
constexpr u64 CYCLES = 20, REFERENCE_CYCLES = 15;

struct Leaf {
  u32 eax, ebx, ecx, edx;
};

struct Register {
  u64 value, writable;
};

class Model {
 public:
  explicit Model(const Description &cpu) : cpu(cpu) { declare(MICROCODE_REVISION); }
  virtual ~Model() = default;

  // Adds the work to the counters, and says whether one of them asks for an interrupt.
  bool advance(const pmu::Tally &tally) {
    retired += tally.in_mode[0].instructions + tally.in_mode[1].instructions;
    return count(tally);
  }

  bool has(u32 address) const { return registers.count(address); }

  virtual u64 read(u32 address) {
    auto clock = clocks.find(address);
    if (clock == clocks.end()) return at(address);
    return at(address) + (retired * clock->second.times / clock->second.per & clock->second.mask);
  }

  // False where the CPU faults: on a read-only register or a reserved bit.
  virtual bool write(u32 address, u64 value) {
    Register &target = *registers.at(address);
    if (target.writable == 0 || (value ^ target.value) & ~target.writable) return false;
    target.value = value;
    return true;
  }

  virtual std::optional<u64> rdpmc(u32 index) = 0;
  virtual void amend_cpuid(u32 function, u32 subfunction, Leaf &leaf) const = 0;
  // Intel's APIC masks the counters' interrupt as it delivers one.
  virtual bool masks_its_interrupt() const { return true; }

 protected:
  static constexpr u64 ANY = ~u64{0}, READ_ONLY = 0;
  static constexpr u32 MICROCODE_REVISION = 0x8b;

  virtual bool count(const pmu::Tally &tally) = 0;

  u64 &at(u32 address) { return registers.at(address)->value; }

  u64 *declare(u32 address, u64 writable = ANY, u64 value = 0) {
    registers[address] = std::make_shared<Register>(Register{value, writable});
    return &at(address);
  }

  void declare_range(u32 first, u32 last) {
    for (u32 address = first; address <= last; address++) declare(address);
  }

  // What Linux expects of any Intel CPU. The PMU is there, and branch tracing and PEBS are not.
  void declare_intel_basics() {
    declare(0x1a0, ~(bit(7) | bit(11) | bit(12)), 1 | bit(7) | bit(11) | bit(12));
    declare(0x17, READ_ONLY), declare(0x19b), declare(0x1d9), declare(0x3f1);
  }

  // One register that all CPUs see.
  void declare_for_package(u32 address, u64 writable = ANY, u64 value = 0) {
    static std::map<u32, std::shared_ptr<Register>> shared;
    auto made = std::make_shared<Register>(Register{value, writable});
    registers[address] = shared.emplace(address, made).first->second;
  }

  // A register that runs by itself, with the work of the CPU that reads it.
  void declare_clock(u32 address, u64 times, u64 per = 1, u64 mask = ANY) {
    declare(address, READ_ONLY);
    clocks[address] = {times, per, mask};
  }

  // The work done in the chosen modes.
  static pmu::Work within(const pmu::Tally &tally, bool kernel, bool user) {
    auto [in_kernel, in_user] = tally.in_mode;
    return {kernel * in_kernel.instructions + user * in_user.instructions,
            kernel * in_kernel.branches + user * in_user.branches};
  }

  // Says whether the counter overflowed.
  static bool add(u64 &counter, u64 events, unsigned width) {
    u64 sum = counter + events;
    counter = sum & low_bits(width);
    return sum >> width;
  }

  const Description cpu;

 private:
  struct Clock {
    u64 times, per, mask;
  };

  std::map<u32, std::shared_ptr<Register>> registers;
  std::map<u32, Clock> clocks;
  u64 retired = 0;
};
