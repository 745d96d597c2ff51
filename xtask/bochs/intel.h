// Intel's architectural performance monitoring, versions 2 to 5.
#pragma once

#include "model.h"

class Intel : public Model {
 public:
  explicit Intel(const Description &cpu) : Model(cpu) {
    u64 all = low_bits(general) | low_bits(fixed) << 32 | has_metrics * bit(48);
    u64 selectable = version == 2 ? 0xffdfffff : low_bits(35);
    for (u32 index = 0; index < general; index++) {
      selects.push_back(declare(SELECT + index, selectable));
      counters.push_back(declare(COUNTER + index));
      if (has_full_width_writes) declare(FULL_WIDTH_COUNTER + index);
    }
    for (u32 index = 0; index < fixed; index++) {
      counters.push_back(declare(FIXED_COUNTER + index, low_bits(width)));
    }
    fixed_control = declare(0x38d, low_bits(4 * fixed));
    status = declare(0x38e, READ_ONLY);
    global_control = declare(0x38f, all, low_bits(general));
    declare(STATUS_RESET);
    if (version >= 4) declare(STATUS_SET), declare(IN_USE, READ_ONLY);
    if (has_metrics) declare(METRICS);
    declare(0x345, READ_ONLY, has_full_width_writes * bit(13) | has_metrics * bit(15));
    declare_intel_basics();
    declare_clock(0xe7, REFERENCE_CYCLES), declare_clock(0xe8, CYCLES);
    offcore ? declare_later_cores() : declare_core_2();
  }

  u64 read(u32 address) override {
    if (address - FULL_WIDTH_COUNTER < general) return *counters[address - FULL_WIDTH_COUNTER];
    if (address == METRICS) return metrics();
    if (address == IN_USE) return in_use();
    return Model::read(address);
  }

  bool write(u32 address, u64 value) override {
    if (address - COUNTER < general) {
      at(address) = u64(std::int32_t(value)) & low_bits(width);
    } else if (address - FULL_WIDTH_COUNTER < general) {
      if (value >> width) return false;
      *counters[address - FULL_WIDTH_COUNTER] = value;
    } else if (address == STATUS_RESET) {
      *status &= ~value;
    } else if (address == STATUS_SET) {
      *status |= value;
    } else {
      return Model::write(address, value);
    }
    return true;
  }

  std::optional<u64> rdpmc(u32 index) override {
    if (index < general) return *counters[index];
    if (index - bit(30) < fixed) return *counters[general + index - bit(30)];
    if (index == bit(29) && has_metrics) return metrics();
    return {};
  }

  void amend_cpuid(u32 function, u32 subfunction, Leaf &leaf) const override {
    if (function == 0 && version >= 5) leaf.eax = 0x1a;
    if (function == 1) leaf.ecx |= bit(15);
    if (function == 7 && subfunction == 0) leaf.edx |= cpu["hybrid"] * bit(15);
    if (function == 0xa) {
      // A hybrid part names what all of its cores have.
      u32 named = cpu["hybrid"] ? cpu["common-general"] : general;
      u32 named_fixed = cpu["hybrid"] ? 3 : fixed;
      leaf = {version | named << 8 | width << 16 | 7 << 24, 0,
              version >= 5 ? u32(low_bits(named_fixed)) : 0,
              named_fixed | width << 5 | u32(version >= 5) << 15};
    }
    if (function == 0x1a) leaf = {u32(cpu["core-type"]), 0, 0, 0};
  }

 private:
  static constexpr u32 COUNTER = 0xc1, SELECT = 0x186, FIXED_COUNTER = 0x309, METRICS = 0x329;
  static constexpr u32 STATUS_RESET = 0x390, STATUS_SET = 0x391, IN_USE = 0x392;
  static constexpr u32 FULL_WIDTH_COUNTER = 0x4c1;

  bool count(const pmu::Tally &tally) override {
    bool interrupts = false;
    for (u32 index = 0; index < general; index++) {
      u64 select = *selects[index];
      if (!(select & bit(22)) || !(*global_control & bit(index))) continue;
      auto work = within(tally, select & bit(17), select & bit(16));
      // All but the mode, interrupt and enable bits say what is counted.
      if (add(*counters[index], events(select & 0x3ffacffff, work), width)) {
        *status |= bit(index);
        interrupts |= select >> 20 & 1;
      }
    }
    for (u32 index = 0; index < fixed; index++) {
      u64 control = *fixed_control >> 4 * index;
      if (!(*global_control & bit(32 + index))) continue;
      u64 rates[] = {1, CYCLES, REFERENCE_CYCLES, slots};
      u64 instructions = within(tally, control & 1, control & 2).instructions;
      if (add(*counters[general + index], rates[index] * instructions, width)) {
        *status |= bit(32 + index);
        interrupts |= control >> 3 & 1;
      }
    }
    return interrupts;
  }

  u64 events(u64 code, pmu::Work work) {
    if (code == 0x00c0) return work.instructions;
    if (code == 0x003c) return work.instructions * CYCLES;
    if (code == 0x00c4) return work.branches;
    // An event has one rate through either of the two offcore registers.
    if (offcore && (code == offcore || code == second_offcore)) {
      return work.instructions * cpu.rate(offcore, at(code == offcore ? 0x1a6 : 0x1a7));
    }
    bool uses_frontend = offcore && code == 0x01c6;
    return work.instructions * cpu.rate(code, uses_frontend ? at(0x3f7) : 0);
  }

  u64 metrics() { return *counters[general + 3] ? cpu["metrics"] : 0; }

  u64 in_use() {
    u64 used = 0;
    for (u32 index = 0; index < general; index++) {
      used |= u64((*selects[index] & 0xff) != 0) << index | (*selects[index] >> 20 & 1) << 63;
    }
    for (u32 index = 0; index < fixed; index++) {
      u64 control = *fixed_control >> 4 * index;
      used |= u64((control & 3) != 0) << (32 + index) | (control >> 3 & 1) << 63;
    }
    return used;
  }

  // The rest only keep what is written, or run by themselves.
  void declare_core_2() {
    declare_range(0x40, 0x43), declare_range(0x60, 0x63), declare(0x1c9);  // last branches
  }

  void declare_later_cores() {
    declare(0x1aa), declare(0x1a6), declare(0x1a7), declare(0x3f2), declare(0x3f6), declare(0x3f7);
    declare_range(0x1c8, 0x1c9), declare_range(0x680, 0x69f);  // last branches
    declare_range(0x6c0, 0x6df), declare_range(0xdc0, 0xddf);
    declare(0x34, READ_ONLY);                               // system management interrupts
    declare(0x1a4, cpu["core-type"] >> 24 == 0x20 ? 0x3d : 0x2f);  // prefetchers
    declare(0x198, READ_ONLY, 0x2800), declare(0x199, ANY, 0x2800), declare(0x1b0, 0xf, 6);
    declare(0x19c, 0xaaaa, bit(31) | 45 << 16);             // 45 degrees below the limit
    declare_for_package(0x1b1, 0xaaa, 40 << 16), declare_for_package(0x1b2);
    declare_for_package(0x1a2, READ_ONLY, 100 << 16);
    declare_for_package(0xce, READ_ONLY, u64{8} << 40 | 30 << 8);
    declare_for_package(0x1ad, ANY, 0x28282828);
    if (cpu["hypervisor"]) return;
    declare_for_package(0x606, READ_ONLY, 0xa0e03);         // 1/8 W, 1/16384 J, 1/1024 s
    declare_for_package(0x610, ANY, 0x004283e800dd8208);    // 65 W, and 125 W for a moment
    declare_for_package(0x614, READ_ONLY, 0x208);
    declare_for_package(0x620, 0x7f7f, 0x0824);             // the uncore's ratios
    for (auto [address, per] : {std::pair{0x611, 100}, {0x619, 800}, {0x639, 200}}) {
      declare_clock(address, 1, per, low_bits(32));
    }
    // The client parts' uncore, with two cache boxes.
    declare_for_package(0x396, READ_ONLY, 3);
    for (auto [first, last] : {std::pair{0x394, 0x395}, {0x3b0, 0x3b3}, {0x700, 0x717},
                               {0xe01, 0xe02}, {0x2000, 0x200f}, {0x2fd0, 0x2ff2}}) {
      for (int address = first; address <= last; address++) declare_for_package(address);
    }
  }

  const u32 version = cpu["version"], general = cpu["general"], fixed = cpu["fixed"];
  const u32 width = cpu["width"], offcore = cpu["offcore"], second_offcore = cpu["second-offcore"];
  const bool has_metrics = cpu["metrics"], has_full_width_writes = cpu["full-width-writes"];
  const u64 slots = cpu.rate(0x01a4, 0);
  std::vector<u64 *> selects, counters;  // the general counters, then the fixed ones
  u64 *fixed_control, *status, *global_control;
};
