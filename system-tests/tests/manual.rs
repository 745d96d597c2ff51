//! The commands of the READMEs and the manual, run by an ordinary user at paranoid level 2.
//!
//! `docs/testing.md` has the rules. Nothing here has the privilege to write a register.

#![cfg(target_os = "linux")]

use std::fs::{self, Permissions};
use std::mem::discriminant;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use pmukit::Target;
use pmukit_core::Family;
use pmukit_system_tests::{OrdinaryUser, skip};
use serde_json::Value;

/// Each page's name and text, built in so that a guest has them.
const PAGES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/pages.rs"));

const NOT_RUN: &str = "<!-- not run:";
const STAND_IN: &str = "#!/bin/sh\nexec workload touch 200 spin 30000000\n";
const ADVICE: &str = "\
Each of these must work for an ordinary user, or be refused for want of a PMU or a privilege.
Fix the command or the page. If another exit status is meant, end the line with `# exit status N`.
If it needs the reader's own files, put `<!-- not run: REASON -->` on the line before its block.";

/// The lines of `page` that start pmukit, each with its number.
fn commands(page: &str) -> Vec<(usize, String)> {
    let (mut found, mut prompt, mut previous) = (Vec::new(), None, "");
    let mut lines = (1..).zip(page.lines().map(str::trim));
    while let Some((number, line)) = lines.next() {
        if let Some(language) = line.strip_prefix("```") {
            prompt = match language {
                _ if previous.starts_with(NOT_RUN) => None,
                "sh" => Some(""),
                "console" => Some("$ "),
                _ => None,
            };
        } else if let Some(typed) = prompt.and_then(|prompt| line.strip_prefix(prompt)) {
            let mut typed = typed.replace("sudo ", "");
            while typed.ends_with('\\') {
                typed += "\n";
                typed += lines.next().map_or("", |(_, more)| more);
            }
            let program = typed.split_whitespace().find(|word| !word.contains('='));
            let needs_network = typed.contains("://") || typed.contains(" fetch");
            found.extend((program == Some("pmukit") && !needs_network).then_some((number, typed)));
        }
        previous = if line.is_empty() { previous } else { line };
    }
    found
}

/// Makes the programs that `line` measures, and the folders that it writes in.
fn furnish(user: &OrdinaryUser, line: &str) {
    let words: Vec<_> =
        line.split_whitespace().map(|word| word.trim_matches(['\'', '"'])).collect();
    for (before, word) in words.iter().zip(&words[1..]) {
        let is_program = word.starts_with("./") || *before == "--" && word.contains('/');
        let path = Path::new(word.trim_start_matches("~/"));
        if path.is_absolute() || word.contains("..") || user.home().join(path).exists() {
            continue;
        } else if is_program || word.starts_with("~/") {
            user.make_folder(path.parent().unwrap());
        }
        if is_program {
            fs::write(user.home().join(path), STAND_IN).unwrap();
            fs::set_permissions(user.home().join(path), Permissions::from_mode(0o755)).unwrap();
        }
    }
}

/// The words of each refusal that is right for `line` on this machine.
fn refusals(line: &str, machine: &Target) -> Vec<&'static str> {
    let has = |wanted: &[&str]| line.split_whitespace().any(|word| wanted.contains(&word));
    let is_intel = matches!(machine.cores()[0].pmu.family, Family::Intel { .. });
    let uses_msrs = has(&["msr"]) && !has(&["--simulate"]);
    let rules: [(bool, &[&str]); 8] = [
        (machine.sysfs().unwrap().core_pmus().is_empty(), &["no PMU", "unsupported"]),
        (has(&["-a", "-C", "--all-kernel"]) || line.contains(":k"), &["perf_event_paranoid"]),
        (has(&["-C"]) || uses_msrs && has(&["-p"]), &["there is no CPU", "does not exist"]),
        (uses_msrs, &["/dev/cpu", "msr driver", "x86"]),
        (has(&["valgrind"]), &["no `valgrind`"]),
        (has(&["snippet"]) && !cfg!(target_arch = "x86_64"), &["need Linux on x86-64"]),
        (line.contains("PAPI_") && !has(&["--cpu"]), &["has no events that give"]),
        // The manual's registers are Intel's.
        (uses_msrs && !is_intel, &[" has no "]),
    ];
    rules
        .into_iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, words)| words)
        .copied()
        .collect()
}

/// The JSON object that `text` starts with.
fn json(text: &str) -> Option<Value> {
    let first = serde_json::Deserializer::from_str(text).into_iter::<Value>().next();
    text.starts_with('{').then(|| first.unwrap().unwrap_or_else(|error| panic!("{error}: {text}")))
}

/// A field of an example that the real output lacks, or has with another type.
fn stray_field(shown: &Value, real: &Value) -> Option<String> {
    match (shown, real) {
        (Value::Object(shown), Value::Object(real)) => shown.iter().find_map(|(key, value)| {
            let within = real.get(key).map_or(Some(String::new()), |it| stray_field(value, it))?;
            Some(format!(".{key}{within}"))
        }),
        (Value::Array(shown), Value::Array(real)) => stray_field(shown.first()?, real.first()?),
        (Value::Null, _) | (_, Value::Null) => None,
        _ => (discriminant(shown) != discriminant(real)).then(String::new),
    }
}

/// What is wrong with the outcome of `line`, if anything. `shown` is the JSON under it.
fn fault(
    user: &OrdinaryUser,
    line: &str,
    shown: Option<Value>,
    machine: &Target,
) -> Option<String> {
    furnish(user, line);
    // The manual's process is 4242.
    let typed = match line.contains("4242") {
        true => format!("workload sleep 1500 spin 30000000 & {}", line.replace("4242", "$!")),
        false => line.to_owned(),
    };
    let output = user.shell(typed).stdin(Stdio::null()).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if let Some(shown) = shown.filter(|_| output.status.success()) {
        let real = said.find('{').and_then(|start| json(&said[start..])).expect(line);
        return stray_field(&shown, &real).map(|field| format!("it prints no such {field}"));
    }
    let meant = line
        .split_once("# exit status ")
        .and_then(|(_, rest)| rest.split([' ', ':']).next()?.parse().ok());
    let is_refused = matches!(output.status.code(), Some(2 | 4 | 125))
        && refusals(line, machine).iter().any(|words| said.contains(words));
    let last_lines = || {
        said.lines().rev().take(12).fold(String::new(), |later, it| format!("\n    {it}{later}"))
    };
    (output.status.code() != meant.or(Some(0)) && !is_refused)
        .then(|| format!("{}{}", output.status, last_lines()))
}

#[test]
fn every_command_works_for_an_ordinary_user_or_is_rightly_refused() {
    let machine = Target::host();
    let (mut run, mut faults) = (0, String::new());
    for (name, page) in PAGES.iter().filter(|(_, page)| !commands(page).is_empty()) {
        let user = match OrdinaryUser::at_level_2() {
            Ok(user) => user,
            Err(reason) => skip!("{reason}"),
        };
        let may_write =
            "for it in /dev/cpu/*/msr* /dev/cpu/msr*; do test -w $it && exit 0; done; exit 1";
        if user.shell(may_write).status().unwrap().success() {
            skip!("this user could write MSRs, which some of the commands would do");
        }
        for (number, line) in commands(page) {
            run += 1;
            let shown = page.splitn(number + 1, '\n').last().and_then(json);
            if let Some(fault) = fault(&user, &line, shown, &machine) {
                faults += &format!("{name}:{number}: {line}\n  {fault}\n\n");
            }
        }
    }
    assert!(faults.is_empty(), "\n{faults}{ADVICE}\n");
    assert!(run > 20, "only {run} commands were found");
    println!("{run} commands");
}

#[test]
fn an_example_may_leave_fields_out_but_not_invent_them() {
    let real = serde_json::json!({"a": [{"b": 1, "c": null}], "d": "text"});
    let stray = |shown| stray_field(&json(shown).unwrap(), &real);
    assert_eq!(stray(r#"{"a": [{"c": 2}]} and prose"#), None);
    assert_eq!(stray(r#"{"a": [{"e": 2}]}"#).as_deref(), Some(".a.e"));
    assert_eq!(stray(r#"{"d": 2}"#).as_deref(), Some(".d"));
}

#[test]
fn only_typed_lines_that_start_pmukit_are_taken() {
    let page = "pmukit a\n```sh\nsudo modprobe msr\nsudo X=1 pmukit b \\\n  c\npmukit data fetch\n```\npmukit d\n\
        ```console\n$ pmukit e\npmukit 0.1\n```\n<!-- not run: why -->\n```sh\npmukit f\n```\n";
    assert_eq!(commands(page), [(4, "X=1 pmukit b \\\nc".into()), (10, "pmukit e".into())]);
}
