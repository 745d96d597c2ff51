//! Counts page faults with pmukit-plan's attributes and another crate's system call.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;

use perf_event_open_sys::bindings::perf_event_attr;
use perf_event_open_sys::{ioctls, perf_event_open};
use pmukit_plan::{Syntax, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let target = Target::named("skylake")?;
    check_layout(&target)?;

    let mut attr = target.perf_event_attr("page-faults:u", Syntax::Perf)?;
    // SAFETY: the kernel reads no more of `attr` than its `size` says.
    let descriptor = unsafe { perf_event_open((&raw mut attr).cast(), 0, -1, -1, 0) };
    if descriptor < 0 {
        let error = io::Error::last_os_error();
        if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported) {
            eprintln!("skipped: perf_event_open: {error}");
            return Ok(());
        }
        return Err(error.into());
    }
    // SAFETY: the descriptor is a new event's, and has no other owner.
    let (mut event, enabled) =
        unsafe { (File::from_raw_fd(descriptor), ioctls::ENABLE(descriptor, 0)) };
    assert_eq!(enabled, 0);
    std::hint::black_box(vec![1_u8; 1 << 24]);

    let mut words = [[0; 8]; 3];
    event.read_exact(words.as_flattened_mut())?;
    let [faults, enabled, running] = words.map(u64::from_ne_bytes);
    assert!(faults > 0 && enabled == running, "{faults} faults in {running} of {enabled} ns");
    println!("{faults} page faults");
    Ok(())
}

/// Reads the attributes back through the bindings that were generated from Linux's header.
fn check_layout(target: &Target) -> Result<(), Box<dyn Error>> {
    let theirs = |event| -> Result<_, Box<dyn Error>> {
        let (ours, mut theirs) =
            (target.perf_event_attr(event, Syntax::Perf)?, perf_event_attr::default());
        // SAFETY: their structure is the longer, as aligned, and valid with any bytes.
        unsafe { (&raw mut theirs).cast::<pmukit_plan::resolve::PerfEventAttr>().write(ours) };
        Ok(theirs)
    };
    let it = theirs("cpu/event=0xcd,umask=1,ldlat=30,freq=99/uppDH")?;
    assert_eq!((it.type_, it.config, it.config1, it.sample_freq), (4, 0x1cd, 30, 99));
    assert_eq!([it.disabled(), it.freq(), it.pinned(), it.precise_ip()], [1, 1, 1, 2]);
    assert_eq!([it.exclude_user(), it.exclude_kernel(), it.exclude_hv()], [0, 1, 1]);
    assert_eq!(
        [it.exclude_guest(), it.exclude_host(), it.exclusive(), it.exclude_idle()],
        [1, 0, 0, 0]
    );

    let it = theirs("cpu/instructions,period=1000/kGeI")?;
    assert_eq!((it.type_, it.config, it.sample_period, it.freq()), (0, 1, 1000, 0));
    assert_eq!([it.exclude_user(), it.exclude_kernel(), it.pinned()], [1, 0, 0]);
    assert_eq!(
        [it.exclude_guest(), it.exclude_host(), it.exclusive(), it.exclude_idle()],
        [0, 1, 1, 1]
    );
    Ok(())
}
