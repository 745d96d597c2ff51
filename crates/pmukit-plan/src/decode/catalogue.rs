//! Every register of an x86 target: the catalogue's, and the counters' as their encoder defines them.

use alloc::format;

use pmukit_core::CpuIdentity;
use pmukit_registers::Catalogue;

use crate::{Encoder, Knowledge, Target};

impl Target {
    /// Every model-specific register that is known for this CPU. It is empty for other than x86.
    pub fn catalogue(&self) -> Catalogue {
        let assumed = self.cpu().filter(|_| self.knowledge() == Knowledge::Assumed);
        self.catalogue_as(assumed.map_or(self.identity(), |cpu| cpu.cores().next()?.0.identity))
    }

    /// The same for one of the models that share this target's counters.
    pub fn catalogue_as(&self, identity: Option<CpuIdentity>) -> Catalogue {
        let mut catalogue = identity.map_or_else(Catalogue::default, Catalogue::for_cpu);
        for core in self.cores() {
            let Encoder::X86(pmu) = &core.encoder else { continue };
            let reads = || pmu.counters().iter().map(|counter| pmu.counter_read(counter));
            for register in pmu.all_registers() {
                let width = reads().find(|read| read.register == register).map(|read| read.width);
                let fields = pmu.decode(register, 0).fields;
                catalogue.adopt(register, width, fields.iter().map(|it| it.field));
            }
            let numbered =
                pmu.counters().general().iter().map(|it| format!("evtsel{}", it.number()));
            for name in numbered.chain(["evtsel".into()]) {
                let selector =
                    pmu.register_named(&name).filter(|_| catalogue.named(&name).is_none());
                selector.into_iter().for_each(|it| catalogue.add_alias(it.address(), &name));
            }
        }
        catalogue
    }
}
