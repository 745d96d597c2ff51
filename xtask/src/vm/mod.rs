//! Runs the system tests on real kernels in emulated machines.
//!
//! The tests are built for the guest, packed with busybox into an initial RAM disk and run from its
//! `/init`. The guest's console is the only way out, so the verdict is read from there.

mod bochs;
mod build;
mod console;
mod debian;
mod guest;
mod image;
mod qemu;
mod verdict;
mod x86_machines;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::Shell;

use self::bochs::Bochs;
use self::guest::{Emulator, Guest};
use self::image::{Boot, Job};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The machine to boot
    guest: Guest,
    /// A file of system-tests/tests to run, in place of the guest's own
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
    /// A CPU model, in place of all of the guest's own
    #[arg(long = "cpu", value_name = "MODEL")]
    cpus: Vec<String>,
    /// Run a shell command in place of the tests
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["tests", "test_args"])]
    shell: Option<String>,
    /// A program or shared library of this machine's that the command needs, in an x86 guest
    #[arg(long, value_name = "FILE", requires = "shell")]
    with: Vec<PathBuf>,
    /// How long one boot may last
    #[arg(long, value_name = "SECONDS", default_value_t = 1200)]
    timeout: u32,
    /// Arguments for the test harness
    #[arg(last = true)]
    test_args: Vec<String>,
}

/// Boots a guest, and gives what it printed.
type Start<'a> = dyn Fn(&Boot) -> Result<String> + 'a;

pub(crate) fn run(args: Args) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(crate::workspace_root());
    let machine = args.guest.machine();
    let cpus = chosen(&args.cpus, &machine.emulator.cpus());
    let tests = chosen(&args.tests, if args.shell.is_some() { &[] } else { machine.tests });

    let system = debian::guest_system(&sh, &machine.system)?;
    let start: Box<Start> = match machine.emulator {
        Emulator::Qemu(qemu) => {
            let (sh, tools) = (&sh, debian::host_tools(&sh, qemu::PACKAGES)?);
            Box::new(move |boot| qemu.boot(sh, &tools, boot))
        }
        Emulator::Bochs => {
            let (sh, bochs) = (&sh, Bochs::get(&sh)?);
            Box::new(move |boot| bochs.boot(sh, boot))
        }
    };
    let scratch = sh.create_temp_dir()?;
    let programs = build::programs(&sh, machine, &tests, &scratch.path().join("programs"))?;
    // A file has a boot of its own, since tests change the guest for good (lockdown, for one). Those
    // for Bochs, which is slow to boot, put back what they change.
    let files_in_a_boot = match machine.emulator {
        Emulator::Qemu(_) => 1,
        Emulator::Bochs => usize::MAX,
    };
    let with: Vec<_> = args.with.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    let jobs = match &args.shell {
        Some(command) => vec![Job::Shell { command, with: &with }],
        None => (tests.chunks(files_in_a_boot))
            .map(|files| Job::Tests { files, args: &args.test_args })
            .collect(),
    };

    let mut failures = Vec::new();
    for job in &jobs {
        for cpu in &cpus {
            let title = format!("{} on {} {cpu}", job.name(), machine.name);
            println!("== {title}");
            let started = Instant::now();
            let folder = sh.create_temp_dir()?;
            let _inside = sh.push_dir(folder.path());
            let boot = Boot { machine, cpu, system: &system, timeout: args.timeout };
            image::write(&sh, &boot, &programs, job)?;
            match verdict::judge(&start(&boot)?, job) {
                Ok(()) => println!("== passed in {:.0?}", started.elapsed()),
                Err(cause) => failures.push(format!("{title}: {cause}")),
            }
        }
    }
    ensure!(failures.is_empty(), "failed in the guest:\n  {}", failures.join("\n  "));
    Ok(())
}

fn chosen<'a>(given: &'a [String], default: &[&'a str]) -> Vec<&'a str> {
    if given.is_empty() { default.to_vec() } else { given.iter().map(String::as_str).collect() }
}
