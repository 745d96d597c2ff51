//! Boots a guest in Bochs, which stores the model-specific registers that we declare to it.

use anyhow::Result;
use xshell::Shell;

use super::debian::Tools;
use super::image::{Boot, KERNEL_ARGUMENTS};
use super::verdict::EXIT_MARK;

/// Boots the current folder's `initrd` from a CD image. Shows the console afterwards, and returns it.
pub(super) fn boot(sh: &Shell, tools: &Tools, boot: &Boot) -> Result<String> {
    write_cd(sh, tools, boot)?;
    sh.write_file("msrs.def", register_definitions())?;
    sh.write_file("bochsrc", configuration(tools, boot.cpu))?;
    // Debian's build starts in its debugger.
    sh.write_file("debugger", "continue\n")?;
    sh.write_file("console", "")?;
    let output = tools
        .command(sh, "bochs-bin", boot.timeout)
        .args(["-q", "-f", "bochsrc", "-rc", "debugger"])
        .env("LTDL_LIBRARY_PATH", tools.path("lib/x86_64-linux-gnu/bochs/plugins"))
        .env("TERM", "vt100")
        // It exits with 1 even after a clean power-off.
        .ignore_status()
        .output()?;

    let console = String::from_utf8_lossy(&sh.read_binary_file("console")?).replace('\r', "");
    print!("{console}");
    if !console.contains(EXIT_MARK) {
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(console)
}

fn write_cd(sh: &Shell, tools: &Tools, boot: &Boot) -> Result<()> {
    sh.create_dir("cd")?;
    sh.hard_link("initrd", "cd/initrd")?;
    sh.copy_file(boot.system.join("kernel"), "cd")?;
    sh.copy_file(tools.path("lib/ISOLINUX/isolinux.bin"), "cd")?;
    sh.copy_file(tools.path("lib/syslinux/modules/bios/ldlinux.c32"), "cd")?;
    // The kernel panics without mce=off, and its watchdog would take a counter.
    let menu = format!(
        "default linux\nlabel linux\n kernel kernel\n append initrd=initrd console=ttyS0,115200 \
         {KERNEL_ARGUMENTS} mitigations=off cryptomgr.notests nmi_watchdog=0 mce=off oops=panic \
         reboot=t\n"
    );
    sh.write_file("cd/isolinux.cfg", menu)?;
    tools
        .command(sh, "xorriso", boot.timeout)
        .args(["-report_about", "SORRY", "-as", "mkisofs", "-quiet", "-o", "cd.iso"])
        .args(["-b", "isolinux.bin", "-c", "boot.cat", "-no-emul-boot", "-boot-load-size", "4"])
        .args(["-boot-info-table", "cd"])
        .run()?;
    Ok(())
}

/// The counter registers of the Pentium 4 and the Core 2. Any other faults, as does a reserved bit.
fn register_definitions() -> String {
    let plain = [0xc1..=0xc2, 0x300..=0x311, 0x360..=0x371, 0x38d..=0x390, 0x3a0..=0x3f2];
    let event_selects = [0x186, 0x187].map(|address| (address, 0, 0xffff_ffff_0020_0000));
    // IA32_MISC_ENABLE says that performance monitoring is available.
    let misc_enable = (0x1a0, 1 << 7, 0);
    let halves = |value: u64| format!("{:08x} {:08x}", value >> 32, value as u32);
    (plain.into_iter().flatten().map(|address| (address, 0, 0)))
        .chain(event_selects)
        .chain([misc_enable])
        .map(|(address, reset, reserved)| {
            format!("{address:#05x} 0 {} {} {}\n", halves(reset), halves(reserved), halves(0))
        })
        .collect()
}

fn configuration(tools: &Tools, cpu: &str) -> String {
    let bios = tools.path("share/bochs/BIOS-bochs-latest");
    let vga_bios = tools.path("share/vgabios/vgabios.bin");
    format!(
        r#"megs: 256
cpu: model={cpu}, ips=50000000, ignore_bad_msrs=0, reset_on_triple_fault=0, msrs="msrs.def"
romimage: file={bios:?}, options=fastboot
vgaromimage: file={vga_bios:?}
ata0-master: type=cdrom, path=cd.iso, status=inserted
boot: cdrom
display_library: term
com1: enabled=1, mode=file, dev=console
clock: sync=none
speaker: enabled=0
sound: driver=dummy
log: bochs.log
panic: action=fatal
"#
    )
}
