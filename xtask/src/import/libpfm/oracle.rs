//! Builds `oracle.c` and talks to it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

/// libpfm's status for masks that cannot be combined.
const PFM_ERR_FEATCOMB: &str = "-5";

pub(crate) struct Program(PathBuf);

impl Program {
    /// Links against the static library of an unpacked i386 package.
    pub(crate) fn build(package: &Path) -> Result<Self> {
        let root = crate::workspace_root();
        let source = root.join("xtask/src/import/libpfm/oracle.c");
        let program = root.join("target/libpfm-oracle");
        let headers = package.join("usr/include");
        let library = package.join("usr/lib/i386-linux-gnu/libpfm.a");
        let shell = Shell::new()?;
        shell.create_dir(root.join("target"))?;
        cmd!(shell, "i686-linux-gnu-gcc -static -I{headers} {source} {library} -o {program}")
            .quiet()
            .run()?;
        Ok(Self(program))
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
        let mut command = Command::new(&program.0);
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
