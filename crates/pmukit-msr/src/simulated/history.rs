//! What lets several processes share one simulated machine: a file of every write and its time.
//! Each process replays it on a machine of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use pmukit_core::{CpuNumber, RegisterAddress};
use pmukit_sim::Machine;

/// The clock moves in steps, so that a run of accesses does not run the workload for each.
const STEP_MICROSECONDS: u64 = 100;

/// The time of a write, its CPU and address, and its value. The first record has only a time, that
/// of the boot.
type Record = [[u8; 8]; 3];

#[derive(Debug)]
pub(super) struct History {
    /// `None` once this process has gone its own way.
    file: Option<File>,
    replayed: u64,
    boot: Option<u64>,
}

fn microseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

impl History {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        file.lock()?;
        if file.metadata()?.len() == 0 {
            file.write_all([microseconds(), 0, 0].map(u64::to_le_bytes).as_flattened())?;
        }
        file.unlock()?;
        Ok(Self { file: Some(file), replayed: 0, boot: None })
    }

    pub(super) fn detach(&mut self) {
        self.file = None;
    }

    /// Makes the writes that have been recorded since the last call.
    pub(super) fn replay(&mut self, machine: &mut Machine) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.replayed))?;
        file.read_to_end(&mut bytes)?;
        for record in bytes.as_chunks::<8>().0.as_chunks::<3>().0 {
            let [time, place, value] = record.map(u64::from_le_bytes);
            self.replayed += size_of::<Record>() as u64;
            if self.boot.is_some() {
                let (cpu, address) =
                    (CpuNumber((place >> 32) as u32), RegisterAddress(place as u32));
                // It worked for its writer, unless another process has just locked the register.
                let _ = machine
                    .work_until(cpu, self.uptime(time))
                    .and_then(|()| machine.poke(cpu, address, value));
            }
            self.boot.get_or_insert(time);
        }
        Ok(())
    }

    pub(super) fn record(
        &mut self,
        cpu: CpuNumber,
        address: RegisterAddress,
        value: u64,
    ) -> io::Result<()> {
        let place = u64::from(cpu.0) << 32 | u64::from(address.0);
        let record: Record = [microseconds(), place, value].map(u64::to_le_bytes);
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(record.as_flattened()))
    }

    pub(super) fn now(&self) -> Duration {
        self.uptime(microseconds())
    }

    /// The machine has been on for a second when it is first seen.
    fn uptime(&self, time: u64) -> Duration {
        let passed = time.saturating_sub(self.boot.unwrap_or(time));
        Duration::from_secs(1) + Duration::from_micros(passed - passed % STEP_MICROSECONDS)
    }
}
