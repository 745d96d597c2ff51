//! The measurements that need a PMU. `cargo xtask bench rig` runs them in the x86 rig.

use anyhow::{Context, Result, bail, ensure};
use pmukit::{BackendKind, Counters, Readings, Scope};

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("region") => region(),
        Some("phases") => phases(),
        _ => bail!("this is a part of `cargo xtask bench`"),
    }
}

fn first(readings: &Readings) -> Result<u64> {
    readings.get(0).and_then(|it| it.value()).context("nothing was measured")
}

fn least(mut count: impl FnMut() -> Result<u64>) -> Result<u64> {
    (0..20).try_fold(u64::MAX, |least, _| Ok(least.min(count()?)))
}

/// The instructions between two reads in user space.
fn region() -> Result<()> {
    let mut counters = Counters::this_thread("instructions:u")?;
    counters.start()?;
    ensure!(counters.reads_in_user_space(), "`rdpmc` is not allowed");
    println!("region pmukit {}", least(|| first(&counters.measure(|| ())?.1))?);
    drop(counters);

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    {
        let instructions = perf_event::events::Hardware::INSTRUCTIONS;
        let mut sampler = perf_event::Builder::new(instructions).build()?.sampled(4096)?;
        sampler.enable()?;
        let read = || sampler.read_user().count().context("perf-event2 cannot use `rdpmc`");
        let between = || {
            let before = read()?;
            Ok(read()? - before)
        };
        println!("region perf-event2 {}", least(between)?);
    }
    Ok(())
}

/// Counts two events on one CPU through the MSR device, with each phase announced.
fn phases() -> Result<()> {
    eprintln!("phase open");
    let builder = Counters::builder().backend(BackendKind::Msr).scope(Scope::Cpus("0".parse()?));
    let mut counters = builder.open("instructions,branches")?;
    eprintln!("phase start");
    counters.start()?;
    eprintln!("phase read");
    counters.read()?;
    eprintln!("phase stop");
    ensure!(first(&counters.stop()?)? > 0, "nothing was counted");
    eprintln!("phase close");
    drop(counters);
    eprintln!("phase done");
    Ok(())
}
