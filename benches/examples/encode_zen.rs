//! A program that uses only Zen's tables and the encoder, for `cargo xtask bench --builds`.

use pmukit_events::strings::{Syntax, request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let event = std::env::args().nth(1).unwrap_or("ex_ret_instr".into());
    let cpu = pmukit_tables::by_name("zen3").ok_or("no table")?;
    for (pmu, table) in cpu.cores() {
        let encoder = pmukit_x86::X86Pmu::new(&pmu).ok_or("not an x86 CPU")?;
        let request = request(&event, Syntax::Perf, &pmu, &table)?;
        println!("{:#x}", encoder.perf_encoding(&request)?.config);
    }
    Ok(())
}
