//! Version 2.6 on x86: ioctls on `/dev/perfctr` and on each thread's handle.

use std::sync::Arc;

use pmukit_core::{Cause, Failure, ThreadId};

use super::{Description, Driver, Snapshot, Status, advanced, marshal};
use crate::control::{Control, Sums};
use crate::diagnosis;
use crate::kernel::{Argument, Descriptor, Errno, Kernel, Page};

const PERFCTR_ABI: u32 = 0x8004_d000;
const PERFCTR_INFO: u32 = 0x800c_d001;
const PERFCTR_CPUS: u32 = 0xc008_d002;
const PERFCTR_CPUS_FORBIDDEN: u32 = 0xc008_d003;
const VPERFCTR_CREAT: u32 = 0x0000_d006;
const VPERFCTR_READ_SUM: u32 = 0x800c_d008;
const VPERFCTR_UNLINK: u32 = 0x0000_d009;
const VPERFCTR_CONTROL: u32 = 0x400c_d00a;
const VPERFCTR_IRESUME: u32 = 0x0000_d00b;

const ABI_VERSION: u32 = 0x0502_0501;
/// The bytes of the ABI word that must agree.
const ABI_MAJORS: u32 = 0xff00_ff00;
const SI_PMC_OVF: i32 = 0x50;
/// Room for 8,192 CPUs, which is more than any of these kernels has.
const CPU_MASK_WORDS: usize = 256;

/// Byte offsets in the state page.
mod offset {
    pub(super) const STATUS: usize = 0;
    pub(super) const TSC_START: usize = 12;
    pub(super) const TSC_SUM: usize = 16;
    pub(super) const SLOT_START: usize = 28;
    pub(super) const SLOT_SUM: usize = 32;
    pub(super) const SLOT_STRIDE: usize = 16;
}

#[derive(Debug)]
pub(super) struct Version26 {
    pub(super) kernel: Arc<dyn Kernel>,
    pub(super) description: Description,
}

/// Runs `work` with the device open. A handle outlives it.
fn with_device<T>(
    kernel: &dyn Kernel,
    work: impl FnOnce(Descriptor) -> Result<T, Errno>,
) -> Result<T, Errno> {
    let device = kernel.open_device()?;
    let result = work(device);
    kernel.close(device);
    result
}

fn count_cpus(kernel: &dyn Kernel, device: Descriptor, request: u32) -> Result<u32, Errno> {
    let mut mask = [0; 1 + CPU_MASK_WORDS];
    mask[0] = CPU_MASK_WORDS as u32;
    kernel.ioctl(device, request, Argument::Words(&mut mask))?;
    Ok(mask[1..].iter().map(|word| word.count_ones()).sum())
}

fn describe(kernel: &dyn Kernel, device: Descriptor) -> Result<Description, Errno> {
    let mut buffer = marshal::INFO_REQUEST;
    kernel.ioctl(device, PERFCTR_INFO, Argument::Words(&mut buffer))?;
    let marshal::Info { version, cpu_type, features, cpu_khz, cycles_per_tick } =
        marshal::info(&buffer)?;
    Ok(Description {
        version,
        cpu_type,
        features,
        cpu_khz,
        cycles_per_tick,
        fixed_counters: kernel.fixed_counters(),
        has_several_cpus: count_cpus(kernel, device, PERFCTR_CPUS)? > 1,
        has_hyper_threads: count_cpus(kernel, device, PERFCTR_CPUS_FORBIDDEN)? > 0,
    })
}

impl Version26 {
    pub(super) fn probe(kernel: Arc<dyn Kernel>) -> Result<Self, Failure> {
        let found = with_device(&*kernel, |device| {
            let mut abi = [0];
            kernel.ioctl(device, PERFCTR_ABI, Argument::Words(&mut abi))?;
            let compatible = (abi[0] ^ ABI_VERSION) & ABI_MAJORS == 0;
            Ok(if compatible { Ok(describe(&*kernel, device)?) } else { Err(abi[0]) })
        });
        match found.map_err(|errno| diagnosis::of_probe("/dev/perfctr", errno))? {
            Ok(description) => Ok(Self { kernel, description }),
            Err(abi) => Err(Failure::new(
                Cause::NoDriver,
                format!(
                    "/dev/perfctr speaks ABI {abi:#010x}, and pmukit speaks {ABI_VERSION:#010x}"
                ),
            )
            .with_remedy("use a perfctr 2.6 driver")
            .with_errno(Errno::EPROTO.0)),
        }
    }

    fn command(&self, handle: Descriptor, request: u32) -> Result<(), Errno> {
        self.kernel.ioctl(handle, request, Argument::Value(0)).map(drop)
    }
}

impl Driver for Version26 {
    fn kernel(&self) -> &dyn Kernel {
        &*self.kernel
    }

    fn description(&self) -> &Description {
        &self.description
    }

    fn create(&self, thread: Option<ThreadId>) -> Result<Descriptor, Errno> {
        let thread = Argument::Value(thread.map_or(0, |thread| thread.0));
        with_device(self.kernel(), |device| self.kernel.ioctl(device, VPERFCTR_CREAT, thread))
            .map(Descriptor)
    }

    fn start(&self, handle: Descriptor, control: &Control) -> Result<(), Errno> {
        let mut buffer = marshal::control(control);
        self.kernel.ioctl(handle, VPERFCTR_CONTROL, Argument::Words(&mut buffer)).map(drop)
    }

    fn keeps_ticks(&self) -> bool {
        true
    }

    fn stop(&self, handle: Descriptor) -> Result<(), Errno> {
        self.start(handle, &Control::default())
    }

    fn resume(&self, handle: Descriptor) -> Result<(), Errno> {
        self.command(handle, VPERFCTR_IRESUME)
    }

    fn overflow_code(&self) -> i32 {
        SI_PMC_OVF
    }

    fn read(&self, handle: Descriptor) -> Result<Sums, Errno> {
        let mut buffer = marshal::SUMS_REQUEST;
        self.kernel.ioctl(handle, VPERFCTR_READ_SUM, Argument::Words(&mut buffer))?;
        marshal::sums(&buffer)
    }

    /// The driver rewrites the TSC's start whenever it touches the page, so that is the sequence number.
    fn read_page(&self, page: &dyn Page, control: &Control) -> Snapshot {
        loop {
            let sequence = page.word(offset::TSC_START);
            let status = Status(page.word(offset::STATUS));
            let mut sums = Sums { ticks: page.double_word(offset::TSC_SUM), ..Sums::default() };
            if status.counts_time() {
                sums.ticks = advanced(sums.ticks, sequence, page.time_stamp() as u32);
            }
            let suspended = status.is_suspended(control);
            for (index, (slot, sum)) in control.slots.iter().zip(&mut sums.slots).enumerate() {
                let at = index * offset::SLOT_STRIDE;
                *sum = page.double_word(at + offset::SLOT_SUM);
                if !suspended {
                    *sum =
                        advanced(*sum, page.word(at + offset::SLOT_START), page.counter(slot.map));
                }
            }
            if page.word(offset::TSC_START) == sequence {
                return Snapshot { sums, suspended };
            }
        }
    }

    fn unlink(&self, handle: Descriptor) -> Result<(), Errno> {
        self.command(handle, VPERFCTR_UNLINK)
    }
}
