//! Boots a guest in QEMU, by software emulation.

use anyhow::Result;
use xshell::Shell;

use super::console;
use super::debian::Tools;
use super::image::{Boot, KERNEL_ARGUMENTS};

/// The Debian packages that hold it, the chief one first.
pub(super) const PACKAGES: &[&str] =
    &["qemu-system-x86", "qemu-system-arm", "qemu-system-ppc", "seabios"];

#[derive(Clone, Copy)]
pub(super) struct Qemu {
    pub(super) program: &'static str,
    pub(super) options: &'static [&'static str],
    pub(super) console: &'static str,
    pub(super) cpus: &'static [&'static str],
}

impl Qemu {
    /// Boots the current folder's `initrd`.
    pub(super) fn boot(self, sh: &Shell, tools: &Tools, boot: &Boot) -> Result<String> {
        let qemu = tools
            .command(sh, self.program, boot.timeout)
            .env("QEMU_MODULE_DIR", tools.path("lib/x86_64-linux-gnu/qemu"))
            .args(["-L".into(), tools.path("share/qemu"), "-L".into(), tools.path("share/seabios")])
            .args(self.options)
            .args(["-accel", "tcg", "-cpu", boot.cpu, "-m", "1024", "-no-reboot", "-nodefaults"])
            .args(["-nic", "none", "-display", "none", "-serial", "stdio", "-initrd", "initrd"])
            .args(["-kernel".into(), boot.system.join("kernel")])
            .args(["-append", &format!("console={} {KERNEL_ARGUMENTS}", self.console)]);
        console::follow(sh, qemu)
    }
}
