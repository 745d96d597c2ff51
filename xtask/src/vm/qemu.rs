//! Boots a guest in QEMU, by software emulation.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use xshell::Shell;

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
    /// Boots the current folder's `initrd`. Shows the console as it comes, and returns it.
    pub(super) fn boot(self, sh: &Shell, tools: &Tools, boot: &Boot) -> Result<String> {
        let mut qemu: Command = tools
            .command(sh, self.program, boot.timeout)
            .env("QEMU_MODULE_DIR", tools.path("lib/x86_64-linux-gnu/qemu"))
            .args(["-L".into(), tools.path("share/qemu"), "-L".into(), tools.path("share/seabios")])
            .args(self.options)
            .args(["-accel", "tcg", "-cpu", boot.cpu, "-m", "1024", "-no-reboot", "-nodefaults"])
            .args(["-nic", "none", "-display", "none", "-serial", "stdio", "-initrd", "initrd"])
            .args(["-kernel".into(), boot.system.join("kernel")])
            .args(["-append", &format!("console={} {KERNEL_ARGUMENTS}", self.console)])
            .into();
        let log = sh.current_dir().join("qemu.log");
        qemu.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(std::fs::File::create(&log)?);
        let mut child = qemu.spawn().context("cannot start QEMU")?;

        let mut console = String::new();
        for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned() + "\n";
            print!("{line}");
            console += &line;
        }
        // On a good run it holds only warnings about CPU features that are not emulated.
        if !child.wait()?.success() {
            eprint!("{}", sh.read_file(log)?);
        }
        Ok(console)
    }
}
