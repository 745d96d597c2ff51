// Gives Bochs a PMU. It takes over the four instructions that reach one, as Bochs decodes them.

// The register names below are then members of the CPU that runs the handler.
#define NEED_CPU_REG_SHORTCUTS 1
#include "bochs.h"
#include "cpu/cpu.h"
#include "cpu/apic.h"
#include "cpu/cpuid.h"
#include "cpu/decoder/ia_opcodes.h"
#undef u32
#undef u64

#include "amd.h"
#include "intel.h"
#include "netburst.h"

namespace {

constexpr unsigned MOST_CPUS = 8;

struct Core {
  explicit Core(unsigned cpu) : description(cpu) {
    if (description["amd"]) {
      model = std::make_unique<Amd>(description);
    } else if (description["netburst"]) {
      model = std::make_unique<Netburst>(description);
    } else {
      model = std::make_unique<Intel>(description);
    }
  }

  Description description;
  std::unique_ptr<Model> model;
};

Core &core(unsigned cpu) {
  static std::optional<Core> cores[MOST_CPUS];
  return cores[cpu] ? *cores[cpu] : cores[cpu].emplace(cpu);
}

// Bochs calls an instruction's handler as a member of its CPU.
struct Handlers : BX_CPU_C {
  void BX_CPP_AttrRegparmN(1) read_register(bxInstruction_c *instruction) {
    Model &model = settled();
    if (CPL != 0 || !model.has(ECX)) return RDMSR(instruction);
    answer(model.read(ECX));
  }

  void BX_CPP_AttrRegparmN(1) write_register(bxInstruction_c *instruction) {
    Model &model = settled();
    if (CPL != 0 || !model.has(ECX)) return WRMSR(instruction);
    if (!model.write(ECX, u64{EDX} << 32 | EAX)) exception(BX_GP_EXCEPTION, 0);
  }

  void BX_CPP_AttrRegparmN(1) read_counter(bxInstruction_c *) {
    auto value = settled().rdpmc(ECX);
    if (!value || (CPL != 0 && !cr4.get_PCE())) exception(BX_GP_EXCEPTION, 0);
    answer(*value);
  }

  void BX_CPP_AttrRegparmN(1) identify(bxInstruction_c *) {
    const Core &own = core(bx_cpuid);
    u32 function = EAX, subfunction = ECX;
    // Past its last leaf Bochs repeats that one, where the machine may have more.
    cpuid_function_t first, base = {};
    cpuid->get_cpuid_leaf(function & bit(31), 0, &first);
    if (function <= first.eax) cpuid->get_cpuid_leaf(function, subfunction, &base);

    Leaf leaf = {base.eax, base.ebx, base.ecx, base.edx};
    bool is_guest = own.description["hypervisor"];
    if (function == 1) {
      leaf.eax = own.description["signature"];
      // No debug store, which PEBS needs, and no MWAIT, whose driver wants more registers.
      leaf.ecx = (leaf.ecx & ~(bit(2) | bit(3))) | is_guest * bit(31);
      leaf.edx &= ~bit(21);
    }
    // "KVMKVMKVM", with none of its features.
    if (function == 0x40000000 && is_guest) leaf = {0x40000001, 0x4b4d564b, 0x564b4d56, 0x4d};
    own.model->amend_cpuid(function, subfunction, leaf);
    RAX = leaf.eax, RBX = leaf.ebx, RCX = leaf.ecx, RDX = leaf.edx;
  }

  Model &settled() {
    pmu::settle(bx_cpuid);
    return *core(bx_cpuid).model;
  }

  void answer(u64 value) { RAX = u32(value), RDX = value >> 32; }
};

}  // namespace

pmu::Tally pmu::tallies[MOST_CPUS];

void pmu::settle(unsigned cpu) {
  Model &model = *core(cpu).model;
  bool interrupts = model.advance(tallies[cpu]);
  tallies[cpu].in_mode[0] = tallies[cpu].in_mode[1] = {};
  if (!interrupts) return;

  constexpr u32 MASKED = bit(16);
  bx_local_apic_c *apic = BX_CPU(cpu)->lapic;
  u32 entry = apic->read_aligned(BX_LAPIC_LVT_PERFMON);
  if (entry & MASKED) return;
  if (model.masks_its_interrupt()) apic->set_lvt_entry(BX_LAPIC_LVT_PERFMON, entry | MASKED);
  BX_CPU(cpu)->deliver_NMI();
}

void pmu::take_over(bxInstruction_c *instruction) {
  auto handle_with = [&](auto handler) {
    instruction->execute1 = static_cast<BxExecutePtr_tR>(handler);
  };
  switch (instruction->getIaOpcode()) {
    case BX_IA_RDMSR: return handle_with(&Handlers::read_register);
    case BX_IA_WRMSR: return handle_with(&Handlers::write_register);
    case BX_IA_RDPMC: return handle_with(&Handlers::read_counter);
    case BX_IA_CPUID: return handle_with(&Handlers::identify);
  }
}
