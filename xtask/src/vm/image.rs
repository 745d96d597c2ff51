//! The initial RAM disk: busybox, our programs, and an `/init` that runs one job and powers off.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::build::Programs;
use super::guest::{Emulator, Machine};
use super::verdict::EXIT_MARK;

/// `pmu_rig=1` tells the tests that they may write registers and change the system's settings.
pub(super) const KERNEL_ARGUMENTS: &str = "quiet panic=-1 pmu_rig=1";

/// One start of a machine.
pub(super) struct Boot<'a> {
    pub(super) machine: &'a Machine,
    pub(super) cpu: &'a str,
    /// The folder with the `kernel`, and with busybox and the modules in `root`.
    pub(super) system: &'a Path,
    pub(super) timeout: u32,
}

/// What a guest does between boot and power-off.
pub(super) enum Job<'a> {
    Tests { files: &'a [&'a str], args: &'a [String] },
    Shell { command: &'a str, with: &'a [PathBuf] },
}

impl Job<'_> {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Tests { files, .. } => files.join(", "),
            Self::Shell { .. } => "shell".into(),
        }
    }
}

/// Writes `initrd` in the current folder.
pub(super) fn write(sh: &Shell, boot: &Boot, programs: &Programs, job: &Job) -> Result<()> {
    let (system, programs_root) = (boot.system, &programs.root);
    cmd!(sh, "cp -r {system}/root {programs_root} .").quiet().run()?;
    let initrd = sh.current_dir().join("initrd");
    let _inside = sh.push_dir("root");
    for folder in ["dev", "opt/deps", "proc", "run", "sys", "tmp"] {
        sh.create_dir(folder)?;
    }
    let command = match job {
        Job::Shell { command, with } => {
            with.iter().try_for_each(|file| add(sh, file))?;
            format!("sh -c {}", quoted(command))
        }
        Job::Tests { files, args } => {
            for name in *files {
                sh.copy_file(programs.tests.join(name), "opt/deps")?;
            }
            if files.contains(&"msr_lab") {
                // Snippets need an assembler and a linker.
                ["/usr/bin/as", "/usr/bin/ld"]
                    .iter()
                    .try_for_each(|tool| add(sh, tool.as_ref()))?;
            }
            let args: Vec<_> = args.iter().map(|arg| quoted(arg)).collect();
            format!(
                "(for file in {}; do /opt/deps/$file --test-threads=1 --nocapture --color=never \
                 --skip=_host_only {} || status=$?; done; exit ${{status:-0}})",
                files.join(" "),
                args.join(" ")
            )
        }
    };
    sh.write_file("init", init_script(boot, &command))?;
    cmd!(sh, "chmod -R a+rx .").quiet().run()?;

    let files = cmd!(sh, "find .").read()?;
    cmd!(sh, "cpio --create --format=newc --owner=0:0 --quiet -O {initrd}")
        .stdin(files)
        .quiet()
        .run()?;
    Ok(())
}

/// Copies one of the host's programs or shared libraries, and the libraries that it needs.
fn add(sh: &Shell, file: &Path) -> Result<()> {
    let is_library = file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    sh.copy_file(file, if is_library { "lib" } else { "bin" })?;
    let needs = cmd!(sh, "ldd {file}").quiet().read()?;
    for library in needs.lines().filter_map(|line| line.split_whitespace().nth(2)).map(Path::new) {
        if !sh.path_exists(Path::new("lib").join(library.file_name().unwrap_or_default())) {
            sh.copy_file(library, "lib")?;
        }
    }
    Ok(())
}

fn init_script(boot: &Boot, command: &str) -> String {
    let (guest, cpu) = (boot.machine.name, quoted(boot.cpu));
    // Bochs sends at the line's true speed, and would lose the last of the output.
    let drain = if matches!(boot.machine.emulator, Emulator::Bochs) { "sleep 1" } else { "" };
    // /tmp is not a mount of its own: that would hide the fixtures of a checkout under /tmp.
    format!(
        "#!/bin/busybox sh
/bin/busybox --install -s /bin
ln -s lib /lib64
chmod 1777 /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
mount -t securityfs securityfs /sys/kernel/security
mount -t tmpfs -o mode=755 tmpfs /run
export PATH=/opt:/bin PMUKIT_GUEST={guest} PMUKIT_GUEST_CPU={cpu}
cd /tmp
{command}
printf '\\n{EXIT_MARK}%s\\n' $?
{drain}
poweroff -f
"
    )
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
