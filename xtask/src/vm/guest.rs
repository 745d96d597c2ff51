//! The emulated machines, and which tests each one runs.

use super::qemu::Qemu;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Guest {
    /// perf_event from end to end, with exact instruction counts
    Arm64,
    /// The kernel's MMCR values and constraints for POWER8, 9 and 10
    Ppc64,
    /// The msr driver's files and errors
    X86,
    /// Pentium 4 and Core 2 counter registers that keep what is written
    Bochs,
}

pub(super) struct Machine {
    pub(super) name: &'static str,
    pub(super) architecture: &'static Architecture,
    pub(super) emulator: Emulator,
    pub(super) cpus: &'static [&'static str],
    pub(super) tests: &'static [&'static str],
    pub(super) has_command_line: bool,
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
                architecture: &ARM64,
                // Counts are exact only with -icount and a single CPU.
                emulator: Emulator::Qemu(Qemu {
                    program: "qemu-system-aarch64",
                    options: &["-M", "virt", "-icount", "shift=0"],
                    console: "ttyAMA0",
                }),
                cpus: &["neoverse-n1"],
                tests: &["guest", "counting", "contract", "sampling", "gate", "limits"],
                has_command_line: true,
            },
            Self::Ppc64 => &Machine {
                name: "ppc64",
                architecture: &PPC64,
                // x-vof skips the slow SLOF firmware.
                emulator: Emulator::Qemu(Qemu {
                    program: "qemu-system-ppc64",
                    options: &["-M", "pseries,x-vof=on", "-icount", "shift=0"],
                    console: "hvc0",
                }),
                cpus: &["power8", "power9", "power10"],
                tests: &["guest", "power_kernel"],
                has_command_line: false,
            },
            Self::X86 => &Machine {
                name: "x86",
                architecture: &AMD64,
                emulator: Emulator::Qemu(Qemu {
                    program: "qemu-system-x86_64",
                    options: &["-M", "pc", "-smp", "2"],
                    console: "ttyS0",
                }),
                // The Opteron claims counters, and QEMU swallows what is written to them.
                cpus: &["Skylake-Server", "Opteron_G1"],
                tests: &["guest", "msr_driver", "settings"],
                has_command_line: true,
            },
            Self::Bochs => &Machine {
                name: "bochs",
                architecture: &AMD64,
                emulator: Emulator::Bochs,
                cpus: &["p4_prescott_celeron_336", "core2_penryn_t9600"],
                tests: &["guest", "msr_bochs"],
                has_command_line: true,
            },
        }
    }
}

impl Emulator {
    /// The Debian packages that hold it, the chief one first.
    pub(super) fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Qemu(_) => &["qemu-system-x86", "qemu-system-arm", "qemu-system-ppc", "seabios"],
            Self::Bochs => &[
                "bochs",
                "bochs-term",
                "bochsbios",
                "vgabios",
                "xorriso",
                "isolinux",
                "syslinux-common",
            ],
        }
    }
}
