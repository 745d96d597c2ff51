//! Builds `oracle.c` and talks to it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use xshell::{Shell, cmd};

/// libpfm's status for masks that cannot be combined.
const PFM_ERR_FEATCOMB: &str = "-5";

/// With these, one library knows the PMUs of every architecture that we import, on any machine.
const ARCHITECTURES: [&str; 5] = ["X86", "X86_64", "I386", "ARM", "POWERPC"];

/// `oracle.c`, linked with one version of libpfm.
pub(crate) struct Program(TempDir);

impl Program {
    /// Builds a copy of libpfm's source code, so that nothing is left in the original.
    pub(crate) fn build(libpfm: &Path) -> Result<Self> {
        let (shell, folder) = (Shell::new()?, TempDir::new()?);
        let parts = ["lib", "include", "config.mk", "rules.mk"].map(|part| libpfm.join(part));
        let copy = folder.path();
        cmd!(shell, "cp -R {parts...} {copy}").quiet().run()?;
        shell.change_dir(copy);
        shell.write_file("oracle.c", include_str!("oracle.c"))?;
        // The files of the two Arm architectures overlap, so the second gets only its macro.
        let flags = "DBG=-w -DCONFIG_PFMLIB_ARCH_ARM64";
        let switches = ARCHITECTURES.map(|name| format!("CONFIG_PFMLIB_ARCH_{name}=y"));
        cmd!(shell, "make -s -B -C lib libpfm.a ARCH=none OPTIM=-O1 {flags} {switches...}")
            .quiet()
            .run()?;
        cmd!(shell, "cc -Iinclude oracle.c lib/libpfm.a -o oracle").quiet().run()?;
        Ok(Self(folder))
    }
}

/// An event as libpfm lists it.
pub(super) struct Listed {
    pub(super) name: String,
    pub(super) code: u64,
    pub(super) masks: Vec<Mask>,
}

pub(super) struct Mask {
    pub(super) name: String,
    /// Its own bits of the unit mask or of the extra register.
    pub(super) bits: u64,
    pub(super) is_default: bool,
}

pub(super) enum Answer {
    Encoded(Encoding),
    NotCombinable,
    Refused,
}

pub(super) struct Encoding {
    pub(super) select: u64,
    pub(super) extra: u64,
    /// The masks and modifiers in effect, those that libpfm chose included.
    pub(super) attributes: Vec<String>,
}

/// libpfm, made to believe that it runs on one PMU.
pub(super) struct Oracle {
    pmu: String,
    child: Child,
    questions: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Oracle {
    pub(super) fn start(program: &Program, pmu: &str) -> Result<(Self, Vec<Listed>)> {
        let mut command = Command::new(program.0.path().join("oracle"));
        command.arg(pmu).env_clear().env("LIBPFM_FORCE_PMU", pmu);
        if pmu == "core" {
            // libpfm forces the first PMU whose name starts with the one given.
            command.env("LIBPFM_DISABLED_PMUS", "coreduo");
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let questions = child.stdin.take().context("no pipe")?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let mut oracle = Self { pmu: pmu.into(), child, questions, answers };
        let events = oracle.listing()?;
        Ok((oracle, events))
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.answers.next().context("libpfm stopped; does it know this PMU?")??)
    }

    fn listing(&mut self) -> Result<Vec<Listed>> {
        let mut events: Vec<Listed> = Vec::new();
        loop {
            let line = self.line()?;
            match (&line.split_whitespace().collect::<Vec<_>>()[..], events.last_mut()) {
                ([], _) => return Ok(events),
                (&["event", name, code], _) => {
                    events.push(Listed { name: name.into(), code: hex(code)?, masks: Vec::new() });
                }
                (&["mask", name, bits, default], Some(event)) => {
                    let is_default = default == "1";
                    event.masks.push(Mask { name: name.into(), bits: hex(bits)?, is_default });
                }
                _ => bail!("libpfm listed `{line}`"),
            }
        }
    }

    pub(super) fn ask(&mut self, string: &str) -> Result<Answer> {
        self.questions.write_all(format!("{}::{string}\n", self.pmu).as_bytes())?;
        Ok(match self.line()?.split_whitespace().collect::<Vec<_>>()[..] {
            ["0", select, extra, full] => Answer::Encoded(Encoding {
                select: hex(select)?,
                extra: hex(extra)?,
                // It starts `pmu::EVENT`.
                attributes: full.split(':').skip(3).map(String::from).collect(),
            }),
            [PFM_ERR_FEATCOMB] => Answer::NotCombinable,
            _ => Answer::Refused,
        })
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn hex(text: &str) -> Result<u64> {
    Ok(u64::from_str_radix(text, 16)?)
}
