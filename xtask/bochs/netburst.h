// The Pentium 4's eighteen counters, for one thread. Cascading is not modelled.
#pragma once

#include "model.h"

class Netburst : public Model {
 public:
  explicit Netburst(const Description &cpu) : Model(cpu) {
    for (u32 index = 0; index < COUNTERS; index++) {
      counters[index] = declare(0x300 + index);
      controls[index] = declare(0x360 + index, 0xcffff800);
    }
    for (u32 address = 0x3a0; address <= 0x3e1; address++) declare(address, low_bits(31));
    declare(PEBS_MATRIX);
    declare_intel_basics();
  }

  bool write(u32 address, u64 value) override {
    return Model::write(address, address - 0x300 < COUNTERS ? value & low_bits(WIDTH) : value);
  }

  std::optional<u64> rdpmc(u32 index) override {
    u64 mask = index & bit(31) ? low_bits(32) : ANY;
    index &= low_bits(31);
    return index < COUNTERS ? std::optional(*counters[index] & mask) : std::nullopt;
  }

  void amend_cpuid(u32, u32, Leaf &) const override {}

 private:
  static constexpr u32 COUNTERS = 18, WIDTH = 40, PEBS_ENABLE = 0x3f1, PEBS_MATRIX = 0x3f2;

  // The first of the two ESCRs that a CCCR's choice means, for each block of counters.
  static constexpr u32 ESCRS[4][8] = {
      {0x3b2, 0x3b4, 0x3aa, 0x3b6, 0x3ac, 0x3c8, 0x3a2, 0x3a0},
      {0x3c0, 0x3c4, 0x3c2},
      {0x3a6, 0x3a4, 0x3ae, 0x3b0, 0, 0x3a8},
      {0x3ba, 0x3ca, 0x3bc, 0x3be, 0x3b8, 0x3cc, 0x3e0},
  };

  bool count(const pmu::Tally &tally) override {
    bool interrupts = false;
    for (u32 index = 0; index < COUNTERS; index++) {
      u64 &control = *controls[index];
      u32 pair = ESCRS[index < 16 ? index / 4 : 3][control >> 13 & 7];
      if (!(control & bit(12)) || pair == 0) continue;
      u64 escr = at(pair + (index < 16 ? index / 2 % 2 : index - 16));
      auto work = within(tally, escr & bit(3), escr & bit(2));
      if (add(*counters[index], events(pair, escr, control, work), WIDTH)) {
        control |= bit(31);
        interrupts |= control >> 26 & 1;
      }
    }
    return interrupts;
  }

  u64 events(u32 pair, u64 escr, u64 control, pmu::Work work) {
    u64 event = escr >> 25, mask = escr >> 9 & 0xffff, comparison = control & 0x1fc0000;
    auto is = [&](u32 its_pair, u64 its_event, u64 bits) {
      return pair == its_pair && event == its_event && (mask & bits) == bits && comparison == 0;
    };
    if (is(0x3b8, 0x02, 0x01)) return work.instructions;
    if (is(0x3a2, 0x13, 0x01)) return work.instructions * CYCLES;
    if (is(0x3c2, 0x04, 0x1e) || is(0x3cc, 0x06, 0x0f)) return work.branches;
    u64 tagging = is(0x3cc, 0x09, 0) ? at(PEBS_ENABLE) << 32 | at(PEBS_MATRIX) : 0;
    u64 code = u64{pair} << 48 | event << 41 | mask << 25 | comparison;
    return work.instructions * cpu.rate(code, tagging);
  }

  u64 *counters[COUNTERS], *controls[COUNTERS];
};
