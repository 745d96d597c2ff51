//! Our verdicts and MMCRs against Linux's, on the POWER8, 9 and 10 of `cargo xtask vm ppc64`.
//!
//! The kernel is asked through the bare system call, so that none of our code stands between it and
//! the comparison.

#![cfg(all(target_os = "linux", target_arch = "powerpc64"))]
#![expect(unsafe_code, reason = "a system call and two register reads")]

use std::arch::asm;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use pmukit::plan::PlanOptions;
use pmukit::{Encoder, Target};
use pmukit_core::{Family, Privilege, Program, Register, ResolvedEvent, Source, SourceKind};
use pmukit_power::{MMCR0, MMCR1, MMCR2, MMCRA};
use pmukit_system_tests::{in_guest, skip};

const SETS: usize = 3000;

/// Codes that have equivalents, are marked, or use a shared field, which a uniform draw from the
/// table would seldom bring together.
const AWKWARD: &[u64] = &[
    0x1e,
    0x2,
    0x200f4,
    0x600f4,
    0x400fa,
    0x500fa,
    0x3e054,
    0x400f0,
    0x200f2,
    0x300f2,
    0x20036,
    0x40036,
    0x10134,
    0x301e2,
    0x10138,
    0x40138,
    0x18082,
    0x3e05e,
    0x1d14e,
    0x401e8,
    0x1e054,
    0x4000a,
    0x2013c,
    0x3012e,
    0x16880,
    0x26880,
    0x46880,
    0x6880,
    0x46882,
    0x30156,
    0x4f152,
    0x34_3404_01e0,
    0x34_3401_01e0,
    0x35_3402_01e0,
];

#[derive(Clone, Copy, Debug)]
struct RawEvent {
    config: u64,
    config1: u64,
    privilege: Privilege,
}

/// Marsaglia's xorshift.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn event_set(&mut self, listed: &[u64], family: Family) -> Vec<RawEvent> {
        let awkward_share = self.pick(&[0, 5, 10]);
        let event = |_| {
            let pool = if self.below(10) < awkward_share { AWKWARD } else { listed };
            let mut config = self.pick(pool);
            if self.below(8) == 0 {
                config ^= 1 << self.below(60);
            }
            let has_threshold = family == Family::Power10 && config >> 29 & 7 != 0;
            let config1 = if has_threshold { self.pick(&[0, 200, 1000, 1001, 262_000]) } else { 0 };
            RawEvent {
                config,
                config1,
                privilege: Privilege::from_bits_truncate(1 + self.below(7) as u8),
            }
        };
        let mut events: Vec<RawEvent> = (0..6).map(event).collect();
        events.truncate(1 + self.below(6));
        // Linux judges a group as each event joins it, so POWER9's L2 and L3 events need the one on
        // PMC4 first. Once it has had to try an equivalent code, it forgets to look for that one.
        events.sort_by_key(|event| {
            (!matches!(event.config >> 12 & 0xf, 6..=9), event.config >> 16 & 0xf != 4)
        });
        events
    }
}

/// Our program for counting `events` in one pass, if we say that there is one.
fn ours(target: &Target, events: &[RawEvent]) -> Option<Program> {
    let Encoder::Power(pmu) = &target.cores()[0].encoder else {
        panic!("{} is no POWER", target.name())
    };
    let resolved = events.iter().map(|event| {
        let mut source = Source::new("cpu".into(), SourceKind::Core(0));
        source.request = Some(pmu.request_from_perf(event.config, event.config1).ok()?);
        let mut resolved = ResolvedEvent::new(format!("r{:x}", event.config), vec![source]);
        resolved.set_privilege(event.privilege);
        Some(resolved)
    });
    let mut options = PlanOptions::default();
    (options.single_pass, options.per_task) = (true, true);
    let plan = target.plan(&resolved.collect::<Option<Vec<_>>>()?, &options).ok()?;
    Some(plan.passes()[0].program().unwrap())
}

fn final_value(program: &Program, register: Register) -> u64 {
    program.start.iter().rfind(|write| write.register == register).unwrap().value
}

/// The events as one counting group of this thread, if the kernel accepts them.
fn open_group(events: &[RawEvent]) -> Option<Vec<OwnedFd>> {
    const RAW: u64 = 4;
    const ENABLE: libc::c_ulong = 0x2000_2400;
    let mut group: Vec<OwnedFd> = Vec::new();
    for event in events {
        // perf_event_attr's first version, as little-endian words.
        let mut attr = [0u64; 8];
        let excluded = u64::from((!event.privilege).bits());
        (attr[0], attr[1], attr[7]) = (64 << 32 | RAW, event.config, event.config1);
        attr[5] = excluded << 4 | u64::from(group.is_empty());
        let leader = group.first().map_or(-1, AsRawFd::as_raw_fd);
        // SAFETY: `attr` is as long as its size field says, and outlives the call.
        let fd =
            unsafe { libc::syscall(libc::SYS_perf_event_open, attr.as_ptr(), 0, -1, leader, 0) };
        if fd < 0 {
            assert_eq!(io::Error::last_os_error().raw_os_error(), Some(libc::EINVAL));
            return None;
        }
        // SAFETY: the call has just returned this descriptor, and nothing else owns it.
        group.push(unsafe { OwnedFd::from_raw_fd(fd as i32) });
    }
    // SAFETY: the descriptor is open, and this request takes no pointer.
    assert_eq!(unsafe { libc::ioctl(group[0].as_raw_fd(), ENABLE, 0) }, 0);
    Some(group)
}

fn live_mmcr1_and_mmcra() -> (u64, u64) {
    let (mmcr1, mmcra);
    // SAFETY: 782 and 770 are the copies that user code may read, and reading changes nothing.
    unsafe {
        asm!("mfspr {}, 782", "mfspr {}, 770", out(reg) mmcr1, out(reg) mmcra, options(nostack))
    };
    (mmcr1, mmcra)
}

/// User code sees these two only in part, but the kernel logs them whole on request.
fn logged_mmcr0_and_mmcr2() -> (u64, u64) {
    let mut log =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg").unwrap();
    log.seek(SeekFrom::End(0)).unwrap();
    fs::write("/proc/sysrq-trigger", "p").unwrap();
    let (mut text, mut record) = (String::new(), [0; 8192]);
    while let Ok(length) = log.read(&mut record) {
        text += &String::from_utf8_lossy(&record[..length]);
    }
    let after = |label| {
        let digits = text.split_whitespace().skip_while(|word| !word.ends_with(label)).nth(1);
        u64::from_str_radix(digits.unwrap_or_else(|| panic!("no {label} in {text}")), 16).unwrap()
    };
    (after("MMCR0:"), after("MMCR2:"))
}

#[test]
fn verdicts_and_registers_equal_the_kernels() {
    /// The log is slow, and prints a line on the console each time.
    const LOGGED_SETS: usize = 12;
    /// PMXE and FCECE, which Linux always sets, and we only for a period.
    const INTERRUPTS: u64 = 0x0600_0000;
    if !in_guest() {
        skip!("needs a guest: run `cargo xtask vm ppc64`");
    }
    let target = Target::host();
    let core = &target.cores()[0];
    let listed: Vec<u64> =
        core.table.iter().map(|(_, event)| event.selection.routes[0].code).collect();
    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    let (mut accepted, mut differences) = (0, Vec::new());
    for _ in 0..SETS {
        let events = random.event_set(&listed, core.pmu.family);
        let (program, group) = (ours(&target, &events), open_group(&events));
        let mut compare = |what, ours: u64, kernels: u64| {
            if ours != kernels {
                differences
                    .push(format!("{what}: ours {ours:#x}, Linux's {kernels:#x}, for {events:x?}"));
            }
        };
        compare("fits", program.is_some().into(), group.is_some().into());
        let Some(program) = program.filter(|_| group.is_some()) else { continue };
        let (mmcr1, mmcra) = live_mmcr1_and_mmcra();
        compare("MMCR1", final_value(&program, MMCR1), mmcr1);
        compare("MMCRA", final_value(&program, MMCRA), mmcra);
        if accepted < LOGGED_SETS {
            let (mmcr0, mmcr2) = logged_mmcr0_and_mmcr2();
            compare("MMCR0", final_value(&program, MMCR0) | INTERRUPTS, mmcr0);
            compare("MMCR2", final_value(&program, MMCR2), mmcr2);
        }
        accepted += 1;
    }
    println!(
        "{}: {SETS} sets, {accepted} accepted, {} differences",
        target.name(),
        differences.len()
    );
    assert!(differences.is_empty(), "{}", differences[..differences.len().min(8)].join("\n"));
    assert!(accepted >= 500 && SETS - accepted >= 500, "the sets must try both verdicts");
}

/// The emulator counts whole blocks of code and the kernel too, so this is not exact.
#[test]
fn the_known_loop_has_two_instructions_a_turn() {
    if !in_guest() {
        skip!("needs a guest: run `cargo xtask vm ppc64`");
    }
    let mut counters = pmukit::Counters::this_thread("instructions").unwrap();
    let turns = 50_000_000.try_into().unwrap();
    let ((), readings) = counters.measure(|| pmukit::verify::spin(turns)).unwrap();
    println!("{readings}");
    assert!(readings.get(0).unwrap().value().unwrap().abs_diff(100_000_000) < 5_000_000);
}
