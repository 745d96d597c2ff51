//! Builds Bochs around the PMU model in `xtask/bochs`, and boots a guest in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::console;
use super::debian::{self, Tools};
use super::image::{Boot, KERNEL_ARGUMENTS};
use super::x86_machines::{self, X86Machine};
use crate::cache;

/// The first Debian with Bochs 3.0.
const SUITE: &str = "trixie";

const CONFIGURE: &str = "--with-nogui --enable-x86-64 --enable-smp --enable-avx --enable-evex \
    --enable-cpu-level=6 --enable-pci --enable-cdrom --enable-long-phy-address --disable-docbook \
    --disable-readline --enable-repeat-speedups=no --enable-instrumentation=instrument/pmu";

pub(super) struct Bochs {
    program: PathBuf,
    firmware: PathBuf,
    cd_tools: Tools,
}

impl Bochs {
    pub(super) fn get(sh: &Shell) -> Result<Self> {
        let model = crate::workspace_root().join("xtask/bochs");
        let files = sh.read_dir(&model)?;
        let tree = built_tree(sh, &model.join("instrument.h"), &files)?;
        let built = cache::entry(sh, &format!("bochs-pmu-{}", digest(sh, &files)?), |folder| {
            let copy = folder.join("source");
            cmd!(sh, "cp --archive {tree}/source {copy}").quiet().run()?;
            make(sh, &copy, &files)?;
            cmd!(sh, "strip -o {folder}/bochs {copy}/bochs").quiet().run()?;
            Ok(sh.remove_path(copy)?)
        })?;
        let cd_tools = debian::host_tools(sh, &["xorriso", "isolinux", "syslinux-common"])?;
        Ok(Self { program: built.join("bochs"), firmware: tree.join("usr/share"), cd_tools })
    }

    /// Boots the current folder's `initrd`.
    pub(super) fn boot(&self, sh: &Shell, boot: &Boot) -> Result<String> {
        let machine = x86_machines::named(boot.cpu)?;
        self.write_cd(sh, boot)?;
        sh.write_file("bochsrc", self.configuration(machine))?;
        let (program, seconds) = (&self.program, boot.timeout.to_string());
        let cpus = machine.cpus.iter().enumerate();
        let bochs =
            cmd!(sh, "timeout --foreground --signal=KILL {seconds} {program} -q -f bochsrc")
                .envs(cpus.map(|(index, words)| (format!("PMU_CPU_{index}"), words.join(" "))));
        console::follow(sh, bochs)
    }

    fn write_cd(&self, sh: &Shell, boot: &Boot) -> Result<()> {
        let tools = &self.cd_tools;
        sh.create_dir("cd")?;
        sh.hard_link("initrd", "cd/initrd")?;
        sh.copy_file(boot.system.join("kernel"), "cd")?;
        sh.copy_file(tools.path("lib/ISOLINUX/isolinux.bin"), "cd")?;
        sh.copy_file(tools.path("lib/syslinux/modules/bios/ldlinux.c32"), "cd")?;
        // The kernel panics without mce=off. Its NMI watchdog stays on, as users have it.
        // What is blacklisted takes a third of the boot, or complains.
        let menu = format!(
            "default linux\nlabel linux\n kernel kernel\n append console=ttyS0,115200 \
             initrd=initrd {KERNEL_ARGUMENTS} nokaslr idle=halt \
             mitigations=off cryptomgr.notests mce=off oops=panic reboot=t tsc=reliable \
             initcall_blacklist=jent_mod_init,mcheck_init_device\n"
        );
        sh.write_file("cd/isolinux.cfg", menu)?;
        tools
            .command(sh, "xorriso", boot.timeout)
            .args(["-as", "mkisofs", "-quiet", "-o", "cd.iso"])
            .args(["-b", "isolinux.bin", "-c", "boot.cat", "-no-emul-boot", "-boot-load-size", "4"])
            .args(["-boot-info-table", "cd"])
            .ignore_stderr()
            .run()?;
        Ok(())
    }

    fn configuration(&self, machine: &X86Machine) -> String {
        let (base, count) = (machine.base, machine.cpus.len());
        let bios = self.firmware.join("bochs/BIOS-bochs-latest");
        let vga_bios = self.firmware.join("vgabios/vgabios.bin");
        format!(
            r#"megs: 512
cpu: model={base}, count=1:{count}:1, ips=100000000, ignore_bad_msrs=0, reset_on_triple_fault=0
romimage: file={bios:?}, options=fastboot
vgaromimage: file={vga_bios:?}
ata0-master: type=cdrom, path=cd.iso, status=inserted
boot: cdrom
display_library: nogui
com1: enabled=1, mode=file, dev=/dev/stdout
clock: sync=none
speaker: enabled=0
log: /dev/null
panic: action=fatal
"#
        )
    }
}

/// The firmware and the compiled source, which is good for any model with the same `hooks`.
fn built_tree(sh: &Shell, hooks: &Path, model: &[PathBuf]) -> Result<PathBuf> {
    cache::entry(sh, &format!("bochs-{}", digest(sh, &[hooks.to_owned()])?), |folder| {
        let apt = debian::Apt::of_suite(sh, SUITE)?;
        apt.unpack(&["bochsbios", "vgabios"], folder)?;
        let source = sh.create_dir(folder.join("source"))?;
        apt.unpack_source("bochs", &source)?;
        let _inside = sh.push_dir(&source);
        sh.copy_file("instrument/stubs/Makefile.in", sh.create_dir("instrument/pmu")?)?;
        let configure = cmd!(sh, "./configure --quiet").args(CONFIGURE.split(' '));
        configure.env("CXXFLAGS", "-O2").quiet().output()?;
        make(sh, &source, model)
    })
}

fn make(sh: &Shell, source: &Path, model: &[PathBuf]) -> Result<()> {
    cmd!(sh, "cp {model...} {source}/instrument/pmu").quiet().run()?;
    let jobs = std::thread::available_parallelism()?.to_string();
    let make = cmd!(sh, "make --silent --jobs {jobs} --directory {source} bochs");
    let output = make.ignore_status().quiet().output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Names a cache entry after the files that it is built from.
fn digest(sh: &Shell, files: &[PathBuf]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    CONFIGURE.hash(&mut hasher);
    for file in files {
        sh.read_binary_file(file)?.hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}
