//! Names and unwinding in files that real linkers made, with binutils as the witness.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::path::Path;
use std::process::Command;

use pmukit_core::ProcessId;
use pmukit_core::sample::{Machine, UserStack};
use pmukit_profile::{Callers, Collector, Grouping, Mapping};
use proptest::prelude::*;

use crate::{collector, sample, seeded};

const LOADED_AT: u64 = 0x7000_0000;
const PROGRAM: &str = r#"
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    __asm__(".text\n.globl sizeless\n.type sizeless,%function\nsizeless: nop\nnop\nnop\nnop\nret");
    static __attribute__((noipa)) int hidden(char *text) { return puts(text) + strlen(text); }
    void *taken(void) { return (void *)free; }
    int main(int count, char **words) { free(getenv(*words)); return hidden(*words); }
"#;

/// Runs a script beside `app.c`, and gives its output. Says so if that fails, for lack of a tool.
fn shell(folder: &Path, script: &str) -> Option<String> {
    fs::write(folder.join("app.c"), PROGRAM).unwrap();
    let output = Command::new("sh").current_dir(folder).args(["-ec", script]).output().ok()?;
    if !output.status.success() {
        eprintln!("skipped: {script}: {}", String::from_utf8_lossy(&output.stderr));
    }
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The labels in the output of `objdump -dF`, each with its offset in the file.
fn labels(listing: &str) -> Vec<(&str, u64)> {
    let labels = listing.lines().filter_map(|line| {
        let (name, offset) = line.strip_suffix("):")?.split_once("> (File Offset: 0x")?;
        Some((name.split_once('<')?.1, u64::from_str_radix(offset, 16).ok()?))
    });
    labels.collect()
}

fn offset_of(listing: &str, name: &str) -> u64 {
    labels(listing).into_iter().find(|label| label.0 == name).unwrap().1
}

fn load(folder: &Path) -> Collector {
    let mut collector = collector();
    collector.map(ProcessId(1), &Mapping::new(LOADED_AT..2 * LOADED_AT, 0, folder.join("app")));
    collector
}

fn name_at(folder: &Path, offset: u64) -> String {
    let mut collector = load(folder);
    collector.sample(&sample(1, &[LOADED_AT + offset]), 1, 0);
    collector.finish().rows(0, Grouping::Symbol)[0].name.to_string()
}

#[test]
fn stubs_have_the_names_that_objdump_gives_in_every_layout() {
    for (tools, flags) in [
        ("", ""),
        ("", "-no-pie -fno-pie"),
        ("", "-Wl,-z,now"),
        ("", "-fcf-protection -Wl,-z,ibtplt"),
        ("", "-fuse-ld=gold"),
        ("aarch64-linux-gnu-", ""),
        ("aarch64-linux-gnu-", "-no-pie -fno-pie -Wl,-z,force-bti,-z,pac-plt"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("{tools}gcc -O1 -s {flags} app.c -o app; {tools}objdump -dF app");
        let Some(listing) = shell(folder.path(), &script) else { continue };
        let stubs: Vec<_> =
            labels(&listing).into_iter().filter(|it| it.0.ends_with("@plt")).collect();
        assert!(stubs.len() >= 4, "{flags}: {stubs:?}");
        for (name, offset) in stubs {
            for within in [0, 4] {
                assert_eq!(name_at(folder.path(), offset + within), name, "{tools}gcc {flags}");
            }
        }
    }
}

#[test]
fn a_static_programs_stub_is_named_after_the_function_that_it_chooses() {
    let folder = tempfile::tempdir().unwrap();
    let script = "gcc -O1 -static app.c -o app; objdump -dF --disassemble=hidden app";
    let Some(listing) = shell(folder.path(), script) else { return };
    let call = listing.lines().rfind(|line| line.contains("call")).unwrap();
    let offset = call.trim_end_matches(')').rsplit("0x").next().unwrap();
    assert_eq!(name_at(folder.path(), u64::from_str_radix(offset, 16).unwrap()), "strlen@plt");
}

#[test]
fn a_symbol_without_a_size_ends_where_other_code_begins() {
    let folder = tempfile::tempdir().unwrap();
    let script = "gcc -O0 app.c -o app; objdump -dF app; strip -N hidden app";
    let Some(listing) = shell(folder.path(), script) else { return };
    let (sizeless, hidden) = (offset_of(&listing, "sizeless"), offset_of(&listing, "hidden"));
    assert_eq!(hidden, sizeless + 5);
    assert_eq!(name_at(folder.path(), sizeless + 4), "sizeless");
    assert_eq!(name_at(folder.path(), hidden), format!("app+{hidden:#x}"));
}

#[test]
fn a_stripped_file_is_named_from_its_compressed_symbols() {
    let folder = tempfile::tempdir().unwrap();
    let script = "gcc -O1 app.c -o app; objdump -dF app
        objcopy --only-keep-debug app mini; xz mini; strip app
        objcopy --add-section .gnu_debugdata=mini.xz app";
    let Some(listing) = shell(folder.path(), script) else { return };
    assert_eq!(name_at(folder.path(), offset_of(&listing, "hidden") + 1), "hidden");
}

#[test]
fn no_damage_to_unwind_tables_or_stacks_loses_a_sample() {
    let folder = tempfile::tempdir().unwrap();
    let script = "gcc -O1 app.c -o app; objdump -DF app";
    let Some(listing) = shell(folder.path(), script) else { return };
    let whole = fs::read(folder.path().join("app")).unwrap();
    let tables = offset_of(&listing, "__GNU_EH_FRAME_HDR")..offset_of(&listing, "__FRAME_END__");
    let code = LOADED_AT + offset_of(&listing, "_init")..LOADED_AT + offset_of(&listing, "_fini");
    let word =
        || prop_oneof![code.clone(), (0..40_u64).prop_map(|it| 0x1000 + 8 * it), any::<u64>()];
    proptest!(seeded(), |(
        damage in prop::collection::vec((tables, any::<u8>()), 0..6),
        mut registers in prop::collection::vec(word(), 17),
        words in prop::collection::vec(word(), 0..32),
        address in code.clone(),
    )| {
        let mut bytes = whole.clone();
        damage.into_iter().for_each(|(at, byte)| bytes[at as usize] = byte);
        fs::write(folder.path().join("app"), bytes)?;
        (registers[7], registers[16]) = (0x1000, address);
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let stack = UserStack { machine: Machine::X86_64, registers: &registers, bytes: &bytes, is_full: true };
        let mut collector = load(folder.path());
        collector.sample_with(Callers::Unwound(stack), &sample(1, &[address]), 1, 0);
        prop_assert_eq!(collector.finish().events()[0].total.samples, 1);
    });
}

#[test]
fn a_list_of_generated_code_must_be_the_processs_own() {
    // No process has this id, so its user counts as ours and its start as the collector's.
    let id = 2_000_000_000 + std::process::id();
    let path = format!("/tmp/perf-{id}.map");
    let check = |prepare: &str, name: &str, warning: &str| {
        let mut collector = collector();
        collector.map(ProcessId(id), &Mapping::new(0x1000..0x2000, 0x1000, "[anon]"));
        collector.sample(&sample(id, &[0x1010]), 1, 0);
        let folder = tempfile::tempdir().unwrap();
        let script = format!("f={path}; echo '1000 20 hot' > $f; {prepare}");
        let profile = shell(folder.path(), &script).map(|_| collector.finish());
        fs::remove_file(&path).unwrap();
        let Some(profile) = profile else { return };
        assert_eq!(profile.rows(0, Grouping::Symbol)[0].name, name, "{prepare}");
        assert!(profile.warnings().collect::<String>().contains(warning), "{prepare}");
    };
    check("true", "hot", "");
    check("touch -d yesterday $f", "[jit]+0x1010", "older than the process");
    check("chown 12345 $f", "[jit]+0x1010", "does not belong");
    check("mv $f list; ln -s $PWD/list $f", "[jit]+0x1010", "");
    check("rm $f; mkfifo $f", "[jit]+0x1010", "");
}
