fn main() {
    // Nothing would apply the relocations of a position-independent program.
    println!("cargo::rustc-link-arg=--no-pie");
}
