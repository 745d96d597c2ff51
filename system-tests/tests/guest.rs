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
            // Linux took the machine for what it is meant to be, and met no register that it lacks.
            let log = String::from_utf8(Command::new("dmesg").output().unwrap().stdout).unwrap();
            let driver = match cpu.as_str() {
                "pentium4" => "Netburst events",
                "core2" => "Core2 events",
                "skylake" => "Skylake events",
                "icelake" => "Icelake events",
                "sapphirerapids" | "sapphirerapids-guest" => "Sapphire Rapids events",
                "alderlake" | "alderlake-without-e-cores" => "Alderlake Hybrid events",
                "pantherlake" => "generic architected perfmon",
                "zen2" | "zen4" => "Fam17h+ core perfctr",
                "zen2-guest" => "Performance Events: AMD PMU driver",
                other => panic!("unknown machine {other}"),
            };
            assert!(log.contains(driver), "{log}");
            assert_eq!(log.lines().find(|line| line.contains("unchecked MSR access")), None);
            assert_eq!(stored(0x777, 0).unwrap_err().raw_os_error(), Some(libc::EIO));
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
            let cpu = env::var("PMUKIT_GUEST_CPU").unwrap();
            let is_guest = cpu.ends_with("-guest");
            (
                if cpu.starts_with("zen") { "AuthenticAMD" } else { "GenuineIntel" },
                if ["alderlake", "pantherlake"].contains(&&*cpu) { 2 } else { 1 },
                if is_guest { present(Some("KVM")) } else { Some(Hypervisor::Absent) },
            )
        }
    };
    assert_eq!(found.vendor.as_deref(), Some(vendor));
    assert_eq!((found.cpus, &found.hypervisor), (Some(cpus), &hypervisor));
    assert!(found.model.is_some() && !found.caches.is_empty(), "{found:?}");
    println!("{}", found.model.unwrap());
    found.caches.iter().for_each(|cache| println!("cache {cache}"));
    found.tlbs.iter().for_each(|tlb| println!("TLB {tlb}"));
}
