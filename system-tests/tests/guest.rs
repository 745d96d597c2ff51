//! Each guest of `cargo xtask vm` has what its tests rely on, and pmukit describes it rightly.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::{env, io};

use pmukit::system::{Hypervisor, Processor};
use pmukit_system_tests::{in_guest, program, skip};

const PMUS: &str = "/sys/bus/event_source/devices";

fn text(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}")).trim().to_owned()
}

/// Loads the driver, writes a register and reads it back.
fn stored(address: u64, value: u64) -> io::Result<u64> {
    if !Path::new("/dev/cpu/0/msr").exists() {
        assert!(Command::new("insmod").args(["/msr.ko", "allow_writes=on"]).status()?.success());
    }
    let device = File::options().read(true).write(true).open("/dev/cpu/0/msr")?;
    let mut bytes = [0; 8];
    device.write_all_at(&value.to_le_bytes(), address)?;
    device.read_exact_at(&mut bytes, address)?;
    Ok(u64::from_le_bytes(bytes))
}

#[test]
fn has_the_expected_pmu_or_driver() {
    if !in_guest() {
        skip!("needs a guest: run `cargo xtask vm`");
    }
    assert!(program("workload").is_file());
    assert!(text("/sys/kernel/security/lockdown").contains("[none]"));

    let cpu = env::var("PMUKIT_GUEST_CPU").unwrap();
    match env::var("PMUKIT_GUEST").unwrap().as_str() {
        "arm64" => {
            let instructions = text(&format!("{PMUS}/armv8_pmuv3/events/inst_retired"));
            assert_eq!(instructions, "event=0x0008");
        }
        "ppc64" => {
            assert_eq!(text(&format!("{PMUS}/cpu/caps/pmu_name")), cpu.to_uppercase());
        }
        "x86" => {
            // An unused memory type range register, one of the few that QEMU stores.
            assert_eq!(stored(0x20e, 0x1234_5000).unwrap(), 0x1234_5000);
            assert!(Path::new("/dev/cpu/1/msr").exists());
        }
        "bochs" => {
            let (field, selector) =
                if cpu.starts_with("p4") { ("escr", 0x3a0) } else { ("umask", 0x186) };
            assert!(Path::new(&format!("{PMUS}/cpu/format/{field}")).exists());
            assert_eq!(stored(selector, 0x4f2e).unwrap(), 0x4f2e);
            assert_eq!(stored(0x186, 1 << 21).unwrap_err().raw_os_error(), Some(libc::EIO));
        }
        other => panic!("unknown guest {other}"),
    }
}

#[test]
fn its_processor_is_described() {
    if !in_guest() {
        skip!("needs a guest: run `cargo xtask vm`");
    }
    let found = Processor::detect();
    let present = |name: Option<&str>| Some(Hypervisor::Present(name.map(String::from)));
    let (vendor, cpus, hypervisor) = match env::var("PMUKIT_GUEST").unwrap().as_str() {
        "arm64" => ("Arm", 1, None),
        "ppc64" => ("IBM", 1, present(None)),
        "x86" if env::var("PMUKIT_GUEST_CPU").unwrap().starts_with("Opteron") => {
            ("AuthenticAMD", 2, present(Some("QEMU")))
        }
        "x86" => ("GenuineIntel", 2, present(Some("QEMU"))),
        _ => {
            assert!(!found.tlbs.is_empty(), "{found:?}");
            ("GenuineIntel", 1, Some(Hypervisor::Absent))
        }
    };
    assert_eq!(found.vendor.as_deref(), Some(vendor));
    assert_eq!((found.cpus, &found.hypervisor), (Some(cpus), &hypervisor));
    assert!(found.model.is_some() && !found.caches.is_empty(), "{found:?}");
    println!("{}", found.model.unwrap());
    found.caches.iter().for_each(|cache| println!("cache {cache}"));
    found.tlbs.iter().for_each(|tlb| println!("TLB {tlb}"));
}
