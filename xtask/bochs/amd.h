// AMD's core counters: the four old ones, the six of PerfCtrExtCore, and PerfMonV2.
#pragma once

#include "model.h"

class Amd : public Model {
 public:
  explicit Amd(const Description &cpu) : Model(cpu) {
    for (u32 index = 0; index < general; index++) {
      selects.push_back(declare(is_extended ? EXTENDED + 2 * index : OLD + index, 0x30fffdfffff));
      counters.push_back(declare(is_extended ? EXTENDED + 2 * index + 1 : OLD + 4 + index));
    }
    if (is_extended) declare_range(OLD, OLD + 7);
    if (has_global_control) {
      status = declare(0xc0000300, READ_ONLY);
      global_control = declare(0xc0000301, low_bits(general));
      declare(STATUS_CLEAR);
    }
    declare_others();
  }

  u64 read(u32 address) override { return Model::read(unaliased(address)); }

  bool write(u32 address, u64 value) override {
    address = unaliased(address);
    if (address == STATUS_CLEAR) return *status &= ~value, true;
    bool written = Model::write(address, value);
    for (u64 *counter : counters) *counter &= low_bits(WIDTH);
    return written;
  }

  std::optional<u64> rdpmc(u32 index) override {
    if (index < general) return *counters[index];
    // The fabric's and the last-level cache's, which stand still.
    if (has_uncore && index < 28) return 0;
    return {};
  }

  void amend_cpuid(u32 function, u32, Leaf &leaf) const override {
    if (function == 6) leaf.ecx |= 1;
    if (function == 0x80000000 && has_global_control) leaf.eax = 0x80000022;
    if (function == 0x80000001) {
      leaf.eax = cpu["signature"];
      // No instruction-based sampling either.
      leaf.ecx &= ~(bit(10) | bit(23) | bit(24) | bit(28));
      leaf.ecx |= is_extended * bit(23) | has_uncore * (bit(24) | bit(28));
    }
    if (function == 0x8000001f) leaf = {};  // no encrypted memory
    if (function == 0x80000007) leaf.edx = bit(8) | has_uncore * bit(14);
    if (function == 0x80000022 && has_global_control) leaf = {1, general | 16 << 10 | 4 << 16, 1, 0};
  }

  bool masks_its_interrupt() const override { return false; }

 private:
  static constexpr u32 OLD = 0xc0010000, EXTENDED = 0xc0010200, STATUS_CLEAR = 0xc0000302;
  static constexpr unsigned WIDTH = 48;

  // The old addresses name the first four of the six counters.
  u32 unaliased(u32 address) const {
    u32 offset = address - OLD;
    return is_extended && offset < 8 ? EXTENDED + 2 * (offset % 4) + offset / 4 : address;
  }

  bool count(const pmu::Tally &tally) override {
    bool interrupts = false;
    for (u32 index = 0; index < general; index++) {
      u64 select = *selects[index];
      if (!(select & bit(22)) || (has_global_control && !(*global_control & bit(index)))) continue;
      bool is_for_guests_only = (select >> 40 & 3) == 1;
      if (is_for_guests_only) continue;
      auto work = within(tally, select & bit(17), select & bit(16));
      if (add(*counters[index], events(select & 0xfff84ffff, work), WIDTH)) {
        if (has_global_control) *status |= bit(index);
        interrupts |= select >> 20 & 1;
      }
    }
    return interrupts;
  }

  u64 events(u64 code, pmu::Work work) const {
    if (code == 0xc0) return work.instructions;
    if (code == 0x76) return work.instructions * CYCLES;
    if (code == 0xc2) return work.branches;
    bool only_widens_its_neighbour = code == 0xf000000ff;
    return only_widens_its_neighbour ? 0 : work.instructions * cpu.rate(code, 0);
  }

  // These only keep what is written, or run by themselves.
  void declare_others() {
    declare_clock(0xe7, REFERENCE_CYCLES), declare_clock(0xe8, CYCLES);
    declare(0xc0010010), declare(0xc0010015, ANY, bit(24)), declare(0xc001001f);
    declare_range(0xc0011020, 0xc001102d), declare(0xc00110e3), declare(0xc0000108, 0x2f);
    if (!has_uncore) return;
    declare_for_package(0xc0010299, READ_ONLY, 0xa1003);
    declare_clock(0xc001029a, 1, 50), declare_clock(0xc001029b, 1, 25);
    for (auto [first, count] : {std::pair{0xc0010230, 12}, {0xc0010240, 32}, {0xc0010800, 8}}) {
      for (int offset = 0; offset < count; offset++) declare_for_package(first + offset);
    }
  }

  const u32 general = cpu["general"];
  const bool is_extended = general > 4, has_global_control = cpu["version"] == 2;
  const bool has_uncore = !cpu["hypervisor"];
  std::vector<u64 *> selects, counters;
  u64 *status = nullptr, *global_control = nullptr;
};
