//! One CPU as it describes itself, and which register bits each of its counters depends on.

use std::cell::RefCell;

use pmukit_core::{
    Cause, Counter, CounterSet, CpuIdentity, CpuNumber, Failure, Family, Pmu, RegisterAddress,
    Sharing, X86Identity, X86Vendor,
};
use pmukit_x86::cpuid::{self, CpuIdResult};
use pmukit_x86::registers::{Cccr, EventSelect};
use pmukit_x86::{CounterState, X86Pmu};

use crate::device::Device;
use crate::registers::BitSet;
use crate::topology::{Topology, leaf};

#[derive(Clone, Debug)]
pub(crate) struct Processor {
    pub(crate) cpu: CpuNumber,
    pub(crate) identity: X86Identity,
    pub(crate) topology: Topology,
    /// Its position among the core types.
    pub(crate) core: usize,
    pub(crate) has_aperf: bool,
    pub(crate) is_virtual: bool,
    pub(crate) pmu: Option<CorePmu>,
}

#[derive(Clone, Debug)]
pub(crate) struct CorePmu {
    pub(crate) encoder: X86Pmu,
    pub(crate) family: Family,
    /// Every counter, including any that the encoder avoids.
    pub(crate) counters: CounterSet,
}

fn is_amd(identity: X86Identity) -> bool {
    [X86Vendor::AMD, X86Vendor::HYGON].contains(&identity.vendor)
}

impl Processor {
    /// Runs CPUID on `cpu` itself, since core types differ.
    pub(crate) fn enumerate(
        device: &dyn Device,
        cpu: CpuNumber,
        cores: &[Pmu],
    ) -> Result<Self, Failure> {
        let failure = RefCell::new(None);
        let reader = |leaf, subleaf| {
            let answer = device.cpuid(cpu, leaf, subleaf);
            let [eax, ebx, ecx, edx] =
                answer.map_err(|it| failure.replace(Some(it))).unwrap_or([0; 4]);
            CpuIdResult { eax, ebx, ecx, edx }
        };
        let CpuIdentity::X86(identity) = cpuid::identity(&reader) else {
            return Err(crate::device::unsupported());
        };
        let topology = Topology::read(&reader, is_amd(identity));
        let pmu = cpuid::pmu(&reader).and_then(|pmu| {
            // Where a core's threads divide its counters, eight for one thread means SMT is off.
            let smt = match pmu.family {
                Family::NetBurst => topology.has_siblings,
                _ => pmu.counters.general().len() < 8,
            };
            let encoder = X86Pmu::new(&pmu)?.with_cpuid(&reader).with_smt(smt);
            let counters = match pmu.family {
                Family::NetBurst => pmu.counters,
                _ => encoder.counters(),
            };
            Some(CorePmu { encoder, family: pmu.family, counters })
        });
        let core_type = cpuid::core_type(&reader);
        let is_mine = |core: &Pmu| core.core_type == core_type;
        let is_akin = |core: &Pmu| core.core_type.map(|it| it.kind) == core_type.map(|it| it.kind);
        let core = cores.iter().position(is_mine).or(cores.iter().position(is_akin));
        let processor = Self {
            cpu,
            identity,
            topology,
            core: core.unwrap_or(0),
            has_aperf: leaf(&reader, 6, 0)[2] & 1 == 1,
            is_virtual: leaf(&reader, 1, 0)[2] >> 31 == 1,
            pmu,
        };
        match failure.into_inner() {
            Some(failure) => Err(failure),
            None if core.is_none() && cores.len() > 1 => {
                let message = format!("CPU {cpu} is of none of the core types that events are for");
                Err(Failure::new(Cause::Unsupported, message).with_remedy("leave that CPU out"))
            }
            None => Ok(processor),
        }
    }

    pub(crate) fn is_amd(&self) -> bool {
        is_amd(self.identity)
    }

    pub(crate) fn is_netburst(&self) -> bool {
        self.pmu.as_ref().is_some_and(|pmu| pmu.family == Family::NetBurst)
    }

    /// Equal for CPUs that reach the same counters, as a Pentium 4's hyper-threads do.
    pub(crate) fn bank(&self) -> u32 {
        if self.is_netburst() { self.topology.core } else { self.topology.thread }
    }

    /// Equal for the CPUs that are known to share a register.
    pub(crate) fn sharing_key(&self, sharing: Option<Sharing>) -> u32 {
        match sharing {
            Some(Sharing::Package) => self.topology.package,
            Some(Sharing::Core | Sharing::Module) => self.topology.core,
            _ => self.cpu.0,
        }
    }

    pub(crate) fn require_pmu(&self) -> Result<&CorePmu, Failure> {
        let absence = || self.no_pmu(format!("CPU {} reports no performance counters", self.cpu));
        self.pmu.as_ref().ok_or_else(absence)
    }

    pub(crate) fn no_pmu(&self, evidence: String) -> Failure {
        Failure::new(Cause::NoPmu, format!("no PMU: {evidence}")).with_remedy(if self.is_virtual {
            "have the hypervisor pass the PMU to this guest, or count on bare metal"
        } else {
            "check that the firmware or a hypervisor does not withhold the counters"
        })
    }

    /// The bits of a control register that hold what was written. A CCCR notes its own overflow.
    pub(crate) fn steady_bits(&self, address: RegisterAddress) -> u64 {
        let is_cccr = self.is_netburst() && (0x360..=0x371).contains(&address.0);
        !Cccr::OVERFLOWED.flag(is_cccr)
    }
}

impl CorePmu {
    /// The bits that say what `counter` alone counts.
    pub(crate) fn selector(&self, counter: Counter) -> (RegisterAddress, u64) {
        let number = u32::from(counter.number());
        let mask = match self.family {
            _ if counter.is_fixed() => 0xf_u64.unbounded_shl(4 * number),
            Family::P5 | Family::WinChipC6 | Family::WinChip2 => 0xffff << (16 * number),
            _ if self.shares_enable() && number == 0 => !EventSelect::ENABLE.mask(),
            _ => u64::MAX,
        };
        (self.encoder.controls(counter)[0].address(), mask)
    }

    /// Whether selector 0 enables both counters, as on the P6.
    pub(crate) fn shares_enable(&self) -> bool {
        let controls = |number| Counter::general(number).map(|it| self.encoder.controls(it));
        matches!(self.family, Family::P6 | Family::Intel { version: 1 })
            && controls(0)
                .zip(controls(1))
                .is_some_and(|(first, second)| second.contains(&first[0]))
    }

    /// The bit outside its selector that `counter` also needs.
    pub(crate) fn master_enable(&self, counter: Counter) -> Option<(RegisterAddress, u64)> {
        let register = self.encoder.controls(counter).last()?.address();
        if self.shares_enable() {
            return Some((register, EventSelect::ENABLE.mask()));
        }
        (register != self.selector(counter).0).then_some((register, 1 << counter.bit()))
    }

    /// Every control bit that `counter` depends on while it is in `state`.
    pub(crate) fn dependencies(&self, counter: Counter, state: &CounterState) -> BitSet {
        let held = state.held.iter().map(|&(address, _)| (address, u64::MAX));
        held.chain([self.selector(counter)]).chain(self.master_enable(counter)).collect()
    }
}
