//! What `pmukit doctor` shows. Nothing here writes a register or a file.

use pmukit_core::{
    Cause, CounterSet, CpuSet, EnergyDomain, Failure, Family, Finding, RegisterAddress,
};
use pmukit_x86::EnergyMeter;

use crate::Msr;
use crate::device::{Device, TSC};
use crate::processor::Processor;
use crate::registers::Snapshot;
use crate::sharing::Others;

const MISC_ENABLE: RegisterAddress = RegisterAddress(0x1a0);
const COUNTERS_AVAILABLE: u64 = 1 << 7;

pub(crate) fn examine(msr: &Msr) -> Vec<Finding> {
    let finding = |subject, outcome| Finding { subject, outcome };
    let opened = msr.device().and_then(|device| {
        let cpus = device.cpus()?;
        let first = cpus.iter().take(1).collect();
        Ok((msr.enumerate(&*device, &first)?.remove(0), device, cpus))
    });
    let (first, device, cpus) = match opened {
        Ok(opened) => opened,
        Err(failure) => return vec![finding("device", Err(failure))],
    };
    let device = &*device;
    vec![
        finding("device", Ok(format!("{}, for CPUs {cpus}", device.name()))),
        finding("writes", device.check_writes(first.cpu)),
        finding("counters", counters(msr, device, &first, &cpus)),
        finding("free-running", Ok(free_running(device, &first))),
        finding("journals", journals(msr, device)),
    ]
}

fn counters(
    msr: &Msr,
    device: &dyn Device,
    first: &Processor,
    cpus: &CpuSet,
) -> Result<String, Failure> {
    let pmu = first.require_pmu()?;
    if device.probe(first.cpu, TSC) == Some(0) {
        return Err(first.no_pmu("registers that always run read as 0".into()));
    }
    let has_flag =
        matches!(pmu.family, Family::NetBurst | Family::Intel { .. }) && !first.is_virtual;
    let misc_enable = has_flag.then(|| device.probe(first.cpu, MISC_ENABLE)).flatten();
    if misc_enable.is_some_and(|value| value & COUNTERS_AVAILABLE == 0) {
        return Err(first.no_pmu("IA32_MISC_ENABLE says that the counters are unavailable".into()));
    }
    // A CPU outside this process's cpuset cannot be enumerated, and should not hide the rest.
    let reachable =
        cpus.iter().filter_map(|cpu| msr.enumerate(device, &[cpu].into_iter().collect()).ok());
    let mut kinds: Vec<((CounterSet, CounterSet), Vec<_>)> = Vec::new();
    for processor in reachable.flatten() {
        let others = Others::find(&processor, &mut Snapshot::new(device, processor.cpu), None)?;
        let kind = (processor.require_pmu()?.counters, others.counters);
        match kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, alike)) => alike.push(processor.cpu),
            None => kinds.push((kind, vec![processor.cpu])),
        }
    }
    let describe = |((all, busy), cpus): (_, Vec<_>)| {
        format!("{all} on CPUs {} (in use: {busy})", CpuSet::from_iter(cpus))
    };
    let mut lines: Vec<_> = kinds.into_iter().map(describe).collect();
    if first.is_amd() && first.is_virtual {
        lines.push("only counting shows whether this hypervisor provides them".into());
    }
    Ok(lines.join("; "))
}

fn free_running(device: &dyn Device, processor: &Processor) -> String {
    let runs = |address| device.probe(processor.cpu, address).is_some_and(|value| value != 0);
    let mut names = vec!["TSC"];
    if processor.has_aperf && runs(crate::free_running::APERF) {
        names.extend(["APERF", "MPERF"]);
    }
    for (domain, name) in [
        (EnergyDomain::Package, "package energy"),
        (EnergyDomain::Cores, "core energy"),
        (EnergyDomain::Graphics, "graphics energy"),
        (EnergyDomain::Dram, "DRAM energy"),
        (EnergyDomain::Platform, "platform energy"),
    ] {
        let meter = EnergyMeter::of(processor.identity, domain);
        names.extend(meter.filter(|meter| runs(meter.address)).map(|_| name));
    }
    names.join(", ")
}

fn journals(msr: &Msr, device: &dyn Device) -> Result<String, Failure> {
    let mut live = 0;
    for entry in msr.journals(&device.boot_id()?)?.0 {
        match entry.record? {
            Some(_) if entry.live => live += 1,
            Some(record) => {
                let message =
                    format!("process {} ended without restoring its registers", record.pid);
                return Err(
                    Failure::new(Cause::Busy, message).with_remedy("run `pmukit msr recover`")
                );
            }
            None => {}
        }
    }
    Ok(format!("nothing to recover in {}; runs going on: {live}", msr.folder_path().display()))
}
