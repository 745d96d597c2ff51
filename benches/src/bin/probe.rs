//! The measurements that need a new process. Each prints its figures, in seconds and bytes.

use std::ffi::CString;
use std::hint::black_box;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use pmukit_benches::encoding::{CPU, FIRST_EVENT};
use pmukit_benches::libpfm::Libpfm;
use pmukit_benches::usage::{Whose, usage};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    // The clock's first reading faults its page in.
    black_box(Instant::now().elapsed());
    match arguments[..] {
        ["first-libpfm4"] => {
            #[allow(unsafe_code)]
            // SAFETY: this program has one thread.
            let libpfm = unsafe { Libpfm::load(CPU) }?;
            let event = CString::new(FIRST_EVENT)?;
            let start = Instant::now();
            libpfm.initialize()?;
            libpfm.encode(&event).context("libpfm4 refuses the event")?;
            println!("{}", start.elapsed().as_secs_f64());
        }
        ["load", path] => {
            let (before, start) = (peak_bytes()?, usage(Whose::Own));
            let rows = pmukit_benches::intel_json::load(path.as_ref())?;
            let seconds = usage(Whose::Own).cpu_seconds - start.cpu_seconds;
            println!("{seconds} {} {rows}", peak_bytes()? - before);
        }
        // A child's peak starts at its parent's size, so the parent has to be small.
        ["peak", program, ref arguments @ ..] => {
            let status = Command::new(program)
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()?;
            ensure!(status.success(), "{program}: {status}");
            println!("{}", usage(Whose::Children).peak_bytes);
        }
        _ => bail!("this is a part of `cargo xtask bench`"),
    }
    Ok(())
}

/// The largest resident size since the `exec`.
fn peak_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}
