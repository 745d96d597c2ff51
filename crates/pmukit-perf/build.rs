//! Sets `cfg(perf_event)` on the targets for which the kernel's structures have bindings.

fn main() {
    const ARCHITECTURES: [&str; 7] =
        ["x86", "x86_64", "aarch64", "powerpc64", "riscv64", "loongarch64", "s390x"];
    let target = |key| std::env::var(key).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(perf_event)");
    if target("CARGO_CFG_TARGET_OS") == "linux"
        && ARCHITECTURES.contains(&&*target("CARGO_CFG_TARGET_ARCH"))
    {
        println!("cargo::rustc-cfg=perf_event");
    }
}
