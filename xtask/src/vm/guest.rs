//! The emulated machines, and which tests each one runs.

use super::qemu::Qemu;
use super::x86_machines;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Guest {
    /// perf_event from end to end, with exact instruction counts
    Arm64,
    /// The kernel's MMCR values and constraints for POWER8, 9 and 10
    Ppc64,
    /// The msr driver's files and errors
    X86,
    /// Intel's and AMD's PMUs, with exact counts, beside Linux's perf
    Bochs,
}

pub(super) struct Machine {
    pub(super) name: &'static str,
    pub(super) system: System,
    pub(super) emulator: Emulator,
    pub(super) tests: &'static [&'static str],
    pub(super) has_command_line: bool,
}

/// What a guest takes from Debian.
pub(super) struct System {
    pub(super) architecture: &'static Architecture,
    /// They are put in the guest's `/`, for tests to load.
    pub(super) modules: &'static [&'static str],
    /// Linux's perf, and with it a newer kernel, both from the backports.
    pub(super) has_perf: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Emulator {
    Qemu(Qemu),
    Bochs,
}

pub(super) struct Architecture {
    pub(super) debian: &'static str,
    pub(super) kernel_package: &'static str,
    /// The prefix of the C compiler's name.
    pub(super) gnu: &'static str,
    /// `None` for the host's own, whose ordinary build is used.
    pub(super) rust_target: Option<&'static str>,
    pub(super) loader: &'static str,
}

const ARM64: Architecture = Architecture {
    debian: "arm64",
    kernel_package: "linux-image-arm64",
    gnu: "aarch64-linux-gnu",
    rust_target: Some("aarch64-unknown-linux-gnu"),
    loader: "ld-linux-aarch64.so.1",
};

const PPC64: Architecture = Architecture {
    debian: "ppc64el",
    kernel_package: "linux-image-powerpc64le",
    gnu: "powerpc64le-linux-gnu",
    rust_target: Some("powerpc64le-unknown-linux-gnu"),
    loader: "ld64.so.2",
};

const AMD64: Architecture = Architecture {
    debian: "amd64",
    // Its LZ4 compression unpacks far faster under emulation than the usual kernel's XZ.
    kernel_package: "linux-image-cloud-amd64",
    gnu: "x86_64-linux-gnu",
    rust_target: None,
    loader: "ld-linux-x86-64.so.2",
};

impl Guest {
    pub(super) fn machine(self) -> &'static Machine {
        match self {
            Self::Arm64 => &Machine {
                name: "arm64",
                system: System { architecture: &ARM64, modules: &[], has_perf: false },
                // Counts are exact only with -icount and a single CPU.
                emulator: Emulator::Qemu(Qemu {
                    program: "qemu-system-aarch64",
                    options: &["-M", "virt", "-icount", "shift=0"],
                    console: "ttyAMA0",
                    cpus: &["neoverse-n1"],
                }),
                tests: &["guest", "counting", "contract", "sampling", "gate", "limits", "manual"],
                has_command_line: true,
            },
            Self::Ppc64 => &Machine {
                name: "ppc64",
                system: System { architecture: &PPC64, modules: &[], has_perf: false },
                // x-vof skips the slow SLOF firmware.
                emulator: Emulator::Qemu(Qemu {
                    program: "qemu-system-ppc64",
                    options: &["-M", "pseries,x-vof=on", "-icount", "shift=0"],
                    console: "hvc0",
                    cpus: &["power8", "power9", "power10"],
                }),
                tests: &["guest", "power_kernel"],
                has_command_line: false,
            },
            Self::X86 => &Machine {
                name: "x86",
                system: System { architecture: &AMD64, modules: &["msr"], has_perf: false },
                emulator: Emulator::Qemu(Qemu {
                    program: "qemu-system-x86_64",
                    options: &["-M", "pc", "-smp", "2"],
                    console: "ttyS0",
                    // The Opteron claims counters, and QEMU swallows what is written to them.
                    cpus: &["Skylake-Server", "Opteron_G1"],
                }),
                tests: &["guest", "msr_driver", "settings"],
                has_command_line: true,
            },
            Self::Bochs => &Machine {
                name: "bochs",
                system: System {
                    architecture: &AMD64,
                    modules: &["msr", "rapl", "intel-uncore"],
                    has_perf: true,
                },
                emulator: Emulator::Bochs,
                tests: &["guest", "x86_pmu", "msr_lab", "perf_lines"],
                has_command_line: true,
            },
        }
    }
}

impl Emulator {
    pub(super) fn cpus(self) -> Vec<&'static str> {
        match self {
            Self::Qemu(qemu) => qemu.cpus.to_vec(),
            Self::Bochs => x86_machines::names(),
        }
    }
}
