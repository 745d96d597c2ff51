//! Turns each Markdown page into a module whose documentation is the page's Rust examples.
//!
//! The pages show plain statements. Each gets a `main` here in which `?` works, and which says that
//! it was skipped if the example counts and the machine allows no counting.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SKIP_WITHOUT_COUNTERS: &str = r#"if let Err(error) = pmukit::Counters::this_thread("page-faults") {
    eprintln!("skipped: {error}");
    return Ok(());
}"#;

fn main() -> io::Result<()> {
    // Built from its archive, this package has no manual around it.
    let packaged = Path::new("Cargo.toml.orig").exists();
    let pages = if packaged { Vec::new() } else { pages()? };
    let mut modules = String::new();
    for page in pages {
        println!("cargo::rerun-if-changed={}", page.display());
        let name =
            page.to_string_lossy().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
        let examples = examples(&fs::read_to_string(&page)?);
        let _ = writeln!(
            modules,
            "#[cfg(doctest)]\n#[doc = {examples:?}]\nmod {} {{}}",
            name.trim_matches('_')
        );
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("pages.rs"), modules)
}

fn pages() -> io::Result<Vec<PathBuf>> {
    let mut pages = vec![PathBuf::from("../README.md")];
    pages.extend(
        entries("../docs")?.into_iter().filter(|path| path.extension() == Some("md".as_ref())),
    );
    pages.extend(entries("../crates")?.into_iter().map(|folder| folder.join("README.md")));
    println!("cargo::rerun-if-changed=../docs");
    Ok(pages)
}

fn entries(folder: &str) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn examples(page: &str) -> String {
    let fenced = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let rust = fenced.filter(|(language, _)| language.starts_with("rust"));
    rust.map(|(language, code)| {
        let counts = ["Counters::", "regions::", "Experiment::"].iter().any(|it| code.contains(it));
        let guard = if counts { SKIP_WITHOUT_COUNTERS } else { "" };
        format!("```{language}\nfn main() -> Result<(), Box<dyn std::error::Error>> {{\n{guard}\n{code}Ok(())\n}}\n```\n")
    })
    .collect()
}
