//! The program around a snippet, and the system's tools that build it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmukit_core::{Cause, Failure};

use super::Snippet;

const MOST_COPIES: u32 = 100_000;
const LARGEST_TEXT: usize = 64 << 20;
const AREA: usize = 4 << 20;

/// It stops itself before each turn, and takes the shorter and the longer by turns. Both reach their
/// copies by the same instructions.
fn source(Snippet { code, init, unroll, loops, .. }: &Snippet) -> String {
    let cleared =
        ["eax", "ebx", "ecx", "edx", "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r15d"];
    let cleared = cleared.map(|name| format!("xor {name}, {name}")).join("; ");
    let pointers = ["r14", "rsi", "rdi", "rbp", "rsp"].into_iter().enumerate();
    let pointers: Vec<_> = pointers
        .map(|(n, name)| format!("lea {name}, [rip + .Lareas + {}]", n * AREA + AREA / 2))
        .collect();
    let (pointers, memory) = (pointers.join("; "), pointers.len() * AREA);
    let [short, long] = [(".Lshort", unroll.get()), (".Llong", 2 * unroll.get())].map(|(label, copies)| {
        format!(".balign 64\n{label}:\n.rept {copies}\n{code}\n.intel_syntax noprefix\n.endr\ndec qword ptr [rip + .Lloops]; jnz {label}; jmp .Lstop")
    });
    format!(
        "
.intel_syntax noprefix
.data
.Lthis: .quad .Llong
.Lnext: .quad .Lshort
.Lloops: .quad 0
.Lnothing: .quad 0, 0
.bss
.balign 4096
.Lareas: .skip {memory}
.text
.globl _start
_start:
mov eax, 157; mov edi, 1; mov esi, 9; syscall                # prctl: die with the parent
mov eax, 160; mov edi, 4; lea rsi, [rip + .Lnothing]; syscall  # setrlimit: leave no core file
.Lstop:
mov eax, 39; syscall; mov edi, eax; mov esi, 19; mov eax, 62; syscall  # kill(getpid(), SIGSTOP)
mov rax, [rip + .Lthis]; xchg rax, [rip + .Lnext]; mov [rip + .Lthis], rax
mov eax, {loops}; mov [rip + .Lloops], rax
cld; {cleared}; {pointers}
{init}
.intel_syntax noprefix
jmp qword ptr [rip + .Lthis]
{short}
{long}
"
    )
}

/// Builds it in `folder`.
pub(super) fn build(snippet: &Snippet, folder: &Path) -> Result<PathBuf, Failure> {
    let copies = snippet.unroll.get();
    if copies > MOST_COPIES || snippet.code.len().saturating_mul(copies as usize) > LARGEST_TEXT {
        let message =
            format!("a snippet has at most {MOST_COPIES} copies, and 64 MiB of text in them all");
        return Err(Failure::new(Cause::Invalid, message));
    }
    let assemble = |name: &str, text: &str| {
        fs::write(folder.join(name), text).map_err(|error| {
            Failure::new(Cause::System, format!("cannot write in {}: {error}", folder.display()))
        })?;
        run(folder, "as", &["--64", "-o", "snippet.o", name])
    };
    // Alone first, so that a mistake is reported once, and with the user's own line number.
    for (name, text) in [("init", &snippet.init), ("snippet", &snippet.code)] {
        if is_undeclared_att(text) {
            let message = format!("the {name} code is in AT&T's syntax, and would be misread");
            let remedy = "write Intel's, as in `mov rax, [r14]`, or begin with `.att_syntax;`";
            return Err(Failure::new(Cause::Invalid, message).with_remedy(remedy));
        }
        assemble(name, &format!(".intel_syntax noprefix; {text}\n"))?;
    }
    assemble("unrolled", &source(snippet)).map_err(|failure| {
        failure
            .with_remedy("labels must be numbers, since the code is repeated: `1: dec ecx; jnz 1b`")
    })?;
    run(folder, "ld", &["-o", "pmukit-snippet", "snippet.o"])?;
    Ok(folder.join("pmukit-snippet"))
}

/// Intel's syntax takes `mov (%r14), %rax` too, for a move from rax to r14.
fn is_undeclared_att(text: &str) -> bool {
    let is_register =
        |it: &[u8]| !it[0].is_ascii_alphanumeric() && it[1] == b'%' && it[2].is_ascii_alphabetic();
    let mut code = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    !text.contains(".att_syntax") && code.any(|line| line.as_bytes().windows(3).any(is_register))
}

fn run(folder: &Path, tool: &str, arguments: &[&str]) -> Result<(), Failure> {
    let output = Command::new(tool)
        .args(arguments)
        .current_dir(folder)
        .env("LC_ALL", "C")
        .output()
        .map_err(|error| {
            let cause = if error.kind() == ErrorKind::NotFound {
                Cause::Unsupported
            } else {
                Cause::System
            };
            Failure::new(cause, format!("cannot run `{tool}`: {error}"))
                .with_remedy("install binutils")
        })?;
    if output.status.success() {
        return Ok(());
    }
    let complaints = String::from_utf8_lossy(&output.stderr);
    let first = complaints.lines().find(|line| !line.ends_with(':')).unwrap_or_default();
    Err(Failure::new(
        Cause::Invalid,
        format!("the code does not assemble: {}", first.replace(char::is_control, " ")),
    ))
}
