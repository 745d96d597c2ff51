//! Runs the system tests on real kernels in emulated machines.
//!
//! The tests are built for the guest, packed with busybox into an initial RAM disk and run from its
//! `/init`. The guest's console is the only way out, so the verdict is read from there.

mod bochs;
mod build;
mod debian;
mod guest;
mod image;
mod qemu;
mod verdict;

use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::Shell;

use self::guest::{Emulator, Guest};
use self::image::{Boot, Job};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The machine to boot
    guest: Guest,
    /// A file of system-tests/tests to run, in place of the guest's own
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
    /// A CPU model of the emulator, in place of the guest's own
    #[arg(long = "cpu", value_name = "MODEL")]
    cpus: Vec<String>,
    /// Run a shell command in place of the tests
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["tests", "test_args"])]
    shell: Option<String>,
    /// How long one boot may last
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,
    /// Arguments for the test harness
    #[arg(last = true)]
    test_args: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(crate::workspace_root());
    let machine = args.guest.machine();
    let cpus = chosen(&args.cpus, machine.cpus);
    let tests = chosen(&args.tests, if args.shell.is_some() { &[] } else { machine.tests });

    let system = debian::guest_system(&sh, machine.architecture)?;
    let emulator = debian::host_tools(&sh, machine.emulator.packages())?;
    let scratch = sh.create_temp_dir()?;
    let programs = build::programs(&sh, machine, &tests, &scratch.path().join("programs"))?;
    let jobs = match &args.shell {
        Some(command) => vec![Job::Shell(command)],
        None => tests.iter().map(|name| Job::Test { name, args: &args.test_args }).collect(),
    };

    // Every job has a boot of its own, since tests change the guest for good (lockdown, for one).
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
            let console = match machine.emulator {
                Emulator::Qemu(qemu) => qemu.boot(&sh, &emulator, &boot)?,
                Emulator::Bochs => bochs::boot(&sh, &emulator, &boot)?,
            };
            match verdict::judge(&console, job) {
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
