//! A program that uses only the facade, for `cargo xtask bench --builds`.

fn main() -> Result<(), pmukit::Error> {
    let mut counters = pmukit::Counters::this_thread("page-faults,instructions")?;
    let (_, readings) = counters.measure(|| vec![1_u8; 1 << 20])?;
    println!("{readings}");
    Ok(())
}
