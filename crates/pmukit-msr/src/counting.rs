//! Starting, reading, stopping and rotating the events of one CPU.

use std::time::Duration;

use pmukit_core::{Cause, Failure, RegisterAddress, RegisterRole, RegisterWrite, SortedMap, Tally};

use crate::device::Device;
use crate::free_running::Meter;
use crate::journal::CpuRecord;
use crate::pass::{Pass, Seat};
use crate::processor::Processor;
use crate::registers::{BitSet, Snapshot, write_bits};
use crate::sharing::Others;
use crate::widen::Widener;

/// A failure, and the register that it is about if there is one.
#[derive(Debug)]
pub(crate) struct Setback {
    pub(crate) failure: Failure,
    pub(crate) address: Option<RegisterAddress>,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { failure, address: None }
    }
}

/// One seat of the pass that is on the counters.
#[derive(Debug)]
struct Occupied {
    widener: Widener,
    /// Its registers were wrong at the last look, which spoils the time up to the next one too.
    was_changed: bool,
}

#[derive(Debug)]
pub(crate) struct CpuCounting {
    pub(crate) processor: Processor,
    pub(crate) record: CpuRecord,
    pub(crate) passes: Vec<Pass>,
    pub(crate) meters: Vec<Meter>,
    /// By event and source. A meter's is in the register's own unit.
    tallies: SortedMap<(usize, usize), Tally>,
    turn: usize,
    /// Empty unless the pass whose turn it is has been started.
    occupied: Vec<Occupied>,
    enabled_since: Duration,
    running_since: Duration,
}

fn nanoseconds(from: Duration, to: Duration) -> u64 {
    to.saturating_sub(from).as_nanos() as u64
}

fn credit(tally: &mut Tally, gain: Option<u64>, running_ns: u64) {
    tally.raw = tally.raw.wrapping_add(gain.unwrap_or(0));
    tally.disturbances = tally.disturbances.saturating_add(gain.is_none().into());
    tally.running_ns += running_ns;
}

/// The first watched register that differs from `expected`.
fn first_change(
    seat: &Seat,
    expected: &BitSet,
    snapshot: &mut Snapshot<'_>,
) -> Result<Option<RegisterAddress>, Failure> {
    for (address, mask) in seat.watched.iter() {
        if (snapshot.get(address)? ^ expected.of(address)) & mask != 0 {
            return Ok(Some(address));
        }
    }
    Ok(None)
}

impl CpuCounting {
    pub(crate) fn new(
        processor: Processor,
        record: CpuRecord,
        passes: Vec<Pass>,
        meters: Vec<Meter>,
    ) -> Self {
        let seated = passes.iter().flat_map(|pass| &pass.seats).map(|seat| seat.origin);
        let origins = seated.chain(meters.iter().map(|meter| meter.origin));
        Self {
            tallies: origins.map(|origin| (origin, Tally::default())).collect(),
            processor,
            record,
            passes,
            meters,
            turn: 0,
            occupied: Vec::new(),
            enabled_since: Duration::ZERO,
            running_since: Duration::ZERO,
        }
    }

    /// Each part's event and source, and its totals.
    pub(crate) fn tallies(&self, running: bool) -> impl Iterator<Item = ((usize, usize), Tally)> {
        self.tallies.iter().map(move |(&origin, &(mut tally))| {
            let meter = self.meters.iter().find(|meter| meter.origin == origin);
            let is_seated = |pass: &Pass| pass.seats.iter().any(|seat| seat.origin == origin);
            tally.raw = meter.map_or(tally.raw, |meter| meter.scale(tally.raw));
            tally.on_counter =
                running && (meter.is_some() || self.passes.get(self.turn).is_some_and(is_seated));
            (origin, tally)
        })
    }

    /// The least time in which any of its registers can wrap.
    pub(crate) fn wrap_time(&self) -> Duration {
        let seats = self.passes.iter().flat_map(|pass| &pass.seats);
        let counters = seats.map(|seat| Widener::of_events(seat.read.width).wrap_time);
        let meters = self.meters.iter().map(|meter| meter.widener.wrap_time);
        counters.chain(meters).min().unwrap_or(Duration::MAX)
    }

    /// Starts and stops pass `turn` once, to see that its writes arrive. Nothing is tallied.
    pub(crate) fn try_out(&mut self, device: &dyn Device, turn: usize) -> Result<(), Setback> {
        self.turn = turn;
        let tried = self.start_check_and_stop(device);
        self.occupied.clear();
        self.turn = 0;
        tried.inspect_err(|_| {
            let mut snapshot = Snapshot::new(device, self.processor.cpu);
            // The first error is the one to report.
            let _ = self.record.adopt_partial_writes(&self.passes[turn].running, &mut snapshot);
        })
    }

    fn start_check_and_stop(&mut self, device: &dyn Device) -> Result<(), Setback> {
        let began = device.now();
        self.arm(device)?;
        let pass = &self.passes[self.turn];
        let is_guest = self.processor.is_virtual;
        let first = is_guest.then(|| self.read_counts(device, pass)).transpose()?;
        let mut snapshot = Snapshot::new(device, self.processor.cpu);
        snapshot.fetch(pass.owned.addresses())?;
        for seat in &pass.seats {
            if let Some(address) = first_change(seat, &pass.running, &mut snapshot)? {
                let failure = self.not_held(device, address, snapshot.get(address)?);
                let address = (failure.cause() != Cause::NoPmu).then_some(address);
                return Err(Setback { failure, address });
            }
        }
        let others = self.others(pass, &mut snapshot)?;
        // A hypervisor may store the selectors and count nothing. In a rehearsal no time passes.
        if let Some(first) = first.filter(|_| device.now() > began) {
            let counts = first.into_iter().zip(self.read_counts(device, pass)?);
            let mut restless = pass.seats.iter().zip(counts).filter(|(seat, _)| seat.is_restless);
            if restless.clone().next().is_some() && restless.all(|(_, (first, last))| first == last)
            {
                let evidence = format!(
                    "the counters of CPU {} take events and stand still",
                    self.processor.cpu
                );
                return Err(self.processor.no_pmu(evidence).into());
            }
        }
        self.write(device, &pass.program.stop, &others)
    }

    fn not_held(&self, device: &dyn Device, address: RegisterAddress, found: u64) -> Failure {
        let (cpu, pass) = (self.processor.cpu, &self.passes[self.turn]);
        let (mask, wanted) = (pass.owned.of(address), pass.running.of(address));
        let found = found & mask;
        let evidence = format!(
            "register {address} of CPU {cpu} reads {found:#x} after {wanted:#x} was written"
        );
        let saved = self.record.controls.iter().find(|saved| saved.address == address);
        let only_kept_old_bits = saved.is_some_and(|saved| saved.is_partial_write(found, wanted));
        match device.masks_writes() {
            _ if !only_kept_old_bits => Failure::new(Cause::Busy, evidence)
                .with_remedy("someone else is programming the counters; try again when they are done"),
            true => Failure::new(Cause::NotAllowlisted, evidence).with_remedy(
                "widen its write mask on msr-safe's allowlist, as `pmukit plan --to msr-safe` prints it",
            ),
            false if found == 0 => self.processor.no_pmu(evidence),
            false => Failure::new(Cause::NoSuchRegister, evidence)
                .with_remedy("this CPU, or its hypervisor, lacks a field that the event needs"),
        }
    }

    pub(crate) fn start(&mut self, device: &dyn Device) -> Result<(), Failure> {
        self.arm(device).map_err(|setback| setback.failure)?;
        for meter in &mut self.meters {
            let time = device.now();
            meter.restart(meter.read(device, &self.processor)?, time);
        }
        self.running_since = device.now();
        self.enabled_since = self.running_since;
        Ok(())
    }

    /// Puts the pass whose turn it is on the counters. What others took meanwhile is left to them,
    /// and the next look finds those events disturbed.
    fn arm(&mut self, device: &dyn Device) -> Result<(), Setback> {
        let Some(pass) = self.passes.get(self.turn) else { return Ok(()) };
        let mut snapshot = Snapshot::new(device, self.processor.cpu);
        let others = self.others(pass, &mut snapshot)?;
        let start = &pass.program.start;
        let loaded = start.iter().rposition(|write| write.role == RegisterRole::Count);
        let (load, enable) = start.split_at(loaded.map_or(0, |last| last + 1));
        self.write(device, load, &others)?;
        // Reading the counters spares trusting that they took their zeros.
        let time = device.now();
        let counts = self.read_counts(device, pass)?;
        self.write(device, enable, &others)?;
        let occupy = |(seat, count): (&Seat, u64)| {
            let mut widener = Widener::of_events(seat.read.width);
            widener.restart(count, time);
            let is_taken = others.bits.of(seat.read.register.address()) != 0;
            Occupied { widener, was_changed: is_taken }
        };
        self.occupied = pass.seats.iter().zip(counts).map(occupy).collect();
        Ok(())
    }

    fn others(&self, pass: &Pass, snapshot: &mut Snapshot<'_>) -> Result<Others, Failure> {
        Others::among(pass.exposed, &self.processor, snapshot, Some(&self.record))
    }

    fn write(
        &self,
        device: &dyn Device,
        writes: &[RegisterWrite],
        others: &Others,
    ) -> Result<(), Setback> {
        writes.iter().try_for_each(|write| {
            let address = write.register.address();
            let is_command = write.role == RegisterRole::Command;
            let value = write.value & !if is_command { others.counters.bits() } else { 0 };
            let mask = write.owned & !others.bits.of(address);
            write_bits(device, self.processor.cpu, address, mask, value)
                .map_err(|failure| Setback { failure, address: Some(address) })
        })
    }

    fn read_counts(&self, device: &dyn Device, pass: &Pass) -> Result<Vec<u64>, Failure> {
        let reads = pass.seats.iter().map(|seat| seat.read);
        let indices: Option<Vec<_>> = reads.clone().map(|read| read.rdpmc).collect();
        match indices.and_then(|indices| device.rdpmc(self.processor.cpu, &indices)) {
            Some(counts) => Ok(counts),
            None => {
                let addresses: Vec<_> = reads.map(|read| read.register.address()).collect();
                device.read_many(self.processor.cpu, &addresses)
            }
        }
    }

    /// Brings the tallies up to date. After an error they are as they were.
    pub(crate) fn poll(&mut self, device: &dyn Device) -> Result<(), Failure> {
        self.collect(device, None)
    }

    /// `stopped_at` is when the counters were stopped, if they were.
    fn collect(
        &mut self,
        device: &dyn Device,
        stopped_at: Option<Duration>,
    ) -> Result<(), Failure> {
        let began = device.now();
        let pass = self.passes.get(self.turn).filter(|_| !self.occupied.is_empty());
        let counts = pass.map_or(Ok(Vec::new()), |pass| self.read_counts(device, pass))?;
        let meter_values = self.meters.iter().map(|meter| meter.read(device, &self.processor));
        let meter_values: Vec<_> = meter_values.collect::<Result<_, _>>()?;
        let time = began..device.now();

        // The selectors are checked after the counts are read, so that they vouch for those.
        let mut changes = Vec::new();
        if let Some(pass) = pass {
            let mut snapshot = Snapshot::new(device, self.processor.cpu);
            snapshot.fetch(pass.owned.addresses())?;
            let expected = if stopped_at.is_some() { &pass.stopped } else { &pass.running };
            for seat in &pass.seats {
                let mut is_changed = first_change(seat, expected, &mut snapshot)?.is_some();
                // Stopping spares the bits that others count with, so those prove nothing.
                if is_changed && stopped_at.is_some() {
                    let others = self.others(pass, &mut snapshot)?;
                    let compared = |(at, mask): (_, u64)| (at, mask & !others.bits.of(at));
                    let ours =
                        Seat { watched: seat.watched.iter().map(compared).collect(), ..*seat };
                    is_changed = others.bits.of(seat.read.register.address()) != 0
                        || first_change(&ours, expected, &mut snapshot)?.is_some();
                }
                changes.push(is_changed);
            }
        }

        let now = stopped_at.unwrap_or(began);
        let (enabled_ns, running_ns) =
            (nanoseconds(self.enabled_since, now), nanoseconds(self.running_since, now));
        (self.enabled_since, self.running_since) = (now, now);
        self.tallies.values_mut().for_each(|tally| tally.enabled_ns += enabled_ns);
        let seats = pass.into_iter().flat_map(|pass| &pass.seats).zip(&mut self.occupied);
        for ((seat, occupied), (count, changed)) in seats.zip(counts.into_iter().zip(changes)) {
            let spoilt = std::mem::replace(&mut occupied.was_changed, changed) || changed;
            let gain = occupied.widener.advance(count, &time).filter(|_| !spoilt);
            credit(self.tallies.or_default(seat.origin), gain, running_ns);
        }
        for (meter, value) in self.meters.iter_mut().zip(meter_values) {
            let gain = meter.advance(value, &time, enabled_ns);
            credit(self.tallies.or_default(meter.origin), gain, enabled_ns);
        }
        Ok(())
    }

    /// Stops the counters and tallies them. After an error every count of this CPU is disturbed.
    pub(crate) fn stop(&mut self, device: &dyn Device) -> Result<(), Failure> {
        let stopped = self.disarm(device).and_then(|time| self.collect(device, Some(time)));
        self.occupied.clear();
        stopped.inspect_err(|_| self.abandon(device))
    }

    /// Returns the time at which counting ended.
    fn disarm(&mut self, device: &dyn Device) -> Result<Duration, Failure> {
        let Some(pass) = self.passes.get(self.turn) else { return Ok(device.now()) };
        let mut snapshot = Snapshot::new(device, self.processor.cpu);
        snapshot.fetch(pass.owned.addresses())?;
        let others = self.others(pass, &mut snapshot)?;
        for (seat, occupied) in pass.seats.iter().zip(&mut self.occupied) {
            occupied.was_changed |= first_change(seat, &pass.running, &mut snapshot)?.is_some();
        }
        let time = device.now();
        self.write(device, &pass.program.stop, &others).map_err(|setback| setback.failure)?;
        Ok(time)
    }

    /// Gives the counters to the next pass, after [`CpuCounting::stop`]. The gap counts as time
    /// without a counter.
    pub(crate) fn take_turn(&mut self, device: &dyn Device) -> Result<(), Failure> {
        self.turn = (self.turn + 1) % self.passes.len().max(1);
        self.arm(device).map_err(|setback| setback.failure)?;
        self.running_since = device.now();
        Ok(())
    }

    /// Stops whatever may be running after an error, as far as the device still allows.
    pub(crate) fn halt(&mut self, device: &dyn Device) {
        self.occupied.clear();
        // The first error is the one to report, and closing restores the registers in any case.
        let _ = self.disarm(device);
    }

    /// Halts, and spoils every count, since some of what was counted is lost.
    pub(crate) fn abandon(&mut self, device: &dyn Device) {
        self.halt(device);
        self.tallies.values_mut().for_each(|tally| credit(tally, None, 0));
    }
}
